//! `/cluster/sdn/vnets/{vnet}/subnets`. No addresses are handed out.

use super::{ALLOCATE, LOCK, SEE, check_token, pending, vnets};
use crate::{
    cluster::Cluster,
    error::{Error, Result},
    params::Params,
    property::{self, Properties},
    router::{Call, Guard},
    section::{Guards, Hooks, Kind, Table, Update, Verb, Wording, setting},
};
use ipnet::IpNet;
use serde_json::{Value, json};
use std::net::IpAddr;

const MISSING: &str = "sdn subnet '{}' does not exist";

pub static TABLE: Table = Table {
    path: "/cluster/sdn/vnets/{vnet}/subnets",
    id: "subnet",
    kinds: &[Kind::new(
        "subnet",
        "vnet",
        "dhcp-dns-server dhcp-range dnszoneprefix gateway snat",
    )],
    numbers: "snat",
    guards: Guards {
        list: Guard::User,
        read: Guard::User,
        create: Guard::User,
        update: Guard::User,
        delete: Guard::User,
    },
    lock: LOCK,
    update: Update::Usual,
    wording: Wording {
        taken: "sdn subnet object ID '{}' already defined",
        missing: MISSING,
        missing_on_update: MISSING,
        missing_on_delete: None,
        create_failed: "create sdn subnet object failed",
        update_failed: "update sdn subnet object failed",
        delete_failed: "delete sdn subnet object failed",
    },
    read: |cluster, _| cluster.sdn.staged.subnets.clone(),
    write: |cluster, _, all| {
        cluster.sdn.staged.subnets = all;
        Ok(())
    },
    hooks: Hooks {
        prepare,
        on_lock: check_token,
        on_save,
        view: |cluster, call| {
            let sdn = &cluster.sdn;
            pending::view(&TABLE, call, &sdn.running.subnets, &sdn.staged.subnets)
        },
        show,
        is_listed: |_, call, _, subnet| {
            subnet["vnet"]
                .as_str()
                .or(subnet["pending"]["vnet"].as_str())
                == call.get("vnet")
        },
        ..Hooks::NONE
    },
};

/// A create gives the network, and the section is named for that and the zone.
fn prepare(cluster: &Cluster, call: &Call, verb: Verb, params: &mut Params) -> Result<()> {
    params.0.remove("lock-token");
    let reads = matches!(verb, Verb::List | Verb::Read);
    let zone = vnets::check_access(cluster, call, if reads { SEE } else { ALLOCATE })?;
    if verb == Verb::Create {
        let id = format!("{zone}-{}", call.required("subnet")?.replacen('/', "-", 1));
        params.0.insert("subnet".to_owned(), id);
    }
    Ok(())
}

/// The zone, the address and the length of the prefix.
fn parts(id: &str) -> [&str; 3] {
    let mut parts = id.split('-');
    [(); 3].map(|()| parts.next().unwrap_or_default())
}

fn ranges(text: &str) -> Vec<Properties> {
    let lines = text.split('\0').filter(|it| !it.is_empty());
    Vec::from_iter(lines.filter_map(|it| property::parse(it, None).ok()))
}

fn show(_: &Cluster, _: &Call, id: &str, entry: &mut Value) {
    let [zone, network, mask] = parts(id);
    (entry["id"], entry["cidr"]) = (id.into(), format!("{network}/{mask}").into());
    (entry["zone"], entry["network"], entry["mask"]) = (zone.into(), network.into(), mask.into());
    entry["dhcp-range"] = json!(ranges(entry["dhcp-range"].as_str().unwrap_or_default()));
}

fn on_save(cluster: &Cluster, _: &Call, id: &str, subnet: &mut Properties) -> Result<()> {
    let vnet = cluster.sdn.staged.vnets.get(setting(subnet, "vnet"));
    if vnet.is_some_and(|it| setting(it, "vlanaware") == "1") {
        return Err(Error::param(
            "vnet",
            "you can't add a subnet on a vlanaware vnet",
        ));
    }
    let [_, network, mask] = parts(id);
    let cidr = format!("{network}/{mask}");
    let is_inside = |address: &str| {
        let parsed = cidr
            .parse::<IpNet>()
            .ok()
            .zip(address.parse::<IpAddr>().ok());
        parsed.is_some_and(|(network, address)| network.contains(&address))
    };
    let gateway = setting(subnet, "gateway");
    let is_point_to_point = mask == "32" && gateway.contains('.');
    if !gateway.is_empty() && !is_inside(gateway) && !is_point_to_point {
        return Err(Error::param(
            "gateway",
            format!("{gateway} is not in subnet {cidr}"),
        ));
    }
    for range in ranges(setting(subnet, "dhcp-range")) {
        for end in ["start-address", "end-address"] {
            let address = setting(&range, end);
            if !is_inside(address) {
                let problem = format!("{end} {address} is not in subnet {cidr}");
                return Err(Error::param("dhcp-range", problem));
            }
        }
    }
    Ok(())
}
