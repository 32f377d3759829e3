//! Whose firewall an object belongs to.
//!
//! A guest's firewall is one file for the whole cluster, named by the guest's id alone. So it
//! follows the guest between nodes, and Proxmox reads and writes it whether or not the guest exists.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use pve::api::{self, Fields, Request};
use pve::cluster::Memo;
use pve::guest::Guest;
use serde_json::Value as Json;
use tfplugin::{Attr, Diagnostics, Identity, Plan, Schema, Value};

use crate::proxmox::Proxmox;
use crate::proxmox::checks::Needs;

#[derive(Clone, Debug, PartialEq)]
pub enum Scope {
    Cluster,
    Node(String),
    Guest {
        node: String,
        container: bool,
        id: u32,
    },
}

pub fn node_attribute() -> Attr {
    Attr::string(
        "node_name",
        "The node, or the guest's node. A guest that moves keeps its firewall. For a node's own firewall, a change replaces the resource.",
    )
}

pub fn guest_attributes() -> [Attr; 2] {
    let id = |name, doc| Attr::int(name, doc).between(100, 999_999_999).replaces();
    [
        id("vm_id", "The VM that it belongs to.").conflicts_with("container_id"),
        id("container_id", "The container that it belongs to."),
    ]
}

/// `own` with the attributes that select the scope.
pub fn with_selector(mut own: Vec<Attr>) -> Vec<Attr> {
    own.push(node_attribute());
    own.extend(guest_attributes());
    own
}

/// `own` is `name` or `node_name`, for the types that have one. A guest's node is no part of it.
pub fn identity(own: &[&str]) -> Identity {
    let mut parts = vec![
        Attr::string("name", "Its name.").required(),
        Attr::string("node_name", "The node, for a node's own rules."),
    ];
    parts.retain(|part| own.contains(&part.name));
    parts.extend(guest_attributes());
    let view = |state: &Value| {
        let told = |name| Some(state.get(name)).filter(|it| it.is_unknown() || !it.is_empty());
        let node = told("node_name").filter(|_| !names_a_guest(state));
        let parts = ["name", "vm_id", "container_id"].map(|name| (name, told(name).into()));
        Value::object(parts).with("node_name", node)
    };
    Identity {
        parts,
        view: Some(view),
        template: None,
    }
}

/// Of an identity, with the node that its guest is on.
pub async fn import_id(pve: &Proxmox, identity: &Value) -> Result<String> {
    let mut placed = Value::object(identity.entries().map(|(name, part)| (name, part.clone())));
    let vmid = identity["vm_id"].or(&identity["container_id"]);
    if !vmid.is_null() {
        let found = pve.guest_with_id(vmid).await?;
        let guest = found
            .with_context(|| format!("there is no guest {vmid}"))?
            .guest;
        let is_container = guest.kind == pve::guest::Kind::Lxc;
        let name = if is_container {
            "container_id"
        } else {
            "vm_id"
        };
        ensure!(!identity[name].is_null(), "{guest} is named by `{name}`");
        placed.set("node_name", guest.node);
    }
    let scope = Scope::of(&placed);
    Ok(match identity.get("name") {
        Value::Null => scope.to_string(),
        name => format!("{scope}/{name}"),
    })
}

fn names_a_guest(object: &Value) -> bool {
    !object["vm_id"].is_empty() || !object["container_id"].is_empty()
}

pub fn validate(config: &Value, diagnostics: &mut Diagnostics) {
    if names_a_guest(config) && config["node_name"].is_empty() {
        diagnostics.error(
            "node_name",
            "Missing node_name",
            "`vm_id` and `container_id` need `node_name`.",
        );
    }
}

/// For the types that the cluster and guests have, and nodes do not.
pub fn refuse_node(plan: &mut Plan, what: &str) {
    if plan.planned["node_name"].filled().is_some() && !names_a_guest(&plan.planned) {
        let detail = format!(
            "A node has no {what} of its own. Remove `node_name` for the cluster's, or add `vm_id` or `container_id`."
        );
        plan.diagnostics
            .error("node_name", "Invalid node_name", detail);
    }
}

/// For an object with a `name`, in the firewall of the cluster or a guest.
pub fn schema_of_named(doc: &'static str, own: Vec<Attr>) -> Schema {
    let import_id = "`cluster/<name>`, `vm/<node_name>/<vm_id>/<name>` or `container/<node_name>/<container_id>/<name>`";
    let needs = "`Sys.Audit` and `Sys.Modify` on `/` for the cluster, or `VM.Audit` and `VM.Config.Network` on `/vms/<vm_id>` for a guest";
    Schema::new(doc, with_selector(own))
        .legacy()
        .import_id(import_id)
        .with_identity(identity(&["name"]))
        .needs(needs)
}

