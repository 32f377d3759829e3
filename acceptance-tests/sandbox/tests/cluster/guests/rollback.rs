//! What going back to a snapshot undoes, and which guests can have one.

use super::Cluster;
use serde_json::json;
use std::time::Duration;

#[test]
fn a_rollback_reverts_the_data_and_all_options_but_the_description() {
    let cluster = Cluster::with_vm(json!({ "scsi0": "local-lvm:1", "cores": 1 }));
    let before = cluster.data(100, "scsi0");
    cluster.ok("POST", "vm/snapshot", json!({ "snapname": "one" }));
    cluster.0.write_volume("local-lvm:vm-100-disk-0", 7);
    let changes = json!({ "cores": 2, "description": "new", "scsi1": "local-lvm:1" });
    cluster.ok("PUT", "vm/config", changes);
    cluster.post("vm/status/start");
    cluster.ok(
        "POST",
        "vm/snapshot",
        json!({ "snapname": "two", "vmstate": 1 }),
    );

    cluster.post("vm/snapshot/one/rollback");
    let config = cluster.0.guest_config(100);
    let shown = ["cores", "description", "unused0"].map(|key| config[key].as_str());
    assert_eq!(shown, ["1", "new", "local-lvm:vm-100-disk-1"]);
    assert_eq!(
        (cluster.data(100, "scsi0"), cluster.0.is_running(100)),
        (before, false)
    );

    cluster.post("vm/snapshot/two/rollback");
    assert_eq!(
        (cluster.data(100, "scsi0"), cluster.0.is_running(100)),
        (7, true)
    );
}

#[test]
fn on_zfs_a_container_goes_back_only_to_its_newest_snapshot() {
    let cluster = Cluster::with_container(json!({ "rootfs": "local-zfs:1" }));
    let before = cluster.data(200, "rootfs");
    for name in ["older", "newer"] {
        cluster.ok("POST", "ct/snapshot", json!({ "snapname": name }));
    }
    cluster.0.write_volume("local-zfs:subvol-200-disk-0", 7);
    let start = json!({ "start": 1 });
    cluster.refused(
        "POST",
        "ct/snapshot/older/rollback",
        start.clone(),
        "not most recent",
    );
    cluster.ok("POST", "ct/snapshot/newer/rollback", start);
    assert!(cluster.0.wait_for_tasks(Duration::from_secs(10)));
    assert_eq!(
        (cluster.data(200, "rootfs"), cluster.0.is_running(200)),
        (before, true)
    );
}

#[test]
fn one_unfit_disk_takes_the_feature_away() {
    let cluster = Cluster::with_container(json!({ "rootfs": "local-lvm:1" }));
    let feature = || cluster.get("ct/feature?feature=snapshot");
    assert_eq!(feature(), json!({ "hasFeature": 1 }));
    cluster.ok("PUT", "ct/config", json!({ "mp0": "shared:1,mp=/a" }));
    assert_eq!(feature(), json!({ "hasFeature": 0 }));
}
