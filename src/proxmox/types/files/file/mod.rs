//! `proxmox_virtual_environment_file`

mod record;
mod schema;

use anyhow::{Context, Result};
use async_trait::async_trait;
use tfplugin::{Apply, Diagnostic, Diagnostics, Plan, Private, Refresh, Resource, Schema, Value};

use super::cloud_config::{self, MAX_SNIPPET};
use super::holders;
use super::meter;
use super::source::{self, Source};
use super::volume::plan_id;
use crate::proxmox::Proxmox;
use crate::proxmox::storage::{Presence, Volume};
use record::Record;

/// The computed attributes that describe what was uploaded.
const FACTS: [&str; 3] = ["file_size", "file_modification_date", "file_tag"];

pub struct File;

#[async_trait]
impl Resource<Proxmox> for File {
    fn schema(&self) -> Schema {
        schema::schema()
    }

    fn validate(&self, config: &Value, diagnostics: &mut Diagnostics) {
        if let Err(error) = schema::source(config) {
            diagnostics.error("source_raw.0.resize", "Invalid resize", format!("{error}."));
        }
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        if plan.destroys() {
            return holders::plan(pve, plan).await;
        }
        plan_identity(pve, plan)?;
        holders::plan(pve, plan).await?;
        let uploads = plan.creates()
            || is_outdated(
                &plan.planned,
                &plan.prior,
                &plan.private,
                &mut plan.diagnostics,
            )
            .await?;
        // These make a plan out of a change that no argument shows. Any update has them, since a
        // source that changes before the apply is uploaded after all.
        if uploads || plan.writes() {
            FACTS
                .into_iter()
                .for_each(|name| plan.planned.set(name, Value::Unknown));
        }
        match Volume::of(&plan.planned) {
            Some(volume) if uploads => check(pve, &volume, plan).await,
            _ => Ok(()),
        }
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let volume = Volume::identified_in(&apply.planned)?;
        let _turn = volume.turn(pve).await;
        let existed = claim(pve, &volume, apply).await?;
        let written = write(pve, &volume, apply).await;
        // A file that was there before is not ours until we have written it.
        if let Err(error) = &written
            && !existed
            && volume.may_have_arrived(pve, error).await
        {
            apply.state = apply.planned.clone();
        }
        written
    }

    async fn read(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        let volume = Volume::identified_in(&refresh.prior)?;
        let mut state = refresh.prior.clone();
        let size = match holders::presence(pve, refresh).await? {
            Presence::Stored { size } => size,
            Presence::Hidden => return Ok(Some(state)),
            Presence::Gone => return Ok(None),
        };
        if refresh.imported && volume.content == "snippets" && size <= MAX_SNIPPET {
            state.set(
                "source_raw",
                Value::list(imported_text(pve, &volume, size).await),
            );
        }
        let mut record = match Record::load(&refresh.private) {
            Some(record) => record,
            None => {
                // bpg/proxmox turns this on in the state when the source is missing.
                if let Some(changed) = state.at_mut("source_file.0.changed") {
                    *changed = false.into();
                }
                Record::adopt(&state, size).await
            }
        };
        record.stored = record.stored.map(|_| size);
        record.save(&mut refresh.private);
        Ok(Some(
            state
                .with("file_name", volume.name)
                .with("content_type", volume.content),
        ))
    }

    async fn update(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        if !is_outdated(
            &apply.planned,
            &apply.prior,
            &apply.private,
            &mut Diagnostics::default(),
        )
        .await?
        {
            apply.state = FACTS
                .into_iter()
                .fold(apply.planned.clone(), |state, name| {
                    state.with(name, &apply.prior[name])
                });
            return Ok(());
        }
        let (before, volume) = (
            Volume::identified_in(&apply.prior)?,
            Volume::identified_in(&apply.planned)?,
        );
        let moves = volume.is_apart_from(&before, pve).await?;
        if moves {
            claim(pve, &volume, apply).await?;
        }
        let turn = volume.turn(pve).await;
        write(pve, &volume, apply).await?;
        drop(turn);
        // Last, since the old copy may be the only one.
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
        Ok(Volume::parse(id)?.to_state())
    }
}

