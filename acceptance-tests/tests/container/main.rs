//! `proxmox_virtual_environment_container`

mod addresses;
mod adoption;
mod cloning;
mod ha;
mod ids;
mod kills;
mod mounts;
mod moves;
mod nesting;
mod safety;
mod saved_plans;
mod settings;
mod tasks;
mod timeouts;

use acceptance_tests::Scenario;
use pve_sandbox::Sandbox;
use serde_json::{Value, json};

const TYPE: &str = "proxmox_virtual_environment_container";
const ARCHIVE: &str = "local:vztmpl/debian-13.tar.zst";
const ETH0: &str = "network_interface { name = \"eth0\" }\n";

/// A cluster that has [`ARCHIVE`], and the pools `red` and `blue`.
fn cluster() -> Sandbox {
    let pve = acceptance_tests::sandbox();
    let cache = pve.storage_path("local").join("template/cache");
    std::fs::create_dir_all(&cache).unwrap();
    std::fs::write(cache.join("debian-13.tar.zst"), "archive").unwrap();
    for pool in ["red", "blue"] {
        pve.api("POST", "/pools", json!({ "poolid": pool }))
            .unwrap();
    }
    pve
}

fn as_root(pve: &Sandbox) -> Scenario {
    let tf = Scenario::new().with_sandbox(pve);
    tf.log_in_as_root(pve);
    tf
}

fn address(vmid: u32) -> String {
    format!("{TYPE}.ct{vmid}")
}

fn bare(vmid: u32, body: &str) -> String {
    format!(
        "resource \"{TYPE}\" \"ct{vmid}\" {{\nnode_name = \"pve1\"\nvm_id = {vmid}\n{body}\n}}\n"
    )
}

/// A container from [`ARCHIVE`], with 4 GiB on `local-lvm` unless `body` has a `disk`.
fn container(vmid: u32, body: &str) -> String {
    let disk = if body.contains("disk {") {
        ""
    } else {
        "disk { datastore_id = \"local-lvm\" }"
    };
    bare(
        vmid,
        &format!(
            "operating_system {{\ntemplate_file_id = \"{ARCHIVE}\"\ntype = \"debian\"\n}}\n{disk}\n{body}"
        ),
    )
}

fn mount(path: &str, volume: &str, size: &str) -> String {
    format!("mount_point {{\npath = {path:?}\nvolume = {volume:?}\nsize = {size:?}\n}}\n")
}

fn clone_of(source: u32, body: &str) -> String {
    format!("clone {{\nvm_id = {source}\n{body}\n}}\n")
}

/// Makes a container behind the provider's back.
#[track_caller]
fn plant(pve: &Sandbox, vmid: u32, mut options: Value) {
    let usual = json!({ "vmid": vmid, "ostemplate": ARCHIVE, "rootfs": "local-lvm:4", "net0": "name=eth0,bridge=vmbr0,ip=dhcp" });
    for (key, value) in usual.as_object().unwrap() {
        options
            .as_object_mut()
            .unwrap()
            .entry(key)
            .or_insert(value.clone());
    }
    pve.api("POST", "/nodes/pve1/lxc", options).unwrap();
    assert!(pve.wait_for_tasks(std::time::Duration::from_secs(10)));
}

#[track_caller]
fn by_hand(pve: &Sandbox, method: &str, vmid: u32, tail: &str, params: Value) {
    pve.api(
        method,
        &format!("/nodes/{}/lxc/{vmid}{tail}", pve.node_of(vmid)),
        params,
    )
    .unwrap();
}

/// An option's text; empty if it is not set.
fn option(pve: &Sandbox, vmid: u32, key: &str) -> String {
    pve.guest_config(vmid).remove(key).unwrap_or_default()
}

/// Asserts that each `key part part…` line names an option that has those parts.
#[track_caller]
fn holds(pve: &Sandbox, vmid: u32, expected: &[&str]) {
    for line in expected {
        let (key, parts) = line.split_once(' ').unwrap();
        let actual = option(pve, vmid, key);
        for part in parts.split(' ') {
            assert!(
                actual.split(',').any(|held| held == part),
                "{key} of {vmid} is {actual:?}, without {part}"
            );
        }
    }
}

fn writes(pve: &Sandbox) -> Vec<String> {
    let writes = pve
        .requests()
        .into_iter()
        .filter(|request| request.is_write() && request.path != "/access/ticket");
    writes
        .map(|request| format!("{} {}", request.method, request.path))
        .collect()
}

#[track_caller]
fn destroy(tf: &Scenario, pve: &Sandbox) {
    tf.destroy();
    assert_eq!((pve.vmids(), pve.volumes().len()), (vec![], 0));
}
