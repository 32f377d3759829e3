//! `/cluster/options`, which takes property strings and answers with most of them parsed.

use crate::{
    cluster::Cluster,
    error::Result,
    guest::checks::refuse_if,
    params::split_list,
    property,
    router::{Call, Routes},
};
use serde_json::Value;
use std::collections::BTreeSet;

/// The options that read back as objects, each with its default key.
const PARSED: [(&str, Option<&str>); 10] = [
    ("crs", None),
    ("ha", None),
    ("migration", Some("type")),
    ("next-id", None),
    ("notify", None),
    ("replication", Some("type")),
    ("tag-style", None),
    ("u2f", None),
    ("user-tag-access", None),
    ("webauthn", None),
];

pub fn routes(routes: &mut Routes) {
    routes.get("/cluster/options", read);
    routes
        .put("/cluster/options", update)
        .needs("/", &["Sys.Modify"]);
}

impl Cluster {
    /// One key of an option that is a property string, such as `ordering` of `tag-style`.
    pub fn datacenter_setting(&self, option: &str, key: &str) -> Option<String> {
        property::parse(self.datacenter.get(option)?, None)
            .ok()?
            .remove(key)
    }
}

fn read(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let mut options = property::from_pairs(&[("description", ""), ("mac_prefix", "BC:24:11")]);
    options.extend(cluster.datacenter.clone());
    if !cluster.may(call, "/", &["Sys.Audit"]) {
        options.retain(|key, _| key == "console" || key == "tag-style");
    }
    let mut reply = property::to_json(&options, &["migration_unsecure"]);
    for (option, default_key) in PARSED {
        let Some(text) = options.get(option) else {
            continue;
        };
        let mut parsed = property::parse(text, default_key)?;
        let allowed = parsed.remove("user-allow-list");
        reply[option] = property::to_json(
            &parsed,
            &[
                "case-sensitive",
                "ha-rebalance-on-start",
                "allow-subdomains",
            ],
        );
        if let Some(allowed) = allowed {
            reply[option]["user-allow-list"] = split_list(&allowed).into();
        }
    }
    if let Some(tags) = options.get("registered-tags") {
        reply["registered-tags"] = split_list(tags).into();
    }
    if let Some(description) = options.get("description").filter(|text| !text.is_empty()) {
        reply["description"] = format!("{}\n", description.trim_end_matches('\n')).into();
    }
    reply["allowed-tags"] = allowed_tags(cluster, call).into_iter().collect();
    Ok(reply)
}

fn allowed_tags(cluster: &Cluster, call: &Call) -> BTreeSet<String> {
    let privileged = cluster.may(call, "/", &["Sys.Modify"]);
    let access = |key| cluster.datacenter_setting("user-tag-access", key);
    let mode = access("user-allow").unwrap_or_else(|| "free".to_owned());
    let mut lists: Vec<String> = Vec::new();
    lists.extend(access("user-allow-list").filter(|_| privileged || mode != "none"));
    for guest in cluster.guests.values() {
        let sees = matches!(mode.as_str(), "free" | "existing")
            && cluster.may(call, &format!("/vms/{}", guest.vmid), &["VM.Audit"]);
        lists.extend(
            guest
                .config
                .get("tags")
                .filter(|_| privileged || sees)
                .cloned(),
        );
    }
    let mut tags: BTreeSet<&str> = lists.iter().flat_map(|list| split_list(list)).collect();
    for tag in cluster
        .datacenter
        .get("registered-tags")
        .into_iter()
        .flat_map(|list| split_list(list))
    {
        if privileged {
            tags.insert(tag);
        } else {
            tags.remove(tag);
        }
    }
    tags.into_iter().map(str::to_owned).collect()
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    cluster.lock_shared(call, "file-datacenter_cfg")?;
    let range = property::parse(call.get("next-id").unwrap_or_default(), None)?;
    let bound = |key, default: u64| {
        range
            .get(key)
            .and_then(|text| text.parse().ok())
            .unwrap_or(default)
    };
    let (lower, upper) = (bound("lower", 100), bound("upper", 1_000_000));
    refuse_if(
        lower > upper,
        format!("lower ({lower}) <= upper ({upper}) boundary rule broken"),
    )?;
    cluster.datacenter.extend(call.except(&["delete"]));
    if call.get("console") == Some("applet") {
        cluster
            .datacenter
            .insert("console".to_owned(), "html5".to_owned());
    }
    let deleted = call.list("delete");
    cluster
        .datacenter
        .retain(|key, value| !value.is_empty() && !deleted.contains(&key.as_str()));
    Ok(Value::Null)
}
