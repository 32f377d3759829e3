//! An edit means what the user meant.

use crate::*;

#[test]
fn the_boot_order_follows_the_system_disk_to_another_bus() {
    let (pve, tf) = start();
    let (system, data) = (
        disk("scsi0", "local-lvm", ""),
        disk("scsi1", "local-lvm", ""),
    );
    tf.config(vm(
        "app",
        &format!("vm_id = 144\nnetwork_device {{}}\n{system}{data}"),
    ))
    .apply();
    let volume = pve.disk(144, "scsi0");
    tf.edit(&data, "").apply();
    let moved = disk(
        "virtio0",
        "local-lvm",
        "path_in_datastore = \"vm-144-disk-0\"",
    );
    tf.edit(&system, &moved).apply();
    assert_eq!(pve.disk(144, "virtio0"), volume);
    assert_eq!(pve.guest_config(144)["boot"], "order=virtio0;net0");
}

#[test]
fn a_conversion_does_not_override_reboot_after_update() {
    let (pve, tf) = start();
    tf.config(vm("app", "vm_id = 101\nreboot_after_update = false"))
        .apply();
    tf.edit("vm_id = 101", "vm_id = 101\ntemplate = true");
    harmless(&pve, || tf.apply_fails())
        .only()
        .says("Set `started = false` too");
    tf.edit("vm_id = 101", "vm_id = 101\nstarted = false")
        .apply();
    assert_eq!(pve.guest_config(101)["template"], "1");
}

#[test]
fn a_guest_that_leaves_ha_is_started_in_the_same_apply() {
    let (pve, tf) = start();
    let entry = format!(
        "resource \"proxmox_haresource\" \"it\" {{\nresource_id = \"vm:${{{VM}.app.vm_id}}\"\n}}"
    );
    tf.config(vm("app", "vm_id = 101\nstarted = true") + &entry)
        .apply();
    call(&pve, "POST /nodes/pve1/qemu/101/status/stop", Value::Null);
    tf.edit(&entry, "").apply();
    assert!(pve.is_running(101));
}
