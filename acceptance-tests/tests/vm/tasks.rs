//! Tasks that do not start, and tasks that warn.

use std::time::Duration;

use pve_sandbox::{Fault, When};

use crate::*;

fn fail_next_create(pve: &Sandbox) {
    pve.inject(When::request("POST", "*/qemu"), Fault::NoWorker);
}

#[test]
fn no_create_meets_the_end_of_another_task_and_every_other_call_is_sent_again() {
    let (pve, tf) = start();
    make_template(&pve, "local-lvm");
    pve.set_task_duration(Duration::from_millis(30));
    pve.set_fork_time(Duration::from_millis(15));
    for path in ["*/clone", "*/resize", "*/start", "*/stop"] {
        pve.inject(When::request("*", path).times(2), Fault::NoWorker);
    }
    let grown = disk("scsi0", "size = 21");
    let config = vm(
        "new",
        &format!("count = 12\nvm_id = 200 + count.index\n{grown}"),
    ) + &vm(
        "copy",
        &format!("count = 3\nclone {{ vm_id = 9000 }}\nstop_on_destroy = true\n{grown}"),
    );
    tf.config(config).apply();
    let running = pve.vmids().into_iter().filter(|vmid| pve.is_running(*vmid));
    assert_eq!(running.count(), 15);
    pve.inject(When::request("DELETE", "*").times(4), Fault::NoWorker);
    tf.destroy();
    assert_eq!(pve.vmids(), [9000]);
}

#[test]
fn a_token_is_told_how_root_frees_the_id_that_a_create_has_left_locked() {
    let (pve, tf) = start();
    fail_next_create(&pve);
    tf.config(vm("fixed", "vm_id = 200\nstarted = false"));
    tf.apply_fails().only().says("qm destroy 200 --skiplock");
    assert_eq!(tf.addresses(), [""; 0]);
    let errors = tf.apply_fails();
    pve.follow_advice(&errors.only().says("its task never started").detail);
    tf.apply_only();

    fail_next_create(&pve);
    tf.config(tf.read("main.tf") + &vm("any", "started = false"));
    let warnings = tf.apply().warnings;
    assert_eq!(tf.resource(&address("any"))["vm_id"], 101);
    pve.follow_advice(&warnings.saying("left VM 100 half made").detail);
    assert_eq!(pve.vmids(), [101, 200]);
}

#[test]
fn root_frees_the_id_itself_and_keeps_what_was_waiting_for_the_guest() {
    let (pve, tf) = start();
    tf.log_in_as_root(&pve);
    pve.account("owner", &[]);
    let grant = json!({"path": "/vms/200", "users": "owner@pve", "roles": "PVEVMUser"});
    pve.api("PUT", "/access/acl", grant).unwrap();
    let acl = pve.api("GET", "/access/acl", Value::Null).unwrap();
    fail_next_create(&pve);
    let applied = tf.config(vm("web", "vm_id = 200")).apply();
    assert!(applied.warnings.is_empty() && pve.is_running(200));
    assert_eq!(pve.api("GET", "/access/acl", Value::Null).unwrap(), acl);

    let grant = json!({"path": "/vms/201", "users": "owner@pve", "roles": "PVEVMUser"});
    pve.api("PUT", "/access/acl", grant).unwrap();
    fail_next_create(&pve);
    pve.inject(When::request("DELETE", "*/201"), Fault::ResetAfter);
    pve.inject(When::request("PUT", "/access/acl"), Fault::ServerError);
    tf.config(tf.read("main.tf") + &vm("other", "vm_id = 201"));
    tf.apply_only()
        .warnings
        .only()
        .says("pveum acl modify /vms/201 -user");
    assert!(pve.is_running(201));
}

#[test]
fn a_tasks_warnings_are_shown_with_its_resource() {
    let (pve, tf) = start();
    let warn = |method, path, text: &str| {
        pve.inject(When::request(method, path), Fault::TaskWarning(text.into()));
    };
    warn("POST", "*/start", "no efidisk configured!");
    let applied = tf.config(vm("web", "")).apply_only();
    let warning = applied.warnings.about(&address("web"));
    warning
        .says("Proxmox warned: no efidisk")
        .says("pvenode task log 'UPID:");
    warn("DELETE", "*", "Could not remove disk 'a:b', check manually");
    tf.destroy().warnings.saying("Could not remove disk 'a:b'");
}

#[test]
fn a_long_task_is_logged_by_its_id() {
    let (pve, tf) = start();
    pve.set_task_duration(Duration::from_secs(6));
    tf.config(vm("slow", "started = false"));
    tf.env("TF_LOG_PROVIDER", "info");
    let log = tf.run(&["apply", "-auto-approve"]).succeeds().log;
    assert!(
        log.lines()
            .any(|it| it.contains(":qmcreate:") && it.contains("has run for")),
        "{log}"
    );
}

#[test]
fn a_refusal_gives_the_unit_and_the_storages_that_would_do() {
    let (_pve, tf) = start();
    tf.config(vm("small", "memory { dedicated = 4 }"));
    tf.plan_fails().only().says("is in MiB");
    tf.config(vm("lost", &disk("scsi0", "datastore_id = \"local\"")));
    tf.plan_fails()
        .saying("these take images content")
        .says("local-lvm");
}
