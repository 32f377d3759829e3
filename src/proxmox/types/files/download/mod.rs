//! `proxmox_download_file`

mod schema;
mod transfer;

use anyhow::{Context, Result};
use async_trait::async_trait;
use pve::api;
use serde::{Deserialize, Serialize};
use tfplugin::{Apply, Diagnostic, Diagnostics, Plan, Private, Refresh, Resource, Schema, Value};

use super::holders;
use super::volume::{as_stored_by_api, plan_id};
use crate::proxmox::Proxmox;
use crate::proxmox::storage::{Presence, Volume};
use transfer::Offer;
pub(super) use transfer::run_or_abort;

const SIZES: &str = "sizes";

pub struct Download;

/// A size at the URL is only ever compared with an earlier one, as the stored file may be unpacked.
#[derive(Default, Serialize, Deserialize)]
struct Sizes {
    /// On the storage, after the download.
    stored: u64,
    /// At the URL, at the time of the download.
    offered: Option<u64>,
    /// At the URL, at the last refresh.
    offered_now: Option<u64>,
}

/// Whether the arguments ask for other content. An imported file has none to compare with.
fn is_other_content(planned: &Value, prior: &Value) -> bool {
    let changed = |name: &str| planned[name] != prior[name];
    let is_newly_pinned =
        !planned["checksum"].is_empty() && (changed("checksum") || changed("checksum_algorithm"));
    match prior["url"].is_null() {
        true => is_newly_pinned && planned["decompression_algorithm"].is_null(),
        false => is_newly_pinned || changed("url") || changed("decompression_algorithm"),
    }
}

/// Why the same arguments no longer describe the stored file.
fn drift(planned: &Value, prior: &Value, private: &Private) -> Option<String> {
    let sizes: Sizes = private
        .get(SIZES)
        .filter(|_| planned["overwrite"] != false.into())?;
    if prior["size"] != sizes.stored.into() {
        return Some(format!(
            "{} has {} bytes, where it had {} after the download.",
            prior["id"], prior["size"], sizes.stored
        ));
    }
    let (then, now) = sizes
        .offered
        .zip(sizes.offered_now)
        .filter(|(then, now)| then != now)?;
    Some(format!(
        "The URL offers {now} bytes, where it offered {then} at the time of the download."
    ))
}

#[async_trait]
impl Resource<Proxmox> for Download {
    fn schema(&self) -> Schema {
        schema::schema()
    }

