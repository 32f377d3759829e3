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

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    let tokens = &[
        "proxmox_user_token",
        "proxmox_virtual_environment_user_token",
    ];
    let provider = provider
        .resource(&["proxmox_virtual_environment_user"], account::user())
        .resource(&["proxmox_virtual_environment_group"], account::group())
        .resource(&["proxmox_virtual_environment_role"], role::role())
        .resource(
            &["proxmox_acl", "proxmox_virtual_environment_acl"],
            acl::Acl,
        )
        .resource(tokens, token::token())
        .ephemeral(tokens, ephemeral_token::EphemeralToken);
    sources::register(provider)
}
