//! `proxmox_placement`
//!
//! A choice from live figures could differ between a plan and its apply. So the plan only tries
//! it, and leaves the node of each new member unknown.

mod choice;
mod ledger;

use std::collections::BTreeMap;

use anyhow::Result;
use async_trait::async_trait;
use tfplugin::{
    Apply, Attr, Diagnostic, Diagnostics, Nesting, Plan, Provider, Refresh, Resource, Schema, Value,
};
use tokio::sync::Mutex;

use crate::proxmox::Proxmox;
use crate::proxmox::checks::Needs;
use choice::Member;
use ledger::Ledger;

const MOST_GUESTS: usize = 10_000;

struct Placement;

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    provider.resource(&["proxmox_placement"], Placement)
}

fn member(name: &str, guest: &Value) -> Member {
    Member {
        name: name.into(),
        memory: guest["memory"].as_int().unwrap_or(0),
        disk: guest["disk"].as_int().unwrap_or(0),
    }
}

/// Each member's node. Those that `group` leaves unknown are chosen, and entered in the ledger.
async fn choose(pve: &Proxmox, group: &Value, prior: &Value, is_final: bool) -> Result<Value> {
    let nodes = &group["node_names"];
    let settled = nodes
        .entries()
        .filter_map(|(name, node)| Some((name.clone(), node.filled()?.to_owned())));
    let mut placed = BTreeMap::from_iter(settled);
    let moved = group["guests"]
        .entries()
        .filter(|(name, _)| nodes.get(name) != prior["node_names"].get(name));
    let moved = Vec::from_iter(moved.map(|(name, guest)| member(name, guest)));
    let (pinned, new): (Vec<_>, Vec<_>) = moved
        .into_iter()
        .partition(|it| placed.contains_key(&it.name));
    let ledger = pve.shared::<Mutex<Ledger>>();
    let mut ledger = ledger.lock().await;
    let mut room = ledger.room(pve, group, is_final).await?;
    // A pinned guest may exist already, so this errs on the side of too little room.
    pinned
        .iter()
        .for_each(|it| room.book(&placed[&it.name], it));
    let outcome = room.place(
        new.clone(),
        &mut placed,
        group["spread"].text() == "required",
    );
    outcome.map_err(|(name, detail)| {
        Diagnostic::error(format!("No node has room for {name}"), detail).at("guests")
    })?;
    let storage = group["datastore_id"].text();
    let bookings = new
        .into_iter()
        .map(|it| (placed[&it.name].clone(), storage.to_owned(), it));
    ledger.bookings[usize::from(is_final)].extend(bookings);
    Ok(Value::object(
        placed.into_iter().map(|(name, node)| (name, node.into())),
    ))
}

/// Keeps each member where it is, unless it is pinned elsewhere or its node is no longer allowed.
fn plan_nodes(plan: &mut Plan) -> Result<(), Diagnostic> {
    let (group, before) = (&plan.planned, &plan.prior["node_names"]);
    let is_open = |it: &Value| it.is_unknown() || it["node_name"].is_unknown();
    let is_undecided = group["guests"].is_unknown()
        || !group["nodes"].is_known()
        || group["guests"]
            .entries()
            .any(|(name, it)| before.has(name) && is_open(it));
    if is_undecided && !plan.creates() {
        let detail = "The nodes of the guests that are placed would be unknown too, and that can replace them. \
                      Apply what `guests` and `nodes` depend on first, with -target.";
        return Err(Diagnostic::error("The group is known only after apply", detail).at("guests"));
    }
    if group["guests"].is_unknown() {
        return Ok(());
    }
    let is_allowed =
        |node: &&Value| group["nodes"].is_null() || group["nodes"].items().contains(node);
    let nodes = Value::object(group["guests"].entries().map(|(name, guest)| {
        let kept = Some(before.get(name))
            .filter(|it| !it.is_null())
            .filter(is_allowed);
        (
            name,
            guest["node_name"]
                .or(kept.unwrap_or(&Value::Unknown))
                .clone(),
        )
    }));
    let leaving = before
        .entries()
        .filter(|(name, node)| nodes.has(name) && nodes.get(name) != *node);
    let leaving = Vec::from_iter(leaving.map(|(name, node)| format!("{name}, from {node}")));
    if !leaving.is_empty() {
        let detail = format!(
            "Each of these is migrated if it has `migrate = true`, and may be replaced if not:\n\n  {}",
            leaving.join("\n  ")
        );
        plan.diagnostics
            .warn("nodes", "Guests get another node", detail);
    }
    plan.planned.set("node_names", nodes);
    Ok(())
}

