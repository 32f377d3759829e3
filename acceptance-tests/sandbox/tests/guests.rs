//! The awkward things that Proxmox does to VMs and containers, which the provider's tests rely on meeting.

use pve_sandbox::{Agent, Options, Sandbox};
use serde_json::{Value, json};
use std::time::{Duration, Instant};

const QEMU: &str = "/nodes/pve1/qemu";
const LXC: &str = "/nodes/pve1/lxc";
const ARCHIVE: &str = "local:vztmpl/alpine-3.22.tar.xz";

struct Cluster(Sandbox);

impl Cluster {
    fn new() -> Self {
        let sandbox = Sandbox::start(Options::default()).unwrap();
        std::fs::write(
            sandbox
                .storage_path("local")
                .join("template/cache/alpine-3.22.tar.xz"),
            "archive",
        )
        .unwrap();
        Self(sandbox)
    }

    fn with_vm(mut options: Value) -> Self {
        let cluster = Self::new();
        options["vmid"] = 100.into();
        cluster.ok("POST", QEMU, options);
        cluster
    }

    fn with_container(mut options: Value) -> Self {
        let cluster = Self::new();
        (options["vmid"], options["ostemplate"]) = (200.into(), ARCHIVE.into());
        cluster.ok("POST", LXC, options);
        cluster
    }

    /// `vm/` and `ct/` stand for the paths of VM 100 and container 200.
    fn expand(path: &str) -> String {
        path.replace("vm/", "/nodes/pve1/qemu/100/")
            .replace("ct/", "/nodes/pve1/lxc/200/")
    }

    #[track_caller]
    fn ok(&self, method: &str, path: &str, params: Value) -> Value {
        self.0.api(method, &Self::expand(path), params).unwrap()
    }

    #[track_caller]
    fn refused(&self, method: &str, path: &str, params: Value, reason: &str) {
        let error = self
            .0
            .api(method, &Self::expand(path), params)
            .unwrap_err()
            .to_string();
        assert!(error.contains(reason), "{error}");
    }

    fn get(&self, path: &str) -> Value {
        self.ok("GET", path, Value::Null)
    }

    fn post(&self, path: &str) {
        self.ok("POST", path, Value::Null);
    }

    /// Over HTTPS, without waiting for a task. Returns the whole body.
    fn as_token(&self, token: &str, method: &str, path: &str, params: Value) -> Value {
        let url = format!("{}api2/json{}", self.0.endpoint(), Self::expand(path));
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let authority = reqwest::Certificate::from_pem(self.0.ca_pem().as_bytes()).unwrap();
            let client = reqwest::Client::builder()
                .no_proxy()
                .tls_certs_only([authority])
                .build()
                .unwrap();
            let request = client
                .request(method.parse().unwrap(), url)
                .header("Authorization", format!("PVEAPIToken={token}"));
            request
                .json(&params)
                .send()
                .await
                .unwrap()
                .json()
                .await
                .unwrap()
        })
    }

    fn exit_status(&self, reply: &Value) -> String {
        assert!(self.0.wait_for_tasks(Duration::from_secs(10)));
        let status = self.get(&format!(
            "/nodes/pve1/tasks/{}/status",
            reply["data"].as_str().unwrap()
        ));
        status["exitstatus"].as_str().unwrap().to_owned()
    }

    fn run(&self, command: &[&str]) -> Value {
        let pid = self.ok("POST", "vm/agent/exec", json!({ "command": command }));
        assert_eq!(
            self.ok("GET", "vm/agent/exec-status", pid.clone()),
            json!({ "exited": 0 })
        );
        self.ok("GET", "vm/agent/exec-status", pid)
    }
}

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
        "memory": "2048", "cores": 2, "cpulimit": "1.5", "cpuunits": 10000, "machine": "pc-i440fx-10.1",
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
    cluster.refused(
        "DELETE",
        "/nodes/pve3/qemu/100",
        Value::Null,
        "purge parameter not set",
    );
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

#[test]
fn the_agent_lists_loopback_first_and_creates_files_open_to_all() {
    let cluster =
        Cluster::with_vm(json!({ "agent": "1", "net0": "virtio,bridge=vmbr0", "start": 1 }));
    let interfaces = cluster.get("vm/agent/network-get-interfaces")["result"].take();
    assert_eq!(
        (
            &interfaces[0]["name"],
            &interfaces[1]["ip-addresses"][0]["ip-address"]
        ),
        (&json!("lo"), &json!("192.0.2.102"))
    );

    let write = |file: &str, content: &str| json!({ "file": file, "content": content });
    cluster.refused(
        "POST",
        "vm/agent/file-write",
        write("/etc/app/key", "x"),
        "No such file or directory",
    );
    cluster.refused(
        "POST",
        "vm/agent/file-write",
        write("/etc/key", "€"),
        "Wide character",
    );
    cluster.ok("POST", "vm/agent/file-write", write("/etc/open", "x"));
    assert_eq!(
        cluster.run(&[
            "install",
            "-Dm",
            "0640",
            "--owner=nobody",
            "--",
            "/dev/null",
            "/etc/app/new"
        ])["exitcode"],
        0
    );
    cluster.ok(
        "POST",
        "vm/agent/file-write",
        write("/etc/app/new", "secret"),
    );
    assert_eq!(
        cluster.run(&["mv", "-fT", "/etc/app/new", "/etc/app/key"])["exitcode"],
        0
    );
    let listing = cluster.run(&["stat", "-c", "%a %U:%G %s", "/etc/open", "/etc/app/key"]);
    assert_eq!(listing["out-data"], "666 root:root 1\n640 nobody:root 6\n");
    assert_eq!(cluster.run(&["test", "-e", "/etc/app/new"])["exitcode"], 1);
    assert_eq!(
        cluster.run(&["chown", "stranger", "/etc/open"])["err-data"],
        "chown: invalid user: 'stranger'\n"
    );

    cluster.0.set_agent(100, Agent::Silent);
    let began = Instant::now();
    let reply = cluster.as_token(cluster.0.token(), "POST", "vm/agent/ping", json!({}));
    assert!(
        reply
            .to_string()
            .contains("QEMU guest agent is not running")
            && began.elapsed() >= Duration::from_secs(3)
    );
}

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
