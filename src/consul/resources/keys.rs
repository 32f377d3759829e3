//! `consul_keys`: individual keys, anywhere in the store.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use consul_api::{Change, Client, kv};
use tfplugin::{Apply, Attr, Diagnostics, Identity, Plan, Refresh, Resource, Schema, Value};

use super::key_lookups::variables;
use super::scope;
use super::stored_keys::{self, Content, Contents};

/// The same for every instance, as in hashicorp/consul.
const ID: &str = "consul";

/// Past this many blocks, defaults stay out of the state: Terraform takes quadratic time to pair
/// stored blocks with configured ones that they do not equal.
const MANY_BLOCKS: usize = 100;

pub struct Keys;

fn key_blocks() -> Attr {
    Attr::block_set("key", "A key to write.", vec![
        Attr::string("path", "The key's path. One that ends in `/` is a folder.").required(),
        Attr::string("value", "The value. If omitted, the key is written empty, even if it exists, and its value is then left alone.").computed(),
        stored_keys::flags(),
        Attr::bool("delete", "Delete the key when this block or the resource is removed. Otherwise it stays in Consul.").default(false),
        Attr::string("name", "Exposes the key in `var` under this name. Without a `value`, the key is only read.")
            .default("")
            .deprecated("Read keys with the consul_keys data source."),
        Attr::string("default", "What `var` holds if the key is missing or empty.").default(""),
    ])
}

fn paths_of(keys: &Value) -> Value {
    let mut paths = Vec::from_iter(keys["key"].items().iter().map(|key| &key["path"]));
    paths.sort_by_key(|path| path.text());
    match &keys["key"] {
        Value::Unknown => Value::Null,
        _ => Value::object([("paths", Value::list(paths))]),
    }
}

#[async_trait]
impl Resource<Client> for Keys {
    fn schema(&self) -> Schema {
        let attributes = vec![
            Attr::legacy_id("Always `consul`."),
            key_blocks(),
            Attr::string_map("var", "The values of the keys that have a `name`.").read_only(),
            scope::datacenter(),
            scope::namespace(),
            scope::partition(),
            scope::token(),
        ];
        Schema::new(
            "Individual keys in Consul's key store, written in a transaction.",
            attributes,
        )
        .legacy()
        .version(1)
        .import_id("`path,path,…`, or a JSON array of paths")
        .with_identity(Identity {
            parts: vec![Attr::strings("paths", "The path of each key.").required()],
            view: Some(paths_of),
            template: Some("{paths}"),
        })
    }

    fn validate(&self, config: &Value, diagnostics: &mut Diagnostics) {
        let written = config["key"]
            .items()
            .iter()
            .filter(|block| block["name"].is_known() && !only_reads(block));
        let keys = written.filter_map(|block| {
            let content = block.is_known().then(|| Content::of(block));
            Some(("key", block["path"].as_str()?.to_owned(), content))
        });
        stored_keys::validate(keys, diagnostics);
    }

    async fn plan(&self, client: Option<&Client>, plan: &mut Plan) -> Result<()> {
        if !plan.destroys() {
            let (blocks, var) = planned_blocks(&plan.config, &plan.prior);
            plan.planned.set("key", blocks);
            plan.planned.set("var", var);
        }
        if plan.writes() {
            stored_keys::check_sizes(client, &plan.config, &contents(&plan.planned), "key").await?;
        }
        Ok(())
    }

    async fn create(&self, client: &Client, apply: &mut Apply) -> Result<()> {
        let client = scope::client_for(client, &apply.planned).await?;
        let mut state = scope::located(&client, &apply.planned)
            .await?
            .with("id", ID);
        let blocks = apply.planned["key"].items();
        let changes = changes(&Value::Null, &apply.planned);
        let (adopted, outcome) = if blocks.iter().any(|block| block["delete"].is_true()) {
            let existing = client.require_writable(&changes).await?;
            (existing, client.write_checked_keys(&changes).await)
        } else {
            (BTreeSet::new(), client.write_keys(&changes).await)
        };
        // Terraform destroys what a failed create stores, so that must be no key that was there before.
        let made = Value::list(
            blocks
                .iter()
                .filter(|block| !only_reads(block) && !adopted.contains(block["path"].text())),
        );
        if !made.is_empty() && outcome.as_ref().err().is_none_or(|failure| failure.partial) {
            apply.state = state.clone().with("key", made);
        }
        outcome.map_err(|failure| failure.error)?;
        // Left to the engine, a failure of this read would store every block.
        if state["var"].is_unknown() {
            let named = blocks.iter().filter(|block| !block["name"].is_empty());
            let paths = Vec::from_iter(named.map(|block| kv::as_read(block["path"].text())));
            let found = client.read_keys(paths.iter().map(String::as_str)).await?;
            state.set("var", variables(blocks, "", &found));
        }
        apply.state = state;
        Ok(())
    }

