//! Volumes that more than one thing depends on: another guest, a snapshot or a linked clone.

use super::{Cluster, QEMU};
use serde_json::{Value, json};

const DATA: &str = "local-lvm:vm-100-disk-0";
const BORROWER: &str = "/nodes/pve1/qemu/101";

impl Cluster {
    fn volids(&self) -> Vec<String> {
        self.0.volumes().into_iter().map(|it| it.volid).collect()
    }

    fn snapshot(&self, guest: &str) {
        let path = format!("{guest}snapshot");
        self.ok("POST", &path, json!({ "snapname": "before" }));
    }

    /// Asserts that the migration is aborted, with `reason` in its log.
    #[track_caller]
    fn stays(&self, path: &str, params: Value, reason: &str) {
        let reply = self.as_token(self.0.token(), "POST", path, params);
        assert_eq!(self.exit_status(&reply), "migration aborted");
        let upid = reply["data"].as_str().unwrap();
        let log = self.get(&format!("/nodes/pve1/tasks/{upid}/log"));
        assert!(log.to_string().contains(reason), "{log}");
    }
}

#[test]
fn a_volume_goes_from_under_the_guest_that_borrows_it() {
    let cluster = Cluster::with_vm(json!({ "scsi0": "local-lvm:1" }));
    cluster.ok("POST", QEMU, json!({ "vmid": 101, "scsi0": DATA }));
    let (start, to_pve2) = (cluster.0.checkpoint(), json!({ "target": "pve2" }));
    let moved = json!({ "disk": "scsi0", "storage": "local-zfs", "delete": 1 });
    for (method, path, params) in [
        ("DELETE", "/nodes/pve1/qemu/100", Value::Null),
        ("POST", "vm/move_disk", moved),
        ("POST", "vm/migrate", to_pve2.clone()),
        ("POST", "vm/template", Value::Null),
    ] {
        cluster.ok(method, path, params);
        let boot = format!("{BORROWER}/status/start");
        cluster.refused("POST", &boot, Value::Null, "does not exist");
        cluster.0.restore(&start);
    }
    let migrate = format!("{BORROWER}/migrate");
    cluster.stays(&migrate, to_pve2, "owned by other VM (owner = VM 100)");
    cluster.post(&format!("{BORROWER}/template"));
    assert_eq!(cluster.volids(), ["local-lvm:base-100-disk-0"]);
    cluster.refused("POST", "vm/status/start", Value::Null, "does not exist");
}

#[test]
fn snapshots_forbid_a_move_a_template_and_most_migrations() {
    let cluster = Cluster::with_vm(json!({ "scsi0": "local-zfs:1", "scsi1": "local-lvm:1" }));
    let start = cluster.0.checkpoint();
    cluster.snapshot("vm/");
    let moved = json!({ "disk": "scsi0", "storage": "shared", "delete": 1 });
    cluster.refused("POST", "vm/move_disk", moved, "disk with snapshots");
    cluster.refused("POST", "vm/template", Value::Null, "contains snapshots");
    let to_pve2 = json!({ "target": "pve2", "online": 1, "with-local-disks": 1 });
    cluster.stays("vm/migrate", to_pve2.clone(), "non-migratable snapshot");

    cluster.0.restore(&start);
    cluster.ok("PUT", "vm/unlink", json!({ "idlist": "scsi1", "force": 1 }));
    cluster.post("vm/status/start");
    let with_memory = json!({ "snapname": "live", "vmstate": 1 });
    cluster.ok("POST", "vm/snapshot", with_memory);
    cluster.stays("vm/migrate", to_pve2.clone(), "non-replicated snapshot");
    cluster.post("vm/status/stop");
    cluster.ok("POST", "vm/migrate", to_pve2);
    let volumes = cluster.0.volumes();
    assert_eq!(volumes.len(), 2);
    assert!(volumes.iter().all(|it| it.node.as_deref() == Some("pve2")));
    cluster.ok("DELETE", "/nodes/pve2/qemu/100", Value::Null);
    assert!(cluster.volids().is_empty());
}

#[test]
fn a_volume_that_only_a_snapshot_keeps_goes_as_a_stray() {
    let cluster =
        Cluster::with_container(json!({ "rootfs": "local-zfs:1", "mp0": "local-lvm:1,mp=/data" }));
    cluster.snapshot("ct/");
    for key in ["mp0", "unused0"] {
        cluster.ok("PUT", "ct/config", json!({ "delete": key }));
    }
    let (start, kept) = (cluster.0.checkpoint(), "local-lvm:vm-200-disk-0");
    let to_pve2 = json!({ "target": "pve2" });
    cluster.stays("ct/migrate", to_pve2, "non-migratable snapshot");
    cluster.ok("DELETE", "ct/snapshot/before", Value::Null);
    assert_eq!(cluster.get("ct/config")["unused0"], kept);
    for (strays_too, left) in [(0, &[kept][..]), (1, &[])] {
        cluster.0.restore(&start);
        let params = json!({ "destroy-unreferenced-disks": strays_too });
        cluster.ok("DELETE", "/nodes/pve1/lxc/200", params);
        assert_eq!(cluster.volids(), left);
    }
}

#[test]
fn linked_clones_hold_their_template() {
    let cluster = Cluster::with_container(json!({ "rootfs": "local-zfs:1" }));
    cluster.ok("POST", QEMU, json!({ "vmid": 100, "scsi0": "local-zfs:1" }));
    let to_pve2 = json!({ "target": "pve2" });
    for (kind, vmid) in [("qemu", 100), ("lxc", 200)] {
        let path = |vmid: u32, tail: &str| format!("/nodes/pve1/{kind}/{vmid}{tail}");
        cluster.post(&path(vmid, "/template"));
        assert!(cluster.0.wait_for_tasks(std::time::Duration::from_secs(10)));
        cluster.ok("POST", &path(vmid, "/clone"), json!({ "newid": vmid + 1 }));
        cluster.refused("DELETE", &path(vmid, ""), Value::Null, "in use by linked");
        cluster.stays(&path(vmid + 1, "/migrate"), to_pve2.clone(), "clone of");
    }
    cluster.stays("vm/migrate", to_pve2, "referenced by linked clone(s)");
    cluster.post(&format!("{BORROWER}/template"));
    let nested = "local-zfs:base-100-disk-0/base-101-disk-0";
    assert_eq!(cluster.0.disk(101, "scsi0").unwrap().volid, nested);
}

#[test]
fn a_migration_needs_every_storage_on_the_target() {
    let cluster = Cluster::with_vm(json!({ "scsi0": "local-zfs:1" }));
    cluster.ok("PUT", "/storage/local-zfs", json!({ "nodes": "pve1" }));
    let to_pve2 = json!({ "target": "pve2" });
    cluster.refused("POST", "vm/migrate", to_pve2, "not available on node");
}
