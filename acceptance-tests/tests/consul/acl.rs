//! Policies, roles, tokens and attachments.

use acceptance_tests::Action::{Create, Import, Update};
use acceptance_tests::{Consul, Scenario};
use serde_json::json;

use crate::{each, token_with};

#[test]
fn policies_roles_and_tokens_are_updated_in_place_and_survive_a_bad_token() {
    let consul = Consul::start();
    let tf = Scenario::new().with_consul(&consul);
    let expiry = humantime::format_rfc3339_seconds(
        std::time::SystemTime::now() + std::time::Duration::from_secs(7200),
    );
    tf.var("expiry", expiry.to_string().replace('Z', ".5+01:00"));
    let resources = r#"
variable "expiry" {}
resource "consul_acl_policy" "app" {
  name        = "app"
  description = "first"
  datacenters = ["dc1"]
  rules       = "key_prefix \"é/\" { policy = \"write\" }\r\n"
}
resource "consul_acl_role" "app" {
  name        = "app"
  description = "first"
  policies    = [consul_acl_policy.app.name]
}
resource "consul_acl_token" "app" {
  description     = "first"
  policies        = [consul_acl_policy.app.name]
  roles           = [consul_acl_role.app.name]
  expiration_time = var.expiry
  service_identities {
    service_name = "web"
    datacenters  = ["dc2", "dc1"]
  }
  service_identities { service_name = "db" }
}"#;
    tf.config(resources).apply();
    let id = |address: &str| tf.resource(address)["id"].as_str().unwrap().to_owned();
    let token_path = format!("acl/token/{}", id("consul_acl_token.app"));
    let created = consul.get(&token_path);
    assert_eq!(
        (
            each(&created["Policies"], "Name"),
            each(&created["Roles"], "Name")
        ),
        (vec!["app"], vec!["app"])
    );
    assert_eq!(
        each(&created["ServiceIdentities"], "ServiceName"),
        ["db", "web"]
    );
    assert!(
        !tf.read("terraform.tfstate")
            .contains(created["SecretID"].as_str().unwrap())
    );

    let all = [
        "consul_acl_policy.app",
        "consul_acl_role.app",
        "consul_acl_token.app",
    ];
    let resources = resources.replace("first", "second");
    tf.config(&resources)
        .apply()
        .does(&all.map(|address| (address, Update)));
    let updated = consul.get(&token_path);
    assert_eq!(
        (&updated["Description"], &updated["SecretID"]),
        (&json!("second"), &created["SecretID"])
    );
    assert_eq!(consul.get("acl/policy/name/app")["Description"], "second");
    assert_eq!(consul.get("acl/role/name/app")["Description"], "second");

    // This Consul answers a bad token exactly as it answers a missing policy.
    let stranger = "0badc0de-0000-4000-8000-000000000000";
    tf.env("CONSUL_HTTP_TOKEN", stranger);
    let run = tf
        .run(&["apply", "-refresh-only", "-auto-approve", "-json"])
        .fails();
    run.hides(stranger)
        .errors()
        .only()
        .says("does not know this token");
    assert_eq!(tf.addresses(), all);
    tf.env("CONSUL_HTTP_TOKEN", token_with(&consul, "nothing", ""));
    tf.plan_fails().only().says("acl = \"read\"");
    tf.env("CONSUL_HTTP_TOKEN", consul.token());

    let ids = [
        "app".to_owned(),
        id("consul_acl_role.app"),
        id("consul_acl_token.app"),
    ];
    let imports: String = all
        .iter()
        .zip(ids)
        .map(|(to, id)| format!("\nimport {{\n  to = {to}\n  id = {id:?}\n}}"))
        .collect();
    tf.forget_all();
    tf.config(format!("{resources}{imports}"))
        .apply()
        .does(&all.map(|address| (address, Import)));

    consul.delete(&token_path);
    consul.delete(&format!("acl/role/{}", id("consul_acl_role.app")));
    consul.delete(&format!("acl/policy/{}", id("consul_acl_policy.app")));
    tf.config(&resources)
        .apply()
        .does(&all.map(|address| (address, Create)));
    tf.destroy();
    assert_eq!(
        each(&consul.get("acl/policies"), "Name"),
        ["global-management", "nothing"]
    );
    assert_eq!(consul.get("acl/roles"), json!([]));
    assert!(!each(&consul.get("acl/tokens"), "Description").contains(&"second"));
}

