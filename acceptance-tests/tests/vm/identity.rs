use std::time::Duration;

use acceptance_tests::Action;
use pve_sandbox::{Fault, When};

use crate::*;

#[test]
fn a_vm_that_was_moved_is_found_and_managed_where_it_is() {
    let (pve, tf) = start();
    tf.config(vm(
        "ha",
        &format!(
            "vm_id = 103\nname = \"one\"\n{}",
            disk("scsi0", "datastore_id = \"shared\"")
        ),
    ));
    tf.apply_only();
    let data = pve.disk(103, "scsi0").unwrap().data;
    pve.api("POST", "/cluster/ha/resources", json!({"sid": "vm:103"}))
        .unwrap();
    pve.move_guest(103, "pve2");
    tf.assert_settled()
        .warnings
        .saying("stays on pve")
        .says("is on pve2");
    tf.edit("\"one\"", "\"two\"");
    tf.apply().does(&[(&address("ha"), Action::Update)]);
    assert_eq!(
        (pve.node_of(103), option(&pve, 103, "name")),
        ("pve2".into(), "two".into())
    );

    tf.edit("vm_id = 103", "vm_id = 103\nmigrate = true");
    tf.apply().does(&[(&address("ha"), Action::Update)]);
    assert_eq!(
        (pve.node_of(103), pve.disk(103, "scsi0").unwrap().data),
        ("pve1".into(), data)
    );
    pve.move_guest(103, "pve3");
    tf.destroy();
    assert!(pve.vmids().is_empty());
}

#[test]
fn a_new_node_replaces_a_vm_unless_it_may_migrate_with_its_disks() {
    let (pve, tf) = start();
    tf.config(vm(
        "local",
        &format!(
            "vm_id = 103\ninitialization {{}}\n{}",
            disk("scsi0", "datastore_id = \"local-lvm\"")
        ),
    ));
    tf.apply_only();
    let data = pve.disk(103, "scsi0").unwrap().data;
    tf.edit("pve1", "pve2");
    tf.plan()
        .does(&[(&address("local"), Action::Replace)])
        .warnings
        .saying("migrate = true");
    tf.edit("vm_id = 103", "vm_id = 103\nmigrate = true")
        .edit("local-lvm", "local-zfs");
    tf.apply().does(&[(&address("local"), Action::Update)]);
    let moved = pve.disk(103, "scsi0").unwrap();
    assert_eq!(
        (moved.node.as_deref(), moved.data, pve.boots(103)),
        (Some("pve2"), data, 1)
    );
    assert!(moved.volid.starts_with("local-zfs:"));
    tf.destroy();
}

#[test]
fn only_a_free_id_proves_a_vm_gone_and_a_stranger_is_never_touched() {
    let (pve, tf) = start();
    tf.config(vm("web", "vm_id = 105\nname = \"web\"\nstarted = false").replace("pve1", "pve2"));
    tf.apply_only();
    let guest = |method, path: &str, params| {
        pve.api(method, &format!("/nodes/pve2/qemu{path}"), params)
            .unwrap()
    };

    pve.set_online("pve2", false);
    tf.plan_fails().only().says("595").says("still exists");
    pve.set_online("pve2", true);
    tf.env(
        "PROXMOX_VE_API_TOKEN",
        pve.account_without("blind", &["VM.Audit"]).token,
    );
    tf.plan_fails().only().says("-privs \"VM.Audit\" -append");
    tf.env("PROXMOX_VE_API_TOKEN", pve.token());

    guest("DELETE", "/105", Value::Null);
    pve.set_quorum(false);
    tf.plan_fails().only().says("no quorum");
    pve.set_quorum(true);
    tf.plan().does(&[(&address("web"), Action::Create)]);

    guest(
        "POST",
        "",
        json!({"vmid": 105, "name": "payroll", "scsi0": "local-lvm:4"}),
    );
    pve.clear_requests();
    tf.plan_fails()
        .only()
        .says("payroll")
        .says("terraform state rm")
        .says("terraform import <address> pve2/105");
    tf.destroy_fails().only().says("different guest");
    tf.run(&["destroy", "-auto-approve", "-refresh=false"])
        .fails();
    tf.forget_all();
    tf.apply_fails().only().at("vm_id").says("was not touched");
    assert_eq!((writes(&pve), tf.addresses()), (vec![], vec![]));
}

