//! `proxmox_oci_image`

use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use pve::api::{self, Request};
use tfplugin::{Apply, Attr, Plan, Refresh, Resource, Schema, Value};

use super::holders;
use super::volume::{
    IMPORT_ID, NEEDS_TO_FETCH, as_stored_by_api, name_attribute, node_attribute, plan_id,
    storage_attribute,
};
use crate::proxmox::Proxmox;
use crate::proxmox::storage::{Presence, Volume};

const CONTENT: &str = "vztmpl";
/// The size on the storage after the pull.
const PULLED: &str = "pulled";

pub struct OciImage;

fn default_name(reference: &Value) -> Value {
    let name = |text: &str| {
        format!(
            "{}.tar",
            as_stored_by_api(text.rsplit('/').next().unwrap_or(text))
        )
    };
    reference
        .as_str()
        .map_or(Value::Unknown, |it| name(it).into())
}

async fn pull(pve: &Proxmox, volume: &Volume, image: &Value) -> api::Result<()> {
    let request = (volume.request(Request::post, &["oci-registry-pull"]))
        .param("reference", &image["reference"])
        .param(
            "filename",
            volume.name.strip_suffix(".tar").unwrap_or(&volume.name),
        );
    let timeout = Duration::from_secs(image["upload_timeout"].as_int().unwrap_or(0).unsigned_abs());
    super::download::run_or_abort(pve, request, timeout).await
}

/// Proxmox can neither overwrite nor rename, so the reference is first tried under another name.
async fn pull_over(pve: &Proxmox, volume: &Volume, image: &Value) -> Result<()> {
    let trial = volume.for_trial();
    pull(pve, &trial, image)
        .await
        .with_context(|| format!("{volume} was left alone"))?;
    trial.discard(pve).await?;
    volume.remove(pve).await?;
    Ok(pull(pve, volume, image).await?)
}

/// `is_ours` says that a file which is there may go.
async fn store(pve: &Proxmox, apply: &mut Apply, is_ours: bool) -> Result<()> {
    let (image, volume) = (
        apply.planned.clone(),
        Volume::identified_in(&apply.planned)?,
    );
    let _turn = volume.turn(pve).await;
    match volume.look_up(pve).await? {
        Some(_) if is_ours || image["overwrite_unmanaged"].is_true() => {
            pull_over(pve, &volume, &image).await?
        }
        Some(_) => {
            let or_else = "To replace it, set `overwrite_unmanaged = true`.";
            return Err(volume.occupied("file_name", or_else).into());
        }
        None => {
            let pulled = pull(pve, &volume, &image).await.map_err(Into::into);
            if let Err(error) = &pulled
                && volume.may_have_arrived(pve, error).await
            {
                apply.state = image.clone();
            }
            pulled?;
        }
    }
    apply.state = image.clone();
    let size = volume.await_listing(pve).await?;
    let size = size.with_context(|| format!("Proxmox does not list {volume} after its pull"))?;
    volume.note(pve, Some(size));
    apply.private.set(PULLED, size);
    apply.state = image.with("size", size);
    Ok(())
}

