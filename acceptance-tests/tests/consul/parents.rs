//! What Consul deletes along with a policy, a role, a token or a node comes back in the same apply.

use acceptance_tests::{Consul, Scenario};
use serde_json::json;

use crate::each;

fn replace(tf: &Scenario, addresses: &[&str]) {
    let options = Vec::from_iter(addresses.iter().map(|it| format!("-replace={it}")));
    let mut args = vec!["apply", "-json", "-auto-approve"];
    args.extend(options.iter().map(String::as_str));
    assert!(tf.run(&args).succeeds().warnings().is_empty());
    tf.assert_settled();
}

#[test]
fn links_outlast_the_replacement_of_either_end() {
    let consul = Consul::start();
    let tf = Scenario::new().with_consul(&consul);
    tf.config(
        r#"resource "consul_acl_policy" "it" {
          name  = "read"
          rules = "key_prefix \"\" { policy = \"read\" }"
        }
        resource "consul_acl_role" "it" {
          name     = "reader"
          policies = [consul_acl_policy.it.name]
        }
        resource "consul_acl_token" "listed" {
          policies = [consul_acl_policy.it.name]
          roles    = [consul_acl_role.it.name]
        }
        resource "consul_acl_token" "fixed" {
          accessor_id = "6a1253d2-1785-24fd-91c2-f8e78c745511"
          lifecycle { ignore_changes = [policies] }
        }
        resource "consul_acl_token_policy_attachment" "it" {
          token_id = consul_acl_token.fixed.accessor_id
          policy   = consul_acl_policy.it.name
        }"#,
    )
    .apply();
    let links = json!({"Policies": [{"Name": "read"}], "Roles": [{"Name": "reader"}]});
    let by_hand = consul.put("acl/token", &links)["AccessorID"].clone();
    let parents = [
        "consul_acl_policy.it",
        "consul_acl_role.it",
        "consul_acl_token.fixed",
    ];
    for replaced in parents.chunks(1).chain([&parents[..]]) {
        replace(&tf, replaced);
        let token = consul.get(&format!("acl/token/{}", by_hand.as_str().unwrap()));
        assert_eq!(each(&token["Policies"], "Name"), ["read"]);
        assert_eq!(each(&token["Roles"], "Name"), ["reader"]);
    }

    // A link that the same run removes stays removed.
    replace(
        tf.edit("policies = [consul_acl_policy.it.name]", ""),
        &parents[..1],
    );
    assert!(consul.get("acl/role/name/reader")["Policies"].is_null());
}

#[test]
fn a_node_with_a_new_address_keeps_its_services_and_checks() {
    let consul = Consul::start();
    let tf = Scenario::new().with_consul(&consul);
    tf.config(
        r#"resource "consul_node" "nas" {
          name    = "nas"
          address = "192.0.2.7"
        }
        resource "consul_service" "files" {
          name = "files"
          node = consul_node.nas.name
        }"#,
    )
    .apply();
    let by_hand = json!({
        "Node": "nas", "Address": "192.0.2.7", "SkipNodeUpdate": true,
        "Service": {"Service": "print", "Port": 631, "Address": "192.0.2.99"},
        "Checks": [
            {"CheckID": "paper", "Name": "paper", "ServiceID": "print", "Definition": {"TCP": "192.0.2.99:631", "Interval": "90s"}},
            {"CheckID": "power", "Name": "power"},
        ],
    });
    consul.put("catalog/register", &by_hand);
    assert!(
        tf.edit("192.0.2.7", "192.0.2.8")
            .apply()
            .warnings
            .is_empty()
    );
    let services = &consul.get("catalog/node/nas")["Services"];
    assert_eq!(services["files"]["Address"], "192.0.2.8");
    assert_eq!(services["print"]["Address"], "192.0.2.99");
    assert_eq!(
        each(&consul.get("health/node/nas"), "CheckID"),
        ["paper", "power"]
    );

    let renamed = tf.edit("name    = \"nas\"", "name = \"other\"").apply();
    renamed.warnings.only().says("the service \"print\"");
}
