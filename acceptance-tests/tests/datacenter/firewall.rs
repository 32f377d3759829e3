//! The firewall's options, aliases, IP sets and security groups.

use acceptance_tests::{Action, Scenario, on_both_clis};
use serde_json::{Value, json};

use crate::{column, get, reimport, with_guests, writes};

const FIREWALL: &str = include_str!("fixtures/firewall.tf");

#[test]
fn every_type_is_edited_in_place_imported_and_destroyed() {
    on_both_clis(|tf| {
        let pve = with_guests();
        let tf = tf.with_sandbox(&pve);
        tf.config(FIREWALL).apply_only();

        pve.api(
            "PUT",
            "/nodes/pve1/qemu/121/firewall/options",
            json!({"delete": "ndp,enable"}),
        )
        .unwrap();
        pve.api(
            "POST",
            "/cluster/firewall/ipset/admins",
            json!({"cidr": "203.0.113.7"}),
        )
        .unwrap();
        tf.edit(r#"name    = "web""#, r#"name = "Www""#)
            .edit(r#"name    = "admins""#, r#"name = "operators""#)
            .edit(
                r#""gateway"
  cidr         = "192.0.2.1""#,
                r#""router"
  cidr = "192.0.2.2/32""#,
            )
            .edit("192.0.2.128/25", "2001:DB8:0::1/64")
            .edit(r#"comment = "printer""#, "")
            .edit("  log_ratelimit {\n    burst = 10\n  }\n", "")
            .edit("nosmurfs     = false", "");
        pve.clear_requests();
        let applied = tf.apply();
        assert!(
            applied
                .actions
                .values()
                .all(|action| *action == Action::Update),
            "{applied:?}"
        );
        let entries = get(&pve, "/cluster/firewall/ipset/operators");
        assert_eq!(
            column(&entries, "cidr"),
            json!(["198.51.100.0/24", "198.51.100.99", "2001:db8::/64"])
        );
        assert_eq!(column(&entries, "comment"), json!([null, null, null]));
        assert!(
            !writes(&pve)
                .iter()
                .any(|write| write.starts_with("DELETE") && write.contains("198.51"))
        );
        assert_eq!(
            get(&pve, "/cluster/firewall/rules")[0]["source"],
            "+operators"
        );
        assert_eq!(
            get(&pve, "/nodes/pve1/qemu/121/firewall/rules")[0]["action"],
            "www"
        );
        assert_eq!(
            get(&pve, "/nodes/pve2/lxc/200/firewall/aliases/router")["cidr"],
            "192.0.2.2"
        );
        let options = get(&pve, "/nodes/pve1/qemu/121/firewall/options");
        assert_eq!(
            (&options["enable"], &options["ndp"]),
            (&json!(1), &json!(0))
        );
        assert_eq!(
            get(&pve, "/cluster/firewall/options")["log_ratelimit"],
            Value::Null
        );
        assert_eq!(get(&pve, "/nodes/pve2/firewall/options")["nosmurfs"], 1);

        reimport(
            &tf,
            &pve,
            &[
                (
                    "proxmox_virtual_environment_cluster_firewall.this",
                    "cluster-firewall",
                ),
                ("proxmox_node_firewall.pve2", "pve2"),
                ("proxmox_node_firewall.untouched", "pve3"),
                (
                    "proxmox_virtual_environment_cluster_firewall_security_group.web",
                    "www",
                ),
                (
                    "proxmox_virtual_environment_firewall_alias.office",
                    "cluster/Office",
                ),
                (
                    "proxmox_virtual_environment_firewall_alias.router",
                    "container/pve2/200/router",
                ),
                (
                    "proxmox_virtual_environment_firewall_ipset.operators",
                    "cluster/operators",
                ),
                (
                    "proxmox_virtual_environment_firewall_ipset.filter",
                    "vm/pve1/121/ipfilter-net0",
                ),
                (
                    "proxmox_virtual_environment_firewall_options.vm",
                    "vm/pve1/121",
                ),
                (
                    "proxmox_virtual_environment_firewall_rules.cluster",
                    "cluster",
                ),
                (
                    "proxmox_virtual_environment_firewall_rules.node",
                    "node/pve1",
                ),
                (
                    "proxmox_virtual_environment_firewall_rules.vm",
                    "vm/pve1/121",
                ),
            ],
        );
        tf.destroy();
        for list in ["aliases", "ipset", "groups", "rules"] {
            assert_eq!(get(&pve, &format!("/cluster/firewall/{list}")), json!([]));
        }
        assert_eq!(get(&pve, "/nodes/pve1/qemu/121/firewall/rules"), json!([]));
        assert_eq!(
            get(&pve, "/nodes/pve2/firewall/options")["log_level_in"],
            Value::Null
        );
        assert_eq!(get(&pve, "/cluster/firewall/options")["enable"], 1);
    });
}

#[test]
fn a_guest_that_moved_or_is_hidden_is_not_gone_and_a_deleted_one_is() {
    let pve = with_guests();
    let account = pve.account_without("operator", &[]);
    let tf = Scenario::new().with_proxmox(&pve.endpoint(), &account.token);
    tf.config(FIREWALL).apply_only();

    pve.move_guest(200, "pve3");
    tf.run(&[
        "state",
        "rm",
        "proxmox_virtual_environment_node_firewall.pve2",
    ])
    .succeeds();
    tf.edit(
        "node_name    = \"pve2\"\n  log_level_in",
        "node_name = \"pve3\"\n  log_level_in",
    );
    pve.set_online("pve2", false);
    tf.edit("macfilter     = false", "");
    tf.apply_only().does(&[
        (
            "proxmox_virtual_environment_firewall_options.container",
            Action::Update,
        ),
        (
            "proxmox_virtual_environment_node_firewall.pve2",
            Action::Create,
        ),
    ]);
    assert_eq!(
        get(&pve, "/nodes/pve3/lxc/200/firewall/options")["macfilter"],
        1
    );

    pve.clear_requests();
    let applied = tf.edit("pve2\"\n", "pve3\"\n").apply_only();
    assert!(
        applied
            .actions
            .values()
            .all(|action| *action == Action::Update),
        "{applied:?}"
    );
    assert!(!writes(&pve).iter().any(|write| write.starts_with("DELETE")));

    pve.account_without("operator", &["VM.Audit"]);
    assert_eq!(
        tf.plan_fails()
            .iter()
            .filter(|error| error.text().contains("VM.Audit"))
            .count(),
        5
    );

    pve.account_without("operator", &[]);
    pve.api("DELETE", "/nodes/pve3/lxc/200", Value::Null)
        .unwrap();
    pve.clear_requests();
    let errors = tf.apply_fails();
    errors
        .about("proxmox_virtual_environment_firewall_alias.gateway")
        .says("there is no guest");
    errors
        .about("proxmox_virtual_environment_firewall_options.container")
        .says("there is no guest");
    assert_eq!(writes(&pve), [""; 0]);
}

#[test]
fn mistakes_are_refused_at_plan() {
    let pve = with_guests();
    let account = pve.account_without("reader", &["Sys.Modify", "VM.Config.Network"]);
    let tf = Scenario::new().with_proxmox(&pve.endpoint(), &account.token);
    tf.config(
        r#"
        resource "proxmox_virtual_environment_cluster_firewall" "this" {}
        resource "proxmox_node_firewall" "absent" { node_name = "pve9" }
        resource "proxmox_virtual_environment_firewall_options" "vm" {
          node_name = "pve1"
          vm_id     = 121
        }
        resource "proxmox_virtual_environment_firewall_alias" "of_node" {
          node_name = "pve1"
          name      = "office"
          cidr      = "192.0.2.0/24"
        }
        resource "proxmox_virtual_environment_firewall_ipset" "bad" {
          name = "bad"
          cidr { name = "0.0.0.0/0" }
          cidr { name = "10.0.0.1/8" }
          cidr { name = "10.0.0.0/8" }
        }
        resource "proxmox_virtual_environment_firewall_rules" "bad" {
          rule {
            type   = "in"
            action = "ACCEPT"
            dport  = "22"
          }
        }"#,
    );
    let errors = tf.plan_fails();
    errors
        .about("proxmox_virtual_environment_cluster_firewall.this")
        .says(r#"-privs "Sys.Modify" -append"#);
    errors
        .about("proxmox_virtual_environment_firewall_options.vm")
        .at("vm_id")
        .says("VM.Config.Network on /vms/121");
    errors.saying("no node \"pve9\"").at("node_name");
    errors.saying("A node has no aliases").at("node_name");
    errors.saying("is everything").at("name");
    errors.saying("the same entry as an earlier one");
    errors.saying("needs `proto`").at("dport");
    assert_eq!(writes(&pve), [""; 0]);
}

#[test]
fn a_guest_replaced_under_its_id_gets_back_all_that_went_with_it() {
    acceptance_tests::on_both_clis(|tf| {
        let pve = acceptance_tests::sandbox();
        pve.api("POST", "/pools", json!({"poolid": "prod"}))
            .unwrap();
        let tf = tf.with_sandbox(&pve);
        let vm = "proxmox_virtual_environment_vm.web";
        let of_vm = |kind: &str, body: &str| {
            format!(
                "resource \"proxmox_virtual_environment_{kind}\" \"it\" {{\nvm_id = {vm}.vm_id\n{body}\n}}\n"
            )
        };
        let firewall = |kind: &str, body: &str| {
            of_vm(
                &format!("firewall_{kind}"),
                &format!("node_name = \"pve1\"\n{body}"),
            )
        };
        tf.config(
            [
                "resource \"proxmox_virtual_environment_vm\" \"web\" {\nnode_name = \"pve1\"\nvm_id = 100\nstarted = false\n}\n".into(),
                format!("resource \"proxmox_haresource\" \"it\" {{\nresource_id = \"vm:${{{vm}.vm_id}}\"\nstate = \"ignored\"\n}}\n"),
                of_vm("pool_membership", "pool_id = \"prod\""),
                firewall("options", "enabled = true"),
                firewall("alias", "name = \"office\"\ncidr = \"192.0.2.0/24\""),
                firewall("ipset", "name = \"admins\"\ncidr { name = \"192.0.2.1\" }"),
                // Unknown at the first plan, and unchanged at the second.
                firewall("rules", &format!("rule {{\ntype = \"in\"\naction = \"DROP\"\ncomment = {vm}.id\n}}")),
            ]
            .concat(),
        );
        tf.apply_only();
        tf.run(&["apply", "-auto-approve", "-replace", vm])
            .succeeds();
        assert_eq!(
            get(&pve, "/nodes/pve1/qemu/100/firewall/options")["enable"],
            1
        );
        assert_eq!(
            column(&get(&pve, "/nodes/pve1/qemu/100/firewall/rules"), "action"),
            json!(["DROP"])
        );
        assert!(tf.assert_settled().warnings.is_empty());
        tf.destroy();
    });
}
