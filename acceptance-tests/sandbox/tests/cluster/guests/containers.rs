//! Containers.

use super::Cluster;
use crate::client::Client;
use serde_json::{Value, json};
use std::time::Duration;

#[test]
fn a_container_gets_defaults_and_defers_changes_to_its_mounts() {
    let cluster = Cluster::with_container(json!({
        "rootfs": "local-zfs:2", "mp0": "local-lvm:1,backup=1,mp=/data", "description": "text", "start": 1,
        "net0": "ip=dhcp,bridge=vmbr0,name=eth0,hwaddr=02:00:00:00:00:01",
    }));
    let mut config = cluster.get("ct/config");
    config.as_object_mut().unwrap().remove("digest");
    let expected = json!({
        "arch": "amd64", "ostype": "alpine", "hostname": "CT200", "memory": 512, "swap": 512, "unprivileged": 1,
        "description": "text\n", "net0": "name=eth0,bridge=vmbr0,hwaddr=02:00:00:00:00:01,ip=dhcp,type=veth",
        "rootfs": "local-zfs:subvol-200-disk-0,size=2G", "mp0": "local-lvm:vm-200-disk-0,mp=/data,backup=1,size=1G",
    });
    assert_eq!(config, expected);
    assert_eq!(cluster.get("ct/interfaces")[1]["inet"], "192.0.2.202/24");
    cluster.refused(
        "PUT",
        "ct/config",
        json!({ "unprivileged": 0 }),
        "read-only option",
    );
    cluster.refused(
        "PUT",
        "ct/resize",
        json!({ "disk": "rootfs", "size": "2G" }),
        "already at specified size",
    );
    cluster.refused(
        "POST",
        "ct/move_volume",
        json!({ "volume": "mp0", "storage": "shared" }),
        "running container",
    );
    cluster.refused(
        "POST",
        "ct/clone",
        json!({ "newid": 201 }),
        "only possible from a snapshot",
    );
    cluster.refused("DELETE", "ct/", Value::Null, "container is running");

    cluster.ok("PUT", "ct/config", json!({ "memory": 1024, "mp1": "local-lvm:1,mp=/new", "nameserver": "192.0.2.1", "delete": "mp0" }));
    assert_eq!(cluster.0.pending_options(200), ["mp0", "nameserver"]);
    cluster.ok(
        "POST",
        "ct/migrate",
        json!({ "target": "pve2", "restart": 1 }),
    );
    assert_eq!(
        (
            cluster.0.guest_config(200)["unused0"].as_str(),
            cluster.0.boots(200)
        ),
        ("local-lvm:vm-200-disk-0", 2)
    );
    cluster.ok("DELETE", "/nodes/pve2/lxc/200", json!({ "force": 1 }));
    assert_eq!(cluster.0.volumes(), []);
}

#[test]
fn a_container_is_locked_while_it_is_cloned() {
    let cluster = Cluster::with_container(json!({ "rootfs": "local-lvm:1" }));
    assert_eq!(cluster.ok("POST", "ct/template", Value::Null), Value::Null);
    assert_eq!(
        cluster.get("ct/config")["rootfs"],
        "local-lvm:base-200-disk-0,size=1G"
    );
    cluster.0.set_task_duration(Duration::from_secs(60));
    cluster.as_token(
        cluster.0.token(),
        "POST",
        "ct/clone",
        json!({ "newid": 201 }),
    );
    cluster.refused(
        "POST",
        "ct/clone",
        json!({ "newid": 202 }),
        "CT is locked (disk)",
    );
}

#[test]
fn an_auditor_does_not_see_the_environment() {
    let cluster = Cluster::with_container(json!({ "rootfs": "local-lvm:1", "env": "KEY=secret" }));
    let auditor = Client::new(
        &cluster.0,
        &cluster.0.account("auditor", &["VM.Audit"]).token,
    );
    assert_eq!(cluster.get("ct/config")["env"], "KEY=secret");
    assert_eq!(
        auditor.data("GET /nodes/pve1/lxc/200/config")["env"],
        Value::Null
    );
}
