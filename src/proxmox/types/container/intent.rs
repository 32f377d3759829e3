//! What the container is to be. Pure, so that plan and apply come to the same answer.

use pve::api::Options;
use pve::guest::Guest;
use pve::ids::split_list;
use tfplugin::{Diagnostic, Value};

use super::blocks::ATTRIBUTES;
use super::layout::Layout;
use super::mounts;
use super::volume::{allocates_on, mebibytes, satisfies, storage_of};
use crate::proxmox::guest::names_another;
use crate::proxmox::guest::settings::{Origin, Record, merge};

pub const ACCOUNT: &str = "initialization.0.user_account";
pub const ARCHIVE: &str = "operating_system.0.template_file_id";
const DNS: &str = "initialization.0.dns";
const HOSTNAME: &str = "initialization.0.hostname";

/// Sets a value whose block exists.
pub fn put(object: &mut Value, path: &str, value: impl Into<Value>) {
    if let Some(held) = object.at_mut(path) {
        *held = value.into();
    }
}

/// The configuration with one spelling for what bpg lets it say in several.
pub fn usual(config: &Value) -> Value {
    let mut config = mounts::with_usual_paths(config);
    mounts::edit_each(&mut config, |mount| {
        let Some(volume) = mount["volume"]
            .as_str()
            .map(|volume| volume.trim().to_owned())
        else {
            return;
        };
        let size = allocates_on(&volume)
            .and(volume.split_once(':'))
            .map(|(_, size)| size);
        if mount["size"].is_empty() {
            mount.set(
                "size",
                size.filter(|size| !size.is_empty())
                    .map(|size| format!("{size}G")),
            );
        }
        mount.set("volume", volume);
    });
    if let Some(dns) = config
        .at_mut("initialization.0.dns.0")
        .filter(|dns| dns["servers"].is_empty() && !dns["server"].is_empty())
    {
        let servers = dns["server"]
            .as_str()
            .map_or(Value::Unknown, |servers| Value::list(split_list(servers)));
        dns.set("servers", servers);
    }
    // It always has a value, so the one that modules pass for "unset" can only mean "omitted".
    if config.at(HOSTNAME).as_str() == Some("") {
        put(&mut config, HOSTNAME, Value::Null);
    }
    config
}

/// The configuration over a container that has just been made with these options.
pub fn over_new(config: &Value, options: &Options) -> Value {
    let mut record = Record::default();
    record.options = Layout::of(options).view;
    merge(&ATTRIBUTES, config, &Value::Null, &record, Origin::Guest)
}

/// Whether a block that is written once is missing, or sets nothing.
pub fn is_blank(block: &Value) -> bool {
    block.is_known() && block[0].entries().all(|(_, value)| value.is_empty())
}

pub struct Intent {
    pub wanted: Value,
    /// Errors for edits that cannot be made, and warnings for drift that cannot be undone.
    pub findings: Vec<Diagnostic>,
}

