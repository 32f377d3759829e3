//! The `proxmox` provider.
//!
//! Each folder imports only those after it: `types`, `guest`, `object`, `config`, `checks`,
//! `storage`, `context`.

pub mod checks;
pub(crate) mod commentary;
pub mod config;
mod context;
mod guest;
pub mod object;
pub mod storage;
mod types;

use tfplugin::Provider;

pub use context::Proxmox;
pub use guest::listing::GuestFilter;
pub use guest::rounded_disks;
pub use types::objects;

pub fn provider() -> Provider<Proxmox> {
    types::register(Provider {
        is_destroy: crate::run::is_destroy,
        ..Provider::new("proxmox", config::ProviderBlock)
    })
}
