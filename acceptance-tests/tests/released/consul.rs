//! The release's Consul state, on an agent that is given what the release left in its own.

use acceptance_tests::{Cli, Consul, Scenario};
use serde_json::{Value, json};

use crate::{entries, items, recording};

const NAME: &str = "consul";
/// The node that the configuration registers.
const NODE: &str = "nas";

fn without(mut object: Value, fields: &[&str]) -> Value {
    let all = object.as_object_mut().unwrap();
    all.retain(|name, _| !fields.contains(&name.as_str()));
    object
}

/// Without what the agent works out, or draws, for each write.
fn writable(object: &Value) -> Value {
    let made_up = [
        "CreateIndex",
        "CreateTime",
        "Hash",
        "ModifyIndex",
        "SecretID",
    ];
    without(object.clone(), &made_up)
}

/// The path and the body of each PUT that gives another agent the same contents.
fn contents(consul: &Consul) -> Vec<Value> {
    let mut writes = Vec::new();
    let own_token = consul.get("acl/token/self");
    for (list, path, id_field) in [
        ("acl/policies", "acl/policy", "ID"),
        ("acl/roles", "acl/role", "ID"),
        ("acl/tokens", "acl/token", "AccessorID"),
    ] {
        for row in items(&consul.get(list)) {
            let id = row[id_field].as_str().unwrap();
            let is_built_in = id.starts_with("00000000-0000-") || own_token["AccessorID"] == id;
            if !is_built_in {
                writes.push(json!([
                    path,
                    writable(&consul.get(&format!("{path}/{id}")))
                ]));
            }
        }
    }
    for key in items(&consul.get("kv/?recurse")) {
        let set = json!({ "Verb": "set", "Key": key["Key"], "Flags": key["Flags"], "Value": key["Value"] });
        writes.push(json!(["txn", [{ "KV": set }]]));
    }
    let catalog = consul.get(&format!("catalog/node/{NODE}"));
    let checks = consul.get(&format!("health/node/{NODE}"));
    for (id, service) in entries(&catalog["Services"]) {
        let checks = items(&checks).filter(|check| check["ServiceID"] == **id);
        let registration = json!({
            "Node": NODE, "Address": catalog["Node"]["Address"], "NodeMeta": catalog["Node"]["Meta"],
            "Service": writable(service), "Checks": checks.map(writable).collect::<Value>(),
        });
        writes.push(json!(["catalog/register", registration]));
    }
    writes
}

/// Replays the writes. Returns the state, with the ids and indexes that this agent chose.
fn restore(consul: &Consul, mut recorded: Value) -> Value {
    for turn in 0..items(&recorded["writes"]).count() {
        let write = recorded["writes"][turn].clone();
        let (path, body) = (write[0].as_str().unwrap(), &write[1]);
        match body["ID"].as_str() {
            // A policy or a role cannot be created under a given id.
            Some(old) => {
                let created = consul.put(path, &without(body.clone(), &["ID"]));
                recorded = recording::replace(&recorded, old, created["ID"].as_str().unwrap());
            }
            None => drop(consul.put(path, body)),
        }
    }
    let mut state = recorded["state"].take();
    for resource in state["resources"].as_array_mut().unwrap() {
        if resource["type"] == "consul_secret_key" {
            let attributes = &mut resource["instances"][0]["attributes"];
            let key = consul.get(&format!("kv/{}", attributes["path"].as_str().unwrap()));
            attributes["modify_index"] = key[0]["ModifyIndex"].clone();
        }
    }
    state
}

#[test]
fn the_state_plans_nothing() {
    let consul = Consul::start();
    let tf = Scenario::new().with_consul(&consul);
    tf.config(recording::configuration(NAME));
    recording::assert_plans_nothing(&tf, &restore(&consul, recording::load(NAME)));
}

#[test]
#[ignore = "needs the release's executable in PROVIDER_BINARY"]
fn record_the_state() {
    let consul = Consul::start();
    let tf = Scenario::on(Cli::Terraform).with_consul(&consul);
    tf.config(recording::configuration(NAME)).apply();
    recording::save(
        NAME,
        &json!({ "writes": contents(&consul), "state": tf.state() }),
    );
}
