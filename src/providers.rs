//! The providers that this executable holds. Serving and the subcommands read this table.

use std::path::Path;

use anyhow::Result;
use futures::future::LocalBoxFuture;
use tfplugin::plugin;
use tfplugin::reference::{Commentary, Manual};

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
        document: |manual| {
            let commentary = Commentary {
                on_resource: proxmox::commentary::on_resource,
                on_argument: proxmox::commentary::on_argument,
                ..beside(&PROVIDERS[0])
            };
            manual.add_with(&proxmox::provider(), Path::new("docs"), &commentary);
        },
    },
    Entry {
        name: "consul",
        peer: ("hashicorp/consul", "2.23.0"),
        serve: || Box::pin(plugin::serve(consul::provider(), LOGGED)),
        // A registry shows one provider from `docs/`, so any other has a folder of its own.
        document: |manual| {
            manual.add_with(
                &consul::provider(),
                Path::new("docs/consul"),
                &beside(&PROVIDERS[1]),
            )
        },
    },
    Entry {
        name: "puppetca",
        peer: ("camptocamp/puppetca", "2.0.0"),
        serve: || Box::pin(plugin::serve(puppetca::provider(), LOGGED)),
        document: |manual| {
            manual.add_with(
                &puppetca::provider(),
                Path::new("docs/puppetca"),
                &beside(&PROVIDERS[2]),
            )
        },
    },
];

fn beside(Entry { peer, .. }: &Entry) -> Commentary {
    Commentary {
        peer: format!("{} {}", peer.0, peer.1),
        ..Commentary::default()
    }
}

/// The provider that an executable of this name serves. A name that fits none means the first.
pub fn installed_as(executable: &Path) -> &'static Entry {
    let file = executable.file_name().unwrap_or_default().to_string_lossy();
    let is_meant = |entry: &&Entry| file.starts_with(&format!("terraform-provider-{}", entry.name));
    PROVIDERS.iter().find(is_meant).unwrap_or(&PROVIDERS[0])
}
