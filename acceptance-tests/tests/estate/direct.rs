//! Sends a step straight to the API, with no checks, to show what the provider's refusal prevented.

use std::collections::BTreeSet;

use pve_sandbox::{Checkpoint, Sandbox};
use serde_json::{Value, json};

use crate::config::{Config, Disk, Guest, Kind, Loan, Source};
use crate::oracle::Applied;
use crate::world::{GIB, Seen, World, column, rest, suspend_ha};

pub struct Direct<'a> {
    pve: &'a Sandbox,
    /// Each error of the API, and each harm done on the way.
    damage: Vec<String>,
}

impl<'a> Direct<'a> {
    /// Works on `copy`, in Terraform's order: it destroys, dependants first, and then makes and changes the rest.
    pub fn damage(
        copy: &'a Sandbox,
        cluster: &Checkpoint,
        planned_on: &World,
        wanted: &Config,
        doomed: &BTreeSet<String>,
    ) -> Vec<String> {
        copy.restore(cluster);
        suspend_ha(copy);
        let before = World::read(copy);
        let mut direct = Self {
            pve: copy,
            damage: Vec::new(),
        };
        let mut going: Vec<_> = doomed.iter().filter_map(|it| before.named(it)).collect();
        going.sort_by_key(|it| (it.is_on("template"), it.at(it.kind.loan_place()).is_none()));
        for guest in going {
            direct.destroy(guest);
        }
        let mut staying: Vec<_> = wanted.guests.iter().collect();
        let is_new =
            |guest: &Guest| doomed.contains(&guest.name) || before.named(&guest.name).is_none();
        staying.sort_by_key(|it| (it.loan.is_some(), matches!(it.source, Source::Clone { .. })));
        for guest in staying {
            if is_new(guest) {
                direct.create(guest);
            }
            direct.update(
                guest,
                planned_on.named(&guest.name).filter(|_| !is_new(guest)),
            );
        }
        let applied = Applied {
            planned_on,
            before: &before,
            after: &World::read(copy),
            wanted,
            doomed,
            warnings: &[],
        };
        let unplanned = (before.volumes.iter())
            .filter(|it| !planned_on.has_data(it.data) && !applied.after.has_data(it.data))
            .map(|it| format!("{}, added since, was destroyed", it.volid));
        [direct.damage, applied.harm(), unplanned.collect()].concat()
    }

    fn send(&mut self, method: &str, path: &str, params: Value) {
        let outcome = self.pve.api(method, path, params);
        rest(self.pve);
        let mut reasons = Vec::from_iter(outcome.err().map(|error| error.to_string()));
        // A migration has its reason in its log, and a container's conversion does not name its task.
        if path.ends_with("/migrate") && !reasons.is_empty() || path.ends_with("/template") {
            reasons.extend(self.errors_of_last_task());
        }
        reasons.extend(World::read(self.pve).broken_references());
        let described = reasons.iter().map(|it| format!("{method} {path}: {it}"));
        self.damage.extend(described);
    }

    fn errors_of_last_task(&self) -> Vec<String> {
        let last = column(self.pve, "/cluster/tasks", "upid")
            .into_iter()
            .next();
        let mut log = last.map_or(Vec::new(), |upid| {
            let node = upid.split(':').nth(1).unwrap_or_default();
            column(self.pve, &format!("/nodes/{node}/tasks/{upid}/log"), "t")
        });
        log.retain(|line| line.contains("ERROR"));
        log
    }

    fn stop(&mut self, guest: &Seen) {
        if self.pve.is_running(guest.vmid) {
            self.send("POST", &guest.path("/status/stop"), Value::Null);
        }
    }

    fn destroy(&mut self, guest: &Seen) {
        self.stop(guest);
        let strays = u8::from(guest.kind == Kind::Vm);
        let params = json!({ "purge": 1, "destroy-unreferenced-disks": strays });
        self.send("DELETE", &guest.path(""), params);
    }

    fn create(&mut self, wanted: &Guest) {
        let (kind, world) = (wanted.kind, World::read(self.pve));
        let free = || (500..).find(|vmid| !world.guests.contains_key(vmid));
        let (vmid, name) = (wanted.vmid.or_else(free), kind.pick("name", "hostname"));
        let guests = |node: &str| format!("/nodes/{node}/{}", kind.pick("qemu", "lxc"));
        let mut params = json!({ name: wanted.name });
        if let Source::Clone { of, full } = wanted.source {
            let node = world.guests.get(&of).map_or(wanted.node, |it| &it.node);
            (params["newid"], params["full"]) = (vmid.into(), u8::from(full).into());
            return self.send("POST", &format!("{}/{of}/clone", guests(node)), params);
        }
        if let Source::Archive(file) = wanted.source {
            params["ostemplate"] = file.into();
        }
        if let Some(Disk { storage, gibibytes }) = &wanted.system {
            let volume = wanted.on_virtio.clone().unwrap_or(gibibytes.to_string());
            params[wanted.system_place()] = format!("{storage}:{volume}").into();
        }
        params["vmid"] = vmid.into();
        self.send("POST", &guests(wanted.node), params);
    }

