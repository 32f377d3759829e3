//! `discover` for a whole cluster.

use acceptance_tests::{Action, Scenario, on_both_clis};
use pve_sandbox::{Options, Sandbox};
use serde_json::json;

use crate::{add_container, add_vm, with_guests, writes};

const AWKWARD: &str = "a \"b\" \\ ${c} $${d} $$${e} %{f} %%{g} é\u{8}\n$ end";

/// Built by hand, with objects that name each other.
pub fn estate() -> Sandbox {
    let pve = with_guests();
    let send = |method, path: &str, params| {
        pve.api(method, path, params)
            .unwrap_or_else(|error| panic!("{path}: {error:?}"));
        assert!(pve.wait_for_tasks(std::time::Duration::from_secs(10)));
    };
    let post = |path: &str, params| send("POST", path, params);
    post("/pools", json!({"poolid": "prod", "comment": "ours"}));
    send(
        "PUT",
        "/pools",
        json!({"poolid": "prod", "storage": "shared"}),
    );
    let plain = json!({
        "vmid": 130, "name": "db", "pool": "prod", "cores": 2, "memory": 2048, "ostype": "l26",
        "scsihw": "virtio-scsi-pci", "scsi0": "local-lvm:8", "net0": "virtio,bridge=vmbr0",
    });
    add_vm(&pve, "pve1", plain);
    add_vm(
        &pve,
        "pve2",
        json!({"vmid": 131, "description": AWKWARD, "scsi0": "shared:1,format=qcow2"}),
    );
    let mounts = json!({"vmid": 201, "hostname": "files", "mp0": "local-lvm:2,mp=/srv", "net0": "name=eth0,bridge=vmbr0,ip=dhcp"});
    add_container(&pve, "pve1", mounts);
    post(
        "/nodes/pve1/qemu/130/snapshot",
        json!({"snapname": "before"}),
    );
    post("/access/groups", json!({"groupid": "ops"}));
    post(
        "/access/users",
        json!({"userid": "ci@pve", "groups": "ops"}),
    );
    post("/access/users/ci@pve/token/deploy", json!({}));
    post(
        "/access/roles",
        json!({"roleid": "Looker", "privs": "VM.Audit"}),
    );
    send(
        "PUT",
        "/access/acl",
        json!({"path": "/vms/130", "roles": "Looker", "tokens": "ci@pve!deploy"}),
    );
    send(
        "PUT",
        "/access/acl",
        json!({"path": "/pool/prod", "roles": "Looker", "groups": "ops"}),
    );
    post("/cluster/firewall/groups", json!({"group": "web"}));
    post(
        "/cluster/firewall/groups/web",
        json!({"type": "in", "action": "ACCEPT", "dport": "443", "proto": "tcp"}),
    );
    post(
        "/cluster/firewall/aliases",
        json!({"name": "office", "cidr": "192.0.2.0/24"}),
    );
    post("/cluster/firewall/ipset", json!({"name": "admins"}));
    post(
        "/cluster/firewall/ipset/admins",
        json!({"cidr": "192.0.2.1"}),
    );
    for scope in [
        "cluster",
        "nodes/pve2",
        "nodes/pve1/qemu/130",
        "nodes/pve2/lxc/200",
    ] {
        post(
            &format!("/{scope}/firewall/rules"),
            json!({"type": "group", "action": "web", "enable": 1}),
        );
    }
    send(
        "PUT",
        "/nodes/pve1/qemu/130/firewall/options",
        json!({"enable": 1}),
    );
    post(
        "/nodes/pve1/qemu/130/firewall/aliases",
        json!({"name": "peer", "cidr": "192.0.2.9"}),
    );
    post(
        "/cluster/ha/resources",
        json!({"sid": "vm:130", "state": "stopped"}),
    );
    post(
        "/cluster/ha/rules",
        json!({"rule": "near", "type": "node-affinity", "resources": "vm:130", "nodes": "pve1:2"}),
    );
    post(
        "/cluster/backup",
        json!({"id": "nightly", "schedule": "02:00", "storage": "local", "vmid": "130,200"}),
    );
    post(
        "/cluster/sdn/zones",
        json!({"zone": "lab", "type": "simple"}),
    );
    post("/cluster/sdn/vnets", json!({"vnet": "lab1", "zone": "lab"}));
    post(
        "/cluster/sdn/vnets/lab1/subnets",
        json!({"subnet": "10.9.0.0/24", "type": "subnet"}),
    );
    send("PUT", "/cluster/sdn", json!({}));
    let share = json!({"storage": "share", "type": "cifs", "server": "127.0.0.1", "share": "a", "username": "u", "password": "hush", "disable": 1});
    post("/storage", share);
    pve.clear_requests();
    pve
}

pub fn as_root(tf: Scenario, pve: &Sandbox) -> Scenario {
    let tf = tf.with_sandbox(pve);
    tf.log_in_as_root(pve);
    tf
}

/// Apart from logging in.
#[track_caller]
pub fn assert_only_read(pve: &Sandbox) {
    let mut writes = writes(pve);
    writes.retain(|it| it != "POST /access/ticket");
    assert_eq!(writes, [""; 0]);
}

