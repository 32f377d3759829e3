//! Writing a new disk over a slot, and growing one through a VM that does not own it.

use super::{Cluster, QEMU};
use serde_json::json;

const OLD: &str = "local-lvm:vm-100-disk-0";

#[test]
fn an_import_over_a_slot_leaves_the_old_disk_unused() {
    let cluster = Cluster::with_vm(json!({ "scsi0": "local-lvm:1" }));
    let before = cluster.0.guest_config(100);
    let import = json!({ "scsi0": "local-lvm:0,import-from=local:import/new.qcow2" });
    cluster.refused("POST", "vm/config", import.clone(), "failed to stat");
    assert_eq!(cluster.0.guest_config(100), before);

    let image = cluster.0.storage_path("local").join("import/new.qcow2");
    std::fs::write(image, pve_sandbox::qcow2_image(2 << 30)).unwrap();
    cluster.ok("POST", "vm/snapshot", json!({ "snapname": "held" }));
    cluster.ok("POST", "vm/config", import);
    let after = cluster.0.guest_config(100);
    assert_eq!(
        (after["unused0"].as_str(), &after["boot"]),
        (OLD, &before["boot"])
    );

    let delete = json!({ "delete": "unused0" });
    cluster.refused("PUT", "vm/config", delete.clone(), "still in use");
    cluster.ok("DELETE", "vm/snapshot/held", json!({}));
    cluster.ok("PUT", "vm/config", delete);
    assert_eq!(cluster.0.volumes(), [cluster.0.disk(100, "scsi0").unwrap()]);
}

#[test]
fn a_borrower_grows_a_disk_behind_its_owner() {
    let cluster = Cluster::with_vm(json!({ "scsi0": "local-lvm:1" }));
    cluster.ok("POST", QEMU, json!({ "vmid": 101, "scsi1": OLD }));
    let growth = json!({ "disk": "scsi1", "size": "3G" });
    cluster.ok("PUT", "/nodes/pve1/qemu/101/resize", growth);
    let path = format!("/nodes/pve1/storage/local-lvm/content/{OLD}");
    let volume = cluster.0.api("GET", &path, json!({})).unwrap();
    assert_eq!(volume["size"], 3_u64 << 30);
    assert!(cluster.0.guest_config(100)["scsi0"].ends_with("size=1G"));
}
