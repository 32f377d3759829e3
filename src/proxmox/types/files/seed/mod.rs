//! `proxmox_cloud_init_seed`: a NoCloud ISO image, which needs no SSH to reach the storage.

pub mod bootstrap;
mod iso;

use std::time::Duration;

use super::meter::Receipt;
use anyhow::Result;
use async_trait::async_trait;
use tfplugin::{Apply, Attr, Diagnostics, Plan, Refresh, Resource, Schema, Value};

use super::holders;
use super::source::{Source, sha256};
use super::upload::Upload;
use super::volume::{IMPORT_ID, name_attribute, node_attribute, plan_id, storage_attribute};
use crate::proxmox::Proxmox;
use crate::proxmox::storage::{Presence, Volume};

const NEEDS: &str = "`Datastore.AllocateTemplate` and `Datastore.Audit` on `/storage/<datastore_id>`, and `Datastore.Allocate` there to remove the file";

const DOCUMENTS: [(&str, &str); 4] = [
    ("user_data", "user-data"),
    ("meta_data", "meta-data"),
    ("network_config", "network-config"),
    ("vendor_data", "vendor-data"),
];
const MAX_DOCUMENT: usize = 16 << 20;
const TIMEOUT: Duration = Duration::from_secs(600);
const ELSE_RENAME: &str = "Otherwise choose another `file_name`.";

pub struct Seed;

fn document(name: &'static str, doc: &'static str) -> Attr {
    Attr::string(name, doc).validate(|text| match text.text().len() <= MAX_DOCUMENT {
        true => Ok(()),
        false => Err(format!("must be at most {} MiB", MAX_DOCUMENT >> 20)),
    })
}

fn warn_of_flaws(seed: &Value, diagnostics: &mut Diagnostics) {
    for name in ["user_data", "vendor_data"] {
        let text = seed.get(name).text().trim_start_matches('\u{feff}');
        diagnostics.extend(super::cloud_config::flaw(name, text).map(|it| it.at(name)));
    }
}

/// `None` while a document is unknown.
fn image(seed: &Value) -> Option<Vec<u8>> {
    if DOCUMENTS.iter().any(|(name, _)| seed[*name].is_unknown()) {
        return None;
    }
    // cloud-init ignores a document whose `#cloud-config` line starts with a byte order mark.
    let text = |name: &str| seed[name].text().trim_start_matches('\u{feff}');
    // cloud-init configures a machine once for each instance id, so new content needs a new one.
    let content = DOCUMENTS
        .map(|(name, _)| sha256(text(name).as_bytes()))
        .concat();
    let generated = format!("instance-id: seed-{:.16}\n", sha256(content.as_bytes()));
    let files = DOCUMENTS
        .into_iter()
        .filter_map(|(name, file)| match (name, text(name)) {
            ("meta_data", "") => Some((file, generated.as_bytes())),
            ("network_config" | "vendor_data", "") => None,
            (_, text) => Some((file, text.as_bytes())),
        });
    Some(iso::image("cidata", &files.collect::<Vec<_>>()))
}

async fn upload(
    pve: &Proxmox,
    volume: &Volume,
    image: Vec<u8>,
    diagnostics: &mut Diagnostics,
) -> Result<Receipt> {
    let source = Source::Memory(image.into());
    let upload = Upload {
        volume,
        source: &source,
        checksum: None,
        mode: None,
        sftp_only: false,
        timeout: TIMEOUT,
    };
    upload.send(pve, diagnostics).await
}

async fn write(pve: &Proxmox, volume: &Volume, apply: &mut Apply) -> Result<()> {
    let image = image(&apply.planned).unwrap_or_default();
    let receipt = upload(pve, volume, image, &mut apply.diagnostics).await?;
    apply.state = apply
        .planned
        .clone()
        .with("size", receipt.size)
        .with("sha256", receipt.sha256);
    Ok(())
}

