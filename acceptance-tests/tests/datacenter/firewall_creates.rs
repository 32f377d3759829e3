//! Creates that fail half way, names in any case, and the cost of a large firewall.

use std::time::Duration;

use acceptance_tests::{Action, Scenario, sandbox};
use pve_sandbox::{Fault, Sandbox, When};
use serde_json::{Value, json};

use crate::{column, get, with_guests};

const RULES: &str = "/cluster/firewall/rules";
const GROUP: &str = "/cluster/firewall/groups/web";
const SET: &str = "/cluster/firewall/ipset/admins";

/// `rule` blocks that accept these macros.
fn accepting(macros: &[&str]) -> String {
    let block =
        |name| format!("rule {{\ntype = \"in\"\naction = \"ACCEPT\"\nmacro = {name:?}\n}}\n");
    macros.iter().map(block).collect()
}

fn lists(macros: &[&str], entries: &[&str]) -> String {
    let rules = accepting(macros);
    let entry = |name| format!("cidr {{ name = {name:?} }}\n");
    let entries: String = entries.iter().map(entry).collect();
    format!(
        r#"resource "proxmox_virtual_environment_firewall_rules" "it" {{
          {rules}
        }}
        resource "proxmox_virtual_environment_cluster_firewall_security_group" "it" {{
          name = "web"
          {rules}
        }}
        resource "proxmox_virtual_environment_firewall_ipset" "it" {{
          name = "admins"
          {entries}
        }}
        "#
    )
}

fn post(pve: &Sandbox, path: &str, params: Value) {
    pve.api("POST", path, params).unwrap();
}

fn contents(pve: &Sandbox) -> [Value; 3] {
    [(RULES, "macro"), (GROUP, "macro"), (SET, "cidr")]
        .map(|(path, field)| column(&get(pve, path), field))
}

#[test]
fn what_a_failed_create_only_adopted_is_never_destroyed() {
    let pve = sandbox();
    post(&pve, "/cluster/firewall/groups", json!({"group": "web"}));
    post(&pve, "/cluster/firewall/ipset", json!({"name": "admins"}));
    post(&pve, SET, json!({"cidr": "192.0.2.1"}));
    for list in [RULES, GROUP] {
        let ssh = json!({"type": "in", "action": "ACCEPT", "macro": "SSH", "enable": 1});
        post(&pve, list, ssh);
    }
    // These are there too: one fails when it is read back, and the other's refusal is lost.
    pve.api("PUT", "/cluster/options", json!({"mac_prefix": "02:00"}))
        .unwrap();
    let options_read = When::request("GET", "/cluster/options");
    pve.inject(options_read.skip(1), Fault::ServerError);
    pve.inject(When::request("POST", "*/network"), Fault::ResetAfter);
    let others = r#"resource "proxmox_cluster_options" "it" { keyboard = "de" }
        resource "proxmox_network_linux_bridge" "it" {
          node_name = "pve1"
          name      = "vmbr0"
        }"#;
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(
        lists(
            &["Typo", "HTTP", "SSH"],
            &["192.0.2.1", "192.0.2.2", "typo"],
        ) + others,
    );
    assert_eq!(tf.apply_fails().len(), 5);
    assert_eq!(tf.addresses(), [""; 0]);

    tf.config(lists(&["DNS", "HTTP", "SSH"], &["192.0.2.1", "192.0.2.2"]))
        .apply();
    let macros = json!(["DNS", "HTTP", "SSH"]);
    assert_eq!(
        contents(&pve),
        [macros.clone(), macros, json!(["192.0.2.1", "192.0.2.2"])]
    );
    let mut deletes = pve
        .requests()
        .into_iter()
        .filter(|it| it.method == "DELETE");
    // That one discards a staged edit.
    assert!(deletes.all(|sent| sent.path.ends_with("/network")));
    assert_eq!(get(&pve, "/cluster/options")["mac_prefix"], "02:00");
}

#[test]
fn a_create_whose_reply_is_lost_leaves_no_orphan_and_no_twin() {
    let pve = sandbox();
    for list in ["rules", "groups", "ipset", "aliases"] {
        let create = When::request("POST", &format!("/cluster/firewall/{list}"));
        pve.inject(create, Fault::ResetAfter);
    }
    let alias = r#"resource "proxmox_virtual_environment_firewall_alias" "it" {
          name = "office"
          cidr = "192.0.2.0/24"
        }"#;
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(lists(&["HTTP", "SSH"], &["192.0.2.1"]) + alias);
    assert_eq!(tf.apply_fails().len(), 4);
    assert_eq!(tf.addresses().len(), 4);
    tf.apply();
    let macros = json!(["HTTP", "SSH"]);
    assert_eq!(
        contents(&pve),
        [macros.clone(), macros, json!(["192.0.2.1"])]
    );
}

