//! Pools of ZFS and of Ceph take data along, and a fabric its nodes.

use acceptance_tests::{Scenario, sandbox};
use serde_json::{Value as Json, json};
use tfplugin::driver::Change;

use crate::workspace::{InProcess, Workspace};

const ZFS: &str = r#"resource "proxmox_node_disk_zfs" "it" {
  node_name      = "pve1"
  name           = "tank"
  raidlevel      = "mirror"
  devices        = ["/dev/sdb", "/dev/sdc"]
  add_storage    = true
  cleanup_config = true
  cleanup_disks  = true
}"#;

const CEPH: &str = r#"resource "proxmox_ceph_pool" "it" {
  node_name       = "pve1"
  name            = "tank"
  add_storages    = true
  force_destroy   = true
  remove_storages = true
}"#;

fn is_kept_while_a_guest_has_a_disk_on_it(config: &str, address: &str) {
    let pve = sandbox();
    let tf = Scenario::new().with_sandbox(&pve);
    let own = format!(
        r#"resource "proxmox_virtual_environment_vm" "own" {{
          node_name = "pve1"
          started   = false
          disk {{
            interface    = "scsi0"
            datastore_id = {address}.name
          }}
        }}"#
    );
    tf.config(format!("{config}\n{own}")).apply();
    let other = json!({"vmid": 900, "scsi0": "tank:2"});
    pve.api("POST", "/nodes/pve1/qemu", other).unwrap();

    let warnings = tf.config("").plan().warnings;
    warnings
        .saying("destroyed by this change, with its data")
        .says("10240 MiB")
        .says("storages: tank");
    warnings.saying("is in use").says("VM 900");
    tf.config(config);
    let replace = format!("-replace={address}");
    let run = tf
        .run(&["apply", "-auto-approve", "-json", &replace])
        .fails();
    run.errors().only().says("VM 900");
    assert!(pve.disk(900, "scsi0").is_some());

    pve.api("DELETE", "/nodes/pve1/qemu/900", Json::Null)
        .unwrap();
    tf.destroy();
    assert!(pve.api("GET", "/storage/tank", Json::Null).is_err());
}

#[test]
fn a_zfs_pool_is_kept_while_a_guest_has_a_disk_on_it() {
    is_kept_while_a_guest_has_a_disk_on_it(ZFS, "proxmox_node_disk_zfs.it");
}

#[test]
fn a_ceph_pool_is_kept_while_a_guest_has_a_disk_on_it_even_by_force() {
    is_kept_while_a_guest_has_a_disk_on_it(CEPH, "proxmox_ceph_pool.it");
}

#[test]
fn another_node_does_not_replace_a_ceph_pool_and_another_compression_replaces_a_zfs_pool() {
    let pve = sandbox();
    let mut ceph = InProcess::new("proxmox_ceph_pool", &pve);
    let mut config = json!({"node_name": "pve1", "name": "vms", "target_size": "1G"});
    ceph.apply(&config).unwrap();
    config["node_name"] = "pve2".into();
    assert_eq!(ceph.apply(&config), Ok(Change::Update));
    assert_eq!(
        (ceph.plan(&config), &ceph.state()["id"]),
        (Ok(Change::Nothing), &json!("pve2/vms"))
    );
    config["erasure_coding"] = "k=2,m=1".into();
    assert!(
        ceph.plan(&config)
            .unwrap_err()
            .contains("pveceph pool create")
    );

    let mut zfs = InProcess::new("proxmox_node_disk_zfs", &pve);
    let mut config = json!({"node_name": "pve1", "name": "tank", "raidlevel": "single", "devices": ["/dev/sdb"], "compression": "lz4"});
    zfs.apply(&config).unwrap();
    config["compression"] = "zstd".into();
    assert_eq!(zfs.plan(&config), Ok(Change::Replace));
}

#[test]
fn a_replaced_fabric_gets_its_nodes_back_and_an_interface_keeps_its_settings() {
    let pve = sandbox();
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(
        r#"resource "proxmox_sdn_fabric_ospf" "it" {
          id        = "core"
          area      = "0"
          ip_prefix = "192.0.2.0/24"
        }
        resource "proxmox_sdn_fabric_node_ospf" "it" {
          fabric_id       = proxmox_sdn_fabric_ospf.it.id
          node_id         = "pve1"
          ip              = "192.0.2.1"
          interface_names = ["eno2"]
        }"#,
    )
    .apply();
    let path = "/cluster/sdn/fabrics/node/core/pve1";
    let numbered = "name=eno2,ip=198.51.100.0/31";
    pve.api(
        "PUT",
        path,
        json!({"protocol": "ospf", "interfaces": [numbered]}),
    )
    .unwrap();
    tf.edit(r#"["eno2"]"#, r#"["eno2", "eno3"]"#).apply();
    tf.run(&[
        "apply",
        "-auto-approve",
        "-replace=proxmox_sdn_fabric_ospf.it",
    ])
    .succeeds();
    tf.assert_settled();
    let node = pve.api("GET", path, Json::Null).unwrap();
    assert_eq!(node["interfaces"], json!([numbered, "name=eno3"]));
}
