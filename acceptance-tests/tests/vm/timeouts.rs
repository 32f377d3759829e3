//! Each `timeout_*`, on a VM of its own.

use std::time::Duration;

use crate::*;

const AGENT: &str = "agent {\nenabled = true\nwait_for_ip { disabled = true }\n}";

fn numbered(vmid: u32, body: &str) -> String {
    vm(&format!("vm{vmid}"), &format!("vm_id = {vmid}\n{body}"))
}

/// The seconds that each shutdown of the VM was given.
fn graces(pve: &Sandbox, vmid: u32) -> Vec<String> {
    let shutdowns = pve.requests().into_iter();
    shutdowns
        .filter(|request| request.is("POST", &format!("*/{vmid}/status/shutdown")))
        .map(|request| request.params["timeout"].clone())
        .collect()
}

#[test]
fn a_guest_that_ignores_the_power_button_is_stopped_hard_after_the_timeout_for_the_occasion() {
    let (pve, tf) = start();
    let limits = "timeout_reboot = 1\ntimeout_shutdown_vm = 2";
    let kept = numbered(101, &format!("{limits}\ncpu {{ cores = 1 }}"))
        + &numbered(102, &format!("{limits}\nstarted = true"));
    let destroyed = numbered(103, &format!("{limits}\n{AGENT}"));
    tf.config(kept.clone() + &destroyed).apply_only();
    for vmid in pve.vmids() {
        pve.set_ignores_shutdown(vmid, true);
    }
    tf.config(kept)
        .edit("cores = 1", "cores = 2")
        .edit("started = true", "started = false")
        .apply_only();
    assert_eq!(
        [101, 102, 103].map(|vmid| graces(&pve, vmid)),
        [["1"], ["2"], ["2"]]
    );
    assert_eq!(
        (pve.boots(101), pve.is_running(102), pve.vmids()),
        (2, false, vec![101, 102])
    );
}

#[test]
fn a_task_that_does_not_end_is_given_up_after_its_own_timeout() {
    let (pve, tf) = start();
    let stopped = |vmid, body: &str| numbered(vmid, &format!("started = false\n{body}"));
    let on = |storage: &str| disk("scsi0", &format!("datastore_id = {storage:?}"));
    let sized = |size: u32| disk("scsi0", &format!("size = {size}"));
    let migrating = stopped(103, "timeout_migrate = 1\nmigrate = true");
    let before = [
        stopped(101, &format!("timeout_move_disk = 1\n{}", on("local-lvm"))),
        stopped(102, &sized(1)),
        migrating.clone(),
        stopped(104, "timeout_start_vm = 1"),
        numbered(105, "timeout_stop_vm = 1"),
    ];
    tf.config(before.concat()).apply_only();

    let after = [
        stopped(101, &format!("timeout_move_disk = 1\n{}", on("local-zfs"))),
        stopped(102, &format!("timeout_create = 1\n{}", sized(2))),
        migrating.replace("pve1", "pve2"),
        numbered(104, "timeout_start_vm = 1"),
        // On a node of its own, since a create waits until no other task can end under it.
        stopped(106, "timeout_create = 1").replace("pve1", "pve3"),
    ];
    let tasks = [
        "qmmove", "resize", "qmigrate", "qmstart", "qmstop", "qmcreate",
    ];
    for task in tasks {
        pve.set_task_duration_of(task, Duration::from_secs(3600));
    }
    let errors = tf.config(after.concat()).apply_fails();
    for (vmid, task) in (101..).zip(tasks) {
        errors
            .saying(&format!(":{task}:{vmid}:"))
            .says("still running");
    }
    assert_eq!(pve.vmids(), [101, 102, 103, 104, 105]);
}
