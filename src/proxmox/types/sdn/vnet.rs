//! `proxmox_sdn_vnet`, and the list of them.

use anyhow::Result;
use async_trait::async_trait;
use pve::api::{Fields, Phrase, Request};
use tfplugin::{Attr, Plan, Value};

use super::zone::{PlannedZone, name};
use crate::proxmox::Proxmox;
use crate::proxmox::checks::{Finding, Supply};
use crate::proxmox::object::binding::{Bind, trimmed_text};
use crate::proxmox::object::rows::{Rows, picked};
use crate::proxmox::object::{Hooks, Names, Object, Outdates};

pub fn vnet() -> Object {
    let doc = "A network in an SDN zone, which guests use as a bridge. A change takes effect once SDN is applied.";
    Object {
        gone: Some(Phrase::NoSuchSdnObject),
        takes_digest: true,
        // Proxmox looks the zone up by this parameter.
        always: &["zone"],
        outdates: Outdates::Sdn,
        needs: |vnet, needs| {
            if let Some(zone) = vnet["zone"].filled() {
                needs.privilege("zone", format!("/sdn/zones/{zone}"), "SDN.Allocate");
            }
        },
        supplies: Some(|name| Supply::Bridge { node: "", name }),
        tenants: Some(|pve, vnet| Box::pin(pve.guests_on_bridge(vnet["id"].text()))),
        hooks: &Vnet,
        data_source: true,
        ..Object::new(
            Names::Both("sdn_vnet"),
            "cluster/sdn/vnets/{id=vnet}",
            doc,
            attributes,
        )
    }
}

pub fn list() -> Rows {
    let fields = || {
        let id = Attr::string("id", "The vnet's name.").key("vnet");
        [
            vec![id],
            picked(&attributes(), "alias isolate_ports tag vlan_aware zone"),
        ]
        .concat()
    };
    Rows {
        fills_blanks: true,
        seen_with: Some(("/sdn/zones", "SDN.Audit")),
        ..Rows::new(
            "cluster/sdn/vnets",
            "vnets",
            "The vnets, as they are staged.",
            fields,
        )
    }
}

fn attributes() -> Vec<Attr> {
    vec![
        name("id", "The vnet's name, and so the bridge's.").replaces(),
        name(
            "zone",
            "The zone. It cannot change while the vnet has subnets.",
        )
        .key("zone"),
        Attr::string("alias", "A description.")
            .matching(
                r"[()._A-Za-z0-9 -]{0,256}\s*",
                "at most 256 of ASCII's letters, digits, spaces and `()._-`",
            )
            .normalized(trimmed_text)
            .key("alias"),
        Attr::bool(
            "isolate_ports",
            "Whether its guests cannot reach each other.",
        )
        .key("isolate-ports"),
        Attr::int("tag", "Its VLAN or VXLAN id.")
            .between(1, 16_777_215)
            .key("tag"),
        Attr::bool("vlan_aware", "Whether guests may use VLANs inside it.").key("vlanaware"),
    ]
}

/// Why a zone of this `kind` would not take the vnet: the attribute, and the cause.
fn misfit(kind: &str, vnet: &Value) -> Option<(&'static str, &'static str)> {
    match (kind, &vnet["tag"]) {
        ("simple", Value::Int(_)) => Some(("tag", "takes no `tag`")),
        ("vlan" | "vxlan" | "evpn", Value::Null) => Some(("tag", "needs a `tag`")),
        ("vlan" | "qinq", Value::Int(4097..)) => Some(("tag", "takes no `tag` above 4096")),
        ("evpn", _) if vnet["vlan_aware"].is_true() => {
            Some(("vlan_aware", "cannot be `vlan_aware`"))
        }
        _ => None,
    }
}

struct Vnet;

#[async_trait]
impl Hooks for Vnet {
    async fn plan(&self, pve: &Proxmox, plan: &mut Plan) -> Result<()> {
        let Some(zone) = plan.planned["zone"]
            .filled()
            .filter(|_| pve.checks_enabled())
        else {
            return Ok(());
        };
        let mut kind = PlannedZone::kind_of(zone);
        if kind.is_none() {
            let zones = pve
                .api
                .send(Request::get(["cluster", "sdn", "zones"]))
                .await?;
            let found = zones.rows().iter().find(|row| row.text("zone") == zone);
            kind = found.map(|row| row.text("type"));
        }
        let (at, finding) = match kind {
            None => ("zone", Finding {
                certain: false,
                summary: format!("No such zone: {zone}"),
                detail: "The cluster does not list it. If this run makes it, take `zone` from its resource.".into(),
            }),
            Some(kind) => {
                let Some((at, cause)) = misfit(&kind, &plan.planned) else {
                    return Ok(());
                };
                (at, Finding {
                    certain: true,
                    summary: format!("Zone {zone} would refuse this vnet"),
                    detail: format!("A vnet in a zone of type {kind} {cause}."),
                })
            }
        };
        plan.diagnostics.push(finding.into_diagnostic().at(at));
        Ok(())
    }
}
