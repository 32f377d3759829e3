//! What the clients of Proxmox and of Consul both stand on.

mod opaque;
pub mod tls;

pub use opaque::Opaque;

pub const USER_AGENT: &str = concat!("terraform-provider-proxmox/", env!("CARGO_PKG_VERSION"));
