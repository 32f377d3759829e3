//! What goes along with a guest.

use super::{Cluster, QEMU};
use serde_json::{Value, json};

const DESTROY: &str = "/nodes/pve1/qemu/100";

fn with_backup_jobs() -> Cluster {
    let cluster = Cluster::with_vm(json!({"scsi0": "local-zfs:1"}));
    for (id, key, guests) in [
        ("alone", "vmid", "100"),
        ("both", "vmid", "100,101"),
        ("others", "exclude", "100"),
    ] {
        let job = json!({"id": id, "schedule": "daily", key: guests});
        cluster.ok("POST", "/cluster/backup", job);
    }
    cluster
}

fn columns(cluster: &Cluster, path: &str, keys: &[&str]) -> Value {
    let rows = cluster.ok("GET", path, json!({}));
    let picked = |row: &Value| Value::from_iter(keys.iter().map(|key| row[key].clone()));
    rows.as_array().unwrap().iter().map(picked).collect()
}

#[test]
fn without_purge_backup_jobs_stay_and_a_replication_job_forbids_the_destroy() {
    let cluster = with_backup_jobs();
    let job = json!({"id": "100-0", "type": "local", "target": "pve2"});
    cluster.ok("POST", "/cluster/replication", job);
    cluster.refused("DELETE", DESTROY, json!({}), "replication job '100-0'");
    cluster.ok("DELETE", "/cluster/replication/100-0", json!({"force": 1}));
    cluster.ok("DELETE", DESTROY, json!({}));
    assert_eq!(
        columns(&cluster, "/cluster/backup", &["vmid", "exclude"]),
        json!([["100", null], ["100,101", null], [null, "100"]])
    );
}

#[test]
fn purge_takes_the_guest_out_of_its_jobs_and_deletes_those_that_were_its_alone() {
    let cluster = with_backup_jobs();
    let job = json!({"id": "100-0", "type": "local", "target": "pve2"});
    cluster.ok("POST", "/cluster/replication", job);
    cluster.ok("DELETE", DESTROY, json!({"purge": 1}));
    assert_eq!(
        columns(&cluster, "/cluster/backup", &["id", "vmid", "exclude"]),
        json!([["both", "101", null], ["others", null, null]])
    );
    assert_eq!(columns(&cluster, "/cluster/replication", &[]), json!([]));
}

#[test]
fn only_volumes_on_zfs_replicate() {
    let cluster = Cluster::with_vm(json!({"scsi0": "local-lvm:1"}));
    cluster.ok("POST", QEMU, json!({"vmid": 101}));
    for (id, reason) in [
        ("100-0", "missing replicate feature"),
        ("101-0", "No replicatable volumes"),
    ] {
        let job = json!({"id": id, "type": "local", "target": "pve2"});
        cluster.refused("POST", "/cluster/replication", job, reason);
    }
}
