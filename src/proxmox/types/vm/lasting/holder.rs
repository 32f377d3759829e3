//! The VM that owns a lasting disk, and what is done to the disk through it.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use pve::api::{Fields, Request};
use pve::guest::{Found, Guest, Kind, Migration, Reference};
use tfplugin::{Apply, Diagnostic, Value};

use super::super::Vm;
use super::super::drive::{self, Drive, Use};
use super::super::volumes::volume_of;
use crate::proxmox::Proxmox;
use crate::proxmox::guest::relations::{HOLDER_IDS, HOLDER_TAG, User};
use crate::proxmox::guest::{Claim, Likeness, Marker, find, own, timeout};

pub const SLOT: &str = "scsi0";
const MOST_TRIES: u32 = 3;
const NOTE: &str =
    "This VM only holds the disk of a Terraform resource, proxmox_vm_disk. Do not start it.";

pub struct Holder<'p> {
    pub pve: &'p Proxmox,
    pub found: Found,
}

pub fn limit(disk: &Value) -> Duration {
    timeout(disk, "timeout", 1800)
}

/// The error for moving a disk that `user` has.
pub fn attached(user: &User) -> Diagnostic {
    let detail = format!(
        "{} is {} of {}, and a move would take it from there. Remove that `disk` block and apply; \
         move the disk; then write the block again. On shared storage, a disk needs no move when its VM migrates.",
        user.volume, user.reference.slot, user.guest
    );
    Diagnostic::error(
        format!(
            "The disk of {} cannot move while it is attached",
            user.guest
        ),
        detail,
    )
}

async fn free_id(pve: &Proxmox) -> Result<u32> {
    for _ in 0..100 {
        let vmid = rand::random_range(HOLDER_IDS);
        if pve.cluster.is_vmid_free(vmid).await? {
            return Ok(vmid);
        }
    }
    bail!("found no free id for the holder; set `vm_id`")
}

fn name_for(disk: &Value) -> String {
    disk["name"]
        .filled()
        .map_or("disk".into(), |it| format!("disk-{it}"))
}

impl<'p> Holder<'p> {
    pub async fn find(pve: &'p Proxmox, state: &Value) -> Result<Option<Self>> {
        Ok(find::<Vm>(pve, state, None)
            .await?
            .map(|found| Self { pve, found }))
    }

    /// With an empty disk, unless one is to be taken over.
    pub async fn make(pve: &'p Proxmox, apply: &mut Apply) -> Result<Self> {
        let (disk, marker) = (&apply.planned, Marker::random());
        let vmid = match disk["vm_id"].as_int().and_then(|it| u32::try_from(it).ok()) {
            Some(vmid) => vmid,
            None => free_id(pve).await?,
        };
        let node = disk["node_name"].to_string();
        let format = disk["file_format"]
            .filled()
            .map(|it| format!(",format={it}"));
        let drive = format!(
            "{}:{},backup=0{}",
            disk["datastore_id"],
            disk["size"],
            format.unwrap_or_default()
        );
        let request = Request::post(["nodes", &node, "qemu"])
            .param("vmid", vmid)
            .param("name", name_for(disk))
            .param("description", NOTE)
            .param("memory", 16)
            .param("smbios1", format!("uuid={}", marker.0))
            .flag("protection", true)
            .maybe(SLOT, disk["take_from"].is_empty().then_some(drive))
            .maybe("pool", disk["pool_id"].filled());
        let claim = Claim {
            guest: Guest {
                kind: Kind::Qemu,
                vmid,
                node,
            },
            fixed_id: true,
            marker: Some(&marker),
            is_marked_clone: false,
            source: None,
            timeout: limit(disk),
            tries: 1,
            likeness: &Likeness::of::<Vm>(pve, disk),
        };
        let made = pve.claim(claim, |_| Ok(request.clone())).await;
        let guest = own(made, apply, "smbios_uuid", Some(&marker))?;
        // It holds no data yet, so a failed create must be able to go.
        apply.state.set("protection", false);
        let found = pve.cluster.read_guest(&guest).await?;
        let mut holder = Self { pve, found };
        // Rights on a pool do not count for tags while the VM is being made.
        holder.label(&apply.planned).await?;
        Ok(holder)
    }

    pub async fn reload(&mut self) -> Result<()> {
        self.pve.note_write_to(&self.found.guest);
        self.found = self.pve.cluster.read_guest(&self.found.guest).await?;
        Ok(())
    }

