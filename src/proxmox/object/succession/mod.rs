//! What Proxmox deletes along with a parent comes back with the parent that replaces it.
//!
//! Terraform does not know of these deletions, and nothing in a child's configuration need change.
//! Two means cover each other's gaps. A child that is a resource plans to be written again
//! ([`Dependent`]), under its own alias's rights. And the parent lists its children before it goes
//! and puts them back, whoever made them. What neither can do is named in a warning.

mod dependent;
mod firewall;
mod inventory;
mod ledger;
mod link;
mod restoration;

pub use dependent::Dependent;
pub use inventory::Heirloom;
pub use link::{Link, Parent, vmid_in};
pub(crate) use restoration::grant_request;

/// In the private state of a create's plan. Terraform hands that to the destroy, if there is one,
/// which so learns that it is half of a replacement, and of what.
pub const HEIR: &str = "heir";
