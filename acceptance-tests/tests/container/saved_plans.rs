//! A saved plan does nothing disruptive that it did not announce.

use crate::*;

#[test]
fn a_saved_plan_stops_where_the_container_has_changed_under_it() {
    let pve = cluster();
    let tf = Scenario::new().with_sandbox(&pve);
    let data = mount("/data", "local-lvm", "1G");
    let (few, more) = ("console { tty_count = 1 }", "console { tty_count = 3 }");
    let off = "started = false\nmigrate = true\n";
    // Before, after, and what the apply says of what an operator does meanwhile.
    let cases: [(u32, &str, &str, &str); 6] = [
        (201, few, more, "was started since"),
        (202, &format!("{off}{few}"), more, "was started since"),
        (203, off, off, "was started since"),
        (
            204,
            off,
            &format!("{off}template = true"),
            "needs a shutdown",
        ),
        (205, "", &data, "/data holds local-zfs:"),
        (206, off, &format!("{off}{data}"), "/data holds local-lvm:"),
    ];
    let before = cases.map(|(vmid, body, ..)| container(vmid, body));
    let mut after = cases.map(|(vmid, _, body, _)| container(vmid, body));
    after[2] = after[2].replace("pve1", "pve2");
    tf.config(before.concat()).apply_only();
    by_hand(&pve, "POST", 201, "/status/stop", json!({}));
    assert!(!tf.config(after.concat()).plan().warnings.mention("restart"));
    for vmid in 201..=204 {
        by_hand(&pve, "POST", vmid, "/status/start", json!({}));
    }
    for (vmid, storage) in [(205, "local-zfs"), (206, "local-lvm")] {
        let mount = json!({"mp4": format!("{storage}:1,mp=/data")});
        by_hand(&pve, "PUT", vmid, "/config", mount);
    }
    pve.clear_requests();

    let errors = tf.run(&["apply", "-json", "last.tfplan"]).fails().errors();
    for (vmid, .., words) in cases {
        errors.about(&address(vmid)).says(words).says("Plan again");
    }
    assert_eq!(writes(&pve), [""; 0]);
    tf.apply();
}

#[test]
fn a_saved_migration_that_an_operator_has_made_meanwhile_is_no_fault() {
    let pve = cluster();
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(container(201, "started = false\nmigrate = true"));
    tf.apply_only();
    tf.edit("pve1", "pve2").plan();
    by_hand(&pve, "POST", 201, "/migrate", json!({"target": "pve2"}));
    tf.run(&["apply", "-json", "last.tfplan"]).succeeds();
    tf.assert_settled();
}
