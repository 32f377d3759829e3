//! `initialization`: what Proxmox writes into the container's own files.

use pve::ids::split_list;
use tfplugin::{Attr, Value};

use super::{NETWORK, OPTIONS, text};
use crate::proxmox::guest::common::{address_families, public_keys};
use crate::proxmox::guest::settings::{Declare, Slot};
use crate::proxmox::object::binding::{Bind, trimmed_text};

const LEAST_PASSWORD_CHARS: usize = 5;

fn are_addresses(value: &Value) -> Result<(), String> {
    let is_address = |text: &str| {
        text.split('%')
            .next()
            .is_some_and(|address| address.parse::<std::net::IpAddr>().is_ok())
    };
    match split_list(value.text()).all(is_address) {
        true => Ok(()),
        false => Err("must be an IP address".into()),
    }
}

fn are_domains(value: &Value) -> Result<(), String> {
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    match split_list(value.text()).all(|domain| domain.split('.').all(is_label)) {
        true => Ok(()),
        false => Err("must hold DNS names: ASCII letters, digits, hyphens and dots".into()),
    }
}

fn words(text: &Value) -> Value {
    Vec::from_iter(split_list(text.text())).join(" ").into()
}

fn user_account() -> Attr {
    Attr::block(
        "user_account",
        "How root logs in. It is set only when an archive is unpacked.",
        vec![
            public_keys(),
            text("password", "Root's password. It is kept in the state.")
                .sensitive()
                .validate(|password| {
                    match password.text().chars().count() >= LEAST_PASSWORD_CHARS {
                        true => Ok(()),
                        false => Err(format!(
                            "must have at least {LEAST_PASSWORD_CHARS} characters"
                        )),
                    }
                }),
        ],
    )
    .replaces_guest()
}

pub fn attributes() -> Vec<Attr> {
    let dns = Attr::block(
        "dns",
        "Name resolution; the node's own if omitted.",
        vec![
            text(
                "domain",
                "The search domains in order, separated by spaces.",
            )
            .validate(are_domains)
            .normalized(words)
            .key("searchdomain")
            .codec(|names| names.into(), |names| words(names).to_string()),
            text("server", "The name servers, separated by spaces.")
                .validate(are_addresses)
                .deprecated("Use `servers`."),
            Attr::strings("servers", "The name servers, in order.")
                .validate(are_addresses)
                .normalized(|servers| Value::list(servers.strings().flat_map(split_list)))
                .key("nameserver")
                .separator(" "),
        ],
    );
    let fields = vec![
        text("hostname", "The host name.")
            .matching(r"[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?(\.[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?)*", "a DNS name: letters, digits, hyphens and dots")
            .key("hostname")
            .sticky(true)
            .restarts(),
        text("entrypoint", "The command to run in place of /sbin/init. Needs Proxmox 9.1.")
            .matching(r"[^\x00-\x08\x0a-\x1F\x7F]+\s*", "one line")
            .normalized(trimmed_text)
            .key("entrypoint")
            .unencoded()
            .codec(|command| command.into(), |command| trimmed_text(command).to_string())
            .needs(OPTIONS)
            .restarts(),
        dns.restarts(),
        Attr::blocks("ip_config", "The addresses of the `network_interface` at the same position.", address_families(are_addresses))
        .count(0, 10)
        .slot(Slot::Indexed("ipconfig")),
        user_account(),
    ];
    vec![
        Attr::block(
            "initialization",
            "The container's name, addresses and login.",
            fields,
        )
        .needs(NETWORK),
    ]
}