#[async_trait]
impl Resource<Proxmox> for OciImage {
    fn schema(&self) -> Schema {
        let flag = |name, default: bool, doc| Attr::bool(name, doc).computed().default(default);
        let attributes = vec![
            Attr::string(
                "id",
                "The volume id, for a container's `template_file_id`. It is known at plan.",
            )
            .read_only(),
            node_attribute(),
            storage_attribute(),
            Attr::string(
                "reference",
                "The image with its tag, such as `registry.example.com/library/alpine:3`.",
            )
            .required()
            .matching(
                r"([A-Za-z0-9.-]+(:\d+)?/)?[a-z0-9][a-z0-9._/-]*:\w[\w.-]{0,127}",
                "an image's name in lower case, then `:` and a tag",
            ),
            name_attribute("The file's name; else the image's own and its tag. Another name replaces the resource.")
                .computed()
                .matching(r".+\.tar", "a name that ends in `.tar`"),
            flag(
                "overwrite",
                true,
                "Whether it is pulled again when the stored file changes its size.",
            ),
            flag(
                "overwrite_unmanaged",
                false,
                "Whether it may take the place of a file that is there.",
            ),
            Attr::int("upload_timeout", "How many seconds the pull may take.")
                .computed()
                .default(600)
                .at_least(1),
            Attr::int("size", "The size on the storage, in bytes.").read_only(),
        ];
        let doc = "An OCI image that a node pulls from a registry, as a template for containers. From Proxmox VE 9.1.";
        Schema::new(doc, attributes)
            .import_id(IMPORT_ID)
            .identified_as("{node_name}/{datastore_id}:vztmpl/{file_name}")
            .needs(NEEDS_TO_FETCH)
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        if plan.destroys() {
            return holders::plan(pve, plan).await;
        }
        // An imported file has no reference to compare with.
        let is_other_image = plan.creates()
            || (!plan.prior["reference"].is_null()
                && plan.planned["reference"] != plan.prior["reference"]);
        if is_other_image && plan.config["file_name"].is_null() {
            plan.planned
                .set("file_name", default_name(&plan.planned["reference"]));
        }
        plan_id(pve, plan, &CONTENT.into());
        holders::plan(pve, plan).await?;
        let pulled = plan
            .private
            .get::<u64>(PULLED)
            .filter(|_| !plan.creates() && plan.planned["overwrite"].is_true());
        let has_drifted = pulled.is_some_and(|size| plan.prior["size"] != size.into());
        if has_drifted {
            let detail = "The stored file had changed its size. With `overwrite = false`, a stored file is kept.";
            plan.diagnostics.warn(
                "overwrite",
                format!("{} is pulled again by this change", plan.prior["id"]),
                detail,
            );
        }
        let moves = (["id", "node_name"].iter()).any(|it| plan.planned[*it] != plan.prior[*it]);
        if !(is_other_image || has_drifted || moves) {
            return Ok(());
        }
        plan.planned.set("size", Value::Unknown);
        let Some(volume) = Volume::holding(CONTENT, &plan.planned) else {
            return Ok(());
        };
        volume.check_name("file_name")?;
        if let Some(pve) = pve {
            let mut needs = volume.needs(plan);
            let path = format!("/nodes/{}", volume.node);
            needs.privilege("reference", path, "Sys.AccessNetwork");
            if !plan.creates() {
                needs.privilege("datastore_id", volume.acl_path(), "Datastore.Allocate");
            }
            pve.check(needs, &mut plan.diagnostics).await;
        }
        Ok(())
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        store(pve, apply, false).await
    }

    async fn read(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        let size = match holders::presence(pve, refresh).await? {
            Presence::Stored { size } => size,
            Presence::Hidden => return Ok(Some(refresh.prior.clone())),
            Presence::Gone => return Ok(None),
        };
        if refresh.private.get::<u64>(PULLED).is_none() {
            let stored = refresh.prior["size"]
                .as_int()
                .map_or(size, i64::unsigned_abs);
            refresh.private.set(PULLED, stored);
        }
        Ok(Some(refresh.prior.clone().with("size", size)))
    }

    async fn update(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        if apply.planned["size"].is_known() {
            return Ok(());
        }
        let before = Volume::identified_in(&apply.prior)?;
        let moves = Volume::identified_in(&apply.planned)?
            .is_apart_from(&before, pve)
            .await?;
        store(pve, apply, !moves).await?;
        match moves {
            true => holders::release(pve, apply).await,
            false => Ok(()),
        }
    }

    async fn delete(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        holders::release(pve, apply).await
    }

    async fn import(&self, _: &Proxmox, id: &str) -> Result<Value> {
        let volume = Volume::parse(id)?;
        anyhow::ensure!(
            volume.content == CONTENT,
            "an image is {CONTENT} content, not {}",
            volume.content
        );
        Ok(volume.place())
    }
}
