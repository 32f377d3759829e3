use acceptance_tests::Action;

use crate::*;

fn sized(slots: &[(&str, u32)]) -> String {
    let disks: String = slots
        .iter()
        .map(|(slot, size)| disk(slot, &format!("size = {size}")))
        .collect();
    vm("data", &format!("vm_id = 110\n{disks}"))
}

fn data(pve: &Sandbox, slots: &[&str]) -> Vec<(u64, u64)> {
    slots
        .iter()
        .map(|slot| pve.disk(110, slot).unwrap())
        .map(|volume| (volume.data, volume.size))
        .collect()
}

#[test]
fn removing_reordering_and_inserting_blocks_touches_no_other_disk() {
    let (pve, tf) = start();
    tf.config(sized(&[
        ("scsi0", 8),
        ("scsi1", 10),
        ("scsi2", 12),
        ("scsi3", 14),
    ]));
    tf.apply_only();
    by_hand(&pve, "POST", "/110/config", json!({"scsi7": "local-lvm:1"}));
    let others = ["scsi0", "scsi2", "scsi3", "scsi7"];
    let (before, removed) = (data(&pve, &others), data(&pve, &["scsi1"]));

    tf.config(sized(&[("scsi0", 8), ("scsi2", 12), ("scsi3", 14)]));
    tf.apply()
        .warnings
        .saying("scsi1 is detached")
        .says("local-lvm:vm-110-disk-1")
        .says("Detaching deletes nothing");
    assert_eq!(
        (data(&pve, &others), data(&pve, &["unused0"])),
        (before.clone(), removed.clone())
    );
    assert_eq!(option(&pve, 110, "scsi1"), "");

    tf.config(sized(&[("scsi3", 14), ("scsi2", 12), ("scsi0", 8)]));
    tf.assert_settled();

    tf.config(
        sized(&[("scsi1", 6), ("scsi3", 14), ("scsi2", 12), ("scsi0", 8)])
            .replace("size = 6", "size = 6\nserial = \"new\""),
    );
    tf.apply();
    assert_has(&pve, 110, &[("scsi1", "size=6G,serial=new")]);
    assert_ne!(data(&pve, &["scsi1"])[0].0, removed[0].0);
    assert_eq!(
        (
            data(&pve, &others),
            data(&pve, &["unused0"]),
            pve.boots(110)
        ),
        (before, removed, 1)
    );
    tf.destroy()
        .warnings
        .saying("is destroyed")
        .says("vm-110-disk-1")
        .says("vm-110-disk-4");
}

#[test]
fn a_disk_grows_and_moves_but_never_shrinks_and_drift_blocks_nothing() {
    let (pve, tf) = start();
    tf.config(sized(&[("scsi0", 8)]));
    tf.apply_only();
    let original = pve.disk(110, "scsi0").unwrap().data;
    tf.edit(
        "size = 8",
        "size = 10\ndatastore_id = \"shared\"\nfile_format = \"qcow2\"",
    );
    tf.apply().does(&[(&address("data"), Action::Update)]);
    let moved = pve.disk(110, "scsi0").unwrap();
    assert_eq!(
        (moved.volid.as_str(), moved.size, moved.data),
        ("shared:110/vm-110-disk-0.qcow2", 10 << 30, original)
    );
    assert_eq!((pve.volumes().len(), pve.boots(110)), (1, 1));

    tf.edit("size = 10", "size = 9");
    tf.plan_fails().only().at("size").says("cannot shrink");
    tf.edit("vm_id = 110", "vm_id = 111");
    tf.plan()
        .does(&[(&address("data"), Action::Replace)])
        .warnings
        .saying("is replaced")
        .says(&moved.volid);
    tf.edit("vm_id = 111", "vm_id = 110").edit("size = 9", "");
    tf.assert_settled();

    tf.edit("datastore_id", "size = 10\ndatastore_id")
        .edit("vm_id = 110", "vm_id = 110\nname = \"grown\"");
    by_hand(
        &pve,
        "PUT",
        "/110/resize",
        json!({"disk": "scsi0", "size": "20G"}),
    );
    tf.apply()
        .warnings
        .saying("larger than configured")
        .says("size = 20");
    assert_eq!(pve.disk(110, "scsi0").unwrap().size, 20 << 30);
    let replaced = tf.run(&[
        "apply",
        "-auto-approve",
        "-no-color",
        "-replace",
        &address("data"),
    ]);
    replaced.succeeds();
    assert_eq!(pve.disk(110, "scsi0").unwrap().size, 10 << 30);

    by_hand(
        &pve,
        "PUT",
        "/110/resize",
        json!({"disk": "scsi0", "size": "20G"}),
    );
    by_hand(&pve, "POST", "/110/status/stop", Value::Null);
    by_hand(&pve, "POST", "/110/template", Value::Null);
    tf.destroy();
    assert!(pve.volumes().is_empty());
}

