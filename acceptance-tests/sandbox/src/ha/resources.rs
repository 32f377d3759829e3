//! `/cluster/ha/resources`.

use super::{GUARDS, LOCK, Order};
use crate::{
    cluster::Cluster,
    error::{Error, Result, die},
    guest::{Kind, checks::refuse_if},
    params::Params,
    router::Call,
    schema::UNKNOWN,
    section::{self, Hooks, Table, Update, Verb, Wording, items},
};
use serde_json::{Value, json};

const OPTIONS: &str = "comment failback group max_relocate max_restart state";

pub static TABLE: Table = Table {
    path: "/cluster/ha/resources",
    id: "sid",
    kinds: &[
        section::Kind::new("ct", "", OPTIONS),
        section::Kind::new("vm", "", OPTIONS),
    ],
    numbers: "failback max_relocate max_restart",
    guards: GUARDS,
    lock: LOCK,
    update: Update::DeleteLast,
    wording: Wording {
        taken: "resource ID '{}' already defined",
        missing: "no such resource '{}'",
        missing_on_update: "no such resource '{}'",
        missing_on_delete: None,
        create_failed: "create resource failed",
        update_failed: "update resources config failed",
        delete_failed: "delete resource failed",
    },
    read: |cluster, _| cluster.ha.resources.clone(),
    write: |cluster, call, all| {
        cluster.ha.resources = section::unencoded(all);
        let vmid = call.get("sid").and_then(|sid| sid.rsplit(':').next());
        match vmid.and_then(|vmid| vmid.parse().ok()) {
            Some(vmid) => cluster.tell_ha(call, vmid, Order::Reconcile),
            None => Ok(()),
        }
    },
    hooks: Hooks {
        prepare,
        on_delete: |cluster, call, sid| {
            if call.flag_or("purge", true) {
                cluster.purge_from_rules(sid);
            }
            Ok(())
        },
        show: report_missing_group,
        lists_backwards: true,
        ..Hooks::NONE
    },
};

impl Cluster {
    fn sid_of(&self, vmid: u32) -> Option<String> {
        let prefix = if self.guests.get(&vmid)?.kind == Kind::Qemu {
            "vm"
        } else {
            "ct"
        };
        Some(format!("{prefix}:{vmid}"))
    }

    /// The state that was asked for, if the guest is an HA resource.
    pub fn ha_state(&self, vmid: u32) -> Option<&str> {
        Some(
            self.ha
                .resources
                .get(&self.sid_of(vmid)?)?
                .get("state")
                .filter(|state| *state != "enabled")
                .map_or("started", String::as_str),
        )
    }

    pub fn is_ha_managed(&self, vmid: u32) -> bool {
        self.ha_state(vmid).is_some_and(|state| state != "ignored")
    }

    /// What starting or stopping a managed guest does to its resource.
    pub fn request_ha_state(&mut self, vmid: u32, state: &str) {
        if let Some(resource) = self
            .sid_of(vmid)
            .and_then(|sid| self.ha.resources.get_mut(&sid))
        {
            resource.insert("state".to_owned(), state.to_owned());
        }
    }

    /// Takes a guest out of the HA resources and rules.
    pub fn purge_ha(&mut self, vmid: u32) {
        self.ha.activity.remove(&vmid);
        for sid in [format!("vm:{vmid}"), format!("ct:{vmid}")] {
            self.ha.resources.remove(&sid);
            self.purge_from_rules(&sid);
        }
    }

    fn purge_from_rules(&mut self, sid: &str) {
        self.ha.rules.retain(|_, rule| {
            let rest = items(rule, "resources")
                .into_iter()
                .filter(|other| *other != sid)
                .collect::<Vec<_>>()
                .join(",");
            rule.insert("resources".to_owned(), rest.clone());
            !rest.is_empty()
        });
    }
}

/// The id may be a bare VMID.
fn addressed(cluster: &Cluster, call: &Call) -> Result<String> {
    let sid = call.required("sid")?;
    let Ok(vmid) = sid.parse() else {
        return Ok(sid.to_owned());
    };
    cluster.sid_of(vmid).ok_or_else(|| {
        Error::new(format!(
            "unable to detect SID from VMID - VM/CT {vmid} does not exist"
        ))
    })
}

fn prepare(cluster: &Cluster, call: &Call, verb: Verb, params: &mut Params) -> Result<()> {
    if verb == Verb::List {
        return Ok(());
    }
    let mut newer = ["failback", "purge"].into_iter();
    if let Some(key) = newer.find(|key| cluster.is_pve8() && call.has(key)) {
        return Err(Error::param(key, UNKNOWN));
    }
    let sid = addressed(cluster, call)?;
    let (kind, vmid) = sid.split_once(':').unwrap_or_default();
    refuse_if(
        call.get("type").is_some_and(|sent| sent != kind),
        "types does not match",
    )?;
    refuse_if(
        call.has("group") && !cluster.is_pve8(),
        "invalid parameter 'group': ha groups have been migrated to rules",
    )?;
    match (verb, call.text("group")) {
        (Verb::Create, _) => check_guest(cluster, kind, vmid)?,
        (Verb::Update, Some(group)) => refuse_if(
            !cluster.ha.groups.contains_key(&group),
            format!("HA group '{group}' does not exist"),
        )?,
        (Verb::Delete, _) => refuse_if(
            !cluster.ha.resources.contains_key(&sid),
            format!("cannot delete service '{sid}', not HA managed!"),
        )?,
        _ => {}
    }
    params.0.insert("type".to_owned(), kind.to_owned());
    params.0.insert("sid".to_owned(), sid);
    Ok(())
}

fn check_guest(cluster: &Cluster, kind: &str, vmid: &str) -> Result<()> {
    let sid = format!("{kind}:{vmid}");
    let noun = if kind == "vm" { "VM" } else { "container" };
    match vmid.parse().ok().and_then(|vmid| cluster.sid_of(vmid)) {
        None => die(format!("resource '{sid}' does not exist in cluster")),
        Some(actual) => refuse_if(
            actual != sid,
            format!("resource '{sid}' - guest with ID {vmid} is not a {noun}"),
        ),
    }
}

/// A create does not check the group. Only the list tells.
fn report_missing_group(cluster: &Cluster, call: &Call, _: &str, entry: &mut Value) {
    if let Some(group) = entry["group"].as_str()
        && !call.has("sid")
        && !cluster.ha.groups.contains_key(group)
    {
        entry["errors"] = json!({"group": format!("group '{group}' does not exist")});
    }
}
