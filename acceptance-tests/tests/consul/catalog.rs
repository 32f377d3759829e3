//! `consul_node` and `consul_service`.

use acceptance_tests::Action::{Create, Import, Update};
use acceptance_tests::{Consul, Scenario};
use serde_json::json;

use crate::{each, token_with};

const RESOURCES: &str = r#"
resource "consul_node" "nas" {
  name    = "nas"
  address = "192.0.2.7"
  meta    = { rack = "a" }
}
resource "consul_service" "files" {
  name    = "files"
  node    = consul_node.nas.name
  port    = 445
  weights = { passing = 3, warning = 1 }
  dynamic "check" {
    for_each = ["one", "two"]
    content {
      check_id = check.value
      name     = check.value
      tcp      = "192.0.2.7:445"
      interval = "90s"
      timeout  = "1500ms"
    }
  }
}"#;

#[test]
fn a_node_and_its_service_settle_import_and_are_not_gone_when_hidden() {
    let consul = Consul::start();
    let tf = Scenario::new().with_consul(&consul);
    tf.config(RESOURCES).apply();
    let service = consul.get("catalog/node/nas")["Services"]["files"].clone();
    assert_eq!(
        (&service["Address"], &service["Weights"]["Passing"]),
        (&json!("192.0.2.7"), &json!(3))
    );

    // What the monitor reports outlives an edit of the check.
    let mut check = consul.get("health/node/nas")[0].clone();
    check["Status"] = "passing".into();
    consul.put(
        "catalog/register",
        &json!({ "Node": "nas", "Address": "192.0.2.7", "SkipNodeUpdate": true, "Check": check }),
    );
    let resources = RESOURCES
        .replace(r#"["one", "two"]"#, r#"["one"]"#)
        .replace("90s", "2m")
        .replace("{ rack = \"a\" }", "{}");
    let both = ["consul_node.nas", "consul_service.files"];
    tf.config(&resources)
        .apply()
        .does(&both.map(|address| (address, Update)));
    let checks = consul.get("health/node/nas");
    assert_eq!(
        (each(&checks, "CheckID"), each(&checks, "Status")),
        (vec!["one"], vec!["passing"])
    );
    assert_eq!(checks[0]["Definition"]["Interval"], "2m0s");

    tf.forget_all();
    let imports = "\nimport {\n to = consul_node.nas\n id = \"nas\"\n}\nimport {\n to = consul_service.files\n id = \"nas/files\"\n}";
    tf.config(format!("{resources}{imports}"))
        .apply()
        .does(&both.map(|address| (address, Import)));

    tf.env(
        "CONSUL_HTTP_TOKEN",
        token_with(&consul, "nodes", r#"node_prefix "" { policy = "read" }"#),
    );
    tf.plan_fails()
        .only()
        .says(r#"service "files" { policy = "read" }"#);
    tf.env("CONSUL_HTTP_TOKEN", token_with(&consul, "nothing", ""));
    tf.plan_fails()
        .only()
        .says(r#"node "nas" { policy = "read" }"#);

    tf.env("CONSUL_HTTP_TOKEN", consul.token());
    consul.put("catalog/deregister", &json!({ "Node": "nas" }));
    tf.config(&resources)
        .apply_only()
        .does(&both.map(|address| (address, Create)));
    tf.destroy();
    assert_eq!(consul.get("catalog/node/nas"), json!(null));
}
