use std::time::{Duration, Instant};

use acceptance_tests::Action;
use pve_sandbox::{Agent, Fault, When};

use crate::*;

#[test]
fn only_what_cannot_reach_a_running_guest_restarts_it_and_the_plan_says_so() {
    let (pve, tf) = start();
    let body = format!(
        "vm_id = 104\ntags = [\"blue\"]\ncpu {{\ncores = 2\nlimit = 1\n}}\nnetwork_device {{ vlan_id = 1 }}\n{}",
        disk("scsi0", "backup = true")
    );
    tf.config(vm("web", &body));
    tf.apply_only();
    tf.edit("blue", "green")
        .edit("limit = 1", "limit = 2")
        .edit("backup = true", "backup = false\nsize = 9");
    tf.edit(
        "network_device { vlan_id = 1 }",
        &format!(
            "network_device {{ vlan_id = 2 }}\nnetwork_device {{}}\n{}",
            disk("virtio0", "")
        ),
    );
    pve.clear_requests();
    assert!(!tf.apply().warnings.mention("restart"));
    assert!(
        !writes(&pve).iter().any(|write| write.contains("/status/"))
            && pve.pending_options(104).is_empty()
    );

    tf.edit("cores = 2", "cores = 3");
    tf.apply()
        .warnings
        .saying("VM 104 is restarted")
        .says("`cpu.cores`");
    assert_eq!(
        (
            option(&pve, 104, "cores"),
            pve.boots(104),
            pve.is_running(104)
        ),
        ("3".into(), 2, true)
    );

    tf.edit("cores = 3", "cores = 4")
        .edit("vm_id = 104", "vm_id = 104\nreboot_after_update = false");
    let warnings = tf.apply().warnings;
    warnings.saying("needs a restart").says("`cpu.cores`");
    warnings
        .saying("A change to VM 104 is pending")
        .says("`cpu.cores`");
    assert_eq!(
        (pve.pending_options(104), pve.boots(104)),
        (vec!["cores".into()], 2)
    );
    tf.destroy();
}

#[test]
fn a_restart_that_failed_is_made_up_for_by_the_next_apply() {
    let (pve, tf) = start();
    tf.config(vm("web", "cpu { cores = 2 }"));
    tf.apply_only();
    tf.edit("cores = 2", "cores = 3");
    pve.inject(
        When::request("POST", "*/status/shutdown"),
        Fault::ServerError,
    );
    tf.apply_fails();
    tf.apply().warnings.saying("is restarted");
    assert_eq!(
        (option(&pve, 100, "cores"), pve.boots(100)),
        ("3".into(), 2)
    );

    // One that did happen is not owed, though its change failed.
    tf.edit(
        "cores = 3 }",
        "cores = 4 }\nnetwork_device {}\ndisk { interface = \"scsi0\" }",
    );
    pve.inject(
        When::request("POST", "*/config"),
        Fault::Reply(400, "no".into()),
    );
    tf.apply_fails();
    assert_eq!(pve.boots(100), 3);
    tf.config(vm("web", "cpu { cores = 3 }"));
    tf.apply();
    assert_eq!(pve.boots(100), 3);
    tf.destroy();
}

#[test]
fn cloud_init_changes_in_place_and_says_when_it_will_run_again() {
    let (pve, tf) = start();
    for name in ["a", "b"] {
        std::fs::write(
            pve.storage_path("local")
                .join(format!("snippets/{name}.yaml")),
            "#cloud-config",
        )
        .unwrap();
    }
    let initialization = "initialization {\nuser_data_file_id = \"local:snippets/a.yaml\"\nuser_account { username = \"me\" }\n}";
    tf.config(vm(
        "web",
        &format!("{initialization}\n{}", disk("scsi0", "")),
    ));
    tf.apply_only();
    let data = pve.disk(100, "scsi0").unwrap().data;
    tf.edit("a.yaml", "b.yaml");
    let plan = tf.apply().does(&[(&address("web"), Action::Update)]);
    plan.warnings
        .saying("Cloud-init runs again")
        .says("user_data_file_id");
    assert_eq!(
        pve.cloud_init_image(100).unwrap()["cicustom"],
        "user=local:snippets/b.yaml"
    );

    tf.config(vm("web", &disk("scsi0", "")));
    tf.apply().does(&[(&address("web"), Action::Update)]);
    assert_has(&pve, 100, &[("ide2", ""), ("cicustom", ""), ("ciuser", "")]);
    assert_eq!(
        pve.volumes()
            .iter()
            .map(|volume| volume.data)
            .collect::<Vec<_>>(),
        [data]
    );
    tf.destroy();
}

#[test]
fn a_write_only_password_reaches_the_vm_and_neither_plan_nor_state() {
    let (pve, tf) = start();
    tf.config(vm("web", "initialization {\nuser_account {\npassword_wo = \"first-secret\"\npassword_wo_version = 1\n}\n}"));
    tf.apply();
    assert!(option(&pve, 100, "cipassword").starts_with("$5$"));
    assert!((pve.requests().iter()).any(|it| {
        it.params
            .get("cipassword")
            .is_some_and(|it| it == "first-secret")
    }));
    tf.edit("first-secret", "second-secret");
    tf.assert_settled();
    tf.edit("version = 1", "version = 2");
    tf.plan();
    assert!(
        !tf.planned_change(&address("web"))
            .to_string()
            .contains("-secret")
    );
    tf.apply();
    assert!(pve.requests().iter().any(|request| {
        request
            .params
            .get("cipassword")
            .is_some_and(|sent| sent == "second-secret")
    }));
    assert!(!tf.state().to_string().contains("-secret"));
    tf.destroy();
}

#[test]
fn a_silent_agent_delays_a_create_by_its_timeout_and_a_refresh_by_moments() {
    let (pve, tf) = start();
    pve.set_agent(114, Agent::Silent);
    pve.set_address_delay(115, Duration::from_millis(700));
    let agent = "network_device {}\nagent {\nenabled = true\ntimeout = \"2s\"\n}";
    tf.config(
        vm("silent", &format!("vm_id = 114\n{agent}"))
            + &vm(
                "late",
                &format!("vm_id = 115\n{}", agent.replace("2s", "1m")),
            ),
    );
    tf.apply_only()
        .warnings
        .only()
        .says("VM 114")
        .says("agent.timeout");
    let known = tf.resource(&address("late"))["ipv4_addresses"].clone();
    assert!(known[1][0].is_string());

    pve.set_agent(115, Agent::Silent);
    pve.clear_requests();
    let started = Instant::now();
    tf.refresh();
    assert!(started.elapsed() < Duration::from_secs(30));
    assert_eq!(
        pve.requests()
            .iter()
            .filter(|request| request.path.contains("/agent/"))
            .count(),
        2
    );
    assert_eq!(tf.resource(&address("late"))["ipv4_addresses"], known);
    tf.assert_settled();
    tf.destroy();
}
