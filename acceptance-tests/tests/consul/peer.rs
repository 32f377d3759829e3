//! The real hashicorp/consul provider as the oracle.

use acceptance_tests::{Consul, Provider, Scenario, programs};
use serde_json::{Value, json};

const RESOURCES: &str = include_str!("fixtures/resources.tf");
const LOOKUPS: &str = include_str!("fixtures/lookups.tf");

/// Everything that the fixtures write, less what Consul makes up.
fn contents(consul: &Consul) -> Value {
    let policies = ["app", "bare"].map(|name| consul.get(&format!("acl/policy/name/{name}")));
    let lists = [
        "kv/?recurse",
        "acl/roles",
        "acl/tokens",
        "catalog/node/nas",
        "health/node/nas",
    ];
    comparable(json!([policies, lists.map(|path| consul.get(path))]), "")
}

fn comparable(value: Value, field: &str) -> Value {
    const MADE_UP: [&str; 5] = [
        "AccessorID",
        "CreateIndex",
        "CreateTime",
        "Hash",
        "ModifyIndex",
    ];
    match value {
        Value::Object(fields) => {
            let is_uuid = |value: &Value| value.as_str().is_some_and(|text| text.len() == 36);
            let kept = fields.into_iter().filter(|(name, value)| {
                !(MADE_UP.contains(&name.as_str()) || name == "ID" && is_uuid(value))
            });
            kept.map(|(name, value)| (name.clone(), comparable(value, &name)))
                .collect()
        }
        Value::Array(items) => {
            let mut items: Vec<_> = items.into_iter().map(|item| comparable(item, "")).collect();
            if !matches!(field, "Tags" | "Accept") {
                items.sort_by_key(Value::to_string);
            }
            items.into()
        }
        scalar => scalar,
    }
}

#[test]
fn the_same_configuration_leaves_the_same_data_and_the_peers_state_opens_unchanged() {
    let (theirs, ours) = (Consul::start(), Consul::start());
    let config = format!("{RESOURCES}\n{LOOKUPS}");
    let migrating = Scenario::new().with_consul(&theirs);
    migrating.use_peer(Provider::Consul, &programs::consul_peer());
    migrating.config(&config).apply_only();
    let fresh = Scenario::new().with_consul(&ours);
    fresh.config(&config).apply();
    assert_eq!(contents(&ours), contents(&theirs));

    // The output holds what the peer's data sources read, so an empty plan means that ours read the same.
    migrating.replace_peer(Provider::Consul);
    migrating.assert_settled();
    migrating.destroy();
    assert_eq!(
        Vec::from_iter(crate::tree(&theirs, "").into_keys()),
        ["app/a b/100%?#é", "app/bare", "app/named"]
    );
    assert_eq!(
        crate::each(&theirs.get("acl/policies"), "Name"),
        ["global-management"]
    );
    assert_eq!(theirs.get("catalog/node/nas"), json!(null));
}

/// The state is what hashicorp/consul 2.23.0 stored for `resources.tf` and `checks.tf`. No refresh tidies it first.
#[test]
fn a_stored_state_of_the_peer_plans_nothing_without_a_refresh() {
    let tf = Scenario::new();
    tf.write(
        "terraform.tfstate",
        include_str!("fixtures/peer-state.json"),
    );
    tf.write("checks.tf", include_str!("fixtures/checks.tf"));
    tf.config(RESOURCES).replace_peer(Provider::Consul);
    tf.run(&["plan", "-no-color", "-refresh=false", "-detailed-exitcode"])
        .succeeds();
}
