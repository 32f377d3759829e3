//! A guest's configuration as it is read back, and its pending section.

use super::{
    Guest, Kind,
    types::{Type, family},
};
use crate::{
    cluster::Cluster,
    error::{Error, Result, die},
    property::{self, Properties},
    router::Call,
};
use serde_json::{Map, Value, json};
use std::collections::BTreeSet;

const MASK: &str = "**********";

impl Guest {
    pub fn digest(&self) -> String {
        property::digest(&(&self.config, &self.pending, &self.deleting, &self.snapshots))
    }

    /// What writing the file and reading it again does to the values.
    pub(super) fn normalize(&mut self) {
        let kind = self.kind;
        for section in [&mut self.config, &mut self.pending] {
            section.retain(|key, value| {
                key != "description" || !kind.pick(value.trim_end(), value).is_empty()
            });
            for (key, value) in section {
                *value = match (key.as_str(), kind) {
                    ("description", Kind::Qemu) => value.trim_end().to_owned(),
                    ("description", Kind::Lxc) => format!("{}\n", value.trim_end_matches('\n')),
                    // The parser takes the space after the colon for the value.
                    _ if value.trim().is_empty() => " ".to_owned(),
                    _ => value.trim_ascii().to_owned(),
                };
            }
        }
        let options = self.config.iter_mut().chain(&mut self.pending);
        let bare = options.filter(|(key, _)| !matches!(key.as_str(), "description" | "cipassword"));
        property::reread_unencoded(bare.map(|(_, value)| value));
        let sections = self
            .config
            .iter()
            .chain(self.pending.iter().filter(|_| kind == Kind::Qemu));
        let attached: BTreeSet<String> = sections
            .filter(|(key, _)| family(key) != "unused")
            .filter_map(|(key, value)| super::disks::volume_in(key, value))
            .collect();
        self.config
            .retain(|key, value| family(key) != "unused" || !attached.contains(value));
    }

    pub fn stage(&mut self, key: &str, value: impl Into<String>) {
        self.pending.insert(key.to_owned(), value.into());
        self.deleting.remove(key);
    }

    /// Forgets the pending changes that would change nothing.
    pub fn drop_idle_changes(&mut self) {
        self.pending
            .retain(|key, value| self.config.get(key) != Some(value));
        self.deleting.retain(|key, _| self.config.contains_key(key));
    }

    /// Puts the pending value or deletion of one option into effect.
    pub fn commit(&mut self, key: &str) {
        if self.deleting.remove(key).is_some() {
            self.config.remove(key);
        }
        self.config.extend(self.pending.remove_entry(key));
    }

    /// The options with a pending change, deletions first.
    pub fn changing(&self) -> Vec<String> {
        let changed = self
            .pending
            .keys()
            .filter(|key| !self.deleting.contains_key(*key));
        self.deleting.keys().chain(changed).cloned().collect()
    }

    fn with_pending(&self) -> Properties {
        let mut merged = self.config.clone();
        merged.extend(self.pending.clone());
        // Perl's test for "is set" lets a 0 outlive its pending deletion.
        merged.retain(|key, value| !self.deleting.contains_key(key) || value == "0");
        merged
    }

    /// Booleans and integers are numbers. All else is text, `memory` of a VM and `cpulimit` included.
    pub(super) fn typed(&self, key: &str, value: &str) -> Value {
        match (self.kind.options().type_of(key), value.parse::<i64>()) {
            _ if key == "cipassword" => MASK.into(),
            (None, Ok(time)) if key == "snaptime" => time.into(),
            (Some(Type::Bool | Type::Int(..)), Ok(number)) => number.into(),
            _ => value.into(),
        }
    }
}

pub fn read(cluster: &Cluster, call: &Call, kind: Kind) -> Result<Value> {
    if call.has("snapshot") && call.flag("current") {
        return Err(Error::param(
            "snapshot",
            "cannot use 'snapshot' parameter with 'current'",
        ));
    }
    let guest = cluster.guest(&call.address(kind)?)?;
    let section = match call.get("snapshot") {
        Some(name) => guest.snapshot(name)?.clone(),
        None if call.flag("current") => guest.config.clone(),
        None => guest.with_pending(),
    };
    let mut reply: Map<_, _> = section
        .iter()
        .map(|(key, value)| (key.clone(), guest.typed(key, value)))
        .collect();
    if !may_read_env(cluster, call, guest) {
        reply.remove("env");
    }
    if let Some(raw) = section.get("lxc") {
        let pairs = raw.lines().filter_map(|line| line.split_once(": "));
        reply.insert(
            "lxc".to_owned(),
            pairs.map(|(key, value)| vec![key, value]).collect(),
        );
    }
    reply.insert("digest".to_owned(), guest.digest().into());
    Ok(reply.into())
}

