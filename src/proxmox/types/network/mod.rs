//! A node's Linux bridges, bonds and VLANs.

mod applier;
mod desk;
mod handover;
mod inventory;
mod kinds;
mod listing;
mod staging;

use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use pve::api::{Fields, Options, Phrase, Request};
use serde_json::Value as Json;
use tfplugin::{Apply, Diagnostic, Diagnostics, Plan, Provider, Refresh, Resource, Schema, Value};

use crate::proxmox::Proxmox;
use crate::proxmox::checks::{Finding, Needs, Supply};
use crate::proxmox::object::{binding, fill, parse};
use desk::Served;
use handover::Half;
use listing::{Listing, explain_staged_changes};
use staging::{Action, Edit, Outcome};

const ID: &str = "{node_name}:{name}";

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    let both =
        |kind| ["virtual_environment_", ""].map(|it| format!("proxmox_{it}network_linux_{kind}"));
    let interfaces = [
        (both("bridge").to_vec(), kinds::bridge()),
        (both("vlan").to_vec(), kinds::vlan()),
        (vec!["proxmox_network_linux_bond".into()], kinds::bond()),
    ];
    let provider = (interfaces.into_iter()).fold(provider, |provider, (names, interface)| {
        let list = inventory::Interfaces(interface.kind);
        provider.resource(&names, interface).list(&names, list)
    });
    provider.resource(&["proxmox_network_applier"], applier::Applier)
}

struct Interface {
    /// Proxmox's `type`.
    kind: &'static str,
    schema: Schema,
    validate: fn(&Value, &mut Diagnostics),
    /// Adjusts the plan of a create or an update.
    refine: fn(&mut Plan),
}

fn path(interface: &Value) -> [&str; 4] {
    [
        "nodes",
        interface["node_name"].text(),
        "network",
        interface["name"].text(),
    ]
}

fn reload_timeout(object: &Value) -> Duration {
    Duration::from_secs(
        object["timeout_reload"]
            .as_int()
            .unwrap_or(100)
            .unsigned_abs(),
    )
}

/// What any edit of the node's network needs. Returns its listing, unless that is in flux.
async fn check_node(
    pve: &Proxmox,
    node: &str,
    is_edited: bool,
    plan: &mut Plan,
) -> Option<Listing> {
    if is_edited {
        let mut needs = Needs::default();
        needs.node("node_name", node);
        needs.privilege("node_name", format!("/nodes/{node}"), "Sys.Modify");
        pve.check(needs, &mut plan.diagnostics).await;
    }
    let listing = desk::listing_at_rest(&pve.api, node).await?;
    if listing.has_foreign_changes() {
        let finding = Finding {
            certain: is_edited && pve.checks_enabled(),
            summary: format!("Node {node} has staged network changes"),
            detail: explain_staged_changes(node),
        };
        plan.diagnostics.push(finding.into_diagnostic());
    }
    Some(listing)
}

/// `None` if the edit was put off.
async fn submit(
    pve: &Proxmox,
    apply: &mut Apply,
    action: Action,
    request: Request,
) -> Option<Outcome> {
    let interface = apply.planned.or(&apply.prior);
    let (node, name) = (interface["node_name"].text(), &interface["name"]);
    let edit = Edit {
        interface: name.to_string(),
        action,
        request,
        halves: Half::all_in(&apply.prior, &apply.planned),
        reload_timeout: interface["reload"]
            .is_true()
            .then(|| reload_timeout(interface)),
    };
    let served = desk::submit(&pve.api, node, edit).await;
    pve.cluster.forget_lists();
    match served {
        Served::CarriedOut(outcome) => Some(outcome),
        Served::PutOff => {
            let summary = format!("The change to {name} on {node} was put off");
            let detail = format!(
                "The default gateway moves in one reload, so this change is made along with that of the other interface. \
                 If the apply does not get through that, {name} stays on the node as it was, whatever the state says. \
                 The next plan shows what is left to do; an interface that was to be destroyed must be imported first."
            );
            apply.diagnostics.warn("", summary, detail);
            None
        }
    }
}

/// Proxmox writes a gateway only into the stanza of an address, or of an interface with none.
fn refuse_lost_gateways(plan: &mut Plan) {
    let lacks = |name: &str| plan.config[name].is_null();
    let has = |name: &str| plan.config[name].filled().is_some();
    for (gateway, address, lost) in [
        ("gateway", "address", has("address6")),
        ("gateway6", "address6", true),
    ] {
        if lost && has(gateway) && lacks(address) {
            plan.diagnostics.error(
                gateway,
                format!("Invalid {gateway}"),
                format!("`{gateway}` needs `{address}`."),
            );
        }
    }
}

impl Interface {
    fn options(&self, interface: &Value) -> Result<Options> {
        let meant = self
            .schema
            .attributes
            .iter()
            .map(|a| (a.name, a.canonical(&interface[a.name], false)));
        Ok(binding::write_all(
            &self.schema.attributes,
            &Value::object(meant),
        )?)
    }

    /// All of it is sent: Proxmox unconfigures an address that an update leaves out.
    fn rewrite(&self, from: &Value, to: &Value) -> Result<Request> {
        let wanted = self.options(to)?;
        let (_, removed) = self.options(from)?.changes_to(&wanted);
        let request = Request::put(path(to)).param("type", self.kind);
        Ok(request
            .params(wanted.iter())
            .deleting(&removed)
            .repeatable())
    }

