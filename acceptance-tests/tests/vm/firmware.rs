//! The machine type and the EFI variables: what a guest's operating system is tied to.

use crate::*;

#[test]
fn a_windows_vm_keeps_its_pinned_machine_however_it_came_to_be_managed() {
    let (pve, tf) = start();
    for vmid in [9000, 152] {
        let options = json!({"vmid": vmid, "ostype": "win11", "machine": "pc-q35-8.1"});
        by_hand(&pve, "POST", "", options);
    }
    by_hand(&pve, "POST", "/9000/template", Value::Null);
    by_hand(&pve, "POST", "/152/status/start", Value::Null);
    let (windows, q35) = ("operating_system { type = \"win11\" }", "machine = \"q35\"");
    tf.config(
        vm("plain", &format!("vm_id = 149\n{windows}"))
            + &vm("blank", &format!("vm_id = 148\n{windows}\nmachine = \"\""))
            + &vm("new", &format!("vm_id = 150\n{windows}\n{q35}"))
            + &vm(
                "copy",
                &format!("vm_id = 151\nclone {{ vm_id = 9000 }}\n{q35}"),
            )
            + &vm("old", q35)
            + &format!("import {{\nto = {}\nid = \"152\"\n}}\n", address("old")),
    );
    tf.apply();
    let machines = || [148, 149, 150, 151, 152].map(|vmid| option(&pve, vmid, "machine"));
    let (pc, q35_of_today) = ("pc-i440fx-10.0+pve1", "pc-q35-10.0+pve1");
    assert_eq!(
        machines(),
        [pc, pc, q35_of_today, "pc-q35-8.1", "pc-q35-8.1"]
    );
    assert_eq!(pve.boots(152), 1);

    tf.config(
        tf.read("main.tf")
            .replace(q35, "machine = \"q35,viommu=intel\""),
    );
    tf.apply();
    assert_eq!(machines()[3..], ["pc-q35-8.1,viommu=intel"; 2]);
}
