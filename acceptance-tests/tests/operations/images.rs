//! `reimage` and `delete_on_removal`

use crate::*;

const IMAGE: &str = "import_from = \"local:import/debian-13.qcow2\"\nreimage = true";

#[test]
fn a_failed_import_leaves_the_old_disk_in_its_slot_and_the_vm_running() {
    let (pve, tf) = start();
    tf.config(vm(&disk("scsi0", IMAGE))).apply();
    let old = data(&pve, 120, "scsi0");
    tf.edit("13", "14")
        .edit("vm_id", "reboot_after_update = false\nvm_id");
    tf.plan_fails().only().says("needs the VM to be off");
    pve.inject(
        pve_sandbox::When::request("POST", "*/120/config"),
        pve_sandbox::Fault::FailedTask,
    );
    tf.edit("reboot_after_update = false", "").apply_fails();
    assert!(pve.is_running(120) && data(&pve, 120, "scsi0") == old);
    tf.apply();
    assert_eq!(data(&pve, 120, "unused0"), old);
}

#[test]
fn the_first_image_of_an_imported_disk_is_only_recorded() {
    let (pve, tf) = start();
    by_hand(
        &pve,
        "POST",
        "qemu",
        json!({"vmid": 120, "scsi0": "local-lvm:8"}),
    );
    let old = data(&pve, 120, "scsi0");
    tf.config(vm(&disk("scsi0", IMAGE))).import(VM, "120");
    tf.apply().warnings.saying("keeps its disk");
    assert_eq!(data(&pve, 120, "scsi0"), old);
    tf.edit("13", "14").apply();
    assert_eq!(data(&pve, 120, "unused0"), old);
}

#[test]
fn only_a_disk_that_asked_for_it_is_deleted_with_its_block() {
    let (pve, tf) = start();
    tf.config(vm(
        &(disk("scsi0", "") + &disk("scsi1", "delete_on_removal = true"))
    ))
    .apply();
    let (kept, doomed) = (
        data(&pve, 120, "scsi0"),
        pve.disk(120, "scsi1").unwrap().volid,
    );
    by_hand(
        &pve,
        "POST",
        "qemu/120/snapshot",
        json!({"snapname": "old"}),
    );
    tf.config(vm(""))
        .plan_fails()
        .only()
        .says("qm delsnapshot 120 old");
    by_hand(&pve, "DELETE", "qemu/120/snapshot/old", Value::Null);
    tf.apply()
        .warnings
        .saying("scsi1 of VM 120 is deleted")
        .says(&doomed);
    let left = pve.volumes().into_iter().filter(|it| it.owner == Some(120));
    assert_eq!(Vec::from_iter(left.map(|it| it.data)), [kept]);
}

#[test]
fn a_rollback_to_the_former_image_shows_as_drift() {
    let (pve, tf) = start();
    tf.config(vm(&(disk("scsi0", IMAGE) + "snapshot_before_change {}")))
        .apply_only();
    tf.edit("13", "14").apply_only();
    let name = snapshots(&pve, "qemu/120").remove(0);
    by_hand(
        &pve,
        "POST",
        &format!("qemu/120/snapshot/{name}/rollback"),
        Value::Null,
    );
    tf.apply().does(&[(VM, Action::Update)]);
    assert!(
        pve.origin_of(&pve.disk(120, "scsi0").unwrap())
            .unwrap()
            .ends_with("14.qcow2")
    );
}