#[test]
fn firmware_and_cloud_init_drives_change_in_place_and_push_out_no_disk() {
    let (pve, tf) = start();
    tf.config(vm(
        "data",
        "vm_id = 110\nefi_disk {}\ntpm_state {}\ninitialization {}\ncdrom {\nfile_id = \"none\"\n}",
    ));
    tf.apply_only();
    by_hand(&pve, "POST", "/110/config", json!({"scsi4": "local-lvm:1"}));
    let (variables, keys) = (data(&pve, &["efidisk0"]), data(&pve, &["tpmstate0"]));

    tf.edit(
        "initialization {}",
        "initialization { interface = \"scsi4\" }",
    );
    tf.plan_fails()
        .only()
        .at("interface")
        .says("would push out");

    tf.edit("scsi4", "ide3").edit(
        "file_id = \"none\"",
        "file_id = \"none\"\ninterface = \"ide2\"",
    );
    tf.edit("efi_disk {}", "efi_disk { type = \"4m\" }").edit(
        "tpm_state {}",
        "reboot_after_update = false\ntpm_state { datastore_id = \"local-zfs\" }",
    );
    tf.plan_fails().only().says("needs the VM to be off");

    tf.edit("reboot_after_update = false", "");
    tf.apply()
        .does(&[(&address("data"), Action::Update)])
        .warnings
        .saying("efidisk0 is detached");
    assert_eq!(
        (data(&pve, &["unused0"]), data(&pve, &["tpmstate0"])),
        (variables, keys)
    );
    assert_has(
        &pve,
        110,
        &[
            ("efidisk0", "efitype=4m"),
            ("ide2", "none"),
            ("ide3", "local-lvm:vm-110-cloudinit"),
        ],
    );
    assert!(option(&pve, 110, "tpmstate0").starts_with("local-zfs:") && pve.boots(110) == 2);
    tf.destroy();
}

#[test]
fn a_borrowed_disk_follows_its_owner_and_outlives_the_borrower() {
    let (pve, tf) = start();
    let owner = vm(
        "data",
        &format!(
            "vm_id = 110\nstarted = false\n{}",
            disk("scsi0", "size = 4")
        ),
    );
    let of = |field| format!("{field} = {}.disk[0].{field}\n", address("data"));
    let borrowed = disk(
        "scsi1",
        &["datastore_id", "path_in_datastore", "size"]
            .map(of)
            .concat(),
    );
    tf.config(owner.clone() + &vm("user", &format!("vm_id = 111\n{borrowed}")));
    tf.apply();
    tf.edit("size = 4", "size = 6");
    tf.apply();
    assert_has(&pve, 111, &[("scsi1", "local-lvm:vm-110-disk-0,size=6G")]);
    tf.config(owner.replace("size = 4", "size = 6"));
    assert!(!tf.apply().warnings.mention("vm-110-disk-0"));
    assert_eq!((pve.vmids(), pve.volumes().len()), (vec![110], 1));
    tf.destroy();
}

#[test]
fn a_disk_with_a_pending_change_still_moves_and_grows() {
    let (pve, tf) = start();
    tf.config(
        sized(&[("scsi0", 8)]).replace("vm_id = 110", "vm_id = 110\nreboot_after_update = false"),
    );
    tf.apply_only();
    let original = data(&pve, &["scsi0"])[0].0;
    tf.edit("size = 8", "size = 9\ndiscard = \"on\"");
    tf.apply();
    tf.edit(
        "size = 9",
        "size = 10\ndatastore_id = \"local-zfs\"\nfile_format = \"qcow2\"",
    );
    tf.apply();
    tf.assert_settled().warnings.saying("stays raw");
    by_hand(&pve, "POST", "/110/status/stop", Value::Null);
    by_hand(&pve, "POST", "/110/status/start", Value::Null);
    assert_has(
        &pve,
        110,
        &[
            ("scsi0", "local-zfs:vm-110-disk-0,discard=on,size=10G"),
            ("unused0", ""),
        ],
    );
    assert_eq!(data(&pve, &["scsi0"]), [(original, 10 << 30)]);
    tf.destroy();
}

#[test]
fn a_written_volume_name_that_went_stale_detaches_nothing_and_survives_no_replacement() {
    let (pve, tf) = start();
    tf.config(sized(&[("scsi0", 8)]));
    tf.apply_only();
    tf.edit(
        "size = 8",
        "size = 8\npath_in_datastore = \"vm-110-disk-0\"",
    );
    let refused = tf
        .run(&["plan", "-json", "-replace", &address("data")])
        .fails();
    refused
        .errors()
        .only()
        .says("destroys local-lvm:vm-110-disk-0");
    tf.edit("vm-110-disk-0", "vm-110-disk-7");
    tf.assert_settled();
    tf.destroy();
    assert!(pve.volumes().is_empty());
}

#[test]
fn protection_that_was_set_since_the_plan_is_not_lifted_for_a_detach() {
    let (pve, tf) = start();
    tf.config(sized(&[("scsi0", 1), ("scsi1", 1)])).apply_only();
    tf.config(sized(&[("scsi0", 1)])).plan();
    by_hand(&pve, "PUT", "/110/config", json!({"protection": 1}));
    pve.clear_requests();
    let run = tf.run(&["apply", "-json", "last.tfplan"]).fails();
    run.errors().only().says("The VM is protected");
    assert_eq!(writes(&pve), [""; 0]);

    tf.edit("vm_id = 110", "vm_id = 110\nprotection = false")
        .apply_only();
    assert_has(&pve, 110, &[("protection", ""), ("scsi1", "")]);
    assert!(pve.disk(110, "unused0").is_some());
}
