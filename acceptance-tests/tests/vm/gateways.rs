//! Replies that something between the provider and Proxmox wrote.

use pve_sandbox::{Fault, When};

use crate::*;

#[test]
fn a_gateways_page_for_a_create_that_went_through_leaves_no_orphan_and_no_twin() {
    let (pve, tf) = start();
    make_template(&pve, "local-lvm");
    pve.inject(When::request("POST", "*/qemu"), Fault::GatewayAfter(524));
    pve.inject(When::request("POST", "*/clone"), Fault::GatewayAfter(500));
    pve.inject(
        When::request("POST", "*/status/start").times(5),
        Fault::GatewayBefore(429),
    );
    pve.inject(When::request("PUT", "*/config"), Fault::NullReply);
    tf.config(vm("new", "") + &vm("copy", "clone { vm_id = 9000 }"))
        .apply();
    assert_eq!(pve.vmids(), [100, 101, 9000]);
    assert!(pve.is_running(100) && pve.is_running(101));
    let settings = format!("{:?}", [100, 101].map(|vmid| pve.guest_config(vmid)));
    assert!(!settings.contains("setting this guest up"), "{settings}");
}

#[test]
fn a_null_reply_proves_neither_that_something_is_gone_nor_that_it_was_destroyed() {
    let (pve, tf) = start();
    let pool = "resource \"proxmox_virtual_environment_pool\" \"it\" { pool_id = \"lab\" }\n";
    tf.config(vm("web", "started = false") + pool).apply_only();
    for path in ["*/config", "/cluster/*", "/pools*"] {
        pve.inject(When::request("GET", path).always(), Fault::NullReply);
    }
    let errors = tf.plan_fails();
    for address in [&address("web"), "proxmox_virtual_environment_pool.it"] {
        errors.about(address).says("no usable reply");
    }
    pve.clear_faults();
    pve.inject(When::request("DELETE", "*/qemu/100"), Fault::NullReply);
    tf.destroy();
    assert!(pve.vmids().is_empty());
}

#[test]
fn a_gateway_beside_dhcp_gets_a_warning() {
    let ip_config = |family: &str, address: &str, gateway: &str| {
        format!("ip_config {{\n{family} {{\naddress = {address:?}\ngateway = {gateway:?}\n}}\n}}\n")
    };
    let quiet = ip_config("ipv4", "dhcp", "") + &ip_config("ipv4", "192.0.2.5/24", "192.0.2.1");
    let machine = vm(
        "it",
        &format!(
            "initialization {{\n{quiet}{}}}",
            ip_config("ipv4", " dhcp", "192.0.2.1")
        ),
    );
    let container = vm(
        "it",
        &format!(
            "initialization {{\n{}}}",
            ip_config("ipv6", "auto", "fe80::1")
        ),
    );
    let warnings = Scenario::new()
        .config(machine + &container.replace("_vm", "_container"))
        .validate();
    assert_eq!(warnings.len(), 2, "{warnings}");
    warnings
        .saying("with `dhcp`")
        .at("gateway")
        .says("drops this whole `ip_config`");
    warnings.saying("with `auto`").says("The container");
}
