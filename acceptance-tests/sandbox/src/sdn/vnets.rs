//! `/cluster/sdn/vnets`.

use super::{ALLOCATE, LOCK, SEE, check_token, pending};
use crate::{
    cluster::Cluster,
    error::{Error, Result, die},
    params::Params,
    property::Properties,
    router::{Call, Guard},
    section::{Guards, Hooks, Kind, Table, Update, Verb, Wording, setting},
};

const MISSING: &str = "sdn vnet '{}' does not exist";

pub static TABLE: Table = Table {
    path: "/cluster/sdn/vnets",
    id: "vnet",
    kinds: &[Kind::new(
        "vnet",
        "zone",
        "alias isolate-ports tag vlanaware",
    )],
    numbers: "isolate-ports tag vlanaware",
    guards: Guards {
        list: Guard::User,
        read: Guard::User,
        create: Guard::All("/sdn/zones/{zone}", ALLOCATE),
        update: Guard::User,
        delete: Guard::User,
    },
    lock: LOCK,
    update: Update::Usual,
    wording: Wording {
        taken: "sdn vnet object ID '{}' already defined",
        missing: MISSING,
        missing_on_update: MISSING,
        missing_on_delete: Some(MISSING),
        create_failed: "create sdn vnet object failed",
        update_failed: "update sdn vnet object failed",
        delete_failed: "delete sdn vnet object failed",
    },
    read: |cluster, _| cluster.sdn.staged.vnets.clone(),
    write: |cluster, _, all| {
        cluster.sdn.staged.vnets = all;
        Ok(())
    },
    hooks: Hooks {
        prepare,
        on_lock: check_token,
        on_save,
        on_delete: |cluster, _, id| match has_subnets(cluster, id) {
            true => Err(Error::param("vnet", "Can't delete vnet if subnets exists")),
            false => Ok(()),
        },
        view: |cluster, call| {
            pending::view(
                &TABLE,
                call,
                &cluster.sdn.running.vnets,
                &cluster.sdn.staged.vnets,
            )
        },
        is_listed: |cluster, call, id, vnet| {
            let zone = vnet["zone"].as_str().or(vnet["pending"]["zone"].as_str());
            cluster.may(
                call,
                &format!("/sdn/zones/{}/{id}", zone.unwrap_or_default()),
                SEE,
            )
        },
        ..Hooks::NONE
    },
};

/// The privileges are those on the staged zone, so a deleted vnet cannot be read even while it still runs.
fn prepare(cluster: &Cluster, call: &Call, verb: Verb, params: &mut Params) -> Result<()> {
    params.0.remove("lock-token");
    let privileges = match verb {
        Verb::List | Verb::Create => return Ok(()),
        Verb::Read => SEE,
        Verb::Update | Verb::Delete => ALLOCATE,
    };
    check_access(cluster, call, privileges).map(drop)
}

/// Returns the vnet's zone.
pub fn check_access<'a>(cluster: &'a Cluster, call: &Call, privileges: &[&str]) -> Result<&'a str> {
    let id = call.required("vnet")?;
    let Some(vnet) = cluster.sdn.staged.vnets.get(id) else {
        return die(MISSING.replace("{}", id));
    };
    cluster.check_any(
        call,
        &format!("/sdn/zones/{}/{id}", setting(vnet, "zone")),
        privileges,
    )?;
    Ok(setting(vnet, "zone"))
}

fn has_subnets(cluster: &Cluster, id: &str) -> bool {
    let mut subnets = cluster.sdn.staged.subnets.values();
    subnets.any(|subnet| setting(subnet, "vnet") == id)
}

fn on_save(cluster: &Cluster, _: &Call, id: &str, vnet: &mut Properties) -> Result<()> {
    // Such an alias passes the pattern in a request, but not when the file is read again.
    vnet.retain(|key, text| key != "alias" || text.is_ascii());
    let former = cluster.sdn.staged.vnets.get(id);
    if has_subnets(cluster, id) && former.is_some_and(|it| it.get("zone") != vnet.get("zone")) {
        return Err(Error::param("zone", "can't change zone if subnets exist"));
    }
    if !cluster.sdn.staged.zones.contains_key(setting(vnet, "zone")) {
        return die(
            "cannot lookup undefined type! at /usr/share/perl5/PVE/API2/Network/SDN/Vnets.pm line 326.",
        );
    }
    tag_problem(cluster, id, vnet).map_or(Ok(()), |problem| Err(Error::param("tag", problem)))
}

fn tag_problem(cluster: &Cluster, id: &str, vnet: &Properties) -> Option<String> {
    let staged = &cluster.sdn.staged;
    let kind_of =
        |vnet: &Properties| Some(setting(staged.zones.get(setting(vnet, "zone"))?, "type"));
    // For its tags, an EVPN zone is one of VXLANs.
    let kind_of =
        |vnet: &Properties| kind_of(vnet).map(|it| if it == "evpn" { "vxlan" } else { it });
    let (kind, zone) = (kind_of(vnet)?, setting(vnet, "zone"));
    // A VXLAN's tag is unique in the cluster, and a VLAN's in its zone.
    let rival = staged.vnets.iter().find(|(name, other)| {
        let is_near =
            setting(other, "zone") == zone || kind == "vxlan" && kind_of(other) == Some(kind);
        *name != id && is_near && other.get("tag") == vnet.get("tag")
    });
    let rival = rival.map(|(name, other)| (name, setting(other, "zone")));
    Some(
        match (kind, setting(vnet, "tag").parse::<u32>().ok(), rival) {
            ("simple", Some(_), _) => "vlan tag is not allowed on simple zone".to_owned(),
            ("vlan" | "vxlan", None, _) => format!("missing {kind} tag"),
            ("vlan", Some(4097..), _) => "vlan tag max value is 4096".to_owned(),
            ("qinq", Some(4097..), _) => "VLAN tag maximal value is 4096".to_owned(),
            ("vlan", Some(tag), Some((other, _))) => {
                format!("tag {tag} already exist in vnet {other}")
            }
            ("qinq", Some(tag), Some((other, _))) => {
                format!("tag {tag} already exist in zone {zone} vnet {other}")
            }
            ("qinq", None, Some((other, _))) => {
                format!("tag-less vnet already exists in zone {zone} vnet {other}")
            }
            ("vxlan", Some(tag), Some((other, zone))) => {
                format!("vxlan tag {tag} already exist in vnet {other} in zone {zone} ")
            }
            _ => return None,
        },
    )
}