    /// Settles whether a disk arrives. This write waits for a task that is handing one over, and
    /// changes the digest without which no later one can.
    pub async fn fence(&mut self, disk: &Value) -> Result<()> {
        let note = format!("{NOTE} {}", Marker::random().0);
        let request = Request::put(self.found.guest.path(&["config"])).param("description", note);
        self.insist(request, disk).await?;
        self.reload().await
    }

    /// A write that goes out after Ctrl-C too, since where the data is depends on it.
    pub async fn insist(&self, request: Request, disk: &Value) -> Result<()> {
        let (api, request) = (&self.pve.api, request.repeatable());
        match api.run(request.clone(), limit(disk)).await {
            Err(pve::api::Error::Interrupted) => Ok(api.send(request).await.map(drop)?),
            outcome => Ok(outcome?),
        }
    }

    /// Whether Proxmox and the provider guard it as a holder.
    pub fn is_labelled(&self) -> bool {
        self.found.options.get("protection") == Some("1") && self.is_tagged()
    }

    fn is_tagged(&self) -> bool {
        let tags = self.found.options.get("tags").unwrap_or_default();
        pve::ids::split_list(tags).any(|it| it == HOLDER_TAG)
    }

    pub fn disk(&self) -> Option<Reference> {
        let mut all = Reference::all_in(&self.found.options).into_iter();
        all.find(|it| drive::use_of(&self.found.options, &it.slot) == Some(Use::Disk))
    }

    /// An import must not make a working VM go with a disk. One that an operator made to the same end passes.
    pub fn ensure_it_is_one(&self) -> Result<()> {
        let Found { guest, options, .. } = &self.found;
        let has_network = options.iter().any(|(key, _)| key.starts_with("net"));
        ensure!(
            self.disk().is_some()
                && drive::owned_volumes(options, guest.vmid).len() == 1
                && !has_network,
            "{guest} is no holder, which has one disk of its own and no network device. To take a disk from it, write `take_from`"
        );
        Ok(())
    }

    /// `outline` as the holder has it, but for the size.
    pub fn describe(&self, outline: &Value) -> Value {
        let Found { guest, options, .. } = &self.found;
        let name = options.get("name").and_then(|it| it.strip_prefix("disk-"));
        let state = (outline.clone().with("id", guest.vmid.to_string()))
            .with("vm_id", guest.vmid)
            .with("node_name", &guest.node)
            .with("name", name.unwrap_or_default())
            .with("smbios_uuid", self.found.smbios_uuid());
        match self.disk().and_then(|it| Drive::at(options, &it.slot)) {
            Some(drive) => (state.with("datastore_id", drive.storage()))
                .with("path_in_datastore", drive.path())
                .with("file_format", drive.format()),
            None => state.without_unknowns(),
        }
    }

    /// In GiB. The holder's own note of it is outdated once the disk has grown through another VM.
    pub async fn size(&self, state: &Value) -> Result<Option<i64>> {
        let stored = state["size"].as_int();
        let Some(disk) = self.disk() else {
            ensure!(
                state["path_in_datastore"].is_null(),
                "{} no longer has the disk. Attach it there again as {SLOT}, or forget it with `terraform state rm <address>`",
                self.found.guest
            );
            return Ok(stored);
        };
        let storage = disk.id().storage.unwrap_or_default();
        let path = [
            "nodes",
            &self.found.guest.node,
            "storage",
            storage,
            "content",
            &disk.volume,
        ];
        match self.pve.api.send(Request::get(path)).await {
            Err(error) if error.is_forbidden() => {
                let noted =
                    Drive::at(&self.found.options, &disk.slot).and_then(|it| it.whole_gibibytes());
                Ok(noted.max(stored))
            }
            volume => Ok(volume?.int("size").map(|bytes| bytes >> 30)),
        }
    }

    pub async fn users(&self) -> Result<Vec<User>> {
        let volumes = Vec::from_iter(self.disk().map(|it| it.volume));
        Ok(self.pve.users_of(&self.found.guest, &volumes).await?.known)
    }

