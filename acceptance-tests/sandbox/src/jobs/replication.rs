//! `/cluster/replication`.

use super::Jobs;
use crate::{
    cluster::Cluster,
    error::{Error, Result, die},
    guest::{
        Guest, Kind,
        checks::refuse_if,
        disks::{storage_of, volume_in},
        types::family,
    },
    property::{self, Properties},
    router::{Call, Routes},
    section::{self, setting},
};
use serde_json::Value;
use std::time::{Duration, Instant};

const LOCK: &str = "file-replication_cfg";
/// Stands for the scheduler's next round, which on Proxmox comes within a minute.
const REMOVAL_DELAY: Duration = Duration::from_secs(1);
const OPTIONS: &str = "comment disable rate remove_job schedule source";

pub fn routes(routes: &mut Routes) {
    let (all, one) = ("/cluster/replication", "/cluster/replication/{id}");
    routes.get(all, list);
    routes.get(one, read);
    routes.post(all, create);
    routes.put(one, update).takes_digest = true;
    routes.delete(one, delete);
}

/// The guest and the job's number.
fn parse_id(id: &str) -> Result<(u32, u32)> {
    let parts = id.split_once('-');
    let parsed = parts.and_then(|(guest, number)| guest.parse().ok().zip(number.parse().ok()));
    let problem = || format!("invalid format - invalid replication job id '{id}'\n");
    parsed.ok_or_else(|| Error::param("id", problem()))
}

fn is_of(id: &str, vmid: u32) -> bool {
    parse_id(id).is_ok_and(|(guest, _)| guest == vmid)
}

/// The copies on the targets stay.
pub fn purge(jobs: &mut Jobs, vmid: u32) {
    jobs.replication.retain(|id, _| !is_of(id, vmid));
}

impl Jobs {
    fn finish_removals(&mut self) {
        for (id, _) in (self.removals).extract_if(.., |_, since| since.elapsed() > REMOVAL_DELAY) {
            self.replication.remove(&id);
        }
    }
}

impl Cluster {
    pub fn is_replicated_to(&self, vmid: u32, node: &str) -> bool {
        let mut jobs = self.jobs.replication.iter();
        jobs.any(|(id, job)| is_of(id, vmid) && setting(job, "target") == node)
    }

    pub fn check_not_replicated(&self, vmid: u32) -> Result<()> {
        match self.jobs.replication.keys().find(|id| is_of(id, vmid)) {
            Some(id) => die(format!(
                "There is a replication job '{id}' for guest '{vmid}' - Please remove that first."
            )),
            None => Ok(()),
        }
    }

    fn check_replicable(&self, guest: &Guest) -> Result<()> {
        let mut found = false;
        let sections = [&guest.config].into_iter().chain(guest.snapshots.values());
        for (key, value) in sections.flatten() {
            let fields = property::parse(value, Some("volume")).unwrap_or_default();
            if property::parse_boolean(setting(&fields, "replicate")) == Some(false)
                || setting(&fields, "media") == "cdrom"
            {
                continue;
            }
            let Some(volid) = volume_in(key, value) else {
                refuse_if(
                    guest.kind == Kind::Lxc && family(key) == "mp",
                    "unable to replicate mountpoint type 'bind'",
                )?;
                continue;
            };
            if self.is_shared(&volid) || self.owner_of(&volid) != Some(guest.vmid) {
                continue;
            }
            refuse_if(
                self.storage(storage_of(&volid))?.kind() != "zfspool",
                format!("missing replicate feature on volume '{volid}'"),
            )?;
            found = true;
        }
        refuse_if(!found, "No replicatable volumes found")
    }
}

fn shown(id: &str, job: &Properties) -> Result<Value> {
    let (guest, number) = parse_id(id)?;
    let mut shown = property::to_json(job, &["disable", "rate"]);
    (shown["id"], shown["guest"], shown["jobnum"]) = (id.into(), guest.into(), number.into());
    Ok(shown)
}

fn path_of(id: &str) -> Result<String> {
    Ok(format!("/vms/{}", parse_id(id)?.0))
}