#[test]
fn attachments_made_at_once_all_land_and_leave_the_rest_alone() {
    let consul = Consul::start();
    for name in ["own", "p0", "p1", "p2", "p3", "p4", "p5"] {
        consul.put("acl/policy", &json!({ "Name": name }));
    }
    let owned = json!({ "Description": "kept", "Policies": [{ "Name": "own" }], "ServiceIdentities": [{ "ServiceName": "web" }] });
    let token = consul.put("acl/token", &owned);
    let role = consul.put(
        "acl/role",
        &json!({ "Name": "role", "Policies": [{ "Name": "own" }] }),
    );
    let (accessor, role_id) = (
        token["AccessorID"].as_str().unwrap(),
        role["ID"].as_str().unwrap(),
    );
    let tf = Scenario::new().with_consul(&consul);
    tf.config(format!(
        r#"
resource "consul_acl_token_policy_attachment" "p" {{
  count    = 6
  token_id = "{accessor}"
  policy   = "p${{count.index}}"
}}
resource "consul_acl_token_role_attachment" "r" {{
  token_id = "{accessor}"
  role     = "role"
}}
resource "consul_acl_role_policy_attachment" "own" {{
  role_id = "{role_id}"
  policy  = "own"
}}
import {{
  to = consul_acl_role_policy_attachment.own
  id = "{role_id}:own"
}}"#
    ));
    assert_eq!(
        tf.apply().action("consul_acl_role_policy_attachment.own"),
        Some(Import)
    );
    let attached = consul.get(&format!("acl/token/{accessor}"));
    assert_eq!(
        each(&attached["Policies"], "Name"),
        ["own", "p0", "p1", "p2", "p3", "p4", "p5"]
    );
    assert_eq!(each(&attached["Roles"], "Name"), ["role"]);

    tf.destroy();
    let detached = consul.get(&format!("acl/token/{accessor}"));
    for field in [
        "SecretID",
        "Description",
        "Policies",
        "Roles",
        "ServiceIdentities",
    ] {
        assert_eq!(detached[field], token[field], "{field}");
    }
    assert!(each(&consul.get("acl/role/name/role")["Policies"], "Name").is_empty());
}

#[test]
fn what_this_consul_or_token_cannot_do_is_refused_by_name() {
    let consul = Consul::start();
    let tf = Scenario::new().with_consul(&consul);
    tf.config(
        r#"
resource "consul_acl_token" "node" {
  node_identities {
    node_name  = "a"
    datacenter = "dc1"
  }
}
resource "consul_keys" "partitioned" {
  partition = "east"
  key { path = "a" }
}
resource "consul_key_prefix" "namespaced" {
  namespace   = "team"
  path_prefix = "b/"
  subkeys     = { a = "1", b = "2" }
}"#,
    );
    let errors = tf.apply_fails();
    errors
        .about("consul_acl_token.node")
        .says("NodeIdentities")
        .says("1.8.1");
    errors
        .about("consul_keys.partitioned")
        .says("`partition` needs Consul Enterprise");
    errors
        .about("consul_key_prefix.namespaced")
        .says("`namespace` needs Consul Enterprise");
    assert!(crate::tree(&consul, "").is_empty() && tf.addresses().is_empty());

    let accessor = consul.get("acl/token/self")["AccessorID"].clone();
    tf.env(
        "CONSUL_HTTP_TOKEN",
        token_with(&consul, "reader", "acl = \"read\""),
    );
    tf.config(format!(
        "data \"consul_acl_token_secret_id\" \"hidden\" {{ accessor_id = {accessor} }}"
    ));
    tf.plan_fails().only().says("acl = \"write\"");
}