    fn validate(&self, config: &Value, diagnostics: &mut Diagnostics) {
        schema::validate(config, diagnostics);
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        if plan.destroys() {
            return holders::plan(pve, plan).await;
        }
        let has_new_url = plan.creates()
            || (plan.planned["url"] != plan.prior["url"] && !plan.prior["url"].is_null());
        let needs_name = has_new_url && plan.config["file_name"].is_null();
        let can_ask = has_new_url
            && ["url", "node_name", "verify"]
                .iter()
                .all(|name| plan.planned[*name].is_known());
        let offer = match pve.filter(|pve| can_ask && (needs_name || pve.checks_enabled())) {
            Some(pve) => Some(transfer::ask(pve, &plan.planned).await),
            None => None,
        };
        if let Some(Err(error)) = &offer
            && needs_name
            && !plan.creates()
        {
            let detail = format!(
                "{error}\n\nWithout the file's new name, the stored file would be removed first. Correct the URL; if it is right, and its server answers only downloads, set `file_name`."
            );
            let problem = Diagnostic::error("The new URL does not answer", detail).at("url");
            match pve {
                Some(pve) if error.is_forbidden() && pve.is_preview().await => {
                    let detail = "This login may not have a node look at a URL, so the file's new name is not known. \
                        If this plan is applied, the stored file is removed before the URL is tried. With `file_name` set, it is not.";
                    let summary = format!("The new URL of {} was not tried", plan.prior["id"]);
                    plan.diagnostics.warn("url", summary, detail);
                }
                _ => return Err(problem.into()),
            }
        }
        if needs_name {
            let offer = offer.as_ref().and_then(|offer| offer.as_ref().ok());
            plan.planned.set(
                "file_name",
                offer
                    .map(|offer| name_from(offer, &plan.planned))
                    .transpose()?
                    .map_or(Value::Unknown, Into::into),
            );
        }
        let content = plan.planned["content_type"].clone();
        plan_id(pve, plan, &content);
        holders::plan(pve, plan).await?;

        let changed = |name: &str| plan.planned[name] != plan.prior[name];
        if !changed("id") && !changed("node_name") && !is_other_content(&plan.planned, &plan.prior)
        {
            let Some(reason) = drift(&plan.planned, &plan.prior, &plan.private) else {
                return Ok(());
            };
            plan.diagnostics.warn(
                "overwrite",
                format!("{} is downloaded again by this change", plan.prior["id"]),
                format!("{reason} With `overwrite = false`, a stored file is kept."),
            );
        }
        plan.planned.set("size", Value::Unknown);
        if let Some(volume) = Volume::of(&plan.planned) {
            volume.check_name("file_name")?;
        }
        if let Some(pve) = pve {
            check(pve, plan, offer.and_then(Result::err)).await;
        }
        Ok(())
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let offer = transfer::ask(pve, &apply.planned).await;
        let mut wanted = apply.planned.clone();
        if wanted["file_name"].is_unknown() {
            let offer = offer.as_ref().map_err(|error| {
                let advice = match error.is_forbidden() {
                    true => "this login may not have a node look at a URL, so set `file_name`",
                    false => "the node could not reach a file at `url`",
                };
                anyhow::Error::from(error.clone()).context(advice)
            })?;
            wanted.set("file_name", name_from(offer, &wanted)?);
        }
        let volume = Volume::of(&wanted).context("the file has no name")?;
        volume.check_name("file_name")?;
        wanted.set("id", volume.to_string());

        let _turn = volume.turn(pve).await;
        let existed = volume.look_up(pve).await?.is_some();
        let fetched = fetch_new(pve, &volume, &wanted).await;
        let is_ours = match &fetched {
            Ok(()) => true,
            // A file that was there before, or that turned the download away, is somebody else's.
            Err(error) => {
                !existed && !error.is::<Diagnostic>() && volume.may_have_arrived(pve, error).await
            }
        };
        if is_ours {
            apply.state = wanted.clone();
        }
        fetched?;
        record(pve, &volume, wanted, offer.ok(), apply).await
    }

    async fn read(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        let size = match holders::presence(pve, refresh).await? {
            Presence::Stored { size } => size,
            Presence::Hidden => return Ok(Some(refresh.prior.clone())),
            Presence::Gone => return Ok(None),
        };
        let prior = &refresh.prior;
        let mut sizes = refresh.private.get(SIZES).unwrap_or_else(|| {
            let stored = prior["size"].as_int().map_or(size, i64::unsigned_abs);
            let is_as_offered =
                prior["decompression_algorithm"].is_null() && !prior["url"].is_null();
            Sizes {
                stored,
                offered: is_as_offered.then_some(stored),
                offered_now: None,
            }
        });
        sizes.offered_now = None;
        // A checksum pins the content: a new file at the URL could only fail it.
        if prior["overwrite"].is_true() && prior["checksum"].is_empty() && !prior["url"].is_null() {
            match transfer::ask(pve, prior).await {
                Ok(offer) => {
                    (sizes.offered, sizes.offered_now) = (sizes.offered.or(offer.size), offer.size)
                }
                Err(error) => {
                    let detail = format!(
                        "{error}\n\n{} stays as it is. Set `overwrite = false` to stop asking.",
                        prior["id"]
                    );
                    refresh.diagnostics.warn(
                        "url",
                        format!(
                            "Cannot tell whether the URL has a new file for {}",
                            prior["id"]
                        ),
                        detail,
                    );
                }
            }
        }
        refresh.private.set(SIZES, sizes);
        Ok(Some(prior.clone().with("size", size)))
    }

    async fn update(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let (planned, prior) = (apply.planned.clone(), &apply.prior);
        if planned["size"].is_known() {
            return Ok(());
        }
        let (before, volume) = (
            Volume::identified_in(prior)?,
            Volume::identified_in(&planned)?,
        );
        let offer = transfer::ask(pve, &planned).await;
        let moves = volume.is_apart_from(&before, pve).await?;
        let is_stale =
            is_other_content(&planned, prior) || drift(&planned, prior, &apply.private).is_some();
        let turn = volume.turn(pve).await;
        if moves {
            fetch_new(pve, &volume, &planned).await?;
        } else if is_stale && !has_checksum_already(pve, &volume, &planned).await? {
            let stays = "the node cannot reach the URL, so the stored file was left alone; `-replace` downloads regardless";
            offer.as_ref().map_err(Clone::clone).context(stays)?;
            transfer::replace(pve, &volume, &planned).await?;
        }
        apply.state = planned.clone();
        record(pve, &volume, planned, offer.ok(), apply).await?;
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
        Ok(Volume::parse(id)?.to_state())
    }
}

