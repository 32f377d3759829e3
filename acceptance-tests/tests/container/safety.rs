//! Containers that moved, changed hands, or were left half made.

use acceptance_tests::Action;
use pve_sandbox::{Fault, When};

use super::*;

#[test]
fn a_moved_container_is_followed_and_a_stranger_under_its_id_is_not_touched() {
    let pve = cluster();
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(container(
        200,
        &format!("{ETH0}# more\n{}", mount("/data", "local-lvm", "1G")),
    ))
    .apply_only();
    let data = pve.disk(200, "mp0").unwrap().data;
    pve.move_guest(200, "pve2");
    tf.assert_settled()
        .warnings
        .saying("Container 200 stays on pve2");
    tf.edit("# more", "migrate = true")
        .apply()
        .does(&[(&address(200), Action::Update)])
        .warnings
        .saying("is restarted");
    assert_eq!(
        (
            pve.node_of(200),
            pve.is_running(200),
            pve.disk(200, "mp0").unwrap().data
        ),
        ("pve1".into(), true, data)
    );

    by_hand(&pve, "DELETE", 200, "", json!({ "force": 1 }));
    plant(&pve, 200, json!({ "hostname": "stranger" }));
    pve.clear_requests();
    tf.plan_fails()
        .only()
        .says("now belongs to a different guest")
        .says("stranger");
    tf.run(&["destroy", "-auto-approve", "-json", "-refresh=false"])
        .fails()
        .errors()
        .only()
        .says("different guest");
    assert_eq!(writes(&pve), [""; 0]);

    by_hand(&pve, "DELETE", 200, "", json!({}));
    tf.apply_only().does(&[(&address(200), Action::Create)]);
    destroy(&tf, &pve);
}

#[test]
fn lost_replies_make_nothing_twice_and_a_second_apply_finishes_the_first() {
    let pve = cluster();
    let tf = Scenario::new().with_sandbox(&pve);
    let config = |body: &str| {
        container(
            200,
            &format!("{ETH0}environment_variables = {{ A = \"b\" }}\n{body}"),
        )
    };
    pve.inject(When::request("POST", "/nodes/pve1/lxc"), Fault::ResetAfter);
    pve.inject(When::request("POST", "*/status/start"), Fault::FailedTask);
    tf.config(config("")).apply_fails();
    assert!(tf.is_tainted(&address(200)) && pve.vmids() == [200]);
    tf.apply_only().does(&[(&address(200), Action::Replace)]);

    pve.inject(When::request("PUT", "*/config"), Fault::ResetAfter);
    pve.inject(
        When::request("POST", "*/status/shutdown"),
        Fault::Reply(500, "no".into()),
    );
    tf.config(config("console { tty_count = 1 }")).apply_fails();
    assert_eq!(pve.pending_options(200), ["tty"]);
    pve.inject(When::request("PUT", "*/config"), Fault::ResetAfter);
    tf.config(config(&format!(
        "console {{ tty_count = 1 }}\nprotection = true\n{}",
        mount("/data", "local-lvm", "1G")
    )))
    .apply_only();
    assert_eq!(
        (
            pve.volumes().len(),
            pve.pending_options(200).len(),
            pve.is_running(200)
        ),
        (2, 0, true)
    );

    tf.env(
        "PROXMOX_VE_API_TOKEN",
        pve.account_without("auditor", &["VM.Config.Options"]).token,
    );
    tf.assert_settled()
        .warnings
        .saying("The environment is hidden");
    tf.env("PROXMOX_VE_API_TOKEN", pve.token());
    tf.destroy_fails().only().says("protected");
    tf.config(config("console { tty_count = 1 }")).apply();
    assert!(pve.disk(200, "unused0").is_some());
    destroy(&tf, &pve);
}

#[test]
fn a_new_node_replaces_a_container_unless_it_may_migrate_and_only_the_asked_volume_moves() {
    let pve = cluster();
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(container(
        200,
        &format!("# more\n{}", mount("/data", "local-lvm", "1G")),
    ))
    .apply_only();
    let data = ["rootfs", "mp0"].map(|slot| pve.disk(200, slot).unwrap().data);
    tf.edit("pve1", "pve2")
        .plan()
        .does(&[(&address(200), Action::Replace)]);
    tf.edit("# more", "migrate = true")
        .edit("volume = \"local-lvm\"", "volume = \"local-zfs\"");
    tf.apply().does(&[(&address(200), Action::Update)]);
    let [root, mount] = ["rootfs", "mp0"].map(|slot| pve.disk(200, slot).unwrap());
    assert_eq!(
        (pve.node_of(200).as_str(), [root.data, mount.data]),
        ("pve2", data)
    );
    assert!(root.volid.starts_with("local-lvm:") && mount.volid.starts_with("local-zfs:"));
    tf.destroy()
        .warnings
        .saying("is destroyed")
        .says(&mount.volid);
}

