//! A list of rules: drift, order, and other people's rules.

use std::time::Duration;

use acceptance_tests::{Action, Scenario};
use pve_sandbox::{Fault, Sandbox, When};
use serde_json::{Value, json};

use crate::{column, get, with_guests, writes};

const ADDRESS: &str = "proxmox_virtual_environment_firewall_rules.vm";
const RULES: &str = "/nodes/pve1/qemu/121/firewall/rules";

fn accepting(ports: &[u16]) -> String {
    format!(
        r#"resource "proxmox_virtual_environment_firewall_rules" "vm" {{
          node_name = "pve1"
          vm_id     = 121
          dynamic "rule" {{
            for_each = {ports:?}
            content {{
              type   = "in"
              action = "ACCEPT"
              proto  = "tcp"
              dport  = rule.value
            }}
          }}
        }}"#
    )
}

/// The ports of the rules that are in force, in order.
fn open_ports(pve: &Sandbox) -> Vec<u16> {
    let rules = get(pve, RULES);
    let enabled = rules
        .as_array()
        .unwrap()
        .iter()
        .filter(|rule| rule["enable"] == 1);
    enabled
        .map(|rule| rule["dport"].as_str().unwrap().parse().unwrap())
        .collect()
}

fn add_by_hand(pve: &Sandbox, port: &str) {
    pve.api(
        "POST",
        RULES,
        json!({"type": "in", "action": "ACCEPT", "proto": "tcp", "dport": port, "enable": 1}),
    )
    .unwrap();
}

#[test]
fn a_rule_deleted_by_hand_shows_and_returns_and_a_reordering_is_one_move() {
    let pve = with_guests();
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(accepting(&[80, 443])).apply_only();
    pve.api("DELETE", &format!("{RULES}/0"), Value::Null)
        .unwrap();
    pve.clear_requests();
    tf.apply().does(&[(ADDRESS, Action::Update)]);
    assert_eq!(column(&get(&pve, RULES), "dport"), json!(["80", "443"]));
    assert_eq!(writes(&pve), [format!("POST {RULES}")]);

    tf.config(accepting(&[80, 22, 443, 8080])).apply_only();
    pve.clear_requests();
    tf.config(accepting(&[22, 443, 8080, 80])).apply();
    assert_eq!(open_ports(&pve), [22, 443, 8080, 80]);
    assert_eq!(writes(&pve), [format!("PUT {RULES}/0")]);
    assert_eq!(
        column(&tf.resource(ADDRESS)["rule"], "pos"),
        json!([0, 1, 2, 3])
    );
}

#[test]
fn an_apply_that_is_cut_short_keeps_the_rules_that_stay_and_the_next_finishes() {
    let pve = with_guests();
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(accepting(&[1, 22, 443])).apply_only();
    tf.config(accepting(&[22, 80, 443]));
    pve.inject(When::request("POST", RULES), Fault::ResetAfter);
    tf.apply_fails();
    assert_eq!(open_ports(&pve), [1, 22, 443]);

    // A rule that someone adds meanwhile shifts every position.
    pve.clear_faults();
    pve.inject(When::request("DELETE", &format!("{RULES}/*")), Fault::Pause);
    let apply = tf.spawn_apply();
    assert!(pve.wait_for_fault(Duration::from_secs(60)));
    add_by_hand(&pve, "9");
    pve.clear_faults();
    apply
        .wait()
        .fails()
        .errors()
        .saying("modified configuration");
    assert_eq!(open_ports(&pve), [9, 1, 22, 80, 443]);

    tf.apply();
    assert_eq!(
        column(&get(&pve, RULES), "dport"),
        json!(["22", "80", "443"])
    );
}

#[test]
fn a_create_removes_no_rule_that_was_there() {
    let pve = with_guests();
    add_by_hand(&pve, "22");
    let tf = Scenario::new().with_sandbox(&pve);
    let run = tf
        .config(accepting(&[80]))
        .run(&["apply", "-auto-approve", "-json"])
        .fails();
    for diagnostics in [run.warnings(), run.errors()] {
        diagnostics.saying("terraform import <address> vm/pve1/121");
    }
    assert!(writes(&pve).is_empty() && tf.addresses().is_empty());

    tf.config(accepting(&[80, 22])).apply();
    assert_eq!(open_ports(&pve), [80, 22]);
}
