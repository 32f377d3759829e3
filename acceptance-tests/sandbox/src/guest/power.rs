//! Starting and stopping guests, directly or by a request to the HA manager.

use super::{
    Address, Guest, Kind,
    checks::{refuse_if, root_only},
};
use crate::{
    cluster::Cluster,
    error::{Result, die},
    ha::Order,
    lxc, qemu,
    router::Call,
    tasks::{Log, Task},
};
use serde_json::Value;
use std::time::{Duration, Instant};

impl Cluster {
    pub fn boot(&mut self, guest: &mut Guest, log: &mut Log) -> Result<()> {
        let noun = guest.kind.noun();
        refuse_if(
            guest.is_on("template"),
            format!(
                "you can't start a {} if it's a template",
                guest.kind.pick("vm", noun)
            ),
        )?;
        refuse_if(
            guest.running,
            format!("{noun} {} already running", guest.vmid),
        )?;
        self.apply_pending(guest);
        if let Some(script) = guest.get("hookscript") {
            let failed = format!("hookscript error for {} on pre-start", guest.vmid);
            self.check_hookscript(&guest.node, script)
                .map_err(|error| error.context(&failed))?;
        }
        match guest.kind {
            Kind::Qemu => qemu::prepare_boot(self, guest, log)?,
            Kind::Lxc => lxc::prepare_boot(self, guest)?,
        }
        guest.running = true;
        guest.count_boot();
        Ok(())
    }

    pub fn halt(&mut self, guest: &mut Guest) {
        (guest.running, guest.paused) = (false, false);
        self.apply_pending(guest);
    }

    /// A change that cannot be applied stays pending, and stops neither a start nor a stop.
    fn apply_pending(&mut self, guest: &mut Guest) {
        let keys = guest.changing();
        let _still_pending = match guest.kind {
            Kind::Qemu => qemu::apply_pending(self, guest),
            Kind::Lxc => lxc::apply_pending(self, guest, &keys),
        };
    }
}

impl Guest {
    pub fn count_boot(&mut self) {
        self.boots += 1;
        self.booted_at = Instant::now();
    }
}

fn task(at: &Address, verb: &str) -> Task {
    Task::new(&at.node, &at.kind.task(verb), at.vmid).locking(at.kind, at.vmid)
}

/// Also what `start=1` and a reboot end in: a task of its own, which theirs does not wait for.
pub fn spawn_start(cluster: &mut Cluster, call: &Call, at: Address) -> Result<Value> {
    let caller = call.for_task();
    task(&at, "start")
        .on_end(move |cluster, log| {
            cluster.edit(&at, |cluster, guest| {
                guest.check_unlocked_for(&caller)?;
                cluster.boot(guest, log)
            })
        })
        .spawn(cluster, call)
}

/// The caller's task only files the request.
pub fn ask_ha(
    cluster: &mut Cluster,
    call: &Call,
    at: Address,
    verb: &'static str,
    order: Order,
) -> Result<Value> {
    let caller = call.for_task();
    Task::new(&at.node, &format!("ha{verb}"), at.vmid)
        .on_end(move |cluster, log| {
            log.line(format!(
                "Requesting HA {verb} for {} {}",
                at.kind.noun(),
                at.vmid
            ));
            match verb {
                "start" => cluster.request_ha_state(at.vmid, "started"),
                "stop" => cluster.request_ha_state(at.vmid, "stopped"),
                _ => {}
            }
            cluster.tell_ha(&caller, at.vmid, order)
        })
        .spawn(cluster, call)
}

pub fn check_running(cluster: &Cluster, at: &Address, noun: &str) -> Result<()> {
    cluster.check_present(at)?;
    refuse_if(
        !cluster.is_running(at),
        format!("{noun} {} not running", at.vmid),
    )
}

pub fn start(cluster: &mut Cluster, call: &Call, kind: Kind) -> Result<Value> {
    let at = call.address(kind)?;
    root_only(
        call,
        &[
            "skiplock",
            "stateuri",
            "migratedfrom",
            "targetstorage",
            "force-cpu",
        ],
    )?;
    refuse_if(
        kind == Kind::Lxc && cluster.is_running(&at),
        format!("CT {} already running", at.vmid),
    )?;
    if cluster.is_ha_managed(at.vmid) {
        return ask_ha(cluster, call, at, "start", Order::Reconcile);
    }
    spawn_start(cluster, call, at)
}

pub fn stop(cluster: &mut Cluster, call: &Call, kind: Kind) -> Result<Value> {
    let at = call.address(kind)?;
    root_only(call, &["skiplock", "keepActive", "migratedfrom"])?;
    if kind == Kind::Lxc {
        check_running(cluster, &at, "CT")?;
    }
    if cluster.is_ha_managed(at.vmid) {
        return ask_ha(cluster, call, at, "stop", Order::Reconcile);
    }
    if call.flag("overrule-shutdown") {
        cluster.abort_tasks(&kind.task("shutdown"), &at.vmid.to_string());
    }
    let caller = call.for_task();
    task(&at, "stop")
        .on_end(move |cluster, _| power_off(cluster, &caller, &at))
        .spawn(cluster, call)
}

fn power_off(cluster: &mut Cluster, call: &Call, at: &Address) -> Result<()> {
    cluster.check_present(at)?;
    cluster.edit(at, |cluster, guest| {
        if guest.running {
            guest.check_unlocked_for(call)?;
            cluster.halt(guest);
        }
        Ok(())
    })
}

pub fn shutdown(cluster: &mut Cluster, call: &Call, kind: Kind) -> Result<Value> {
    let at = call.address(kind)?;
    root_only(call, &["skiplock", "keepActive"])?;
    if kind == Kind::Lxc {
        check_running(cluster, &at, "CT")?;
    }
    if cluster.is_ha_managed(at.vmid) {
        return ask_ha(cluster, call, at, "stop", Order::Reconcile);
    }
    ask_guest_to_stop(cluster, call, at, false)
}

pub fn reboot(cluster: &mut Cluster, call: &Call, kind: Kind) -> Result<Value> {
    let at = call.address(kind)?;
    check_running(cluster, &at, "VM")?;
    ask_guest_to_stop(cluster, call, at, true)
}

fn ask_guest_to_stop(
    cluster: &mut Cluster,
    call: &Call,
    at: Address,
    reboot: bool,
) -> Result<Value> {
    let (caller, forced) = (call.for_task(), call.flag("forceStop"));
    refuse_if(
        !forced && cluster.guest(&at).is_ok_and(|guest| guest.paused),
        "VM is paused - cannot shutdown",
    )?;
    let ignored = cluster.is_running(&at) && cluster.controls.of(at.vmid).ignores_shutdown;
    let waited = if ignored {
        call.number::<u32>("timeout")?.unwrap_or(60)
    } else {
        0
    };
    task(&at, if reboot { "reboot" } else { "shutdown" })
        .on_start(move |_, log| {
            log.take_longer(Duration::from_secs(waited.into()));
            Ok(())
        })
        .on_end(move |cluster, log| {
            if ignored && !forced {
                return die(at.kind.pick(
                    "VM quit/powerdown failed - got timeout",
                    "container did not stop",
                ));
            }
            power_off(cluster, &caller, &at)?;
            match (reboot, at.kind) {
                (false, _) => Ok(()),
                (true, Kind::Lxc) => cluster.edit(&at, |cluster, guest| cluster.boot(guest, log)),
                (true, Kind::Qemu) => spawn_start(cluster, &caller.by_daemon(), at).map(drop),
            }
        })
        .spawn(cluster, call)
}
