//! `enc`: a Puppet external node classifier.

use std::collections::BTreeSet;
use std::io::{self, Write};

use anyhow::{Result, ensure};
use consul_api::fleet::{Fleet, Variables};
use serde::Serialize;

use super::fleet::Source;

#[derive(clap::Args)]
pub struct Args {
    /// The node's certificate name
    name: String,
    #[command(flatten)]
    source: Source,
}

#[derive(Default, Serialize)]
struct Classification<'a> {
    classes: BTreeSet<String>,
    parameters: Variables,
    #[serde(skip_serializing_if = "Option::is_none")]
    environment: Option<&'a str>,
}

pub async fn run(args: Args) -> Result<()> {
    let name = args.name.trim().trim_end_matches('.');
    ensure!(!name.is_empty(), "the certificate name is empty");
    let store = args.source.open().await?;
    let fleet = store.fleet().await?;
    for candidate in [name, short_name(name)] {
        if let Some(host) = fleet.host(candidate)? {
            store.confirm_groups(&fleet, [host]).await?;
            break;
        }
        store.confirm_absent(candidate).await?;
    }
    let classification = match classify(&fleet, name)? {
        Some(classification) => classification,
        // Failing here would also stop the nodes that site.pp alone classifies.
        None => {
            eprintln!("warning: the inventory has no host {name:?}, so it gets no classes");
            Classification::default()
        }
    };
    io::stdout().write_all(&yaml(&classification)?)?;
    Ok(())
}

/// An IP address has no short form.
fn short_name(name: &str) -> &str {
    match name.split_once('.') {
        Some((short, _)) if name.parse::<std::net::IpAddr>().is_err() => short,
        _ => name,
    }
}

fn classify<'a>(fleet: &'a Fleet, name: &str) -> Result<Option<Classification<'a>>> {
    let host = match fleet.host(name)? {
        None => fleet.host(short_name(name))?,
        found => found,
    };
    let Some(host) = host else {
        return Ok(None);
    };
    Ok(Some(Classification {
        classes: fleet.classes_of(host)?,
        parameters: fleet.variables_of(host)?,
        environment: host.environment()?,
    }))
}

/// YAML's flow style, which is JSON but for what [`FlowStyle`] changes. Every string is quoted,
/// so `no`, `0755` and `:a` stay strings under the YAML 1.1 rules that Puppet applies.
fn yaml(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    value.serialize(&mut serde_json::Serializer::with_formatter(
        &mut text, FlowStyle,
    ))?;
    text.push(b'\n');
    Ok(text)
}

struct FlowStyle;

impl serde_json::ser::Formatter for FlowStyle {
    /// ASCII only: Puppet decodes the output in its own locale, and YAML forbids or folds some characters.
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        writer: &mut W,
        fragment: &str,
    ) -> io::Result<()> {
        fragment
            .chars()
            .try_for_each(|character| match u32::from(character) {
                ..0x7f => write!(writer, "{character}"),
                code @ ..0x1_0000 => write!(writer, "\\u{code:04x}"),
                code => write!(writer, "\\U{code:08x}"),
            })
    }

    /// YAML 1.1 reads `1e21` as a string.
    fn write_f64<W: ?Sized + Write>(&mut self, writer: &mut W, value: f64) -> io::Result<()> {
        write!(
            writer,
            "{value}{}",
            if value.fract() == 0.0 { ".0" } else { "" }
        )
    }

    fn begin_object_value<W: ?Sized + Write>(&mut self, writer: &mut W) -> io::Result<()> {
        writer.write_all(b": ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn the_full_name_wins_over_the_short_one_in_any_case() {
        let fleet = Fleet::of(&[
            ("hosts/Web1/environment", "short\r\n"),
            ("hosts/web1.example.test/environment", "full"),
            ("hosts/192/environment", "number"),
        ]);
        let environment = |name| {
            classify(&fleet, name)
                .unwrap()
                .and_then(|found| found.environment)
        };
        assert_eq!(environment("WEB1.Example.Test"), Some("full"));
        assert_eq!(environment("web1.other.test"), Some("short"));
        assert_eq!(environment("web10"), None);
        assert_eq!(environment("192.0.2.1"), None);
    }

    #[test]
    fn the_output_is_ascii_and_keeps_each_type() {
        let text = yaml(&json!({ "a": ["é\u{85}\u{7f}🔑\n\"", "no", 1e21, 1e-7, 3] })).unwrap();
        let expected = r#"{"a": ["\u00e9\u0085\u007f\U0001f511\n\"","no",1000000000000000000000.0,0.0000001,3]}"#;
        assert_eq!(String::from_utf8(text).unwrap().trim_end(), expected);
    }
}
