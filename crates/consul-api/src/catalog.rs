//! Nodes, services and checks in the catalog.

use std::collections::BTreeMap;
use std::fmt;

use reqwest::Method;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::client::Client;
use super::error::{Need, Result};
use super::message::Request;
use super::null_as_default;
use super::txn::Outcome;

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Node {
    pub address: String,
    #[serde(deserialize_with = "null_as_default")]
    pub meta: BTreeMap<String, String>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Service {
    #[serde(rename = "ID")]
    pub id: String,
    #[serde(rename = "Service")]
    pub name: String,
    pub address: String,
    pub port: i64,
    #[serde(deserialize_with = "null_as_default")]
    pub tags: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub meta: BTreeMap<String, String>,
    #[serde(deserialize_with = "null_as_default")]
    pub weights: Weights,
    pub enable_tag_override: bool,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Weights {
    pub passing: i64,
    pub warning: i64,
}

impl Default for Weights {
    fn default() -> Self {
        Self {
            passing: 1,
            warning: 1,
        }
    }
}

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Check {
    pub node: String,
    #[serde(rename = "CheckID")]
    pub id: String,
    #[serde(rename = "ServiceID")]
    pub service_id: String,
    pub name: String,
    pub notes: String,
    pub status: String,
    pub definition: CheckDefinition,
}

/// Durations are in Go's notation, such as `1m30s`; Consul leaves out one that is zero.
#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct CheckDefinition {
    #[serde(rename = "HTTP")]
    pub http: String,
    #[serde(rename = "TCP")]
    pub tcp: String,
    pub method: String,
    #[serde(deserialize_with = "null_as_default")]
    pub header: BTreeMap<String, Vec<String>>,
    #[serde(rename = "TLSSkipVerify")]
    pub tls_skip_verify: bool,
    pub interval: String,
    pub timeout: String,
    pub deregister_critical_service_after: String,
}

/// A service with its checks, or a check of the node itself, with every field that Consul showed.
pub struct Registration {
    service: Json,
    checks: Vec<Json>,
    /// Whether the service had its node's address.
    follows_node: bool,
}

impl Registration {
    /// Empty for a check of the node.
    pub fn service_id(&self) -> &str {
        self.service["ID"].as_str().unwrap_or_default()
    }
}

impl fmt::Display for Registration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.service_id(), self.checks.first()) {
            ("", Some(check)) => write!(f, "the check {}", check["CheckID"]),
            (id, _) => write!(f, "the service {id:?}"),
        }
    }
}

/// A transaction wraps each result in an object with one field, named for its kind.
#[derive(Deserialize)]
enum Found<T> {
    #[serde(alias = "Service")]
    Node(T),
}

/// The answer of `GET /v1/catalog/node`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listed {
    node: Node,
    #[serde(deserialize_with = "null_as_default")]
    services: BTreeMap<String, Service>,
}

/// A filter that leaves the items whose `field` is `text`. Its grammar has no `\"`, but takes Go's `\x22`.
fn equals(field: &str, text: &str) -> String {
    let escaped: String = text.bytes().map(|byte| format!("\\x{byte:02x}")).collect();
    format!("{field} == \"{escaped}\"")
}

impl Client {
    pub async fn read_node(&self, name: &str) -> Result<Option<Node>> {
        let operation =
            json!({ "Node": { "Verb": "get", "Node": self.partitioned(json!({ "Node": name })) } });
        let by_transaction = self.catalog_get(operation, Need::named("read", "node", name));
        match self.unless_only_gets(by_transaction).await? {
            Some(found) => Ok(found),
            None => Ok(self.list_node(name, "").await?.map(|listed| listed.node)),
        }
    }

