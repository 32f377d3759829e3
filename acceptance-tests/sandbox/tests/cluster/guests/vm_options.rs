//! How a VM's options are checked, stored and applied.

use super::{ARCHIVE, Cluster, LXC};
use serde_json::{Value, json};

#[test]
fn values_do_not_read_back_as_they_were_sent() {
    let cluster = Cluster::with_vm(json!({
        "memory": 2048, "cores": 2, "cpulimit": 1.5, "cpuunits": 20000, "ostype": "win11", "cipassword": "secret",
        "description": "two\nlines \n", "tags": "Web,db web", "net0": "bridge=vmbr0,macaddr=02:00:00:00:00:01,model=virtio",
        "scsi0": "ssd=on,file=local-lvm:1.5,discard=on", "scsi1": "shared:1,format=qcow2", "ide2": "local-lvm:cloudinit",
        "efidisk0": "local-lvm:1,efitype=4m",
    }));
    let config = cluster.get("vm/config");
    let expected = json!({
        "memory": "2048", "cores": 2, "cpulimit": "1.5", "cpuunits": 10000, "machine": "pc-i440fx-10.0+pve1",
        "cipassword": "**********", "description": "two\nlines", "tags": "db;web", "boot": "order=scsi0;ide2;net0",
        "net0": "virtio=02:00:00:00:00:01,bridge=vmbr0", "efidisk0": "local-lvm:vm-100-disk-0,efitype=4m,size=4M",
        "scsi0": "local-lvm:vm-100-disk-1,discard=on,size=1536M,ssd=1", "scsi1": "shared:100/vm-100-disk-0.qcow2,size=1G",
        "ide2": "local-lvm:vm-100-cloudinit,media=cdrom",
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&config[key], value, "{key}");
    }
    cluster.ok(
        "PUT",
        "vm/config",
        json!({ "tags": "", "net0": "virtio,bridge=vmbr0" }),
    );
    let changed = cluster.get("vm/config");
    assert_eq!(changed["tags"], " ");
    assert!(
        changed["net0"]
            .as_str()
            .unwrap()
            .starts_with("virtio=BC:24:11:")
    );
    cluster.refused(
        "PUT",
        "vm/config",
        json!({ "cores": 1, "digest": config["digest"] }),
        "checksum mismatch",
    );
}

#[test]
fn tags_follow_the_datacenters_style() {
    let cluster = Cluster::with_vm(json!({}));
    cluster.ok(
        "PUT",
        "/cluster/options",
        json!({ "tag-style": "ordering=config,case-sensitive=1" }),
    );
    cluster.ok("PUT", "vm/config", json!({ "tags": "web;Db;web" }));
    assert_eq!(cluster.get("vm/config")["tags"], "web;Db");
}

#[test]
fn bad_options_are_refused() {
    let cluster = Cluster::with_vm(json!({}));
    for (params, reason) in [
        (json!({}), "no options specified"),
        (json!({ "name": "under_score" }), "400"),
        (json!({ "virtio0": "local-lvm:1,ssd=1" }), "400"),
        (json!({ "scsi31": "local-lvm:1" }), "400"),
        (json!({ "cpu": "pentium9" }), "400"),
        (json!({ "sshkeys": "ssh-ed25519 AAAA" }), "400"),
        (
            json!({ "sshkeys": "ssh-ed25519%20AAAA" }),
            "SSH public key validation error",
        ),
        (json!({ "scsi0": "local:1" }), "does not support vm images"),
        (
            json!({ "scsi0": "local-lvm:1,format=qcow2" }),
            "unsupported format",
        ),
        (
            json!({ "scsi0": "local-lvm:8,import-from=local:import/a.qcow2" }),
            "requires special syntax",
        ),
        (
            json!({ "scsi0": "local-lvm:0,import-from=local:iso/a.img" }),
            "has wrong type 'iso'",
        ),
        (
            json!({ "ide2": "local:iso/a.iso" }),
            "'media=cdrom' is required",
        ),
        (json!({ "balloon": 1024 }), "balloon value too large"),
        (json!({ "boot": "order=scsi5" }), "invalid bootorder"),
        (json!({ "cores": 2, "delete": "cores" }), "at the same time"),
    ] {
        cluster.refused("PUT", "vm/config", params, reason);
    }
    assert_eq!(cluster.0.volumes(), []);
}

