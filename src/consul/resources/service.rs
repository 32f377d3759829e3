//! `consul_service`: a service in the catalog, on a node that runs no agent.

use anyhow::{Context, Result};
use async_trait::async_trait;
use consul_api::Client;
use consul_api::catalog::{Service, Weights};
use tfplugin::{Apply, Attr, Diagnostics, Plan, Refresh, Resource, Schema, Type, Value};

use super::succession::Note;
use super::{
    map_value, must_store, owned, scope, service_check, string_list, string_map, without_nulls,
};

/// The metadata by which Consul's interface shows who registered a service.
const SOURCE: (&str, &str) = ("external-source", "terraform");

pub struct CatalogService;

#[async_trait]
impl Resource<Client> for CatalogService {
    fn schema(&self) -> Schema {
        let attributes = vec![
            Attr::legacy_id("The service's id."),
            Attr::string("name", "The service's name.")
                .required()
                .replaces(),
            Attr::string("node", "The node, which must be in the catalog.")
                .required()
                .replaces(),
            Attr::string(
                "service_id",
                "The service's id, unique on the node. Defaults to the name.",
            )
            .computed()
            .replaces(),
            Attr::string("address", "The service's address. Defaults to the node's.").computed(),
            Attr::int("port", "The service's port.").between(0, 65535),
            Attr::strings("tags", "The service's tags."),
            Attr::string_map("meta", "The service's metadata.").normalized(without_nulls),
            Attr::typed(
                "weights",
                Type::Number.map(),
                "The weights in DNS answers, under `passing` and `warning`. Each defaults to 1.",
            )
            .normalized(unusual_weights),
            Attr::bool(
                "enable_tag_override",
                "Let others change the tags in the catalog.",
            ),
            Attr::bool("external", "Has no effect, here or in hashicorp/consul.")
                .deprecated("It has no effect; remove it."),
            service_check::blocks(),
            scope::datacenter(),
            scope::namespace(),
            scope::partition(),
        ];
        Schema::new("A service in Consul's catalog. Use it on a node that runs no agent, since an agent would remove it.", attributes)
            .legacy()
            .import_id("`node/service_id`").identified_as("{node}/{id}")
    }

    fn validate(&self, config: &Value, diagnostics: &mut Diagnostics) {
        service_check::validate(&config["check"], diagnostics);
        for (name, weight) in config["weights"]
            .entries()
            .filter(|(_, weight)| weight.is_known() && !weight.is_null())
        {
            if !matches!(
                (name.as_str(), weight.as_int()),
                ("passing", Some(1..=65535)) | ("warning", Some(0..=65535))
            ) {
                let detail = format!(
                    "{name} = {weight} is not allowed: `passing` is from 1 to 65535, and `warning` from 0."
                );
                diagnostics.error("weights", "Invalid weights", detail);
            }
        }
    }

    async fn plan(&self, _: Option<&Client>, plan: &mut Plan) -> Result<()> {
        // A node that is replaced under the same name takes the service along, and may have another address.
        if !plan.creates() && Note::MadeAnew(plan.planned["node"].text()).is_left() {
            plan.planned.set("id", Value::Unknown);
            if plan.config["address"].is_empty() {
                plan.planned.set("address", Value::Unknown);
            }
        }
        if plan.writes() {
            let checks = service_check::with_statuses(
                &plan.planned["check"],
                &plan.config["check"],
                &plan.prior["check"],
            );
            plan.planned.set("check", checks);
        }
        Ok(())
    }

    async fn create(&self, client: &Client, apply: &mut Apply) -> Result<()> {
        self.update(client, apply).await
    }

