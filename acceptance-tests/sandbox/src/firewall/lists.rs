//! The named lists: IP sets with their entries, and security groups.

use super::{
    Firewall, List, Table,
    addresses::{Network, find_alias, referenced_name},
    check_digest, comment, with_digest,
};
use crate::{
    cluster::Cluster,
    error::{Error, Result, die},
    property::{self, Properties},
    router::Call,
};
use serde_json::Value;
use std::collections::BTreeMap;

pub const IPSET_ROUTES: Table = &[
    ("GET", "/ipset", |cluster, call| IPSETS.index(cluster, call)),
    ("POST", "/ipset", |cluster, call| {
        IPSETS.create(cluster, call)
    }),
    ("DELETE", "/ipset/{name}", |cluster, call| {
        IPSETS.delete(cluster, call)
    }),
    ("GET", "/ipset/{name}", |cluster, call| {
        Ok(with_digest(IPSETS.entries(cluster.firewall(call), call)?).into())
    }),
    ("POST", "/ipset/{name}", add_address),
    ("GET", "/ipset/{name}/{cidr}", read_address),
    ("PUT", "/ipset/{name}/{cidr}", update_address),
    ("DELETE", "/ipset/{name}/{cidr}", remove_address),
];

pub const GROUP_ROUTES: Table = &[
    ("GET", "/groups", |cluster, call| {
        GROUPS.index(cluster, call)
    }),
    ("POST", "/groups", create_group),
    ("DELETE", "/groups/{group}", |cluster, call| {
        GROUPS.delete(cluster, call)
    }),
];

pub struct ListKind {
    /// The parameter that names one.
    key: &'static str,
    title: &'static str,
    noun: &'static str,
    of: fn(&mut Firewall) -> &mut BTreeMap<String, List>,
}

const IPSETS: ListKind = ListKind {
    key: "name",
    title: "IPSet",
    noun: "IPSet",
    of: |firewall| &mut firewall.ipsets,
};
pub const GROUPS: ListKind = ListKind {
    key: "group",
    title: "Security group",
    noun: "security group",
    of: |firewall| &mut firewall.groups,
};

impl ListKind {
    pub fn entries<'a>(
        &self,
        firewall: &'a mut Firewall,
        call: &Call,
    ) -> Result<&'a mut Vec<Properties>> {
        let name = call.required(self.key)?;
        let list = (self.of)(firewall)
            .get_mut(name)
            .ok_or_else(|| Error::new(format!("no such {} '{name}'", self.noun)))?;
        Ok(&mut list.entries)
    }

    fn summaries(&self, firewall: &mut Firewall) -> Vec<Properties> {
        let summary = |(name, list): (&String, &List)| {
            let mut summary = property::from_pairs(&[(self.key, name)]);
            summary.extend(
                list.comment
                    .clone()
                    .map(|text| ("comment".to_owned(), text)),
            );
            summary
        };
        (self.of)(firewall).iter().map(summary).collect()
    }

    fn index(&self, cluster: &mut Cluster, call: &Call) -> Result<Value> {
        Ok(with_digest(&self.summaries(cluster.firewall(call))).into())
    }

    /// With `rename`, which holds the old name, this is also the only way to change a comment.
    fn create(&self, cluster: &mut Cluster, call: &Call) -> Result<Value> {
        let (firewall, name, old) = (
            cluster.lock_firewall(call)?,
            call.required(self.key)?,
            call.get("rename"),
        );
        if old.is_some() {
            check_digest(&self.summaries(firewall), call)?;
        }
        let lists = (self.of)(firewall);
        let refuse = |name, problem| {
            Err(Error::param(
                self.key,
                format!("{} '{name}' {problem}", self.title),
            ))
        };
        let mut list = match old {
            None if lists.contains_key(name) => return refuse(name, "already exists"),
            None => List::default(),
            Some(old) if !lists.contains_key(old) => return refuse(old, "does not exist"),
            Some(old) if old != name && lists.contains_key(name) => {
                return refuse(name, "does already exist");
            }
            Some(old) => lists.remove(old).unwrap_or_default(),
        };
        if call.has("comment") {
            list.comment = comment(call);
        }
        // The file is read back with these names in lower case. Of two that then agree, the one that was in lower
        // case comes last, and wins.
        let kept = lists.entry(name.to_lowercase()).or_insert(list.clone());
        kept.comment = kept.comment.take().or(list.comment);
        Ok(Value::Null)
    }

    fn delete(&self, cluster: &mut Cluster, call: &Call) -> Result<Value> {
        let (firewall, name) = (cluster.lock_firewall(call)?, call.required(self.key)?);
        if !self.entries(firewall, call)?.is_empty() && !call.flag("force") {
            return die(format!("{} '{name}' is not empty", self.title));
        }
        (self.of)(firewall).remove(name);
        Ok(Value::Null)
    }
}