fn plan_identity(pve: Option<&Proxmox>, plan: &mut Plan) -> Result<(), Diagnostic> {
    let name = schema::file_name(&plan.planned);
    let moves = ["node_name", "datastore_id", "content_type"]
        .iter()
        .any(|part| plan.planned[*part] != plan.prior[*part]);
    if name.is_null() && (plan.creates() || moves) {
        return Err(Diagnostic::error(
            "The file has no source",
            "Add a `source_file` or a `source_raw` block.",
        ));
    }
    if name.as_str() == Some("") {
        return Err(Diagnostic::error(
            "The file has no name",
            "`path` does not end in a name. Set `file_name`.",
        )
        .at("source_file.0.path"));
    }
    plan.planned
        .set("file_name", name.or(&plan.prior["file_name"]));
    if plan.creates() && plan.config["content_type"].is_empty() {
        let content = schema::inferred_content_type(&plan.planned);
        if content.is_null() {
            return Err(Diagnostic::error(
                "Missing content_type",
                format!(
                    "The ending of {name} does not tell what kind of file it is. Set `content_type`."
                ),
            ));
        }
        plan.planned.set("content_type", content);
    } else if plan.config["content_type"].is_empty() {
        let [before, now] = [&plan.prior, &plan.planned].map(schema::inferred_content_type);
        if (before.is_null() || before == plan.prior["content_type"])
            && plan.planned["file_name"] != plan.prior["file_name"]
            && now.filled().is_some()
        {
            plan.planned.set("content_type", now);
        }
    }
    let content = plan.planned["content_type"].clone();
    plan_id(pve, plan, &content);
    Ok(())
}

/// Whether the stored file must be written again. Plan and apply both ask.
async fn is_outdated(
    planned: &Value,
    prior: &Value,
    private: &Private,
    diagnostics: &mut Diagnostics,
) -> Result<bool> {
    let Some(source) = schema::source(planned)? else {
        return Ok(schema::source_block(planned).is_some());
    };
    let changed = |path: &str| planned.at(path) != prior.at(path);
    let is_forced =
        planned.at("source_file.0.changed").is_true() && changed("source_file.0.changed");
    if is_forced
        || changed("id")
        || changed("node_name")
        || planned["file_mode"].is_unknown()
        || schema::mode(planned) != schema::mode(prior)
    {
        return Ok(true);
    }
    let is_same_source = !changed("source_file.0.path")
        && !changed("source_raw.0.data")
        && !changed("source_raw.0.resize");
    // There is no record yet in another provider's state that has not been refreshed.
    let Some(record) = Record::load(private) else {
        return Ok(!is_same_source);
    };
    let differs = match record
        .differs_from(
            &source,
            schema::checksum(planned).as_deref(),
            is_same_source,
        )
        .await
    {
        Ok(differs) => differs,
        Err(_) if !is_same_source => true,
        // The source of an upload need not be on every machine that plans.
        Err(error) => {
            if matches!(source, Source::Remote { .. }) {
                diagnostics.warn(
                    "source_file.0.path",
                    format!(
                        "Cannot tell whether the source of {} has changed",
                        prior["id"]
                    ),
                    format!("{error:#}"),
                );
            }
            false
        }
    };
    if let (false, false, Some(stored)) = (differs, record.is_intact(), record.stored) {
        let detail = format!(
            "{} was found with {stored} bytes, where {} were uploaded. This change uploads it again.",
            prior["id"], record.size
        );
        let summary = format!("{} was changed outside Terraform", prior["id"]);
        diagnostics.warn("", summary, detail);
    }
    Ok(differs || !record.is_intact())
}

async fn flaw_of_snippet(name: &str, source: &Source) -> Option<Diagnostic> {
    let bytes = match source {
        Source::Memory(bytes) => bytes.clone(),
        Source::Local(path) => match source.label().await.ok()?.size? {
            ..=MAX_SNIPPET => tokio::fs::read(path).await.ok()?.into(),
            size => return cloud_config::too_large(name, size),
        },
        Source::Remote { .. } => return None,
    };
    let text = str::from_utf8(&bytes).ok();
    cloud_config::too_large(name, bytes.len() as u64).or_else(|| cloud_config::flaw(name, text?))
}

