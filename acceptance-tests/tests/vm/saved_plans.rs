//! A saved plan does nothing disruptive that it did not announce.

use crate::*;

#[test]
fn a_saved_plan_stops_where_the_vm_has_changed_under_it() {
    let (pve, tf) = start();
    let (one, two) = (disk("scsi0", ""), disk("scsi1", ""));
    let grown = disk("scsi0", "size = 9");
    let (off, nic) = ("started = false\n", "network_device {}\n");
    // Before, after, what an operator does meanwhile, and what the apply says of it.
    let cases: [(u32, &str, &str, Value, &str); 9] = [
        (
            101,
            "",
            &one,
            json!({"scsi0": "local-zfs:4"}),
            "scsi0 holds local-zfs:",
        ),
        (
            102,
            "",
            &one,
            json!({"scsi0": "local-lvm:8"}),
            "where the plan saw nothing",
        ),
        (
            103,
            &one,
            &grown,
            json!({"scsi0": "local-lvm:1"}),
            "where the plan saw local-lvm:",
        ),
        (
            104,
            &(one.clone() + &two),
            &one,
            json!({"scsi1": "local-lvm:1"}),
            "scsi1 holds",
        ),
        (
            105,
            &one,
            &grown,
            json!({"delete": "scsi0"}),
            "no longer holds",
        ),
        (
            106,
            nic,
            "network_device { vlan_id = 2 }",
            json!({"net1": "virtio,bridge=vmbr0"}),
            "net1 was added",
        ),
        (107, "", &one, json!({"hotplug": "0"}), "needs a restart"),
        (
            108,
            off,
            &format!("{off}cpu {{ cores = 2 }}"),
            Value::Null,
            "VM 108 was started since",
        ),
        (
            109,
            off,
            &format!("{off}template = true"),
            Value::Null,
            "needs a shutdown",
        ),
    ];
    let named =
        |vmid: u32, body: &str| vm(&format!("vm{vmid}"), &format!("vm_id = {vmid}\n{body}"));
    let before = String::from_iter(cases.iter().map(|case| named(case.0, case.1)));
    let after = String::from_iter(cases.iter().map(|case| named(case.0, case.2)));
    tf.config(before + &named(110, &one)).apply_only();
    tf.config(after + &named(110, &grown)).plan();
    for (vmid, _, _, edit, _) in &cases {
        match edit {
            Value::Null => by_hand(&pve, "POST", &format!("/{vmid}/status/start"), json!({})),
            edit => by_hand(&pve, "POST", &format!("/{vmid}/config"), edit.clone()),
        }
    }
    // What the plan does not touch may change freely.
    by_hand(
        &pve,
        "POST",
        "/110/config",
        json!({"scsi1": "local-lvm:1", "description": "new"}),
    );
    pve.clear_requests();

    let errors = tf.run(&["apply", "-json", "last.tfplan"]).fails().errors();
    for (vmid, .., words) in &cases {
        let error = errors.about(&address(&format!("vm{vmid}")));
        error.says(words).says("Plan again");
    }
    assert_eq!(writes(&pve), ["PUT /nodes/pve1/qemu/110/resize"]);
}
