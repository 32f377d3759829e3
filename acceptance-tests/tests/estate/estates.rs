//! The estates that sequences start from. Each is applied once, and then copied with its state.

use std::sync::OnceLock;

use acceptance_tests::{Scenario, sandbox};
use pve_sandbox::{Checkpoint, Sandbox};
use serde_json::{Value, json};

use crate::config::Kind::{Container, Vm};
use crate::config::{Config, GRANTEE, Guest, Loan, disk_on};
use crate::world::rest;

/// `images` is a directory that pve3 does not have.
pub const STORAGES: [&str; 4] = ["local-lvm", "local-zfs", "shared", "images"];
pub const OTHER_ARCHIVE: &str = "local:vztmpl/alpine.tar.zst";
/// Templates on shared storage that Terraform does not manage.
pub const STOCK_VM: u32 = 800;
pub const STOCK_CONTAINER: u32 = 801;
pub const OPERATOR: &str = "ops@pve";

type Design = (&'static str, fn() -> Vec<Guest>);
const DESIGNS: [Design; 3] = [
    ("lending VMs", lending_vms),
    ("lending containers", lending_containers),
    ("templates", templates),
];

fn lending_vms() -> Vec<Guest> {
    vec![
        Guest {
            data: disk_on("local-lvm"),
            started: false,
            ..Guest::new("store", Vm, 101, "local-zfs")
        },
        Guest {
            loan: Some(Loan::Follows("store".into())),
            port: Some(80),
            ..Guest::new("web", Vm, 102, "local-lvm")
        },
        Guest {
            under_ha: true,
            granted: true,
            ..Guest::new("cache", Container, 103, "local-zfs")
        },
    ]
}

fn lending_containers() -> Vec<Guest> {
    vec![
        Guest {
            data: disk_on("local-zfs"),
            port: Some(445),
            ..Guest::new("files", Container, 101, "local-zfs")
        },
        Guest {
            loan: Some(Loan::Follows("files".into())),
            ..Guest::new("app", Container, 102, "shared")
        },
        Guest {
            data: disk_on("local-zfs"),
            under_ha: true,
            granted: true,
            ..Guest::new("db", Vm, 103, "local-zfs")
        },
    ]
}

fn templates() -> Vec<Guest> {
    vec![
        Guest {
            template: true,
            ..Guest::new("golden", Vm, 101, "images")
        },
        Guest::cloned("linked", Vm, 102, 101, false),
        Guest {
            under_ha: true,
            ..Guest::cloned("mail", Container, 103, STOCK_CONTAINER, true)
        },
        Guest {
            data: disk_on("shared"),
            under_ha: true,
            protected: true,
            ..Guest::new("vault", Vm, 104, "shared")
        },
    ]
}

pub struct Estate {
    pub name: &'static str,
    pub config: Config,
    pub cluster: Checkpoint,
    pub state: Value,
    /// Has the folders and the token that every copy uses.
    pub origin: Sandbox,
}

impl Estate {
    pub fn of(seed: u64) -> &'static Self {
        static MADE: [OnceLock<Estate>; DESIGNS.len()] = [const { OnceLock::new() }; DESIGNS.len()];
        let index = seed as usize % DESIGNS.len();
        MADE[index].get_or_init(|| Self::make(DESIGNS[index]))
    }

    fn make((name, guests): Design) -> Self {
        let (pve, config) = (sandbox(), Config { guests: guests() });
        furnish(&pve);
        let tf = Scenario::new().with_sandbox(&pve);
        tf.config(config.hcl()).apply();
        add_jobs(&pve, &config);
        Self {
            name,
            config,
            cluster: pve.checkpoint(),
            state: tf.state(),
            origin: pve,
        }
    }
}

fn post(pve: &Sandbox, path: &str, params: Value) {
    pve.api("POST", path, params)
        .unwrap_or_else(|error| panic!("POST {path}: {error}"));
    rest(pve);
}

fn furnish(pve: &Sandbox) {
    for file in ["debian.tar.zst", "alpine.tar.zst"] {
        let cache = pve.storage_path("local").join("template/cache");
        std::fs::write(cache.join(file), "archive").unwrap();
    }
    let images = json!({
        "storage": "images", "type": "dir", "path": "/srv/images", "content": "images,rootdir", "nodes": "pve1,pve2",
    });
    post(pve, "/storage", images);
    for user in [GRANTEE, OPERATOR] {
        post(pve, "/access/users", json!({ "userid": user }));
    }
    let vm = json!({ "vmid": STOCK_VM, "name": "stock-vm", "scsi0": "shared:2" });
    let container = json!({
        "vmid": STOCK_CONTAINER, "hostname": "stock-ct", "rootfs": "shared:2", "ostemplate": OTHER_ARCHIVE, "unprivileged": 1,
    });
    for (kind, options) in [("qemu", vm), ("lxc", container)] {
        let template = format!("/nodes/pve1/{kind}/{}/template", options["vmid"]);
        post(pve, &format!("/nodes/pve1/{kind}"), options);
        post(pve, &template, Value::Null);
    }
}

/// One backup job for all, one for the last guest alone, and replication for each guest that is all on ZFS.
fn add_jobs(pve: &Sandbox, config: &Config) {
    let vmids: Vec<_> = (config.guests.iter())
        .filter_map(|guest| Some(guest.vmid?.to_string()))
        .collect();
    for (id, vmids) in [("nightly", &vmids[..]), ("own", &vmids[vmids.len() - 1..])] {
        let job =
            json!({ "id": id, "vmid": vmids.join(","), "schedule": "02:00", "storage": "shared" });
        post(pve, "/cluster/backup", job);
    }
    for (guest, vmid) in config.guests.iter().zip(vmids) {
        let disks = guest.disks();
        if !disks.is_empty() && disks.iter().all(|(_, disk)| disk.storage == "local-zfs") {
            let job = json!({ "id": format!("{vmid}-0"), "type": "local", "target": "pve3" });
            post(pve, "/cluster/replication", job);
        }
    }
}