#[test]
fn the_loser_of_a_race_for_an_id_does_not_adopt_the_winners_vm() {
    let (pve, tf) = start();
    make_template(&pve, "local-lvm");
    tf.config(vm("loser", "vm_id = 140\nclone { vm_id = 9000 }"));
    pve.inject(When::request("POST", "*/clone"), Fault::Hang);
    let apply = tf.spawn_apply();
    assert!(pve.wait_for_fault(Duration::from_secs(60)));
    by_hand(&pve, "POST", "", json!({"vmid": 140, "name": "winner"}));
    // Resets the hanging request, so that the provider cannot know what became of it.
    pve.clear_faults();
    apply.wait().fails();
    assert_eq!(
        (option(&pve, 140, "name"), tf.addresses()),
        ("winner".into(), vec![])
    );
}

#[test]
fn a_vm_that_moves_just_before_its_stop_is_destroyed_where_it_went() {
    let (pve, tf) = start();
    tf.config(vm("moved", "stop_on_destroy = true"));
    tf.apply_only();
    tf.config("");
    pve.inject(When::request("POST", "*/status/stop"), Fault::Pause);
    let apply = tf.spawn_apply();
    assert!(pve.wait_for_fault(Duration::from_secs(60)));
    pve.move_guest(100, "pve2");
    pve.clear_faults();
    apply.wait().succeeds();
    assert!(pve.vmids().is_empty());
}

#[test]
fn a_create_that_fails_half_way_stays_in_the_state() {
    let (pve, tf) = start();
    tf.config(vm("half", &disk("scsi0", "")));
    pve.inject(When::request("POST", "*/qemu"), Fault::ResetAfter);
    pve.inject(When::request("POST", "*/status/start"), Fault::FailedTask);
    tf.apply_fails()
        .only()
        .says("Its log ends")
        .says("TASK ERROR");
    assert!(tf.is_tainted(&address("half")) && pve.vmids() == [100]);
    tf.apply().does(&[(&address("half"), Action::Replace)]);
    assert_eq!((pve.vmids().len(), pve.volumes().len()), (1, 1));
    tf.destroy();
}

#[test]
fn a_protected_vm_is_neither_stopped_nor_destroyed() {
    let (pve, tf) = start();
    tf.config(vm(
        "kept",
        &format!("protection = true\n{}", disk("scsi1", "")),
    ));
    tf.apply_only();
    tf.destroy_fails().only().says("protection = false");
    assert!(pve.is_running(100));
    tf.config(vm("kept", "protection = true"));
    tf.plan_fails().only().at("protection");
    tf.config(vm("kept", ""));
    tf.apply();
    assert!(pve.disk(100, "unused0").is_some());
    tf.destroy();
}

#[test]
fn a_volume_that_the_plan_did_not_name_stops_the_destroy() {
    let (pve, tf) = start();
    tf.config(vm("web", "")).apply_only();
    by_hand(&pve, "POST", "/100/config", json!({"scsi3": "local-lvm:1"}));
    let refused = tf
        .run(&["destroy", "-auto-approve", "-json", "-refresh=false"])
        .fails();
    refused
        .errors()
        .only()
        .says("has gained local-lvm:vm-100-disk-0");
    assert!(pve.is_running(100));
    tf.destroy();
}

#[test]
fn a_clone_onto_a_taken_id_touches_nothing() {
    let (pve, tf) = start();
    make_template(&pve, "local-lvm");
    by_hand(&pve, "POST", "", json!({"vmid": 100, "name": "theirs"}));
    let before = pve.guest_config(100);
    tf.config(vm("copy", "vm_id = 100\nclone { vm_id = 9000 }"));
    tf.apply_fails().only().at("vm_id").says("was not touched");
    assert_eq!((pve.guest_config(100), tf.addresses()), (before, vec![]));
}
