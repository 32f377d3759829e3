//! What VMs and containers share: settings, ids, pools and moves.

pub mod announce;
mod claim;
pub mod cloning;
pub mod common;
mod destroy;
pub mod job;
mod of_guest;
mod placement;
mod recorded;
mod removal;
pub mod rights;
pub mod settings;
mod sighting;
mod stranded;
mod vmid;

use std::time::Duration;

use tfplugin::Value;

pub use claim::{Claim, Marker, Remains, own};
pub use destroy::Teardown;
pub use of_guest::OfGuest;
pub use placement::{Placement, plan_node, plan_pool};
pub use recorded::{guest_in, replaced_by_stranger};
pub use sighting::{Moment, is_routable};
pub use vmid::{Reservations, announce_id};

/// A `timeout_*` attribute; `fallback` seconds where a state has none.
pub fn timeout(object: &Value, name: &str, fallback: u64) -> Duration {
    let seconds = object[name]
        .as_int()
        .and_then(|seconds| u64::try_from(seconds).ok())
        .filter(|seconds| *seconds > 0);
    Duration::from_secs(seconds.unwrap_or(fallback))
}
