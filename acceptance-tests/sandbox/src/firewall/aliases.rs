//! Aliases, which are found whatever the case of their name.

use super::{NUMBERS, Table, addresses::Network, check_digest, comment, with_digest};
use crate::{
    cluster::Cluster,
    error::{Error, Result},
    property::{self, Properties},
    router::Call,
};
use serde_json::Value;

pub const ROUTES: Table = &[
    ("GET", "/aliases", |cluster, call| {
        Ok(with_digest(&all(cluster, call)).into())
    }),
    ("POST", "/aliases", create),
    ("GET", "/aliases/{name}", read),
    ("PUT", "/aliases/{name}", update),
    ("DELETE", "/aliases/{name}", delete),
];

fn all(cluster: &mut Cluster, call: &Call) -> Vec<Properties> {
    cluster.firewall(call).aliases.values().cloned().collect()
}

fn key(call: &Call) -> Result<String> {
    Ok(call.required("name")?.to_lowercase())
}

fn taken(name: &str) -> Error {
    Error::param("name", format!("alias '{name}' already exists"))
}

fn build(call: &Call, name: &str) -> Result<Properties> {
    let invalid = || {
        Error::param(
            "cidr",
            "invalid format - value does not look like a valid IP address or CIDR network\n",
        )
    };
    let cidr = call.required("cidr")?;
    let network = Network::parse(cidr).ok_or_else(invalid)?;
    let of_one_host = if network.version() == 4 {
        "/32"
    } else {
        "/128"
    };
    let mut alias = property::from_pairs(&[
        ("name", name),
        ("cidr", cidr.trim_end_matches(of_one_host)),
        ("ipversion", &network.version().to_string()),
    ]);
    alias.extend(comment(call).map(|text| ("comment".to_owned(), text)));
    Ok(alias)
}

fn read(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let alias = cluster
        .firewall(call)
        .aliases
        .get(&key(call)?)
        .ok_or_else(|| Error::param("name", "no such alias"))?;
    Ok(property::to_json(alias, &NUMBERS))
}

fn create(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let (aliases, name) = (
        &mut cluster.lock_firewall(call)?.aliases,
        call.required("name")?,
    );
    if aliases.contains_key(&key(call)?) {
        return Err(taken(name));
    }
    aliases.insert(key(call)?, build(call, name)?);
    Ok(Value::Null)
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    check_digest(&all(cluster, call), call)?;
    read(cluster, call)?;
    let (aliases, old) = (&mut cluster.lock_firewall(call)?.aliases, key(call)?);
    // A rename that changes only the case is ignored.
    let renamed = call.get("rename").filter(|new| new.to_lowercase() != old);
    if let Some(new) = renamed.filter(|new| aliases.contains_key(&new.to_lowercase())) {
        return Err(taken(new));
    }
    let name = renamed.unwrap_or(call.required("name")?);
    let alias = build(call, name)?;
    aliases.remove(&old);
    aliases.insert(name.to_lowercase(), alias);
    Ok(Value::Null)
}

fn delete(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    check_digest(&all(cluster, call), call)?;
    cluster.lock_firewall(call)?.aliases.remove(&key(call)?);
    Ok(Value::Null)
}
