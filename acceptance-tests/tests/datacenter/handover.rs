//! Moving a gateway or a port from one bridge to another.

use std::time::Duration;

use acceptance_tests::{Scenario, sandbox};
use pve_sandbox::{Fault, Sandbox, When};
use serde_json::{Value, json};

use crate::{get, writes};

const NETWORK: &str = "/nodes/pve1/network";

/// vmbr1 and vmbr2, where the one with the number `holder` has the gateway.
fn bridges(holder: usize, extra: [&str; 2]) -> String {
    let bridge = |(number, extra): (usize, &str)| {
        let gateway = match number == holder {
            true => format!("gateway = \"10.0.{number}.1\""),
            false => String::new(),
        };
        format!(
            "resource \"proxmox_network_linux_bridge\" \"b{number}\" {{\nnode_name = \"pve1\"\n\
             name = \"vmbr{number}\"\naddress = \"10.0.{number}.2/24\"\n{gateway}\n{extra}\n}}\n"
        )
    };
    (1..).zip(extra).map(bridge).collect()
}

/// Asserts how many reloads there were since the last call, and which bridge has the gateway, with
/// nothing left staged.
#[track_caller]
fn assert_node(pve: &Sandbox, reloads: usize, holder: &str) {
    let writes = writes(pve);
    let made = writes.iter().filter(|it| **it == format!("PUT {NETWORK}"));
    assert_eq!(made.count(), reloads, "{writes:?}");
    let staged = get(pve, NETWORK);
    pve.api("DELETE", NETWORK, Value::Null).unwrap();
    assert_eq!(staged, get(pve, NETWORK));
    let mut rows = staged.as_array().unwrap().iter();
    let found = rows.find(|row| !row["gateway"].is_null());
    assert_eq!(found.map(|row| &row["iface"]), Some(&json!(holder)));
    pve.clear_requests();
}

#[test]
fn a_gateway_and_ports_change_places_in_one_reload_or_not_at_all() {
    let pve = sandbox();
    let tf = Scenario::new().with_sandbox(&pve);
    let [two, three] = ["ports = [\"eno2\"]", "ports = [\"eno3\"]"];
    tf.config(bridges(1, [two, three])).apply_only();
    pve.clear_requests();
    tf.config(bridges(2, [three, two])).apply();
    assert_node(&pve, 1, "vmbr2");
    tf.config(bridges(1, [two, three])).plan();
    tf.apply_saved_plan();
    assert_node(&pve, 1, "vmbr1");

    // The taker is refused after the giver has been staged.
    tf.config(bridges(2, [two, "ports = [\"eno9\"]"]));
    let errors = tf.apply_fails();
    errors.saying("unable to find bridge port 'eno9'");
    errors.saying("with that to vmbr2, which failed");
    assert_node(&pve, 0, "vmbr1");

    tf.config(bridges(2, [two, three]));
    pve.inject(When::request("PUT", "*/vmbr2").always(), Fault::ResetAfter);
    tf.apply_fails().saying("with that to vmbr2, which failed");
    assert!(pve.wait_for_fault(Duration::ZERO));
    pve.clear_faults();
    assert_node(&pve, 0, "vmbr1");

    let warnings = tf.config(bridges(0, [two, three])).plan().warnings;
    warnings.only().says("left without a default gateway");
}

#[test]
fn the_halves_of_a_move_meet_although_terraform_sends_one_after_the_other() {
    let pve = sandbox();
    let tf = Scenario::new().with_sandbox(&pve);
    let in_turn = ["", "depends_on = [proxmox_network_linux_bridge.b1]"];
    tf.config(bridges(1, in_turn)).apply_only();
    pve.clear_requests();
    for holder in [2, 1] {
        let applied = tf.config(bridges(holder, in_turn)).apply();
        applied.warnings.saying("vmbr1 on pve1 was put off");
        assert_node(&pve, 1, &format!("vmbr{holder}"));
    }

    // A replacement destroys first.
    tf.edit("\"vmbr1\"", "\"vmbr3\"").apply();
    assert_node(&pve, 1, "vmbr3");
}

#[test]
fn a_gateway_stays_if_its_taker_has_failed() {
    let pve = sandbox();
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(bridges(1, ["", ""])).apply_only();
    // The giver waits for a file, which is written once the taker has been refused.
    let gate = r#"resource "terraform_data" "gate" {
      provisioner "local-exec" { command = "until [ -e open ]; do sleep 0.1; done" }
    }"#;
    tf.config(bridges(2, ["depends_on = [terraform_data.gate]", ""]) + gate);
    tf.plan();
    pve.clear_requests();
    pve.inject(
        When::request("PUT", "*/vmbr2"),
        Fault::Delay(Duration::ZERO),
    );
    let apply = tf.spawn(&["apply", "-json", "last.tfplan"]);
    assert!(pve.wait_for_fault(Duration::from_secs(60)));
    tf.write("open", "");
    let errors = apply.wait().fails().errors();
    errors.saying("already exists on interface 'vmbr1'");
    errors.saying("vmbr1 keeps its `gateway`");
    assert_node(&pve, 0, "vmbr1");
}
