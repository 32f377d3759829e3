//! The edits that a user makes to the configuration.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use crate::config::{ARCHIVE, Config, Disk, Guest, Kind, Loan, Source, disk_on};
use crate::estates::{OTHER_ARCHIVE, STOCK_CONTAINER, STOCK_VM, STORAGES};
use crate::world::{GIB, NODES, Seen, World};

/// A configuration being edited, at one of its guests.
pub struct Draft<'a> {
    pub config: &'a mut Config,
    pub index: usize,
    pub world: &'a World,
    pub rng: &'a mut StdRng,
}

pub struct Edit {
    pub name: &'static str,
    /// How often it is picked, relative to the others.
    pub weight: u32,
    /// A slip of the user's, which is not expected ever to succeed.
    pub is_mistake: bool,
    /// Says what it did; `None` if the edit does not fit the guest.
    pub make: fn(&mut Draft) -> Option<String>,
}

const fn edit(name: &'static str, weight: u32, make: fn(&mut Draft) -> Option<String>) -> Edit {
    Edit {
        name,
        weight,
        is_mistake: false,
        make,
    }
}

const fn mistake(name: &'static str, make: fn(&mut Draft) -> Option<String>) -> Edit {
    Edit {
        is_mistake: true,
        ..edit(name, 1, make)
    }
}

pub static EDITS: [Edit; 21] = [
    edit("change a setting", 3, change_setting),
    edit("start or stop", 3, switch_power),
    edit("protect or unprotect", 2, switch_protection),
    edit("grow a disk", 4, grow),
    edit("move a disk", 6, move_disk),
    edit("migrate", 6, migrate),
    edit("make a template", 4, convert),
    edit("add or detach a disk", 3, switch_data_disk),
    edit("change the boot disk's bus", 2, change_bus),
    edit("borrow a disk", 4, borrow),
    edit("give a disk back", 4, give_back),
    edit("add a guest", 3, add_guest),
    edit("remove a guest", 4, remove_guest),
    edit("remove every guest", 1, remove_all),
    edit("change the id", 2, change_id),
    edit("change the source", 2, change_source),
    edit("join or leave HA", 2, switch_ha),
    edit("grant or revoke", 1, switch_grant),
    edit("change the firewall", 2, change_firewall),
    mistake("take an id that is in use", take_id),
    mistake("name a source that is missing", misname_source),
];

impl<'a> Draft<'a> {
    fn guest(&mut self) -> &mut Guest {
        &mut self.config.guests[self.index]
    }

    fn seen(&self) -> Option<&'a Seen> {
        self.world.named(&self.config.guests[self.index].name)
    }

    fn other_than(&mut self, choices: &[&'static str], present: &str) -> &'static str {
        let others: Vec<_> = choices.iter().filter(|it| **it != present).collect();
        others.choose(self.rng).expect("there is another")
    }

    /// One of the guest's declared disks, with its place.
    fn disk(&mut self) -> Option<(&'static str, &mut Disk)> {
        let guest = &mut self.config.guests[self.index];
        let (place, _) = *guest.disks().choose(self.rng)?;
        let is_data = place == guest.kind.data_place();
        let disk = if is_data {
            &mut guest.data
        } else {
            &mut guest.system
        };
        Some((place, disk.as_mut()?))
    }

    fn free_id(&self) -> u32 {
        let is_declared = |id| self.config.guests.iter().any(|it| it.vmid == Some(id));
        (110..)
            .find(|id| !self.world.guests.contains_key(id) && !is_declared(*id))
            .expect("an id is free")
    }

    /// A reference to a disk that is no longer declared has to go too. The user drops the loan, or writes the
    /// volume's id in its place.
    fn cut_references(&mut self) -> &'static str {
        let Guest { name, kind, .. } = self.guest().clone();
        let lent = self.seen().and_then(|seen| seen.at(kind.data_place()));
        let written = lent.filter(|_| self.rng.random_bool(0.5));
        let mut outcome = "";
        for borrower in &mut self.config.guests {
            if borrower.borrows_from(&name) {
                borrower.loan = written.map(|slot| Loan::Names(slot.volid.clone()));
                outcome = written.map_or(", and its loans", |_| ", lent by id from now on");
            }
        }
        outcome
    }
}