#[async_trait]
impl Resource<Proxmox> for Placement {
    fn schema(&self) -> Schema {
        let guest = vec![
            Attr::int("memory", "Its memory in MiB.")
                .required()
                .between(1, 1 << 32),
            Attr::int("disk", "The GiB that it takes on `datastore_id`.").between(0, 1 << 32),
            Attr::string(
                "node_name",
                "Pins it to this node, as for a guest that exists already.",
            )
            .matching("[A-Za-z0-9.-]+", "a node's name")
            .validate(|it| match it.is_empty() {
                true => Err("must not be empty".into()),
                false => Ok(()),
            }),
        ];
        let attributes = vec![
            Attr::nested("guests", Nesting::Map, "The members of the group, by any name. Their sizes count only when they are placed.", guest).required(),
            Attr::string_set("nodes", "The nodes to choose from; all if omitted. The members on one that is taken out are placed anew."),
            Attr::string("datastore_id", "A storage that the node must have, with room for `disk`."),
            Attr::string("spread", "`required` never puts a new member on a node that has one.")
                .computed()
                .default("preferred")
                .one_of(&["preferred", "required"]),
            Attr::float("overcommit", "How many times its memory a node may give out; once if omitted.").between(0, 100),
            Attr::string_map("node_names", "Each member's node.").read_only(),
        ];
        let doc = "Chooses a node for each of a group of guests, once: the one with the fewest of the group, then with the most memory that no guest is configured to have. It writes nothing to the cluster.";
        Schema::new(doc, attributes).needs(
            "`Sys.Audit` on the nodes, and `VM.Audit` on `/vms` to count the memory of all guests",
        )
    }

    fn validate(&self, config: &Value, diagnostics: &mut Diagnostics) {
        if config["guests"].entries().count() > MOST_GUESTS {
            diagnostics.error(
                "guests",
                "Too many guests",
                format!("A group has at most {MOST_GUESTS}."),
            );
        }
        if config["datastore_id"].is_null()
            && config["guests"]
                .entries()
                .any(|(_, it)| !it["disk"].is_empty())
        {
            diagnostics.error(
                "datastore_id",
                "Missing datastore_id",
                "`disk` needs the storage on which to look for room.",
            );
        }
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        if plan.destroys() {
            return Ok(());
        }
        plan_nodes(plan)?;
        let mut needs = Needs::default();
        for (name, guest) in plan.planned["guests"].entries() {
            let is_new = guest["node_name"] != *plan.prior["node_names"].get(name);
            (guest["node_name"].filled().filter(|_| is_new).into_iter())
                .for_each(|it| needs.node("guests", it));
        }
        if let Some(pve) = pve {
            pve.check(needs, &mut plan.diagnostics).await;
        }
        let chooses = plan.config.is_known() && !plan.planned["node_names"].is_known();
        if let Some(pve) = pve.filter(|it| chooses && it.checks_enabled()) {
            choose(pve, &plan.planned, &plan.prior, false).await?;
            if !pve.cluster.may("/vms", "VM.Audit").await? {
                let advice = pve.cluster.how_to_grant("/vms", &["VM.Audit"]).await;
                plan.diagnostics
                    .warn("", "The memory of hidden guests counts as free", advice);
            }
        }
        Ok(())
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        if !apply.planned["node_names"].is_known() {
            let nodes = choose(pve, &apply.planned, &apply.prior, true).await?;
            apply.state = apply.planned.clone().with("node_names", nodes);
        }
        Ok(())
    }

    async fn read(&self, _: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        Ok(Some(refresh.prior.clone()))
    }

    async fn update(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        self.create(pve, apply).await
    }

    async fn delete(&self, _: &Proxmox, _: &mut Apply) -> Result<()> {
        Ok(())
    }
}
