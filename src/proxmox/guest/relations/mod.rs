//! What a guest holds, what holds it, and what goes with it, for VMs and containers alike.
//!
//! Proxmox records only the owner of a volume, in its name. Who uses it has to be found by reading
//! every guest that could, so that is done only for a change that depends on the answer.

mod cloneability;
mod copying;
mod exclusion;
mod growth;
mod images;
mod judgement;
mod migration;
mod obstacles;
mod renaming;
mod sharing;
mod survey;
mod tenants;
mod users;

pub use cloneability::doubt_about_source;
pub use copying::obstacles_to_clone;
pub use exclusion::{HOLDER_IDS, HOLDER_TAG};
pub use judgement::judge;
pub use obstacles::Undertaking;
pub use renaming::Renamed;
pub use users::{Purpose, User};
