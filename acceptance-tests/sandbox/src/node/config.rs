//! A node's `config` file, and its `/etc/hosts`.

use super::addressed;
use crate::{
    cluster::Cluster,
    error::{Error, Result, die},
    property::{self, Properties},
    router::{Call, Routes},
};
use serde_json::{Value, json};
use std::{collections::BTreeMap, net::IpAddr};

pub fn routes(routes: &mut Routes) {
    let (config, hosts) = ("/nodes/{node}/config", "/nodes/{node}/hosts");
    routes.get(config, show).needs("/", &["Sys.Audit"]);
    routes.put(config, change).needs("/", &["Sys.Modify"]);
    routes.get(hosts, show_hosts).needs("/", &["Sys.Audit"]);
    routes
        .post(hosts, write_hosts)
        .needs(super::PATH, &["Sys.Modify"])
        .without_quorum();
    routes.take_digests(&["PUT /nodes/{node}/config", "POST /nodes/{node}/hosts"]);
}

fn show(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let mut config = addressed(cluster, call)?.config.clone();
    match call.get("property") {
        Some(wanted) => config.retain(|key, _| key == wanted),
        None if config.is_empty() => {}
        None => drop(config.insert("digest".to_owned(), property::digest(&config))),
    }
    Ok(property::to_json(&config, &[]))
}

fn change(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let mut config = addressed(cluster, call)?.config.clone();
    if !config.is_empty() {
        property::check_digest(call.get("digest"), &property::digest(&config))?;
    }
    config.extend(call.except(&["node", "delete", "digest"]));
    for key in call.list("delete") {
        config.remove(key);
    }
    if let Some(text) = config.remove("description").filter(|it| !it.is_empty()) {
        let comment = format!("{}\n", text.trim_end_matches('\n'));
        config.insert("description".to_owned(), comment);
    }
    acme_domains(cluster, &config)?;
    addressed(cluster, call)?.config = config;
    Ok(Value::Null)
}

pub fn acme_domains(cluster: &Cluster, config: &Properties) -> Result<Vec<String>> {
    let mut keys = BTreeMap::new();
    if let Some(acme) = config.get("acme") {
        let listed = property::parse(acme, None)?.remove("domains");
        for domain in listed.iter().flat_map(|list| list.split(';')) {
            if keys.insert(domain.to_lowercase(), "acme").is_some() {
                return die(format!(
                    "duplicate domain '{domain}' in ACME config properties"
                ));
            }
        }
    }
    for (key, text) in config.iter().filter(|it| it.0.starts_with("acmedomain")) {
        let mut entry = property::parse(text, Some("domain"))?;
        let domain = entry.remove("domain").unwrap_or_default().to_lowercase();
        if let Some(other) = keys.insert(domain.clone(), key) {
            return die(format!(
                "duplicate domain '{domain}' in ACME config properties '{key}' and '{other}'"
            ));
        }
        if let Some(plugin) = entry.get("plugin").filter(|it| *it != "standalone")
            && !cluster.acme_plugins.contains_key(plugin)
        {
            return die(format!(
                "plugin '{plugin}' for domain '{domain}' not found!"
            ));
        }
    }
    Ok(keys.into_keys().collect())
}

fn hosts(cluster: &mut Cluster, call: &Call) -> Result<String> {
    let name = call.node();
    let installed = format!(
        "127.0.0.1 localhost.localdomain localhost\n192.0.2.10 {name}.example.com {name}\n"
    );
    Ok(addressed(cluster, call)?.hosts.clone().unwrap_or(installed))
}

fn show_hosts(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let data = hosts(cluster, call)?;
    Ok(json!({"digest": property::digest(&data), "data": data}))
}

fn write_hosts(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    property::check_digest(
        call.get("digest"),
        &property::digest(&hosts(cluster, call)?),
    )?;
    let data = call.required("data")?;
    for line in data.lines().filter(|it| !it.trim().starts_with('#')) {
        let mut words = line.split_whitespace();
        if let Some(address) = words.next().filter(|it| it.parse::<IpAddr>().is_err()) {
            return Err(Error::param("data", format!("Invalid IP '{address}'")));
        }
        let is_odd = |c: char| !c.is_ascii_alphanumeric() && !".-".contains(c);
        if let Some(name) = words.find(|name| name.contains(is_odd)) {
            return Err(Error::param("data", format!("Invalid Hostname '{name}'")));
        }
    }
    addressed(cluster, call)?.hosts = Some(data.to_owned());
    Ok(Value::Null)
}
