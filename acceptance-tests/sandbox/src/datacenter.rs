//! `/cluster/options`, which takes property strings and answers with most of them parsed.

use crate::{
    cluster::Cluster,
    error::Result,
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
    let mut reply = property::to_json(&options, &["max_workers", "migration_unsecure"]);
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
    let visible = cluster
        .guests
        .values()
        .filter(|guest| cluster.may(call, &format!("/vms/{}", guest.vmid), &["VM.Audit"]));
    let tags = visible
        .filter_map(|guest| guest.config.get("tags"))
        .chain(options.get("registered-tags"));
    reply["allowed-tags"] = tags
        .flat_map(|tags| split_list(tags))
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect();
    Ok(reply)
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    cluster.lock_shared(call, "file-datacenter_cfg")?;
    cluster.datacenter.extend(call.except(&["delete"]));
    let deleted = call.list("delete");
    cluster
        .datacenter
        .retain(|key, value| !value.is_empty() && !deleted.contains(&key.as_str()));
    Ok(Value::Null)
}
