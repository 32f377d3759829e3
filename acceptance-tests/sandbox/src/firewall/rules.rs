//! Lists of rules, in which a rule has no identity but its position.

use super::{Firewall, Table, check_digest, lists::GROUPS, verify, with_digest};
use crate::{
    cluster::Cluster,
    error::{Error, Result},
    property::Properties,
    router::Call,
};
use serde_json::Value;

pub const ROUTES: Table = &[
    ("GET", "/rules", list),
    ("POST", "/rules", create),
    ("GET", "/rules/{pos}", read),
    ("PUT", "/rules/{pos}", update),
    ("DELETE", "/rules/{pos}", delete),
];

pub const GROUP_ROUTES: Table = &[
    ("GET", "/groups/{group}", list),
    ("POST", "/groups/{group}", create),
    ("GET", "/groups/{group}/{pos}", read),
    ("PUT", "/groups/{group}/{pos}", update),
    ("DELETE", "/groups/{group}/{pos}", delete),
];

const FIELDS: [&str; 13] = [
    "type",
    "action",
    "enable",
    "iface",
    "comment",
    "macro",
    "source",
    "dest",
    "proto",
    "sport",
    "dport",
    "icmp-type",
    "log",
];
/// All that is written of a rule that inserts a security group.
const GROUP_FIELDS: [&str; 5] = ["type", "action", "enable", "iface", "comment"];

fn addressed<'a>(firewall: &'a mut Firewall, call: &Call) -> Result<&'a mut Vec<Properties>> {
    if call.has("group") {
        GROUPS.entries(firewall, call)
    } else {
        Ok(&mut firewall.rules)
    }
}

fn position(rules: &[Properties], call: &Call) -> Result<usize> {
    check_digest(rules, call)?;
    let position = call.number("pos")?.unwrap_or(usize::MAX);
    if position < rules.len() {
        Ok(position)
    } else {
        Err(Error::new(format!("no rule at position {position}")))
    }
}

fn list(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let mut rules = with_digest(addressed(cluster.firewall(call), call)?);
    for (position, rule) in rules.iter_mut().enumerate() {
        rule["pos"] = position.into();
    }
    Ok(rules.into())
}

fn read(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let rules = addressed(cluster.firewall(call), call)?;
    let mut rule = with_digest(rules).swap_remove(position(rules, call)?);
    // Echoed from the path, so a string.
    rule["pos"] = call.get("pos").into();
    Ok(rule)
}

fn edited(cluster: &Cluster, call: &Call, mut rule: Properties) -> Result<Properties> {
    rule.extend(
        FIELDS
            .iter()
            .filter_map(|key| Some((key.to_string(), call.get(key)?.trim().to_owned()))),
    );
    rule.retain(|key, value| key != "ipversion" && !value.is_empty() && value != "-");
    for key in call.list("delete") {
        match key {
            "type" | "action" => {
                return Err(Error::param(
                    "delete",
                    format!("unable to delete required property '{key}'"),
                ));
            }
            _ if !FIELDS.contains(&key) => {
                return Err(Error::param(
                    "delete",
                    format!("no such property ('{key}')"),
                ));
            }
            _ => rule.remove(key),
        };
    }
    verify::rule(cluster, call, &mut rule)?;
    if rule["type"] == "group" {
        rule.retain(|key, _| GROUP_FIELDS.contains(&key.as_str()));
    }
    let enabled = rule.get("enable").is_none_or(|enable| enable != "0");
    rule.insert("enable".to_owned(), u8::from(enabled).to_string());
    Ok(rule)
}

/// Ignores `pos` and `digest`: a new rule always goes first, and is disabled unless told otherwise.
fn create(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    addressed(cluster.lock_firewall(call)?, call)?;
    let rule = edited(
        cluster,
        call,
        [("enable".to_owned(), "0".to_owned())].into(),
    )?;
    addressed(cluster.firewall(call), call)?.insert(0, rule);
    Ok(Value::Null)
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let rules = addressed(cluster.lock_firewall(call)?, call)?;
    let from = position(rules, call)?;
    if let Some(before) = call
        .number::<usize>("moveto")?
        .filter(|before| *before != from)
    {
        let rule = rules.remove(from);
        rules.insert((before - usize::from(before > from)).min(rules.len()), rule);
        return Ok(Value::Null);
    }
    let present = rules[from].clone();
    addressed(cluster.firewall(call), call)?[from] = edited(cluster, call, present)?;
    Ok(Value::Null)
}

fn delete(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let rules = addressed(cluster.lock_firewall(call)?, call)?;
    rules.remove(position(rules, call)?);
    Ok(Value::Null)
}
