//! Certificates from an ACME authority, such as Let's Encrypt.

mod account;
mod plugin;
mod sources;

use tfplugin::Provider;

use crate::proxmox::Proxmox;
use crate::proxmox::object::{Names, Object};

pub fn objects() -> Vec<Object> {
    vec![account::account(), plugin::dns()]
}

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    provider
        .data_source(&Names::Both("acme_account").all(), sources::Account)
        .data_source(&Names::Both("acme_plugin").all(), sources::Plugin)
        .data_source(&Names::Both("acme_plugins").all(), sources::plugins())
}
