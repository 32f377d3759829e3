//! Seeded configurations and edits: apply, an empty plan, the server as asked, no volume lost.
//! `VM_SEED` picks another sequence.

use std::collections::BTreeMap;

use acceptance_tests::Action;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use crate::*;

const VMS: u32 = 16;
const ROUNDS: usize = 7;

/// A block (or none), the option that it decides, and for each way to write it what the option then holds.
type Setting = (
    &'static str,
    &'static str,
    &'static [(&'static str, &'static str)],
);

const SETTINGS: &[Setting] = &[
    (
        "",
        "name",
        &[
            ("name = \"a\"", "a"),
            ("name = \"B.test\"", "B.test"),
            ("name = \"\"", ""),
        ],
    ),
    (
        "",
        "tags",
        &[
            ("tags = [\"b\", \"a\"]", "a;b"),
            ("tags = [\" c\", \"c\"]", "c"),
            ("tags = []", ""),
        ],
    ),
    (
        "",
        "description",
        &[
            ("description = \"é\\n\"", "é"),
            ("description = \" x\\r\\ny \"", "x\ny"),
        ],
    ),
    (
        "",
        "onboot",
        &[("on_boot = true", "1"), ("on_boot = false", "")],
    ),
    (
        "",
        "machine",
        &[("machine = \"pc\"", "pc"), ("machine = \"\"", "")],
    ),
    (
        "",
        "hotplug",
        &[("hotplug = \"0\"", "0"), ("hotplug = \"disk\"", "disk")],
    ),
    ("cpu", "cores", &[("cores = 2", "2"), ("cores = 3", "3")]),
    (
        "cpu",
        "cpu",
        &[
            ("type = \"max\"", "max"),
            ("flags = [\"+aes\"]", "flags=+aes"),
        ],
    ),
    (
        "cpu",
        "cpulimit",
        &[("limit = 0.5", "0.5"), ("limit = 0", "")],
    ),
    (
        "memory",
        "memory",
        &[("dedicated = 1024", "1024"), ("dedicated = 2048", "2048")],
    ),
    (
        "memory",
        "balloon",
        &[("floating = 256", "256"), ("floating = 128", "128")],
    ),
    (
        "agent",
        "agent",
        &[
            ("enabled = true\ntimeout = \"0s\"", "1"),
            ("trim = true\ntimeout = \"0s\"", "fstrim_cloned_disks=1"),
        ],
    ),
    (
        "vga",
        "vga",
        &[("type = \"qxl\"", "qxl"), ("memory = 64", "memory=64")],
    ),
    (
        "startup",
        "startup",
        &[
            ("order = 0", "order=0"),
            ("down_delay = 9\norder = -54", "down=9"),
        ],
    ),
    (
        "watchdog",
        "watchdog",
        &[("enabled = true", "i6300esb"), ("enabled = false", "")],
    ),
    ("cdrom", "ide3", &[("file_id = \"none\"", "none")]),
    (
        "efi_disk",
        "efidisk0",
        &[
            ("type = \"4m\"", "efitype=4m"),
            ("type = \"2m\"\ndatastore_id = \"shared\"", ""),
        ],
    ),
    (
        "network_device",
        "net0",
        &[
            ("vlan_id = 3", "tag=3"),
            ("model = \"virtio\"\nmtu = 1400", "mtu=1400"),
            ("enabled = false", ""),
        ],
    ),
    (
        "initialization",
        "ciuser",
        &[
            ("user_account { username = \"x\" }", "x"),
            ("user_account {\nusername = \"y\"\npassword = \"z\"\n}", "y"),
        ],
    ),
    (
        "initialization",
        "ipconfig0",
        &[
            ("ip_config {\nipv4 { address = \"dhcp\" }\n}", "ip=dhcp"),
            (
                "ip_config {\nipv4 {\naddress = \"192.0.2.9/24\"\ngateway = \"192.0.2.1\"\n}\n}",
                "gw=192.0.2.1",
            ),
        ],
    ),
];
const SLOTS: [&str; 5] = ["scsi0", "scsi1", "scsi10", "sata0", "virtio2"];

