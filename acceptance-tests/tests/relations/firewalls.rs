//! A firewall loses no rule that the plan did not see, and not its last way in unwarned.

use crate::*;

const FIREWALL: &str = r#"
resource "proxmox_virtual_environment_cluster_firewall" "it" { enabled = true }
resource "proxmox_virtual_environment_firewall_rules" "it" {
  rule {
    type   = "in"
    action = "ACCEPT"
    proto  = "tcp"
    dport  = "22"
  }
}
resource "proxmox_virtual_environment_cluster_firewall_security_group" "it" {
  name = "web"
  rule {
    type   = "in"
    action = "ACCEPT"
    proto  = "tcp"
    dport  = "22"
  }
}
resource "proxmox_virtual_environment_firewall_ipset" "it" {
  name = "admins"
  cidr { name = "192.0.2.22" }
}"#;

#[test]
fn a_saved_plan_deletes_nothing_that_was_added_since() {
    let (pve, tf) = start();
    tf.config(FIREWALL).apply();
    tf.edit("22", "23").plan();
    let rule = json!({"type": "in", "action": "ACCEPT", "macro": "HTTPS", "enable": 1});
    call(&pve, "POST /cluster/firewall/rules", rule.clone());
    call(&pve, "POST /cluster/firewall/groups/web", rule);
    call(
        &pve,
        "POST /cluster/firewall/ipset/admins",
        json!({"cidr": "192.0.2.9"}),
    );
    let run = harmless(&pve, || tf.run(&["apply", "-json", "last.tfplan"]).fails());
    for owner in [
        "The firewall of cluster",
        "Security group web",
        "IP set admins",
    ] {
        run.errors()
            .saying(&format!("{owner} has changed since the plan"));
    }
    tf.apply();
    assert_eq!(rows(&pve, "/cluster/firewall/rules", "dport"), ["23"]);
}

#[test]
fn a_destroy_says_that_the_policy_outlasts_the_rules() {
    let (_pve, tf) = start();
    tf.config(FIREWALL).apply();
    let warnings = tf.destroy().warnings;
    warnings.saying("stays on, with input policy DROP");
    warnings
        .saying("loses its last allow rule")
        .says("--enable 0");

    tf.edit("enabled = true", "enabled = false").apply();
    assert!(tf.destroy().warnings.is_empty());
}
