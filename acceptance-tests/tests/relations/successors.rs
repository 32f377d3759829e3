//! A guest that is replaced is afterwards where the old one was: in its jobs, rules, pool and grants.

use acceptance_tests::on_both_clis;

use crate::*;

/// All that an operator may hang on a guest.
fn surround(pve: &Sandbox, kind: &str, vmid: u32) {
    let sid = format!("{}:{vmid}", if kind == "lxc" { "ct" } else { "vm" });
    let firewall = format!("/nodes/pve1/{kind}/{vmid}/firewall");
    let rule = |port: u16| json!({"type": "in", "action": "ACCEPT", "proto": "tcp", "dport": port, "source": "+office", "enable": 1});
    for (line, params) in [
        (
            "POST /cluster/backup".into(),
            json!({"id": format!("own{vmid}"), "vmid": vmid, "schedule": "02:00", "storage": "shared", "prune-backups": "keep-last=3"}),
        ),
        (
            "POST /cluster/backup".into(),
            json!({"id": format!("rest{vmid}"), "exclude": vmid, "schedule": "03:00", "storage": "shared"}),
        ),
        (
            "POST /cluster/replication".into(),
            json!({"id": format!("{vmid}-0"), "type": "local", "target": "pve2", "schedule": "*/5"}),
        ),
        (
            "POST /cluster/ha/resources".into(),
            json!({"sid": sid, "state": "started", "max_restart": 3}),
        ),
        (
            "POST /cluster/ha/rules".into(),
            json!({"rule": format!("home{vmid}"), "type": "node-affinity", "nodes": "pve1:2", "resources": sid, "comment": "100%25"}),
        ),
        (
            "PUT /access/acl".into(),
            json!({"path": format!("/vms/{vmid}"), "users": "dev@pve", "roles": "PVEVMUser"}),
        ),
        (
            "POST /pools".into(),
            json!({"poolid": format!("pool{vmid}")}),
        ),
        (
            "PUT /pools".into(),
            json!({"poolid": format!("pool{vmid}"), "vms": vmid}),
        ),
        (
            format!("POST {firewall}/aliases"),
            json!({"name": "boss", "cidr": "192.0.2.1"}),
        ),
        (format!("POST {firewall}/ipset"), json!({"name": "office"})),
        (
            format!("POST {firewall}/ipset/office"),
            json!({"cidr": "192.0.2.0/24"}),
        ),
        (format!("POST {firewall}/rules"), rule(22)),
        (format!("POST {firewall}/rules"), rule(443)),
        (format!("PUT {firewall}/options"), json!({"enable": 1})),
    ] {
        call(pve, &line, params);
    }
}

fn surroundings(pve: &Sandbox, guests: &[(&str, u32)]) -> Vec<String> {
    let mut lists = vec![
        rows(
            pve,
            "/cluster/backup",
            "vmid exclude schedule prune-backups",
        ),
        rows(pve, "/cluster/replication", "guest target schedule"),
        rows(pve, "/cluster/ha/resources", "sid state max_restart"),
        rows(pve, "/cluster/ha/rules", "resources nodes comment"),
        rows(pve, "/access/acl", "path ugid roleid"),
    ];
    let pooled = rows(pve, "/cluster/resources", "vmid pool").into_iter();
    lists.push(pooled.filter(|it| !it.contains("null")).collect());
    for (kind, vmid) in guests {
        let firewall = format!("/nodes/pve1/{kind}/{vmid}/firewall");
        for (part, fields) in [
            ("aliases", "name cidr"),
            ("ipset/office", "cidr"),
            ("rules", "pos dport source enable"),
        ] {
            lists.push(rows(pve, &format!("{firewall}/{part}"), fields));
        }
        lists.push(vec![
            call(pve, &format!("GET {firewall}/options"), Value::Null)["enable"].to_string(),
        ]);
    }
    lists.concat()
}

fn app(body: &str) -> String {
    vm(
        "app",
        &format!("{body}\n{}", disk("scsi0", "local-zfs", "")),
    )
}

