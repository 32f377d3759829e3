//! The VM resource, through a real CLI against the sandbox.

mod clones;
mod connection;
mod destroy_hint;
mod disks;
mod faces;
mod firmware;
mod forecasts;
mod gateways;
mod generated;
mod guest_files;
mod ha;
mod identity;
mod imports;
mod ip_configs;
mod kills;
mod later_releases;
mod lifecycle;
mod moves;
mod peer;
mod pools;
mod restarts;
mod saved_plans;
mod tasks;
mod timeouts;
mod treatment;

use acceptance_tests::{Scenario, sandbox};
use pve_sandbox::Sandbox;
use serde_json::{Value, json};

fn start() -> (Sandbox, Scenario) {
    let pve = sandbox();
    let tf = Scenario::new().with_sandbox(&pve);
    (pve, tf)
}

fn address(name: &str) -> String {
    format!("proxmox_virtual_environment_vm.{name}")
}

/// A VM on pve1.
fn vm(name: &str, body: &str) -> String {
    format!(
        "resource \"proxmox_virtual_environment_vm\" \"{name}\" {{\nnode_name = \"pve1\"\n{body}\n}}\n"
    )
}

fn disk(interface: &str, body: &str) -> String {
    format!("disk {{\ninterface = \"{interface}\"\n{body}\n}}\n")
}

#[track_caller]
fn by_hand(pve: &Sandbox, method: &str, path: &str, params: Value) {
    pve.api(method, &format!("/nodes/pve1/qemu{path}"), params)
        .unwrap();
}

/// Template 9000, with little left at its default.
fn make_template(pve: &Sandbox, storage: &str) {
    let options = json!({
        "vmid": 9000, "name": "base", "description": "Golden image", "tags": "base", "bios": "ovmf", "machine": "q35",
        "keyboard": "de", "cores": 4, "cpu": "host", "memory": 4096, "agent": "1", "ciuser": "debian",
        "scsi0": format!("{storage}:20,discard=on"), "ide2": format!("{storage}:cloudinit"),
        "net0": "virtio,bridge=vmbr0,tag=7",
    });
    by_hand(pve, "POST", "", options);
    by_hand(pve, "POST", "/9000/template", Value::Null);
}

/// The option as the VM has it; empty if it has none.
fn option(pve: &Sandbox, vmid: u32, key: &str) -> String {
    pve.guest_config(vmid).remove(key).unwrap_or_default()
}

#[track_caller]
fn assert_has(pve: &Sandbox, vmid: u32, expected: &[(&str, &str)]) {
    for (key, parts) in expected {
        let actual = option(pve, vmid, key);
        let holds = parts
            .split(',')
            .all(|part| actual.split(',').any(|held| held == part));
        assert!(holds, "{key} of VM {vmid} is {actual:?}, not {parts:?}");
    }
}

/// The requests since the last clearing that could change something.
fn writes(pve: &Sandbox) -> Vec<String> {
    let requests = pve
        .requests()
        .into_iter()
        .filter(|request| request.method != "GET" && request.path != "/access/ticket");
    requests
        .map(|request| format!("{} {}", request.method, request.path))
        .collect()
}