/// Checks what a write will need. Returns the scope, if there is one to look at already.
pub async fn plan(pve: Option<&Proxmox>, plan: &mut Plan) -> Option<Scope> {
    if !plan.writes() {
        return None;
    }
    let moves = plan.planned["node_name"] != plan.prior["node_name"];
    if moves && !plan.creates() && !names_a_guest(&plan.planned) {
        plan.replace.push("node_name".into());
    }
    let known = ["node_name", "vm_id", "container_id"]
        .iter()
        .all(|name| plan.planned[*name].is_known());
    let pve = pve.filter(|pve| known && pve.checks_enabled())?;
    let scope = Scope::of(&plan.planned);
    // A guest that is yet to be made may get its privileges from the pool that it joins.
    if scope.is_gone(pve).await.ok()? {
        return None;
    }
    let mut needs = Needs::default();
    if let Scope::Node(node) = &scope {
        needs.node("node_name", node);
    }
    scope.needs(&mut needs);
    pve.check(needs, &mut plan.diagnostics).await;
    Some(scope)
}

/// The lists of IP sets and of security groups, which alone hold their comments.
#[derive(Default)]
pub struct Indexes(pub Memo<Json>);

impl Scope {
    pub fn of(object: &Value) -> Self {
        let Some(node) = object.get("node_name").filled().map(str::to_owned) else {
            return Self::Cluster;
        };
        let id = |name: &str| {
            u32::try_from(object.get(name).as_int()?)
                .ok()
                .filter(|id| *id > 0)
        };
        match (id("vm_id"), id("container_id")) {
            (Some(id), _) => Self::Guest {
                node,
                container: false,
                id,
            },
            (_, Some(id)) => Self::Guest {
                node,
                container: true,
                id,
            },
            _ => Self::Node(node),
        }
    }

    /// From `cluster`, `node/<node>`, `vm/<node>/<id>` or `container/<node>/<id>`.
    pub fn parse(text: &str) -> Result<Self> {
        Ok(match text.split('/').collect::<Vec<_>>()[..] {
            ["cluster"] => Self::Cluster,
            ["node", node] if !node.is_empty() => Self::Node(node.into()),
            [kind @ ("vm" | "container"), node, id] if !node.is_empty() => match id.parse() {
                Ok(id @ 100..) => Self::Guest {
                    node: node.into(),
                    container: kind == "container",
                    id,
                },
                _ => bail!("{id:?} is not a guest's id"),
            },
            _ => bail!("{text:?} names neither the cluster, a node nor a guest"),
        })
    }

    /// The state of `<scope>/<name>`, where the scope is the cluster or a guest.
    pub fn import_named(id: &str) -> Result<Value> {
        let (scope, name) = id.rsplit_once('/').unwrap_or(("cluster", id));
        let scope = Self::parse(scope)?;
        ensure!(
            !matches!(scope, Self::Node(_)),
            "a node has none of its own"
        );
        Ok(scope.attributes().with("name", name).with("id", name))
    }

    pub fn attributes(&self) -> Value {
        let object = Value::object([("node_name", Value::Null)]);
        match self {
            Self::Cluster => object,
            Self::Node(node) => object.with("node_name", node),
            Self::Guest {
                node,
                container,
                id,
            } => {
                let name = if *container { "container_id" } else { "vm_id" };
                object.with("node_name", node).with(name, *id)
            }
        }
    }

    pub fn path(&self, rest: &[&str]) -> Vec<String> {
        let mut path = match self {
            Self::Cluster => vec!["cluster".into()],
            Self::Node(node) => vec!["nodes".into(), node.clone()],
            Self::Guest {
                node,
                container,
                id,
            } => {
                let kind = if *container { "lxc" } else { "qemu" };
                vec!["nodes".into(), node.clone(), kind.into(), id.to_string()]
            }
        };
        path.push("firewall".into());
        path.extend(rest.iter().map(|segment| segment.to_string()));
        path
    }

    /// bpg's id: a checksum of the API path.
    pub fn hashed_id(&self, prefix: &str, part: &str) -> String {
        format!(
            "{prefix}-{}",
            crc32fast::hash(self.path(&[part]).join("/").as_bytes())
        )
    }

