//! Several resources may hold one file, as when each node downloads an image to shared storage.
//! The file goes with the last of them.
//!
//! Proxmox keeps no record of that, so each resource notes at plan whether it keeps its file. A
//! saved plan is applied by a run that has no such notes, so the one that lets go also puts what it
//! learnt in its private state.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tfplugin::{Apply, Plan, Private, Refresh};

use crate::proxmox::Proxmox;
use crate::proxmox::storage::{Presence, Volume};
use crate::run::{self, notes};

/// Private key of a random name, since a resource is not told its address.
const HOLDER: &str = "holder";
/// Private key of the id of a file that another resource keeps.
const KEPT: &str = "kept_by_another";

/// Terraform starts to plan independent resources within this time of each other.
const GATHERING: Duration = Duration::from_secs(1);
/// A refresh may have a node ask a slow server.
const REFRESH_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Hold {
    holder: String,
    endpoint: String,
    node: String,
    file: String,
}

#[derive(PartialEq, Serialize, Deserialize)]
enum Note {
    /// Its plan will follow.
    Refreshes(Hold),
    Keeps(Hold),
    /// Outweighs `Keeps`: Terraform plans an update before a replacement or a destroy.
    LetsGo(Hold),
    /// The saved plan has it removed, as no keeper was known.
    Removes(Hold),
    /// There is a `Removes` for this id. Spares every other keeper the reading of all notes.
    IsRemoved(String),
    /// A new resource, which has no name yet, will write it.
    Writes(Hold),
}

impl Hold {
    fn of(pve: &Proxmox, volume: &Volume, private: &Private) -> Self {
        let endpoint = pve.api.endpoints().first();
        Self {
            holder: private.get(HOLDER).unwrap_or_default(),
            endpoint: endpoint.map(ToString::to_string).unwrap_or_default(),
            node: volume.node.clone(),
            file: volume.to_string(),
        }
    }

    fn nameless(&self) -> Self {
        let holder = String::new();
        Self {
            holder,
            ..self.clone()
        }
    }

    /// The other holds on a file of this id that `pick` finds in the notes, and that are not let go.
    fn others(&self, pick: fn(&Note) -> Option<&Hold>) -> Vec<Self> {
        let notes = notes::all::<Note>();
        let holds = notes.iter().filter_map(pick);
        holds
            .filter(|it| it.file == self.file && *it != self)
            .filter(|it| !notes.contains(&Note::LetsGo((*it).clone())))
            .cloned()
            .collect()
    }

    fn keepers(&self) -> Vec<Self> {
        self.others(|note| match note {
            Note::Keeps(hold) => Some(hold),
            _ => None,
        })
    }

    fn awaits_a_plan(&self) -> bool {
        let refreshed = self.others(|note| match note {
            Note::Refreshes(hold) => Some(hold),
            _ => None,
        });
        let keepers = self.keepers();
        refreshed.iter().any(|it| !keepers.contains(it))
    }

    /// Whether one of `others` is on this very file, and not one of its id on another disk.
    async fn is_among(&self, others: &[Self], pve: &Proxmox, volume: &Volume) -> Result<bool> {
        for other in others {
            let is_same = match other.node == self.node {
                true => other.endpoint == self.endpoint,
                // Another alias may reach this cluster through another node.
                false => {
                    volume.is_shared(pve).await?
                        && (pve.cluster.nodes().await?.iter()).any(|it| it.name == other.node)
                }
            };
            if is_same {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Begins a refresh.
pub async fn presence(pve: &Proxmox, refresh: &mut Refresh) -> Result<Presence> {
    let volume = Volume::identified_in(&refresh.prior)?;
    if refresh.private.get::<String>(HOLDER).is_none() {
        let name = format!("{:016x}", rand::random::<u64>());
        refresh.private.set(HOLDER, name);
    }
    let hold = Hold::of(pve, &volume, &refresh.private);
    notes::leave(&Note::Refreshes(hold.clone()));
    let presence = volume.presence(pve, refresh).await;
    if matches!(presence, Err(_) | Ok(Presence::Gone)) {
        notes::leave(&Note::LetsGo(hold));
    }
    presence
}

/// Call once the plan has its id, and for a destroy.
pub async fn plan(pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
    let state = plan.prior.or(&plan.planned);
    let (Some(pve), Ok(volume)) = (pve, Volume::identified_in(state)) else {
        return Ok(());
    };
    let hold = Hold::of(pve, &volume, &plan.private);
    if plan.creates() {
        notes::leave(&Note::Writes(hold.nameless()));
        return Ok(());
    }
    plan.private.remove(KEPT);
    let stays = |name: &str| plan.planned[name] == plan.prior[name];
    if stays("id") && (stays("node_name") || volume.is_shared(pve).await.unwrap_or(false)) {
        keep(pve, &volume, hold, plan).await
    } else {
        let_go(pve, &volume, hold, plan).await
    }
}

async fn keep(pve: &Proxmox, volume: &Volume, hold: Hold, plan: &mut Plan) -> Result<()> {
    if run::is_destroy() {
        return Ok(());
    }
    notes::leave(&Note::Keeps(hold.clone()));
    if !notes::has(&Note::IsRemoved(hold.file.clone())) {
        return Ok(());
    }
    let removers = notes::all::<Note>().into_iter().filter_map(|it| match it {
        Note::Removes(other) if other.file == hold.file => Some(other),
        _ => None,
    });
    if hold
        .is_among(&Vec::from_iter(removers), pve, volume)
        .await?
    {
        let detail = "Another resource lets go of this file, and was planned before this one was known to keep it. \
            Apply without a saved plan, and the file stays.";
        let summary = format!("This plan, if saved, removes {volume}");
        plan.diagnostics.warn("", summary, detail);
    }
    Ok(())
}

async fn let_go(pve: &Proxmox, volume: &Volume, hold: Hold, plan: &mut Plan) -> Result<()> {
    notes::leave(&Note::LetsGo(hold.clone()));
    if !run::is_plan() || run::is_destroy() {
        return Ok(());
    }
    // However many files go, the plan waits once.
    static FIRST: OnceLock<Instant> = OnceLock::new();
    let first = FIRST.get_or_init(Instant::now);
    let look = async |_| {
        !hold.keepers().is_empty() || (first.elapsed() > GATHERING && !hold.awaits_a_plan())
    };
    let waited = pve.api.wait_until(REFRESH_PATIENCE, look, |it| *it).await;
    waited.unless_interrupted()?;
    if hold.is_among(&hold.keepers(), pve, volume).await? {
        plan.private.set(KEPT, &hold.file);
    } else {
        notes::leave(&Note::Removes(hold.clone()));
        notes::leave(&Note::IsRemoved(hold.file));
    }
    Ok(())
}

/// Removes the file of the prior state, unless another resource keeps it.
pub async fn release(pve: &Proxmox, apply: &mut Apply) -> Result<()> {
    let volume = Volume::identified_in(&apply.prior)?;
    let hold = Hold::of(pve, &volume, &apply.private);
    notes::leave(&Note::LetsGo(hold.clone()));
    // Its successor, after `-replace` or a taint, expects the place to be free.
    let is_made_anew = notes::has(&Note::Writes(hold.nameless()));
    let is_kept = apply.private.get(KEPT) == Some(hold.file.clone())
        || (!is_made_anew && hold.is_among(&hold.keepers(), pve, &volume).await?);
    if !is_kept {
        return volume.destroy(pve).await;
    }
    let detail = "Another resource has the same file. It is removed with the last of them.";
    apply
        .diagnostics
        .warn("", format!("{volume} stays"), detail);
    Ok(())
}
