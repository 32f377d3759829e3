//! What the HA manager does with a guest: later than it is asked, and in tasks that the caller is not told about.

use crate::{
    cluster::Cluster,
    error::Result,
    guest::{Address, Kind, migrate::Migration},
    router::Call,
    tasks::{Log, Task},
};
use std::time::Duration;

/// How long the manager takes to act. A real one takes 10 to 20 seconds.
const DELAY: Duration = Duration::from_millis(300);

/// What the manager is asked to do.
pub enum Order {
    /// Brings the guest to the state that its resource asks for by then.
    Reconcile,
    Migrate(String),
}

impl Cluster {
    /// The manager's own state of the guest, which differs from the requested one while it works or after it failed.
    pub fn ha_service_state(&self, vmid: u32) -> Option<&str> {
        let requested = self.ha_state(vmid)?;
        Some(self.ha.activity.get(&vmid).copied().unwrap_or(requested))
    }

    pub fn tell_ha(&mut self, call: &Call, vmid: u32, order: Order) -> Result<()> {
        let Some(at) = self.address_of(vmid).filter(|_| self.is_ha_managed(vmid)) else {
            return Ok(());
        };
        let (is_wanted, runs) = (self.is_wanted_running(vmid), self.is_running(&at));
        let (verb, activity) = match &order {
            // Only the manager's own log says so.
            Order::Migrate(target) if !self.is_online(target) => return Ok(()),
            Order::Migrate(_) => ("migrate", "migrate"),
            Order::Reconcile if is_wanted == runs => {
                self.ha.activity.remove(&vmid);
                return Ok(());
            }
            Order::Reconcile if is_wanted => ("start", "request_start"),
            Order::Reconcile => ("stop", "request_stop"),
        };
        self.ha.activity.insert(vmid, activity);
        let delay = if call.internal { Duration::ZERO } else { DELAY };
        Task::new(&at.node, &at.kind.task(verb), vmid)
            .on_start(move |_, log| {
                log.take_longer(delay);
                Ok(())
            })
            .on_end(move |cluster, log| {
                cluster.ha.activity.remove(&vmid);
                match order {
                    Order::Reconcile => cluster.reconcile(vmid, log),
                    Order::Migrate(target) => cluster.move_for_ha(vmid, &target, log),
                }
            })
            .spawn(self, &call.by_daemon())
            .map(drop)
    }

    fn address_of(&self, vmid: u32) -> Option<Address> {
        self.guests.get(&vmid).map(|guest| Address {
            kind: guest.kind,
            node: guest.node.clone(),
            vmid,
        })
    }

    fn is_wanted_running(&self, vmid: u32) -> bool {
        self.ha_state(vmid) == Some("started")
    }

    fn reconcile(&mut self, vmid: u32, log: &mut Log) -> Result<()> {
        let Some(at) = self.address_of(vmid).filter(|_| self.is_ha_managed(vmid)) else {
            return Ok(());
        };
        match (self.is_wanted_running(vmid), self.is_running(&at)) {
            (true, false) => self.start_for_ha(&at, log),
            (false, true) => self.halt_at(&at),
            _ => Ok(()),
        }
    }

    /// A guest that does not start is tried on one more node, as `max_relocate` has it by default.
    fn start_for_ha(&mut self, at: &Address, log: &mut Log) -> Result<()> {
        let rebalances = self.datacenter_setting("crs", "ha-rebalance-on-start");
        if rebalances.as_deref() == Some("1") {
            self.move_to_emptiest(at.vmid, false, log);
        }
        let mut outcome = self.boot_where_it_is(at.vmid, log);
        if outcome.is_err() {
            self.move_to_emptiest(at.vmid, true, log);
            outcome = self.boot_where_it_is(at.vmid, log);
        }
        if outcome.is_err() {
            self.ha.activity.insert(at.vmid, "error");
        }
        outcome
    }

    /// The basic scheduler counts the guests that HA runs on each node, and then goes by name. A guest that cannot
    /// be moved stays.
    fn move_to_emptiest(&mut self, vmid: u32, must_leave: bool, log: &mut Log) {
        let Some(at) = self.address_of(vmid) else {
            return;
        };
        let load = |node: &str| {
            let guests = self.guests.values();
            guests
                .filter(|guest| guest.node == node && guest.running)
                .filter(|guest| self.is_ha_managed(guest.vmid))
                .count()
        };
        let nodes = self.nodes.keys().filter(|node| self.is_online(node));
        let best = nodes
            .filter(|node| !must_leave || **node != at.node)
            .min_by_key(|node| load(node));
        if let Some(node) = best.filter(|node| **node != at.node).cloned() {
            let _stays = self.move_for_ha(vmid, &node, log);
        }
    }

    /// A running container is shut down first, and started again on whichever node it is afterwards.
    fn move_for_ha(&mut self, vmid: u32, target: &str, log: &mut Log) -> Result<()> {
        let Some(at) = self.address_of(vmid) else {
            return Ok(());
        };
        let restarts = at.kind == Kind::Lxc && self.is_running(&at);
        if restarts {
            self.halt_at(&at)?;
        }
        let outcome = self.edit_atomically(&at, |cluster, guest| {
            Migration::by_ha(target, cluster, guest, log)
        });
        if restarts {
            self.boot_where_it_is(vmid, log)?;
        }
        outcome
    }

    fn halt_at(&mut self, at: &Address) -> Result<()> {
        self.edit(at, |cluster, guest| {
            cluster.halt(guest);
            Ok(())
        })
    }

    fn boot_where_it_is(&mut self, vmid: u32, log: &mut Log) -> Result<()> {
        self.address_of(vmid).map_or(Ok(()), |at| {
            self.edit_atomically(&at, |cluster, guest| cluster.boot(guest, log))
        })
    }
}
