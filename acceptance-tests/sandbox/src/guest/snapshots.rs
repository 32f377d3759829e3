//! Snapshots, as far as they get in the way: they pin volumes and forbid a template.

use super::{Guest, Kind, checks::refuse_if, types::family};
use crate::{
    cluster::{Cluster, now},
    error::{Error, Result},
    property::Properties,
    router::Call,
    tasks::Task,
};
use serde_json::{Value, json};

impl Guest {
    pub fn snapshot(&self, name: &str) -> Result<&Properties> {
        self.snapshots
            .get(name)
            .ok_or_else(|| Error::new(format!("snapshot '{name}' does not exist")))
    }

    /// The options that a clone starts from.
    pub fn options_to_clone(&self, call: &Call) -> Result<Properties> {
        let mut options = call
            .get("snapname")
            .map_or(Ok(&self.config), |name| self.snapshot(name))?
            .clone();
        options.retain(|key, _| {
            !matches!(
                family(key),
                "unused" | "parent" | "snaptime" | "template" | "lock"
            )
        });
        Ok(options)
    }
}

pub fn list(cluster: &Cluster, call: &Call, kind: Kind) -> Result<Value> {
    let guest = cluster.guest(&call.address(kind)?)?;
    let taken = guest.snapshots.iter().map(|(name, options)| {
        let time = options
            .get("snaptime")
            .and_then(|time| time.parse::<u64>().ok());
        json!({ "name": name, "description": "", "snaptime": time })
    });
    let current = json!({ "name": "current", "description": "You are here!", "digest": guest.digest(), "running": u8::from(guest.running) });
    Ok(taken.chain([current]).collect())
}

pub fn take(cluster: &mut Cluster, call: &Call, kind: Kind) -> Result<Value> {
    change(cluster, call, kind, "snapshot", |guest, name| {
        refuse_if(
            guest.is_on("template"),
            "you can't take a snapshot if it's a template",
        )?;
        refuse_if(
            guest.snapshots.contains_key(name),
            format!("snapshot name '{name}' already used"),
        )?;
        let mut options = guest.config.clone();
        options.retain(|key, _| family(key) != "unused");
        options.insert("snaptime".to_owned(), now().to_string());
        guest.snapshots.insert(name.to_owned(), options);
        guest.set("parent", name);
        Ok(())
    })
}

pub fn delete(cluster: &mut Cluster, call: &Call, kind: Kind) -> Result<Value> {
    change(cluster, call, kind, "delsnapshot", |guest, name| {
        guest.snapshot(name)?;
        guest.snapshots.remove(name);
        guest
            .config
            .retain(|key, value| key != "parent" || value != name);
        Ok(())
    })
}

fn change(
    cluster: &mut Cluster,
    call: &Call,
    kind: Kind,
    verb: &str,
    work: fn(&mut Guest, &str) -> Result<()>,
) -> Result<Value> {
    let (at, name) = (call.address(kind)?, call.required("snapname")?.to_owned());
    Task::new(&at.node, &kind.task(verb), at.vmid)
        .locking(kind, at.vmid)
        .on_end(move |cluster, _| {
            cluster.edit(&at, |_, guest| {
                guest.check_unlocked().and_then(|()| work(guest, &name))
            })
        })
        .spawn(cluster, call)
}
