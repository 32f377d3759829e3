//! `consul_secret_key`: one key whose value reaches neither plan nor state.

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use consul_api::{Change, Client, kv};
use tfplugin::{Apply, Attr, Diagnostics, Plan, Refresh, Resource, Schema, Value};

use super::scope;
use super::stored_keys::{self, Content, Contents};

pub struct SecretKey;

#[async_trait]
impl Resource<Client> for SecretKey {
    fn schema(&self) -> Schema {
        let attributes = vec![
            Attr::string("id", "The path.").read_only(),
            Attr::string("path", "The key's path. Destroying the resource deletes the key.").required().replaces(),
            Attr::string("value_wo", "The value. It is written on creation, and when `value_wo_version` changes.").required().write_only(),
            Attr::int("value_wo_version", "Change this number to write `value_wo` again."),
            // A hash of the value would do as well, but would let a reader of the state test guesses.
            Attr::int("modify_index", "Consul's index of the last write. Null once somebody else has written the key, which the next apply undoes.")
                .read_only()
                .volatile(),
            scope::datacenter(),
            scope::namespace(),
            scope::partition(),
        ];
        Schema::new("A key in Consul whose value stays out of the plan and the state. Needs Terraform or OpenTofu 1.11.", attributes)
            .import_id("`path`").identified_as("{path}")
    }

    fn validate(&self, config: &Value, diagnostics: &mut Diagnostics) {
        if let Some(path) = config["path"].as_str() {
            stored_keys::validate([("path", path.to_owned(), None)], diagnostics);
        }
    }

    async fn plan(&self, client: Option<&Client>, plan: &mut Plan) -> Result<()> {
        if !plan.destroys() && plan.prior["modify_index"].is_null() {
            plan.planned.set("modify_index", Value::Unknown);
        }
        if plan.writes() {
            stored_keys::check_sizes(client, &plan.config, &contents(&plan.config), "value_wo")
                .await?;
        }
        Ok(())
    }

    async fn create(&self, client: &Client, apply: &mut Apply) -> Result<()> {
        let path = apply.planned["path"].text();
        if entry(&scope::client_for(client, &apply.planned).await?, path)
            .await?
            .is_some()
        {
            bail!(
                "the key {path:?} already exists, and no plan could show what would be lost. Import it by its path, or delete it first"
            );
        }
        self.update(client, apply).await
    }

    async fn read(&self, client: &Client, refresh: &mut Refresh) -> Result<Option<Value>> {
        let client = scope::client_for(client, &refresh.prior).await?;
        let Some(entry) = entry(&client, refresh.prior["path"].text()).await? else {
            return Ok(None);
        };
        let index = Value::from(entry.modify_index);
        let is_ours = refresh.imported || index == refresh.prior["modify_index"];
        Ok(Some(
            scope::located(&client, &refresh.prior)
                .await?
                .with("modify_index", is_ours.then_some(index)),
        ))
    }

    async fn update(&self, client: &Client, apply: &mut Apply) -> Result<()> {
        let client = scope::client_for(client, &apply.planned).await?;
        let path = apply.planned["path"].text().to_owned();
        let state = scope::located(&client, &apply.planned)
            .await?
            .with("id", &path);
        let changes = stored_keys::writes(&Contents::new(), &contents(&apply.config));
        stored_keys::commit(&client, &changes, state, apply).await?;
        let written = entry(&client, &path)
            .await?
            .context("the key was deleted as soon as it was written")?;
        apply.state.set("modify_index", written.modify_index);
        Ok(())
    }

    async fn delete(&self, client: &Client, apply: &mut Apply) -> Result<()> {
        let client = scope::client_for(client, &apply.prior).await?;
        let key = apply.prior["path"].text().to_owned();
        stored_keys::commit(&client, &[Change::Delete { key }], Value::Null, apply).await
    }

    async fn import(&self, _: &Client, id: &str) -> Result<Value> {
        let path = kv::as_read(id);
        Ok(Value::Null.with("id", &path).with("path", path))
    }
}

fn contents(config: &Value) -> Contents<'_> {
    [(
        config["path"].to_string(),
        Content {
            value: config["value_wo"].text(),
            flags: stored_keys::SECRET_FLAGS,
        },
    )]
    .into()
}

async fn entry(client: &Client, path: &str) -> Result<Option<kv::Entry>> {
    Ok(client.read_keys([path]).await?.remove(path))
}
