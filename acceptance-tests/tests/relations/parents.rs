//! Users, groups, roles, tokens, pools and storages take their grants and members along, and give them back.

use crate::*;

const ACCESS: &str = r#"
resource "proxmox_virtual_environment_role" "it" {
  role_id    = "Look"
  privileges = ["VM.Audit"]
}
resource "proxmox_virtual_environment_group" "it" { group_id = "ops" }
resource "proxmox_virtual_environment_pool" "it" { pool_id = "lab" }
resource "proxmox_virtual_environment_user" "it" {
  user_id = "ci@pve"
  groups  = [proxmox_virtual_environment_group.it.group_id]
  acl {
    path    = "/pool/${proxmox_virtual_environment_pool.it.pool_id}"
    role_id = proxmox_virtual_environment_role.it.role_id
  }
}
resource "proxmox_user_token" "it" {
  user_id    = proxmox_virtual_environment_user.it.user_id
  token_name = "deploy"
}
resource "proxmox_acl" "token" {
  path     = "/vms"
  token_id = "${proxmox_user_token.it.user_id}!${proxmox_user_token.it.token_name}"
  role_id  = proxmox_virtual_environment_role.it.role_id
}
resource "proxmox_storage_nfs" "it" {
  id     = "nas"
  server = "192.0.2.7"
  export = "/export"
}
resource "proxmox_virtual_environment_pool" "disks" { pool_id = "disks" }
resource "proxmox_pool_membership" "it" {
  pool_id    = proxmox_virtual_environment_pool.disks.pool_id
  storage_id = proxmox_storage_nfs.it.id
}"#;

#[test]
fn grants_and_members_outlast_the_replacement_of_each_parent() {
    let (pve, tf) = start();
    tf.config(ACCESS).apply();
    for grant in [
        json!({"path": "/storage/nas", "groups": "ops", "roles": "Look", "propagate": 0}),
        json!({"path": "/nodes", "tokens": "ci@pve!deploy", "roles": "PVEAuditor"}),
    ] {
        call(&pve, "PUT /access/acl", grant);
    }
    call(&pve, "PUT /access/users/dev@pve", json!({"groups": "ops"}));
    let links = || {
        [
            rows(&pve, "/access/acl", "path ugid roleid propagate"),
            rows(&pve, "/access/groups", "users"),
        ]
    };
    let before = links();
    let long =
        ["role", "group", "pool", "user"].map(|it| format!("proxmox_virtual_environment_{it}.it"));
    let mut parents = Vec::from_iter(long.iter().map(String::as_str));
    parents.extend(["proxmox_user_token.it", "proxmox_storage_nfs.it"]);
    for replaced in parents.chunks(1).chain([&parents[..]]) {
        assert!(!replace(&tf, replaced).mention("came back"), "{replaced:?}");
        assert_eq!(links(), before, "{replaced:?}");
    }
}

#[test]
fn a_token_that_no_resource_makes_again_is_named() {
    let (pve, tf) = start();
    tf.config(ACCESS).apply();
    let secret = || tf.resource("proxmox_user_token.it")["value"].clone();
    let old = secret();
    call(&pve, "POST /access/users/ci@pve/token/by-hand", json!({}));
    let warnings = replace(&tf, &["proxmox_virtual_environment_user.it"]);
    warnings.saying("came back").says("ci@pve!by-hand");
    assert!(!warnings.mention("ci@pve!deploy"));
    assert!(secret().is_string() && secret() != old);
}

#[test]
fn a_grant_outlasts_a_group_that_comes_back_while_its_guest_is_being_listed() {
    use pve_sandbox::{Fault, When};

    let (pve, tf) = start();
    let group = "resource \"proxmox_virtual_environment_group\" \"it\" { group_id = \"ops\" }\n";
    tf.config(vm("it", "vm_id = 101") + group).apply_only();
    let grant = json!({"path": "/vms/101", "groups": "ops", "roles": "PVEAuditor"});
    call(&pve, "PUT /access/acl", grant);
    let before = rows(&pve, "/access/acl", "path ugid roleid");
    let replaced =
        ["group", "vm"].map(|it| format!("-replace=proxmox_virtual_environment_{it}.it"));
    tf.run(&["plan", "-out=last.tfplan", &replaced[0], &replaced[1]])
        .succeeds();
    // The group goes, the guest lists its grants, the group is back, and the guest ends its lists.
    for (method, path, milliseconds) in [
        ("GET", "*/101/snapshot", 800),
        ("POST", "/access/groups", 1600),
        ("GET", "/cluster/backup", 1600),
    ] {
        let delay = std::time::Duration::from_millis(milliseconds);
        pve.inject(When::request(method, path), Fault::Delay(delay));
    }
    tf.apply_saved_plan();
    assert_eq!(rows(&pve, "/access/acl", "path ugid roleid"), before);
}
