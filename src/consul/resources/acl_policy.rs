//! `consul_acl_policy`, as a resource and a data source.

use anyhow::Result;
use async_trait::async_trait;
use consul_api::Client;
use consul_api::acl::Policy;
use tfplugin::{Apply, Attr, DataSource, Plan, Query, Refresh, Resource, Schema, Value};

use super::acl_objects::{create_named, delete_named, import_by_id_or_name, named, read_named};
use super::{scope, string_list, succession};

pub struct AclPolicy;

#[async_trait]
impl Resource<Client> for AclPolicy {
    fn schema(&self) -> Schema {
        let attributes = vec![
            Attr::legacy_id("The policy's UUID."),
            // Later versions also allow one `/`.
            Attr::string("name", "The policy's name.")
                .required()
                .matching(
                    "[A-Za-z0-9_/-]{1,128}",
                    "1 to 128 letters, digits, `-` or `_`",
                ),
            Attr::string("description", "What the policy is for."),
            Attr::string("rules", "The rules, in HCL or JSON.").required(),
            Attr::string_set(
                "datacenters",
                "The datacenters in which the policy applies. Defaults to all.",
            ),
            scope::namespace(),
            scope::partition(),
        ];
        Schema::new("A named set of ACL rules.", attributes)
            .legacy()
            .import_id("the policy's UUID or name")
            .identified_as("{id}")
    }

    async fn plan(&self, _: Option<&Client>, plan: &mut Plan) -> Result<()> {
        succession::plan(plan);
        Ok(())
    }

    async fn create(&self, client: &Client, apply: &mut Apply) -> Result<()> {
        let client = scope::client_for(client, &apply.planned).await?;
        let policy = policy(&apply.planned);
        create_named(&client, &policy, apply).await
    }

    async fn read(&self, client: &Client, refresh: &mut Refresh) -> Result<Option<Value>> {
        let prior = &refresh.prior;
        let found = read_named(client, prior).await?;
        Ok(found.map(|policy| state(prior, policy)))
    }

    async fn update(&self, client: &Client, apply: &mut Apply) -> Result<()> {
        let policy = policy(&apply.planned);
        scope::client_for(client, &apply.planned)
            .await?
            .update_acl(&policy.id, &policy)
            .await?;
        Ok(())
    }

    async fn delete(&self, client: &Client, apply: &mut Apply) -> Result<()> {
        delete_named::<Policy>(client, apply).await
    }

    async fn import(&self, client: &Client, id: &str) -> Result<Value> {
        import_by_id_or_name::<Policy>(client, id).await
    }
}

pub struct PolicyLookup;

#[async_trait]
impl DataSource<Client> for PolicyLookup {
    fn schema(&self) -> Schema {
        let attributes = vec![
            Attr::legacy_id("The policy's UUID."),
            Attr::string("name", "The policy's name.").required(),
            Attr::string("description", "What the policy is for.").read_only(),
            Attr::string("rules", "The rules.").read_only(),
            Attr::strings(
                "datacenters",
                "The datacenters in which the policy applies; empty for all.",
            )
            .read_only(),
            scope::namespace(),
            scope::partition(),
        ];
        Schema::new("Looks up an ACL policy by name.", attributes).legacy()
    }

    async fn read(&self, client: &Client, query: &mut Query) -> Result<Value> {
        let config = &query.config;
        Ok(state(
            config,
            named(client, config, config["name"].text()).await?,
        ))
    }
}

fn policy(planned: &Value) -> Policy {
    Policy {
        id: planned["id"].text().into(),
        name: planned["name"].text().into(),
        description: planned["description"].text().into(),
        rules: planned["rules"].text().into(),
        datacenters: string_list(&planned["datacenters"]),
    }
}

fn state(base: &Value, policy: Policy) -> Value {
    base.clone()
        .with("id", policy.id)
        .with("name", policy.name)
        .with("description", policy.description)
        .with("rules", policy.rules)
        .with("datacenters", policy.datacenters)
}
