//! What Proxmox would let through: deleting what is in use, and applying what others have staged.

use acceptance_tests::{Scenario, sandbox};
use pve_sandbox::Sandbox;
use serde_json::{Value as Json, json};

const VM: &str = "resource \"proxmox_virtual_environment_vm\" \"app\"";
const NETWORK: &str = r#"
    resource "proxmox_sdn_zone_simple" "lab" { id = "lab" }
    resource "proxmox_sdn_vnet" "web" {
      id   = "web"
      zone = proxmox_sdn_zone_simple.lab.id
    }
    "#;
const APPLIER: &str = r#"
    resource "proxmox_sdn_applier" "all" {
      lifecycle { replace_triggered_by = [proxmox_sdn_vnet.web] }
    }
    "#;
const STORAGE: &str = r#"
    resource "proxmox_storage_zfspool" "tank" {
      id       = "tank"
      zfs_pool = "tank"
    }
    "#;

fn call(pve: &Sandbox, method: &str, path: &str, params: Json) -> Json {
    let reply = pve.api(method, path, params).unwrap();
    assert!(pve.wait_for_tasks(std::time::Duration::from_secs(10)));
    reply
}

#[test]
fn a_storage_or_a_vnet_in_use_is_not_destroyed() {
    let pve = sandbox();
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(format!("{STORAGE}{NETWORK}")).apply();
    let guest = json!({"vmid": 300, "scsi0": "tank:1", "net0": "virtio,bridge=web"});
    call(&pve, "POST", "/nodes/pve1/qemu", guest);

    tf.config("provider \"proxmox\" {}");
    let warnings = tf.run(&["plan", "-json"]).succeeds().warnings();
    for findings in [warnings, tf.apply_fails()] {
        (findings.saying("tank is in use")).says("VM 300 (tank:vm-300-disk-0)");
        findings.saying("web is in use").says("VM 300 (net0)");
    }
    call(&pve, "GET", "/storage/tank", Json::Null);
    call(&pve, "GET", "/cluster/sdn/vnets/web", Json::Null);
    call(&pve, "DELETE", "/nodes/pve1/qemu/300", Json::Null);
    tf.apply();
}

#[test]
fn a_guest_runs_on_a_storage_and_a_vnet_of_the_same_run() {
    let pve = sandbox();
    let tf = Scenario::new().with_sandbox(&pve);
    let guest = format!(
        r#"{VM} {{
          node_name  = "pve1"
          depends_on = [proxmox_sdn_applier.all]
          disk {{
            interface    = "scsi0"
            datastore_id = proxmox_storage_zfspool.tank.id
          }}
          network_device {{ bridge = proxmox_sdn_vnet.web.id }}
        }}"#
    );
    tf.config(format!("{STORAGE}{NETWORK}{APPLIER}{guest}"));
    assert!(tf.apply().warnings.is_empty());
    tf.destroy();
}

#[test]
fn the_applier_applies_nothing_that_somebody_else_staged() {
    let pve = sandbox();
    let tf = Scenario::new().with_sandbox(&pve);
    let running = || call(&pve, "GET", "/cluster/sdn/vnets", json!({"running": 1}));
    call(
        &pve,
        "POST",
        "/cluster/sdn/zones",
        json!({"zone": "theirs", "type": "simple"}),
    );
    let bridge = json!({"iface": "vmbr7", "type": "bridge"});
    call(&pve, "POST", "/nodes/pve2/network", bridge);
    let errors = tf.config(format!("{NETWORK}{APPLIER}")).apply_fails();
    (errors.only().says("zone theirs: new")).says("the network of node pve2");
    assert_eq!(running(), json!([]));

    call(&pve, "DELETE", "/cluster/sdn/zones/theirs", Json::Null);
    call(&pve, "DELETE", "/nodes/pve2/network", Json::Null);
    // The apply of a saved plan reads neither the zone nor the vnet, which are staged still.
    tf.run(&["plan", "-out=last.tfplan"]).succeeds();
    tf.apply_saved_plan();
    assert_eq!(running()[0]["vnet"], "web");
}

#[test]
fn a_backup_job_and_a_replication_outlive_the_replacement_of_their_guest() {
    let pve = sandbox();
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(format!(
        r#"{VM} {{
          node_name = "pve1"
          vm_id     = 101
          disk {{
            interface    = "scsi0"
            datastore_id = "local-zfs"
          }}
        }}
        resource "proxmox_backup_job" "nightly" {{
          id       = "nightly"
          schedule = "02:00"
          storage  = "local"
          vmid     = [proxmox_virtual_environment_vm.app.vm_id]
        }}
        resource "proxmox_replication" "app" {{
          id     = "${{proxmox_virtual_environment_vm.app.vm_id}}-0"
          type   = "local"
          target = "pve2"
        }}"#
    ));
    tf.apply();
    let replace = "-replace=proxmox_virtual_environment_vm.app";
    tf.run(&["apply", "-auto-approve", replace]).succeeds();
    tf.assert_settled();
    tf.edit("= 101", "= 102").apply();
    assert_eq!(
        call(&pve, "GET", "/cluster/backup/nightly", Json::Null)["vmid"],
        "102"
    );
    let errors = tf
        .edit("\"local\"\n          vmid", "\"local-lvm\"\n          vmid")
        .apply_fails();
    errors
        .saying("local-lvm takes no backups")
        .says("Choose a directory");
    tf.destroy();
}

#[test]
fn a_realm_with_users_is_not_destroyed() {
    let pve = sandbox();
    let tf = Scenario::new().with_sandbox(&pve);
    let realm = "resource \"proxmox_realm_openid\" \"sso\" {\nrealm = \"sso\"\nissuer_url = \"https://sso.example.com\"\nclient_id = \"pve\"\n}";
    tf.config(realm).apply();
    call(&pve, "POST", "/access/users", json!({"userid": "ann@sso"}));
    let errors = tf.config("provider \"proxmox\" {}").apply_fails();
    errors.saying("sso is in use").says("user ann@sso");
    call(&pve, "DELETE", "/access/users/ann@sso", Json::Null);
    tf.apply();
}