/// Renaming a group also renames it in every rule that uses it.
fn create_group(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    GROUPS.create(cluster, call)?;
    for rule in cluster
        .firewalls
        .values_mut()
        .flat_map(|firewall| &mut firewall.rules)
    {
        if rule.get("type").is_some_and(|kind| kind == "group")
            && rule.get("action").map(String::as_str) == call.get("rename")
        {
            rule.insert("action".to_owned(), call.required("group")?.to_owned());
        }
    }
    Ok(Value::Null)
}

fn entry(call: &Call, cidr: &str) -> Properties {
    let mut entry = property::from_pairs(&[("cidr", cidr)]);
    entry.extend(comment(call).map(|text| ("comment".to_owned(), text)));
    entry.extend(
        call.flag("nomatch")
            .then(|| ("nomatch".to_owned(), "1".to_owned())),
    );
    entry
}

fn add_address(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let sent = call.required("cidr")?;
    let cidr = match (referenced_name(sent), Network::parse(sent)) {
        (Some(alias), _) if find_alias(cluster, call, alias).is_none() => {
            return die(format!("no such alias '{alias}'"));
        }
        (Some(_), _) => sent.to_owned(),
        (None, Some(network)) => network.without_host_bits().to_string(),
        (None, None) => {
            return Err(Error::param(
                "cidr",
                "invalid format - value does not look like a valid IP address or CIDR network\n",
            ));
        }
    };
    let entries = IPSETS.entries(cluster.lock_firewall(call)?, call)?;
    if cidr.ends_with("/0") {
        return Err(Error::param(
            "cidr",
            "a zero prefix is not allowed in ipset entries",
        ));
    }
    match entries.binary_search_by(|entry| entry["cidr"].cmp(&cidr)) {
        Ok(_) => {
            return Err(Error::param(
                "cidr",
                format!("address '{cidr}' already exists"),
            ));
        }
        Err(index) => entries.insert(index, entry(call, &cidr)),
    }
    Ok(Value::Null)
}

/// Compares text, so `10.0.0.1/32` does not find what was stored as `10.0.0.1`.
fn position(entries: &[Properties], call: &Call) -> Result<usize> {
    let cidr = call.required("cidr")?;
    entries
        .iter()
        .position(|entry| entry["cidr"] == cidr)
        .ok_or_else(|| Error::param("cidr", "no such IP/Network"))
}

fn read_address(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let entries = IPSETS.entries(cluster.firewall(call), call)?;
    Ok(with_digest(entries).swap_remove(position(entries, call)?))
}

fn update_address(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let entries = IPSETS.entries(cluster.lock_firewall(call)?, call)?;
    check_digest(entries, call)?;
    let index = position(entries, call)?;
    entries[index] = entry(call, call.required("cidr")?);
    Ok(Value::Null)
}

fn remove_address(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let entries = IPSETS.entries(cluster.lock_firewall(call)?, call)?;
    check_digest(entries, call)?;
    if let Ok(index) = position(entries, call) {
        entries.remove(index);
    }
    Ok(Value::Null)
}
