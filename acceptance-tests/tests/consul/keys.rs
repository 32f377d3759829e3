//! `consul_keys`, `consul_key_prefix` and `consul_secret_key`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::Duration;

use acceptance_tests::Action::{Create, Import, Update};
use acceptance_tests::{Consul, Provider, Relay, Scenario, on_both_clis, programs};
use serde_json::json;

use crate::{token_with, tree};

#[test]
fn empty_and_absent_are_told_apart_and_destroy_names_the_keys_that_stay() {
    on_both_clis(|tf| {
        let consul = Consul::start();
        let tf = tf.with_consul(&consul);
        tf.config(
            r#"
resource "terraform_data" "late" { input = "later" }
resource "consul_keys" "app" {
  key {
    path  = "app/a"
    value = "1"
  }
  dynamic "key" {
    for_each = { "app/" = "", "app/suffix" = "", "app/b" = "2", "app/a b/100%/%2F?x#é+" = "naïve 🔑\r\n", "app/late" = terraform_data.late.output }
    content {
      path   = key.key
      value  = key.value
      delete = true
    }
  }
}"#,
        );
        tf.apply();
        let written = tree(&consul, "app/");
        let expected = json!({
            "app/": "", "app/a": "1", "app/b": "2", "app/suffix": "", "app/late": "later", "app/a b/100%/%2F?x#é+": "naïve 🔑\r\n",
        });
        assert_eq!(json!(written), expected);
        assert_eq!(tf.resource("consul_keys.app")["datacenter"], "dc1");

        consul.delete("kv/app/suffix");
        tf.apply_only().does(&[("consul_keys.app", Update)]);
        assert_eq!(tree(&consul, "app/"), written);
        consul.set_key("app/b", "");
        tf.apply().does(&[("consul_keys.app", Update)]);
        assert_eq!(tree(&consul, "app/"), written);

        consul.set_key("app/b2", "3");
        let warnings = tf.destroy().warnings;
        warnings
            .saying("Keys left in Consul")
            .says("\"app/a\"")
            .says("delete = true");
        assert!(!warnings.mention("app/b"));
        assert_eq!(
            json!(tree(&consul, "")),
            json!({ "app/a": "1", "app/b2": "3" })
        );
    });
}