#[test]
fn what_an_operator_set_up_comes_back_whatever_purge_on_destroy_says() {
    on_both_clis(|tf| {
        let pve = cluster();
        let tf = tf.with_sandbox(&pve);
        let guests = [("qemu", 101), ("lxc", 102)];
        tf.config(
            app("vm_id = 101\npurge_on_destroy = false") + &ct("box", "local-zfs", "vm_id = 102"),
        )
        .apply();
        guests
            .iter()
            .for_each(|(kind, vmid)| surround(&pve, kind, *vmid));
        let before = surroundings(&pve, &guests);
        let data = pve.disk(101, "scsi0").unwrap().data;

        tf.run(&["taint", &format!("{CT}.box")]).succeeds();
        tf.run(&["plan", "-out=last.tfplan", &format!("-replace={VM}.app")])
            .succeeds();
        assert!(!tf.apply_saved_plan().warnings.mention("came back"));
        tf.assert_settled();
        assert_ne!(pve.disk(101, "scsi0").unwrap().data, data);
        assert_eq!(surroundings(&pve, &guests), before);
    });
}

#[test]
fn they_follow_the_guest_to_another_id() {
    let (pve, tf) = start();
    tf.config(app("vm_id = 100")).apply();
    surround(&pve, "qemu", 100);
    let before = surroundings(&pve, &[("qemu", 100)]).join("\n");
    let expect = |vmid: u32| {
        let moved = before.replace("100", &vmid.to_string());
        let moved = moved
            .replace(&format!("pool{vmid}"), "pool100")
            .replace(&format!("{vmid}%"), "100%");
        assert_eq!(surroundings(&pve, &[("qemu", vmid)]).join("\n"), moved);
    };
    tf.edit("vm_id = 100", "vm_id = 200").apply();
    expect(200);
    tf.edit("vm_id = 200", "lifecycle { create_before_destroy = true }")
        .apply();
    replace(&tf, &[&format!("{VM}.app")]);
    expect(100);
}

#[test]
fn what_the_login_may_not_put_back_is_named() {
    let (pve, tf) = start();
    tf.config(app("vm_id = 101")).apply();
    let job = json!({"id": "nightly", "vmid": 101, "schedule": "02:00", "storage": "shared"});
    call(&pve, "POST /cluster/backup", job);
    let token = pve
        .account_without("plain", &["Sys.Modify", "Sys.Console"])
        .token;
    tf.env("PROXMOX_VE_API_TOKEN", token);
    assert!(!replace(&tf, &[&format!("{VM}.app")]).mention("came back"));
    assert_eq!(rows(&pve, "/cluster/backup", "vmid"), ["101"]);

    // Only a purge removes an HA entry for such a login.
    call(&pve, "POST /cluster/ha/resources", json!({"sid": "vm:101"}));
    let errors = harmless(&pve, || replacing(&tf, &[&format!("{VM}.app")]).fails()).errors();
    errors.saying("backup job nightly").says("Sys.Console");
    call(&pve, "DELETE /cluster/backup/nightly", Value::Null);
    let warnings = replace(&tf, &[&format!("{VM}.app")]);
    warnings
        .saying("the HA entry of guest 101: ")
        .says("Sys.Console");
}

#[test]
fn resources_of_another_alias_come_back_in_the_same_apply() {
    let pve = cluster();
    let privileges = [
        "VM.Allocate",
        "VM.Audit",
        "VM.PowerMgmt",
        "VM.Config.Options",
        "VM.Config.CPU",
        "VM.Config.Memory",
        "VM.Config.HWType",
        "VM.Config.Disk",
    ];
    let token = pve.account("builder", &privileges).token;
    let tf = Scenario::new().with_sandbox(&pve);
    let guests = ["a", "b"].into_iter().zip(155..).map(|(name, vmid)| {
        vm(name, &format!("provider = proxmox.builder\nvm_id = {vmid}"))
            + &format!("resource \"proxmox_haresource\" {name:?} {{\nresource_id = \"vm:${{{VM}.{name}.vm_id}}\"\n}}\n")
    });
    let rest = format!(
        r#"provider "proxmox" {{
          alias     = "builder"
          api_token = {token:?}
        }}
        resource "proxmox_harule" "apart" {{
          rule      = "apart"
          type      = "resource-affinity"
          affinity  = "negative"
          resources = [proxmox_haresource.a.resource_id, proxmox_haresource.b.resource_id]
        }}
        resource "proxmox_acl" "dev" {{
          path    = "/vms/${{{VM}.a.vm_id}}"
          user_id = "dev@pve"
          role_id = "PVEVMAdmin"
        }}
        resource "proxmox_virtual_environment_firewall_rules" "a" {{
          node_name = "pve1"
          vm_id     = {VM}.a.vm_id
          rule {{
            type   = "in"
            action = "DROP"
          }}
        }}"#
    );
    tf.config(guests.collect::<String>() + &rest).apply();
    let (a, b) = (format!("{VM}.a"), format!("{VM}.b"));
    for replaced in [&[a.as_str()][..], &[&a, &b], &["proxmox_haresource.b"]] {
        replace(&tf, replaced);
        assert_eq!(
            rows(&pve, "/cluster/ha/rules", "resources"),
            ["vm:155,vm:156"]
        );
        assert_eq!(
            rows(&pve, "/nodes/pve1/qemu/155/firewall/rules", "action"),
            ["DROP"]
        );
        assert!(rows(&pve, "/access/acl", "path ugid").contains(&"/vms/155 dev@pve".into()));
    }
    tf.destroy();
    assert_eq!(rows(&pve, "/cluster/ha/resources", "sid"), [""; 0]);
}

