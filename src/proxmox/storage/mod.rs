//! The files on the storages, as the checks and the file types both see them.

mod store;
mod volume;

pub use store::{Ledger, Presence};
pub use volume::Volume;
