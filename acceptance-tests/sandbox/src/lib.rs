//! A simulated Proxmox VE cluster, served over HTTPS on loopback.
//!
//! Start with [`Sandbox`]. Inside, a request goes `server` → `dispatch` → a handler from `router`.
//! Handlers are plain functions over the one [`cluster::Cluster`] value.

mod access;
mod cluster;
mod dispatch;
mod error;
mod faults;
mod guest;
mod options;
mod params;
mod property;
mod router;
mod sandbox;
mod schema;
mod server;
mod storage;
mod tasks;

pub use dispatch::Request;
pub use error::Error;
pub use faults::{Fault, When};
pub use options::{Options, Version};
pub use sandbox::{Account, Sandbox};
pub use storage::Volume;

fn routes() -> router::Routes {
    let mut routes = router::Routes::default();
    access::routes(&mut routes);
    routes
}
