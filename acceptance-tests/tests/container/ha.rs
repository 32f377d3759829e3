//! Containers whose power and node are HA's to change.

use crate::*;

#[test]
fn ha_moves_and_restarts_a_container_and_a_failed_move_leaves_it_running() {
    let pve = cluster();
    let tf = Scenario::new().with_sandbox(&pve);
    let body = format!("{ETH0}migrate = true\nconsole {{ tty_count = 1 }}");
    tf.config(container(200, &body)).apply_only();
    pve.api("POST", "/cluster/ha/resources", json!({"sid": "ct:200"}))
        .unwrap();
    let sighting = || (pve.node_of(200), pve.is_running(200), pve.boots(200));

    // By HA alone, and with a change that is made while it is off.
    pve.set_fails_to_migrate(200, true);
    for (from, to, boots) in [("pve1", "pve2", 2), ("tty_count = 1", "tty_count = 2", 3)] {
        tf.edit(from, to)
            .apply_fails()
            .only()
            .says("HA could not move container 200 to pve2")
            .says("pvenode task log");
        assert_eq!(sighting(), ("pve1".into(), true, boots));
    }

    // The scheduler starts it on pve1 from now on.
    pve.set_fails_to_migrate(200, false);
    let options = json!({"crs": "ha-rebalance-on-start=1"});
    pve.api("PUT", "/cluster/options", options).unwrap();
    tf.apply();
    assert_eq!(sighting(), ("pve2".into(), true, 5));
    assert_eq!(option(&pve, 200, "tty"), "2");
    tf.edit("pve2", "pve3").apply();
    assert_eq!(sighting(), ("pve3".into(), true, 6));

    pve.api("PUT", "/storage/local-lvm", json!({"nodes": "pve3"}))
        .unwrap();
    tf.edit("pve3", "pve1").edit("local-lvm", "local-zfs");
    pve.clear_requests();
    tf.apply_fails().only().says("HA cannot move container 200");
    assert_eq!(writes(&pve), [""; 0]);
}

#[test]
fn a_failed_move_is_noticed_without_the_right_to_see_its_task() {
    let pve = cluster();
    let token = pve.account_without("blind", &["Sys.Audit"]).token;
    let tf = Scenario::new().with_proxmox(&pve.endpoint(), &token);
    tf.config(container(200, "migrate = true")).apply_only();
    pve.api("POST", "/cluster/ha/resources", json!({"sid": "ct:200"}))
        .unwrap();
    pve.set_fails_to_migrate(200, true);
    pve.set_task_duration_of("vzmigrate", std::time::Duration::from_secs(1));
    tf.edit("pve1", "pve2")
        .apply_fails()
        .only()
        .says("HA has not moved container 200");
    assert!(pve.is_running(200));
}