#[test]
fn a_grant_that_the_same_run_removes_stays_removed() {
    let (pve, tf) = start();
    let grant = "resource \"proxmox_acl\" \"dev\" {\npath = \"/vms/101\"\nuser_id = \"dev@pve\"\nrole_id = \"PVEVMUser\"\n}";
    tf.config(app("vm_id = 101") + grant).apply();
    // The guest lists its grants while the revocation is on its way.
    let slow = pve_sandbox::Fault::Delay(Duration::from_millis(500));
    pve.inject(pve_sandbox::When::request("PUT", "/access/acl"), slow);
    replace(tf.edit(grant, ""), &[&format!("{VM}.app")]);
    assert!(!rows(&pve, "/access/acl", "ugid").contains(&"dev@pve".into()));
}

fn grant(pve: &Sandbox, vmid: u32) {
    let grant = json!({"path": format!("/vms/{vmid}"), "users": "dev@pve", "roles": "PVEVMAdmin"});
    call(pve, "PUT /access/acl", grant);
}

fn grants_on_guests(pve: &Sandbox) -> Vec<String> {
    let grants = rows(pve, "/access/acl", "path roleid").into_iter();
    grants.filter(|it| it.starts_with("/vms/")).collect()
}

#[test]
fn a_grant_does_not_go_to_a_guest_that_may_be_somebody_elses() {
    // A list under `count` loses its first element, with names and without.
    for name in ["name = \"n${local.ids[count.index]}\"", ""] {
        let (pve, tf) = start();
        let list = vm(
            "w",
            "count = length(local.ids)\nvm_id = local.ids[count.index]",
        );
        tf.config(list.replace("name = \"w\"", name) + "locals { ids = [101, 102] }")
            .apply();
        grant(&pve, 101);
        let warnings = tf.edit("101, ", "").apply().warnings;
        (warnings.saying("PVEVMAdmin on /vms/101")).says("somebody else");
        assert_eq!(grants_on_guests(&pve), [""; 0]);
    }
}

#[test]
fn a_namesake_is_no_heir() {
    let (pve, tf) = start();
    let slow = format!(
        "resource \"terraform_data\" \"slow\" {{\ninput = {VM}.old.id\n\
         provisioner \"local-exec\" {{\nwhen = destroy\ncommand = \"sleep 2\"\n}}\n}}\n"
    );
    tf.config(vm("old", "") + &slow).apply();
    grant(&pve, 100);
    let namesake = vm("new", "").replace("name = \"new\"", "name = \"old\"");
    tf.config(namesake.replace("pve1", "pve2")).apply();
    assert_eq!(grants_on_guests(&pve), [""; 0]);

    // A fleet of one name grows while its first guest is replaced.
    tf.config(vm("w", "count = 1")).apply();
    grant(&pve, pve.vmids()[0]);
    let warnings = replace(tf.edit("count = 1", "count = 3"), &[&format!("{VM}.w[0]")]);
    warnings
        .saying("cannot be told from others")
        .says("PVEVMAdmin");
    assert_eq!(grants_on_guests(&pve), [""; 0]);
}

#[test]
fn a_grant_that_a_resource_lowers_does_not_follow_to_the_new_id() {
    for is_saved in [false, true] {
        let (pve, tf) = start();
        let group = format!(
            "resource \"proxmox_virtual_environment_group\" \"ops\" {{\ngroup_id = \"ops\"\n\
             acl {{\npath = \"/vms/${{{VM}.app.vm_id}}\"\nrole_id = \"PVEVMAdmin\"\n}}\n}}\n"
        );
        tf.config(app("vm_id = 100") + &group).apply();
        tf.edit("vm_id = 100", "vm_id = 101")
            .edit("PVEVMAdmin", "PVEAuditor");
        if is_saved {
            tf.run(&["plan", "-out=last.tfplan"]).succeeds();
            tf.apply_saved_plan();
        } else {
            tf.apply();
        }
        assert_eq!(grants_on_guests(&pve), ["/vms/101 PVEAuditor"]);
    }
}

