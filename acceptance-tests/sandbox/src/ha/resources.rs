//! `/cluster/ha/resources`.

use super::{Handlers, edit, items};
use crate::{
    cluster::Cluster,
    error::{Error, Result, die},
    guest::Kind,
    property::{self, Properties},
    router::Call,
    section,
};
use serde_json::Value;

pub const HANDLERS: Handlers = Handlers {
    list,
    read,
    create,
    update,
    delete,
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

fn describe(cluster: &Cluster, sid: &str) -> Option<Value> {
    section::describe(
        &cluster.ha.resources,
        "sid",
        sid,
        &["max_restart", "max_relocate", "failback"],
    )
}

fn missing(sid: &str) -> Error {
    Error::new(format!("no such resource '{sid}'"))
}

fn list(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let wanted = cluster
        .ha
        .resources
        .keys()
        .rev()
        .filter(|sid| sid.starts_with(call.get("type").unwrap_or_default()));
    Ok(wanted.filter_map(|sid| describe(cluster, sid)).collect())
}

fn read(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let sid = addressed(cluster, call)?;
    describe(cluster, &sid).ok_or_else(|| missing(&sid))
}

fn check_parameters(cluster: &Cluster, call: &Call, sid: &str) -> Result<()> {
    if call.get("type").is_some_and(|kind| !sid.starts_with(kind)) {
        return die("types does not match");
    }
    if call.has("group") && !cluster.is_pve8() {
        return die("invalid parameter 'group': ha groups have been migrated to rules");
    }
    if call.has("failback") && cluster.is_pve8() {
        return Err(Error::param("failback", crate::schema::UNKNOWN));
    }
    Ok(())
}

fn store(cluster: &mut Cluster, call: &Call, sid: String, present: Properties) -> Result<()> {
    let options = [
        "comment",
        "failback",
        "group",
        "max_relocate",
        "max_restart",
        "state",
    ];
    let resource = section::edited(present, call, "sid", &options, &[])?;
    section::save(&mut cluster.ha.resources, &sid, resource)
}

fn create(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let sid = addressed(cluster, call)?;
    check_parameters(cluster, call, &sid)?;
    let (kind, vmid) = sid.split_once(':').unwrap_or_default();
    match vmid.parse().ok().and_then(|vmid| cluster.sid_of(vmid)) {
        None => return die(format!("resource '{sid}' does not exist in cluster")),
        Some(actual) if actual != sid => {
            return die(format!(
                "resource '{sid}' - guest with ID {vmid} is not a {}",
                if kind == "vm" { "VM" } else { "container" }
            ));
        }
        Some(_) => {}
    }
    edit(cluster, call, "create resource failed", |cluster| {
        if cluster.ha.resources.contains_key(&sid) {
            return die(format!("resource ID '{sid}' already defined"));
        }
        store(
            cluster,
            call,
            sid.clone(),
            property::from_pairs(&[("type", kind)]),
        )
    })
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let sid = addressed(cluster, call)?;
    check_parameters(cluster, call, &sid)?;
    if let Some(group) = call
        .get("group")
        .filter(|group| !cluster.ha.groups.contains_key(*group))
    {
        return die(format!("HA group '{group}' does not exist"));
    }
    edit(cluster, call, "update resources config failed", |cluster| {
        section::check_digest(&cluster.ha.resources, call)?;
        let present = cluster
            .ha
            .resources
            .get(&sid)
            .cloned()
            .ok_or_else(|| missing(&sid))?;
        store(cluster, call, sid, present)
    })
}

fn delete(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let sid = addressed(cluster, call)?;
    if call.has("purge") && cluster.is_pve8() {
        return Err(Error::param("purge", crate::schema::UNKNOWN));
    }
    if cluster.ha.resources.remove(&sid).is_none() {
        return die(format!("cannot delete service '{sid}', not HA managed!"));
    }
    if call.flag_or("purge", true) {
        cluster.purge_from_rules(&sid);
    }
    Ok(Value::Null)
}
