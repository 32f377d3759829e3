//! What the next plan says after an apply was killed, and so stored nothing.

use std::time::Duration;

use pve_sandbox::{Fault, When};

use crate::*;

/// Kills an apply once it has sent `count` of these requests, none of which takes effect.
fn kill_at(pve: &Sandbox, tf: &Scenario, path: &str, count: usize) {
    pve.clear_requests();
    pve.inject(When::request("POST", path).times(count), Fault::Hang);
    let mut apply = tf.spawn_apply();
    while pve
        .requests()
        .iter()
        .filter(|it| it.is("POST", path))
        .count()
        < count
    {
        assert!(!apply.has_ended(), "{}", apply.wait());
        std::thread::sleep(Duration::from_millis(20));
    }
    apply.kill();
    apply.wait();
}

#[test]
fn a_create_without_an_id_warns_of_the_vm_that_a_killed_one_left() {
    let (pve, tf) = start();
    tf.config(vm("old", "name = \"old\"") + &vm("plain", ""))
        .apply_only();
    let config = [
        vm("old", "name = \"old\""),
        vm("plain", ""),
        vm("named", "name = \"web\""),
        vm("unnamed", ""),
    ];
    assert!(tf.config(config.concat()).plan().warnings.is_empty());
    kill_at(&pve, &tf, "*/status/start", 2);
    let (named, unnamed) = match option(&pve, 102, "name").as_str() {
        "web" => (102, 103),
        _ => (103, 102),
    };

    let warnings = tf.plan().warnings;
    assert_eq!(warnings.len(), 2, "{warnings}");
    for (name, vmid) in [("named", named), ("unnamed", unnamed)] {
        warnings
            .about(&address(name))
            .says(&format!("VM {vmid} may get a twin"))
            .says(&format!("terraform import <address> {vmid}"));
    }

    // A pipeline starts from a fresh folder.
    std::fs::remove_dir_all(tf.dir().join(".terraform/proxmox-unfinished")).unwrap();
    tf.plan().warnings.only().says("is named \"web\" too");
    tf.import(&address("named"), &named.to_string());
    assert!(!tf.plan().warnings.mention("twin"));
}

#[test]
fn a_restart_that_a_killed_apply_owed_is_warned_of_until_it_happens() {
    let (pve, tf) = start();
    let config = [
        vm("edited", "vm_id = 101\ncpu { cores = 2 }"),
        vm("added", "vm_id = 102\n# block"),
        vm("removed", "vm_id = 103\nserial_device {}"),
        vm("by_hand", "vm_id = 104\ndescription = \"a\""),
    ];
    tf.config(config.concat()).apply_only();
    let count_requests = || {
        pve.clear_requests();
        (tf.assert_settled().warnings, pve.requests().len())
    };
    let (_, usual) = count_requests();
    by_hand(&pve, "PUT", "/104/config", json!({"cores": 4}));
    tf.edit("cores = 2", "cores = 3")
        .edit("# block", "vga { type = \"qxl\" }")
        .edit("serial_device {}", "");
    kill_at(&pve, &tf, "*/status/shutdown", 3);

    // Storing the added block is an update that writes nothing.
    let warnings = tf.apply_only().warnings;
    for (vmid, cause) in [(101, "cpu.cores"), (102, "vga"), (103, "serial_device")] {
        warnings
            .saying(&format!("qm reboot {vmid}"))
            .says("owed a restart")
            .says(cause);
    }
    let (warnings, requests) = count_requests();
    assert_eq!((warnings.len(), requests), (3, usual), "{warnings}");

    // An uptime is told in whole seconds.
    std::thread::sleep(Duration::from_secs(2));
    by_hand(&pve, "POST", "/101/status/reboot", json!({}));
    assert!(pve.wait_for_tasks(Duration::from_secs(30)));
    let warnings = tf.assert_settled().warnings;
    assert!(
        warnings.len() == 2 && !warnings.mention("VM 101"),
        "{warnings}"
    );
}
