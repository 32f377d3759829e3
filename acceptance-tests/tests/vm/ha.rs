//! VMs whose power and node are HA's to change.

use std::time::Duration;

use acceptance_tests::Action;

use crate::*;

fn entry(name: &str, body: &str) -> String {
    format!(
        "resource \"proxmox_haresource\" \"{name}\" {{\nresource_id = \"vm:${{{}.vm_id}}\"\n{body}\n}}\n",
        address(name)
    )
}

fn let_ha_act(pve: &Sandbox) {
    assert!(pve.wait_for_tasks(Duration::from_secs(30)));
}

#[test]
fn a_restart_follows_the_vm_to_the_node_that_ha_starts_it_on() {
    let (pve, tf) = start();
    let on_pve3 = |name, body: &str| {
        vm(name, &format!("{body}\ncpu {{ cores = 2 }}")).replace("pve1", "pve3") + &entry(name, "")
    };
    tf.config(on_pve3("free", "vm_id = 101") + &on_pve3("held", "vm_id = 102\nmigrate = true"))
        .apply_only();
    let options = json!({"crs": "ha-rebalance-on-start=1"});
    pve.api("PUT", "/cluster/options", options).unwrap();

    let warnings = tf.edit("cores = 2", "cores = 3").apply().warnings;
    warnings.saying("HA started VM 101 on pve");
    assert_ne!(pve.node_of(101), "pve3");
    assert_eq!(pve.node_of(102), "pve3");
    for vmid in [101, 102] {
        assert_eq!((pve.is_running(vmid), pve.boots(vmid)), (true, 2));
    }
}

#[test]
fn a_start_that_ha_gives_up_on_fails_at_once_and_is_tried_again() {
    let (pve, tf) = start();
    tf.config(vm("web", "cpu { cores = 2 }")).apply_only();
    pve.api("POST", "/cluster/ha/resources", json!({"sid": "vm:100"}))
        .unwrap();
    tf.edit("cores = 2", "cores = 500")
        .apply_fails()
        .only()
        .says("ha-manager set vm:100 --state disabled");

    let disabled = json!({"state": "disabled"});
    pve.api("PUT", "/cluster/ha/resources/vm:100", disabled)
        .unwrap();
    tf.edit("cores = 500", "cores = 2").apply();
    assert!(pve.is_running(100));
}

#[test]
fn started_and_the_state_of_an_ha_entry_settle_on_the_one_that_was_applied_last() {
    let (pve, tf) = start();
    let config = [
        vm("new", "vm_id = 101\nstarted = false") + &entry("new", ""),
        vm("edited", "vm_id = 102\n# power") + &entry("edited", "state = \"started\""),
        vm("parked", "vm_id = 103") + &entry("parked", "# state"),
    ];
    tf.config(config.concat()).apply_only();
    let_ha_act(&pve);
    tf.assert_settled()
        .warnings
        .only()
        .says("VM 101 stays running under HA")
        .says("state = \"stopped\"");

    tf.edit("# power", "started = false")
        .edit("# state", "state = \"stopped\"")
        .apply_only()
        .does(&[
            (&address("edited"), Action::Update),
            ("proxmox_haresource.parked", Action::Update),
        ]);
    let_ha_act(&pve);
    let warnings = tf.assert_settled().warnings;
    warnings.saying("The HA entry of vm:102 stays stopped");
    warnings.saying("VM 103 stays stopped under HA");
    assert_eq!(
        [101, 102, 103].map(|vmid| pve.is_running(vmid)),
        [true, false, false]
    );

    tf.edit("vm_id = 102\nstarted = false", "vm_id = 102")
        .apply();
    assert!(pve.is_running(102));
}
