//! Identities, and `terraform query`.

use acceptance_tests::{Action, Cli, Consul, Scenario};

const CONFIG: &str = r#"
resource "consul_acl_policy" "it" {
  name  = "reader"
  rules = "key_prefix \"\" { policy = \"read\" }"
}
resource "consul_acl_role" "it" { name = "readers" }
resource "consul_acl_token" "it" {
  description = "ours"
  lifecycle { ignore_changes = [policies, roles] }
}
resource "consul_acl_token_policy_attachment" "it" {
  token_id = consul_acl_token.it.id
  policy   = consul_acl_policy.it.name
}
resource "consul_keys" "it" {
  key {
    path  = "a,b"
    value = "1"
  }
}
resource "consul_key_prefix" "it" {
  path_prefix = "app/"
  subkeys     = { a = "1" }
}
resource "consul_node" "it" {
  name    = "web"
  address = "192.0.2.1"
}
resource "consul_service" "it" {
  name = "http"
  node = consul_node.it.name
}
"#;

#[test]
fn each_type_imports_by_its_stored_identity_and_is_listed_if_it_can_be() {
    let consul = Consul::start();
    let tf = Scenario::on(Cli::Terraform).with_consul(&consul);
    tf.config(format!("provider \"consul\" {{}}\n{CONFIG}"));
    tf.apply();
    let before = tf.state();
    let import = |resource: &serde_json::Value| {
        let (kind, identity) = (
            resource["type"].as_str().unwrap(),
            &resource["instances"][0]["identity"],
        );
        assert!(identity.is_object(), "{kind}");
        format!("import {{\nto = {kind}.it\nidentity = {identity}\n}}\n")
    };
    tf.write(
        "imports.tf",
        String::from_iter(before["resources"].as_array().unwrap().iter().map(import)),
    );
    tf.forget_all();
    let plan = tf.apply();
    assert!(
        plan.actions.values().all(|it| *it == Action::Import),
        "{plan:?}"
    );

    let list = |kind| format!("list \"consul_{kind}\" \"all\" {{ provider = consul }}\n");
    tf.write(
        "all.tfquery.hcl",
        ["acl_policy", "acl_role", "acl_token", "node", "service"]
            .map(list)
            .concat(),
    );
    let found = tf
        .run(&["query", "-json"])
        .succeeds()
        .messages("list_resource_found");
    for name in ["reader", "readers", "ours", "web", "web/http"] {
        assert!(
            found
                .iter()
                .any(|it| it["list_resource_found"]["display_name"] == name),
            "{name}"
        );
    }
}
