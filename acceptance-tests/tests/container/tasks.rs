//! Tasks that do not start.

use pve_sandbox::{Fault, When};

use crate::*;

#[test]
fn a_clone_that_leaves_its_template_locked_stops_the_others_and_says_how_to_unlock_it() {
    let pve = cluster();
    plant(&pve, 9000, json!({}));
    by_hand(&pve, "POST", 9000, "/template", Value::Null);
    pve.inject(When::request("POST", "*/clone"), Fault::NoWorker);
    let tf = as_root(&pve);
    let copy = clone_of(9000, "") + "started = false";
    tf.config(bare(200, &copy) + &bare(201, &copy));
    let errors = tf.apply_fails();
    assert_eq!(errors.len(), 2, "{errors}");
    let plan = tf.run(&["plan", "-json"]).fails();
    plan.errors().only().says("its task never started");
    plan.warnings().saying("pct unlock 9000");
    pve.follow_advice(&errors.saying("pct unlock 9000").detail);
    tf.apply();
    assert_eq!(pve.vmids(), [200, 201, 9000]);
}
