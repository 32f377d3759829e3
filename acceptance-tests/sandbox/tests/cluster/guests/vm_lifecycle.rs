//! Disks, clones, locks and migration of VMs.

use super::Cluster;
use serde_json::{Value, json};
use std::time::{Duration, Instant};

#[test]
fn resending_a_size_swaps_the_disk_while_moves_keep_it() {
    let cluster = Cluster::with_vm(json!({ "scsi0": "local-lvm:8" }));
    let data = |option| cluster.0.disk(100, option).map(|disk| disk.data);
    let original = data("scsi0");
    cluster.ok("PUT", "vm/config", json!({ "scsi0": "local-lvm:8" }));
    assert!(data("unused0") == original && data("scsi0") != original);
    cluster.ok(
        "PUT",
        "vm/config",
        json!({ "scsi0": "local-lvm:vm-100-disk-0,size=99G" }),
    );
    assert_eq!(
        cluster.get("vm/config")["scsi0"],
        "local-lvm:vm-100-disk-0,size=8G"
    );
    cluster.ok("PUT", "vm/unlink", json!({ "idlist": "unused1" }));
    cluster.refused(
        "PUT",
        "vm/resize",
        json!({ "disk": "scsi0", "size": "20" }),
        "shrinking disks is not supported",
    );
    cluster.ok(
        "PUT",
        "vm/resize",
        json!({ "disk": "scsi0", "size": "+2G" }),
    );
    cluster.ok(
        "POST",
        "vm/move_disk",
        json!({ "disk": "scsi0", "storage": "local-zfs", "delete": 1 }),
    );
    cluster.post("vm/status/start");
    cluster.refused(
        "POST",
        "vm/migrate",
        json!({ "target": "pve2" }),
        "without --online",
    );
    cluster.refused(
        "POST",
        "vm/migrate",
        json!({ "target": "pve2", "online": 1 }),
        "migration aborted",
    );
    cluster.ok(
        "POST",
        "vm/migrate",
        json!({ "target": "pve2", "online": 1, "with-local-disks": 1 }),
    );
    cluster.refused(
        "GET",
        "vm/config",
        Value::Null,
        "'nodes/pve1/qemu-server/100.conf' does not exist",
    );
    let [disk] = &cluster.0.volumes()[..] else {
        panic!("a volume was left behind")
    };
    assert_eq!(
        (Some(disk.data), disk.size, disk.node.as_deref()),
        (original, 10 << 30, Some("pve2"))
    );
    assert_eq!((data("scsi0"), cluster.0.boots(100)), (original, 1));
}

#[test]
fn a_linked_clone_renews_its_identity_and_pins_its_template() {
    let cluster = Cluster::with_vm(
        json!({ "name": "base", "scsi0": "local-zfs:2", "net0": "virtio,bridge=vmbr0" }),
    );
    cluster.refused(
        "POST",
        "vm/clone",
        json!({ "newid": 101, "full": 0 }),
        "Linked clone feature is not supported",
    );
    cluster.post("vm/template");
    cluster.refused(
        "POST",
        "vm/clone",
        json!({ "newid": 101, "storage": "shared" }),
        "not allowed for linked clones",
    );
    cluster.refused(
        "POST",
        "vm/clone",
        json!({ "newid": 101, "target": "pve2" }),
        "VM uses local storage",
    );
    cluster.ok("POST", "vm/clone", json!({ "newid": 101 }));
    let (source, clone) = (cluster.0.guest_config(100), cluster.0.guest_config(101));
    assert_eq!(
        clone["scsi0"],
        "local-zfs:base-100-disk-0/vm-101-disk-0,size=2G"
    );
    assert_eq!(
        (clone["name"].as_str(), &clone["meta"]),
        ("Copy-of-VM-base", &source["meta"])
    );
    assert!(
        ["net0", "smbios1", "vmgenid"]
            .iter()
            .all(|key| clone[*key] != source[*key])
    );
    cluster.refused(
        "DELETE",
        "vm/",
        Value::Null,
        "still in use by linked cloned",
    );
    cluster.ok("DELETE", "/nodes/pve1/qemu/101", Value::Null);
    cluster.ok("DELETE", "vm/", Value::Null);
    assert_eq!(cluster.0.volumes(), []);
}

#[test]
fn clones_lose_races_inside_their_tasks() {
    let cluster = Cluster::with_vm(json!({ "scsi0": "local-lvm:1" }));
    let clone = |newid: u32| {
        cluster.as_token(
            cluster.0.token(),
            "POST",
            "vm/clone",
            json!({ "newid": newid }),
        )
    };
    cluster.ok("POST", "/nodes/pve2/qemu", json!({ "vmid": 101 }));
    assert!(cluster.exit_status(&clone(101)).contains("File exists"));
    assert_eq!(cluster.0.node_of(101), "pve2");

    cluster.0.set_exclusive_clones(true);
    cluster
        .0
        .set_task_duration_of("qmclone", Duration::from_secs(2));
    let (first, second) = (clone(102), clone(103));
    cluster.refused(
        "PUT",
        "/nodes/pve1/qemu/102/config",
        json!({ "cores": 2 }),
        "VM is locked (clone)",
    );
    assert_eq!(
        cluster.exit_status(&second),
        "can't lock file '/var/lock/qemu-server/lock-100.conf' - got timeout"
    );
    assert_eq!(
        (cluster.exit_status(&first).as_str(), cluster.0.vmids()),
        ("OK", vec![100, 101, 102])
    );
}

#[test]
fn a_flock_is_waited_for_and_a_config_lock_is_not() {
    let cluster = Cluster::with_vm(json!({}));
    let began = Instant::now();
    cluster.0.hold_guest_lock(100, Duration::from_millis(100));
    cluster.ok("PUT", "vm/config", json!({ "cores": 2 }));
    assert!(began.elapsed() >= Duration::from_millis(100));
    cluster.0.back_up_guest(100, Duration::from_secs(60));
    cluster.refused("DELETE", "vm/", Value::Null, "VM is locked (backup)");
}

#[test]
fn an_ha_task_ends_before_anything_has_happened() {
    let cluster = Cluster::with_vm(json!({}));
    cluster.ok(
        "POST",
        "/cluster/ha/resources",
        json!({ "sid": "vm:100", "state": "stopped" }),
    );
    cluster
        .0
        .set_task_duration_of("qmigrate", Duration::from_secs(1));
    let reply = cluster.as_token(
        cluster.0.token(),
        "POST",
        "vm/migrate",
        json!({ "target": "pve3" }),
    );
    let status = format!(
        "/nodes/pve1/tasks/{}/status",
        reply["data"].as_str().unwrap()
    );
    while cluster.get(&status)["status"] == "running" {}
    assert_eq!(cluster.0.node_of(100), "pve1");
    assert_eq!(
        (cluster.exit_status(&reply), cluster.0.node_of(100)),
        ("OK".to_owned(), "pve3".to_owned())
    );
    cluster.ok(
        "POST",
        "/cluster/ha/resources/vm:100/migrate",
        json!({ "node": "pve2" }),
    );
    assert_eq!(cluster.0.node_of(100), "pve2");
    cluster.refused(
        "DELETE",
        "/nodes/pve2/qemu/100",
        Value::Null,
        "purge parameter not set",
    );
}
