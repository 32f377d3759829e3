//! Users, groups, roles, API tokens and the grants that join them.

mod account;
mod acl;
mod ephemeral_token;
mod fields;
mod grant;
mod password;
mod role;
mod sources;
mod supply;
mod token;

use tfplugin::Provider;

use crate::proxmox::Proxmox;
use crate::proxmox::object::succession::Dependent;
use crate::proxmox::object::{Names, Object};

pub fn objects() -> Vec<Object> {
    vec![
        account::user(),
        account::group(),
        role::role(),
        token::token(),
    ]
}

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    let provider = provider
        .resource(
            &Names::Both("acl").all(),
            Dependent::new(acl::Acl, acl::links),
        )
        .list(&Names::Both("acl").all(), acl::Acl)
        .ephemeral(&token::token().names.all(), ephemeral_token::EphemeralToken);
    sources::register(provider)
}
