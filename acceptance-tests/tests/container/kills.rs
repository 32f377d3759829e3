//! What the next plan says after an apply was killed, and so stored nothing.

use std::time::Duration;

use pve_sandbox::{Fault, When};

use crate::*;

#[test]
fn the_next_plan_warns_of_a_twin_and_of_an_owed_restart() {
    let pve = cluster();
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(container(200, "console { tty_count = 1 }"))
        .apply_only();
    let new = container(201, "").replace("vm_id = 201", "");
    tf.config(container(200, "console { tty_count = 3 }") + &new);
    pve.clear_requests();
    pve.inject(When::request("POST", "*/status/*").times(2), Fault::Hang);
    let mut apply = tf.spawn_apply();
    while writes(&pve)
        .iter()
        .filter(|it| it.contains("/status/"))
        .count()
        < 2
    {
        assert!(!apply.has_ended(), "{}", apply.wait());
        std::thread::sleep(Duration::from_millis(20));
    }
    apply.kill();
    apply.wait();

    let warnings = tf.plan().warnings;
    warnings.saying("Container 100 may get a twin");
    warnings
        .saying("owed a restart")
        .says("console.tty_count")
        .says("pct reboot 200");
}
