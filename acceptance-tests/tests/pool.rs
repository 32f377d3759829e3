//! Pools and their members.

use acceptance_tests::{Action, Scenario, on_both_clis, sandbox};
use pve_sandbox::Sandbox;
use serde_json::{Value, json};

const PARENT: &str = "proxmox_virtual_environment_pool.parent";
const CHILD: &str = "proxmox_virtual_environment_pool.child";
const POOLS: &str = r#"
resource "proxmox_virtual_environment_pool" "parent" {
  pool_id = "prod"
  comment = " Café & 100% = a;b\r\n"
}
resource "proxmox_virtual_environment_pool" "child" {
  pool_id = "${proxmox_virtual_environment_pool.parent.id}/web"
}
"#;

fn pools(pve: &Sandbox) -> Value {
    let listed = pve.api("GET", "/pools", Value::Null).unwrap();
    let comments = listed.as_array().unwrap().iter().map(|pool| {
        (
            pool["poolid"].as_str().unwrap(),
            pool["comment"].as_str().unwrap_or(""),
        )
    });
    comments.collect()
}

fn members(pve: &Sandbox, pool: &str) -> Vec<String> {
    let reply = pve.api("GET", "/pools", json!({"poolid": pool})).unwrap();
    let members = reply[0]["members"].as_array().unwrap().iter();
    let mut names: Vec<_> = members
        .map(|member| {
            member["storage"]
                .as_str()
                .or(member["id"].as_str())
                .unwrap()
                .to_owned()
        })
        .collect();
    names.sort();
    names.dedup();
    names
}

#[test]
fn nested_pools_are_created_mended_imported_and_destroyed() {
    on_both_clis(|tf| {
        let pve = sandbox();
        let tf = tf.with_sandbox(&pve);
        tf.config(POOLS).apply();
        assert_eq!(
            pools(&pve),
            json!({"prod": "Café & 100% = a;b", "prod/web": ""})
        );

        pve.api(
            "PUT",
            "/pools",
            json!({"poolid": "prod", "comment": "by hand"}),
        )
        .unwrap();
        pve.api("DELETE", "/pools", json!({"poolid": "prod/web"}))
            .unwrap();
        tf.apply_only()
            .does(&[(PARENT, Action::Update), (CHILD, Action::Create)]);
        assert_eq!(pools(&pve)["prod"], "Café & 100% = a;b");

        tf.edit("/web", "/db").edit("comment =", "# comment =");
        tf.apply()
            .does(&[(PARENT, Action::Update), (CHILD, Action::Replace)]);
        assert_eq!(pools(&pve), json!({"prod": "", "prod/db": ""}));

        tf.forget_all();
        tf.apply_fails()
            .only()
            .at("pool_id")
            .says("terraform import <address> prod");
        tf.write(
            "imports.tf",
            format!("import {{\nto = {PARENT}\nid = \"prod\"\n}}\n"),
        );
        tf.import(CHILD, "prod/db");
        tf.apply().does(&[(PARENT, Action::Import)]);
        tf.destroy();
        assert_eq!(pools(&pve), json!({}));
    });
}

#[test]
fn a_hidden_pool_and_its_members_are_never_taken_for_gone() {
    on_both_clis(|tf| {
        let pve = sandbox();
        let account = pve.account_without("blind", &["Pool.Audit", "Pool.Allocate"]);
        pve.api("POST", "/nodes/pve1/qemu", json!({"vmid": 116}))
            .unwrap();
        let tf = tf.with_proxmox(&pve.endpoint(), &account.token);
        tf.config(format!(
            r#"{POOLS}
            resource "proxmox_pool_membership" "vm" {{
              pool_id = {PARENT}.id
              vm_id   = 116
            }}"#
        ));
        tf.plan_fails()
            .about(PARENT)
            .at("pool_id")
            .says(r#"pveum role modify blind -privs "Pool.Allocate" -append"#);

        pve.account_without("blind", &["Pool.Audit"]);
        tf.apply_only();
        let warnings = tf.assert_settled().warnings;
        for address in [PARENT, "proxmox_pool_membership.vm"] {
            warnings
                .about(address)
                .says(r#"pveum role modify blind -privs "Pool.Audit" -append"#);
        }

        // Joining the pool that the guest is in already succeeds.
        tf.run(&["state", "rm", "proxmox_pool_membership.vm"])
            .succeeds();
        tf.apply_only()
            .does(&[("proxmox_pool_membership.vm", Action::Create)]);
        assert_eq!(members(&pve, "prod"), ["qemu/116"]);
        tf.destroy();
        assert_eq!(pools(&pve), json!({}));
    });
}

#[test]
fn memberships_follow_moves_by_hand_a_new_name_and_an_import() {
    let pve = sandbox();
    for pool in ["blue", "green", "green/web"] {
        pve.api("POST", "/pools", json!({"poolid": pool})).unwrap();
    }
    pve.api(
        "POST",
        "/nodes/pve1/qemu",
        json!({"vmid": 117, "pool": "blue"}),
    )
    .unwrap();
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(
        r#"
        resource "proxmox_virtual_environment_pool_membership" "vm" {
          pool_id = "green/web"
          vm_id   = 117
        }
        resource "proxmox_pool_membership" "storage" {
          pool_id    = "green/web"
          storage_id = "shared"
        }"#,
    );
    tf.apply();
    assert_eq!(members(&pve, "green/web"), ["qemu/117", "shared"]);
    assert_eq!(
        tf.resource("proxmox_pool_membership.storage")["id"],
        "green/web/storage/shared"
    );

    pve.api(
        "PUT",
        "/pools",
        json!({"poolid": "blue", "vms": "117", "allow-move": 1}),
    )
    .unwrap();
    tf.apply_only().does(&[(
        "proxmox_virtual_environment_pool_membership.vm",
        Action::Create,
    )]);
    assert_eq!(members(&pve, "blue"), [""; 0]);

    tf.edit("proxmox_virtual_environment_", "proxmox_");
    tf.write("moved.tf", "moved {\nfrom = proxmox_virtual_environment_pool_membership.vm\nto = proxmox_pool_membership.vm\n}\n");
    tf.apply_only()
        .does(&[("proxmox_pool_membership.vm", Action::Move)]);

    tf.forget_all();
    tf.write("moved.tf", "");
    tf.config(
        r#"
        import {
          to = proxmox_pool_membership.vm
          id = "green/web/vm/117"
        }
        import {
          to = proxmox_pool_membership.storage
          id = "green/web/storage/shared"
        }
        import {
          to = proxmox_virtual_environment_pool.blue
          id = "blue"
        }"#,
    );
    let (plan, hcl) = tf.generate_config();
    assert!(
        plan.actions
            .values()
            .all(|action| *action == Action::Import),
        "{plan:?}\n{hcl}"
    );
    tf.apply();
    tf.destroy();
    assert_eq!(members(&pve, "green/web"), [""; 0]);
}

#[test]
fn a_pool_whose_reply_is_lost_is_not_orphaned() {
    let pve = sandbox();
    let tf = Scenario::new().with_sandbox(&pve);
    pve.inject(
        pve_sandbox::When::request("POST", "/pools"),
        pve_sandbox::Fault::ResetAfter,
    );
    tf.config(r#"resource "proxmox_virtual_environment_pool" "a" { pool_id = "a" }"#)
        .apply_fails();
    assert!(tf.is_tainted("proxmox_virtual_environment_pool.a"));
    tf.apply();
}
