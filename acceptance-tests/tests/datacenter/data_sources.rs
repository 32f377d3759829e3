//! What the data sources do when the cluster hides something. `peer` compares their values with bpg's.

use acceptance_tests::Scenario;
use serde_json::json;

use crate::{add_vm, column, with_guests};

#[test]
fn guests_on_a_dead_node_stay_listed_and_a_moved_guest_is_found() {
    let pve = with_guests();
    add_vm(&pve, "pve3", json!({"vmid": 110, "tags": "a"}));
    pve.move_guest(121, "pve2");
    pve.set_online("pve3", false);
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(
        r#"
        data "proxmox_virtual_environment_vms" "tagged" { tags = [" A "] }
        data "proxmox_virtual_environment_nodes" "all" {}
        data "proxmox_virtual_environment_vm" "web" {
          node_name = "pve1"
          vm_id     = 121
          status    = "paused"
        }"#,
    );
    let warnings = tf.apply_only().warnings;
    warnings.saying("Node pve3 does not answer");
    warnings.saying("Guest 121 is on pve2").at("node_name");
    assert_eq!(
        column(
            &tf.resource("data.proxmox_virtual_environment_vms.tagged")["vms"],
            "vm_id"
        ),
        json!([121, 110])
    );
    assert_eq!(
        tf.resource("data.proxmox_virtual_environment_nodes.all")["online"],
        json!([true, true, false])
    );
    assert_eq!(
        tf.resource("data.proxmox_virtual_environment_vm.web")["status"],
        "stopped"
    );
}

#[test]
fn a_filtered_list_warns_and_what_cannot_be_read_is_an_error() {
    let pve = with_guests();
    let account = pve.account("blind", &["Sys.Audit"]);
    let tf = Scenario::new().with_proxmox(&pve.endpoint(), &account.token);
    tf.config(
        r#"
        data "proxmox_virtual_environment_vms" "all" {}
        data "proxmox_virtual_environment_pools" "all" {}
        data "proxmox_datastores" "all" { node_name = "pve1" }
        data "proxmox_virtual_environment_pool" "absent" { pool_id = "absent" }
        data "proxmox_virtual_environment_container" "dns" {
          node_name = "pve2"
          vm_id     = 200
        }
        data "proxmox_virtual_environment_containers" "bad" {
          filter {
            name   = "name"
            regex  = true
            values = ["("]
          }
        }"#,
    );
    let run = tf.run(&["plan", "-json"]).fails();
    for privilege in ["VM.Audit", "Pool.Audit", "Datastore.Audit"] {
        run.warnings()
            .saying(&format!("-privs \"{privilege}\" -append"));
    }
    let errors = run.errors();
    errors
        .about("data.proxmox_virtual_environment_pool.absent")
        .says("does not exist");
    errors
        .about("data.proxmox_virtual_environment_container.dns")
        .says("VM.Audit");
    errors.saying("Invalid regular expression").at("values");
}
