//! Each `timeout_*`, on a container of its own.

use std::time::Duration;

use super::*;

#[test]
fn each_wait_ends_after_its_own_timeout() {
    let pve = cluster();
    let tf = Scenario::new().with_sandbox(&pve);
    let stopped = |vmid, body: &str| container(vmid, &format!("started = false\n{body}"));
    let on = |node: &str, hcl: String| hcl.replace("pve1", node);
    let before = [
        stopped(201, &mount("/data", "local-lvm", "1G")),
        stopped(202, "migrate = true"),
        stopped(203, ""),
        container(206, ""),
        container(207, "timeout_delete = 7"),
    ];
    tf.config(before.concat()).apply_only();
    let source = json!({"vmid": 900, "ostemplate": ARCHIVE, "rootfs": "local-lvm:1"});
    pve.api("POST", "/nodes/pve2/lxc", source).unwrap();

    let after = [
        stopped(
            201,
            &(mount("/data", "local-lvm", "2G") + "timeout_update = 1"),
        ),
        on("pve2", stopped(202, "migrate = true\ntimeout_update = 1")),
        container(203, "timeout_start = 1"),
        // On nodes of their own, since each waits until no other task can end under it.
        on("pve3", stopped(204, "timeout_create = 1")),
        on(
            "pve2",
            bare(205, &(clone_of(900, "") + "timeout_clone = 1")),
        ),
        stopped(206, "timeout_update = 3"),
    ];
    let tasks = ["resize", "vzmigrate", "vzstart", "vzcreate", "vzclone"];
    for task in tasks {
        pve.set_task_duration_of(task, Duration::from_secs(3600));
    }
    for vmid in [206, 207] {
        pve.set_ignores_shutdown(vmid, true);
    }
    let errors = tf.config(after.concat()).apply_fails();
    assert_eq!(errors.len(), tasks.len(), "{errors}");
    for (vmid, task) in (201..).zip(tasks) {
        errors
            .about(&address(vmid))
            .says(&format!(":{task}:"))
            .says("still running");
    }
    // Five seconds of `timeout_delete` are kept for the hard stop.
    for (vmid, grace) in [(206, "3"), (207, "2")] {
        let path = format!("*/{vmid}/status/shutdown");
        let shutdown = pve.requests().into_iter().find(|it| it.is("POST", &path));
        assert_eq!(shutdown.unwrap().params["timeout"], grace);
    }
    assert!(!pve.is_running(206));
    assert_eq!(pve.vmids(), [201, 202, 203, 206, 900]);
}
