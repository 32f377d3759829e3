//! An agent whose `allow_write_http_from` leaves this machine out, so that it refuses every PUT.

use std::time::Duration;

use acceptance_tests::Action::{Create, Update};
use acceptance_tests::{Consul, Relay, Scenario};
use serde_json::json;

use crate::token_with;

const RESOURCES: &str = r#"
resource "consul_keys" "a" {
  for_each = { own = 70, some = 10, shared = 5 }
  dynamic "key" {
    for_each = range(each.value)
    content {
      path  = "${each.key}/${key.value}"
      value = "v"
    }
  }
}
resource "consul_key_prefix" "a" {
  path_prefix = "inventory/hosts/web1/"
  subkeys     = { groups = "web", "vars/a" = "1" }
}
resource "consul_secret_key" "a" {
  path     = "secret é?"
  value_wo = "hush"
}
resource "consul_node" "a" {
  for_each = toset(["nas", "spare"])
  name     = each.key
  address  = "192.0.2.7"
  meta     = { rack = "a" }
}
resource "consul_service" "a" {
  for_each   = toset(["files", "print"])
  name       = each.key
  service_id = "${each.key} \"é\""
  node       = consul_node.a["nas"].name
}
data "consul_keys" "a" {
  key {
    name    = "absent"
    path    = "absent"
    default = "fallback"
  }
}
data "consul_key_prefix" "a" { path_prefix = "empty/" }"#;

#[test]
fn every_read_works_and_still_tells_hidden_from_gone() {
    let consul = Consul::start_with_restricted_writes();
    let tf = Scenario::new().with_consul(&consul);
    for n in 0..20 {
        consul.set_key(&format!("shared/other{n}"), "not asked for");
    }
    tf.config(RESOURCES).apply_only();
    let blind = token_with(&consul, "blind", "");
    let nodes_only = token_with(&consul, "nodes", r#"node_prefix "" { policy = "read" }"#);

    let outside = Relay::start(consul.read_only_address(), Duration::ZERO);
    tf.env("CONSUL_HTTP_ADDR", outside.address());
    tf.run(&["plan", "-detailed-exitcode", "-parallelism=1"])
        .succeeds();
    let requests = outside.take_requests();
    let count = |start: &str| {
        requests
            .iter()
            .filter(|request| request.starts_with(start))
            .count()
    };
    // A folder of its own costs its names and its values. In a shared one, each key is asked for.
    assert_eq!(
        [
            "PUT",
            "GET /v1/kv/own/",
            "GET /v1/kv/some/",
            "GET /v1/kv/shared/",
            "GET /v1/kv/shared/?recurse"
        ]
        .map(count),
        [1, 2, 2, 1 + 5, 0],
        "{requests:#?}"
    );
    let listed = tf.tool(&["inventory", "--list"]).succeeds().json();
    assert_eq!(listed["web"]["hosts"], json!(["web1"]));
    assert_eq!(
        tf.tool(&["enc", "web1.example.test"]).succeeds().json()["parameters"],
        json!({ "a": "1" })
    );

    tf.env("CONSUL_HTTP_TOKEN", blind);
    let errors = tf.plan_fails();
    assert_eq!(errors.len(), 9, "{errors}");
    for error in errors.iter() {
        error.says("may not read");
    }
    assert!(
        tf.tool(&["enc", "web1"])
            .fails()
            .stderr
            .contains("may not read")
    );
    tf.env("CONSUL_HTTP_TOKEN", nodes_only);
    tf.plan_fails()
        .saying(r#"service "files" { policy = "read" }"#);

    tf.env("CONSUL_HTTP_TOKEN", consul.token());
    consul.delete("kv/own/7");
    consul.delete("kv/inventory/hosts/web1/vars/a");
    consul.put("catalog/deregister", &json!({ "Node": "spare" }));
    consul.put(
        "catalog/deregister",
        &json!({ "Node": "nas", "ServiceID": "print \"é\"" }),
    );
    tf.plan().does(&[
        (r#"consul_keys.a["own"]"#, Update),
        ("consul_key_prefix.a", Update),
        (r#"consul_node.a["spare"]"#, Create),
        (r#"consul_service.a["print"]"#, Create),
    ]);
    let refused = tf.run(&["apply", "-json", "last.tfplan"]).fails();
    refused.errors().saying("allow_write_http_from");
}
