//! Linux bridges and VLANs.

use std::time::Duration;

use acceptance_tests::{Action, Scenario, on_both_clis, sandbox};
use pve_sandbox::{Fault, Sandbox, When};
use serde_json::{Value, json};

use crate::{column, get, reimport, writes};

const NETWORK: &str = "/nodes/pve1/network";
const ADDRESS: &str = "proxmox_network_linux_bridge.guests";
const BRIDGE: &str = r#"resource "proxmox_network_linux_bridge" "guests" {
  node_name = "pve1"
  name      = "vmbr1"
  comment   = "one"
}"#;

fn reloads(pve: &Sandbox) -> usize {
    pve.requests()
        .iter()
        .filter(|request| request.is("PUT", NETWORK))
        .count()
}

/// The bridges that are applied, not merely staged. Discards what is staged.
fn live_bridges(pve: &Sandbox) -> Value {
    pve.api("DELETE", NETWORK, Value::Null).unwrap();
    column(&get(pve, &format!("{NETWORK}?type=bridge")), "iface")
}

fn stage_by_hand(pve: &Sandbox) {
    pve.api("POST", NETWORK, json!({"iface": "vmbr9", "type": "bridge"}))
        .unwrap();
}

#[test]
fn interfaces_share_a_reload_and_are_edited_moved_imported_and_destroyed() {
    on_both_clis(|tf| {
        let pve = sandbox();
        let tf = tf.with_sandbox(&pve);
        // On a busy machine, those that miss the first reload still share the second.
        pve.set_task_duration_of("srvreload", Duration::from_millis(300));
        tf.config(include_str!("fixtures/network.tf")).apply();
        assert!((1..=2).contains(&reloads(&pve)), "{:?}", writes(&pve));
        assert_eq!(live_bridges(&pve), json!(["vmbr0", "vmbr1", "vmbr2"]));
        assert_eq!(tf.resource("proxmox_network_linux_vlan.dotted")["vlan"], 21);
        pve.set_task_duration_of("srvreload", Duration::ZERO);

        tf.edit(r#"["eno2", "eno3"]"#, "[]")
            .edit("vlan_aware = true", "vlan_aware = false")
            .edit(r#"gateway    = "192.0.2.1""#, "")
            .edit(r#""Gäste""#, r#""""#)
            .edit("mtu       = 9000", "vlan_aware = true\nports = [\"eno3\", \" eno2\"]\ncomment = \"a \\r\\nb\\n\"\ndepends_on = [proxmox_virtual_environment_network_linux_bridge.trunk]")
            .edit("vlan      = 22", "vlan = 23");
        tf.apply();
        let (trunk, other) = (
            get(&pve, &format!("{NETWORK}/vmbr1")),
            get(&pve, &format!("{NETWORK}/vmbr2")),
        );
        let kept = [
            "cidr",
            "cidr6",
            "method",
            "gateway",
            "comments",
            "bridge_vids",
        ]
        .map(|key| trunk[key].clone());
        assert_eq!(
            json!(kept),
            json!(["192.0.2.10/24", "fd00::10/64", "static", null, null, null])
        );
        assert_eq!(
            (&other["bridge_ports"], &other["mtu"]),
            (&json!("eno2 eno3"), &Value::Null)
        );
        assert_eq!(
            tf.resource("proxmox_network_linux_bridge.isolated")["vids"],
            "2-4094"
        );

        pve.clear_requests();
        tf.edit("proxmox_virtual_environment_", "proxmox_").edit(
            "autostart = false",
            "autostart = false\ntimeout_reload = 30",
        );
        let moved = |name| {
            format!(
                "moved {{\nfrom = proxmox_virtual_environment_{name}\nto = proxmox_{name}\n}}\n"
            )
        };
        tf.write(
            "moved.tf",
            moved("network_linux_bridge.trunk") + &moved("network_linux_vlan.named"),
        );
        tf.apply_only().does(&[
            ("proxmox_network_linux_bridge.trunk", Action::Move),
            ("proxmox_network_linux_vlan.named", Action::Move),
            ("proxmox_network_linux_bridge.isolated", Action::Update),
        ]);
        assert_eq!(writes(&pve), [""; 0]);

        tf.write("moved.tf", "");
        reimport(
            &tf,
            &pve,
            &[
                ("proxmox_network_linux_bridge.trunk", "pve1:vmbr1"),
                ("proxmox_network_linux_bridge.isolated", "pve1:vmbr2"),
                ("proxmox_network_linux_vlan.dotted", "pve1:eno4.21"),
                ("proxmox_network_linux_vlan.named", "pve2:lab"),
            ],
        );
        tf.destroy();
        assert_eq!(live_bridges(&pve), json!(["vmbr0"]));
    });
}

#[test]
fn changes_that_someone_else_staged_are_never_applied() {
    let pve = sandbox();
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(BRIDGE).plan();
    stage_by_hand(&pve);
    let saved = tf.run(&["apply", "-json", "last.tfplan"]).fails();
    saved
        .errors()
        .only()
        .says("pvesh delete /nodes/pve1/network");
    tf.env("PROXMOX_VE_PLAN_CHECKS", "false")
        .apply_fails()
        .only()
        .says("staged network changes");
    assert_eq!(writes(&pve), [""; 0]);

    // Staged between our look and our reload.
    assert_eq!(live_bridges(&pve), json!(["vmbr0"]));
    pve.inject(When::request("POST", NETWORK), Fault::Pause);
    let apply = tf.spawn_apply();
    assert!(pve.wait_for_fault(Duration::from_secs(60)));
    stage_by_hand(&pve);
    pve.clear_faults();
    apply
        .wait()
        .fails()
        .errors()
        .only()
        .says("staged, but not applied");
    assert_eq!(reloads(&pve), 0);
    assert_eq!(tf.addresses(), [ADDRESS]);
}

#[test]
fn a_refused_reload_leaves_nothing_and_a_hidden_bridge_is_not_gone() {
    let pve = sandbox();
    let account = pve.account("blind", &["Sys.Audit", "Sys.Modify"]);
    let tf = Scenario::new().with_proxmox(&pve.endpoint(), &account.token);
    pve.inject(
        When::request("PUT", NETWORK),
        Fault::Reply(500, "you need ifupdown2".into()),
    );
    tf.config(BRIDGE).apply_fails().only().says("ifupdown2");
    assert!(
        tf.addresses().is_empty()
            && pve
                .api("GET", &format!("{NETWORK}/vmbr1"), Value::Null)
                .is_err()
    );

    tf.apply();
    pve.account("blind", &["Sys.Modify"]);
    tf.plan_fails().only().says("Sys.Audit");

    pve.account("blind", &["Sys.Audit", "Sys.Modify"]);
    pve.api("DELETE", &format!("{NETWORK}/vmbr1"), Value::Null)
        .unwrap();
    tf.assert_settled()
        .warnings
        .only()
        .says("removal of vmbr1 is staged");
    pve.api("PUT", NETWORK, Value::Null).unwrap();
    tf.plan().does(&[(ADDRESS, Action::Create)]);
}

#[test]
fn mistakes_are_refused_at_plan() {
    let pve = sandbox();
    let account = pve.account_without("reader", &["Sys.Modify"]);
    let tf = Scenario::new().with_proxmox(&pve.endpoint(), &account.token);
    tf.config(format!(
        r#"{BRIDGE}
        resource "proxmox_network_linux_vlan" "contradicted" {{
          node_name = "pve1"
          name      = "eno2.21"
          vlan      = 22
          gateway6  = "fd00::1"
        }}
        resource "proxmox_network_linux_vlan" "unplaced" {{
          node_name = "pve9"
          name      = "vlan7"
        }}"#
    ));
    let errors = tf.plan_fails();
    errors.about(ADDRESS).says(r#"-privs "Sys.Modify" -append"#);
    errors.saying("is 21, not 22").at("vlan");
    errors.saying("needs `address6`").at("gateway6");
    errors.saying("does not give `interface`");
    errors.saying("no node \"pve9\"");
}

#[test]
fn a_vm_uses_a_bridge_and_gets_a_firewall_in_the_run_that_creates_them_all() {
    let pve = sandbox();
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(format!(
        r#"{BRIDGE}
        resource "proxmox_virtual_environment_vm" "web" {{
          node_name = "pve1"
          network_device {{ bridge = {ADDRESS}.name }}
        }}
        resource "proxmox_virtual_environment_firewall_rules" "web" {{
          node_name = proxmox_virtual_environment_vm.web.node_name
          vm_id     = proxmox_virtual_environment_vm.web.vm_id
          rule {{
            type    = "in"
            action  = "ACCEPT"
            comment = proxmox_virtual_environment_vm.web.id
          }}
        }}"#
    ));
    let warnings = tf.apply().warnings;
    assert!(warnings.is_empty(), "{warnings}");
    assert!(pve.is_running(100));
    assert_eq!(
        get(&pve, "/nodes/pve1/qemu/100/firewall/rules")[0]["comment"],
        "100"
    );
    tf.destroy();
    assert_eq!(live_bridges(&pve), json!(["vmbr0"]));
}
