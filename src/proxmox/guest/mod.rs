//! The one life cycle of VMs and containers.
//!
//! `plan`, `create` and `update` each read top to bottom, and ask a [`Driver`] for what differs by
//! kind. A driver decides on `work`, which the plan announces and a `job` runs.

pub mod announce;
pub mod awaited;
pub mod backup;
mod claim;
pub mod cloning;
pub mod common;
mod consent;
mod create;
mod destroy;
mod disruption;
mod doom;
mod driver;
mod forecast;
mod ha;
mod id_checks;
pub mod job;
pub mod listing;
mod loss;
mod migration;
pub mod needs;
mod placement;
mod plan;
mod primary;
mod prospects;
mod public_keys;
mod recorded;
pub mod relations;
mod removal;
mod replacement;
mod resource;
mod restore;
pub mod roll;
pub mod route;
pub mod settings;
mod sighting;
pub mod snapshots;
mod stranded;
mod succession;
mod telmate;
#[cfg(test)]
pub mod trial;
mod twins;
mod unclaimed;
mod unrestarted;
mod update;
mod vacancy;
mod vmid;
pub mod work;
mod writing;

use std::time::Duration;

use tfplugin::Value;

pub use claim::{Claim, Marker, Remains, own};
pub use destroy::{AGENTLESS_GRACE, Teardown};
pub use disruption::{AGENT_PATIENCE, has_agent};
pub use driver::{Driver, Wait};
pub use ha::plan_entry_state;
pub use plan::names_another;
pub use recorded::{Stored, find, identity};
pub use resource::GuestResource;
pub use sighting::Moment;
pub use twins::Likeness;
use vmid::Reservations;
pub use writing::rounded_disks;

/// Whether a state or a plan has the guest running. A template never runs, whatever its `started`.
fn is_started(object: &Value) -> bool {
    object["started"].is_true() && !object["template"].is_true()
}

/// A `timeout_*` attribute; `fallback` seconds where a state has none.
pub fn timeout(object: &Value, name: &str, fallback: u64) -> Duration {
    let seconds = object[name]
        .as_int()
        .and_then(|seconds| u64::try_from(seconds).ok())
        .filter(|seconds| *seconds > 0);
    Duration::from_secs(seconds.unwrap_or(fallback))
}