    /// `name` is the service's name, which ACL rules go by.
    pub async fn read_service(&self, node: &str, id: &str, name: &str) -> Result<Option<Service>> {
        let operation = json!({ "Service": { "Verb": "get", "Node": node, "Service": self.tenanted(json!({ "ID": id })) } });
        let need = Need::named("read", "service", name);
        let by_transaction = self.catalog_get(operation, need.clone());
        if let Some(found) = self.unless_only_gets(by_transaction).await? {
            return Ok(found);
        }
        let Some(listed) = self.list_node(node, id).await? else {
            return Ok(None);
        };
        let found = listed
            .services
            .into_values()
            .find(|service| service.id == id);
        if found.is_none() {
            // The list leaves out a hidden service; its defaults are refused outright.
            let defaults = Request::get(format!("config/service-defaults/{name}"));
            self.send(defaults).await?.exists(need)?;
        }
        Ok(found)
    }

    /// The node, and of its services at most the one with this id.
    async fn list_node(&self, name: &str, service_id: &str) -> Result<Option<Listed>> {
        let need = Need::named("read", "node", name);
        let request =
            Request::get(format!("catalog/node/{name}")).query("filter", equals("ID", service_id));
        let listed: Option<Listed> = self.send(request).await?.success(Some(need.clone()))?;
        if listed.is_none() {
            // A hidden node is `null` too; its coordinates are refused outright.
            let coordinates = Request::get(format!("coordinate/node/{name}"));
            self.send(coordinates).await?.exists(need)?;
        }
        Ok(listed)
    }

    /// `api` is `catalog` or `health`.
    async fn about_node<T: DeserializeOwned>(&self, api: &str, node: &str) -> Result<T> {
        let request = Request::get(format!("{api}/node/{node}"));
        let reply = self.send(request).await?;
        reply.success(Some(Need::named("read", "node", node)))
    }

    pub async fn read_checks(&self, node: &str, service_id: &str) -> Result<Vec<Check>> {
        let mut checks: Vec<Check> = self.about_node("health", node).await?;
        if checks.is_empty() {
            // A token that may not read the node gets an empty list.
            self.read_node(node).await?;
        }
        checks.retain(|check| check.service_id == service_id);
        Ok(checks)
    }

    pub async fn register_node(&self, name: &str, node: &Node) -> Result<()> {
        let body = self
            .partitioned(json!({ "Node": name, "Address": node.address, "NodeMeta": node.meta }));
        self.catalog_put("register", body, Need::named("write", "node", name))
            .await
    }

    /// Adds or replaces the service and these checks, and leaves the node as it is.
    pub async fn register_service(
        &self,
        node: &str,
        host: &Node,
        service: &Service,
        checks: &[Check],
    ) -> Result<()> {
        let body = json!({
            "Node": node, "Address": host.address, "SkipNodeUpdate": true, "Service": service, "Checks": checks,
        });
        self.catalog_put(
            "register",
            self.partitioned(body),
            Need::named("write", "service", &service.name),
        )
        .await
    }

    /// What [`Self::deregister_node`] would take along, as far as the token may see it.
    pub async fn registrations_on(&self, node: &str) -> Result<Vec<Registration>> {
        let listed: Json = self.about_node("catalog", node).await?;
        let checks: Vec<Json> = self.about_node("health", node).await?;
        let services = listed["Services"].as_object().into_iter().flatten();
        let services = services.map(|(_, service)| Registration {
            service: service.clone(),
            checks: Vec::from_iter(
                checks
                    .iter()
                    .filter(|it| it["ServiceID"] == service["ID"])
                    .cloned(),
            ),
            follows_node: service["Address"] == listed["Node"]["Address"],
        });
        // The servers keep `serfHealth` for a node that runs an agent.
        let own =
            (checks.iter()).filter(|it| it["ServiceID"] == "" && it["CheckID"] != "serfHealth");
        let own = own.map(|check| Registration {
            service: Json::Null,
            checks: vec![check.clone()],
            follows_node: false,
        });
        Ok(services.chain(own).collect())
    }

