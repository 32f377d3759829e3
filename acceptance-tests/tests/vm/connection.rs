use std::time::Duration;

use acceptance_tests::Running;

use crate::*;

#[test]
fn a_private_authority_or_a_pinned_certificate_makes_insecure_needless() {
    let (pve, tf) = start();
    tf.unset_env("PROXMOX_VE_INSECURE");
    let with = |trust: String| {
        tf.config(format!("provider \"proxmox\" {{\n{trust}\n}}\n") + &vm("web", "started = false"))
    };
    tf.write(
        "ca.pem",
        format!("\u{feff}{}", pve.ca_pem().replace('\n', "\r\n")),
    );
    with("ca_certificate = \"ca.pem\"".into()).apply();
    with(format!(
        "tls_fingerprint = \"{}\"",
        pve.fingerprint_of("pve2")
    ));
    tf.plan_fails()
        .only()
        .says("Untrusted certificate")
        .says(&pve.fingerprint());
    with(format!(
        "tls_fingerprint = \" {} \"",
        pve.fingerprint().to_lowercase()
    ))
    .destroy();
    assert!(pve.vmids().is_empty());
}

#[test]
fn another_node_takes_over_when_the_endpoint_is_down() {
    let (pve, tf) = start();
    tf.env("PROXMOX_VE_FALLBACK_ENDPOINTS", pve.endpoint_of("pve2"));
    pve.set_online("pve1", false);
    tf.config(vm("web", "").replace("pve1", "pve3")).apply();
    assert_eq!(pve.node_of(100), "pve3");
    tf.destroy();
}

#[test]
fn ctrl_c_or_sigterm_ends_a_long_clone_and_leaves_no_guest_behind() {
    let (pve, tf) = start();
    make_template(&pve, "local-lvm");
    pve.set_task_duration_of("qmclone", Duration::from_secs(600));
    tf.config(vm("copy", "clone { vm_id = 9000 }"));
    for end in [Running::interrupt, Running::terminate] {
        let apply = tf.spawn_apply();
        acceptance_tests::wait_until("the clone has begun", || pve.vmids().len() == 2);
        end(&apply);
        apply.wait().fails();
        assert_eq!((pve.vmids(), tf.addresses()), (vec![9000], vec![]));
    }
}
