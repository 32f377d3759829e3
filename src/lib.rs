//! One executable: a plugin when Terraform or OpenTofu starts it, else a command-line tool.

pub mod cli;
pub mod consul;
pub mod providers;
pub mod proxmox;
pub mod puppetca;
mod run;
