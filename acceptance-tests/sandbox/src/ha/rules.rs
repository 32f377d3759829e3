//! `/cluster/ha/rules`, which Proxmox 8 does not have.

use super::{Handlers, edit, items, sort_list};
use crate::{
    cluster::Cluster,
    error::{Error, Result, die},
    property::{self, Properties},
    router::Call,
    section,
};
use percent_encoding::percent_decode;
use serde_json::{Value, json};

pub const HANDLERS: Handlers = Handlers {
    list,
    read,
    create,
    update,
    delete,
};

fn check_release(cluster: &Cluster, call: &Call, method: &str) -> Result<()> {
    if cluster.is_pve8() {
        Err(Error::with_status(
            501,
            format!("Method '{method} {}' not implemented", call.template),
        ))
    } else {
        Ok(())
    }
}

fn is_node_affinity(rule: &Properties) -> bool {
    rule.get("type").is_some_and(|kind| kind == "node-affinity")
}

fn describe(cluster: &Cluster, id: &str) -> Option<Value> {
    let mut reply = section::describe(
        &cluster.ha.rules,
        "rule",
        id,
        &["disable", "strict", "order"],
    )?;
    let rule = cluster.ha.rules.get(id)?;
    if let Some(problem) = conflict(cluster, id, rule).filter(|_| !rule.contains_key("disable")) {
        reply["errors"] = json!({ "resources": [problem] });
    }
    Some(reply)
}

/// A comment that is sent is decoded as if it came from the file: percent-escapes, then UTF-8.
fn decoded_comment(call: &Call) -> Result<Option<String>> {
    let bytes = call.get("comment").unwrap_or_default().chars();
    let Ok(bytes) = bytes.map(u8::try_from).collect::<Result<Vec<_>, _>>() else {
        return die("Wide character at /usr/share/perl5/PVE/ParseUtils.pm line 67.");
    };
    let text = percent_decode(&bytes).decode_utf8_lossy();
    Ok(call.has("comment").then(|| text.into_owned()))
}

fn list(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    check_release(cluster, call, "GET")?;
    let wanted = cluster.ha.rules.iter().filter(|(_, rule)| {
        call.get("type")
            .is_none_or(|kind| items(rule, "type").contains(kind))
            && call
                .get("resource")
                .is_none_or(|sid| items(rule, "resources").contains(sid))
    });
    Ok(wanted.filter_map(|(id, _)| describe(cluster, id)).collect())
}

fn read(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    check_release(cluster, call, "GET")?;
    let id = call.required("rule")?;
    describe(cluster, id).ok_or_else(|| Error::new(format!("no such ha rule '{id}'")))
}

/// Why the rule cannot be kept alongside the others.
fn conflict(cluster: &Cluster, id: &str, rule: &Properties) -> Option<String> {
    let resources = items(rule, "resources");
    let others = cluster
        .ha
        .rules
        .iter()
        .filter(|(other, rule)| *other != id && !rule.contains_key("disable"))
        .map(|(_, rule)| rule);
    let mut alike = others.filter(|other| other.get("type") == rule.get("type"));
    if is_node_affinity(rule) {
        let taken = alike
            .flat_map(|other| items(other, "resources"))
            .find(|sid| resources.contains(sid));
        return taken
            .map(|sid| format!("resource '{sid}' is already used in another node affinity rule"));
    }
    if resources.len() < 2 {
        return Some("rule is ineffective as there are less than two resources".to_owned());
    }
    if items(rule, "affinity").contains("negative") && resources.len() > cluster.nodes.len() {
        return Some("rule defines more resources than available nodes".to_owned());
    }
    let opposed = alike.find(|other| {
        other.get("affinity") != rule.get("affinity")
            && items(other, "resources").intersection(&resources).count() > 1
    });
    Some(format!(
        "rule shares two or more resources with a {} resource affinity rule",
        opposed?.get("affinity")?
    ))
}

fn store(cluster: &mut Cluster, call: &Call, present: Properties) -> Result<()> {
    let id = call.required("rule")?;
    let was_disabled = present.contains_key("disable") && !call.list("delete").contains(&"disable");
    let mut rule = if is_node_affinity(&present) {
        section::edited(
            present,
            call,
            "rule",
            &["comment", "disable", "strict"],
            &["resources", "nodes"],
        )?
    } else {
        section::edited(
            present,
            call,
            "rule",
            &["comment", "disable"],
            &["resources", "affinity"],
        )?
    };
    rule.extend(decoded_comment(call)?.map(|text| ("comment".to_owned(), text)));
    rule.retain(|key, text| key != "comment" || !matches!(text.as_str(), "" | "0"));
    // `disable=0` is dropped from the request: only `delete=disable` enables a rule again.
    rule.remove("disable");
    if was_disabled || call.flag("disable") {
        rule.insert("disable".to_owned(), "1".to_owned());
    }
    let unmanaged: Vec<_> = call
        .list("resources")
        .into_iter()
        .filter(|sid| !cluster.ha.resources.contains_key(*sid))
        .collect();
    if !unmanaged.is_empty() {
        return die(format!(
            "cannot use unmanaged resource(s) {}.",
            unmanaged.join(", ")
        ));
    }
    let nodes = call
        .list("nodes")
        .into_iter()
        .filter_map(|entry| entry.split(':').next());
    let unknown: Vec<_> = nodes
        .filter(|node| !cluster.nodes.contains_key(*node))
        .collect();
    if !unknown.is_empty() {
        return die(format!(
            "cannot use non-existent node(s) {}.",
            unknown.join(", ")
        ));
    }
    if let Some(problem) = conflict(cluster, id, &rule).filter(|_| !rule.contains_key("disable")) {
        return Err(Error {
            message: format!("Rule '{id}' is invalid."),
            ..Error::param("resources", problem)
        });
    }
    sort_list(&mut rule, "resources");
    sort_list(&mut rule, "nodes");
    cluster.ha.rules.insert(id.to_owned(), rule);
    Ok(())
}

fn create(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    check_release(cluster, call, "POST")?;
    decoded_comment(call)?;
    let order = (cluster.ha.rules.len() + 1).to_string();
    edit(
        cluster,
        call,
        "create ha rule failed",
        |cluster| match call.required("rule")? {
            id if cluster.ha.rules.contains_key(id) => {
                die(format!("HA rule '{id}' already defined"))
            }
            _ => store(
                cluster,
                call,
                property::from_pairs(&[("type", call.required("type")?), ("order", &order)]),
            ),
        },
    )
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    check_release(cluster, call, "PUT")?;
    let id = call.required("rule")?;
    edit(cluster, call, "update HA rules failed", |cluster| {
        section::check_digest(&cluster.ha.rules, call)?;
        let present = cluster
            .ha
            .rules
            .get(id)
            .cloned()
            .ok_or_else(|| Error::new(format!("HA rule '{id}' does not exist")))?;
        store(cluster, call, present)
    })
}

fn delete(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    check_release(cluster, call, "DELETE")?;
    cluster.ha.rules.remove(call.required("rule")?);
    Ok(Value::Null)
}
