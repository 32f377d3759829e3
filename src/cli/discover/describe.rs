//! Reads each object as an import would, and writes its resource.

use std::io::IsTerminal;

use anyhow::{Result, ensure};
use futures::{StreamExt, stream};
use tfplugin::{Attr, Diagnostics, Engine, Outcome, Severity, Value};

use super::hcl::Body;
use super::references::References;
use super::{Found, Origin, telmate};
use crate::proxmox::object::secret::OpenSecret;
use crate::proxmox::{Proxmox, rounded_disks};

const READS_AT_ONCE: usize = 8;

struct Described {
    body: Body,
    node: String,
    /// The attribute that takes a variable, since it is secret.
    secret: Option<&'static str>,
}

/// What cannot be read is left out, and nothing refers to it.
pub async fn blocks(
    engine: &Engine<Proxmox>,
    found: &[Found],
    addresses: &[String],
    warnings: &mut Diagnostics,
) -> Vec<String> {
    let (mut references, mut described) = (References::default(), Vec::new());
    let reads = stream::iter(found).map(|it| read(engine, it));
    let mut reads = reads.buffered(READS_AT_ONCE).enumerate();
    while let Some((index, state)) = reads.next().await {
        let (
            Found {
                type_name, origin, ..
            },
            address,
        ) = (&found[index], &addresses[index]);
        match state.and_then(|read| Ok((describe(engine, type_name, &read.value)?, read))) {
            Ok((resource, read)) => {
                let rounded = rounded_disks(&read.private).join(", ");
                if !rounded.is_empty() {
                    let detail = format!(
                        "Sizes are in whole GiB, so a replacement would not have the present size of {rounded}."
                    );
                    warnings.warn("", format!("A disk of {address} is rounded down"), detail);
                }
                references.note(type_name, address, &read.value);
                described.push((resource, origin, address));
            }
            Err(error) => {
                let summary = format!("No {type_name} was written for {}", origin.title());
                warnings.warn("", summary, format!("{error:#}"));
            }
        }
        if std::io::stderr().is_terminal() {
            let end = if index + 1 == found.len() { "\n" } else { "" };
            eprint!("\rRead {} of {}{end}", index + 1, found.len());
        }
    }
    let text = |(resource, origin, address): &(Described, &Origin, &String)| {
        format!(
            "{}\n{}",
            origin.block(address),
            resource.text(address, &references)
        )
    };
    described.iter().map(text).collect()
}

fn without_errors(diagnostics: Diagnostics) -> Result<()> {
    let error = diagnostics
        .into_iter()
        .find(|it| it.severity == Severity::Error);
    error.map_or(Ok(()), |error| Err(error.into()))
}

async fn read(engine: &Engine<Proxmox>, found: &Found) -> Result<Outcome> {
    let start = match &found.origin {
        Origin::Import(id) => engine.import(&found.type_name, id).await?,
        Origin::Moved {
            type_name, state, ..
        } => engine.move_state(telmate::moved(type_name, state.clone()), &found.type_name)?,
    };
    let read = engine
        .read(&found.type_name, &start.value, start.private)
        .await?;
    without_errors(read.diagnostics.clone())?;
    ensure!(!read.value.is_null(), "Proxmox no longer has it.");
    Ok(read)
}

fn describe(engine: &Engine<Proxmox>, type_name: &str, state: &Value) -> Result<Described> {
    let attributes = &engine.resource_schema(type_name)?.attributes;
    let validate = |config: &Value| without_errors(engine.validate_resource(type_name, config)?);
    let mut config = engine.generate(type_name, state)?;
    let mut secret = readable_secret(attributes, &config);
    if secret.is_none()
        && let Err(error) = validate(&config)
    {
        let mut secrets = attributes
            .iter()
            .filter(|it| it.write_only)
            .map(|it| it.name);
        let missing =
            secrets.find(|name| validate(&config.clone().with(name, Value::Unknown)).is_ok());
        secret = Some(missing.ok_or(error)?);
    }
    if let Some(name) = secret {
        config.set(name, Value::Unknown);
    }
    Ok(Described {
        body: Body::of(attributes, &config),
        node: state.get("node_name").to_string(),
        secret,
    })
}

fn readable_secret(attributes: &[Attr], config: &Value) -> Option<&'static str> {
    let is_secret = |it: &&Attr| {
        it.extension()
            .is_some_and(|OpenSecret(holds)| holds(&config[it.name]))
    };
    attributes.iter().find(is_secret).map(|it| it.name)
}

impl Described {
    fn text(&self, address: &str, references: &References) -> String {
        let (type_name, name) = address.split_once('.').unwrap_or_default();
        let kind = type_name.trim_start_matches("proxmox_");
        let variable =
            (self.secret).map(|secret| format!("{kind}_{name}_{}", secret.trim_end_matches("_wo")));
        let refer = |attribute: &str, value: &Value| match value {
            Value::Unknown => variable.as_ref().map(|it| format!("var.{it}")),
            _ => references.find(address, &self.node, attribute, value),
        };
        let body = self.body.text("  ", &refer);
        let declaration = variable.as_ref().map(|it| {
            let of = if self.secret == Some("data") {
                "map(string)"
            } else {
                "string"
            };
            format!("\nvariable \"{it}\" {{\n  type      = {of}\n  sensitive = true\n}}\n")
        });
        format!(
            "resource \"{type_name}\" \"{name}\" {{\n{body}}}\n{}",
            declaration.unwrap_or_default()
        )
    }
}
