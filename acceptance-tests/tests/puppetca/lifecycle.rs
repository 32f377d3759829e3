//! From a request to a revocation, and through a rebuild.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use acceptance_tests::{Action, Consul, Plan, Running, Scenario, programs, sandbox, wait_until};
use serde_json::{Value, json};

use crate::ca::{Attributes, Ca, variable};
use crate::{WEB, repository_file, resource, start};

fn has_begun(apply: &Running, address: &str) -> bool {
    apply.stdout().contains(&format!("{address}: Creating..."))
}

#[test]
fn the_guides_configuration_signs_a_request_and_its_destroy_revokes() {
    let (ca, tf) = (Ca::start(), Scenario::new());
    let (login, name) = (ca.login(&tf, "terraform"), ca.name("web1"));
    // As an editor on Windows, or a heredoc, leaves them.
    let saved = |pem: &str| format!("\u{feff}{}", pem.replace('\n', "\r\n  "));
    tf.write("certs/ca.pem", saved(&ca.authority));
    tf.write("certs/terraform.pem", saved(&login.cert));
    tf.write("private_keys/terraform.pem", saved(&login.key));
    for variable in ["URL", "CA", "CERT", "KEY"] {
        tf.env(&format!("PUPPETCA_{variable}"), "overridden");
    }
    let guide = repository_file("docs/guides/puppet-ca.md");
    let hcl = guide.split("```").nth(1).unwrap()["terraform".len()..]
        .replace("https://puppet.example.com:8140", &ca.url)
        .replace("web1.example.com", &format!(" {} ", name.to_uppercase()));
    let (uuid, password) = (Some("AB-12"), None);
    ca.request(&tf, &name, Attributes { uuid, password });
    tf.var("machine_uuid", "ab-12").config(hcl).apply();
    let certificate = ca.certificate(&name).unwrap();
    assert_eq!(tf.resource(WEB)["cert"], certificate);
    assert!(!ca.has_revoked(&certificate));

    assert!(!tf.destroy().warnings.mention("revoked"));
    assert!(ca.has_revoked(&certificate) && ca.certificate(&name).is_none());
}

#[test]
fn without_sign_it_waits_for_somebody_else_to_sign() {
    let (ca, tf) = start();
    let name = ca.name("web1");
    ca.request(&tf, &name, Attributes::default());
    tf.config(
        resource("web", &name, "timeout = \"0s\"")
            + &resource("db", &ca.name("db1"), "timeout = \"300ms\"\nsign = true"),
    );
    let errors = tf.apply_fails();
    errors.about(WEB).says("nobody signed it");
    errors.saying("No request for db1");
    assert!(tf.addresses().is_empty());

    let apply = tf.config(resource("web", &name, "")).spawn_apply();
    wait_until("it waits", || has_begun(&apply, WEB));
    let certificate = ca.sign(&name);
    apply.wait().succeeds();
    assert_eq!(tf.resource(WEB)["cert"], certificate);
}

#[test]
fn a_revoked_certificate_warns_and_a_deleted_one_is_made_anew() {
    let (ca, tf) = start();
    let name = ca.name("web1");
    ca.request(&tf, &name, Attributes::default());
    tf.config(resource("web", &name, "sign = true"))
        .apply_only();
    ca.revoke(&name);
    tf.assert_settled().warnings.saying("is revoked");
    ca.delete(&name);
    tf.plan().does(&[(WEB, Action::Create)]);

    // A request in the certificate's place cannot be revoked, and is no reason to fail.
    ca.request(&tf, &name, Attributes::default());
    tf.run(&["destroy", "-auto-approve", "-refresh=false"])
        .succeeds();
    assert!(!ca.is_pending(&name));
}

