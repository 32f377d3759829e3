//! What a create that fails leaves in the state: all that it may have made, and nothing that it found.

use std::time::Duration;

use acceptance_tests::{Consul, Relay, Scenario};
use serde_json::{Value, json};

use crate::{each, token_with, tree};

fn behind_gateway(consul: &Consul) -> (Scenario, Relay) {
    let gateway = Relay::start(consul.address(), Duration::ZERO);
    let tf = Scenario::new().with_consul(consul);
    tf.env("CONSUL_HTTP_ADDR", gateway.address());
    (tf, gateway)
}

#[test]
fn a_gateways_page_for_a_create_that_went_through_leaves_no_orphan_and_no_twin() {
    let consul = Consul::start();
    let (tf, gateway) = behind_gateway(&consul);
    consul.put("acl/policy", &json!({ "Name": "shared", "Rules": "" }));
    let holder = consul.put("acl/token", &json!({ "Description": "holder" }))["AccessorID"].clone();
    consul.put(
        "catalog/register",
        &json!({ "Node": "host", "Address": "192.0.2.1" }),
    );
    let contents = || {
        let [policies, roles, tokens, nodes] =
            ["acl/policies", "acl/roles", "acl/tokens", "catalog/nodes"]
                .map(|path| consul.get(path));
        let links = tokens
            .as_array()
            .unwrap()
            .iter()
            .filter(|token| token["Policies"][0]["Name"] == "shared");
        let services = consul.get("catalog/service/files");
        json!([
            each(&policies, "Name"),
            each(&roles, "Name"),
            each(&tokens, "Description"),
            links.count(),
            each(&nodes, "Node"),
            each(&services, "Node"),
            tree(&consul, ""),
        ])
    };
    let before = contents();
    tf.config(format!(
        r#"
resource "consul_acl_policy" "a" {{
  name  = "app"
  rules = "operator = \"read\""
}}
resource "consul_acl_role" "a" {{
  name     = "app"
  policies = ["shared"]
}}
resource "consul_acl_token" "any" {{ description = "any id" }}
resource "consul_acl_token" "chosen" {{
  description = "chosen id"
  accessor_id = "11111111-2222-3333-4444-555555555555"
}}
resource "consul_acl_token_policy_attachment" "a" {{
  token_id = {holder}
  policy   = "shared"
}}
resource "consul_node" "a" {{
  name    = "nas"
  address = "192.0.2.7"
}}
resource "consul_service" "a" {{
  name = "files"
  node = "host"
}}
resource "consul_key_prefix" "a" {{
  path_prefix = "app/"
  subkeys     = {{ a = "1" }}
}}"#
    ));
    let fail_all = |status| {
        for (request, body) in [
            ("PUT /v1/acl/policy", ""),
            ("PUT /v1/acl/role", ""),
            ("PUT /v1/acl/token", "any id"),
            ("PUT /v1/acl/token", "chosen id"),
            ("PUT /v1/acl/token/", "holder"),
            ("PUT /v1/catalog/register", "nas"),
            ("PUT /v1/catalog/register", "files"),
            ("PUT /v1/kv/app/a", ""),
        ] {
            gateway.lose_reply(request, body, status);
        }
        let errors = tf.apply_fails();
        assert_eq!(errors.len(), 8, "{errors}");
        for error in errors.iter() {
            error.says("gateway");
        }
    };

    fail_all(500);
    let once = contents();
    tf.run(&["destroy", "-auto-approve", "-refresh=false"])
        .succeeds();
    assert_eq!(contents(), before);

    fail_all(524);
    tf.apply();
    assert_eq!(contents(), once);
}

#[test]
fn what_a_failed_create_only_found_outlives_its_destroy() {
    let consul = Consul::start();
    let (tf, gateway) = behind_gateway(&consul);
    for key in ["many/7", "many/69", "few/live", "read/live", "read/only"] {
        consul.set_key(key, "live");
    }
    consul.put("acl/policy", &json!({ "Name": "live", "Rules": "" }));
    consul.put(
        "catalog/register",
        &json!({ "Node": "nas", "Address": "192.0.2.7", "Service": { "Service": "files" } }),
    );
    let rules = r#"acl = "write"
                   key_prefix "" { policy = "write" }
                   key "closed" { policy = "deny" }
                   node_prefix "" { policy = "write" }
                   service_prefix "" { policy = "write" }"#;
    tf.env("CONSUL_HTTP_TOKEN", token_with(&consul, "team", rules));
    tf.config(
        r#"
resource "consul_keys" "a" {
  for_each = { many = [for n in range(70) : tostring(n)], few = ["live", "new"], read = ["live", "new"] }
  dynamic "key" {
    for_each = each.value
    content {
      path   = "${each.key}/${key.value}"
      value  = "live"
      delete = true
    }
  }
  dynamic "key" {
    for_each = each.key == "read" ? ["closed", "read/only"] : []
    content {
      path   = key.value
      name   = key.value
      delete = true
    }
  }
}
resource "consul_acl_policy" "a" {
  name  = "live"
  rules = ""
}
resource "consul_node" "a" {
  name    = "nas"
  address = "192.0.2.7"
}
resource "consul_service" "a" {
  name = "files"
  node = "nas"
}"#,
    );
    gateway.lose_reply("PUT /v1/txn", r#""Key":"many/0","Value""#, 502);
    gateway.lose_reply("PUT /v1/txn", r#""Key":"few/new","Value""#, 524);
    gateway.lose_reply("PUT /v1/acl/policy", "", 500);
    gateway.lose_reply("PUT /v1/catalog/register", "NodeMeta", 524);
    gateway.lose_reply("PUT /v1/catalog/register", "files", 524);
    let errors = tf.apply_fails();
    assert_eq!(errors.len(), 6, "{errors}");
    assert_eq!(consul.key("many/0").as_deref(), Some("live"));

    tf.destroy();
    assert_eq!(
        Vec::from_iter(tree(&consul, "").into_keys()),
        ["few/live", "many/69", "many/7", "read/live", "read/only"]
    );
    assert_eq!(consul.get("acl/policy/name/live")["Name"], "live");
    assert_ne!(
        consul.get("catalog/node/nas")["Services"]["files"],
        Value::Null
    );
}
