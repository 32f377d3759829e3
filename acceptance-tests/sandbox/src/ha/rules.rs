//! `/cluster/ha/rules`, which Proxmox 8 does not have.

use super::{GUARDS, LOCK};
use crate::{
    cluster::Cluster,
    error::{Error, Result, die},
    params::{Params, split_list},
    property::Properties,
    router::Call,
    section::{self, Hooks, Kind, Table, Update, Verb, Wording, items, setting},
};
use percent_encoding::percent_decode;
use serde_json::{Value, json};

pub static TABLE: Table = Table {
    path: "/cluster/ha/rules",
    id: "rule",
    kinds: &[
        Kind::new("node-affinity", "resources nodes", "comment disable strict"),
        Kind::new("resource-affinity", "resources affinity", "comment disable"),
    ],
    numbers: "disable order strict",
    guards: GUARDS,
    lock: LOCK,
    update: Update::Usual,
    wording: Wording {
        taken: "HA rule '{}' already defined",
        missing: "no such ha rule '{}'",
        missing_on_update: "HA rule '{}' does not exist",
        missing_on_delete: None,
        create_failed: "create ha rule failed",
        update_failed: "update HA rules failed",
        delete_failed: "delete ha rule failed",
    },
    read: |cluster, _| cluster.ha.rules.clone(),
    write: |cluster, _, all| {
        cluster.ha.rules = all;
        Ok(())
    },
    hooks: Hooks {
        prepare,
        decode,
        on_save,
        show: report_conflict,
        is_listed: |_, call, _, rule| {
            let resources = split_list(rule["resources"].as_str().unwrap_or_default());
            call.get("resource")
                .is_none_or(|sid| resources.contains(&sid))
        },
        ..Hooks::NONE
    },
};

fn prepare(cluster: &Cluster, call: &Call, verb: Verb, params: &mut Params) -> Result<()> {
    if cluster.is_pve8() {
        let message = format!(
            "Method '{} {}' not implemented",
            verb.method(),
            call.template
        );
        return Err(Error::with_status(501, message));
    }
    // `disable=0` is dropped from the request: only `delete=disable` enables a rule again.
    if !call.flag("disable") {
        params.0.remove("disable");
    }
    Ok(())
}

/// A comment that is sent is decoded as if it came from the file: percent-escapes, then UTF-8.
fn decode(_: &Kind, sent: &mut Properties) -> Result<()> {
    if let Some(comment) = sent.get_mut("comment") {
        let Ok(bytes) = comment
            .chars()
            .map(u8::try_from)
            .collect::<Result<Vec<_>, _>>()
        else {
            return die("Wide character at /usr/share/perl5/PVE/ParseUtils.pm line 67.");
        };
        *comment = percent_decode(&bytes).decode_utf8_lossy().into_owned();
    }
    section::sort_lists(sent, &["resources", "nodes"]);
    Ok(())
}

fn report_conflict(cluster: &Cluster, _: &Call, id: &str, entry: &mut Value) {
    if let Some(problem) = cluster
        .ha
        .rules
        .get(id)
        .and_then(|rule| conflict(cluster, id, rule))
    {
        entry["errors"] = json!({ "resources": [problem] });
    }
}

/// Why the rule cannot be kept alongside the others.
fn conflict(cluster: &Cluster, id: &str, rule: &Properties) -> Option<String> {
    if rule.contains_key("disable") {
        return None;
    }
    let resources = items(rule, "resources");
    let others = cluster
        .ha
        .rules
        .iter()
        .filter(|(other, rule)| *other != id && !rule.contains_key("disable"))
        .map(|(_, rule)| rule);
    let mut alike = others.filter(|other| other.get("type") == rule.get("type"));
    if setting(rule, "type") == "node-affinity" {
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

fn on_save(cluster: &Cluster, call: &Call, id: &str, rule: &mut Properties) -> Result<()> {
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
    if let Some(problem) = conflict(cluster, id, rule) {
        return Err(Error {
            message: format!("Rule '{id}' is invalid."),
            ..Error::param("resources", problem)
        });
    }
    let order = (cluster.ha.rules.len() + 1).to_string();
    rule.entry("order".to_owned()).or_insert(order);
    Ok(())
}
