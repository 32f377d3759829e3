//! What an operator does to the cluster behind Terraform's back.

use pve_sandbox::Sandbox;
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use serde_json::{Value, json};

use crate::config::{ARCHIVE, Kind};
use crate::estates::{OPERATOR, STORAGES};
use crate::world::{NODES, Seen, World};

/// The port of a firewall rule that was added by hand.
pub const HAND_PORT: &str = "9100";
/// The first that `nextid` offers.
const LOWEST_ID: u32 = 100;

type Call = (&'static str, String, Value);
type Change = fn(&Seen, &World, &mut StdRng) -> Option<Call>;

/// Each with how often it is picked.
const CHANGES: [(u32, Change); 13] = [
    (5, snapshot),
    (1, delete_snapshot),
    (3, switch_power),
    (2, add_disk),
    (1, grow_disk),
    (2, leave_stray),
    (2, lend),
    (2, link),
    (1, migrate),
    (1, protect),
    (2, add_rule),
    (1, grant),
    (1, leave_stray_of_free_id),
];

/// Makes a change that Proxmox accepts and that breaks nothing, and says what it was.
pub fn interfere(pve: &Sandbox, name: &str, rng: &mut StdRng) -> Option<String> {
    let (world, start) = (World::read(pve), pve.checkpoint());
    let guest = world.named(name)?;
    (0..8).find_map(|_| {
        let (_, change) = CHANGES.choose_weighted(rng, |(weight, _)| *weight).ok()?;
        let (method, path, params) = change(guest, &world, rng)?;
        let accepted = pve.api(method, &path, params.clone()).is_ok();
        let after = World::read(pve);
        if accepted && after != world && after.broken_references().is_empty() {
            return Some(format!("{method} {path} {params}"));
        }
        pve.restore(&start);
        None
    })
}

fn snapshot(guest: &Seen, _: &World, rng: &mut StdRng) -> Option<Call> {
    let name = format!("snap{}x{}", guest.vmid, rng.random_range(0..100));
    let mut params = json!({ "snapname": name });
    if guest.kind == Kind::Vm && rng.random_bool(0.3) {
        params["vmstate"] = 1.into();
    }
    Some(("POST", guest.path("/snapshot"), params))
}

fn delete_snapshot(guest: &Seen, _: &World, rng: &mut StdRng) -> Option<Call> {
    let name = guest.snapshots.keys().choose(rng)?;
    let path = guest.path(&format!("/snapshot/{name}"));
    Some(("DELETE", path, json!({})))
}

fn switch_power(guest: &Seen, _: &World, _: &mut StdRng) -> Option<Call> {
    let verb = if guest.running { "stop" } else { "start" };
    Some(("POST", guest.path(&format!("/status/{verb}")), json!({})))
}

/// A VM's goes where the configuration would put its data disk, if that slot is free.
fn add_disk(guest: &Seen, _: &World, rng: &mut StdRng) -> Option<Call> {
    let keys = guest.kind.pick(&["scsi1", "scsi5"][..], &["mp5"]);
    let key = keys.iter().find(|key| !guest.options.contains_key(**key))?;
    let (storage, path) = (STORAGES.choose(rng)?, guest.kind.pick("", ",mp=/hand"));
    let params = json!({ *key: format!("{storage}:1{path}") });
    Some(("PUT", guest.path("/config"), params))
}

fn grow_disk(guest: &Seen, world: &World, rng: &mut StdRng) -> Option<Call> {
    let slot = guest.slots.choose(rng)?;
    let is_own = world.volume(&guest.node, &slot.volid)?.owner == Some(guest.vmid);
    let params = json!({ "disk": slot.key, "size": "+1G" });
    is_own.then(|| ("PUT", guest.path("/resize"), params))
}

fn stray(node: &str, vmid: u32) -> Option<Call> {
    let path = format!("/nodes/{node}/storage/local-lvm/content");
    let params = json!({ "vmid": vmid, "filename": format!("vm-{vmid}-stray"), "size": "1G" });
    Some(("POST", path, params))
}

fn leave_stray(guest: &Seen, _: &World, _: &mut StdRng) -> Option<Call> {
    stray(&guest.node, guest.vmid)
}

fn leave_stray_of_free_id(_: &Seen, world: &World, _: &mut StdRng) -> Option<Call> {
    stray("pve1", LOWEST_ID).filter(|_| !world.guests.contains_key(&LOWEST_ID))
}

fn foreign_id(world: &World) -> Option<u32> {
    (300..).find(|vmid| !world.guests.contains_key(vmid))
}

/// To a new guest that Terraform does not manage. A stray volume may be lent too.
fn lend(guest: &Seen, world: &World, rng: &mut StdRng) -> Option<Call> {
    let own = (world.volumes.iter())
        .filter(|volume| volume.owner == Some(guest.vmid) && !volume.volid.contains("-state-"));
    let (volid, vmid) = (&own.choose(rng)?.volid, foreign_id(world)?);
    let name = format!("foreign{vmid}");
    let params = guest.kind.pick(
        json!({ "vmid": vmid, "name": name, "scsi0": "local-lvm:1", "scsi1": volid }),
        json!({ "vmid": vmid, "hostname": name, "ostemplate": ARCHIVE, "rootfs": "local-lvm:1", "mp0": format!("{volid},mp=/mnt") }),
    );
    let path = format!("/nodes/{}/{}", guest.node, guest.kind.pick("qemu", "lxc"));
    (!guest.is_on("template")).then_some(("POST", path, params))
}

fn link(guest: &Seen, world: &World, _: &mut StdRng) -> Option<Call> {
    let (vmid, name) = (foreign_id(world)?, guest.kind.pick("name", "hostname"));
    let params = json!({ "newid": vmid, "full": 0, name: format!("foreign{vmid}") });
    Some(("POST", guest.path("/clone"), params))
}

fn migrate(guest: &Seen, _: &World, rng: &mut StdRng) -> Option<Call> {
    let target = NODES.choose(rng)?;
    let params = guest.kind.pick(
        json!({ "target": target, "online": u8::from(guest.running), "with-local-disks": 1 }),
        json!({ "target": target, "restart": 1 }),
    );
    Some(("POST", guest.path("/migrate"), params))
}

fn protect(guest: &Seen, _: &World, _: &mut StdRng) -> Option<Call> {
    Some(("PUT", guest.path("/config"), json!({ "protection": 1 })))
}

fn add_rule(guest: &Seen, _: &World, _: &mut StdRng) -> Option<Call> {
    let params = json!({ "type": "in", "action": "ACCEPT", "proto": "tcp", "dport": HAND_PORT, "enable": 1 });
    let is_new = !guest.ports.iter().any(|port| port == HAND_PORT);
    is_new.then(|| ("POST", guest.path("/firewall/rules"), params))
}

fn grant(guest: &Seen, _: &World, _: &mut StdRng) -> Option<Call> {
    let path = format!("/vms/{}", guest.vmid);
    let params = json!({ "path": path, "users": OPERATOR, "roles": "PVEAuditor" });
    Some(("PUT", "/access/acl".into(), params))
}
