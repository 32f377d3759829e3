//! The `consul` provider: a drop-in for the key, ACL and catalog types of hashicorp/consul.

mod provider_block;
mod resources;
#[cfg(test)]
mod scaling_tests;

use consul_api::Client;
use tfplugin::Provider;

use resources::*;

pub fn provider() -> Provider<Client> {
    Provider::new("consul", provider_block::Block)
        .resource(&["consul_keys"], keys::Keys)
        .resource(&["consul_key_prefix"], key_prefix::KeyPrefix)
        .resource(&["consul_secret_key"], secret_key::SecretKey)
        .resource(&["consul_acl_policy"], acl_policy::AclPolicy)
        .resource(&["consul_acl_role"], acl_role::AclRole)
        .resource(&["consul_acl_token"], acl_token::AclToken)
        .resource(
            &["consul_acl_role_policy_attachment"],
            acl_attachment::ROLE_POLICY,
        )
        .resource(
            &["consul_acl_token_policy_attachment"],
            acl_attachment::TOKEN_POLICY,
        )
        .resource(
            &["consul_acl_token_role_attachment"],
            acl_attachment::TOKEN_ROLE,
        )
        .list(&["consul_acl_policy"], lists::All::Acl("policies"))
        .list(&["consul_acl_role"], lists::All::Acl("roles"))
        .list(&["consul_acl_token"], lists::All::Acl("tokens"))
        .resource(&["consul_node"], node::CatalogNode)
        .resource(&["consul_service"], service::CatalogService)
        .list(&["consul_node"], lists::All::Nodes)
        .list(&["consul_service"], lists::All::Services)
        .data_source(&["consul_keys"], key_lookups::KeysLookup)
        .data_source(&["consul_key_prefix"], key_lookups::PrefixLookup)
        .data_source(&["consul_acl_policy"], acl_policy::PolicyLookup)
        .data_source(&["consul_acl_role"], acl_role::RoleLookup)
        .data_source(&["consul_acl_token"], acl_token::TokenLookup)
        .data_source(
            &["consul_acl_token_secret_id"],
            acl_token_secret::TokenSecret,
        )
        .data_source(&["consul_datacenters"], datacenters::Datacenters)
        .ephemeral(
            &["consul_acl_token_secret_id"],
            acl_token_secret::TokenSecret,
        )
}
