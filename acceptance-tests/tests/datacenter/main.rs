//! The firewall, the nodes' networks, the data sources, and the commands that look at a cluster.

mod adoption;
mod data_sources;
mod discover;
mod doctor;
mod firewall;
mod firewall_creates;
mod firewall_rules;
mod handover;
mod network;
mod peer;
mod queries;
mod telmate;

use acceptance_tests::{Action, Scenario};
use pve_sandbox::Sandbox;
use serde_json::{Value, json};

#[track_caller]
fn get(pve: &Sandbox, path: &str) -> Value {
    pve.api("GET", path, Value::Null).unwrap()
}

/// One field of each row of a list.
fn column(rows: &Value, field: &str) -> Value {
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| row[field].clone())
        .collect()
}

/// As `METHOD path`.
fn writes(pve: &Sandbox) -> Vec<String> {
    let writes = pve
        .requests()
        .into_iter()
        .filter(|request| request.is_write());
    writes
        .map(|request| format!("{} {}", request.method, request.path))
        .collect()
}

#[track_caller]
fn add_vm(pve: &Sandbox, node: &str, options: Value) {
    pve.api("POST", &format!("/nodes/{node}/qemu"), options)
        .unwrap();
}

#[track_caller]
fn add_container(pve: &Sandbox, node: &str, mut options: Value) {
    std::fs::write(
        pve.storage_path("shared")
            .join("template/cache/debian.tar.zst"),
        "template",
    )
    .unwrap();
    options["ostemplate"] = "shared:vztmpl/debian.tar.zst".into();
    options["rootfs"] = "local-lvm:1".into();
    pve.api("POST", &format!("/nodes/{node}/lxc"), options)
        .unwrap();
}

/// A sandbox with VM 121 and container 200.
fn with_guests() -> Sandbox {
    let pve = acceptance_tests::sandbox();
    add_vm(
        &pve,
        "pve1",
        json!({"vmid": 121, "name": "web", "tags": "b;a"}),
    );
    add_container(
        &pve,
        "pve2",
        json!({"vmid": 200, "hostname": "dns", "tags": "a"}),
    );
    pve
}

/// Starts afresh from `import` blocks, and applies the configuration that is generated for them.
#[track_caller]
fn reimport(tf: &Scenario, pve: &Sandbox, imports: &[(&str, &str)]) {
    tf.forget_all();
    let block =
        |(address, id): &(&str, &str)| format!("import {{\nto = {address}\nid = {id:?}\n}}\n");
    tf.config(imports.iter().map(block).collect::<String>());
    pve.clear_requests();
    let (plan, _) = tf.generate_config();
    plan.does(
        &imports
            .iter()
            .map(|(address, _)| (*address, Action::Import))
            .collect::<Vec<_>>(),
    );
    tf.apply();
    assert_eq!(writes(pve), [""; 0]);
}
