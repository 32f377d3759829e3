//! The firewalls of the cluster, of each node and of each guest.

mod addresses;
mod aliases;
mod lists;
mod options;
mod rules;
mod verify;

use crate::{
    cluster::Cluster,
    error::Result,
    property::{self, Properties},
    router::{Call, Handler, Routes},
};
use serde_json::Value;
use sha1::{Digest, Sha1};
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Cluster,
    Node(String),
    /// Keyed by VMID alone: these calls check neither the node nor that the guest exists.
    Guest(u32),
}

/// One `.fw` file.
#[derive(Clone, Default)]
pub struct Firewall {
    options: Properties,
    rules: Vec<Properties>,
    /// By lower-cased name.
    aliases: BTreeMap<String, Properties>,
    ipsets: BTreeMap<String, List>,
    groups: BTreeMap<String, List>,
}

/// An IP set or a security group.
#[derive(Clone, Default)]
struct List {
    comment: Option<String>,
    entries: Vec<Properties>,
}

type Table = &'static [(&'static str, &'static str, Handler)];

pub fn routes(routes: &mut Routes) {
    let mut mount = |base: &str,
                     tables: &[Table],
                     path,
                     modify: &'static [&'static str],
                     audit: &'static [&'static str]| {
        for (method, suffix, handler) in tables.iter().copied().flatten() {
            let route = routes.add(method, &format!("{base}/firewall{suffix}"), *handler);
            route.needs(path, if *method == "GET" { audit } else { modify });
            if base.contains("{vmid}") && *suffix != "/options" {
                route.not_proxied();
            }
        }
    };
    let all = [
        options::ROUTES,
        rules::ROUTES,
        aliases::ROUTES,
        lists::IPSET_ROUTES,
        lists::GROUP_ROUTES,
        rules::GROUP_ROUTES,
    ];
    mount("/cluster", &all, "/", &["Sys.Modify"], &["Sys.Audit"]);
    mount(
        "/nodes/{node}",
        &all[..2],
        "/nodes/{node}",
        &["Sys.Modify"],
        &["Sys.Audit"],
    );
    for base in ["/nodes/{node}/qemu/{vmid}", "/nodes/{node}/lxc/{vmid}"] {
        mount(
            base,
            &all[..4],
            "/vms/{vmid}",
            &["VM.Config.Network"],
            &["VM.Audit"],
        );
    }
    routes.take_digests(&[
        "PUT */firewall/*",
        "POST */firewall/rules",
        "POST */firewall/groups*",
        "POST */firewall/ipset",
        "DELETE */firewall/*/{pos}",
        "DELETE */firewall/aliases/{name}",
        "DELETE */firewall/*/{cidr}",
    ]);
}

impl Scope {
    fn of(call: &Call) -> Self {
        match (call.vmid(), call.get("node")) {
            (Ok(vmid), _) => Self::Guest(vmid),
            (_, Some(node)) => Self::Node(node.to_owned()),
            _ => Self::Cluster,
        }
    }
}

impl Cluster {
    /// A clone gets its source's firewall.
    pub fn copy_firewall(&mut self, from: u32, to: u32) {
        let copy = self
            .firewalls
            .get(&Scope::Guest(from))
            .cloned()
            .unwrap_or_default();
        self.firewalls.insert(Scope::Guest(to), copy);
    }

    /// The firewall that the call addresses.
    fn firewall(&mut self, call: &Call) -> &mut Firewall {
        self.firewalls.entry(Scope::of(call)).or_default()
    }

    fn lock_firewall(&mut self, call: &Call) -> Result<&mut Firewall> {
        let name = match Scope::of(call) {
            Scope::Cluster => "cluster".to_owned(),
            Scope::Node(node) => format!("host-{node}"),
            Scope::Guest(vmid) => format!("vm-{vmid}"),
        };
        self.lock_shared(call, &format!("firewall-{name}"))?;
        Ok(self.firewall(call))
    }
}

const NUMBERS: [&str; 3] = ["enable", "ipversion", "nomatch"];

/// The SHA-1 of every field of every entry, in order.
fn digest(entries: &[Properties]) -> String {
    let mut hash = Sha1::new();
    for (key, value) in entries.iter().flatten() {
        hash.update(format!("{key}:{value}\n"));
    }
    hex::encode(hash.finalize())
}

/// Each entry carries the digest of the whole list.
fn with_digest(entries: &[Properties]) -> Vec<Value> {
    let digest = digest(entries);
    let describe = |entry| {
        let mut reply = property::to_json(entry, &NUMBERS);
        reply["digest"] = digest.as_str().into();
        reply
    };
    entries.iter().map(describe).collect()
}

fn check_digest(entries: &[Properties], call: &Call) -> Result<()> {
    property::check_digest(call.get("digest"), &digest(entries))
}

/// A comment as it reads back from the end of a line. The line is trimmed before it is decoded, so a last byte
/// of A0 goes too, as a no-break space. `0` is false in Perl, and is not written.
fn comment(call: &Call) -> Option<String> {
    let mut line = call.get("comment")?.split('\n').next()?.as_bytes();
    while let [rest @ .., b' ' | b'\t' | 0xA0] = line {
        line = rest;
    }
    Some(String::from_utf8_lossy(line.trim_ascii()).into_owned())
        .filter(|text| !matches!(text.as_str(), "" | "0"))
}