    async fn read(&self, client: &Client, refresh: &mut Refresh) -> Result<Option<Value>> {
        let client = scope::client_for(client, &refresh.prior).await?;
        let blocks = refresh.prior["key"].items();
        let paths: Vec<String> = blocks
            .iter()
            .map(|block| kv::as_read(block["path"].text()))
            .collect();
        let found = client.read_keys(paths.iter().map(String::as_str)).await?;
        let mut current = Vec::new();
        for (block, path) in blocks.iter().zip(&paths) {
            match found.get(path) {
                _ if only_reads(block) => current.push(block.clone()),
                Some(entry) => current.push(
                    block
                        .clone()
                        .with("value", entry.text())
                        .with("flags", entry.flags),
                ),
                None if refresh.imported => anyhow::bail!("Consul has no key {path:?}"),
                // Dropping the block, rather than emptying it, keeps a missing key apart from an empty one.
                None => {}
            }
        }
        let state = scope::located(&client, &refresh.prior).await?;
        Ok(Some(
            state
                .with("key", current)
                .with("var", variables(blocks, "", &found)),
        ))
    }

    async fn update(&self, client: &Client, apply: &mut Apply) -> Result<()> {
        let client = scope::client_for(client, &apply.planned).await?;
        let state = scope::located(&client, &apply.planned)
            .await?
            .with("id", ID);
        let changes = changes(&apply.prior, &apply.planned);
        stored_keys::commit(&client, &changes, state, apply).await?;
        warn_of_keys_left(apply);
        Ok(())
    }

    async fn delete(&self, client: &Client, apply: &mut Apply) -> Result<()> {
        let client = scope::client_for(client, &apply.prior).await?;
        stored_keys::commit(
            &client,
            &changes(&apply.prior, &Value::Null),
            Value::Null,
            apply,
        )
        .await?;
        warn_of_keys_left(apply);
        Ok(())
    }

    async fn import(&self, _: &Client, id: &str) -> Result<Value> {
        let paths: BTreeSet<String> = if id.starts_with('[') {
            serde_json::from_str(id).context("the id is not a JSON array of strings")?
        } else {
            id.split(',').map(|path| path.trim().to_owned()).collect()
        };
        let paths: BTreeSet<String> = paths
            .iter()
            .map(|path| kv::as_read(path))
            .filter(|path| !path.is_empty())
            .collect();
        ensure!(!paths.is_empty(), "the id names no key");
        let blocks = paths
            .iter()
            .map(|path| with_defaults(&key_blocks(), &Value::Null.with("path", path)));
        Ok(Value::object([
            ("id", ID.into()),
            ("key", Value::list(blocks)),
        ]))
    }
}

fn is_large(config: &Value) -> bool {
    config["key"].items().len() > MANY_BLOCKS
}

/// A block with a `name` and no `value` reads its key.
fn only_reads(block: &Value) -> bool {
    !block["name"].is_empty() && block["value"].is_empty()
}

fn contents(object: &Value) -> Contents<'_> {
    let written = object["key"]
        .items()
        .iter()
        .filter(|block| !only_reads(block));
    written
        .filter_map(|block| Some((block["path"].as_str()?.to_owned(), Content::of(block))))
        .collect()
}

fn with_defaults(declared: &Attr, block: &Value) -> Value {
    Value::object(
        declared
            .fields
            .iter()
            .map(|field| (field.name, block[field.name].or(&field.default).clone())),
    )
}

/// The planned `key` and `var`. Blocks pair up by path, and `""` is a value here, not an omission.
fn planned_blocks(config: &Value, prior: &Value) -> (Value, Value) {
    let (declared, stored) = (key_blocks(), contents(prior));
    let identity = |block: &Value| (block["path"].to_string(), block["name"].to_string());
    let stored_blocks: BTreeMap<_, _> = prior["key"]
        .items()
        .iter()
        .map(|block| (identity(block), block))
        .collect();
    let wanted = declared.map_objects(&config["key"], |_, block| {
        let value = match (&block["value"], block["path"].as_str()) {
            (Value::Null, Some(path)) if block["name"].is_empty() => {
                stored.get(path).map_or("", |content| content.value).into()
            }
            (Value::Null, Some(_)) if block["name"].is_known() => "".into(),
            (Value::Null, _) => Value::Unknown,
            (given, _) => given.clone(),
        };
        // Defaults in the state make each later plan pair the blocks slowly; null means the same.
        let mut block = if is_large(config) {
            block.clone()
        } else {
            with_defaults(&declared, block)
        };
        // Both plans of one apply must spell it alike, and the second may keep the stored blocks.
        if let Some(stored) = stored_blocks.get(&identity(&block)) {
            for field in &declared.fields {
                if field.same(&block[field.name], &stored[field.name], true) {
                    block.set(field.name, &stored[field.name]);
                }
            }
        }
        block.with("value", value)
    });
    if !prior.is_null() && declared.same(&wanted, &prior["key"], true) {
        return (prior["key"].clone(), prior["var"].clone());
    }
    let exposes_none =
        !wanted.is_unknown() && wanted.items().iter().all(|block| block["name"].is_empty());
    (
        wanted,
        if exposes_none {
            Value::Map(Default::default())
        } else {
            Value::Unknown
        },
    )
}