#[async_trait]
impl Resource<Proxmox> for Seed {
    fn schema(&self) -> Schema {
        let attributes = vec![
            Attr::string(
                "id",
                "The volume id, for a VM's `cdrom.file_id`. It is known at plan.",
            )
            .read_only(),
            node_attribute(),
            storage_attribute(),
            name_attribute(
                "The image's name, ending in `.iso`. Another name replaces the resource.",
            )
            .required(),
            document(
                "user_data",
                "The user data, such as a `#cloud-config` document or a script.",
            ),
            document(
                "meta_data",
                "The meta data; else only an `instance-id` that changes with the other documents.",
            ),
            document(
                "network_config",
                "The network configuration, in version 1 or 2.",
            ),
            document("vendor_data", "The vendor data."),
            Attr::int("size", "The image's size in bytes.").read_only(),
            Attr::string(
                "sha256",
                "The image's SHA-256. The same documents always give the same image.",
            )
            .read_only(),
        ];
        Schema::new(
            "A cloud-init NoCloud image, uploaded through the API: custom cloud-init without SSH.",
            attributes,
        )
        .import_id(IMPORT_ID)
        .identified_as("{node_name}/{datastore_id}:iso/{file_name}")
        .needs(NEEDS)
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        if plan.destroys() {
            return holders::plan(pve, plan).await;
        }
        plan_id(pve, plan, &"iso".into());
        holders::plan(pve, plan).await?;
        let image = image(&plan.planned);
        plan.planned.set(
            "size",
            image
                .as_ref()
                .map_or(Value::Unknown, |image| (image.len() as u64).into()),
        );
        plan.planned.set(
            "sha256",
            image.map_or(Value::Unknown, |image| sha256(&image).into()),
        );
        let Some(volume) = Volume::holding("iso", &plan.planned).filter(|_| plan.writes()) else {
            return Ok(());
        };
        volume.check_name("file_name")?;
        warn_of_flaws(&plan.planned, &mut plan.diagnostics);
        if let Some(pve) = pve {
            pve.check(volume.needs(plan), &mut plan.diagnostics).await;
        }
        Ok(())
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let volume = Volume::identified_in(&apply.planned)?;
        let _turn = volume.turn(pve).await;
        volume.ensure_vacant(pve, "file_name", ELSE_RENAME).await?;
        let written = write(pve, &volume, apply).await;
        if let Err(error) = &written
            && volume.may_have_arrived(pve, error).await
        {
            apply.state = apply.planned.clone();
        }
        written
    }

    async fn read(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        Ok(match holders::presence(pve, refresh).await? {
            Presence::Stored { size } => Some(refresh.prior.clone().with("size", size)),
            Presence::Hidden => Some(refresh.prior.clone()),
            Presence::Gone => None,
        })
    }

    async fn update(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let (before, volume) = (
            Volume::identified_in(&apply.prior)?,
            Volume::identified_in(&apply.planned)?,
        );
        let moves = volume.is_apart_from(&before, pve).await?;
        if moves {
            volume.ensure_vacant(pve, "node_name", ELSE_RENAME).await?;
        }
        let turn = volume.turn(pve).await;
        // Should this fail, nobody knows which image is there, and the next plan must write again.
        apply.state.set("sha256", Value::Null);
        write(pve, &volume, apply).await?;
        drop(turn);
        if moves {
            holders::release(pve, apply).await
        } else {
            Ok(())
        }
    }

    async fn delete(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        holders::release(pve, apply).await
    }

    async fn import(&self, _: &Proxmox, id: &str) -> Result<Value> {
        let volume = Volume::parse(id)?;
        anyhow::ensure!(
            volume.content == "iso",
            "a seed is iso content, not {}",
            volume.content
        );
        Ok(volume.place())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A seed's hash is in users' states: other bytes would upload every seed again.
    #[test]
    fn the_image_of_given_documents_never_changes() {
        let hash = |seed: serde_json::Value| sha256(&image(&seed.into()).unwrap());
        let plain = hash(json!({"user_data": "#cloud-config\n"}));
        assert_eq!(
            plain,
            "72cad669050b4214ebe7ab4fa860956c1f5ee45e20483b1e9438d910835c5f04"
        );
        assert_eq!(
            plain,
            hash(json!({"user_data": "\u{feff}#cloud-config\n", "vendor_data": ""}))
        );
    }
}
