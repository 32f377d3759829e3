//! A volume in use is never lost or renamed.

use crate::*;

const LENT: &str = "local-lvm:vm-142-disk-0";

fn owner() -> String {
    let data = disk("scsi0", "local-lvm", "size = 2");
    vm(
        "owner",
        &format!("vm_id = 142\nstarted = false\nmigrate = true\n{data}"),
    )
}

fn borrower() -> String {
    let loan = format!(
        "dynamic \"disk\" {{\nfor_each = {VM}.owner.disk\ncontent {{\ninterface = \"scsi1\"\ndatastore_id = disk.value.datastore_id\n\
         path_in_datastore = disk.value.path_in_datastore\nfile_format = disk.value.file_format\nsize = disk.value.size\n}}\n}}"
    );
    vm("user", &format!("vm_id = 143\n{loan}"))
}

#[test]
fn a_lent_disk_grows_and_is_not_taken_from_its_user() {
    let (pve, tf) = start();
    tf.config(owner() + &borrower()).apply();
    tf.edit("size = 2", "size = 3").apply();
    assert!(pve.guest_config(143)["scsi1"].contains("size=3G"));
    let grown = owner().replace("size = 2", "size = 3");
    for (from, to, deed) in [
        ("local-lvm", "local-zfs", "A move has to delete"),
        ("pve1", "pve2", "Migrating VM 142 would take away"),
        ("migrate", "template", "a template would rename"),
    ] {
        tf.config(grown.replace(from, to) + &borrower());
        let errors = harmless(&pve, || tf.apply_fails());
        errors.saying("VM 143 uses a volume of VM 142").says(deed);
    }
    tf.config(grown.clone() + &borrower().replace("vm_id = 143", "vm_id = 143\ntemplate = true"));
    harmless(&pve, || tf.apply_fails()).saying("A template cannot borrow from guest 142");

    let elsewhere = borrower().replace("143", "144").replace("pve1", "pve2");
    tf.config(grown.clone() + &elsewhere);
    harmless(&pve, || tf.apply_fails()).saying(&format!("No such volume: {LENT}"));

    let warnings = tf
        .config(grown.replace("started = false", "started = true") + &borrower())
        .plan()
        .warnings;
    warnings.saying(&format!("{LENT} would be in two running guests"));
    tf.config(grown + &borrower()).destroy();
    assert_eq!(volumes(&pve), [""; 0]);
}

#[test]
fn a_destroy_waits_for_a_user_in_the_run_and_stops_for_any_other() {
    let (pve, tf) = start();
    tf.config(owner()).apply();
    let by_id = disk(
        "scsi1",
        "local-lvm",
        "path_in_datastore = \"vm-142-disk-0\"",
    );
    tf.config(owner() + &vm("user", &format!("vm_id = 143\n{by_id}")))
        .apply();
    let run = harmless(&pve, || replacing(&tf, &[&format!("{VM}.owner")]).fails());
    run.errors()
        .only()
        .says("VM 143 uses a volume of VM 142")
        .says("was not destroyed");

    plant_vm(&pve, json!({"vmid": 300, "scsi0": LENT}));
    let plan = tf.config("provider \"proxmox\" {}").plan();
    plan.warnings.saying("VM 300 uses a volume of VM 142");
    tf.apply_fails().only().says("qm set 300 --delete scsi0");
    assert_eq!(
        (pve.vmids(), volumes(&pve)),
        (vec![142, 300], vec![LENT.into()])
    );
    call(
        &pve,
        "PUT /nodes/pve1/qemu/300/config",
        json!({"delete": "scsi0"}),
    );
    tf.apply();
    assert_eq!(volumes(&pve), [""; 0]);
}

#[test]
fn containers_share_a_volume_from_the_first_apply_until_one_gives_it_back() {
    let (pve, tf) = start();
    let mount = |volume: &str, size: &str| {
        format!("mount_point {{\npath = \"/data\"\nvolume = {volume}\nsize = {size}\n}}")
    };
    let of_owner = |field: &str| format!("{CT}.owner.mount_point[0].{field}");
    let loan = mount(&of_owner("volume"), "null");
    let owner = ct(
        "owner",
        "local-zfs",
        &format!("vm_id = 241\n{}", mount("\"local-zfs\"", "\"2G\"")),
    );
    let sized = ct(
        "sized",
        "local-zfs",
        &format!(
            "vm_id = 245\n{}",
            mount(&of_owner("volume"), &of_owner("size"))
        ),
    );
    tf.config(owner + &sized + &ct("user", "local-zfs", &format!("vm_id = 242\n{loan}")))
        .apply();
    tf.edit("2G", "3G").apply();
    let shared = pve.disk(241, "mp0").unwrap();
    assert_eq!(shared.size, 3 << 30);
    assert_eq!(
        [242, 245].map(|it| pve.disk(it, "mp0")),
        [Some(shared.clone()), Some(shared)]
    );

    tf.edit(&of_owner("size"), "\"4G\"");
    harmless(&pve, || tf.apply_fails())
        .only()
        .says("cannot grow a volume of guest 241");

    let sized = sized.replace(&of_owner("size"), "\"4G\"");
    tf.edit(&loan, "protection = true").edit(&sized, "").apply();
    assert!(!pve.guest_config(242).contains_key("unused0"));
    replace(&tf, &[&format!("{CT}.owner")]);
}

