//! A node's Linux bridges and VLANs.

mod kinds;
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
use staging::{Edit, Listing, Outcome};

const ID: &str = "{node_name}:{name}";
const STAGED: &str = "The node has staged network changes";

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    provider
        .resource(
            &[
                "proxmox_virtual_environment_network_linux_bridge",
                "proxmox_network_linux_bridge",
            ],
            kinds::bridge(),
        )
        .resource(
            &[
                "proxmox_virtual_environment_network_linux_vlan",
                "proxmox_network_linux_vlan",
            ],
            kinds::vlan(),
        )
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

async fn submit(pve: &Proxmox, interface: &Value, request: Request) -> Outcome {
    let seconds = interface["timeout_reload"].as_int().unwrap_or(100);
    let edit = Edit {
        interface: interface["name"].to_string(),
        request,
        reload_timeout: Duration::from_secs(seconds.unsigned_abs()),
    };
    let outcome = staging::apply(&pve.api, interface["node_name"].text(), edit).await;
    pve.cluster.forget_lists();
    outcome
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
        if plan.writes() {
            let mut needs = Needs::default();
            needs.node("node_name", node);
            needs.privilege("node_name", format!("/nodes/{node}"), "Sys.Modify");
            pve.check(needs, &mut plan.diagnostics).await;
        }
        let Some(listing) = staging::listing_at_rest(&pve.api, node).await else {
            return;
        };
        if listing.has_staged_changes() {
            let detail = staging::explain_staged_changes(node);
            let finding = Finding {
                certain: plan.writes() && pve.checks_enabled(),
                summary: STAGED.into(),
                detail,
            };
            plan.diagnostics.push(finding.into_diagnostic());
        }
        let held = listing.interface(interface["name"].text());
        if plan.writes()
            && held.is_some_and(|held| held.text("method") == "dhcp")
            && interface["address"].is_null()
        {
            let detail = "The interface gets its address by DHCP, and any update through the API turns that off. Set `address`, or edit it on the node.";
            plan.diagnostics
                .warn("address", "The interface will lose its address", detail);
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
        let only_the_timeout = plan
            .planned
            .clone()
            .with("timeout_reload", &plan.prior["timeout_reload"])
            == plan.prior;
        if !only_the_timeout {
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
        let outcome = submit(pve, planned, request).await;
        if outcome.written && (outcome.accepted || was_absent) {
            apply.state = planned.clone().with("id", &id);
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
                    STAGED,
                    format!(
                        "They remove {name}. {}",
                        staging::explain_staged_changes(node)
                    ),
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
        let (held, wanted) = (self.options(&apply.prior)?, self.options(&apply.planned)?);
        if held == wanted {
            return Ok(());
        }
        // All of it is sent: Proxmox unconfigures an address that an update leaves out.
        let (_, removed) = held.changes_to(&wanted);
        let request = Request::put(path(&apply.planned))
            .param("type", self.kind)
            .params(wanted.iter())
            .deleting(&removed);
        Ok(submit(pve, &apply.planned, request.repeatable())
            .await
            .result?)
    }

    async fn delete(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        match submit(pve, &apply.prior, Request::delete(path(&apply.prior)))
            .await
            .result
        {
            Err(error) if !error.is(Phrase::NoSuchInterface) => Err(error.into()),
            _ => Ok(()),
        }
    }

    async fn import(&self, _: &Proxmox, id: &str) -> Result<Value> {
        parse(ID, id)
    }
}