#[test]
fn a_saved_plan_under_create_before_destroy_hands_on_or_names_all() {
    on_both_clis(|tf| {
        let pve = cluster();
        let tf = tf.with_sandbox(&pve);
        tf.config(app(
            "vm_id = 100\nlifecycle { create_before_destroy = true }",
        ))
        .apply();
        grant(&pve, 100);
        let apply_saved = || {
            tf.run(&["plan", "-out=last.tfplan"]).succeeds();
            tf.apply_saved_plan().warnings
        };
        tf.edit("vm_id = 100", "vm_id = 101");
        apply_saved()
            .saying("Grants have moved")
            .says("now on /vms/101");
        assert_eq!(grants_on_guests(&pve), ["/vms/101 PVEVMAdmin"]);

        tf.edit("vm_id = 101", "vm_id = 102")
            .edit("name = \"app\"", "name = \"other\"");
        apply_saved()
            .saying("PVEVMAdmin on /vms/101")
            .says("set these up again");
    });
}

#[test]
fn what_was_lost_between_the_destroy_and_the_create_is_named_at_the_next_plan() {
    let (pve, tf) = start();
    let image = "resource \"terraform_data\" \"image\" {\ntriggers_replace = 1\nprovisioner \"local-exec\" { command = \"true\" }\n}\n";
    let app = app("vm_id = 100\nlifecycle { replace_triggered_by = [terraform_data.image] }");
    tf.config(app + image).apply();
    grant(&pve, 100);
    tf.edit("replace = 1", "replace = 2")
        .edit("\"true\"", "\"false\"")
        .apply_fails();
    assert_eq!(pve.vmids(), [0; 0]);
    let warnings = tf.edit("\"false\"", "\"true\"").apply().warnings;
    (warnings.saying("does not come back")).says("PVEVMAdmin on /vms/100");
    tf.destroy();
    assert!(!tf.apply().warnings.mention("does not come back"));
}

#[test]
fn a_template_does_not_switch_off_the_firewall_of_a_clone_that_is_replaced() {
    let (pve, tf) = start();
    plant_template(&pve, 900, "local-lvm");
    tf.config(vm("copy", "vm_id = 101\nclone { vm_id = 900 }"))
        .apply();
    let options = |vmid: u32| format!("/nodes/pve1/qemu/{vmid}/firewall/options");
    call(&pve, &format!("PUT {}", options(900)), json!({"enable": 0}));
    call(&pve, &format!("PUT {}", options(101)), json!({"enable": 1}));
    replace(&tf, &[&format!("{VM}.copy")]);
    assert_eq!(
        call(&pve, &format!("GET {}", options(101)), Value::Null)["enable"],
        1
    );
}

#[test]
fn a_rule_that_proxmox_refuses_costs_no_other() {
    let (pve, tf) = start();
    tf.config(app("vm_id = 101")).apply();
    let rules = "/nodes/pve1/qemu/101/firewall/rules";
    for port in [443, 80, 22] {
        let rule = json!({"type": "in", "action": "ACCEPT", "proto": "tcp", "dport": port});
        call(&pve, &format!("POST {rules}"), rule);
    }
    let refusal = pve_sandbox::Fault::Reply(400, "no such alias".into());
    pve.inject(pve_sandbox::When::request("POST", rules).skip(1), refusal);
    let warnings = replace(&tf, &[&format!("{VM}.app")]);
    warnings.saying("all is back but").says("dport=80");
    assert_eq!(rows(&pve, rules, "pos dport"), ["0 22", "1 443"]);
}

#[test]
fn a_rule_between_two_guests_comes_back_when_both_are_replaced() {
    let (pve, tf) = start();
    let second = format!("vm_id = 102\ndepends_on = [{VM}.a]");
    tf.config(vm("a", "vm_id = 101") + &vm("b", &second))
        .apply();
    for sid in ["vm:101", "vm:102"] {
        call(&pve, "POST /cluster/ha/resources", json!({"sid": sid}));
    }
    let rule = json!({"rule": "near", "type": "resource-affinity", "affinity": "positive", "resources": "vm:101,vm:102"});
    call(&pve, "POST /cluster/ha/rules", rule);
    assert!(!replace(&tf, &[&format!("{VM}.a"), &format!("{VM}.b")]).mention("came back"));
    assert_eq!(
        rows(&pve, "/cluster/ha/rules", "resources"),
        ["vm:101,vm:102"]
    );
}
