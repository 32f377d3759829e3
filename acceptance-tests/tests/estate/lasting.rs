//! Sequences over two VMs that pass a `proxmox_vm_disk` between them, with new images, snapshots
//! and backups. They are judged on the same world as the estates.

use std::collections::BTreeSet;

use acceptance_tests::{Cli, Scenario};
use pve_sandbox::{Sandbox, qcow2_image};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::oracle::boot_failures;
use crate::sequence::Bench;
use crate::world::{World, rest};

const DISK: &str = "proxmox_vm_disk.data";
const HOLDER: u32 = 900;
const VMIDS: [u32; 2] = [101, 102];

/// What a refusal says, and what must then be so.
type Ground = (&'static str, fn(&Wish, &Wish, &World) -> bool);
const GROUNDS: [Ground; 6] = [
    ("is protected", |old, _, _| old.is_protected),
    ("while it is attached", |old, new, world| {
        (old.node, old.storage) != (new.node, new.storage) && has_user(world)
    }),
    ("uses the disk", |_, _, world| has_user(world)),
    ("is running with this disk", |_, new, world| {
        let runs = |index: usize| new.vms[index].started || world.guests[&VMIDS[index]].running;
        runs(0) && runs(1)
    }),
    (" ties ", |old, new, _| {
        old.node != new.node && old.storage != "shared"
    }),
    ("snapshot", |_, new, world| {
        new.vms.iter().any(|it| it.is_guarded || it.has_snapshot)
            || world.guests.values().any(|it| !it.snapshots.is_empty())
    }),
];

fn has_user(world: &World) -> bool {
    let guests = VMIDS.iter().filter_map(|it| world.guests.get(it));
    let mut slots = guests.flat_map(|it| it.slots.iter().chain(it.snapshots.values().flatten()));
    slots.any(|it| it.volid.contains("vm-900-"))
}

#[derive(Clone, Debug, Default)]
struct Vm {
    has_disk: bool,
    started: bool,
    has_new_image: bool,
    /// By `snapshot_before_change` and `backup_before_destroy`.
    is_guarded: bool,
    has_snapshot: bool,
}

#[derive(Clone, Debug)]
struct Wish {
    node: &'static str,
    storage: &'static str,
    size: u32,
    is_protected: bool,
    vms: [Vm; 2],
}

impl Wish {
    fn hcl(&self) -> String {
        let Self {
            node,
            storage,
            size,
            is_protected,
            ..
        } = self;
        let mut hcl = format!(
            "provider \"proxmox\" {{ max_disrupted_guests = 1 }}\nresource \"proxmox_vm_disk\" \"data\" {{\nvm_id = {HOLDER}\nnode_name = {node:?}\n\
             datastore_id = {storage:?}\nsize = {size}\nprotection = {is_protected}\n}}\n"
        );
        for (vm, vmid) in self.vms.iter().zip(VMIDS) {
            let image = if vm.has_new_image { "b" } else { "a" };
            hcl += &format!(
                "resource \"proxmox_virtual_environment_vm\" \"v{vmid}\" {{\nname = \"v{vmid}\"\nvm_id = {vmid}\nnode_name = {node:?}\nmigrate = true\nstarted = {}\n\
                 disk {{\ninterface = \"scsi0\"\ndatastore_id = \"shared\"\nfile_format = \"qcow2\"\nreimage = true\nimport_from = \"shared:import/{image}.qcow2\"\n}}\n",
                vm.started
            );
            if vm.has_disk {
                hcl += &format!(
                    "disk {{\ninterface = \"scsi1\"\ndatastore_id = {DISK}.datastore_id\npath_in_datastore = {DISK}.path_in_datastore\nsize = {DISK}.size\n}}\n"
                );
            }
            if vm.is_guarded {
                hcl += "snapshot_before_change { keep = 1 }\nbackup_before_destroy { datastore_id = \"shared\" }\n";
            }
            hcl += "}\n";
            if vm.has_snapshot {
                hcl += &format!(
                    "resource \"proxmox_snapshot\" \"v{vmid}\" {{\nvm_id = proxmox_virtual_environment_vm.v{vmid}.vm_id\nname = \"own\"\n}}\n"
                );
            }
        }
        hcl
    }

    /// Returns what is given to `-replace`.
    fn edit(&mut self, rng: &mut StdRng) -> Option<String> {
        let index = rng.random_range(0..2);
        let vm = &mut self.vms[index];
        match rng.random_range(0..14) {
            0 => vm.has_disk ^= true,
            1 => vm.started ^= true,
            2 | 3 => vm.has_new_image ^= true,
            4 => vm.is_guarded ^= true,
            5 => vm.has_snapshot ^= true,
            6 => self.vms.iter_mut().for_each(|it| it.has_disk ^= true),
            7 => self.size += 1,
            8 => self.is_protected ^= true,
            9 => self.node = if self.node == "pve1" { "pve2" } else { "pve1" },
            10 => self.storage = ["shared", "local-lvm", "local-zfs"].choose(rng)?,
            11 => return Some(DISK.into()),
            _ => return Some(format!("proxmox_virtual_environment_vm.v{}", VMIDS[index])),
        }
        None
    }
}

fn assert_no_harm(bench: &Bench, old: &Wish, before: &World, replaced: &BTreeSet<String>) {
    let after = World::read(&bench.pve);
    assert_eq!(after.broken_references(), [""; 0]);
    let is_replaced = |vmid: u32| {
        replaced
            .iter()
            .any(|it| it.ends_with(&vmid.to_string()) || (it == DISK && vmid == HOLDER))
    };
    for volume in before.volumes.iter().filter(|it| !after.has_data(it.data)) {
        assert!(
            volume.content != "backup" && volume.owner.is_some_and(is_replaced),
            "{} is lost",
            volume.volid
        );
        assert!(volume.owner != Some(HOLDER) || !old.is_protected);
    }
    let writers = (after.guests.values())
        .filter(|it| it.running && it.slots.iter().any(|it| it.volid.contains("vm-900-")));
    assert!(writers.count() <= 1, "two running guests have the disk");
    for (vm, vmid) in old.vms.iter().zip(VMIDS) {
        let system = before
            .volume_at(&before.guests[&vmid], "scsi0")
            .unwrap()
            .data;
        let is_archived = || {
            (bench.pve.archives().iter()).any(|it| it.disks.values().any(|it| it.data == system))
        };
        assert!(
            !vm.is_guarded || after.has_data(system) || is_archived(),
            "VM {vmid} went without a backup"
        );
    }
    let mut failures = boot_failures(&bench.copy, &bench.pve.checkpoint());
    failures.remove("disk");
    assert!(failures.is_empty(), "{failures:?}");
}

fn interfere(pve: &Sandbox, rng: &mut StdRng) {
    let vmid = *VMIDS.choose(rng).unwrap();
    let (tail, params) = match rng.random_range(0..6) {
        0 => ("status/stop", Value::Null),
        1 => ("snapshot", json!({"snapname": "hand"})),
        _ => return,
    };
    println!("operator: {tail} of {vmid}");
    let _ = pve.api(
        "POST",
        &format!("/nodes/{}/qemu/{vmid}/{tail}", pve.node_of(vmid)),
        params,
    );
    rest(pve);
}

/// Returns how many of its steps were refused or stopped.
pub fn run(seed: u64, steps: u32, bench: &Bench) -> u32 {
    let (pve, mut rng, mut refused) = (&bench.pve, StdRng::seed_from_u64(seed), 0);
    for image in ["import/a.qcow2", "import/b.qcow2"] {
        std::fs::write(pve.storage_path("shared").join(image), qcow2_image(1 << 30)).unwrap();
    }
    let cli = Cli::forced().unwrap_or([Cli::Terraform, Cli::Tofu][seed as usize % 2]);
    let tf = Scenario::on(cli).with_sandbox(pve);
    let vm = |has_disk, is_guarded| Vm {
        has_disk,
        is_guarded,
        started: true,
        ..Vm::default()
    };
    let mut wish = Wish {
        node: "pve1",
        storage: ["shared", "local-zfs"].choose(&mut rng).unwrap(),
        size: 2,
        is_protected: false,
        vms: [vm(true, rng.random_bool(0.5)), vm(false, false)],
    };
    tf.env("TF_DISABLE_PLUGIN_TLS", "1")
        .config(wish.hcl())
        .apply_only();
    for _ in 0..steps {
        interfere(pve, &mut rng);
        let (before, mut next) = (World::read(pve), wish.clone());
        let replaced =
            BTreeSet::from_iter((0..rng.random_range(1..3)).filter_map(|_| next.edit(&mut rng)));
        let is_saved = rng.random_bool(0.3);
        println!("seed {seed}: {next:?}, replacing {replaced:?}, saved: {is_saved}");
        let flags = Vec::from_iter(replaced.iter().map(|it| format!("-replace={it}")));
        let mut args = if is_saved {
            vec!["plan", "-json", "-out=saved"]
        } else {
            vec!["apply", "-json", "-auto-approve"]
        };
        args.extend(flags.iter().map(String::as_str));
        pve.clear_requests();
        let mut run = tf.config(next.hcl()).run(&args);
        if is_saved && run.code == Some(0) {
            run = tf.run(&["apply", "-json", "saved"]);
        }
        let has_written = pve.requests().iter().any(|it| it.is_write());
        assert_no_harm(bench, &wish, &before, &replaced);
        if run.code == Some(0) {
            tf.assert_settled();
            wish = next;
            continue;
        }
        refused += 1;
        let run = run.fails();
        for error in run.errors().iter() {
            let mut grounds = GROUNDS.iter().filter(|it| error.text().contains(it.0));
            assert!(
                grounds.any(|it| it.1(&wish, &next, &before)),
                "a refusal without a ground: {}",
                error.text()
            );
        }
        if !run.messages("apply_start").is_empty() {
            break;
        }
        assert!(!has_written);
    }
    refused
}