    /// Also makes a holder of a VM that was imported.
    async fn label(&mut self, wanted: &Value) -> Result<()> {
        let mut options = self.found.options.clone();
        if !self.is_tagged() {
            let tags = self.found.options.get("tags").unwrap_or_default();
            options.set("tags", format!("{HOLDER_TAG};{tags}").trim_end_matches(';'));
        }
        if self.describe(wanted)["name"].text() != wanted["name"].text() {
            options.set("name", name_for(wanted));
        }
        options.set("protection", 1);
        let put = Request::put(self.found.guest.path(&["config"])).repeatable();
        if let Some(request) = self.found.options.update(&options, put) {
            self.pve.api.run(request, limit(wanted)).await?;
            self.pve.cluster.forget_guests();
            self.reload().await?;
        }
        Ok(())
    }

    async fn ensure_detached(&self, volume: &str) -> Result<()> {
        let users = self
            .pve
            .lasting_users(&self.found, &[volume.to_owned()])
            .await?;
        users.first().map_or(Ok(()), |it| Err(attached(it).into()))
    }

    pub async fn change(&mut self, prior: &Value, wanted: &Value) -> Result<()> {
        let (pve, limit) = (self.pve, limit(wanted));
        let disk = self
            .disk()
            .context("the holder has lost the disk since the plan; plan again")?;
        self.label(wanted).await?;
        let member = self.found.guest.vmid.to_string();
        match (prior["pool_id"].filled(), wanted["pool_id"].filled()) {
            (from, Some(to)) if from != Some(to) => {
                pve.cluster.join_pool(to, "vms", &member, true).await?
            }
            (Some(from), None) => pve.cluster.leave_pool(from, "vms", &member).await?,
            _ => {}
        }
        let (node, storage) = (wanted["node_name"].text(), wanted["datastore_id"].text());
        if node != self.found.guest.node {
            let present = disk.id().storage.unwrap_or_default();
            let is_local = !super::plan::is_shared(pve, &self.found.guest.node, present).await;
            if is_local {
                self.ensure_detached(&disk.volume).await?;
            }
            let there = pve.cluster.storages(node).await?;
            let needs_mapping = is_local && !pve::cluster::lists_storage(&there, present);
            let migration = Migration {
                target: node,
                is_running: false,
                storages: if needs_mapping {
                    storage.into()
                } else {
                    String::new()
                },
                ha_managed: false,
                timeout: limit,
            };
            self.found.guest = pve.cluster.migrate(&self.found.guest, migration).await?;
            self.reload().await?;
        }
        let (now, format) = (self.describe(wanted), wanted["file_format"].filled());
        if now["datastore_id"].text() != storage
            || format.is_some_and(|it| it != now["file_format"].text())
        {
            self.ensure_detached(&volume_of(&now)).await?;
            let request = Request::post(self.found.guest.path(&["move_disk"]))
                .param("disk", &disk.slot)
                .param("storage", storage)
                .maybe("format", format)
                .flag("delete", true);
            let outcome = pve.api.run(request.starts_task(), limit).await;
            self.reload().await?;
            outcome?;
        }
        match wanted["size"] == prior["size"] {
            true => Ok(()),
            false => self.grow(wanted).await,
        }
    }

    /// Through a VM that has the disk, one that runs if there is any, so that its guest sees the new size.
    pub async fn grow(&self, wanted: &Value) -> Result<()> {
        // That VM may be changed at the same time.
        for _ in 1..MOST_TRIES {
            if self.try_to_grow(wanted).await.is_ok() {
                return Ok(());
            }
            self.pve.api.ensure_running()?;
        }
        self.try_to_grow(wanted).await
    }

    async fn try_to_grow(&self, wanted: &Value) -> Result<()> {
        let disk = self.disk().context("the holder has no disk")?;
        let mut guest = self.found.guest.clone();
        for user in self.users().await? {
            let reference = &user.reference;
            if user.guest.kind == Kind::Qemu
                && reference.is_attached()
                && reference.snapshot.is_none()
            {
                guest = user.guest;
                if self.pve.cluster.still_runs(&guest).await? {
                    break;
                }
            }
        }
        self.pve.note_write_to(&guest);
        let found = self.pve.cluster.read_guest(&guest).await?;
        let held = Reference::all_in(&found.options)
            .into_iter()
            .find(|it| it.volume == disk.volume);
        let request = Request::put(guest.path(&["resize"]))
            .param(
                "disk",
                held.with_context(|| format!("{guest} has let go of the disk"))?
                    .slot,
            )
            .param("size", format!("{}G", wanted["size"]))
            .maybe("digest", found.digest);
        Ok(self
            .pve
            .api
            .run(request.starts_task(), limit(wanted))
            .await?)
    }
}
