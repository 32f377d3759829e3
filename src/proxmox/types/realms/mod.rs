//! Realms: where users other than Proxmox's own log in.

mod ldap;
mod openid;
mod realm;
mod sync;

use tfplugin::Provider;

use crate::proxmox::Proxmox;
use crate::proxmox::object::{Names, Object};

pub fn objects() -> Vec<Object> {
    vec![ldap::ldap(), openid::openid()]
}

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    provider.resource(&Names::Both("realm_sync").all(), sync::RealmSync)
}
