//! What one resource needs, and another of the same run provides.

use acceptance_tests::{FileServer, Scenario, sandbox};
use pve_sandbox::Sandbox;
use serde_json::json;

use crate::{call, grants};

/// A token that has rights on the pool `team`, and no guest outside it.
fn pool_only(pve: &Sandbox, more_paths: &[&str]) -> String {
    call(pve, "POST", "/pools", json!({"poolid": "team"}));
    let token = pve.account("team", &[]).token;
    for path in [&["/pool/team", "/sdn"], more_paths].concat() {
        let grant = json!({"path": path, "users": "team@pve", "roles": "Administrator"});
        call(pve, "PUT", "/access/acl", grant);
    }
    token
}

#[test]
fn rights_on_a_pool_reach_the_guests_that_the_run_makes_in_it() {
    let pve = sandbox();
    let cache = pve.storage_path("local").join("template/cache");
    std::fs::create_dir_all(&cache).unwrap();
    std::fs::write(cache.join("debian.tar.zst"), "archive").unwrap();
    pve.account("dev", &[]);
    let tf = Scenario::new().with_proxmox(&pve.endpoint(), &pool_only(&pve, &["/storage"]));
    tf.config(
        r#"resource "proxmox_virtual_environment_container" "base" {
          node_name    = "pve1"
          vm_id        = 200
          pool_id      = "team"
          template     = true
          unprivileged = true
          disk { datastore_id = "local-lvm" }
          operating_system { template_file_id = "local:vztmpl/debian.tar.zst" }
        }
        resource "proxmox_virtual_environment_container" "copy" {
          node_name = "pve1"
          vm_id     = 201
          pool_id   = "team"
          clone { vm_id = proxmox_virtual_environment_container.base.vm_id }
        }
        resource "proxmox_virtual_environment_vm" "base" {
          node_name = "pve1"
          vm_id     = 100
          pool_id   = "team"
          template  = true
        }
        resource "proxmox_virtual_environment_vm" "copy" {
          node_name = "pve1"
          vm_id     = 101
          pool_id   = "team"
          clone { vm_id = proxmox_virtual_environment_vm.base.vm_id }
        }
        resource "proxmox_acl" "dev" {
          for_each = {
            vm = proxmox_virtual_environment_vm.copy.vm_id
            ct = proxmox_virtual_environment_container.copy.vm_id
          }
          path    = "/vms/${each.value}"
          user_id = "dev@pve"
          role_id = "PVEVMUser"
        }"#,
    );
    tf.edit("${each.value}", "9${each.value}");
    (tf.plan_fails().saying("on /vms/9101")).says("lacks Permissions.Modify");
    tf.edit("9${each.value}", "${each.value}").apply();
    assert_eq!(pve.vmids(), [100, 101, 200, 201]);
    assert_eq!(
        grants(&pve, "dev@pve")[1..],
        ["/vms/101 PVEVMUser 1", "/vms/201 PVEVMUser 1"]
    );
    tf.destroy();
}

#[test]
fn a_storage_that_the_run_defines_takes_what_its_resource_says() {
    let (pve, site) = (sandbox(), FileServer::start());
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(format!(
        r#"provider "proxmox" {{
          alias     = "team"
          api_token = "{}"
        }}
        resource "proxmox_storage_nfs" "nas" {{
          id      = "nas"
          server  = "nas.example.com"
          export  = "/export"
          content = ["backup"]
          nodes   = ["pve1"]
        }}
        resource "proxmox_pool_membership" "nas" {{
          pool_id    = "team"
          storage_id = proxmox_storage_nfs.nas.id
        }}
        resource "proxmox_virtual_environment_vm" "web" {{
          provider  = proxmox.team
          node_name = "pve1"
          pool_id   = "team"
          started   = false
          disk {{
            interface    = "scsi0"
            datastore_id = proxmox_pool_membership.nas.storage_id
          }}
        }}
        "#,
        pool_only(&pve, &[]),
    ));
    (tf.plan_fails().only())
        .says("without \"images\" in `content`")
        .says("plan_checks = false");
    tf.edit("\"backup\"", "\"images\"").apply();
    assert!(pve.guest_config(100)["scsi0"].starts_with("nas:"));

    let download = format!(
        r#"resource "proxmox_download_file" "image" {{
          node_name    = "pve1"
          datastore_id = proxmox_storage_nfs.nas.id
          content_type = "iso"
          url          = "{}"
        }}"#,
        site.put("a.iso", "one")
    );
    tf.write("image.tf", &download);
    (tf.plan_fails().only())
        .says("pvesm set nas --content images,iso")
        .says("plan_checks = false");
    tf.edit("\"images\"", "\"images\", \"iso\"");
    tf.write("image.tf", download.replace("pve1", "pve2"));
    tf.plan_fails().only().says("without \"pve2\" in `nodes`");
    tf.write("image.tf", download);
    assert!(tf.apply().warnings.is_empty());
    assert_eq!(tf.resource("proxmox_download_file.image")["size"], 3);
}