/// A container's environment may hold secrets, and is silently left out for a mere auditor.
fn may_read_env(cluster: &Cluster, call: &Call, guest: &Guest) -> bool {
    guest.kind == Kind::Qemu
        || cluster
            .check_guest(call, guest.vmid, None, &["VM.Config.Options"])
            .is_ok()
}

pub fn read_pending(cluster: &Cluster, call: &Call, kind: Kind) -> Result<Value> {
    let guest = cluster.guest(&call.address(kind)?)?;
    let mut keys: BTreeSet<&String> = guest.config.keys().chain(guest.pending.keys()).collect();
    keys.retain(|key| *key != "env" || may_read_env(cluster, call, guest));
    let entry = |key: &String| {
        let mut entry = json!({ "key": key });
        for (field, section) in [("value", &guest.config), ("pending", &guest.pending)] {
            if let Some(value) = section.get(key) {
                entry[field] = guest.typed(key, value);
            }
        }
        if let Some(forced) = guest.deleting.get(key) {
            entry["delete"] = (1 + u8::from(*forced)).into();
        }
        entry
    };
    Ok(keys
        .into_iter()
        .map(entry)
        .chain([json!({ "key": "digest", "value": guest.digest() })])
        .collect())
}

/// The options that a request sets: its parameters other than `node`, `vmid` and `others`.
pub fn options_of(call: &Call, kind: Kind, others: &[&str]) -> Result<Properties> {
    let mut options = call.except(&[others, &["node", "vmid"]].concat());
    let problem = |(key, value): (&String, &String)| {
        let verdict = match kind.options().type_of(key) {
            // The complaint about a key inside a property string names the option too.
            Some(known) => known
                .check(value)
                .map_err(|why| why.replace("format error\n", &format!("format error\n{key}."))),
            None => Err(crate::schema::UNKNOWN.to_owned()),
        };
        Some((key.clone(), verdict.err()?))
    };
    let errors: Properties = options.iter().filter_map(problem).collect();
    if !errors.is_empty() {
        return Err(Error::params(errors));
    }
    if let Some((key, _)) = options
        .iter()
        .find(|(key, value)| *key != "description" && value.contains(['\n', '\r']))
    {
        return die(format!(
            "unable to parse value of '{key}' - property contains a line feed"
        ));
    }
    if let Some(units) = options.get_mut("cpuunits") {
        *units = units.parse().unwrap_or(1).clamp(1, 10_000).to_string();
    }
    Ok(options)
}

/// What an update asks for.
pub struct Changes {
    pub set: Properties,
    pub delete: Vec<String>,
    pub revert: Vec<String>,
}

impl Changes {
    pub fn new(kind: Kind, set: Properties, delete: &[&str], revert: &[&str]) -> Result<Self> {
        if set.is_empty() && delete.is_empty() && revert.is_empty() {
            return die("no options specified");
        }
        for (list, keys) in [("revert", revert), ("delete", delete)] {
            for key in keys {
                if kind.options().type_of(key).is_none() {
                    return Err(Error::param(list, format!("unknown option '{key}'")));
                }
                if set.contains_key(*key) {
                    return Err(Error::param(
                        "delete",
                        format!("you can't use '-{key}' and -{list} {key}' at the same time"),
                    ));
                }
            }
        }
        if let Some(key) = delete.iter().find(|key| revert.contains(key)) {
            return Err(Error::param(
                "revert",
                format!("you can't use '-delete {key}' and -revert {key}' at the same time"),
            ));
        }
        let owned = |keys: &[&str]| keys.iter().map(|key| key.to_string()).collect();
        Ok(Self {
            set,
            delete: owned(delete),
            revert: owned(revert),
        })
    }
}

impl Cluster {
    /// Tags as the datacenter's `tag-style` has them stored.
    pub fn unique_tags(&self, list: &str) -> String {
        let style = |key| {
            self.datacenter_setting("tag-style", key)
                .unwrap_or_default()
        };
        let keeps_case = property::parse_boolean(&style("case-sensitive")) == Some(true);
        let list = if keeps_case {
            list.to_owned()
        } else {
            list.to_lowercase()
        };
        let (mut tags, mut seen) = (crate::params::split_list(&list), BTreeSet::new());
        tags.retain(|tag| seen.insert(*tag));
        if style("ordering") != "config" {
            tags.sort_unstable();
        }
        tags.join(";")
    }
}