#[test]
fn many_keys_take_few_requests_for_a_token_that_sees_part_of_the_tree() {
    let consul = Consul::start();
    let relay = Relay::start(consul.address(), Duration::ZERO);
    let rules = r#"key_prefix "team/a/" { policy = "write" }
                   key_prefix "team/b/" { policy = "write" }"#;
    let tf = Scenario::new();
    tf.env("CONSUL_HTTP_ADDR", relay.address())
        .env("CONSUL_HTTP_TOKEN", token_with(&consul, "team", rules));
    consul.set_key("team/hidden", "x");
    tf.config(
        r#"
resource "consul_keys" "some" {
  dynamic "key" {
    for_each = range(130)
    content {
      path   = "team/${key.value % 2 == 0 ? "a" : "b"}/k${key.value}"
      value  = key.value
      delete = true
    }
  }
}
resource "consul_key_prefix" "many" {
  path_prefix = "team/a/many/"
  subkeys     = { for n in range(1000) : n => "v${n}" }
}"#,
    );
    tf.apply_only();
    assert_eq!(tree(&consul, "team/").len(), 1131);
    // The datacenter; that the prefix is free; a permission check and a write for each 64 keys.
    assert_eq!(relay.take_requests().len(), 1 + 2 + 2 * (3 + 16));
    tf.assert_settled();
    // The prefix; and the names in `team/`, which are mostly those of others, so 3 transactions.
    let requests = relay.take_requests();
    assert_eq!(requests.len(), 1 + 1 + 3, "{requests:?}");

    // A key that becomes hidden is not a key that went missing.
    let policy = consul.get("acl/policy/name/team");
    let path = format!("acl/policy/{}", policy["ID"].as_str().unwrap());
    let denials = r#"key "team/b/k7" { policy = "deny" }
                     key "team/a/many/5" { policy = "deny" }"#;
    consul.put(
        &path,
        &json!({ "Name": "team", "Rules": format!("{rules}\n{denials}") }),
    );
    let errors = tf.plan_fails();
    errors
        .about("consul_keys.some")
        .says(r#"key "team/b/k7" { policy = "read" }"#);
    errors.about("consul_key_prefix.many").says("team/a/many/5");
    consul.put(&path, &json!({ "Name": "team", "Rules": rules }));

    tf.destroy();
    assert_eq!(json!(tree(&consul, "")), json!({ "team/hidden": "x" }));
}

#[test]
fn a_refused_value_or_key_leaves_nothing_half_written() {
    let consul = Consul::start();
    let rules = r#"key_prefix "app/" { policy = "write" }
                   key "app/denied/z" { policy = "read" }"#;
    let tf = Scenario::new().with_consul(&consul);
    tf.write("limit", "x".repeat(512 << 10));
    tf.config(
        r#"
locals { small = { for n in range(100) : "k${n}" => "small" } }
resource "consul_key_prefix" "large" {
  path_prefix = "app/large/"
  subkeys     = merge(local.small, { z = "${file("limit")}!" })
}
resource "consul_key_prefix" "denied" {
  path_prefix = "app/denied/"
  subkeys     = merge(local.small, { z = "" })
}"#,
    );
    tf.plan_fails()
        .only()
        .says("app/large/z")
        .says("524289 bytes")
        .says("524288");

    // This token cannot ask the agent for its limit, so the refusal comes from the first write.
    tf.env("CONSUL_HTTP_TOKEN", token_with(&consul, "app", rules));
    let errors = tf.apply_fails();
    errors
        .about("consul_key_prefix.large")
        .says("app/large/z")
        .says("kv_max_value_size");
    errors
        .about("consul_key_prefix.denied")
        .says(r#"key "app/denied/z" { policy = "write" }"#);
    assert!(tree(&consul, "").is_empty() && tf.addresses().is_empty());

    tf.env("CONSUL_HTTP_TOKEN", consul.token())
        .edit("}!", "}")
        .apply();
    assert_eq!(consul.key("app/large/z").unwrap().len(), 512 << 10);
    tf.destroy();
    assert!(tree(&consul, "").is_empty());
}

#[test]
fn a_denied_lookup_is_an_error_whether_or_not_the_key_exists() {
    let consul = Consul::start();
    consul.set_key("closed/there", "x");
    let tf = Scenario::new().with_consul(&consul);
    tf.env(
        "CONSUL_HTTP_TOKEN",
        token_with(&consul, "open", r#"key_prefix "open/" { policy = "read" }"#),
    );
    tf.config(
        r#"
data "consul_keys" "one" {
  for_each              = toset(["closed/there", "closed/absent", "open/absent"])
  error_on_missing_keys = true
  key {
    name = "value"
    path = each.key
  }
}
data "consul_key_prefix" "all" {
  for_each    = toset(["closed/", "open/"])
  path_prefix = each.key
}"#,
    );
    let errors = tf.plan_fails();
    assert_eq!(errors.len(), 4, "{errors}");
    errors.saying(r#"may not read the key "closed/there""#);
    errors.saying(r#"may not read the key "closed/absent""#);
    errors.saying(r#"has no key "open/absent""#);
    errors.saying(r#"key_prefix "closed/" { policy = "read" }"#);
}

#[test]
fn existing_keys_are_imported_and_never_taken_over_unasked() {
    let consul = Consul::start();
    for (key, value) in [
        ("loose/a", "1"),
        ("loose/b,c", ""),
        ("owned/x", "1"),
        ("owned/y?flags=7", "2"),
        ("owned/z", "3"),
        ("vault/key", "hush"),
    ] {
        consul.set_key(key, value);
    }
    let tf = Scenario::new().with_consul(&consul);
    let resources = r#"
resource "consul_key_prefix" "owned" {
  path_prefix = "owned/"
  subkeys     = { x = "1" }
  subkey {
    path  = "y"
    value = "2"
    flags = 7
  }
  subkey {
    path  = "z"
    value = "3"
  }
}
resource "consul_secret_key" "key" {
  path     = "vault/key"
  value_wo = "other"
}"#;
    let before = tree(&consul, "");
    let errors = tf.config(resources).apply_fails();
    errors
        .about("consul_key_prefix.owned")
        .says("owned/x")
        .says("Import");
    errors.about("consul_secret_key.key").says("already exists");

    let imports = r#"
resource "consul_keys" "loose" {
  key {
    path  = "loose/a"
    value = "1"
  }
  key { path = "loose/b,c" }
}
import {
  to = consul_keys.loose
  id = jsonencode(["loose/a", "loose/b,c"])
}
import {
  to = consul_key_prefix.owned
  id = "owned/"
}
import {
  to = consul_secret_key.key
  id = "vault/key"
}"#;
    let imported = [
        "consul_keys.loose",
        "consul_key_prefix.owned",
        "consul_secret_key.key",
    ]
    .map(|address| (address, Import));
    tf.config(format!("{resources}{imports}"))
        .apply()
        .does(&imported);
    assert_eq!(tree(&consul, ""), before);

    consul.set_key("owned/stray", "x");
    tf.edit("{ x = \"1\" }", "{ w = \"\" }")
        .apply()
        .does(&[("consul_key_prefix.owned", Update)]);
    assert_eq!(
        json!(tree(&consul, "owned/")),
        json!({ "owned/w": "", "owned/y": "2", "owned/z": "3" })
    );
    assert_eq!(consul.get("kv/owned/y")[0]["Flags"], 7);
    tf.destroy();
    assert_eq!(
        json!(tree(&consul, "")),
        json!({ "loose/a": "1", "loose/b,c": "" })
    );
}

#[test]
fn a_tokens_secret_reaches_a_key_and_neither_plan_nor_state() {
    on_both_clis(|tf| {
        let consul = Consul::start();
        let tf = tf.with_consul(&consul);
        tf.env("TF_LOG", "trace").config(
            r#"
resource "consul_acl_token" "app" {}
ephemeral "consul_acl_token_secret_id" "app" {
  accessor_id = consul_acl_token.app.accessor_id
}
resource "consul_secret_key" "token" {
  path             = "secrets/app"
  value_wo         = ephemeral.consul_acl_token_secret_id.app.secret_id
  value_wo_version = 1
}"#,
        );
        let run = tf.run(&["apply", "-auto-approve", "-json"]).succeeds();
        assert_eq!(
            run.messages("planned_change")
                .iter()
                .filter(|message| message["change"]["action"] == "create")
                .count(),
            2
        );
        let accessor = tf.resource("consul_acl_token.app")["id"].clone();
        let token = consul.get(&format!("acl/token/{}", accessor.as_str().unwrap()));
        let secret = token["SecretID"].as_str().unwrap();
        assert_eq!(consul.key("secrets/app").as_deref(), Some(secret));
        run.hides(secret).hides(consul.token());
        assert!(!tf.read("terraform.tfstate").contains(secret));

        // A new value waits for a new version; a write by somebody else is undone.
        tf.edit(
            "= ephemeral.consul_acl_token_secret_id.app.secret_id",
            "= \"second\"",
        )
        .assert_settled();
        tf.edit("version = 1", "version = 2")
            .apply_only()
            .does(&[("consul_secret_key.token", Update)]);
        assert_eq!(consul.key("secrets/app").unwrap(), "second");
        consul.set_key("secrets/app", "tampered");
        tf.apply_only().does(&[("consul_secret_key.token", Update)]);
        assert_eq!(consul.key("secrets/app").unwrap(), "second");
        consul.delete("kv/secrets/app");
        tf.apply().does(&[("consul_secret_key.token", Create)]);
        tf.destroy();
        assert_eq!(consul.key("secrets/app"), None);
    });
}

#[test]
fn a_prefix_leaves_a_secret_key_alone_and_removes_a_stray_with_a_decomposed_accent() {
    let consul = Consul::start();
    let tf = Scenario::new().with_consul(&consul);
    let secret =
        "resource \"consul_secret_key\" \"pw\" {\npath = \"app/pw\"\nvalue_wo = \"hush\"\n}\n";
    let prefix = "resource \"consul_key_prefix\" \"app\" {\npath_prefix = \"app/\"\nsubkeys = { a = 1 }\ndepends_on = [consul_secret_key.pw]\n}";
    tf.config(format!("{secret}{prefix}")).apply();
    consul.set_key("app/e\u{301}", "stray");
    tf.apply().does(&[("consul_key_prefix.app", Update)]);
    assert!(!tf.read("terraform.tfstate").contains("hush"));
    tf.config(secret).apply();
    assert_eq!(json!(tree(&consul, "")), json!({ "app/pw": "hush" }));
}

const MANY_KEYS: &str = r#"
resource "consul_keys" "many" {
  dynamic "key" {
    for_each = jsondecode(file("keys.json"))
    content {
      path   = "many/${key.key}"
      value  = key.value
      delete = true
    }
  }
}"#;

/// Writes the keys that `MANY_KEYS` reads.
fn list_keys(tf: &Scenario, names: Range<u32>, seventh: &str) {
    let keys = names.map(|n| (n, if n == 7 { seventh } else { "same" }));
    tf.write("keys.json", json!(BTreeMap::from_iter(keys)).to_string());
}

#[test]
fn a_saved_plan_of_many_keys_writes_what_it_showed_or_nothing() {
    on_both_clis(|tf| {
        let consul = Consul::start();
        let tf = tf.with_consul(&consul);
        list_keys(&tf, 0..102, "first");
        tf.config(MANY_KEYS).apply_only();
        let before = tree(&consul, "");
        assert_eq!(before.len(), 102);
        list_keys(&tf, 0..102, "approved");
        tf.plan().does(&[("consul_keys.many", Update)]);

        list_keys(&tf, 0..101, "never shown");
        let refusal = tf.run(&["apply", "-json", "last.tfplan"]).fails();
        refusal.errors().saying("inconsistent");
        assert_eq!(tree(&consul, ""), before);

        list_keys(&tf, 0..102, "approved");
        tf.plan();
        tf.apply_saved_plan();
        assert_eq!(consul.key("many/7").unwrap(), "approved");
    });
}

/// Version 0.1.0 stores null for what a block omits, and hashicorp/consul the default.
#[test]
fn a_stored_state_of_many_keys_plans_nothing() {
    let consul = Consul::start();
    let tf = Scenario::new().with_consul(&consul);
    list_keys(&tf, 0..101, "same");
    tf.config(MANY_KEYS);
    for n in 0..101 {
        consul.set_key(&format!("many/{n}"), "same");
    }
    for (flags, text) in [(None, None), (Some(0), Some(""))] {
        let blocks = Vec::from_iter((0..101).map(|n| {
            json!({ "path": format!("many/{n}"), "value": "same", "delete": true, "flags": flags, "name": text, "default": text })
        }));
        let attributes = json!({
            "id": "consul", "datacenter": "dc1", "key": blocks, "var": {}, "namespace": null, "partition": null, "token": null,
        });
        tf.set_state(&json!({
            "version": 4, "terraform_version": "1.11.0", "serial": 1, "lineage": "stored",
            "resources": [{
                "mode": "managed", "type": "consul_keys", "name": "many",
                "provider": "provider[\"terraform.local/pve/consul\"]",
                "instances": [{ "schema_version": 1, "attributes": attributes, "sensitive_attributes": [[{ "type": "get_attr", "value": "token" }]] }],
            }],
        }));
        tf.assert_settled();
    }
}

/// The CPU time of the plugin alone, in seconds, to create, refresh and look up so many keys.
fn work_for(keys: usize) -> f64 {
    let consul = Consul::start();
    let tf = Scenario::new().with_consul(&consul);
    symlink(
        programs::provider(),
        tf.dir().join("terraform-provider-consul"),
    )
    .unwrap();
    let timed = tf.write(
        "timed",
        "#!/usr/bin/env bash\nTIMEFORMAT='%U %S'\n{ time ./terraform-provider-consul; } 2>>times\n",
    );
    std::fs::set_permissions(&timed, std::fs::Permissions::from_mode(0o755)).unwrap();
    tf.use_peer(Provider::Consul, &timed);
    let subkeys = BTreeMap::from_iter((0..keys).map(|n| (format!("k{n:05}"), "v")));
    tf.write("keys.json", json!(subkeys).to_string());
    tf.unset_env("TF_LOG").config(
        r#"
resource "consul_key_prefix" "all" {
  path_prefix = "app/"
  subkeys     = jsondecode(file("keys.json"))
}
data "consul_key_prefix" "all" { path_prefix = consul_key_prefix.all.id }"#,
    );
    tf.apply();
    assert_eq!(
        tf.resource("data.consul_key_prefix.all")["subkeys"],
        json!(subkeys)
    );
    let times = tf.read("times");
    times
        .split_whitespace()
        .map(|time| time.parse::<f64>().expect(&times))
        .sum()
}

#[test]
fn ten_times_the_keys_cost_at_most_twelve_times_the_work() {
    let (few, many) = (work_for(500), work_for(5000));
    println!("{few:.2} s, then {many:.2} s");
    assert!(few > 0.0 && many < 12.0 * few, "{few} s, then {many} s");
}