/// The blocks of `prior` whose key `planned` no longer mentions.
fn dropped<'a>(prior: &'a Value, planned: &Value) -> Vec<&'a Value> {
    let kept: BTreeSet<&str> = planned["key"]
        .items()
        .iter()
        .map(|block| block["path"].text())
        .collect();
    prior["key"]
        .items()
        .iter()
        .filter(|block| !kept.contains(block["path"].text()))
        .collect()
}

fn changes(prior: &Value, planned: &Value) -> Vec<Change> {
    let mut changes = stored_keys::writes(&contents(prior), &contents(planned));
    let deleted = dropped(prior, planned)
        .into_iter()
        .filter(|block| block["delete"].is_true());
    changes.extend(deleted.map(|block| Change::Delete {
        key: block["path"].text().to_owned(),
    }));
    changes
}

fn warn_of_keys_left(apply: &mut Apply) {
    let left = dropped(&apply.prior, &apply.planned)
        .into_iter()
        .filter(|block| !block["delete"].is_true() && !only_reads(block));
    let paths: Vec<&str> = left.map(|block| block["path"].text()).collect();
    if let Some(first) = paths.first() {
        let summary = format!("Keys left in Consul, such as {first:?}");
        let detail = format!(
            "These keys are no longer managed and stay in Consul, because their blocks did not set `delete = true`: {}. \
             Remove one with `consul kv delete PATH`.",
            stored_keys::sample(&paths)
        );
        apply.diagnostics.warn("", summary, detail);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;

    fn object(blocks: Json) -> Value {
        Keys.schema().conform(&json!({ "key": blocks }).into())
    }

    /// The changes from a state with the blocks `before` to a configuration with `after`.
    fn changes_for(before: Json, after: Json) -> Vec<String> {
        let prior = object(before);
        let planned = Value::Null.with("key", planned_blocks(&object(after), &prior).0);
        let describe = |change| match change {
            Change::Set { key, value, flags } => format!("{key}={value}/{flags}"),
            Change::Delete { key } => format!("-{key}"),
        };
        changes(&prior, &planned)
            .into_iter()
            .map(describe)
            .collect()
    }

    #[test]
    fn only_what_differs_is_written_and_only_what_asks_for_it_is_deleted() {
        let a = json!({"path": "a", "value": "1", "delete": true});
        for (before, after, expected) in [
            (
                json!([]),
                json!([{"path": "dir/"}, {"path": "e", "value": ""}]),
                vec!["dir/=/0", "e=/0"],
            ),
            (
                json!([a]),
                json!([{"path": "a", "value": ""}]),
                vec!["a=/0"],
            ),
            (
                json!([a]),
                json!([{"path": "a", "value": "1", "flags": 7}]),
                vec!["a=1/7"],
            ),
            (json!([a]), json!([{"path": "a", "value": "1"}]), vec![]),
            (json!([a]), json!([{"path": "a"}]), vec![]),
            (json!([a]), json!([{"path": "a", "name": "read"}]), vec![]),
            (
                json!([a, {"path": "b", "value": "2"}]),
                json!([]),
                vec!["-a"],
            ),
            (
                json!([]),
                json!([{"path": "a", "name": "read", "default": "x"}]),
                vec![],
            ),
        ] {
            assert_eq!(changes_for(before, after.clone()), expected, "{after}");
        }
    }

    #[test]
    fn a_value_that_proves_unchanged_leaves_the_blocks_as_first_planned() {
        let blocks = |value: Value| {
            Value::Null.with(
                "key",
                Value::list((0..=MANY_BLOCKS).map(|n| {
                    Value::Null
                        .with("path", n.to_string())
                        .with("value", &value)
                })),
            )
        };
        let stored = blocks("v".into());
        let stored = Value::Null.with(
            "key",
            key_blocks().map_objects(&stored["key"], |_, block| {
                with_defaults(&key_blocks(), block)
            }),
        );
        let first = planned_blocks(&blocks(Value::Unknown), &stored).0;
        let second = planned_blocks(&blocks("v".into()), &stored).0;
        assert_eq!(first[0].clone().with("value", "v"), second[0]);
    }

    #[test]
    fn var_is_unknown_only_when_a_named_key_may_change() {
        let var = |config: Value| planned_blocks(&config, &Value::Null).1;
        assert!(var(object(json!([{"path": "a"}]))).is_known());
        assert!(var(object(json!([{"path": "a", "name": "n"}]))).is_unknown());
        assert!(var(Value::Null.with("key", Value::Unknown)).is_unknown());
    }

    #[test]
    fn a_path_is_refused_if_it_is_unreachable_or_has_two_values() {
        for (blocks, refused) in [
            (
                json!([{"path": "a", "value": "1"}, {"path": "a", "value": "2"}]),
                true,
            ),
            (
                json!([{"path": "a", "value": "1"}, {"path": "a", "name": "read"}]),
                false,
            ),
            (json!([{"path": "/a", "value": "1"}]), true),
            (json!([{"path": "/a", "name": "read"}]), false),
            (json!([{"path": ""}]), true),
        ] {
            let mut diagnostics = Diagnostics::default();
            Keys.validate(&object(blocks.clone()), &mut diagnostics);
            assert_eq!(diagnostics.has_errors(), refused, "{blocks}");
        }
    }
}
