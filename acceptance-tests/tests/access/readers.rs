//! Logins that see little, or change nothing.

use acceptance_tests::{Action, FileServer, Scenario, Sshd, sandbox};
use pve_sandbox::Version;
use serde_json::{Value, json};

use crate::{PVE9, assert_no_write, call, cluster};

const VM: &str = "proxmox_virtual_environment_vm.web";
const WEB: &str = r#"resource "proxmox_virtual_environment_vm" "web" {
  node_name = "pve1"
  vm_id     = 300
  started   = false
  disk { interface = "scsi0" }
}
"#;
const SNIPPET: &str = r#"resource "proxmox_virtual_environment_file" "note" {
  node_name    = "pve1"
  datastore_id = "local"
  source_raw {
    file_name = "note.yaml"
    data      = "first"
  }
}
"#;

#[test]
fn an_auditor_plans_what_only_another_login_can_apply() {
    let (pve, site, sshd) = (cluster(Version::Pve9), FileServer::start(), Sshd::start());
    let auditor = pve.account("auditor", &[]).token;
    let grant = json!({"path": "/", "users": "auditor@pve", "roles": "PVEAuditor"});
    call(&pve, "PUT", "/access/acl", grant);
    let tf = Scenario::new().with_sandbox(&pve);
    let ssh = sshd.provider_block(&["pve1"]);
    tf.write("access.tf", PVE9);
    tf.config(format!(
        r#"{ssh}{WEB}{SNIPPET}
        resource "proxmox_storage_nfs" "nas" {{
          id     = "nas"
          server = "nas.example.com"
          export = "/export"
        }}
        resource "proxmox_download_file" "image" {{
          node_name    = "pve1"
          datastore_id = "local"
          content_type = "iso"
          url          = "{}"
        }}"#,
        site.put("v1.iso", "one")
    ));
    tf.apply_only();
    site.put("v2.iso", "two");

    tf.env("PROXMOX_VE_API_TOKEN", &auditor);
    tf.assert_settled().warnings.saying("nas was not refreshed");
    tf.edit("vm_id     = 300", "vm_id = 301\nkvm_arguments = \"-S\"")
        .edit("\"first\"", "\"second\"")
        .edit("v1.iso", "v2.iso");
    pve.clear_requests();

    // The job that plans a pull request has no SSH key either.
    let with_ssh = tf.read("main.tf");
    let plan = tf.edit(&ssh, "").plan();
    assert_eq!(plan.action(VM), Some(Action::Replace));
    plan.warnings.saying("does not log in over SSH");
    plan.warnings.saying("v1.iso was not tried");

    // An apply is refused, although SSH would let it write.
    tf.config(with_ssh);
    let errors = tf.apply_fails();
    errors.saying("lacks Datastore.Allocate on /storage/local");
    tf.plan();
    let note = pve.storage_path("local").join("snippets/note.yaml");
    assert_no_write(&pve);
    tf.run(&["apply", "-json", "last.tfplan"]).fails();
    assert_eq!(std::fs::read(&note).unwrap(), b"first");
    assert_eq!(pve.vmids(), [100, 101, 300]);

    // What it planned, another login applies.
    tf.edit("kvm_arguments = \"-S\"", "").plan();
    tf.env("PROXMOX_VE_API_TOKEN", pve.token());
    tf.apply_saved_plan();
    assert_eq!(std::fs::read(&note).unwrap(), b"second");
    assert_eq!(pve.vmids(), [100, 101, 301]);
}

#[test]
fn only_the_lacks_of_a_login_that_writes_nowhere_are_excused() {
    let pve = sandbox();
    let token = pve.account("ci", &["VM.Audit", "Datastore.Audit"]).token;
    let tf = Scenario::new().with_proxmox(&pve.endpoint(), &token);
    tf.config(WEB)
        .edit("started ", "kvm_arguments = \"-S\"\nstarted");
    (tf.plan().warnings.only())
        .says("can plan, but not apply")
        .says("VM.Allocate on /vms/300")
        .says("root@pam");
    tf.config(WEB.replace("pve1", "pve9"));
    tf.plan_fails().only().says("no node \"pve9\"");

    let grant = json!({"path": "/pool/lab", "users": "ci@pve", "roles": "PVEVMUser"});
    call(&pve, "PUT", "/access/acl", grant);
    tf.config(WEB).plan_fails().saying("lacks VM.Allocate");
    tf.env("PROXMOX_VE_API_TOKEN", pve.account("bare", &[]).token);
    tf.plan_fails().saying("lacks VM.Allocate");
}

#[test]
fn a_login_that_may_not_ask_about_quorum_does_not_assume_it() {
    let pve = sandbox();
    let token = pve.account_without("ci", &["Sys.Audit"]).token;
    let tf = Scenario::new().with_proxmox(&pve.endpoint(), &token);
    tf.config(WEB).apply_only();
    call(&pve, "DELETE", "/nodes/pve1/qemu/300", Value::Null);
    pve.set_quorum(false);
    (tf.plan_fails().only())
        .says("1 of 3 nodes")
        .says("-privs \"Sys.Audit\" -append");
    pve.set_quorum(true);
    pve.set_online("pve3", false);
    tf.plan().does(&[(VM, Action::Create)]);
}
