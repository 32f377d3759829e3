//! A client for Proxmox VE. It knows nothing of Terraform.
//!
//! [`guest`] uses [`cluster`], which uses [`api`], which uses [`ids`]. [`ssh`] stands alone.

pub mod api;
pub mod cluster;
pub mod guest;
pub mod ids;
pub mod ssh;
