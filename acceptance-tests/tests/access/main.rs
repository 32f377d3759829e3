//! Access control, and the other plain types: hardware mappings, HA, and node and cluster settings.

mod accounts;
mod aliases;
mod checks;
mod peer;
mod readers;
mod same_run;
mod settings;
mod text;
mod tokens;

use pve_sandbox::{Options, Sandbox, Version};
use serde_json::{Value, json};

const PVE9: &str = include_str!("fixtures/pve9.tf");
const PVE8: &str = include_str!("fixtures/pve8.tf");

/// A cluster with the VMs 100 and 101.
fn cluster(version: Version) -> Sandbox {
    let cluster = Sandbox::start(Options {
        version,
        ..Options::default()
    })
    .unwrap();
    for vmid in [100, 101] {
        call(
            &cluster,
            "POST",
            "/nodes/pve1/qemu",
            json!({ "vmid": vmid }),
        );
    }
    cluster
}

#[track_caller]
fn call(cluster: &Sandbox, method: &str, path: &str, params: Value) -> Value {
    cluster.api(method, path, params).unwrap()
}

#[track_caller]
fn get(cluster: &Sandbox, path: &str) -> Value {
    call(cluster, "GET", path, Value::Null)
}

/// `path role propagate` for each grant to `holder`, sorted.
fn grants(cluster: &Sandbox, holder: &str) -> Vec<String> {
    let acl = get(cluster, "/access/acl");
    let held = acl
        .as_array()
        .unwrap()
        .iter()
        .filter(|entry| entry["ugid"] == holder);
    let line = |entry: &Value| {
        format!(
            "{} {} {}",
            entry["path"], entry["roleid"], entry["propagate"]
        )
        .replace('"', "")
    };
    let mut lines: Vec<_> = held.map(line).collect();
    lines.sort();
    lines
}

#[track_caller]
fn assert_no_write(cluster: &Sandbox) {
    let writes: Vec<_> = cluster
        .requests()
        .into_iter()
        .filter(|request| request.is_write())
        .collect();
    assert!(writes.is_empty(), "{writes:#?}");
}
