//! `proxmox_vm_disk`: a disk that outlives the VMs that use it.
//!
//! Proxmox knows a volume only as a guest's. So each has a holder: a protected VM that never
//! runs, reserves the id in the volume's name, and lets it grow and move while nothing uses it.

mod holder;
mod plan;
mod removal;
mod take_over;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use pve::guest::{Guest, Kind};
use pve::ids::VolumeId;
use tfplugin::{Apply, Attr, Plan, Refresh, Resource, Schema, Value};

use super::blocks::BUSES;
use super::volumes::volume_of;
use crate::proxmox::Proxmox;
use crate::proxmox::guest::common::{flag, pool_id, seconds, text, vm_id};
use crate::proxmox::guest::roll::Call;
use holder::Holder;

const NEEDS: &str = "`Datastore.AllocateSpace` on `/storage/<datastore_id>`. For the VM that holds the disk it needs `VM.Allocate`, `VM.Audit`, `VM.Config.Disk`, `VM.Config.HWType`, `VM.Config.Memory` and `VM.Config.Options`, and `VM.Migrate` for another `node_name`";

/// In the private state: the `size` that was last applied, which tells an edit from drift.
const APPLIED_SIZE: &str = "size";

/// Likewise: the holder lacks its tag or its protection, as one that was made by hand does.
const UNLABELLED: &str = "unlabelled";

pub struct LastingDisk;

#[async_trait]
impl Resource<Proxmox> for LastingDisk {
    fn schema(&self) -> Schema {
        let source = vec![
            vm_id("The VM that owns the disk.").required(),
            Attr::string("interface", "The disk's slot there.")
                .required()
                .matching(BUSES, "a slot such as scsi1"),
        ];
        let attributes = vec![
            Attr::legacy_id("The holder's id, as text."),
            Attr::string("node_name", "The node. Changing it moves the disk; one on local storage must be detached for that.")
                .required()
                .matching("[A-Za-z0-9.-]+", "a node's name"),
            Attr::string("datastore_id", "The storage. Changing it moves the disk, which must be detached for that.")
                .required()
                .matching("[A-Za-z][A-Za-z0-9._-]*", "a storage's id"),
            Attr::int("size", "The size in GiB. It grows, also while it is attached, and never shrinks.").required().between(1, 1 << 30),
            Attr::string("file_format", "The image's format, where the storage offers a choice.").computed().one_of(&["qcow2", "raw", "vmdk"]),
            flag("protection", "Whether a plan that destroys or replaces it is refused."),
            text("name", "What the holder is called in Proxmox, after `disk-`.")
                .matching("[A-Za-z0-9]([A-Za-z0-9-]{0,50}[A-Za-z0-9])?", "made of letters, digits and `-`"),
            vm_id("The holder's id; a free one from 900000 on if omitted. It cannot change.").computed(),
            pool_id("The pool that the holder is put in, for a login that has its rights through one.").default(""),
            Attr::block("take_from", "Takes over a VM's disk, without a copy. A VM that runs is restarted for it. It counts only when this resource is made.", source),
            seconds("timeout", 1800, "Seconds to wait for each step."),
            Attr::string("path_in_datastore", "The volume's name, for the attribute of that name in a VM's `disk`.").read_only(),
            Attr::string("smbios_uuid", "The UUID by which the holder is told from another VM with its id.").read_only(),
        ];
        let doc = "A disk that stays when the VM that uses it is replaced or destroyed. A stopped VM, its holder, owns it. Destroying this deletes its data.";
        Schema::new(doc, attributes)
            .legacy()
            .import_id("`<datastore_id>:<path_in_datastore>` or `<vm_id>`")
            .with_identity(crate::proxmox::guest::identity())
            .needs(NEEDS)
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        let _call = Call::begin();
        plan::unplanned().remove(plan.prior["id"].text());
        match plan.destroys() {
            true => removal::plan(pve, plan).await,
            false => plan::plan(pve, plan).await,
        }
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        apply.private = Default::default();
        apply
            .private
            .set(APPLIED_SIZE, apply.config["size"].as_int());
        let holder = match apply.planned["take_from"].is_empty() {
            true => Holder::make(pve, apply).await?,
            false => take_over::take_over(pve, apply).await?,
        };
        apply.state = holder.describe(&apply.planned);
        removal::refill(pve, &apply.state).await;
        Ok(())
    }

    async fn read(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        let _call = Call::begin();
        let Some(holder) = Holder::find(pve, &refresh.prior).await? else {
            plan::unplanned().remove(refresh.prior["id"].text());
            return Ok(None);
        };
        if refresh.imported {
            holder.ensure_it_is_one()?;
            let (asked, held) = (
                &refresh.prior["path_in_datastore"],
                holder.describe(&refresh.prior),
            );
            ensure!(
                asked.is_null() || volume_of(&refresh.prior) == volume_of(&held),
                "its holder has {} instead",
                volume_of(&held)
            );
        }
        match holder.is_labelled() {
            true => drop(refresh.private.remove(UNLABELLED)),
            false => refresh.private.set(UNLABELLED, true),
        }
        let size = holder.size(&refresh.prior).await?;
        let pool = pve.read_pool_id(
            &holder.found.guest,
            &refresh.prior["pool_id"],
            &mut refresh.diagnostics,
        );
        let state = holder.describe(&refresh.prior).with("size", size);
        Ok(Some(state.with("pool_id", pool.await?)))
    }

    async fn update(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        apply.private.remove(plan::PREDECESSOR);
        apply.private.remove(UNLABELLED);
        let holder = Holder::find(pve, &apply.prior).await?;
        let mut holder = holder.context("the disk was deleted since the plan; plan again")?;
        let outcome = holder.change(&apply.prior, &apply.planned).await;
        apply.state = holder.describe(if outcome.is_ok() {
            &apply.planned
        } else {
            &apply.prior
        });
        apply
            .private
            .set(APPLIED_SIZE, apply.config["size"].as_int());
        outcome
    }

    async fn delete(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        removal::remove(pve, apply).await
    }

    async fn import(&self, _: &Proxmox, id: &str) -> Result<Value> {
        let volume = VolumeId::parse(id.trim());
        let owner = volume.owner().map(|it| it.to_string());
        let holder = Guest::parse(Kind::Qemu, owner.as_deref().unwrap_or(id))?;
        Ok(Value::object([
            ("id", holder.vmid.to_string().into()),
            ("node_name", holder.node.into()),
            ("datastore_id", volume.storage.into()),
            (
                "path_in_datastore",
                volume.storage.map(|_| volume.name).into(),
            ),
        ]))
    }

    fn upgrade(&self, _version: i64, state: Value) -> Result<Value> {
        let whole = self.schema().conform(&state);
        plan::unplanned().insert(whole["id"].to_string(), whole);
        Ok(state)
    }
}