/// The server's name for the file, as it will be stored.
fn name_from(offer: &Offer, download: &Value) -> Result<String, Diagnostic> {
    let name = offer.name.rsplit(['/', '\\']).next().unwrap_or_default();
    let packed = format!(".{}", download["decompression_algorithm"]);
    match as_stored_by_api(name.strip_suffix(&packed).unwrap_or(name)) {
        name if name.is_empty() => Err(Diagnostic::error(
            "The file has no name",
            "The URL does not end in a name. Set `file_name`.",
        )
        .at("url")),
        name => Ok(name),
    }
}

async fn check(pve: &Proxmox, plan: &mut Plan, unreachable: Option<api::Error>) {
    // The name may be unknown for the very reason that a check will give.
    let name = plan.planned["file_name"].filled().unwrap_or("-");
    let Some(volume) = Volume::of(&plan.planned.clone().with("file_name", name)) else {
        return;
    };
    let mut needs = volume.needs(plan);
    let may = async |privilege| pve.cluster.may("/", privilege).await.unwrap_or(false);
    if pve.checks_enabled()
        && !(pve.api.is_root() || may("Sys.Audit").await && may("Sys.Modify").await)
    {
        let path = format!("/nodes/{}", volume.node);
        needs.privilege("url", path, "Sys.AccessNetwork");
    }
    if !plan.creates() && plan.planned["checksum"].is_empty() {
        needs.privilege("datastore_id", volume.acl_path(), "Datastore.Allocate");
    }
    pve.check(needs, &mut plan.diagnostics).await;
    // Some servers refuse HEAD and yet serve the file, so this is only a doubt.
    let file = plan.planned["id"].as_str().map(|id| format!(" of {id}"));
    if let Some(error) =
        unreachable.filter(|error| !error.is_forbidden() && !plan.diagnostics.has_errors())
    {
        plan.diagnostics.warn(
            "url",
            format!(
                "Node {} cannot reach the URL{}",
                volume.node,
                file.unwrap_or_default()
            ),
            error.to_string(),
        );
    }
}

/// Downloads to a place where this resource has no file yet.
async fn fetch_new(pve: &Proxmox, volume: &Volume, download: &Value) -> Result<()> {
    match transfer::fetch(pve, volume, download).await {
        Err(error)
            if transfer::is_occupied(&error) && download["overwrite_unmanaged"].is_true() =>
        {
            transfer::ask(pve, download).await.context(
                "the node cannot reach the URL, so the file that is there was left alone",
            )?;
            transfer::replace(pve, volume, download).await
        }
        Err(error) if transfer::is_occupied(&error) => Err(volume
            .occupied(
                "file_name",
                "To replace it, set `overwrite_unmanaged = true`.",
            )
            .into()),
        outcome => Ok(outcome?),
    }
}

/// Asks Proxmox, which spares the download when a mirror changes or a checksum is added.
async fn has_checksum_already(pve: &Proxmox, volume: &Volume, download: &Value) -> Result<bool> {
    if download["checksum"].is_empty() || !download["decompression_algorithm"].is_null() {
        return Ok(false);
    }
    match transfer::fetch(pve, volume, download).await {
        Err(error) if transfer::is_occupied(&error) => Ok(false),
        outcome => Ok(outcome.map(|()| true)?),
    }
}

async fn record(
    pve: &Proxmox,
    volume: &Volume,
    wanted: Value,
    offer: Option<Offer>,
    apply: &mut Apply,
) -> Result<()> {
    apply.private.remove(SIZES);
    let size = volume
        .await_listing(pve)
        .await?
        .with_context(|| format!("Proxmox does not list {volume} after its download"))?;
    volume.note(pve, Some(size));
    apply.private.set(
        SIZES,
        Sizes {
            stored: size,
            offered: offer.and_then(|offer| offer.size),
            offered_now: None,
        },
    );
    apply.state = wanted.with("size", size);
    Ok(())
}