    async fn read(&self, client: &Client, refresh: &mut Refresh) -> Result<Option<Value>> {
        let prior = &refresh.prior;
        let client = scope::client_for(client, prior).await?;
        let (node, id) = (prior["node"].text(), prior["id"].text());
        let Some(mut service) = client
            .read_service(node, id, prior["name"].filled().unwrap_or(id))
            .await?
        else {
            return Ok(None);
        };
        let checks = client.read_checks(node, &service.id).await?;
        service.meta.retain(|name, value| {
            (name.as_str(), value.as_str()) != SOURCE || !prior["meta"][SOURCE.0].is_null()
        });
        let weights = Value::Null
            .with("passing", service.weights.passing)
            .with("warning", service.weights.warning);
        let state = scope::located(&client, prior)
            .await?
            .with("service_id", service.id)
            .with("name", service.name)
            .with("address", service.address)
            .with("port", service.port)
            .with("tags", service.tags)
            .with("meta", map_value(service.meta))
            .with("weights", unusual_weights(&weights))
            .with("enable_tag_override", service.enable_tag_override)
            .with(
                "check",
                Value::list(checks.into_iter().map(service_check::block)),
            );
        Ok(Some(state))
    }

    async fn update(&self, client: &Client, apply: &mut Apply) -> Result<()> {
        let client = scope::client_for(client, &apply.planned).await?;
        let planned = scope::located(&client, &apply.planned).await?;
        let node = planned["node"].text();
        // Registering would create a node that is missing.
        let found = client.read_node(node).await?;
        let host = found.with_context(|| {
            format!(
                "the node {node:?} is not in the catalog; declare it with a consul_node resource"
            )
        })?;
        let mut service = service(&planned);
        if planned["address"].as_str().is_none() {
            service.address = host.address.clone();
        }
        let checks: Vec<_> = planned["check"]
            .items()
            .iter()
            .map(|block| service_check::check(node, &service.id, block))
            .collect();
        let state = planned
            .clone()
            .with("id", &service.id)
            .with("service_id", &service.id)
            .with("address", &service.address);
        let is_new = apply.prior.is_null()
            && matches!(
                client.read_service(node, &service.id, &service.name).await,
                Ok(None)
            );
        let outcome = client
            .register_service(node, &host, &service, &checks)
            .await;
        if is_new && must_store(&outcome, is_new) {
            apply.state = state.clone();
        }
        outcome?;
        // Registering never removes a check.
        for id in apply.prior["check"]
            .items()
            .iter()
            .map(|block| block["check_id"].text())
        {
            if !checks.iter().any(|check| check.id == id) {
                client.deregister_check(node, id, &service.name).await?;
            }
        }
        apply.state = state;
        Ok(())
    }

    async fn delete(&self, client: &Client, apply: &mut Apply) -> Result<()> {
        let client = scope::client_for(client, &apply.prior).await?;
        let (node, service) = (apply.prior["node"].text(), service(&apply.prior));
        Note::Parted(node, &service.id).leave();
        // With ACLs on, Consul refuses to deregister what is already gone.
        if client
            .read_service(node, &service.id, &service.name)
            .await?
            .is_some()
        {
            client.deregister_service(node, &service).await?;
        }
        Ok(())
    }

    async fn import(&self, _: &Client, id: &str) -> Result<Value> {
        let (node, id) = id.split_once('/').context("the id has no `/`")?;
        Ok(Value::Null.with("node", node).with("id", id))
    }
}

/// The weights that are not the default.
fn unusual_weights(weights: &Value) -> Value {
    let unusual = weights
        .entries()
        .filter(|(_, weight)| weight.as_int().is_some_and(|weight| weight != 1));
    Value::object(unusual.map(|(name, weight)| (name, weight.clone())))
}

fn service(object: &Value) -> Service {
    let mut meta = string_map(&object["meta"]);
    meta.entry(SOURCE.0.into()).or_insert(SOURCE.1.into());
    let weight = |name: &str| object["weights"][name].as_int().unwrap_or(1);
    Service {
        id: owned(&object["service_id"]).unwrap_or_else(|| object["name"].text().into()),
        name: object["name"].text().into(),
        address: object["address"].text().into(),
        port: object["port"].as_int().unwrap_or(0),
        tags: string_list(&object["tags"]),
        meta,
        weights: Weights {
            passing: weight("passing"),
            warning: weight("warning"),
        },
        enable_tag_override: object["enable_tag_override"].is_true(),
    }
}
