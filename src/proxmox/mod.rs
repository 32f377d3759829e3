//! The `proxmox` provider.

pub mod binding;
pub mod checks;
pub mod config;
pub mod guest;
pub mod resources;
mod run;
pub mod text;

use client_base::Opaque;
use pve::{api, cluster, ssh};
use tfplugin::Provider;

/// A configured provider: what every type works with.
pub struct Proxmox {
    pub api: api::Client,
    pub cluster: Opaque<cluster::Cluster>,
    pub ssh: Opaque<ssh::Client>,
    files: Opaque<resources::files::Ledger>,
    /// The lists of IP sets and of security groups, which alone hold their comments.
    firewall_indexes: Opaque<cluster::Memo<serde_json::Value>>,
    reservations: guest::Reservations,
    templates: Opaque<guest::cloning::Templates>,
    pub plan_checks: bool,
    /// The range from which new guests draw their id; without it they take the next free one.
    pub random_vm_ids: Option<std::ops::RangeInclusive<u32>>,
}

pub fn provider() -> Provider<Proxmox> {
    resources::register(Provider {
        is_destroy: crate::proxmox::run::is_destroy,
        ..Provider::new("proxmox", config::ProviderBlock)
    })
}
