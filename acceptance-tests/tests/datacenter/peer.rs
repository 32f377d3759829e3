//! One configuration, applied by bpg/proxmox 0.111.1 and by this provider.
//!
//! `fixtures/bpg.json` holds the state that bpg wrote and what it left on the sandbox. To record
//! it again, run this test with `BPG_PROVIDER` naming bpg's executable.

use std::path::Path;

use acceptance_tests::{Cli, Provider, Scenario, programs};
use pve_sandbox::Sandbox;
use serde_json::{Value, json};

use crate::{add_vm, get, with_guests, writes};

const CONFIGURATION: &str = concat!(
    include_str!("fixtures/firewall.tf"),
    include_str!("fixtures/network.tf"),
    include_str!("fixtures/pools.tf"),
    include_str!("fixtures/data_sources.tf"),
);
const COMPARED: &[&str] = &[
    "/cluster/firewall/options",
    "/cluster/firewall/aliases",
    "/cluster/firewall/ipset",
    "/cluster/firewall/ipset/admins",
    "/cluster/firewall/groups",
    "/cluster/firewall/groups/web",
    "/cluster/firewall/rules",
    "/nodes/pve1/firewall/rules",
    "/nodes/pve2/firewall/options",
    "/nodes/pve1/qemu/121/firewall/options",
    "/nodes/pve1/qemu/121/firewall/ipset",
    "/nodes/pve1/qemu/121/firewall/rules",
    "/nodes/pve2/lxc/200/firewall/options",
    "/nodes/pve2/lxc/200/firewall/aliases",
    "/nodes/pve1/network",
    "/nodes/pve2/network",
    "/pools",
];

fn cluster() -> Sandbox {
    let pve = with_guests();
    add_vm(&pve, "pve3", json!({"vmid": 110, "name": "debian"}));
    pve.api("POST", "/nodes/pve3/qemu/110/template", Value::Null)
        .unwrap();
    pve
}

/// What Proxmox adds by itself: a digest, an interface's place in its file, and whether the kernel has it.
const DERIVED: [&str; 3] = ["digest", "priority", "exists"];

/// Without those, the order of a property string and the ways of storing nothing.
fn essence(value: &Value) -> Value {
    let is_blank = |value: &Value| value.is_null() || *value == "" || *value == json!([]);
    match value {
        Value::Array(items) => items.iter().map(essence).collect(),
        Value::Object(fields) => {
            let kept = fields
                .iter()
                .filter(|(name, value)| !DERIVED.contains(&name.as_str()) && !is_blank(value));
            kept.map(|(name, value)| (name.clone(), essence(value)))
                .collect()
        }
        Value::String(text) if text.contains('=') => {
            let mut parts: Vec<_> = text.split(',').collect();
            parts.sort_unstable();
            parts.join(",").into()
        }
        other => other.clone(),
    }
}

fn server(pve: &Sandbox) -> Value {
    COMPARED
        .iter()
        .map(|path| (*path, essence(&get(pve, path))))
        .collect()
}

fn record(executable: &Path, fixture: &Path) {
    let pve = cluster();
    let tf = Scenario::on(Cli::Terraform).with_sandbox(&pve);
    tf.use_peer(Provider::Proxmox, executable);
    tf.config(CONFIGURATION).apply_only();
    tf.replace_peer(Provider::Proxmox);
    let recorded = json!({"server": server(&pve), "state": tf.state()});
    std::fs::write(fixture, format!("{recorded:#}\n")).unwrap();
}

#[test]
fn bpg_leaves_the_same_cluster_and_state_and_its_state_opens_without_a_write() {
    let fixture =
        programs::repository().join("acceptance-tests/tests/datacenter/fixtures/bpg.json");
    if let Some(executable) = std::env::var_os("BPG_PROVIDER") {
        record(Path::new(&executable), &fixture);
    }
    let bpg: Value = serde_json::from_slice(&std::fs::read(fixture).unwrap()).unwrap();
    let pve = cluster();
    let tf = Scenario::on(Cli::Terraform).with_sandbox(&pve);
    tf.config(CONFIGURATION).apply_only();

    let mut differences = Vec::new();
    let mut compare = |what: &str, ours: &Value, theirs: &Value| {
        if ours != theirs {
            differences.push(format!("{what}\n  ours: {ours}\n  bpg:  {theirs}"));
        }
    };
    let held = server(&pve);
    for path in COMPARED {
        compare(path, &held[path], &essence(&bpg["server"][path]));
    }
    for resource in bpg["state"]["resources"].as_array().unwrap() {
        let text = |field: &str| resource[field].as_str().unwrap();
        let prefix = if text("mode") == "data" { "data." } else { "" };
        let address = format!("{prefix}{}.{}", text("type"), text("name"));
        let (ours, theirs) = (
            tf.resource(&address),
            &resource["instances"][0]["attributes"],
        );
        for (name, theirs) in theirs.as_object().unwrap() {
            // Each sandbox has new certificates, `filter` only echoes the configuration, and bpg
            // draws a random id for a list of guests.
            let varies = name == "ssl_fingerprints"
                || name == "filter"
                || (name == "id"
                    && ["vms", "containers"].contains(&ours["id"].as_str().unwrap_or("")));
            // Of a resource, only what other resources are built from must be stored alike.
            if !varies
                && (prefix == "data."
                    || ["id", "type", "vids", "vlan", "interface", "vlan_aware"]
                        .contains(&name.as_str()))
            {
                compare(&format!("{address}.{name}"), &ours[name], theirs);
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));

    tf.set_state(&bpg["state"]);
    pve.clear_requests();
    tf.apply().does(&[]);
    assert_eq!(writes(&pve), [""; 0]);
    tf.destroy();
}
