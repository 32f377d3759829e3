//! A guest's settings, between Terraform's objects and Proxmox's options. All pure.
//!
//! One rule runs through it: an attribute that the configuration sets is managed; one that it
//! stops setting is reset; one that it never set keeps whatever the guest has.

mod declare;
mod encode;
pub mod gateway;
mod inheritance;
mod merge;
mod observe;
mod record;
#[cfg(test)]
mod sample;
mod slots;

pub use declare::{Declare, Edit, LIVE, Setting, Slot};
pub use encode::{Change, Encoder};
pub use inheritance::{is_decided, passed_on};
pub use merge::{Origin, merge};
pub use observe::observe;
pub use record::Record;
pub use slots::changes_guest;
