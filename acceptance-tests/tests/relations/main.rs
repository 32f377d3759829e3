//! A guest is not alone: what it holds, what holds it, and what goes with it.

mod edits;
mod firewalls;
mod obstacles;
mod parents;
mod replacements;
mod successors;
mod volumes;

use std::time::Duration;

use acceptance_tests::{Diagnostics, Run, Scenario};
use pve_sandbox::Sandbox;
use serde_json::{Value, json};

const ARCHIVE: &str = "local:vztmpl/debian.tar.zst";
const VM: &str = "proxmox_virtual_environment_vm";
const CT: &str = "proxmox_virtual_environment_container";

/// A cluster with [`ARCHIVE`] and the user `dev@pve`.
fn cluster() -> Sandbox {
    let pve = acceptance_tests::sandbox();
    let cache = pve.storage_path("local").join("template/cache");
    std::fs::write(cache.join("debian.tar.zst"), "archive").unwrap();
    call(&pve, "POST /access/users", json!({"userid": "dev@pve"}));
    pve
}

fn start() -> (Sandbox, Scenario) {
    let pve = cluster();
    let tf = Scenario::new().with_sandbox(&pve);
    (pve, tf)
}

#[track_caller]
fn call(pve: &Sandbox, line: &str, params: Value) -> Value {
    let (method, path) = line.split_once(' ').unwrap();
    let reply = pve.api(method, path, params).unwrap();
    assert!(pve.wait_for_tasks(Duration::from_secs(10)));
    reply
}

/// These fields of each row of a list, joined by spaces, in sorted order.
#[track_caller]
fn rows(pve: &Sandbox, path: &str, fields: &str) -> Vec<String> {
    let reply = call(pve, &format!("GET {path}"), Value::Null);
    let text = |row: &Value| {
        let fields = fields.split(' ').map(|it| row[it].to_string());
        Vec::from_iter(fields).join(" ").replace('"', "")
    };
    let mut rows = Vec::from_iter(reply.as_array().unwrap().iter().map(text));
    rows.sort();
    rows
}

fn alias(name: &str, pve: &Sandbox) -> String {
    let token = pve.account_without(name, &[]).token;
    format!(
        "provider \"proxmox\" {{\nalias = {name:?}\nendpoint = {:?}\napi_token = {token:?}\ninsecure = true\n}}\n",
        pve.endpoint()
    )
}

fn vm(name: &str, body: &str) -> String {
    format!("resource {VM:?} {name:?} {{\nnode_name = \"pve1\"\nname = {name:?}\n{body}\n}}\n")
}

fn ct(name: &str, storage: &str, body: &str) -> String {
    format!(
        "resource {CT:?} {name:?} {{\nnode_name = \"pve1\"\nunprivileged = true\n\
         operating_system {{ template_file_id = {ARCHIVE:?} }}\ndisk {{ datastore_id = {storage:?} }}\n{body}\n}}\n"
    )
}

fn disk(slot: &str, storage: &str, body: &str) -> String {
    format!("disk {{\ninterface = {slot:?}\ndatastore_id = {storage:?}\n{body}\n}}\n")
}

fn plant_vm(pve: &Sandbox, options: Value) {
    call(pve, "POST /nodes/pve1/qemu", options);
}

fn plant_template(pve: &Sandbox, vmid: u32, storage: &str) {
    plant_vm(pve, json!({"vmid": vmid, "scsi0": format!("{storage}:2")}));
    call(
        pve,
        &format!("POST /nodes/pve1/qemu/{vmid}/template"),
        Value::Null,
    );
}

fn volumes(pve: &Sandbox) -> Vec<String> {
    let mut ids = Vec::from_iter(pve.volumes().into_iter().map(|it| it.volid));
    ids.sort();
    ids
}

fn replacing(tf: &Scenario, addresses: &[&str]) -> Run {
    let options = Vec::from_iter(addresses.iter().map(|it| format!("-replace={it}")));
    let mut args = vec!["apply", "-json", "-auto-approve"];
    args.extend(options.iter().map(String::as_str));
    tf.run(&args)
}

/// Returns the warnings.
#[track_caller]
fn replace(tf: &Scenario, addresses: &[&str]) -> Diagnostics {
    let warnings = replacing(tf, addresses).succeeds().warnings();
    tf.assert_settled();
    warnings
}

/// What `step` returns, once it is seen to have written nothing.
#[track_caller]
fn harmless<T>(pve: &Sandbox, step: impl FnOnce() -> T) -> T {
    pve.clear_requests();
    let outcome = step();
    let writes = pve.requests().into_iter().filter(|it| it.is_write());
    let writes = Vec::from_iter(writes.map(|it| format!("{} {}", it.method, it.path)));
    assert_eq!(writes, [""; 0]);
    outcome
}
