//! A file per type, and what they share. The types that hashicorp/consul has follow its legacy rules.

pub mod acl_attachment;
mod acl_grants;
mod acl_objects;
pub mod acl_policy;
pub mod acl_role;
pub mod acl_token;
pub mod acl_token_secret;
pub mod datacenters;
pub mod key_lookups;
pub mod key_prefix;
pub mod keys;
pub mod lists;
pub mod node;
mod scope;
pub mod secret_key;
pub mod service;
mod service_check;
mod stored_keys;
mod succession;

use std::collections::BTreeMap;

use consul_api::Error;
use tfplugin::Value;

/// Whether a write must go into the state. Terraform destroys what a failed create stores, so that
/// is only for an object that `is_new`.
fn must_store<T>(outcome: &Result<T, Error>, is_new: bool) -> bool {
    outcome
        .as_ref()
        .err()
        .is_none_or(|error| is_new && error.may_have_acted())
}

/// The string, unless it is unset or empty.
pub fn owned(value: &Value) -> Option<String> {
    value.filled().map(str::to_owned)
}

fn string_list(value: &Value) -> Vec<String> {
    value.strings().map(str::to_owned).collect()
}

/// The entries that are known strings.
pub fn string_map(value: &Value) -> BTreeMap<String, String> {
    value
        .entries()
        .filter_map(|(name, text)| Some((name.clone(), text.as_str()?.to_owned())))
        .collect()
}

fn map_value(map: BTreeMap<String, String>) -> Value {
    Value::object(map.into_iter().map(|(name, text)| (name, text.into())))
}

/// A null entry of a map stands for no entry.
fn without_nulls(map: &Value) -> Value {
    map_value(string_map(map))
}
