//! Data that outlives its guest, and changes to fleets.

mod actions;
mod addresses;
mod backups;
mod database;
mod fleet;
mod images;
mod lasting_disks;
mod snapshots;

use acceptance_tests::{Action, Scenario, programs, sandbox};
use pve_sandbox::{Sandbox, qcow2_image};
use serde_json::{Value, json};

const VM: &str = "proxmox_virtual_environment_vm.it";
const CONTAINER: &str = "proxmox_virtual_environment_container.it";

/// It has the images `debian-13.qcow2` and `debian-14.qcow2`, and an archive for containers.
fn cluster() -> Sandbox {
    let pve = sandbox();
    let local = pve.storage_path("local");
    for name in ["debian-13.qcow2", "debian-14.qcow2"] {
        std::fs::write(local.join("import").join(name), qcow2_image(3 << 30)).unwrap();
    }
    std::fs::write(local.join("template/cache/debian.tar.zst"), "archive").unwrap();
    pve
}

fn start() -> (Sandbox, Scenario) {
    let pve = cluster();
    let tf = Scenario::new().with_sandbox(&pve);
    (pve, tf)
}

fn example(path: &str) -> String {
    std::fs::read_to_string(programs::repository().join("examples").join(path)).unwrap()
}

fn vm(body: &str) -> String {
    format!(
        "resource \"proxmox_virtual_environment_vm\" \"it\" {{\nnode_name = \"pve1\"\nvm_id = 120\n{body}\n}}\n"
    )
}

fn container(body: &str) -> String {
    format!(
        "resource \"proxmox_virtual_environment_container\" \"it\" {{\nnode_name = \"pve1\"\nvm_id = 130\nunprivileged = true\n\
         operating_system {{ template_file_id = \"local:vztmpl/debian.tar.zst\" }}\ndisk {{ datastore_id = \"local-lvm\" }}\n{body}\n}}\n"
    )
}

fn disk(interface: &str, body: &str) -> String {
    format!("disk {{\ninterface = \"{interface}\"\n{body}\n}}\n")
}

#[track_caller]
fn by_hand(pve: &Sandbox, method: &str, path: &str, params: Value) -> Value {
    let reply = pve
        .api(method, &format!("/nodes/pve1/{path}"), params)
        .unwrap();
    assert!(pve.wait_for_tasks(std::time::Duration::from_secs(10)));
    reply
}

fn data(pve: &Sandbox, vmid: u32, slot: &str) -> u64 {
    pve.disk(vmid, slot).unwrap().data
}

fn write(pve: &Sandbox, vmid: u32, slot: &str, data: u64) {
    pve.write_volume(&pve.disk(vmid, slot).unwrap().volid, data);
}

/// Sorted.
fn snapshots(pve: &Sandbox, guest: &str) -> Vec<String> {
    let rows = by_hand(pve, "GET", &format!("{guest}/snapshot"), Value::Null);
    let names = rows
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["name"].as_str().unwrap().to_owned());
    let mut names = Vec::from_iter(names.filter(|it| it != "current"));
    names.sort();
    names
}

/// Applies with `-replace`, and asserts that the next plan is empty.
#[track_caller]
fn replace(tf: &Scenario, address: &str) {
    tf.run(&[
        "apply",
        "-auto-approve",
        "-json",
        &format!("-replace={address}"),
    ])
    .succeeds();
    tf.assert_settled();
}
