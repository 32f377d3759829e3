//! A simulated Proxmox VE cluster, served over HTTPS on loopback.
//!
//! Start with [`Sandbox`]. Inside, a request goes `server` → `dispatch` → a handler from `router`.
//! Handlers are plain functions over the one [`cluster::Cluster`] value.

mod access;
mod acme;
mod acme_plugins;
mod advice;
mod backup;
mod ceph;
mod checkpoint;
mod cluster;
mod datacenter;
mod dispatch;
mod error;
mod faults;
mod firewall;
mod guest;
mod ha;
mod jobs;
mod lxc;
mod mappings;
mod metrics;
mod node;
mod options;
mod overview;
mod params;
mod pools;
mod property;
mod qemu;
mod realms;
mod router;
mod sandbox;
mod schema;
mod sdn;
mod section;
mod server;
mod storage;
mod tasks;

pub use backup::Archive;
pub use checkpoint::Checkpoint;
pub use dispatch::Request;
pub use error::Error;
pub use faults::{Fault, When};
pub use guest::{Agent, files::GuestFile};
pub use options::{Options, Version};
pub use sandbox::{Account, Sandbox};
pub use storage::{Volume, qcow2_image};

fn routes() -> router::Routes {
    let mut routes = router::Routes::default();
    access::routes(&mut routes);
    acme::routes(&mut routes);
    acme_plugins::TABLE.mount(&mut routes);
    backup::routes(&mut routes);
    ceph::routes(&mut routes);
    datacenter::routes(&mut routes);
    firewall::routes(&mut routes);
    ha::routes(&mut routes);
    jobs::routes(&mut routes);
    mappings::routes(&mut routes);
    lxc::routes(&mut routes);
    metrics::TABLE.mount_with_create_in_place(&mut routes);
    node::routes(&mut routes);
    overview::routes(&mut routes);
    pools::routes(&mut routes);
    qemu::routes(&mut routes);
    realms::routes(&mut routes);
    sdn::routes(&mut routes);
    storage::routes(&mut routes);
    tasks::routes(&mut routes);
    routes
}