#[test]
fn the_hand_off_example_rebuilds_a_host_with_a_new_certificate_and_its_classes() {
    const VM: &str = "module.host.proxmox_virtual_environment_vm.web";
    let ((ca, tf), cluster, consul) = (start(), sandbox(), Consul::start());
    let template = json!({ "vmid": 9000, "scsi0": "local-lvm:1", "ide2": "local-lvm:cloudinit", "net0": "virtio,bridge=vmbr0" });
    cluster.api("POST", "/nodes/pve1/qemu", template).unwrap();
    (cluster.api("POST", "/nodes/pve1/qemu/9000/template", json!({}))).unwrap();
    let tf = tf.with_sandbox(&cluster).with_consul(&consul);
    for file in "main variables outputs puppet-ca/main puppet-ca/variables".split(' ') {
        let hcl = repository_file(&format!("examples/handoff/{file}.tf"));
        tf.write(&format!("{file}.tf"), hcl);
    }
    tf.var("template_id", "9000")
        .var("address", "127.0.0.10/24")
        .var("db_password", "hidden")
        .var("domain", &ca.domain);
    tf.run(&["-chdir=puppet-ca", "get"]).succeeds();
    let name = ca.name("web1");

    let build = |more: &[&str]| {
        let arguments = ["-chdir=puppet-ca", "apply", "-auto-approve", "-json"];
        let mut apply = tf.spawn(&[&arguments, more].concat());
        wait_until("the host is up", || {
            has_begun(&apply, WEB) || apply.has_ended()
        });
        assert!(!apply.has_ended(), "{}", apply.wait());
        let node = tf.tool(&["enc", &name]).succeeds();
        assert!(node.stdout.contains("handoff"), "{node}");
        let id = node.json()["parameters"]["vm_id"].clone();
        let path = format!("/nodes/pve1/qemu/{}/config", id.as_str().unwrap());
        let config = cluster.api("GET", &path, Value::Null).unwrap();
        let mut smbios = config["smbios1"].as_str().unwrap().split(',');
        let (uuid, password) = (smbios.find_map(|it| it.strip_prefix("uuid=")), None);
        ca.request(&tf, &name, Attributes { uuid, password });
        let applied = Plan::of(&apply.wait().succeeds());
        if let Some(enc) = variable("ENC") {
            let mac = config["net0"].as_str().unwrap().split(['=', ',']).nth(1);
            let settings = run_agent(&ca, &tf, &consul, &enc);
            assert!(settings.contains(mac.unwrap()), "{settings}");
        }
        (applied, ca.certificate(&name).unwrap())
    };
    let (_, first) = build(&[]);
    let (applied, second) = build(&[&format!("-replace={VM}")]);
    assert_eq!(applied.action(WEB), Some(Action::Replace));
    assert!(ca.has_revoked(&first) && !ca.has_revoked(&second));
}

/// The real agent gets its catalog from the real server, which runs `enc`. Returns what the class wrote.
fn run_agent(ca: &Ca, tf: &Scenario, consul: &Consul, enc: &str) -> String {
    let script = format!(
        "#!/bin/sh\nCONSUL_HTTP_ADDR={} CONSUL_HTTP_TOKEN={} exec {:?} enc \"$@\"\n",
        consul.address(),
        consul.token(),
        programs::provider()
    );
    fs::write(enc, script).unwrap();
    fs::set_permissions(enc, PermissionsExt::from_mode(0o700)).unwrap();
    let settings = tf.write("handoff.conf", "");
    let key = "inventory/groups/all/vars/settings_file";
    consul.set_key(key, settings.to_str().unwrap());
    let once = ["agent", "--onetime", "--no-daemonize", "--verbose"];
    ca.puppet(tf, &ca.name("web1"), &once);
    tf.read("handoff.conf")
}

#[test]
fn another_machines_certificate_under_the_name_is_neither_adopted_nor_revoked() {
    let (ca, tf) = start();
    let name = ca.name("web1");
    ca.request(&tf, &name, Attributes::default());
    tf.config(resource("web", &name, "sign = true\nusedby = \"AB\""))
        .apply_only();
    tf.edit("\"AB\"", "\"ab\\n\"").assert_settled();
    ca.delete(&name);
    tf.plan().warnings.saying("deleted, but not revoked");
    let anothers = ca.enrol(&tf, &name);
    tf.assert_settled().warnings.saying("another key");
    tf.destroy();
    assert!(ca.certificate(&name) == Some(anothers.clone()) && !ca.has_revoked(&anothers));
}

#[test]
fn a_signing_that_the_ca_never_confirmed_leaves_nothing_to_revoke() {
    let (ca, tf) = (Ca::stand_in(), Scenario::new());
    ca.login(&tf, "terraform");
    ca.request(&tf, "web1", Attributes::default());
    ca.state().unwrap().on_signing = |_, _| Some((503, String::new()));
    tf.config(resource("web", "web1", "sign = true\ntimeout = \"0s\""))
        .apply_fails();
    assert!(tf.addresses().is_empty());
}
