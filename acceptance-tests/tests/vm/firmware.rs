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

#[test]
fn other_secure_boot_keys_take_a_new_efi_disk_and_keep_the_old_one() {
    let (pve, tf) = start();
    let with = |name, vmid, size| {
        let efi = format!("efi_disk {{\ntype = \"{size}\"\npre_enrolled_keys = var.keys\n}}");
        vm(name, &format!("vm_id = {vmid}\nbios = \"ovmf\"\n{efi}"))
    };
    let config = with("large", 110, "4m") + &with("small", 111, "2m");
    tf.config(config.replace("var.keys", "false")).apply_only();
    let contents = |vmid, slot| pve.disk(vmid, slot).unwrap().data;
    let before = [contents(110, "efidisk0"), contents(111, "efidisk0")];

    tf.config(config.replace("var.keys", "true"));
    tf.apply()
        .warnings
        .saying("efidisk0 is detached from VM 110");
    assert_has(
        &pve,
        110,
        &[("efidisk0", "pre-enrolled-keys=1,ms-cert=2023k")],
    );
    assert_eq!(
        [contents(110, "unused0"), contents(111, "efidisk0")],
        before
    );

    tf.config(config.replace("var.keys", "null"))
        .assert_settled();
}