struct Disk {
    slot: &'static str,
    size: u64,
    storage: &'static str,
    cache: Option<&'static str>,
}

#[derive(Default)]
struct Wanted {
    /// The index of each setting that is written, and of the way in which it is.
    settings: BTreeMap<usize, usize>,
    disks: Vec<Disk>,
    stopped: bool,
}

impl Wanted {
    fn edit(&mut self, rng: &mut StdRng) {
        let setting = rng.random_range(0..SETTINGS.len());
        let slot = *SLOTS.choose(rng).unwrap();
        let storage = *["local-lvm", "local-zfs", "shared"].choose(rng).unwrap();
        let present = self.disks.iter().position(|disk| disk.slot == slot);
        match (rng.random_range(0..14), present) {
            (0..6, _) => drop(
                self.settings
                    .insert(setting, rng.random_range(0..SETTINGS[setting].2.len())),
            ),
            (6..8, _) => self.settings.retain(|_, _| rng.random_bool(0.8)),
            (8, _) => self.stopped = rng.random_bool(0.3),
            // No smaller than the template's disk, or than one that was in the slot a moment ago.
            (_, None) => self.disks.push(Disk {
                slot,
                size: 0,
                storage,
                cache: None,
            }),
            (9..11, Some(index)) => drop(self.disks.remove(index)),
            (11, Some(index)) => self.disks[index].size += 1,
            (12, Some(index)) => self.disks[index].storage = storage,
            (_, Some(index)) => {
                self.disks[index].cache = *[None, Some("writeback")].choose(rng).unwrap()
            }
        }
        self.disks.shuffle(rng);
    }

    fn hcl(&self, vmid: u32) -> String {
        let mut blocks: BTreeMap<&str, String> = BTreeMap::new();
        for (setting, way) in &self.settings {
            let (block, _, ways) = SETTINGS[*setting];
            *blocks.entry(block).or_default() += &format!("{}\n", ways[*way].0);
        }
        let mut body = format!(
            "vm_id = {vmid}\nstarted = {}\n{}",
            !self.stopped,
            blocks.remove("").unwrap_or_default()
        );
        body.extend(vmid.is_multiple_of(2).then_some("clone { vm_id = 9000 }\n"));
        body.extend(
            blocks
                .iter()
                .map(|(block, fields)| format!("{block} {{\n{fields}}}\n")),
        );
        body.extend(self.disks.iter().map(
            |Disk {
                 slot,
                 size,
                 storage,
                 cache,
             }| {
                let cache = cache
                    .map(|cache| format!("cache = \"{cache}\""))
                    .unwrap_or_default();
                disk(
                    slot,
                    &format!("size = {size}\ndatastore_id = \"{storage}\"\n{cache}"),
                )
            },
        ));
        vm(&format!("v{vmid}"), &body)
    }

    fn assert_on(&self, pve: &Sandbox, vmid: u32) {
        for (setting, way) in &self.settings {
            match (SETTINGS[*setting].1, SETTINGS[*setting].2[*way].1) {
                ("efidisk0", "") => assert!(option(pve, vmid, "efidisk0").starts_with("shared:")),
                ("onboot" | "cpulimit", "") => {
                    assert!(["", "0"].contains(&option(pve, vmid, SETTINGS[*setting].1).as_str()))
                }
                expected => assert_has(pve, vmid, &[expected]),
            }
        }
        for disk in &self.disks {
            let volume = pve.disk(vmid, disk.slot).unwrap();
            assert_eq!(
                (volume.size >> 30, volume.volid.split(':').next()),
                (disk.size, Some(disk.storage)),
                "{} of VM {vmid}",
                disk.slot
            );
            assert_eq!(
                option(pve, vmid, disk.slot).contains("cache=writeback"),
                disk.cache.is_some()
            );
        }
        // Proxmox itself leaves pending the boot order that it shortens for an unplugged device.
        let pending: Vec<String> = pve
            .pending_options(vmid)
            .into_iter()
            .filter(|key| key != "boot")
            .collect();
        assert_eq!(
            (pve.is_running(vmid), pending),
            (!self.stopped, vec![]),
            "VM {vmid}"
        );
    }
}

