//! `/cluster/sdn/zones`.

use super::{ALLOCATE, LOCK, SEE, check_token, pending};
use crate::{
    cluster::Cluster,
    error::{Error, Result, die},
    property::Properties,
    router::{Call, Guard},
    section::{self, Guards, Hooks, Kind, Table, Update, Wording, setting},
};

const ALLOCATE_ONE: Guard = Guard::All("/sdn/zones/{zone}", ALLOCATE);

pub static TABLE: Table = Table {
    path: "/cluster/sdn/zones",
    id: "zone",
    kinds: &[
        Kind::new(
            "evpn",
            "controller vrf-vxlan",
            "advertise-subnets bridge-disable-mac-learning disable-arp-nd-suppression dns dnszone exitnodes \
             exitnodes-local-routing exitnodes-primary ipam mac mtu nodes reversedns rt-import vxlan-port",
        ),
        Kind::new(
            "faucet",
            "controller dp-id",
            "dns dnszone ipam nodes reversedns",
        ),
        Kind::new(
            "qinq",
            "bridge tag",
            "bridge-disable-mac-learning dns dnszone ipam mtu nodes reversedns vlan-protocol",
        ),
        Kind::new("simple", "", "dhcp dns dnszone ipam mtu nodes reversedns"),
        Kind::new(
            "vlan",
            "bridge",
            "bridge-disable-mac-learning dns dnszone ipam mtu nodes reversedns",
        ),
        Kind::new(
            "vxlan",
            "",
            "dns dnszone fabric ipam mtu nodes peers reversedns vxlan-port",
        ),
    ],
    numbers: "advertise-subnets bridge-disable-mac-learning disable-arp-nd-suppression dp-id exitnodes-local-routing \
              mtu tag vrf-vxlan vxlan-port",
    guards: Guards {
        list: Guard::User,
        read: ALLOCATE_ONE,
        create: Guard::All("/sdn/zones", ALLOCATE),
        update: ALLOCATE_ONE,
        delete: ALLOCATE_ONE,
    },
    lock: LOCK,
    update: Update::Usual,
    wording: Wording {
        taken: "sdn zone object ID '{}' already defined",
        missing: "sdn '{}' does not exist",
        missing_on_update: "sdn '{}' does not exist",
        missing_on_delete: Some("sdn '{}' does not exist"),
        create_failed: "create sdn zone object failed",
        update_failed: "update sdn zone object failed",
        delete_failed: "delete sdn zone object failed",
    },
    read: |cluster, _| cluster.sdn.staged.zones.clone(),
    write: |cluster, _, all| {
        cluster.sdn.staged.zones = all;
        Ok(())
    },
    hooks: Hooks {
        prepare: |_, _, _, params| {
            params.0.remove("lock-token");
            Ok(())
        },
        on_lock: check_token,
        decode: |_, sent| {
            section::sort_lists(sent, &["nodes", "exitnodes"]);
            Ok(())
        },
        on_save,
        on_delete: check_unused,
        view: |cluster, call| {
            pending::view(
                &TABLE,
                call,
                &cluster.sdn.running.zones,
                &cluster.sdn.staged.zones,
            )
        },
        is_listed: |cluster, call, id, _| cluster.may(call, &format!("/sdn/zones/{id}"), SEE),
        ..Hooks::NONE
    },
};

/// As on a new cluster, there is the IPAM `pve`, and no DNS server.
fn on_save(cluster: &Cluster, call: &Call, _: &str, zone: &mut Properties) -> Result<()> {
    for key in ["dns", "reversedns"] {
        if let Some(server) = call.text(key) {
            return Err(Error::param(key, format!("{server} don't exist")));
        }
    }
    if call.text("dnszone").is_some() {
        return Err(Error::param("dnszone", "missing dns server"));
    }
    if let Some(ipam) = call.text("ipam").filter(|ipam| ipam != "pve") {
        return Err(Error::param("ipam", format!("{ipam} not existing")));
    }
    match setting(zone, "type") {
        "evpn" if !(cluster.sdn.staged.controllers).contains_key(setting(zone, "controller")) => {
            die(format!(
                "controller {} don't exist at /usr/share/perl5/PVE/Network/SDN/Zones/EvpnPlugin.pm line 354.",
                setting(zone, "controller")
            ))
        }
        "vxlan" if zone.contains_key("peers") == zone.contains_key("fabric") => {
            let problem = |key: &str| {
                (
                    key.to_owned(),
                    "must have exactly one of peers / fabric defined".to_owned(),
                )
            };
            Err(Error::params(["peers", "fabric"].map(problem).into()))
        }
        _ => Ok(()),
    }
}

fn check_unused(cluster: &mut Cluster, _: &Call, id: &str) -> Result<()> {
    let mut vnets = cluster.sdn.staged.vnets.iter();
    match vnets.find(|(_, vnet)| setting(vnet, "zone") == id) {
        Some((vnet, _)) => die(format!(
            "zone {id} is used by vnet {vnet} at /usr/share/perl5/PVE/Network/SDN/Zones/Plugin.pm line 149."
        )),
        None => Ok(()),
    }
}
