//! What a user of camptocamp/puppetca brings along: states, import ids and a source address.

use acceptance_tests::{Action, Cli, Scenario};
use serde_json::json;

use crate::ca::Ca;
use crate::{WEB, resource, start};

#[test]
fn states_of_both_versions_plan_nothing_under_the_peers_address() {
    let (ca, tf) = (Ca::start(), Scenario::new().without_overrides());
    ca.login(&tf, "terraform");
    let name = ca.name("web1");
    let cert = ca.enrol(&tf, &name);
    let host = match tf.cli() {
        Cli::Terraform => "registry.terraform.io",
        Cli::Tofu => "registry.opentofu.org",
    };
    let stored = |label: &str, version: u8| {
        let mut attributes =
            json!({"name": name, "usedby": "100", "env": null, "sign": true, "cert": cert});
        if version == 0 {
            attributes["id"] = json!(name);
        }
        json!({
            "mode": "managed", "type": "puppetca_certificate", "name": label,
            "provider": format!("provider[\"{host}/camptocamp/puppetca\"]"),
            "instances": [{"schema_version": version, "attributes": attributes}],
        })
    };
    let resources = [stored("old", 0), stored("web", 1)];
    tf.set_state(&json!({"version": 4, "terraform_version": "1.5.0", "serial": 1, "lineage": "peer", "resources": resources}));
    let source = r#"puppetca = { source = "camptocamp/puppetca", version = "2.0.0" }"#;
    let arguments = "usedby = \"100\"\nsign = true";
    tf.config(
        format!("terraform {{\nrequired_providers {{\n{source}\n}}\n}}\n")
            + &resource("old", &name, arguments)
            + &resource("web", &name, arguments),
    );
    tf.tool(&["install", "--as", "camptocamp/puppetca"])
        .succeeds();
    tf.init();
    let cli = tf.cli().path();
    let switch = tf.tool(&["switch", "--cli", cli.to_str().unwrap()]);
    let said = switch.succeeds().stdout;
    assert!(said.contains("Switched from camptocamp/puppetca"), "{said}");
    tf.assert_settled();
}

#[test]
fn an_import_keeps_the_certificate_until_usedby_changes() {
    let (ca, tf) = start();
    let name = ca.name("web1");
    let certificate = ca.enrol(&tf, &name);
    let import = |label: &str, by: String| {
        format!("import {{\nto = puppetca_certificate.{label}\n{by}\n}}\n")
    };
    tf.config(
        resource("web", &name, "usedby = \"first\"\nsign = true")
            + &import("web", format!("id = {:?}", name.to_uppercase()))
            + &resource("env", &name, "env = \"production\"")
            + &import("env", format!("id = \"{name},production\""))
            + &resource("identity", &name, "")
            + &import("identity", format!("identity = {{ name = {name:?} }}")),
    );
    tf.apply().does(&[
        ("puppetca_certificate.env", Action::Import),
        ("puppetca_certificate.identity", Action::Import),
        (WEB, Action::Update),
    ]);
    assert_eq!(tf.resource(WEB)["cert"], certificate);
    let plan = tf.edit("first", "second").plan();
    plan.does(&[(WEB, Action::Replace)]);
}
