//! The forms in which Proxmox writes names and values.

mod keyboards;
mod list;
mod property;
mod size;
mod volume;

pub use keyboards::KEYBOARDS;
pub use list::split_list;
pub use property::{PropertyString, Unwritable};
pub use size::Size;
pub use volume::VolumeId;
