//! A guest's status, alone, in its node's list and in `/cluster/resources`.

use super::{Guest, Kind};
use crate::{
    cluster::Cluster,
    error::Result,
    property::{self, parse_size},
    qemu,
    router::Call,
};
use serde_json::{Value, json};

pub const HOST_CPUS: u64 = crate::node::CPUS as u64;

impl Guest {
    /// In mebibytes.
    pub fn memory(&self) -> u64 {
        self.get("memory").and_then(mebibytes).unwrap_or(512)
    }

    pub fn cpus(&self) -> u64 {
        match self.kind {
            Kind::Qemu => self
                .number("sockets")
                .unwrap_or(1)
                .saturating_mul(self.number("cores").unwrap_or(1)),
            Kind::Lxc => self.number("cores").unwrap_or(HOST_CPUS),
        }
    }

    fn boot_disk_size(&self) -> Option<u64> {
        let mut keys = self
            .kind
            .pick(qemu::boot_order(self), vec!["rootfs".to_owned()])
            .into_iter();
        keys.find_map(|key| {
            let disk = property::parse(self.get(&key)?, Some("file")).ok()?;
            parse_size(
                disk.get("size")
                    .filter(|_| disk.get("media").is_none_or(|media| media == "disk"))?,
            )
        })
    }

    /// The fields of `/cluster/resources` that come from the status daemon's samples, and so lag.
    pub fn sample(&self) -> Value {
        let (key, prefix) = self.kind.pick(("name", "VM "), ("hostname", "CT"));
        json!({
            "name": self.get(key).map_or_else(|| format!("{prefix}{}", self.vmid), str::to_owned),
            "status": if self.running { "running" } else { "stopped" },
            "template": u8::from(self.is_on("template")),
            "maxcpu": self.number("vcpus").unwrap_or(self.cpus().min(HOST_CPUS)),
            "maxmem": self.memory().saturating_mul(1 << 20),
            "maxdisk": self.boot_disk_size().unwrap_or(0),
            "uptime": if self.running { self.booted_at.elapsed().as_secs() } else { 0 },
            "cpu": 0, "mem": 0, "memhost": 0, "disk": 0, "diskread": 0, "diskwrite": 0, "netin": 0, "netout": 0,
        })
    }

    fn add_vm_status(&self, status: &mut Value) {
        if let Some(balloon) = self.number("balloon").filter(|balloon| *balloon > 0) {
            status["balloon_min"] = balloon.saturating_mul(1 << 20).into();
            status["shares"] = self.number("shares").unwrap_or(1000).into();
        }
        for counter in [
            "diskread",
            "diskwrite",
            "pressurecpufull",
            "pressurecpusome",
            "pressureiofull",
            "pressureiosome",
            "pressurememoryfull",
            "pressurememorysome",
        ] {
            status[counter] = self.running.then_some(0).into();
        }
    }

    fn status(&self) -> Value {
        let mut status = self.sample();
        status["vmid"] = self.vmid.into();
        status["cpus"] = status["maxcpu"].take();
        for key in ["lock", "tags"] {
            status[key] = self.get(key).into();
        }
        status["template"] = self.is_on("template").then_some(1).into();
        status["pid"] = self.running.then_some(10_000 + self.boots).into();
        match self.kind {
            Kind::Qemu => self.add_vm_status(&mut status),
            Kind::Lxc => {
                status["type"] = "lxc".into();
                status["maxswap"] = self
                    .number("swap")
                    .unwrap_or(0)
                    .saturating_mul(1 << 20)
                    .into();
                (status["swap"], status["memhost"]) = (0.into(), Value::Null);
            }
        }
        if let Some(fields) = status.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        status
    }
}

/// From a `memory` option, which for a VM may be spelled `current=2048`.
pub fn mebibytes(memory: &str) -> Option<u64> {
    memory.trim_start_matches("current=").parse().ok()
}

pub fn list(cluster: &Cluster, call: &Call, kind: Kind) -> Result<Value> {
    let here = cluster
        .guests
        .values()
        .filter(|guest| guest.kind == kind && guest.node == call.node());
    let visible =
        here.filter(|guest| cluster.may(call, &format!("/vms/{}", guest.vmid), &["VM.Audit"]));
    // Proxmox lists in the order of a hash, so nothing may rely on ascending VMIDs.
    Ok(visible.rev().map(Guest::status).collect())
}

pub fn current(cluster: &Cluster, call: &Call, kind: Kind) -> Result<Value> {
    let guest = cluster.guest(&call.address(kind)?)?;
    let mut status = guest.status();
    status["ha"] = json!({ "managed": u8::from(cluster.is_ha_managed(guest.vmid)) });
    if cluster.is_ha_managed(guest.vmid) {
        status["ha"]["state"] = cluster.ha_service_state(guest.vmid).into();
    }
    if kind == Kind::Qemu {
        status["qmpstatus"] = if guest.paused {
            "paused".into()
        } else {
            status["status"].clone()
        };
        if guest.running {
            status["running-qemu"] = qemu::qemu_version(cluster).into();
        }
        if qemu::has_agent(guest) {
            status["agent"] = 1.into();
        }
    }
    Ok(status)
}