/// The configuration over a container that is in the state.
pub fn over_stored(config: &Value, prior: &Value, record: &Record, guest: &Guest) -> Intent {
    let mut record = record.clone();
    record.options = Layout::of(&record.options).view;
    let mut prior = mounts::with_usual_paths(prior);
    let renames = mounts::renames(&prior, config, &record.declared);
    mounts::rename(&mut prior, &mut record.declared, &renames);
    let mut wanted = merge(&ATTRIBUTES, config, &prior, &record, Origin::Guest);

    if config["idmap"].is_empty() && !record.declared.contains("idmap.0") {
        wanted.set("idmap", &prior["idmap"]);
    }
    if !prior["initialization"].is_empty() {
        // Without the archive in the state, the container was imported or cloned: nothing tells
        // what login it was made with.
        if is_blank(wanted.at(ACCOUNT)) || prior.at(ARCHIVE).is_empty() {
            put(&mut wanted, ACCOUNT, prior.at(ACCOUNT));
        }
        // bpg stores no `dns` block that sets nothing.
        if is_blank(wanted.at(DNS)) && prior.at(DNS).is_empty() {
            put(&mut wanted, DNS, prior.at(DNS));
        }
    }
    if wanted.at(ARCHIVE).is_empty() && !prior.at(ARCHIVE).is_empty() {
        put(&mut wanted, ARCHIVE, prior.at(ARCHIVE));
    }

    let mut findings = Vec::new();
    if let Some(disk) = wanted.at_mut("disk.0") {
        findings.extend(hold_size(
            disk,
            &prior["disk"][0],
            &record.baseline("disk.0.size"),
            "disk.0",
            guest,
        ));
    }
    mounts::edit_each(&mut wanted, |mount| {
        let path = mount["path"].to_string();
        let (stored, volume) = (mounts::at(&prior, &path), mount["volume"].to_string());
        let former = renames
            .iter()
            .find(|(_, to)| *to == path)
            .map_or(&path, |(from, _)| from);
        let applied = |field: &str| record.baseline(&format!("mount_point.{former}.{field}"));
        // A generated configuration names each volume, and a move or a migration renames it.
        let is_old_name = storage_of(&volume).is_some()
            && allocates_on(&volume).is_none()
            && applied("volume") == mount["volume"];
        if !stored.is_null()
            && mount["volume"].is_known()
            && (satisfies(stored["volume"].text(), &volume) || is_old_name)
        {
            mount.set("volume", &stored["volume"]);
        }
        let keeps_data = mount["volume"] == stored["volume"] || allocates_on(&volume).is_some();
        if keeps_data && storage_of(stored["volume"].text()).is_some() {
            let index = config["mount_point"]
                .items()
                .iter()
                .position(|written| written["path"].text() == path);
            findings.extend(hold_size(
                mount,
                stored,
                &applied("size"),
                &format!("mount_point.{}", index.unwrap_or(0)),
                guest,
            ));
        }
    });
    Intent { wanted, findings }
}

/// The attributes that only unpacking an archive sets, where they have changed.
pub fn replacements(planned: &Value, prior: &Value, record: &Record) -> Vec<String> {
    let differs = |path: &str| planned.at(path) != prior.at(path);
    let mut paths = Vec::new();
    if names_another(planned.at(ARCHIVE), prior.at(ARCHIVE)) {
        paths.push(ARCHIVE);
    }
    if differs("unprivileged")
        && planned["unprivileged"].as_bool()
            != Some(record.options.get("unprivileged") == Some("1"))
    {
        paths.push("unprivileged");
    }
    let undecided = planned["initialization"].is_unknown();
    let may_stay_blank =
        is_blank(planned.at(ACCOUNT)) || (undecided && is_blank(prior.at(ACCOUNT)));
    if differs(ACCOUNT) && !may_stay_blank && !prior.at(ARCHIVE).is_empty() {
        // Terraform ignores a path that exists on one side only.
        paths.push(if undecided || prior["initialization"].is_empty() {
            "initialization"
        } else {
            ACCOUNT
        });
    }
    paths.into_iter().map(Into::into).collect()
}

/// The `size` of a `disk`, which is in GiB, or of a `mount_point`.
pub fn size_in_mebibytes(size: &Value) -> Option<i64> {
    size.as_int().map_or_else(
        || mebibytes(size.text()),
        |gibibytes| gibibytes.checked_mul(1024),
    )
}

/// Keeps the size of a volume that is larger than wanted. That is refused if it comes from an
/// edit of the configuration, which the size that was last `applied` tells.
fn hold_size(
    block: &mut Value,
    stored: &Value,
    applied: &Value,
    at: &str,
    guest: &Guest,
) -> Option<Diagnostic> {
    let (size, actual) = (size_in_mebibytes(&block["size"])?, &stored["size"]);
    if size >= size_in_mebibytes(actual)? {
        return None;
    }
    block.set("size", actual);
    let volume = format!(
        "{} of {guest}",
        block["path"].filled().unwrap_or("The root volume")
    );
    let setting = format!("`size = {}`", actual.to_json());
    let finding = match size_in_mebibytes(applied).is_none_or(|applied| size < applied) {
        true => Diagnostic::error(
            "A volume cannot shrink",
            format!(
                "{volume} is larger, and Proxmox cannot shrink a volume. Set {setting} or more."
            ),
        ),
        false => Diagnostic::warning(
            "A volume is larger than configured",
            format!("{volume} has been grown, and stays so. Set {setting} to accept that."),
        ),
    };
    Some(finding.at(format!("{at}.size")))
}
