//! `proxmox_virtual_environment_time` and `_dns`, and `proxmox_node_config`.

use std::net::IpAddr;

use chrono::{DateTime, FixedOffset, SecondsFormat};
use pve::api::Options;
use tfplugin::{Attr, Diagnostics, Value};

use crate::proxmox::object::binding::{Bind, trimmed_text};
use crate::proxmox::object::text::not_zero;
use crate::proxmox::object::{BlankInSource, Destroy, Names, Object, Update};

const SERVER_KEYS: [&str; 3] = ["dns1", "dns2", "dns3"];

pub fn objects() -> Vec<Object> {
    vec![time(), dns(), notes()]
}

pub(super) fn attributes(own: Vec<Attr>) -> Vec<Attr> {
    let shared = vec![
        Attr::legacy_id("The node's name, with a suffix."),
        Attr::string("node_name", "The node.").required().replaces(),
    ];
    [shared, own].concat()
}

pub(super) fn settings(object: Object) -> Object {
    Object {
        legacy: true,
        update: Update::Whole,
        destroy: Destroy::Keep,
        read_with: Some(("/nodes/{node_name}", "Sys.Audit")),
        write_with: Some(("/nodes/{node_name}", "Sys.Modify")),
        data_source: true,
        ..object
    }
}

/// The node's clock, in the zone whose own reading of it is under `key`.
fn clock(options: &Options, key: &str) -> Option<String> {
    let seconds = |key| options.get(key)?.parse::<i64>().ok();
    let offset = i32::try_from(seconds(key)?.checked_sub(seconds("time")?)?).ok()?;
    let time = DateTime::from_timestamp(seconds("time")?, 0)?
        .with_timezone(&FixedOffset::east_opt(offset)?);
    Some(time.to_rfc3339_opts(SecondsFormat::Secs, true))
}

fn time_attributes() -> Vec<Attr> {
    let reading = |name, key, doc| {
        let attribute = Attr::string(name, doc).read_only().volatile().key(key);
        attribute.custom(|options, key| clock(options, key).into(), |_, _, _| Ok(()))
    };
    attributes(vec![
        Attr::string("time_zone", "The zone, such as `Europe/Vienna` or `UTC`.")
            .required()
            .matching(
                r"\s*[A-Za-z0-9_+/-]+\s*",
                "a zone's name, such as `America/New_York`",
            )
            .normalized(trimmed_text)
            .key("timezone"),
        reading(
            "local_time",
            "localtime",
            "The node's time at the last refresh, in its zone.",
        ),
        reading(
            "utc_time",
            "time",
            "The node's time at the last refresh, in UTC.",
        ),
    ])
}

fn time() -> Object {
    let doc = "A node's time zone. Destroying this leaves it set.";
    Object {
        id: Some("{node_name}_time"),
        ..settings(Object::new(
            Names::Long("time"),
            "nodes/{node_name=node}/time",
            doc,
            time_attributes,
        ))
    }
}

/// Proxmox drops a fourth or a repeated server without a word.
fn validate_servers(dns: &Value, diagnostics: &mut Diagnostics) {
    let servers: Vec<_> = dns["servers"].strings().collect();
    let repeats = (1..servers.len()).any(|index| servers[..index].contains(&servers[index]));
    if repeats || dns["servers"].items().len() > SERVER_KEYS.len() {
        diagnostics.error(
            "servers",
            "Invalid servers",
            "A node takes at most three servers, each once.",
        );
    }
}

fn dns_attributes() -> Vec<Attr> {
    attributes(vec![
        Attr::string(
            "domain",
            "The search domain; several are separated by spaces.",
        )
        .required()
        .matching(r"\s*\S[^\r\n]*\s*", "a domain, on one line")
        .normalized(trimmed_text)
        .validate(not_zero)
        .key("search")
        .unencoded(),
        Attr::strings(
            "servers",
            "The addresses of up to three name servers, in order.",
        )
        .validate(|server| match server.text().parse::<IpAddr>() {
            Ok(address) if !address.is_unspecified() => Ok(()),
            _ => Err("must hold IP addresses".into()),
        })
        .normalized(|servers| {
            Value::list(servers.items().iter().filter(|server| !server.is_empty()))
        })
        .custom(
            |options, _| Value::list(SERVER_KEYS.iter().filter_map(|key| options.get(key))),
            |options, _, servers| {
                for (index, key) in SERVER_KEYS.iter().enumerate() {
                    options.set(key, &servers[index]);
                }
                Ok(())
            },
        ),
    ])
}

fn dns() -> Object {
    let doc = "A node's resolver settings. Destroying this leaves them set.";
    Object {
        id: Some("{node_name}_dns"),
        validate: validate_servers,
        // Proxmox writes every domain to resolv.conf, and reports the first.
        reconcile: |fresh, stored| {
            if stored["domain"].text().split_whitespace().next() == fresh["domain"].filled() {
                fresh.set("domain", &stored["domain"]);
            }
        },
        ..settings(Object::new(
            Names::Long("dns"),
            "nodes/{node_name=node}/dns",
            doc,
            dns_attributes,
        ))
    }
}

fn notes() -> Object {
    let doc = "A node's notes. Destroying this removes them, and leaves its other options.";
    let attributes = || {
        vec![
            Attr::string("id", "The node's name.").read_only(),
            Attr::string("node_name", "The node.").required().replaces(),
            Attr::string("description", "The notes, in Markdown.")
                .validate(not_zero)
                .normalized(trimmed_text)
                .key("description")
                .codec(|text| text.trim_end_matches('\n').into(), Value::to_string)
                .extend(BlankInSource),
        ]
    };
    Object {
        destroy: Destroy::Reset,
        partial: true,
        takes_digest: true,
        read_with: Some(("/", "Sys.Audit")),
        write_with: Some(("/", "Sys.Modify")),
        data_source: true,
        ..Object::new(
            Names::Short("node_config"),
            "nodes/{node_name=node}/config",
            doc,
            attributes,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_local_time_is_the_same_instant_with_the_nodes_offset() {
        let options = Options::from_iter([("time", "1700000000"), ("localtime", "1700019800")]);
        assert_eq!(clock(&options, "time").unwrap(), "2023-11-14T22:13:20Z");
        assert_eq!(
            clock(&options, "localtime").unwrap(),
            "2023-11-15T03:43:20+05:30"
        );
    }
}