    /// `planned` is the guest as the plan saw it.
    fn update(&mut self, wanted: &Guest, planned: Option<&Seen>) {
        type Stage<'a> = fn(&mut Direct<'a>, &Guest, &Seen, &World);
        let stages: [Stage; 6] = [
            Self::detach,
            Self::move_disks,
            Self::migrate,
            Self::attach,
            Self::grow,
            Self::finish,
        ];
        let (mut last, mut was_protected) = (None, false);
        for stage in stages {
            let world = World::read(self.pve);
            let Some(guest) = world.named(&wanted.name) else {
                return;
            };
            was_protected |= guest.is_on("protection");
            stage(self, wanted, guest, &world);
            last = Some(guest.clone());
        }
        if let Some((planned, guest)) = planned.zip(last) {
            self.carry_out_stale_parts(wanted, planned, &guest, was_protected);
        }
    }

    fn configure(&mut self, guest: &Seen, params: Value) {
        self.send("PUT", &guest.path("/config"), params);
    }

    fn detach(&mut self, wanted: &Guest, guest: &Seen, _: &World) {
        if !wanted.protected && guest.is_on("protection") {
            self.configure(guest, json!({ "protection": 0 }));
        }
        if !wanted.runs() || wanted.kind == Kind::Container {
            self.stop(guest);
        }
        let places = [
            (wanted.kind.loan_place(), wanted.loan.is_none()),
            (wanted.kind.data_place(), wanted.data.is_none()),
            ("scsi0", wanted.on_virtio.is_some()),
        ];
        for (place, goes) in places {
            if let Some(slot) = guest.at(place).filter(|_| goes) {
                self.configure(guest, json!({ "delete": slot.key }));
            }
        }
    }

    fn move_disks(&mut self, wanted: &Guest, guest: &Seen, _: &World) {
        let (call, field) = guest
            .kind
            .pick(("/move_disk", "disk"), ("/move_volume", "volume"));
        for (place, disk) in wanted.disks() {
            let prefix = format!("{}:", disk.storage);
            if let Some(slot) = guest.at(place).filter(|it| !it.volid.starts_with(&prefix)) {
                let params = json!({ field: slot.key, "storage": disk.storage, "delete": 1 });
                self.send("POST", &guest.path(call), params);
                let after = World::read(self.pve);
                let has_moved = after.guests[&guest.vmid].at(place) != Some(slot);
                if has_moved && after.volume(&guest.node, &slot.volid).is_some() {
                    self.damage.push(format!("{} was left behind", slot.volid));
                }
            }
        }
    }

    fn migrate(&mut self, wanted: &Guest, guest: &Seen, _: &World) {
        let mut params = json!({ "target": wanted.node });
        if guest.running {
            (params["online"], params["with-local-disks"]) = (1.into(), 1.into());
        }
        if guest.node != wanted.node {
            self.send("POST", &guest.path("/migrate"), params);
        }
    }

    fn attach(&mut self, wanted: &Guest, guest: &Seen, world: &World) {
        let kind = wanted.kind;
        let new = |disk: &Disk| format!("{}:{}", disk.storage, disk.gibibytes);
        let borrowed = wanted.loan.as_ref().and_then(|loan| match loan {
            Loan::Follows(owner) => Some(world.named(owner)?.at(kind.data_place())?.volid.clone()),
            Loan::Names(volid) => Some(volid.clone()),
        });
        let system = wanted.system.as_ref().zip(wanted.on_virtio.as_ref());
        let system = system.map(|(disk, name)| format!("{}:{name}", disk.storage));
        for (place, mount, volume) in [
            ("virtio0", "", system),
            (kind.data_place(), "mp8", wanted.data.as_ref().map(new)),
            (kind.loan_place(), "mp9", borrowed),
        ] {
            if let Some(volume) = volume.filter(|_| guest.at(place).is_none()) {
                let mounted = json!({ mount: format!("{volume},mp={place}") });
                self.configure(guest, kind.pick(json!({ place: volume }), mounted));
            }
        }
    }

    fn grow(&mut self, wanted: &Guest, guest: &Seen, world: &World) {
        for (place, Disk { gibibytes, .. }) in wanted.disks() {
            if let Some((slot, volume)) = guest.at(place).zip(world.volume_at(guest, place))
                && volume.size < gibibytes * GIB
            {
                let params = json!({ "disk": slot.key, "size": format!("{gibibytes}G") });
                self.send("PUT", &guest.path("/resize"), params);
            }
        }
    }

    fn finish(&mut self, wanted: &Guest, guest: &Seen, _: &World) {
        if wanted.template && !guest.is_on("template") {
            self.send("POST", &guest.path("/template"), Value::Null);
        }
        if wanted.runs() && !guest.running {
            self.send("POST", &guest.path("/status/start"), Value::Null);
        }
    }

    /// The parts of a saved plan that rest on what it saw: no protection, an empty slot, and a list of rules.
    fn carry_out_stale_parts(
        &mut self,
        wanted: &Guest,
        planned: &Seen,
        guest: &Seen,
        was_protected: bool,
    ) {
        if was_protected && !wanted.protected && !planned.is_on("protection") {
            (self.damage).push(format!(
                "guest {}, protected since, was unprotected",
                guest.vmid
            ));
        }
        if let (Some(Disk { storage, gibibytes }), Kind::Vm, None) =
            (&wanted.data, wanted.kind, planned.at("scsi1"))
        {
            self.configure(guest, json!({ "scsi1": format!("{storage}:{gibibytes}") }));
        }
        if wanted
            .port
            .is_some_and(|it| planned.ports != [it.to_string()])
        {
            for _ in &guest.ports {
                self.send("DELETE", &guest.path("/firewall/rules/0"), Value::Null);
            }
        }
    }
}
