//! A client for Proxmox VE. It knows nothing of Terraform.
//!
//! [`cluster`] uses [`api`], which uses [`ids`]. [`ssh`] stands alone.

pub mod api;
pub mod cluster;
pub mod ids;
pub mod ssh;
