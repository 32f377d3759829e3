//! What only one interface of a node may have: the default gateway of each family, and a port.
//!
//! Moving one takes two edits, which Terraform sends in any order. Proxmox refuses the taker's
//! before the giver's, and a reload between the two can cut the node off.

use pve::api::{Client, Fields};
use pve::ids::split_list;
use serde::Serialize;
use tfplugin::{Plan, Value};

use super::listing::Listing;
use crate::run::notes;

const GATEWAYS: [&str; 2] = ["gateway", "gateway6"];

/// One half of the move of a default gateway.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
pub struct Half {
    /// The attribute.
    pub gateway: &'static str,
    /// Otherwise it gives it up.
    pub takes: bool,
}

impl Half {
    /// Those in the change of an interface, which is null where it does not exist.
    pub fn all_in(from: &Value, to: &Value) -> Vec<Self> {
        let half = |gateway| {
            let has = |it: &Value| it.get(gateway).is_unknown() || !it.get(gateway).is_empty();
            let takes = has(to);
            (has(from) != takes).then_some(Self { gateway, takes })
        };
        GATEWAYS.into_iter().filter_map(half).collect()
    }

    /// Those in a plan. A replacement is planned again as a create, which has the other halves.
    pub fn planned(plan: &Plan) -> Vec<Self> {
        let is_replaced = !plan.creates()
            && (["node_name", "name"].iter()).any(|it| plan.planned[*it] != plan.prior[*it]);
        match is_replaced {
            true => Self::all_in(&plan.prior, &Value::Null),
            false => Self::all_in(&plan.prior, &plan.planned),
        }
    }

    pub fn other(self) -> Self {
        let takes = !self.takes;
        Self { takes, ..self }
    }

    /// Only edits through one provider block meet, so the note says which.
    fn note(self, api: &Client, node: &str) -> impl Serialize {
        let endpoints = Vec::from_iter(api.endpoints().iter().map(ToString::to_string));
        let login = api.credentials().principal().to_owned();
        (endpoints, login, node.to_owned(), self)
    }

    pub fn announce(self, api: &Client, node: &str) {
        notes::leave(&self.note(api, node));
    }

    /// A saved plan is applied by another run, which hears of an edit only as it starts.
    pub fn is_announced(self, api: &Client, node: &str) -> bool {
        notes::has(&self.note(api, node))
    }
}

/// Warns of each half whose other has not been planned so far.
pub fn warn_of_halves(api: &Client, listing: &Listing, plan: &mut Plan) {
    let node = &(plan.prior["node_name"].or(&plan.planned["node_name"])).to_string();
    let name = plan.prior["name"].or(&plan.planned["name"]).to_string();
    for half in Half::planned(plan) {
        let gateway = half.gateway;
        if half.other().is_announced(api, node) {
            continue;
        }
        let holder = listing.holder_of(gateway).map(|it| it.text("iface"));
        if !half.takes {
            let summary = format!("Node {node} may be left without a default {gateway}");
            let detail = format!(
                "{name} gives up its `{gateway}`. Unless another interface takes one in this apply, \
                 the node is then reached only from its own networks."
            );
            plan.diagnostics.warn("", summary, detail);
        } else if let Some(holder) = holder.filter(|holder| *holder != name) {
            let summary = format!("Node {node} has its default {gateway} on {holder}");
            let detail = format!(
                "Proxmox allows only one. Unless {holder} gives it up in this apply, the change to {name} is refused."
            );
            plan.diagnostics.warn(gateway, summary, detail);
        }
    }
}

/// `to`, less the gateways and ports that `from` does not have.
pub fn without_takings(from: &Value, to: &Value) -> Value {
    let mut interface = to.clone();
    for half in Half::all_in(from, to).iter().filter(|half| half.takes) {
        interface.set(half.gateway, Value::Null);
    }
    for name in ["ports", "slaves"] {
        let ports = |it: &Value| -> Vec<String> {
            let names = it.get(name).strings().flat_map(split_list);
            names.map(str::to_owned).collect()
        };
        let (held, mut kept) = (ports(from), ports(to));
        if kept.iter().any(|port| !held.contains(port)) {
            kept.retain(|port| held.contains(port));
            interface.set(name, Value::list(kept));
        }
    }
    interface
}
