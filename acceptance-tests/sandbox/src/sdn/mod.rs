//! Software-defined networks. Writes are staged, and `PUT /cluster/sdn` commits everyone's.

mod controllers;
mod fabrics;
mod pending;
mod subnets;
mod vnets;
mod zones;

use crate::{
    cluster::Cluster,
    error::Result,
    guest::checks::refuse_if,
    router::{Call, Handler, Routes},
    section::{Sections, setting},
    tasks::Task,
};
use serde_json::Value;

const LOCK: &str = "domain-sdn";
const ALLOCATE: &[&str] = &["SDN.Allocate"];
const SEE: &[&str] = &["SDN.Audit", "SDN.Allocate"];

#[derive(Clone, Default)]
pub struct Sdn {
    staged: Files,
    running: Files,
    /// While there is one, every write must quote it.
    lock_token: Option<String>,
}

#[derive(Clone, Default, PartialEq)]
struct Files {
    zones: Sections,
    vnets: Sections,
    subnets: Sections,
    controllers: Sections,
    fabrics: Sections,
}

pub fn routes(routes: &mut Routes) {
    zones::TABLE.mount(routes);
    vnets::TABLE.mount(routes);
    subnets::TABLE.mount(routes);
    controllers::TABLE.mount(routes);
    fabrics::routes(routes);
    let table: [(_, _, Handler); 4] = [
        ("PUT", "/cluster/sdn", commit),
        ("POST", "/cluster/sdn/rollback", roll_back),
        ("POST", "/cluster/sdn/lock", lock),
        ("DELETE", "/cluster/sdn/lock", unlock),
    ];
    for (method, path, handler) in table {
        routes.add(method, path, handler).needs("/sdn", ALLOCATE);
    }
}

fn check_token(cluster: &Cluster, call: &Call) -> Result<()> {
    let held = cluster.sdn.lock_token.as_deref();
    refuse_if(
        held.is_some() && held != call.get("lock-token"),
        "invalid lock token provided! at /usr/share/perl5/PVE/Network/SDN.pm line 291.",
    )
}

fn locked<'a>(cluster: &'a mut Cluster, call: &Call, failure: &str) -> Result<&'a mut Sdn> {
    cluster
        .lock_shared(call, LOCK)
        .and_then(|()| check_token(cluster, call))
        .map_err(|error| error.context(failure))?;
    Ok(&mut cluster.sdn)
}

impl Cluster {
    /// If the vnet is running, and its zone is on the node.
    pub fn zone_of_vnet(&self, node: &str, vnet: &str) -> Option<&str> {
        let Files { zones, vnets, .. } = &self.sdn.running;
        let zone = setting(vnets.get(vnet)?, "zone");
        let nodes = crate::section::items(zones.get(zone)?, "nodes");
        (nodes.is_empty() || nodes.contains(node)).then_some(zone)
    }

    /// The running vnets that the caller may use as bridges on the node.
    pub fn vnets_on(&self, call: &Call) -> Vec<String> {
        let may_use = |name: &&String| {
            self.zone_of_vnet(call.node(), name).is_some_and(|zone| {
                self.may(
                    call,
                    &format!("/sdn/zones/{zone}/{name}"),
                    &["SDN.Audit", "SDN.Use"],
                )
            })
        };
        Vec::from_iter(self.sdn.running.vnets.keys().filter(may_use).cloned())
    }
}

impl Sdn {
    /// The schema says that `release-lock` defaults to true, but nothing applies that default.
    fn release_if_asked(&mut self, call: &Call) {
        if call.flag("release-lock") {
            self.lock_token = None;
        }
    }
}

/// The commit comes before the task, and stays if the task fails.
fn commit(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let sdn = locked(cluster, call, "could not commit SDN config")?;
    sdn.running = sdn.staged.clone();
    sdn.release_if_asked(call);
    let task = Task::new(call.node(), "reloadnetworkall", "").on_end(|cluster, log| {
        for (name, node) in &mut cluster.nodes {
            log.line(format!("{name}: reloading network config"));
            if node.online {
                node.reload_network();
            }
        }
        Ok(())
    });
    task.spawn(cluster, call)
}

fn roll_back(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let sdn = locked(cluster, call, "could not rollback SDN configuration")?;
    sdn.staged = sdn.running.clone();
    sdn.release_if_asked(call);
    Ok(Value::Null)
}

fn lock(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    const FAILURE: &str = "could not acquire lock for SDN config";
    let sdn = locked(cluster, call, FAILURE)?;
    refuse_if(
        sdn.staged != sdn.running && !call.flag("allow-pending"),
        format!(
            "{FAILURE}: configuration has pending changes at /usr/share/perl5/PVE/API2/Network/SDN.pm line 150."
        ),
    )?;
    let token = sdn.lock_token.insert(uuid::Uuid::new_v4().to_string());
    Ok(token.as_str().into())
}

fn unlock(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    if !call.flag("force") {
        locked(cluster, call, "could not release lock")?;
    }
    cluster.sdn.lock_token = None;
    Ok(Value::Null)
}