#[test]
fn a_free_id_with_stray_volumes_is_skipped_and_a_destroy_names_all_that_it_takes() {
    let (pve, tf) = start();
    let leave_stray = |vmid: u32| {
        let volume = json!({"vmid": vmid, "filename": format!("vm-{vmid}-old"), "size": "1G"});
        call(&pve, "POST /nodes/pve1/storage/local-lvm/content", volume);
    };
    leave_stray(100);
    tf.config(vm("app", &disk("scsi0", "local-lvm", "")))
        .apply();
    assert_eq!(pve.vmids(), [101]);
    leave_stray(101);
    let snapshot = |name: &str| {
        call(
            &pve,
            "POST /nodes/pve1/qemu/101/snapshot",
            json!({"snapname": name}),
        )
    };
    snapshot("monday");

    let warnings = tf.config("provider \"proxmox\" {}").plan().warnings;
    let loss = warnings.saying("VM 101 is destroyed");
    loss.says("local-lvm:vm-101-disk-0")
        .says("local-lvm:vm-101-old")
        .says("monday");
    snapshot("tuesday");
    let run = harmless(&pve, || tf.run(&["apply", "-json", "last.tfplan"]).fails());
    run.errors().only().says("has gained the snapshot tuesday");
    tf.apply();
    assert_eq!(volumes(&pve), ["local-lvm:vm-100-old"]);

    plant_vm(&pve, json!({"vmid": 300, "scsi0": "local-lvm:vm-100-old"}));
    let made = tf.config(vm("app", "vm_id = 100")).apply();
    made.warnings.saying("Id 100 has volumes already");
    tf.destroy()
        .warnings
        .saying("The stray volumes of VM 100 are kept");
    assert_eq!(volumes(&pve), ["local-lvm:vm-100-old"]);
}

#[test]
fn a_snapshot_holds_a_volume_that_its_guest_has_given_back() {
    let (pve, tf) = start();
    tf.config(owner() + &borrower()).apply();
    call(
        &pve,
        "POST /nodes/pve1/qemu/143/snapshot",
        json!({"snapname": "monday"}),
    );
    tf.config(owner() + &vm("user", "vm_id = 143")).apply();
    tf.edit("local-lvm", "local-zfs");
    harmless(&pve, || tf.apply_fails())
        .only()
        .says("qm delsnapshot 143 monday");
    call(
        &pve,
        "DELETE /nodes/pve1/qemu/143/snapshot/monday",
        Value::Null,
    );
    // That leaves the volume as an unused one.
    tf.plan_fails().only().says("qm set 143 --delete unused0");
    call(
        &pve,
        "PUT /nodes/pve1/qemu/143/config",
        json!({"delete": "unused0"}),
    );
    tf.apply();
}

#[test]
fn a_destroy_of_everything_takes_owner_and_borrower_in_any_order() {
    let (pve, tf) = start();
    let stopped = |name, vmid: u32, disk: String| {
        vm(name, &format!("vm_id = {vmid}\nstarted = false\n{disk}"))
    };
    let owner = stopped("owner", 101, disk("scsi0", "local-lvm", ""));
    tf.config(&owner).apply();
    let loan = || {
        disk(
            "scsi1",
            "local-lvm",
            "path_in_datastore = \"vm-101-disk-0\"",
        )
    };
    tf.config(owner + &stopped("a", 102, loan()) + &stopped("z", 103, loan()))
        .apply();
    tf.run(&["destroy", "-json", "-auto-approve", "-parallelism=1"])
        .succeeds();
    assert_eq!(volumes(&pve), [""; 0]);
}

#[test]
fn a_plan_that_starts_both_owner_and_borrower_warns() {
    let (_pve, tf) = start();
    let stopped = |name, vmid: u32, disk: String| {
        vm(name, &format!("vm_id = {vmid}\nstarted = false\n{disk}"))
    };
    let owner = stopped("owner", 101, disk("scsi0", "local-lvm", ""));
    tf.config(&owner).apply();
    let loan = disk(
        "scsi1",
        "local-lvm",
        "path_in_datastore = \"vm-101-disk-0\"",
    );
    let both = owner + &stopped("borrower", 102, loan);
    tf.config(&both).apply();
    tf.config(both.replace("started = false", "started = true"));
    let warnings = tf.run(&["plan", "-json"]).succeeds().warnings();
    assert!(warnings.mention("local-lvm:vm-101-disk-0 would be in two running guests"));
}
