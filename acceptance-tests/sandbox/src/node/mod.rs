//! A node's own settings: status, time zone, DNS and network, and what its modules name.

mod apt;
mod certificates;
mod config;
mod hardware;
mod interfaces;
mod network;
mod zfs;

use crate::{
    cluster::{Cluster, lock_timeout, now},
    error::{Error, Result},
    faults::Fault,
    property::{self, Properties},
    router::{Call, Routes},
};
use interfaces::Interfaces;
use serde_json::{Value, json};

/// Every node reports this address, so that a client that follows it stays on this machine.
pub const ADDRESS: &str = "127.0.0.1";
pub const CPUS: u32 = 32;
const KERNEL: &str = "6.17.0-1-pve";
const UPTIME: u64 = 86_400;
const PATH: &str = "/nodes/{node}";

#[derive(Clone)]
pub struct Node {
    pub online: bool,
    pub fingerprint: String,
    /// Proxmox makes it from the machine's own files, so there is none until a test gives one.
    pub server_id: Option<String>,
    /// In bytes.
    pub memory: u64,
    timezone: String,
    dns: Properties,
    interfaces: Interfaces,
    /// `/etc/network/interfaces.new`, which all callers share.
    staged: Option<Interfaces>,
    config: Properties,
    /// `/etc/hosts`, once it has been written.
    hosts: Option<String>,
    /// `pveproxy-ssl.pem`
    certificate: Option<String>,
    apt: apt::Files,
    zfs: zfs::Disks,
}

impl Default for Node {
    fn default() -> Self {
        Self {
            online: true,
            fingerprint: String::new(),
            server_id: None,
            memory: 256 << 30,
            timezone: "UTC".to_owned(),
            dns: property::from_pairs(&[("search", "sandbox.test"), ("dns1", ADDRESS)]),
            interfaces: interfaces::defaults(),
            staged: None,
            config: Properties::new(),
            hosts: None,
            certificate: None,
            apt: apt::defaults(),
            zfs: zfs::Disks::default(),
        }
    }
}

pub fn routes(routes: &mut Routes) {
    routes
        .get("/nodes/{node}/status", status)
        .needs(PATH, &["Sys.Audit"]);
    routes
        .get("/nodes/{node}/time", time)
        .needs(PATH, &["Sys.Audit"]);
    routes
        .put("/nodes/{node}/time", set_timezone)
        .needs(PATH, &["Sys.Modify"])
        .without_quorum();
    routes
        .get("/nodes/{node}/dns", dns)
        .needs(PATH, &["Sys.Audit"]);
    routes
        .put("/nodes/{node}/dns", set_dns)
        .needs(PATH, &["Sys.Modify"])
        .without_quorum();
    routes.get("/nodes/{node}/subscription", subscription);
    apt::routes(routes);
    certificates::routes(routes);
    config::routes(routes);
    hardware::routes(routes);
    network::routes(routes);
    zfs::routes(routes);
}

fn addressed<'a>(cluster: &'a mut Cluster, call: &Call) -> Result<&'a mut Node> {
    cluster
        .nodes
        .get_mut(call.node())
        .ok_or_else(|| Error::new(format!("no such cluster node '{}'", call.node())))
}

/// The figures that the cluster-wide lists show for a node.
pub fn usage(node: &Node) -> Value {
    json!({"level": "", "uptime": UPTIME, "cpu": 0.02, "maxcpu": CPUS, "mem": node.memory / 8, "maxmem": node.memory, "disk": 8_u64 << 30, "maxdisk": 96_u64 << 30})
}

fn status(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let memory = addressed(cluster, call)?.memory;
    Ok(json!({
        "uptime": UPTIME, "cpu": 0.02, "wait": 0, "idle": 0, "loadavg": ["0.10", "0.08", "0.05"],
        "pveversion": format!("pve-manager/{}/5a9db0c5", cluster.release().1),
        "kversion": format!("Linux {KERNEL} #1 SMP"), "boot-info": {"mode": "efi"}, "ksm": {"shared": 0},
        "current-kernel": {"sysname": "Linux", "release": KERNEL, "version": "#1 SMP", "machine": "x86_64"},
        "cpuinfo": {
            "model": "Sandbox CPU", "vendor": "AuthenticAMD", "family": "25", "flags": "fpu svm", "hvm": "1",
            "cpus": CPUS, "cores": CPUS / 4, "sockets": 2, "mhz": "3000.000", "user_hz": 100,
        },
        "memory": {"total": memory, "used": memory / 8, "free": memory / 8 * 7, "available": memory / 8 * 7},
        "swap": {"total": 0, "used": 0, "free": 0},
        "rootfs": {"total": 96_u64 << 30, "used": 8_u64 << 30, "free": 88_u64 << 30, "avail": 88_u64 << 30},
    }))
}

fn subscription(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let may_audit = cluster.may(call, &format!("/nodes/{}", call.node()), &["Sys.Audit"]);
    let mut reply = json!({"status": "notfound", "message": "There is no subscription key"});
    if let (Some(id), true) = (&addressed(cluster, call)?.server_id, may_audit) {
        reply["serverid"] = id.as_str().into();
    }
    Ok(reply)
}

fn time(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let time = now();
    Ok(json!({"timezone": addressed(cluster, call)?.timezone, "time": time, "localtime": time}))
}

fn set_timezone(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    const AREAS: [&str; 12] = [
        "Africa",
        "America",
        "Antarctica",
        "Arctic",
        "Asia",
        "Atlantic",
        "Australia",
        "Etc",
        "Europe",
        "Indian",
        "Pacific",
        "US",
    ];
    let zone = call.required("timezone")?;
    let in_area = zone
        .split_once('/')
        .is_some_and(|(area, city)| AREAS.contains(&area) && city.starts_with(char::is_uppercase));
    if !in_area && !matches!(zone, "UTC" | "GMT" | "CET" | "EET" | "WET") {
        return Err(Error::param("timezone", "No such timezone"));
    }
    addressed(cluster, call)?.timezone = zone.to_owned();
    Ok(Value::Null)
}

fn dns(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    Ok(json!(addressed(cluster, call)?.dns))
}

/// Rewrites `resolv.conf`, so a server that is left out goes, and later ones move up.
fn set_dns(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    if call.fault == Some(Fault::HeldLock) {
        return Err(lock_timeout("/etc/resolv.conf.lock"));
    }
    let keys = ["dns1", "dns2", "dns3"];
    let servers = keys
        .iter()
        .filter_map(|key| call.text(key))
        .filter(|server| server != "0.0.0.0");
    let mut dns: Properties = keys.map(str::to_owned).into_iter().zip(servers).collect();
    dns.extend(
        call.required("search")?
            .split_whitespace()
            .next()
            .map(|domain| ("search".to_owned(), domain.to_owned())),
    );
    addressed(cluster, call)?.dns = dns;
    Ok(Value::Null)
}