#[test]
fn any_sequence_of_edits_settles_as_asked_and_loses_no_volume() {
    let seed = std::env::var("VM_SEED").map_or(1, |seed| seed.parse().unwrap());
    let rng = &mut StdRng::seed_from_u64(seed);
    let (pve, tf) = start();
    make_template(&pve, "local-lvm");
    // A clone without a network would wait out the default `agent.timeout`.
    by_hand(&pve, "PUT", "/9000/config", json!({"delete": "agent"}));
    let mut fleet: BTreeMap<u32, Wanted> = (200..200 + VMS)
        .map(|vmid| (vmid, Wanted::default()))
        .collect();
    let data = |pve: &Sandbox| -> Vec<u64> {
        pve.volumes()
            .iter()
            .filter(|volume| !volume.volid.contains("cloudinit"))
            .map(|volume| volume.data)
            .collect()
    };
    for round in 0..ROUNDS {
        let kept = data(&pve);
        let before: BTreeMap<u32, _> = pve
            .vmids()
            .into_iter()
            .map(|vmid| {
                (
                    vmid,
                    (
                        pve.is_running(vmid),
                        pve.boots(vmid),
                        SLOTS.map(|slot| pve.disk(vmid, slot)),
                    ),
                )
            })
            .collect();
        let mut dropped = Vec::new();
        for (vmid, wanted) in &mut fleet {
            let had: Vec<_> = wanted.disks.iter().map(|disk| disk.slot).collect();
            (0..rng.random_range(1..9)).for_each(|_| wanted.edit(rng));
            dropped.extend(
                had.into_iter()
                    .filter(|slot| wanted.disks.iter().all(|disk| disk.slot != *slot))
                    .map(|slot| (*vmid, slot)),
            );
            for disk in &mut wanted.disks {
                let present = before.get(vmid).and_then(|_| pve.disk(*vmid, disk.slot));
                disk.size = disk
                    .size
                    .max(present.map_or(20, |volume| volume.size >> 30));
            }
        }
        let config: String = fleet
            .iter()
            .map(|(vmid, wanted)| wanted.hcl(*vmid))
            .collect();
        println!("seed {seed}, round {round}:\n{config}");
        let plan = tf.config(config).apply();
        assert!(plan.actions.values().all(|action| *action
            == if round == 0 {
                Action::Create
            } else {
                Action::Update
            }));
        assert!(
            kept.iter().all(|volume| data(&pve).contains(volume)),
            "a volume was lost"
        );
        for (vmid, wanted) in &fleet {
            wanted.assert_on(&pve, *vmid);
            let Some((was_running, boots, disks)) = before.get(vmid) else {
                continue;
            };
            let announced = plan.warnings.mention(&format!("VM {vmid} is restarted"));
            assert_eq!(
                pve.boots(*vmid) - boots,
                u32::from(announced || (!was_running && !wanted.stopped)),
                "boots of VM {vmid}"
            );
            for (slot, old) in SLOTS
                .iter()
                .zip(disks)
                .filter_map(|(slot, old)| Some((slot, old.as_ref()?)))
            {
                let expected = (!dropped.contains(&(*vmid, slot))).then_some(old.data);
                assert_eq!(
                    pve.disk(*vmid, slot).map(|volume| volume.data),
                    expected,
                    "{slot} of VM {vmid}"
                );
            }
        }
    }
    tf.destroy();
    assert!(
        pve.volumes()
            .iter()
            .all(|volume| volume.owner == Some(9000))
    );
}
