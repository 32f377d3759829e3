//! `consul_node`: a machine in the catalog that runs no agent.

use anyhow::Result;
use async_trait::async_trait;
use consul_api::Client;
use consul_api::catalog::Node;
use tfplugin::{Apply, Attr, Plan, Refresh, Resource, Schema, Value};

use super::succession::{self, Heirloom, Note};
use super::{map_value, must_store, scope, string_map, without_nulls};

pub struct CatalogNode;

#[async_trait]
impl Resource<Client> for CatalogNode {
    fn schema(&self) -> Schema {
        let attributes = vec![
            Attr::legacy_id("The name and the address, joined by `-`."),
            Attr::string("name", "The node's name.")
                .required()
                .replaces(),
            Attr::string("address", "The node's address.")
                .required()
                .replaces(),
            Attr::string_map("meta", "The node's metadata.").normalized(without_nulls),
            scope::datacenter(),
            scope::partition(),
            scope::token(),
        ];
        Schema::new("A node in Consul's catalog that runs no agent. Destroying it also removes its services.", attributes)
            .legacy()
            .import_id("the node's name").identified_as("{name}")
    }

    async fn plan(&self, _: Option<&Client>, plan: &mut Plan) -> Result<()> {
        succession::plan(plan);
        if let Some(name) = plan.planned["name"].filled().filter(|_| plan.creates()) {
            Note::MadeAnew(name).leave();
        }
        Ok(())
    }

    async fn create(&self, client: &Client, apply: &mut Apply) -> Result<()> {
        let outcome = self.update(client, apply).await;
        let client = scope::client_for(client, &apply.planned).await?;
        succession::inherit(&client, "node", apply).await;
        outcome
    }

    async fn read(&self, client: &Client, refresh: &mut Refresh) -> Result<Option<Value>> {
        let client = scope::client_for(client, &refresh.prior).await?;
        let Some(node) = client.read_node(refresh.prior["name"].text()).await? else {
            return Ok(None);
        };
        let state = scope::located(&client, &refresh.prior).await?;
        Ok(Some(identified(
            state
                .with("address", node.address)
                .with("meta", map_value(node.meta)),
        )))
    }

    async fn update(&self, client: &Client, apply: &mut Apply) -> Result<()> {
        let client = scope::client_for(client, &apply.planned).await?;
        let state = identified(scope::located(&client, &apply.planned).await?);
        let node = Node {
            address: state["address"].text().into(),
            meta: string_map(&state["meta"]),
        };
        let name = state["name"].text();
        let is_new = apply.prior.is_null() && matches!(client.read_node(name).await, Ok(None));
        let outcome = client.register_node(name, &node).await;
        if must_store(&outcome, is_new) {
            apply.state = state;
        }
        Ok(outcome?)
    }

    async fn delete(&self, client: &Client, apply: &mut Apply) -> Result<()> {
        let client = scope::client_for(client, &apply.prior).await?;
        let name = apply.prior["name"].text();
        let Some(heir) = succession::heir_of(apply) else {
            return Ok(client.deregister_node(name).await?);
        };
        let registrations = client.registrations_on(name).await?.into_iter();
        let heirlooms = registrations.map(Heirloom::Service).collect();
        client.deregister_node(name).await?;
        // A node of another name is another machine.
        let heir = Some(heir).filter(|it| it.eq_ignore_ascii_case(name));
        succession::bequeath("node", name, heir.unwrap_or_default(), heirlooms);
        Ok(())
    }

    async fn import(&self, _: &Client, id: &str) -> Result<Value> {
        Ok(Value::Null.with("name", id))
    }
}

fn identified(state: Value) -> Value {
    let id = state["id"].filled().map_or_else(
        || format!("{}-{}", state["name"], state["address"]),
        str::to_owned,
    );
    state.with("id", id)
}
