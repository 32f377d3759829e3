//! What the clients of Proxmox and of Consul both stand on.

mod opaque;
pub mod tls;

pub use opaque::Opaque;

pub const USER_AGENT: &str = concat!("terraform-provider-proxmox/", env!("CARGO_PKG_VERSION"));

/// The text of the innermost error, since reqwest's own does not say what went wrong.
pub fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