    pub async fn register_again(&self, node: &str, host: &Node, what: &Registration) -> Result<()> {
        let mut service = what.service.clone();
        if let (true, Some(fields)) = (what.follows_node, service.as_object_mut()) {
            fields.insert("Address".into(), json!(host.address));
        }
        let need = match service["Service"].as_str() {
            Some(name) => Need::named("write", "service", name),
            None => Need::named("write", "node", node),
        };
        let body = json!({
            "Node": node, "Address": host.address, "SkipNodeUpdate": true, "Service": service, "Checks": what.checks,
        });
        self.catalog_put("register", self.partitioned(body), need)
            .await
    }

    /// Those that the token may read.
    pub async fn node_names(&self) -> Result<Vec<String>> {
        let reply = self.send(Request::get("catalog/nodes".to_owned())).await?;
        let nodes: Vec<Json> = reply.success(None)?;
        let names = nodes.iter().filter_map(|node| node["Node"].as_str());
        Ok(names.map(str::to_owned).collect())
    }

    /// Likewise.
    pub async fn service_ids(&self, node: &str) -> Result<Vec<String>> {
        let listed: Json = self.about_node("catalog", node).await?;
        let services = listed["Services"].as_object().into_iter().flatten();
        Ok(services.map(|(id, _)| id.clone()).collect())
    }

    /// Takes the node's services and checks with it.
    pub async fn deregister_node(&self, name: &str) -> Result<()> {
        let body = self.partitioned(json!({ "Node": name }));
        self.catalog_put("deregister", body, Need::named("write", "node", name))
            .await
    }

    pub async fn deregister_service(&self, node: &str, service: &Service) -> Result<()> {
        self.deregister_part(node, "ServiceID", &service.id, &service.name)
            .await
    }

    pub async fn deregister_check(
        &self,
        node: &str,
        check_id: &str,
        service_name: &str,
    ) -> Result<()> {
        self.deregister_part(node, "CheckID", check_id, service_name)
            .await
    }

    async fn deregister_part(
        &self,
        node: &str,
        field: &str,
        id: &str,
        service_name: &str,
    ) -> Result<()> {
        // Without an id, the same request removes the whole node.
        if id.is_empty() {
            return Err(super::Error::Invalid(format!(
                "cannot deregister an empty {field} from the node {node:?}"
            )));
        }
        let body = self.tenanted(json!({ "Node": node, field: id }));
        self.catalog_put(
            "deregister",
            body,
            Need::named("write", "service", service_name),
        )
        .await
    }

    /// Nodes belong to a partition but to no namespace.
    fn partitioned(&self, fields: Json) -> Json {
        let mut fields = self.tenanted(fields);
        if let Some(fields) = fields.as_object_mut() {
            fields.remove("Namespace");
        }
        fields
    }

    /// `GET /v1/catalog/node` answers `null` for a hidden node as for a missing one; a transaction tells them apart.
    async fn catalog_get<T: DeserializeOwned>(
        &self,
        operation: Json,
        need: Need,
    ) -> Result<Option<T>> {
        match self.transact::<Found<T>>(&[operation], true).await? {
            Outcome::Done(results) => match results.into_iter().next() {
                Some(Found::Node(found)) => Ok(Some(found)),
                None => Err(self.denied(need)),
            },
            Outcome::RolledBack(failures) => {
                match failures.into_iter().find(|failure| !failure.is_missing()) {
                    Some(failure) if failure.is_denied() => Err(self.denied(need)),
                    Some(failure) => Err(failure.into_error()),
                    None => Ok(None),
                }
            }
        }
    }

    async fn catalog_put(&self, action: &str, mut body: Json, need: Need) -> Result<()> {
        // These endpoints take the datacenter from the body alone.
        if let (Some(datacenter), Some(fields)) = (&self.scope.datacenter, body.as_object_mut()) {
            fields.insert("Datacenter".into(), json!(datacenter));
        }
        let reply = self
            .send(Request::new(Method::PUT, format!("catalog/{action}")).json(&body)?)
            .await?;
        reply.success::<IgnoredAny>(Some(need)).map(drop)
    }
}