#[test]
fn a_replacement_cannot_mount_a_volume_that_goes_with_the_old_container() {
    let pve = cluster();
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(container(200, &mount("/data", "local-lvm", "1G")))
        .apply_only();
    let volume = pve.disk(200, "mp0").unwrap().volid;
    let named = container(200, &mount("/data", &volume, "1G"));
    let errors = tf
        .config(named.replace("vm_id = 200", "vm_id = 201"))
        .apply_fails();
    errors
        .only()
        .at("volume")
        .says(&format!("destroys {volume}"));
    assert_eq!(pve.disk(200, "mp0").unwrap().volid, volume);
}

#[test]
fn a_container_that_was_started_since_the_plan_is_not_restarted_unannounced() {
    let pve = cluster();
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(container(200, "started = false\nconsole { tty_count = 1 }"))
        .apply_only();
    let plan = tf.edit("tty_count = 1", "tty_count = 3").plan();
    assert!(!plan.warnings.mention("restart"));
    by_hand(&pve, "POST", 200, "/status/start", json!({}));
    pve.clear_requests();
    let run = tf.run(&["apply", "-json", "last.tfplan"]).fails();
    run.errors()
        .only()
        .says("Container 200 was started since the plan");
    assert_eq!(writes(&pve), [""; 0]);

    let applied = tf.edit("started = false", "started = true").apply_only();
    applied.warnings.saying("is restarted");
    assert_eq!((option(&pve, 200, "tty"), pve.boots(200)), ("3".into(), 2));
}

#[test]
fn a_restart_is_owed_from_the_first_option_that_is_left_pending() {
    let pve = cluster();
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(container(200, "console { tty_count = 1 }"))
        .apply_only();
    tf.edit("tty_count = 1", "tty_count = 3").plan();
    let after_the_write = When::request("GET", "*/config").skip(1);
    pve.inject(after_the_write, Fault::Reply(400, "no".into()));
    tf.run(&["apply", "-json", "last.tfplan"]).fails();
    assert_eq!(pve.pending_options(200), ["tty"]);
    tf.apply_only().warnings.saying("is restarted");
    assert_eq!((option(&pve, 200, "tty"), pve.boots(200)), ("3".into(), 2));
}

#[test]
fn a_volume_that_is_mounted_during_the_apply_is_not_pushed_out() {
    let pve = cluster();
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(container(200, "")).apply_only();
    plant(&pve, 201, json!({ "mp0": "local-lvm:1,mp=/lent" }));
    let lent = mount("/data", &pve.disk(201, "mp0").unwrap().volid, "1G");
    tf.config(container(200, &(lent + "console { tty_count = 1 }")));
    pve.inject(When::request("POST", "*/status/shutdown"), Fault::Pause);
    let apply = tf.spawn_apply();
    assert!(pve.wait_for_fault(std::time::Duration::from_secs(60)));
    by_hand(
        &pve,
        "PUT",
        200,
        "/config",
        json!({ "mp0": "local-lvm:1,mp=/data" }),
    );
    let mounted = pve.disk(200, "mp0").unwrap().volid;
    pve.clear_faults();
    let errors = apply.wait().fails().errors();
    errors
        .only()
        .says("/data of container 200 changed during the apply");
    assert_eq!(pve.disk(200, "mp0").unwrap().volid, mounted);
    assert!(pve.is_running(200));
}

#[test]
fn a_destroy_takes_stray_volumes_and_jobs_only_as_its_flags_say() {
    let pve = cluster();
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(
        container(300, "delete_unreferenced_disks_on_destroy = true")
            + &container(301, "purge_on_destroy = false"),
    )
    .apply();
    for vmid in [300, 301] {
        let stray = json!({"vmid": vmid, "filename": format!("vm-{vmid}-disk-7"), "size": "1G"});
        pve.api("POST", "/nodes/pve1/storage/local-lvm/content", stray)
            .unwrap();
    }
    let job = json!({"id": "all", "vmid": "300,301", "schedule": "02:00", "storage": "local"});
    pve.api("POST", "/cluster/backup", job).unwrap();

    let run = tf.run(&["plan", "-destroy", "-json"]).succeeds();
    assert!(run.stdout.contains("vm-300-disk-7") && !run.stdout.contains("vm-301-disk-7"));
    tf.destroy();
    let left = Vec::from_iter(pve.volumes().into_iter().map(|it| it.volid));
    assert_eq!(left, ["local-lvm:vm-301-disk-7"]);
    let job = pve.api("GET", "/cluster/backup/all", json!({})).unwrap();
    assert_eq!(job["vmid"], "301");
}
