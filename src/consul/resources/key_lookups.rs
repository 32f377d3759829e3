//! The `consul_keys` and `consul_key_prefix` data sources.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use async_trait::async_trait;
use consul_api::Client;
use consul_api::kv::{Entry, as_read};
use tfplugin::{Attr, DataSource, Diagnostics, Query, Schema, Value};

use super::{map_value, scope, stored_keys};

type Found = BTreeMap<String, Entry>;

fn schema(doc: &'static str, blocks: &'static str, mut own: Vec<Attr>) -> Schema {
    own.extend([
        Attr::block_set(
            blocks,
            "A key to read.",
            vec![
                Attr::string("name", "The name that the value has in `var`.").required(),
                Attr::string("path", "The key's path.").required(),
                Attr::string(
                    "default",
                    "The value to use if the key is missing or empty.",
                ),
            ],
        ),
        Attr::string_map("var", "The values, by `name`.").read_only(),
        Attr::legacy_id("Always `-`."),
        scope::datacenter(),
        scope::namespace(),
        scope::partition(),
        scope::token(),
    ]);
    Schema::new(doc, own).legacy()
}

fn path_of(prefix: &str, block: &Value) -> String {
    as_read(&format!("{prefix}{}", block["path"].text()))
}

/// `var`: the value of each block that has a `name`. As in hashicorp/consul, `default` also replaces an empty value.
pub fn variables(blocks: &[Value], prefix: &str, found: &Found) -> Value {
    Value::object(blocks.iter().filter_map(|block| {
        let name = block["name"].filled()?;
        let stored = found
            .get(&path_of(prefix, block))
            .map(Entry::text)
            .filter(|text| !text.is_empty());
        Some((
            name,
            stored
                .unwrap_or_else(|| block["default"].text().to_owned())
                .into(),
        ))
    }))
}

async fn read_blocks(client: &Client, blocks: &[Value], prefix: &str) -> Result<Found> {
    let paths: Vec<String> = blocks.iter().map(|block| path_of(prefix, block)).collect();
    if paths.iter().any(String::is_empty) {
        bail!("a `path` is empty");
    }
    Ok(client.read_keys(paths.iter().map(String::as_str)).await?)
}

fn warn_of_binary<'a>(entries: impl Iterator<Item = &'a Entry>, diagnostics: &mut Diagnostics) {
    let binary: Vec<&str> = entries
        .filter(|entry| str::from_utf8(&entry.value).is_err())
        .map(|entry| entry.key.as_str())
        .collect();
    if let Some(first) = binary.first() {
        let detail = format!(
            "Terraform's strings are UTF-8, so some bytes of these keys were replaced: {}.",
            stored_keys::sample(&binary)
        );
        diagnostics.warn(
            "",
            format!("Values that are not text, such as {first:?}"),
            detail,
        );
    }
}

pub struct KeysLookup;

#[async_trait]
impl DataSource<Client> for KeysLookup {
    fn schema(&self) -> Schema {
        let strict = Attr::bool(
            "error_on_missing_keys",
            "Fail if a key without a `default` is missing.",
        );
        schema(
            "Reads individual keys from Consul's key store.",
            "key",
            vec![strict],
        )
    }

    async fn read(&self, client: &Client, query: &mut Query) -> Result<Value> {
        let client = scope::client_for(client, &query.config).await?;
        let blocks = query.config["key"].items();
        let found = read_blocks(&client, blocks, "").await?;
        let missing = blocks.iter().filter(|block| {
            block["default"].is_empty() && !found.contains_key(&path_of("", block))
        });
        let missing: Vec<&str> = missing.map(|block| block["path"].text()).collect();
        if query.config["error_on_missing_keys"].is_true() && !missing.is_empty() {
            bail!(
                "`error_on_missing_keys` is set, and Consul has no key {}",
                stored_keys::sample(&missing)
            );
        }
        warn_of_binary(found.values(), &mut query.diagnostics);
        Ok(scope::located(&client, &query.config)
            .await?
            .with("id", "-")
            .with("var", variables(blocks, "", &found)))
    }
}

pub struct PrefixLookup;

#[async_trait]
impl DataSource<Client> for PrefixLookup {
    fn schema(&self) -> Schema {
        schema("Reads the keys under a prefix in Consul's key store.", "subkey", vec![
            Attr::string("path_prefix", "The start of every key's path, usually ending in `/`.").required(),
            Attr::string_map("subkeys", "Every value, by path below the prefix. Set only if there is no `subkey` block.").read_only(),
        ])
    }

    async fn read(&self, client: &Client, query: &mut Query) -> Result<Value> {
        let client = scope::client_for(client, &query.config).await?;
        let (prefix, blocks) = (
            as_read(query.config["path_prefix"].text()),
            query.config["subkey"].items(),
        );
        let found = read_blocks(&client, blocks, &prefix).await?;
        warn_of_binary(found.values(), &mut query.diagnostics);
        let mut state = scope::located(&client, &query.config)
            .await?
            .with("id", "-")
            .with("var", variables(blocks, &prefix, &found));
        if blocks.is_empty() {
            let listing = client.list_keys(&prefix).await?;
            if listing.filtered {
                let detail = format!(
                    "The token may not read every key under {prefix:?}; `subkeys` holds the others."
                );
                query.diagnostics.warn(
                    "path_prefix",
                    format!("Some keys are hidden under {prefix:?}"),
                    detail,
                );
            }
            warn_of_binary(listing.entries.iter(), &mut query.diagnostics);
            let below =
                |entry: &Entry| Some((entry.key.strip_prefix(&prefix)?.to_owned(), entry.text()));
            state.set(
                "subkeys",
                map_value(listing.entries.iter().filter_map(below).collect()),
            );
        }
        Ok(state)
    }
}