    pub fn needs(&self, needs: &mut Needs) {
        let (at, path, privileges) = match self {
            Self::Cluster => ("", "/".into(), ["Sys.Audit", "Sys.Modify"]),
            Self::Node(node) => (
                "node_name",
                format!("/nodes/{node}"),
                ["Sys.Audit", "Sys.Modify"],
            ),
            Self::Guest { container, id, .. } => {
                let at = if *container { "container_id" } else { "vm_id" };
                (at, format!("/vms/{id}"), ["VM.Audit", "VM.Config.Network"])
            }
        };
        for privilege in privileges {
            needs.privilege(at, &path, privilege);
        }
    }

    /// Whether this is a guest that the cluster does not have.
    pub async fn is_gone(&self, pve: &Proxmox) -> api::Result<bool> {
        match self {
            Self::Guest { id, .. } => pve.cluster.is_vmid_free(*id).await,
            _ => Ok(false),
        }
    }

    /// A firewall written for no guest would lie in wait for the next one to take its id.
    pub async fn ensure_exists(&self, pve: &Proxmox) -> Result<()> {
        ensure!(
            !self.is_gone(pve).await?,
            "there is no guest {self}; take its id from the resource that creates it, so that the guest comes first"
        );
        Ok(())
    }

    /// Sends a request to a path below the firewall, through the guest's present node if the
    /// stored one does not answer.
    pub async fn send(
        &self,
        pve: &Proxmox,
        rest: &[&str],
        request: impl Fn(Vec<String>) -> Request,
    ) -> api::Result<Json> {
        let outcome = pve.api.send(request(self.path(rest))).await;
        if let (
            Err(_),
            Self::Guest {
                node,
                container,
                id,
            },
        ) = (&outcome, self)
            && let Ok(Some(Guest { node: holder, .. })) = pve.cluster.listed_guest(*id).await
            && holder != *node
        {
            let moved = Self::Guest {
                node: holder,
                container: *container,
                id: *id,
            };
            return pve.api.send(request(moved.path(rest))).await;
        }
        outcome
    }

    /// The comment of the IP set or security group whose `key` is `name`, in the list `kind`.
    pub async fn comment_of(
        &self,
        pve: &Proxmox,
        (kind, key): (&str, &str),
        name: &str,
    ) -> api::Result<String> {
        let (memo_key, rest) = (format!("{self} {kind}"), [kind]);
        let fetch = self.send(pve, &rest, Request::get);
        let index = pve.shared::<Indexes>().0.get(&memo_key, fetch).await?;
        let row = index.rows().iter().find(|row| row[key] == name);
        Ok(row.map(|row| row.text("comment")).unwrap_or_default())
    }

    /// Reads a path below the firewall; `None` on proof that the guest is gone. Destroying a guest
    /// removes its firewall and its ACLs, so that shows as an empty reply or a 403.
    pub async fn read(&self, pve: &Proxmox, rest: &[&str]) -> api::Result<Option<Json>> {
        let outcome = self.send(pve, rest, Request::get).await;
        let suspect = match &outcome {
            Ok(Json::Array(rows)) => rows.is_empty(),
            Ok(Json::Object(options)) => options.keys().all(|key| key == "digest"),
            Ok(_) => true,
            Err(error) => error.is_forbidden(),
        };
        if suspect && self.is_gone(pve).await? {
            return Ok(None);
        }
        outcome.map(Some)
    }
}

/// As in an import id.
impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cluster => f.write_str("cluster"),
            Self::Node(node) => write!(f, "node/{node}"),
            Self::Guest {
                node,
                container: true,
                id,
            } => write!(f, "container/{node}/{id}"),
            Self::Guest { node, id, .. } => write!(f, "vm/{node}/{id}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_import_id_survives_the_state_and_a_malformed_one_is_refused() {
        for id in ["cluster", "node/pve", "vm/pve/100", "container/pve/101"] {
            assert_eq!(
                Scope::of(&Scope::parse(id).unwrap().attributes()).to_string(),
                id
            );
        }
        for id in [
            "",
            "pve",
            "node/",
            "vm/100",
            "vm//100",
            "vm/pve/0",
            "vm/pve/x",
            "vm/pve/100/x",
        ] {
            assert!(Scope::parse(id).is_err(), "{id}");
        }
    }

    #[test]
    fn the_id_is_bpgs() {
        let scope = Scope::parse("vm/pve/100").unwrap();
        assert_eq!(scope.hashed_id("rule", "rules"), "rule-253820508");
    }
}
