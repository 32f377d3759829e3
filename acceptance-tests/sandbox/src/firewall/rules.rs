//! Lists of rules, in which a rule has no identity but its position.

use super::{Firewall, NUMBERS, Table, check_digest, comment, digest, lists::GROUPS, verify};
use crate::{
    cluster::Cluster,
    error::{Error, Result},
    property::{self, Properties},
    router::Call,
};
use serde_json::{Value, json};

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

/// The rules as they are read from the file, and what is wrong with each.
fn parsed(cluster: &mut Cluster, call: &Call) -> Result<(Vec<Properties>, Vec<Properties>)> {
    let rules = addressed(cluster.firewall(call), call)?.clone();
    let parse = |mut rule: Properties| {
        let (version, problems) = verify::addresses(cluster, call, &rule);
        rule.extend(version.map(|version| ("ipversion".to_owned(), version.to_string())));
        (rule, problems)
    };
    Ok(rules.into_iter().map(parse).unzip())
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

fn describe(rule: &Properties, problems: &Properties, digest: &str, position: Value) -> Value {
    let mut reply = property::to_json(rule, &NUMBERS);
    (reply["digest"], reply["pos"]) = (digest.into(), position);
    if !problems.is_empty() {
        reply["errors"] = json!(problems);
    }
    reply
}

fn list(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let (rules, problems) = parsed(cluster, call)?;
    let digest = digest(&rules);
    Ok((0..rules.len())
        .map(|at| describe(&rules[at], &problems[at], &digest, at.into()))
        .collect())
}

fn read(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let (rules, problems) = parsed(cluster, call)?;
    let at = position(&rules, call)?;
    // Echoed from the path, so a string.
    let position = call.get("pos").into();
    Ok(describe(
        &rules[at],
        &problems[at],
        &digest(&rules),
        position,
    ))
}

fn edited(cluster: &Cluster, call: &Call, mut rule: Properties) -> Result<Properties> {
    rule.extend(
        FIELDS
            .iter()
            .filter_map(|key| Some((key.to_string(), call.get(key)?.to_owned()))),
    );
    rule.retain(|_, value| !value.is_empty() && value != "-");
    if call.has("comment") && rule.remove("comment").is_some() {
        rule.extend(comment(call).map(|text| ("comment".to_owned(), text)));
    }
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
    cluster.lock_firewall(call)?;
    let from = position(&parsed(cluster, call)?.0, call)?;
    let rules = addressed(cluster.firewall(call), call)?;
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
    cluster.lock_firewall(call)?;
    let at = position(&parsed(cluster, call)?.0, call)?;
    addressed(cluster.firewall(call), call)?.remove(at);
    Ok(Value::Null)
}
