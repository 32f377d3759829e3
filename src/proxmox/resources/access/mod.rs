//! Users, groups, roles, API tokens and the grants that join them.

mod account;
mod acl;
mod ephemeral_token;
mod fields;
mod grant;
mod password;
mod role;
mod sources;
mod token;

use crate::framework::{Plan, Provider};
use crate::proxmox::Proxmox;
use crate::proxmox::checks::Supply;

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

/// Notes that this change may give a later step the privileges that it lacks now. It comes after
/// the change's own checks, which it must not excuse.
fn supply_access(pve: &Proxmox, plan: &Plan) {
    if !plan.diagnostics.has_errors() {
        pve.supplies(Supply::Access);
    }
}