fn flip(flag: &mut bool, name: &str) -> Option<String> {
    *flag = !*flag;
    Some(format!("{name} = {flag}"))
}

fn change_setting(draft: &mut Draft) -> Option<String> {
    draft.guest().revision += 1;
    Some("one that needs a restart".into())
}

fn switch_power(draft: &mut Draft) -> Option<String> {
    let guest = Some(draft.guest()).filter(|guest| !guest.template)?;
    flip(&mut guest.started, "started")
}

fn switch_protection(draft: &mut Draft) -> Option<String> {
    flip(&mut draft.guest().protected, "protection")
}

fn grow(draft: &mut Draft) -> Option<String> {
    let (world, seen) = (draft.world, draft.seen()?);
    let (place, disk) = draft.disk()?;
    disk.gibibytes = (world.volume_at(seen, place)?.size / GIB).max(disk.gibibytes) + 1;
    Some(format!("{place} to {} GiB", disk.gibibytes))
}

fn move_disk(draft: &mut Draft) -> Option<String> {
    let storage = *STORAGES.choose(draft.rng)?;
    // A disk whose volume is written by name stays on its storage.
    let (place, disk) = draft.disk().filter(|(place, _)| *place != "virtio0")?;
    (std::mem::replace(&mut disk.storage, storage) != storage)
        .then(|| format!("{place} to {storage}"))
}

fn migrate(draft: &mut Draft) -> Option<String> {
    let present = draft.guest().node;
    draft.guest().node = draft.other_than(&NODES, present);
    Some(format!("to {}", draft.guest().node))
}

fn convert(draft: &mut Draft) -> Option<String> {
    let guest = Some(draft.guest()).filter(|guest| !guest.template && !guest.under_ha)?;
    flip(&mut guest.template, "template")
}

fn switch_data_disk(draft: &mut Draft) -> Option<String> {
    if draft.guest().data.is_some() {
        let loans = draft.cut_references();
        draft.guest().data = None;
        return Some(format!("detach the data disk{loans}"));
    }
    let (seen, storage) = (draft.seen()?, *STORAGES.choose(draft.rng)?);
    // A clone may have inherited one.
    let guest = Some(draft.guest()).filter(|it| seen.at(it.kind.data_place()).is_none())?;
    guest.data = disk_on(storage);
    Some(format!("add a data disk on {storage}"))
}

fn change_bus(draft: &mut Draft) -> Option<String> {
    let (storage, name) = draft.seen()?.at("scsi0")?.volid.split_once(':')?;
    let guest = draft.guest();
    guest.system.as_ref().filter(|it| it.storage == storage)?;
    guest.on_virtio = Some(name.to_owned());
    Some(format!("{name} to virtio0"))
}

/// From a guest of the same kind that borrows nothing itself, so that references form no cycle.
fn borrow(draft: &mut Draft) -> Option<String> {
    let (world, guest) = (draft.world, draft.guest().clone());
    let lends = |config: &Config| config.guests.iter().any(|it| it.borrows_from(&guest.name));
    if guest.loan.is_some() || guest.template || lends(draft.config) {
        return None;
    }
    let offers = draft.config.guests.iter().filter_map(|owner| {
        let lent = world.named(&owner.name)?.at(guest.kind.data_place())?;
        let is_fit = owner.name != guest.name && owner.data.is_some() && !owner.template;
        world.volume(guest.node, &lent.volid)?;
        (is_fit && owner.loan.is_none()).then(|| {
            [
                Loan::Follows(owner.name.clone()),
                Loan::Names(lent.volid.clone()),
            ]
        })
    });
    let offers: Vec<_> = offers.flatten().collect();
    let loan = offers.choose(draft.rng)?;
    draft.guest().loan = Some(loan.clone());
    Some(format!("{loan:?}"))
}

fn give_back(draft: &mut Draft) -> Option<String> {
    draft.guest().loan.take().map(|loan| format!("{loan:?}"))
}

