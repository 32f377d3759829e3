//! What is sure to fail is refused at plan, and what the run may mend is warned of.

use crate::*;

#[test]
fn an_id_that_is_doubled_or_a_strangers_is_refused() {
    let (pve, tf) = start();
    plant_vm(&pve, json!({"vmid": 555}));
    tf.config(
        vm("a", "vm_id = 101") + &ct("b", "local-lvm", "vm_id = 101") + &vm("c", "vm_id = 555"),
    );
    let errors = harmless(&pve, || tf.apply_fails());
    errors.saying("Id 101 is used twice");
    errors.saying("Id 555 is taken").says("terraform import");

    let first = "lifecycle { create_before_destroy = true }";
    tf.config(vm("a", &format!("vm_id = 101\n{first}"))).apply();
    let run = harmless(&pve, || replacing(&tf, &[&format!("{VM}.a")]).fails());
    run.errors().only().says("create_before_destroy");
}

#[test]
fn snapshots_and_missing_storages_forbid_a_move_a_migration_or_a_conversion() {
    let (pve, tf) = start();
    let here = json!({"storage": "here", "type": "dir", "path": "/srv", "content": "images,rootdir", "nodes": "pve1"});
    call(&pve, "POST /storage", here);
    let app = vm(
        "app",
        &format!(
            "vm_id = 148\nmigrate = true\n{}",
            disk("scsi0", "local-lvm", "")
        ),
    );
    let files = ct("files", "here", "vm_id = 149\nmigrate = true");
    tf.config(app.clone() + &files).apply();
    call(
        &pve,
        "POST /nodes/pve1/qemu/148/snapshot",
        json!({"snapname": "monday"}),
    );
    for (from, to) in [
        ("local-lvm", "local-zfs"),
        ("pve1", "pve2"),
        ("migrate", "template"),
    ] {
        let errors = harmless(&pve, || {
            tf.config(app.replace(from, to) + &files).apply_fails()
        });
        errors
            .only()
            .says("VM 148 has snapshots")
            .says("qm delsnapshot 148 monday");
    }
    tf.config(app + &files.replace("pve1", "pve2"));
    harmless(&pve, || tf.apply_fails())
        .only()
        .says("Container 149 needs storage here on pve2");
}

#[test]
fn a_template_with_linked_clones_neither_grows_nor_goes_before_them() {
    let (pve, tf) = start();
    let base = vm(
        "base",
        &format!(
            "vm_id = 900\ntemplate = true\n{}",
            disk("scsi0", "local-zfs", "size = 2")
        ),
    );
    let linked = vm(
        "linked",
        &format!(
            "vm_id = 101\nmigrate = true\nclone {{\nvm_id = {VM}.base.vm_id\nfull = false\n}}"
        ),
    );
    tf.config(base.clone() + &linked).apply();
    tf.config(base.replace("size = 2", "size = 3") + &linked);
    harmless(&pve, || tf.apply_fails())
        .only()
        .says("A disk of template 900 cannot grow");
    tf.config(base.clone() + &linked.replace("pve1", "pve2"));
    harmless(&pve, || tf.apply_fails())
        .only()
        .says("VM 101 is a linked clone on local storage");

    tf.config(linked.replace(&format!("{VM}.base.vm_id"), "900"));
    tf.plan()
        .warnings
        .saying("VM 101 is a linked clone of VM 900");
    harmless(&pve, || tf.apply_fails())
        .only()
        .says("VM 900 was not destroyed");
    tf.config(base + &linked).destroy();
    assert_eq!(volumes(&pve), [""; 0]);
}

#[test]
fn a_new_guests_missing_template_is_only_a_warning() {
    let (pve, tf) = start();
    let plan = tf.config(vm("copy", "clone { vm_id = 900 }")).plan();
    plan.warnings.only().says("No such template");
    plant_template(&pve, 900, "local-lvm");
    tf.apply_saved_plan();
    tf.assert_settled();
}

#[test]
fn a_guest_that_needs_a_purge_is_not_stopped_in_vain() {
    let (pve, tf) = start();
    tf.config(vm("app", "vm_id = 101\npurge_on_destroy = false"))
        .apply();
    call(&pve, "POST /cluster/ha/resources", json!({"sid": "vm:101"}));
    harmless(&pve, || tf.destroy_fails())
        .only()
        .says("VM 101 needs a purge");
}
