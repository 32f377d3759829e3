//! The forms in which Proxmox writes names and values.

mod property;

pub use property::{PropertyString, Unwritable};
