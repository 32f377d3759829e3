//! The forms in which Proxmox writes names and values.

mod keyboards;
mod list;
mod property;

pub use keyboards::KEYBOARDS;
pub use list::split_list;
pub use property::{PropertyString, Unwritable};
