//! The actions, and the resources that stand for them.

use acceptance_tests::{Cli, on_both_clis};

use crate::*;

fn database() -> String {
    vm(&format!(
        "agent {{ enabled = true }}\nnetwork_device {{}}\ncpu {{ cores = 1 }}\n{}",
        disk("scsi0", "")
    ))
}

#[test]
fn each_action_does_its_work_reports_it_and_checks_its_privilege_at_plan() {
    let pve = cluster();
    let tf = Scenario::on(Cli::Terraform).with_sandbox(&pve);
    let names = [
        "start", "shutdown", "reboot", "snapshot", "rollback", "backup", "exec",
    ];
    let actions = names.map(|it| example(&format!("actions/proxmox_guest_{it}/action.tf")));
    tf.config(database() + &actions.concat()).apply_only();
    let invoke = |name: &str| {
        tf.run(&[
            "apply",
            "-auto-approve",
            "-no-color",
            &format!("-invoke=action.proxmox_guest_{name}.db"),
        ])
    };
    let reports = |name: &str, words: &str| {
        let run = invoke(name).succeeds();
        assert!(run.stdout.contains(words), "{run}");
    };
    reports("shutdown", "Shutting VM 120 down");
    assert!(!pve.is_running(120));
    reports("start", "Starting VM 120");
    reports("reboot", "Starting VM 120");
    assert_eq!(pve.boots(120), 3);
    reports("exec", "Running touch");
    assert!(pve.guest_file(120, "/tmp/ready").is_some());
    reports("backup", "local:backup/vzdump-qemu-120");

    let old = data(&pve, 120, "scsi0");
    reports("snapshot", "before_upgrade");
    write(&pve, 120, "scsi0", 42);
    tf.edit("cores = 1", "cores = 2").apply_only();
    reports("rollback", "loses data");
    assert!(data(&pve, 120, "scsi0") == old && pve.is_running(120));
    tf.apply().does(&[(VM, Action::Update)]);

    tf.env(
        "PROXMOX_VE_API_TOKEN",
        pve.account_without("weak", &["VM.Backup"]).token,
    );
    let run = tf
        .run(&["plan", "-json", "-invoke=action.proxmox_guest_backup.db"])
        .fails();
    run.errors().only().says("VM.Backup");
}

#[test]
fn a_resource_does_the_same_once_for_each_value_of_its_triggers() {
    on_both_clis(|tf| {
        let pve = cluster();
        let tf = tf.with_sandbox(&pve);
        let with = |name: &str| {
            database() + &example(&format!("resources/proxmox_guest_{name}/resource.tf"))
        };
        tf.config(database()).apply_only();
        tf.config(with("reboot")).apply();
        tf.edit("\"1\"", "\"2\"").apply_only();
        assert_eq!(pve.boots(120), 3);
        tf.config(with("exec").replace("touch", "cat"))
            .apply_fails()
            .only()
            .says("exited with 1");
        tf.config(with("exec")).apply_only();
        assert!(pve.guest_file(120, "/tmp/ready").is_some());

        by_hand(
            &pve,
            "POST",
            "qemu/120/snapshot",
            json!({"snapname": "before_upgrade"}),
        );
        write(&pve, 120, "scsi0", 42);
        tf.config(with("rollback"))
            .apply()
            .warnings
            .saying("loses data");
        assert_ne!(data(&pve, 120, "scsi0"), 42);
    });
}
