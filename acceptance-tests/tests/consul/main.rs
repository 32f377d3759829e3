//! The `consul` provider and the hand-off commands, against a real agent whose ACLs deny by default.

mod acl;
mod catalog;
mod connection;
mod failed_creates;
mod hand_off;
mod keys;
mod parents;
mod peer;
mod queries;
mod read_only;
mod teams;

use std::collections::BTreeMap;

use acceptance_tests::{Consul, programs};
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;
use serde_json::{Value, json};

/// The secret of a new token with these rules.
fn token_with(consul: &Consul, name: &str, rules: &str) -> String {
    consul.put("acl/policy", &json!({ "Name": name, "Rules": rules }));
    let token = consul.put("acl/token", &json!({ "Policies": [{ "Name": name }] }));
    token["SecretID"].as_str().unwrap().to_owned()
}

/// Every key under `prefix`, with its value.
fn tree(consul: &Consul, prefix: &str) -> BTreeMap<String, String> {
    let (status, body) = consul.request(Method::GET, &format!("kv/{prefix}?recurse"), "");
    let entries: Vec<Value> = if status == 404 {
        Vec::new()
    } else {
        serde_json::from_str(&body).unwrap()
    };
    let pair = |entry: &Value| {
        let value = BASE64_STANDARD
            .decode(entry["Value"].as_str().unwrap_or_default())
            .unwrap();
        (
            entry["Key"].as_str().unwrap().to_owned(),
            String::from_utf8(value).unwrap(),
        )
    };
    entries.iter().map(pair).collect()
}

/// The sorted `field` of each item of a JSON list.
fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    let mut values: Vec<_> = list
        .as_array()
        .into_iter()
        .flatten()
        .map(|item| item[field].as_str().unwrap())
        .collect();
    values.sort_unstable();
    values
}

/// The text of a file under `examples/`.
fn example(path: &str) -> String {
    std::fs::read_to_string(programs::repository().join("examples").join(path)).unwrap()
}