#[test]
fn a_whole_cluster_is_written_with_references_and_imported_without_a_write() {
    on_both_clis(|tf| {
        let pve = estate();
        let tf = as_root(tf, &pve);
        let everything = ["discover", "--all", "--per-guest", "--resources"];
        let run = tf.tool(&everything).succeeds();
        let hcl = &run.stdout;
        assert!(!run.stderr.contains("was written"), "{}", run.stderr);
        let words = Vec::from_iter(hcl.split_whitespace()).join(" ");
        for expected in [
            "pool_id = proxmox_virtual_environment_pool.prod.pool_id",
            "security_group = proxmox_virtual_environment_cluster_firewall_security_group.web.name",
            "container_id = proxmox_virtual_environment_container.dns.vm_id",
            "resource_id = \"vm:${proxmox_virtual_environment_vm.db.vm_id}\"",
            "token_id = proxmox_user_token.ci_pve_deploy.id",
            "zone = proxmox_sdn_zone_simple.lab.id",
            "password_wo = var.storage_cifs_share_password",
            "resource \"proxmox_snapshot\"",
        ] {
            assert!(words.contains(expected), "{expected}\nis not in\n{hcl}");
        }
        assert!(
            !["= null", "-disk-", "hush"]
                .iter()
                .any(|it| hcl.contains(it)),
            "{hcl}"
        );
        let db = hcl
            .split("resource \"proxmox_virtual_environment_vm\" \"db\"")
            .nth(1)
            .unwrap();
        let lines = db
            .lines()
            .take_while(|it| *it != "}")
            .filter(|it| !it.is_empty());
        assert!(lines.count() <= 26, "{db}");

        tf.write("apart/found.tf", hcl);
        tf.config(hcl).var("storage_cifs_share_password", "hush");
        tf.run(&["fmt", "-check", "apart/found.tf"]).succeeds();
        let plan = tf.apply();
        let others = plan.actions.iter().filter(|it| *it.1 != Action::Import);
        assert_eq!(others.count(), 0, "{plan:?}");
        assert_only_read(&pve);
        assert_eq!(
            tf.resource("proxmox_virtual_environment_vm.vm_131")["description"],
            AWKWARD
        );

        // What is in the state is skipped, and keeps its name.
        add_vm(&pve, "pve3", json!({"vmid": 140, "name": "db"}));
        let state = tf.state().to_string();
        let utf16 = std::iter::once(0xfeff).chain(state.encode_utf16());
        tf.write(
            "pulled.json",
            Vec::from_iter(utf16.flat_map(u16::to_le_bytes)),
        );
        let rest = tf.tool(&[
            "discover",
            "--all",
            "--per-guest",
            "--skip-state",
            "pulled.json",
        ]);
        assert_eq!(
            rest.succeeds().stdout,
            "import {\n  to = proxmox_virtual_environment_vm.db_140\n  id = \"pve3/140\"\n}\n"
        );
        let refusal = tf
            .tool(&["discover", "--skip-state", "apart/found.tf"])
            .fails();
        assert!(refusal.stderr.contains("found.tf is not a state"));
    });
}

#[test]
fn each_further_guest_costs_one_request() {
    // Until the cluster's list has sampled a new guest, its name takes a request too.
    let sampling = Options {
        status_interval: std::time::Duration::ZERO,
        ..Options::default()
    };
    let pve = Sandbox::start(sampling).unwrap();
    add_vm(&pve, "pve1", json!({"vmid": 299, "name": "first"}));
    let tf = Scenario::new().with_sandbox(&pve);
    let requests = || {
        pve.clear_requests();
        tf.tool(&["discover", "--all", "--resources"]).succeeds();
        pve.requests().len()
    };
    let few = requests();
    for vmid in 300..350 {
        add_vm(
            &pve,
            "pve1",
            json!({"vmid": vmid, "name": format!("n{vmid}"), "scsi0": "local-lvm:1"}),
        );
    }
    let many = requests();
    assert!((few + 50..few + 55).contains(&many), "{few}, then {many}");
}

#[test]
fn secrets_become_variables_and_what_is_off_or_only_looks_like_a_name_is_written_as_it_is() {
    let pve = estate();
    let plugin = json!({"id": "pl", "type": "dns", "api": "cf", "data": "Q0ZfVG9rZW49aHVzaA=="});
    pve.api("POST", "/cluster/acme/plugins", plugin).unwrap();
    let proxy = json!({"http_proxy": "http://u:hush@127.0.0.1:3128"});
    pve.api("PUT", "/cluster/options", proxy).unwrap();
    add_vm(
        &pve,
        "pve1",
        json!({"vmid": 150, "hotplug": "0", "scsi0": "local-lvm:2.5", "ciupgrade": 0, "ide2": "local-lvm:cloudinit"}),
    );
    add_container(
        &pve,
        "pve1",
        json!({"vmid": 250, "mp0": "local-lvm:1,mp=/pool/prod"}),
    );
    let tf = as_root(Scenario::new(), &pve);
    let run = tf.tool(&["discover", "--all", "--resources"]).succeeds();
    let words = Vec::from_iter(run.hides("hush").stdout.split_whitespace()).join(" ");
    for expected in [
        "data = var.",
        "http_proxy = var.",
        "upgrade = false",
        "hotplug = ",
        "path = \"/pool/prod\"",
    ] {
        assert!(
            words.contains(expected),
            "{expected}\nis not in\n{}",
            run.stdout
        );
    }
    assert_eq!(run.stderr.matches("rounded down").count(), 1, "{run}");
    assert!(run.stderr.contains("scsi0 (2560M)"), "{run}");
    assert_eq!(words.matches("hotplug").count(), 1, "{}", run.stdout);

    // A grant in a group's block, and in another spelling.
    let group = json!({"group_id": "ops", "acl": [{"path": "/pool/prod/", "role_id": "Looker"}]});
    let resource = json!({"mode": "managed", "type": "proxmox_virtual_environment_group", "name": "a", "instances": [{"attributes": group}]});
    tf.write(
        "held.json",
        json!({"version": 4, "resources": [resource]}).to_string(),
    );
    let rest = tf
        .tool(&["discover", "--all", "--skip-state", "held.json"])
        .succeeds()
        .stdout;
    assert!(
        rest.contains("?ci@pve!deploy?") && !rest.contains("?ops?"),
        "{rest}"
    );
}