    fn describe(&self, reply: &Json, prior: &Value) -> Value {
        let options = Options::from_reply(reply);
        let mut interface = prior.clone().with("id", fill(ID, prior));
        for attribute in &self.schema.attributes {
            let Some(fresh) = binding::read(attribute, &options, "") else {
                continue;
            };
            let fresh = attribute.canonical(&fresh, false);
            // Proxmox has one form for null, `""` and `[]`.
            let both_unset = fresh.is_empty()
                && attribute
                    .canonical(&prior[attribute.name], false)
                    .is_empty();
            if attribute.computed || !both_unset {
                interface.set(attribute.name, fresh);
            }
        }
        interface
    }

    async fn check(&self, pve: &Proxmox, plan: &mut Plan) {
        let interface = plan.planned.or(&plan.prior).clone();
        let Some(node) = interface["node_name"].filled() else {
            return;
        };
        let Some(listing) = check_node(pve, node, plan.writes(), plan).await else {
            return;
        };
        handover::warn_of_halves(&pve.api, &listing, plan);
        let held = listing.interface(interface["name"].text());
        if plan.writes()
            && held.is_some_and(|held| held.text("method") == "dhcp")
            && interface["address"].is_null()
        {
            let detail = "The interface gets its address by DHCP, and any update through the API turns that off. Set `address`, or edit it on the node.";
            let summary = format!(
                "{} on {node} loses its address by this change",
                interface["name"]
            );
            plan.diagnostics.warn("address", summary, detail);
        }
    }
}

#[async_trait]
impl Resource<Proxmox> for Interface {
    fn schema(&self) -> Schema {
        self.schema.clone()
    }

    fn validate(&self, config: &Value, diagnostics: &mut Diagnostics) {
        (self.validate)(config, diagnostics);
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        if plan.writes() {
            (self.refine)(plan);
            refuse_lost_gateways(plan);
        }
        if let Some(pve) = pve {
            let node = plan.prior["node_name"].or(&plan.planned["node_name"]);
            for half in Half::planned(plan) {
                half.announce(&pve.api, node.text());
            }
        }
        let Some(pve) = pve.filter(|pve| pve.plan_checks) else {
            return Ok(());
        };
        if let Some(name) = plan.planned["name"]
            .filled()
            .filter(|_| self.kind == "bridge" && plan.writes())
        {
            let node = plan.planned["node_name"].text();
            pve.supplies(Supply::Bridge { node, name });
        }
        let settings = |it: &Value| {
            it.clone()
                .with("timeout_reload", Value::Null)
                .with("reload", Value::Null)
        };
        if settings(&plan.planned) != settings(&plan.prior) {
            self.check(pve, plan).await;
        }
        Ok(())
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let (planned, id) = (&apply.planned, fill(ID, &apply.planned));
        let request = Request::post(["nodes", planned["node_name"].text(), "network"])
            .param("iface", &planned["name"])
            .param("type", self.kind)
            .params(self.options(planned)?.iter());
        // If the reply is lost, only this tells our interface from one that was there before.
        let before = pve.api.send(Request::get(path(planned))).await;
        let was_absent = before.is_err_and(|error| error.is(Phrase::NoSuchInterface));
        let made = planned.clone().with("id", &id);
        let Some(outcome) = submit(pve, apply, Action::Create, request).await else {
            // There is nothing to read back yet.
            apply.state = made.without_unknowns();
            return Ok(());
        };
        if outcome.written && (outcome.accepted || was_absent) {
            apply.state = made;
        }
        match outcome.result {
            Err(error) if error.is(Phrase::AlreadyExists) => {
                let detail = format!(
                    "{error}\n\nTo manage it, import it:\n\n  terraform import <address> {id}"
                );
                Err(Diagnostic::error("The interface already exists", detail)
                    .at("name")
                    .into())
            }
            result => Ok(result?),
        }
    }

    async fn read(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        let prior = &refresh.prior;
        let (node, name) = (prior["node_name"].text(), prior["name"].text());
        let listing = Listing::fetch(&pve.api, node).await?;
        let reply = match listing.interface(name) {
            Some(reply) => reply.clone(),
            None if listing.stages_removal_of(name) && !refresh.imported => {
                refresh.diagnostics.warn(
                    "",
                    format!("The removal of {name} is staged on {node}"),
                    explain_staged_changes(node),
                );
                return Ok(Some(prior.clone()));
            }
            // The list hides the bridges that the caller may not use; this call does not.
            None => match pve.api.send(Request::get(path(prior))).await {
                Err(error) if error.is(Phrase::NoSuchInterface) => return Ok(None),
                reply => reply?,
            },
        };
        let kind = reply.text("type");
        ensure!(
            kind == self.kind || !refresh.imported,
            "{name} on {node} is of type {kind}, not {}",
            self.kind
        );
        Ok(Some(self.describe(&reply, prior)))
    }

    async fn update(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let (prior, planned) = (&apply.prior, &apply.planned);
        if self.options(prior)? == self.options(planned)? {
            return Ok(());
        }
        let before_taking = handover::without_takings(prior, planned);
        let without_takings = (before_taking != *planned)
            .then(|| self.rewrite(prior, &before_taking))
            .transpose()?;
        let request = self.rewrite(prior, planned)?;
        let outcome = submit(pve, apply, Action::Update { without_takings }, request).await;
        Ok(outcome.map_or(Ok(()), |outcome| outcome.result)?)
    }

    async fn delete(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let request = Request::delete(path(&apply.prior));
        let outcome = submit(pve, apply, Action::Delete, request).await;
        Ok(outcome.map_or(Ok(()), |outcome| outcome.result)?)
    }

    async fn import(&self, _: &Proxmox, id: &str) -> Result<Value> {
        parse(ID, id)
    }

    /// A state from before `reload` would otherwise plan it as a change.
    fn upgrade(&self, _version: i64, state: Value) -> Result<Value> {
        let reloads = state.get("reload").as_bool().unwrap_or(true);
        Ok(state.with("reload", reloads))
    }
}