fn list(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    cluster.jobs.finish_removals();
    let is_visible = |id: &str| path_of(id).is_ok_and(|at| cluster.may(call, &at, &["VM.Audit"]));
    let jobs = cluster.jobs.replication.iter();
    jobs.filter(|(id, _)| is_visible(id))
        .map(|(id, job)| shown(id, job))
        .collect()
}

fn read(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    cluster.jobs.finish_removals();
    let id = call.required("id")?;
    let Some(job) = cluster.jobs.replication.get(id) else {
        return die(format!("no such replication job '{id}'"));
    };
    cluster.check(call, &path_of(id)?, &["VM.Audit"])?;
    let mut job = shown(id, job)?;
    job["digest"] = property::digest(&cluster.jobs.replication).into();
    Ok(job)
}

/// The id of the job that the caller means, and may change.
fn writable<'a>(cluster: &Cluster, call: &'a Call) -> Result<&'a str> {
    let id = call.required("id")?;
    match cluster.is_pve8() {
        true => cluster.check(call, "/storage", &["Datastore.Allocate"])?,
        false => cluster.check(call, &path_of(id)?, &["VM.Replicate"])?,
    }
    Ok(id)
}

fn create(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    cluster.jobs.finish_removals();
    let id = writable(cluster, call)?;
    let (vmid, target) = (parse_id(id)?.0, call.required("target")?);
    let Some(guest) = cluster.guests.get(&vmid) else {
        return die(format!("Guest '{vmid}' does not exist."));
    };
    refuse_if(
        cluster.is_standalone() || !cluster.nodes.contains_key(target),
        format!("Target '{target}' does not exist."),
    )?;
    let (node, source) = (&guest.node, call.get("source").unwrap_or(&guest.node));
    refuse_if(
        source != node,
        format!("Source '{source}' does not match current node of guest '{vmid}' ({node})"),
    )?;
    refuse_if(target == node, "Source and target must not be identical")?;
    cluster.check_replicable(guest)?;
    cluster.lock_shared(call, LOCK)?;
    let mut job = call.except(&["id"]);
    job.insert("source".to_owned(), node.clone());
    let jobs = &mut cluster.jobs.replication;
    refuse_if(
        jobs.contains_key(id),
        format!("replication job '{id}' already exists"),
    )?;
    refuse_if(
        (jobs.iter()).any(|(other, job)| is_of(other, vmid) && setting(job, "target") == target),
        format!("replication job for guest '{vmid}' to target 'local/{target}' already exists"),
    )?;
    jobs.insert(id.to_owned(), job);
    cluster.jobs.removals.remove(id);
    Ok(Value::Null)
}

fn existing<'a>(jobs: &'a mut section::Sections, id: &str) -> Result<&'a mut Properties> {
    jobs.get_mut(id)
        .ok_or_else(|| Error::new(format!("no such job '{id}'")))
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let id = writable(cluster, call)?;
    cluster.lock_shared(call, LOCK)?;
    let jobs = &mut cluster.jobs.replication;
    property::check_digest(call.get("digest"), &property::digest(jobs))?;
    let (job, deleted) = (existing(jobs, id)?, call.list("delete"));
    for key in &deleted {
        refuse_if(
            *key == "target",
            "unable to delete required option 'target'",
        )?;
        refuse_if(
            !OPTIONS.split(' ').any(|option| option == *key),
            format!("no such option '{key}'"),
        )?;
    }
    job.extend(call.except(&["id", "delete", "digest"]));
    job.retain(|key, _| !deleted.contains(&key.as_str()));
    Ok(Value::Null)
}

/// Without `force` the job is only marked, and removes itself when it next runs.
fn delete(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let id = writable(cluster, call)?;
    cluster.lock_shared(call, LOCK)?;
    let jobs = &mut cluster.jobs.replication;
    if call.flag("force") {
        jobs.remove(id);
    } else {
        let extent = if call.flag("keep") { "local" } else { "full" };
        existing(jobs, id)?.insert("remove_job".to_owned(), extent.to_owned());
        cluster.jobs.removals.insert(id.to_owned(), Instant::now());
    }
    Ok(Value::Null)
}
