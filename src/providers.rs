//! The providers that this executable holds. Serving, `install` and `docs` all read this table.

use std::path::Path;

use anyhow::Result;
use futures::future::LocalBoxFuture;
use tfplugin::plugin;
use tfplugin::reference::Manual;

use crate::{consul, proxmox, puppetca};

const LOGGED: &[&str] = &[env!("CARGO_CRATE_NAME"), "consul_api", "pve"];

pub struct Entry {
    pub name: &'static str,
    /// The provider that it stands in for, and the release of it that it matches.
    pub peer: (&'static str, &'static str),
    pub serve: fn() -> LocalBoxFuture<'static, Result<()>>,
    pub document: fn(&mut Manual),
}

pub static PROVIDERS: [Entry; 3] = [
    Entry {
        name: "proxmox",
        peer: ("bpg/proxmox", "0.111.1"),
        serve: || Box::pin(plugin::serve(proxmox::provider(), LOGGED)),
        document: |manual| manual.add(&proxmox::provider(), Path::new("docs")),
    },
    Entry {
        name: "consul",
        peer: ("hashicorp/consul", "2.23.0"),
        serve: || Box::pin(plugin::serve(consul::provider(), LOGGED)),
        // A registry shows one provider from `docs/`, so any other has a folder of its own.
        document: |manual| manual.add(&consul::provider(), Path::new("docs/consul")),
    },
    Entry {
        name: "puppetca",
        peer: ("camptocamp/puppetca", "2.0.0"),
        serve: || Box::pin(plugin::serve(puppetca::provider(), LOGGED)),
        document: |manual| manual.add(&puppetca::provider(), Path::new("docs/puppetca")),
    },
];

/// The provider that an executable of this name serves. A name that fits none means the first.
pub fn installed_as(executable: &Path) -> &'static Entry {
    let file = executable.file_name().unwrap_or_default().to_string_lossy();
    let is_meant = |entry: &&Entry| file.starts_with(&format!("terraform-provider-{}", entry.name));
    PROVIDERS.iter().find(is_meant).unwrap_or(&PROVIDERS[0])
}
