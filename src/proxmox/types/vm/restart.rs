//! What reaches a VM while it runs, and what waits for its restart.

use anyhow::Result;
use pve::api::{Fields, Options};

use super::blocks::hotplugs;
use super::{Job, requests};
use crate::proxmox::guest::work::{Step, Work};

pub fn precedes_shutdown(step: &Step, work: &Work, options: &Options) -> bool {
    let plugs = !work.allocations.is_empty()
        || !work.offline.is_empty()
        || hotplugs(options, "memory")
        || hotplugs(options, "cpu");
    match step {
        Step::Move { slot, .. } => slot != "tpmstate0",
        Step::Grow { .. } => true,
        Step::Configure { .. } | Step::Reorder(_) => !plugs && work.unplugged().is_empty(),
        _ => false,
    }
}

pub async fn left_pending(job: &Job<'_>, work: &Work) -> Result<Vec<String>> {
    let written = |key: &str| {
        work.steps.iter().any(|step| match step {
            Step::Configure { set, delete } => {
                set.get(key).is_some() || delete.iter().any(|name| name == key)
            }
            Step::Detach(slots) => slots.iter().any(|slot| slot == key),
            _ => false,
        })
    };
    let rows = requests::pending(job).await?;
    let keys = rows.iter().map(|row| row.text("key"));
    Ok(keys.filter(|key| written(key)).collect())
}
