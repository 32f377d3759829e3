//! `consul_key_prefix`: sole ownership of every key under a prefix.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use async_trait::async_trait;
use consul_api::{Change, Client, Error, kv};
use icu_normalizer::ComposingNormalizerBorrowed;
use tfplugin::{Apply, Attr, Diagnostics, Plan, Refresh, Resource, Schema, Value};

use super::stored_keys::{self, Content, Contents};
use super::{map_value, scope, without_nulls};

/// Set from an import to the first update: the import had to guess which keys are `subkey` blocks.
const NOTATION_GUESSED: &str = "notation_guessed";
/// The id of the empty prefix.
const ROOT: &str = "/";

pub struct KeyPrefix;

#[async_trait]
impl Resource<Client> for KeyPrefix {
    fn schema(&self) -> Schema {
        let subkey = vec![
            Attr::string("path", "The key's path below the prefix.").required(),
            Attr::string("value", "The value.").required(),
            stored_keys::flags(),
        ];
        let attributes = vec![
            Attr::legacy_id("The prefix."),
            Attr::string("path_prefix", "The start of every key's path, usually ending in `/`. Other keys that start with it are deleted.")
                .required()
                .replaces()
                .validate(|prefix| kv::path_problem(prefix.text()).map_or(Ok(()), |problem| Err(problem.into()))),
            Attr::string_map("subkeys", "Values, by path below the prefix.").normalized(without_nulls),
            Attr::block_set("subkey", "A key that needs `flags`.", subkey),
            scope::datacenter(),
            scope::namespace(),
            scope::partition(),
            scope::token(),
        ];
        Schema::new(
            "All the keys under a prefix in Consul's key store.",
            attributes,
        )
        .legacy()
        .import_id("`prefix/`")
        .identified_as("{path_prefix}")
    }

    fn validate(&self, config: &Value, diagnostics: &mut Diagnostics) {
        if config["path_prefix"].is_known() {
            let is_known = config.is_known();
            let keys = entries(config)
                .map(|(attribute, path, content)| (attribute, path, is_known.then_some(content)));
            stored_keys::validate(keys, diagnostics);
        }
    }

    async fn plan(&self, client: Option<&Client>, plan: &mut Plan) -> Result<()> {
        if !plan.writes() {
            return Ok(());
        }
        let guessed = plan.private.get(NOTATION_GUESSED).unwrap_or(false);
        if guessed && plan.planned.is_known() && contents(&plan.planned) == contents(&plan.prior) {
            for attribute in ["subkeys", "subkey"] {
                plan.planned.set(attribute, &plan.prior[attribute]);
            }
        }
        stored_keys::check_sizes(client, &plan.config, &contents(&plan.planned), "").await
    }

    async fn create(&self, client: &Client, apply: &mut Apply) -> Result<()> {
        let prefix = apply.planned["path_prefix"].text();
        let mut existing = scope::client_for(client, &apply.planned)
            .await?
            .list_keys(prefix)
            .await?
            .entries;
        existing.retain(|entry| !is_secret(entry));
        if !existing.is_empty() {
            let paths: Vec<&str> = existing.iter().map(|entry| entry.key.as_str()).collect();
            bail!(
                "keys already exist under {prefix:?}, and this resource would delete them: {}. \
                 Import it with the id {:?}, or delete them first",
                stored_keys::sample(&paths),
                id_of(prefix)
            );
        }
        self.update(client, apply).await
    }

    async fn read(&self, client: &Client, refresh: &mut Refresh) -> Result<Option<Value>> {
        let prior = &refresh.prior;
        let client = scope::client_for(client, prior).await?;
        let prefix = prior["path_prefix"].text();
        let listing = client.list_keys(prefix).await?;
        if listing.filtered {
            bail!(
                "Consul hides some keys under {prefix:?} from this token, which needs `key_prefix {prefix:?} {{ policy = \"write\" }}` with no `deny` below"
            );
        }
        let mut found: BTreeMap<_, _> = listing
            .entries
            .into_iter()
            .map(|entry| (entry.key.clone(), entry))
            .collect();
        // The list leaves out what the token may not read, so a key that went missing gets a second look.
        let known = contents(prior);
        let unlisted: Vec<&str> = known
            .keys()
            .filter(|key| !found.contains_key(*key))
            .map(String::as_str)
            .collect();
        found.extend(client.read_keys(unlisted).await?);
        found.retain(|_, entry| !is_secret(entry));
        if refresh.imported {
            if found.is_empty() {
                return Ok(None);
            }
            refresh.private.set(NOTATION_GUESSED, true);
        }

        let (mut blocks, mut subkeys) = (Vec::new(), BTreeMap::new());
        let in_blocks: BTreeSet<_> = prior["subkey"]
            .items()
            .iter()
            .map(|block| block["path"].text())
            .collect();
        for (key, entry) in &found {
            let path = key.strip_prefix(prefix).unwrap_or(key);
            let is_block = in_blocks.contains(path) || (refresh.imported && entry.flags != 0);
            if is_block {
                blocks.push(Value::object([
                    ("path", path.into()),
                    ("value", entry.text().into()),
                    ("flags", entry.flags.into()),
                ]));
            }
            if !is_block || !prior["subkeys"][path].is_null() {
                subkeys.insert(path.to_owned(), entry.text());
            }
        }
        Ok(Some(
            scope::located(&client, prior)
                .await?
                .with("subkey", blocks)
                .with("subkeys", map_value(subkeys)),
        ))
    }