#[test]
fn references_work_and_settle_in_any_case() {
    let pve = with_guests();
    let rules = "/nodes/pve1/qemu/121/firewall/rules";
    post(&pve, "/cluster/firewall/groups", json!({"group": "Web"}));
    post(&pve, "/cluster/firewall/ipset", json!({"name": "Admins"}));
    post(&pve, "/cluster/firewall/ipset", json!({"name": "Lan-all"}));
    let office = json!({"name": "Office", "cidr": "192.0.2.0/24"});
    post(&pve, "/cluster/firewall/aliases", office);
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(
        r#"resource "proxmox_virtual_environment_firewall_ipset" "own" {
          node_name = "pve1"
          vm_id     = 121
          name      = "Own"
          cidr { name = "DC/OFFICE" }
        }
        resource "proxmox_virtual_environment_firewall_rules" "vm" {
          node_name = "pve1"
          vm_id     = 121
          rule { security_group = "WEB" }
          dynamic "rule" {
            for_each = ["+dc/Admins", "+ADMINS", "+Lan-all", "Dc/OFFICE", "+Guest/${proxmox_virtual_environment_firewall_ipset.own.name}"]
            content {
              type   = "in"
              action = "ACCEPT"
              source = rule.value
              dest   = rule.value
            }
          }
        }"#,
    )
    .apply();
    assert_eq!(
        column(&get(&pve, rules), "source"),
        json!([
            null,
            "+dc/admins",
            "+admins",
            "+lan-all",
            "dc/OFFICE",
            "+guest/own"
        ])
    );

    // Proxmox takes this, and then finds no such group.
    pve.api("PUT", &format!("{rules}/0"), json!({"action": "Web"}))
        .unwrap();
    tf.edit("OFFICE", "office").apply_only().does(&[(
        "proxmox_virtual_environment_firewall_rules.vm",
        Action::Update,
    )]);
    assert_eq!(get(&pve, rules)[0]["action"], "web");
}

/// `size` rules, some of which Proxmox respells or annotates, and as many sets, groups and aliases.
const SIZED: &str = r#"
    variable "size" { type = number }
    variable "note" {}
    resource "proxmox_virtual_environment_firewall_alias" "it" {
      count   = var.size
      name    = "alias${count.index}"
      cidr    = "192.0.2.${count.index}"
      comment = var.note
    }
    resource "proxmox_virtual_environment_firewall_ipset" "it" {
      count   = var.size
      name    = "set${count.index}"
      comment = var.note
    }
    resource "proxmox_virtual_environment_cluster_firewall_security_group" "it" {
      count   = var.size
      name    = "group${count.index}"
      comment = var.note
    }
    resource "proxmox_virtual_environment_firewall_rules" "it" {
      dynamic "rule" {
        for_each = proxmox_virtual_environment_firewall_alias.it[*].name
        content {
          type    = "in"
          action  = rule.key % 2 == 0 ? "ACCEPT" : "DROP"
          macro   = "ssh"
          source  = rule.value
          comment = var.note
        }
      }
    }"#;

#[test]
fn no_list_is_read_again_for_each_of_its_items() {
    const SIZE: usize = 15;
    let pve = sandbox();
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(SIZED).var("size", SIZE.to_string());
    tf.var("note", "Офис").apply_only();
    tf.var("note", "Büro").apply_only();
    tf.destroy();
    let requests = pve.requests();
    for list in ["rules", "groups", "ipset", "aliases"] {
        let path = format!("/cluster/firewall/{list}");
        let reads = requests.iter().filter(|sent| sent.is("GET", &path)).count();
        assert!(reads < SIZE / 2 + 3, "{path} was read {reads} times");
    }
}

#[test]
fn an_edit_by_someone_else_between_two_of_ours_stops_the_apply() {
    let pve = sandbox();
    let tf = Scenario::new().with_sandbox(&pve);
    let rules = |macros| {
        let rules = accepting(macros);
        format!("resource \"proxmox_virtual_environment_firewall_rules\" \"it\" {{\n{rules}}}")
    };
    tf.config(rules(&["SSH", "DNS", "HTTP"])).apply_only();
    // It keeps the length of the list, and is not to the rule that is read back.
    pve.inject(When::request("GET", &format!("{RULES}/0")), Fault::Pause);
    let apply = tf.config(rules(&["SSH"])).spawn_apply();
    assert!(pve.wait_for_fault(Duration::from_secs(60)));
    pve.api("PUT", &format!("{RULES}/1"), json!({"macro": "NTP"}))
        .unwrap();
    pve.clear_faults();
    apply.wait().fails().errors().saying("someone else changed");
    assert_eq!(column(&get(&pve, RULES), "macro"), json!(["SSH", "NTP"]));
}

#[test]
fn an_alias_that_goes_meanwhile_changes_the_digest_and_does_not_stop_a_destroy() {
    let pve = sandbox();
    let office = json!({"name": "office", "cidr": "192.0.2.0/24"});
    post(&pve, "/cluster/firewall/aliases", office);
    let rules = accepting(&["SSH"]).replace("macro", "source = \"office\"\nmacro");
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(format!(
        "resource \"proxmox_virtual_environment_firewall_rules\" \"it\" {{\n{rules}}}"
    ))
    .apply_only();
    pve.inject(When::request("DELETE", "*"), Fault::Pause);
    let destroy = tf.spawn(&["destroy", "-auto-approve"]);
    assert!(pve.wait_for_fault(Duration::from_secs(60)));
    pve.api("DELETE", "/cluster/firewall/aliases/office", Value::Null)
        .unwrap();
    pve.clear_faults();
    destroy.wait().succeeds();
    assert_eq!(get(&pve, RULES), json!([]));
}