#[test]
fn a_token_is_never_root_and_needs_each_options_privilege() {
    let cluster = Cluster::with_vm(json!({}));
    let token = cluster
        .0
        .account_without("limited", &["VM.Config.CPU", "SDN.Use"])
        .token;
    let container = |key: &str, value: &str| json!({ "vmid": 200, "ostemplate": ARCHIVE, "rootfs": "local-lvm:1", key: value });
    for (method, path, params, reason) in [
        (
            "PUT",
            "vm/config",
            json!({ "args": "-S" }),
            "only root can set 'args' config",
        ),
        (
            "PUT",
            "vm/config",
            json!({ "hostpci0": "0000:01:00" }),
            "for non-mapped devices",
        ),
        (
            "PUT",
            "vm/config",
            json!({ "cores": 2 }),
            "(/vms/100, VM.Config.CPU)",
        ),
        (
            "PUT",
            "vm/config",
            json!({ "net0": "virtio,bridge=vmbr0,tag=7" }),
            "(/sdn/zones/localnetwork/vmbr0/7, SDN.Use)",
        ),
        (
            "POST",
            LXC,
            container("features", "nesting=1,keyctl=0"),
            "(except nesting) is only allowed for root@pam",
        ),
        (
            "POST",
            LXC,
            container("mp0", "/srv,mp=/srv"),
            "mount point type bind is only allowed",
        ),
        (
            "POST",
            LXC,
            container("dev0", "/dev/fuse"),
            "device passthrough is only allowed",
        ),
    ] {
        let reply = cluster.as_token(&token, method, path, params).to_string();
        assert!(reply.contains(reason), "{reply}");
    }
}

#[test]
fn a_running_vm_keeps_what_it_cannot_hotplug_pending() {
    let cluster = Cluster::with_vm(
        json!({ "cores": 1, "scsi0": "local-lvm:1", "sata0": "local-lvm:1", "start": 1 }),
    );
    let changes = json!({ "cores": 4, "name": "a", "scsi0": "local-lvm:vm-100-disk-1,ssd=1", "scsi1": "local-lvm:1", "delete": "sata0" });
    cluster.ok("POST", "vm/config", changes);
    assert_eq!(cluster.0.pending_options(100), ["sata0", "cores", "scsi0"]);
    assert_eq!(
        (
            &cluster.get("vm/config")["cores"],
            &cluster.get("vm/config?current=1")["cores"]
        ),
        (&json!(4), &json!(1))
    );
    cluster.ok("PUT", "vm/config", json!({ "revert": "cores" }));
    cluster.post("vm/status/reset");
    assert_eq!(cluster.0.pending_options(100), ["sata0", "scsi0"]);
    cluster.post("vm/status/reboot");
    assert_eq!(
        (cluster.0.pending_options(100).len(), cluster.0.boots(100)),
        (0, 3)
    );
    assert_eq!(
        cluster.get("vm/config")["unused0"],
        "local-lvm:vm-100-disk-0"
    );

    cluster.0.set_refuses_unplug(100, true);
    cluster.refused(
        "PUT",
        "vm/config",
        json!({ "delete": "scsi1" }),
        "hotplug problem",
    );
    assert_eq!(cluster.0.pending_options(100), ["scsi1"]);
}

#[test]
fn a_missing_snippet_fails_only_the_start() {
    let cluster = Cluster::with_vm(
        json!({ "ide2": "local-lvm:cloudinit", "cicustom": "user=local:snippets/a.yaml" }),
    );
    cluster.refused(
        "POST",
        "vm/status/start",
        Value::Null,
        "'local:snippets/a.yaml' does not exist",
    );
    std::fs::write(
        cluster.0.storage_path("local").join("snippets/a.yaml"),
        "#cloud-config",
    )
    .unwrap();
    cluster.post("vm/status/start");
    cluster.ok("PUT", "vm/config", json!({ "ciuser": "admin" }));
    assert!(
        !cluster
            .0
            .cloud_init_image(100)
            .unwrap()
            .contains_key("ciuser")
    );
    cluster.ok("PUT", "vm/cloudinit", Value::Null);
    assert_eq!(cluster.0.cloud_init_image(100).unwrap()["ciuser"], "admin");
}
