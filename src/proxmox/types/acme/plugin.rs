//! `proxmox_acme_dns_plugin`

use base64::prelude::{BASE64_STANDARD, Engine};
use pve::api::{Fields, Options, Phrase};
use serde_json::Value as Json;
use tfplugin::{Attr, Diagnostics, Value};

use crate::proxmox::checks::Supply;
use crate::proxmox::object::binding::Bind;
use crate::proxmox::object::secret::OpenSecret;
use crate::proxmox::object::secret::with_twin;
use crate::proxmox::object::section::section_name;
use crate::proxmox::object::text::from_bytes;
use crate::proxmox::object::{Names, Object};

pub fn dns() -> Object {
    let doc = "How Proxmox proves control of a domain through a DNS service.";
    let path = "cluster/acme/plugins/{plugin=id}";
    Object {
        supplies: Some(|name| Supply::AcmePlugin(name)),
        subtype: Some("dns"),
        gone: Some(Phrase::NoSuchAcmePlugin),
        takes_digest: true,
        read_with: Some(("/", "Sys.Modify")),
        write_with: Some(("/", "Sys.Modify")),
        options,
        validate,
        ..Object::new(Names::Both("acme_dns_plugin"), path, doc, attributes)
    }
}

/// Proxmox takes `data` in base64, and shows it decoded.
pub fn options(reply: &Json) -> Options {
    let mut options = Options::from_reply(reply);
    options.set(
        "data",
        BASE64_STANDARD.encode(from_bytes(&reply.text("data"))),
    );
    options
}

fn decode(encoded: &str) -> Value {
    let bytes = BASE64_STANDARD.decode(encoded).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let lines = text.lines().filter(|line| !line.trim().is_empty());
    let pairs = lines.map(|line| line.split_once('=').unwrap_or((line, "")));
    Value::object(pairs.map(|(name, value)| (name, value.into())))
}

fn encode(data: &Value) -> String {
    let lines = data
        .entries()
        .map(|(name, value)| format!("{name}={}", value.text()));
    BASE64_STANDARD.encode(Vec::from_iter(lines).join("\n"))
}

/// The message quotes no value, since any may be a secret.
fn validate(config: &Value, diagnostics: &mut Diagnostics) {
    for attribute in ["data", "data_wo"] {
        for (name, value) in config[attribute].entries() {
            if name.is_empty()
                || name.contains(['=', '\r', '\n'])
                || value.text().contains(['\r', '\n'])
            {
                let detail = format!(
                    "Proxmox keeps each entry as one line, `name=value`, and {name:?} does not fit that."
                );
                diagnostics.error(attribute, "Invalid data", detail);
            }
        }
    }
}

pub fn attributes() -> Vec<Attr> {
    let data = Attr::string_map(
        "data",
        "The service's variables, such as `CF_Token`. They show in plans, and are stored in the state.",
    ).extend(OpenSecret(|data| !data.is_empty()));
    let own = vec![
        section_name("plugin", "The plugin's name.")
            .required()
            .replaces(),
        Attr::string("api", "The service, as acme.sh names it, such as `cf`.")
            .required()
            .matching("[a-z0-9_]+", "a name such as `cf`")
            .key("api"),
        Attr::bool("disable", "Whether it is switched off.")
            .normalized(|on| on.is_true().then_some(true).into())
            .key("disable"),
        Attr::int(
            "validation_delay",
            "The seconds to wait for the record to spread.",
        )
        .computed()
        .default(30)
        .between(0, 172_800)
        .key("validation-delay"),
        Attr::string("digest", "A hash of all the plugins.")
            .computed()
            .volatile()
            .unsupported("each write carries the digest that was just read")
            .key("digest"),
    ];
    [
        own,
        with_twin(
            data.key("data").codec(decode, encode),
            "data_wo",
            "data_wo_version",
        ),
    ]
    .concat()
}
