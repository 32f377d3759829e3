//! What the cluster holds about a VM or a container.

use crate::property::Properties;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Qemu,
    Lxc,
}

impl Kind {
    /// As in API paths and in the `type` of a resource.
    pub fn as_str(self) -> &'static str {
        match self {
            Kind::Qemu => "qemu",
            Kind::Lxc => "lxc",
        }
    }

    pub fn lock_file(self, vmid: u32) -> String {
        match self {
            Kind::Qemu => format!("/var/lock/qemu-server/lock-{vmid}.conf"),
            Kind::Lxc => format!("/run/lock/lxc/pve-config-{vmid}.lock"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Guest {
    pub vmid: u32,
    pub kind: Kind,
    pub node: String,
    pub config: Properties,
    pub pending: Properties,
    pub running: bool,
}

impl Guest {
    /// The fields of `/cluster/resources` that come from the status daemon's samples, and so lag.
    pub fn sample(&self) -> Value {
        let (key, prefix) = if self.kind == Kind::Qemu {
            ("name", "VM ")
        } else {
            ("hostname", "CT")
        };
        json!({
            "name": self.config.get(key).cloned().unwrap_or_else(|| format!("{prefix}{}", self.vmid)),
            "status": if self.running { "running" } else { "stopped" },
            "template": u8::from(self.config.get("template").is_some_and(|value| value == "1")),
        })
    }
}