/// The checks at plan, for a plan that uploads.
async fn check(pve: Option<&Proxmox>, volume: &Volume, plan: &mut Plan) -> Result<()> {
    let block = schema::source_block(&plan.planned).unwrap_or_default();
    volume.check_name(&format!("{block}.0.file_name"))?;
    if volume.travels_by_api() && schema::mode(&plan.planned).is_some_and(|mode| mode != 0o644) {
        let detail = format!(
            "Proxmox stores {} content with mode 0644, and its API cannot change that. Remove `file_mode`.",
            volume.content
        );
        return Err(Diagnostic::error("file_mode is not supported here", detail)
            .at("file_mode")
            .into());
    }
    let source = schema::source(&plan.planned)?;
    if let (Some(source), "snippets") = (&source, volume.content.as_str()) {
        let flaw = flaw_of_snippet(&volume.name, source).await;
        plan.diagnostics.extend(flaw.map(|it| it.at(block)));
    }
    let Some(pve) = pve.filter(|pve| pve.checks_enabled()) else {
        return Ok(());
    };
    if let Some(source @ Source::Local(_)) = &source {
        let usable = match schema::checksum(&plan.planned) {
            Some(expected) => source
                .sha256()
                .await
                .and_then(|actual| Ok(meter::verify(&expected, &actual)?)),
            None => source.label().await.map(drop),
        };
        if let Err(error) = usable {
            let detail = format!(
                "{error:#}\n\nThe apply fails, unless another resource writes the file first."
            );
            plan.diagnostics.warn(
                "source_file.0.path",
                format!("The plan found the source of {volume} not ready"),
                detail,
            );
        }
    }
    pve.check(volume.needs(plan), &mut plan.diagnostics).await;
    if !volume.travels_by_api() && !plan.diagnostics.has_errors() {
        let source = source.unwrap_or(Source::Memory(bytes::Bytes::new()));
        let upload = schema::upload(&plan.planned, &plan.prior, volume, &source);
        match upload.destination(pve).await {
            Ok(destination) => {
                let access = pve.ssh.write_access(&volume.node, &destination);
                pve.check_ssh("datastore_id", access, &mut plan.diagnostics)
                    .await;
            }
            Err(error) if error.is::<Diagnostic>() => return Err(error),
            // A storage that cannot be seen yet has been reported as a doubt above.
            Err(_) => {}
        }
    }
    Ok(())
}

/// Whether a file is in the way, which is an error unless it may be overwritten.
async fn claim(pve: &Proxmox, volume: &Volume, apply: &mut Apply) -> Result<bool> {
    if apply.planned["overwrite"].is_true() {
        let exists = volume.known_size(pve).await?.is_some();
        if exists {
            let detail = format!(
                "Node {} already had {volume}. Set `overwrite = false` to make this an error.",
                volume.node
            );
            apply.diagnostics.warn(
                "",
                format!("Overwriting an existing file, {volume}"),
                detail,
            );
        }
        return Ok(exists);
    }
    volume
        .ensure_vacant(
            pve,
            "overwrite",
            "To replace its content, set `overwrite = true`.",
        )
        .await?;
    Ok(false)
}

async fn write(pve: &Proxmox, volume: &Volume, apply: &mut Apply) -> Result<()> {
    let source = schema::source(&apply.planned)?.context("the file has no source")?;
    // Should this fail, nobody knows which content is there, and the next plan must write again.
    let mut unsure = Record::load(&apply.private).unwrap_or_default();
    unsure.stored = None;
    unsure.save(&mut apply.private);
    let receipt = schema::upload(&apply.planned, &apply.prior, volume, &source)
        .send(pve, &mut apply.diagnostics)
        .await?;
    Record::of(&receipt).save(&mut apply.private);
    let facts = match source {
        Source::Memory(_) => Default::default(),
        _ => [
            receipt.size.into(),
            receipt
                .label
                .modified
                .and_then(source::rfc3339)
                .unwrap_or_default()
                .into(),
            receipt.sha256.into(),
        ],
    };
    apply.state = FACTS
        .into_iter()
        .zip::<[Value; 3]>(facts)
        .fold(apply.planned.clone(), |state, (name, fact)| {
            state.with(name, fact)
        });
    Ok(())
}

/// A `source_raw` block with the snippet's text, if SSH can read it.
async fn imported_text(pve: &Proxmox, volume: &Volume, size: u64) -> Option<Value> {
    let path = format!("{}/{}", volume.directory(pve).await.ok()?, volume.name);
    let text = pve
        .ssh
        .read_text(&volume.node, &path)
        .await
        .inspect_err(|error| tracing::warn!("{error}"))
        .ok()??;
    (text.len() as u64 == size).then(|| {
        Value::object([
            ("data", text.into()),
            ("file_name", (&volume.name).into()),
            ("resize", 0.into()),
        ])
    })
}