/// Of the same kind as the guest at hand, and a clone of it if that is a template.
fn add_guest(draft: &mut Draft) -> Option<String> {
    let (vmid, model) = (draft.free_id(), draft.guest().clone());
    let (name, kind, rng) = (format!("new{vmid}"), model.kind, &mut *draft.rng);
    if draft.config.guest(&name).is_some() || draft.world.named(&name).is_some() {
        return None;
    }
    let stock = kind.pick(STOCK_VM, STOCK_CONTAINER);
    // A container cannot be linked to a template in a directory.
    let full = kind == Kind::Container || rng.random_bool(0.5);
    let mut guest = match model.vmid {
        Some(of) if model.template && model.loan.is_none() => Guest {
            node: model.node,
            ..Guest::cloned(&name, kind, vmid, of, full)
        },
        _ if rng.random_bool(0.3) => Guest::cloned(&name, kind, vmid, stock, full),
        _ => Guest::new(&name, kind, vmid, STORAGES.choose(rng)?),
    };
    guest.vmid = guest.vmid.filter(|_| rng.random_bool(0.5));
    let done = format!("{name}, id {:?}, {:?}", guest.vmid, guest.source);
    draft.config.guests.push(guest);
    Some(done)
}

fn remove_guest(draft: &mut Draft) -> Option<String> {
    let loans = draft.cut_references();
    draft.config.guests.remove(draft.index);
    Some(format!("its block{loans}"))
}

fn remove_all(draft: &mut Draft) -> Option<String> {
    draft.config.guests.clear();
    Some("every block".into())
}

fn change_id(draft: &mut Draft) -> Option<String> {
    let vmid = draft.free_id();
    draft.guest().vmid = Some(vmid);
    Some(format!("vm_id = {vmid}"))
}

fn take_id(draft: &mut Draft) -> Option<String> {
    let own = draft.seen()?.vmid;
    let taken: Vec<_> = draft.world.guests.keys().filter(|it| **it != own).collect();
    let vmid = **taken.choose(draft.rng)?;
    draft.guest().vmid = Some(vmid);
    Some(format!("vm_id = {vmid}"))
}

fn set_source(draft: &mut Draft, archive: &'static str, of: u32) -> Option<String> {
    let source = &mut draft.guest().source;
    *source = match *source {
        Source::Archive(_) => Source::Archive(archive),
        Source::Clone { of: present, full } if present != of => Source::Clone { of, full },
        _ => return None,
    };
    Some(format!("{source:?}"))
}

fn change_source(draft: &mut Draft) -> Option<String> {
    let guest = draft.guest();
    let archive = match guest.source {
        Source::Archive(OTHER_ARCHIVE) => ARCHIVE,
        _ => OTHER_ARCHIVE,
    };
    let stock = guest.kind.pick(STOCK_VM, STOCK_CONTAINER);
    set_source(draft, archive, stock)
}

fn misname_source(draft: &mut Draft) -> Option<String> {
    // Or a guest that is no template, which only a full clone can come from.
    let own = draft.seen()?.vmid;
    let is_linked = matches!(draft.guest().source, Source::Clone { full: false, .. });
    let mut others = draft.world.guests.values();
    let plain = others.find(|it| it.kind == Kind::Vm && it.vmid != own && !it.is_on("template"));
    let of = plain.filter(|_| is_linked).map_or(899, |it| it.vmid);
    set_source(draft, "local:vztmpl/debain.tar.zst", of)
}

fn switch_ha(draft: &mut Draft) -> Option<String> {
    let guest = Some(draft.guest()).filter(|guest| !guest.template)?;
    flip(&mut guest.under_ha, "under HA")
}

fn switch_grant(draft: &mut Draft) -> Option<String> {
    flip(&mut draft.guest().granted, "granted")
}

fn change_firewall(draft: &mut Draft) -> Option<String> {
    let (has_rules, drops) = (!draft.seen()?.ports.is_empty(), draft.rng.random_bool(0.3));
    let port = &mut draft.guest().port;
    *port = match *port {
        // A new list does not take over rules that are there.
        None if has_rules => return None,
        None => Some(22),
        Some(port) => Some(port + 1).filter(|_| !drops),
    };
    Some(format!("port {port:?}"))
}
