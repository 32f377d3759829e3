//! Making a container, from an archive or as a clone. From the moment it may exist, it is in the state.

use std::collections::BTreeSet;

use anyhow::Result;
use pve::api::{Options, Request};
use pve::guest::Kind;
use tfplugin::{Apply, Value};

use super::blocks::ATTRIBUTES;
use super::intent::{self, ACCOUNT, ARCHIVE, is_blank};
use super::job::Job;
use super::steps::{Situation, Step, Work, decide};
use crate::proxmox::Proxmox;
use crate::proxmox::guest::cloning::Source;
use crate::proxmox::guest::common::one_line_each;
use crate::proxmox::guest::settings::{Origin, Record, merge};
use crate::proxmox::guest::{Claim, Marker, Moment, own};

pub async fn create(pve: &Proxmox, apply: &mut Apply) -> Result<()> {
    let mut record = Record::default();
    record.declare(&ATTRIBUTES, &apply.config);
    record.declared.insert("started".into());
    record.store(&mut apply.private);

    let planned = &apply.planned;
    let source = pve.clone_source(Kind::Lxc, planned).await?;
    let mut work = foresee(&apply.config, source.as_ref())?;
    if let Some(refusal) = work.refusals.pop() {
        return Err(refusal.into());
    }
    // The marker would take the place of a description that cannot be read back.
    let hides_description = source
        .as_ref()
        .is_some_and(|source| source.options.is_none())
        && apply.config["description"].is_null();
    let marker = (!hides_description).then(Marker::random);
    let claim = Claim::of_plan(Kind::Lxc, planned, marker.as_ref());
    let made = match &source {
        Some(source) => {
            pve.clone_guest(
                &source.guest,
                planned,
                claim,
                ("hostname", planned.at("initialization.0.hostname").filled()),
            )
            .await
        }
        None => {
            let request = unpacking(planned, work, marker.as_ref());
            pve.claim(claim, |vmid| Ok(request.clone().param("vmid", vmid)))
                .await
        }
    };
    let guest = own(made, apply, "fingerprint", marker.as_ref())?;

    let found = pve.cluster.read_guest(&guest).await?;
    let intend = |options: &Options| {
        let mut inherited = options.clone();
        if marker.is_some() {
            let description = source
                .as_ref()
                .and_then(|source| source.options.as_ref()?.get("description"));
            inherited.set("description", description.unwrap_or_default());
        }
        intent::over_new(&apply.config, &inherited)
    };
    let wanted = intend(&found.options);
    let mut job = Job::new(pve, found, record, Value::Null, wanted);
    let outcome = complete(&mut job, intend).await;
    match outcome {
        Ok(moment) => {
            job.finish(apply, moment).await;
            Ok(())
        }
        Err(error) => {
            let base = job.wanted.without_unknowns();
            job.store_failure(apply, &base).await;
            Err(error)
        }
    }
}

async fn complete(job: &mut Job<'_>, intend: impl Fn(&Options) -> Value) -> Result<Moment> {
    if job.wanted["node_name"].text() != job.found.guest.node {
        let storage = job.wanted.at("clone.0.datastore_id").clone();
        job.migrate(storage.filled()).await?;
        // The volumes that it inherits may be on another storage now.
        job.wanted = intend(&job.found.options);
    }
    job.run_while(|_| true).await?;
    if !job.wanted["started"].is_true() || job.wanted["template"].is_true() {
        return Ok(Moment::Stopped);
    }
    job.start().await.map(|()| Moment::JustStarted)
}

/// What making the container takes, as far as is known. Without a `clone`, its `Configure` step
/// is the create request.
pub fn foresee(config: &Value, source: Option<&Source>) -> Result<Work> {
    let declared = &BTreeSet::new();
    if config["clone"].is_empty() {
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
        let situation = Situation {
            options: &Options::default(),
            vmid: 0,
            declared,
            creating: true,
            planning: true,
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
        let situation = Situation {
            options: &options,
            vmid: guest.vmid,
            declared,
            creating: false,
            planning: true,
        };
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
    if config["clone"].is_known() && config.at(ACCOUNT).is_known() && !is_blank(config.at(ACCOUNT))
    {
        work.refuse(ACCOUNT, "A clone keeps its source's login", "Proxmox sets a password and keys only when it unpacks an archive. Set `user_account` on the template instead.");
    }
    Ok(work)
}

/// The create request, less the id.
fn unpacking(planned: &Value, work: Work, marker: Option<&Marker>) -> Request {
    let options = work.steps.into_iter().find_map(|step| match step {
        Step::Configure { set, .. } => Some(set),
        _ => None,
    });
    let mut options = options.unwrap_or_default();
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
