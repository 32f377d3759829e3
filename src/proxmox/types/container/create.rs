//! Making a container, from an archive or as a clone.

use anyhow::Result;
use pve::api::{Options, Request};
use tfplugin::Value;

use super::Job;
use super::blocks::ATTRIBUTES;
use super::intent::{self, ACCOUNT, ARCHIVE, is_blank};
use super::steps::decide;
use crate::proxmox::guest::Marker;
use crate::proxmox::guest::cloning::{Source, inheritance, inherits};
use crate::proxmox::guest::common::one_line_each;
use crate::proxmox::guest::job::Goal;
use crate::proxmox::guest::settings::{Origin, Record, merge};
use crate::proxmox::guest::work::{Situation, Work};

/// What making the container takes, as far as is known. Without a `clone`, its `Configure` step
/// is the create request.
pub fn foresee(config: &Value, source: Option<&Source>) -> Result<Work> {
    if !inherits(config) {
        // bpg sends these blocks' defaults even when they are omitted, and some differ from Proxmox's.
        let omitted = ["cpu", "disk", "memory"]
            .into_iter()
            .filter(|name| config[*name].is_empty());
        let filled = omitted.fold(config.clone(), |config, name| {
            config.with(name, vec![Value::Null])
        });
        let wanted = merge(
            &ATTRIBUTES,
            &filled,
            &Value::Null,
            &Record::default(),
            Origin::Defaults,
        );
        let nothing = Options::default();
        let situation = Situation {
            creating: true,
            ..Situation::foreseen(&nothing, 0)
        };
        let mut work = decide(&situation, &Value::Null, &wanted)?;
        if config.at(ARCHIVE).is_empty() {
            work.refuse(
                "operating_system",
                "Nothing to make the container from",
                "Set `operating_system.template_file_id`, or add a `clone` block.",
            );
        }
        return Ok(work);
    }
    let mut work = Work::default();
    if let Some(Source {
        guest,
        options: Some(options),
        ..
    }) = source
    {
        let mut options = options.clone();
        options.remove("template");
        let situation = Situation::foreseen(&options, guest.vmid);
        work = decide(
            &situation,
            &Value::Null,
            &intent::over_new(config, &options),
        )?;
        let unprivileged = options.get("unprivileged") == Some("1");
        if config["unprivileged"].as_bool() == Some(!unprivileged) {
            let detail = format!(
                "A copy of {guest} has `unprivileged = {unprivileged}`, which Proxmox cannot change. Set that, or omit it."
            );
            work.refuse("unprivileged", "A clone inherits unprivileged", detail);
        }
    }
    if !config["clone"].is_empty()
        && config["clone"].is_known()
        && config.at(ACCOUNT).is_known()
        && !is_blank(config.at(ACCOUNT))
    {
        work.refuse(ACCOUNT, "A clone keeps its source's login", "Proxmox sets a password and keys only when it unpacks an archive. Set `user_account` on the template instead.");
    }
    if !config["restore"].is_empty() && !is_blank(config.at(ACCOUNT)) {
        let detail =
            "Proxmox sets no password or key at a restore. `user_account` is only recorded.";
        let warning =
            tfplugin::Diagnostic::warning("The container keeps the login of its backup", detail);
        work.warnings.push(warning.at(ACCOUNT));
    }
    Ok(work)
}

/// The create request, less the id.
pub fn unpacking(planned: &Value, work: &Work, marker: Option<&Marker>) -> Request {
    let mut options = work.written();
    options.set(
        "description",
        marker.map(Marker::description).unwrap_or_default(),
    );
    // Rights on the pool do not yet count for tags, so they follow with the description.
    options.remove("tags");
    let account = &planned.at(ACCOUNT)[0];
    let keys = Vec::from_iter(one_line_each(&account["keys"]).strings()).join("\n");
    Request::post(["nodes", planned["node_name"].text(), "lxc"])
        .params(options.iter())
        .param("ostemplate", planned.at(ARCHIVE))
        .flag("unprivileged", planned["unprivileged"].is_true())
        .maybe("password", account["password"].filled())
        .maybe(
            "ssh-public-keys",
            Some(keys).filter(|keys| !keys.is_empty()),
        )
        .maybe("pool", planned["pool_id"].filled())
}

pub async fn take_over(job: &mut Job<'_>, config: &Value, source: Option<&Source>) -> Result<()> {
    let goal =
        |options: &Options| Goal::plain(intent::over_new(config, &inheritance(source, options)));
    job.aim_at(goal(&job.found.options));
    job.bring_to_its_node().await?;
    // The volumes that it inherits may be on another storage now.
    job.aim_at(goal(&job.found.options));
    Ok(())
}