    async fn update(&self, client: &Client, apply: &mut Apply) -> Result<()> {
        let client = scope::client_for(client, &apply.planned).await?;
        let state = scope::located(&client, &apply.planned)
            .await?
            .with("id", id_of(apply.planned["path_prefix"].text()));
        let (before, after) = (contents(&apply.prior), contents(&apply.planned));
        let mut changes = stored_keys::writes(&before, &after);
        let mut dropped: BTreeSet<String> = before
            .into_keys()
            .filter(|key| !after.contains_key(key))
            .collect();
        // Terraform composes accents, so the state may spell a stray key otherwise than Consul does.
        if dropped.iter().any(|key| !key.is_ascii()) {
            let stored = client
                .list_keys(apply.planned["path_prefix"].text())
                .await?
                .entries;
            let is_dropped = |key: &String| {
                dropped.contains(&*ComposingNormalizerBorrowed::new_nfc().normalize(key))
            };
            let respelt: Vec<String> = stored
                .into_iter()
                .map(|entry| entry.key)
                .filter(is_dropped)
                .collect();
            dropped.extend(respelt);
        }
        changes.extend(dropped.into_iter().map(|key| Change::Delete { key }));
        apply.private.remove(NOTATION_GUESSED);
        stored_keys::commit(&client, &changes, state, apply).await
    }

    async fn delete(&self, client: &Client, apply: &mut Apply) -> Result<()> {
        // An empty prefix means the whole store, so a damaged state must not pass for one.
        let Some(prefix) = apply.prior["path_prefix"].as_str() else {
            bail!("the state has no `path_prefix`; remove the resource with `terraform state rm`");
        };
        let client = scope::client_for(client, &apply.prior).await?;
        // A token may be allowed to write the prefix and not to list it.
        let entries = match client.list_keys(prefix).await {
            Err(Error::Denied { .. } | Error::NoToken { .. }) => Vec::new(),
            listing => listing?.entries,
        };
        if !entries.iter().any(is_secret) {
            return Ok(client.delete_prefix(prefix).await?);
        }
        let owned = entries.into_iter().filter(|entry| !is_secret(entry));
        let changes: Vec<Change> = owned
            .map(|entry| Change::Delete { key: entry.key })
            .collect();
        stored_keys::commit(&client, &changes, Value::Null, apply).await
    }

    async fn import(&self, _: &Client, id: &str) -> Result<Value> {
        let prefix = kv::as_read(id);
        Ok(Value::object([
            ("id", id_of(&prefix).into()),
            ("path_prefix", prefix.into()),
        ]))
    }
}

fn is_secret(entry: &kv::Entry) -> bool {
    entry.flags == stored_keys::SECRET_FLAGS
}

fn id_of(prefix: &str) -> &str {
    if prefix.is_empty() { ROOT } else { prefix }
}

/// The attribute, full path and content of each key whose path is known.
fn entries(object: &Value) -> impl Iterator<Item = (&'static str, String, Content<'_>)> {
    let prefix = object["path_prefix"].text();
    let plain = object["subkeys"]
        .entries()
        .filter(|(_, value)| !value.is_null());
    let plain = plain.map(move |(path, value)| {
        (
            "subkeys",
            format!("{prefix}{path}"),
            Content {
                value: value.text(),
                flags: 0,
            },
        )
    });
    let blocks = object["subkey"].items().iter();
    plain.chain(blocks.filter_map(move |block| {
        Some((
            "subkey",
            format!("{prefix}{}", block["path"].as_str()?),
            Content::of(block),
        ))
    }))
}

fn contents(object: &Value) -> Contents<'_> {
    entries(object)
        .map(|(_, path, content)| (path, content))
        .collect()
}
