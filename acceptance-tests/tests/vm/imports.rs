use acceptance_tests::{Action, on_both_clis};

use crate::*;

fn build_by_hand(pve: &Sandbox) {
    let options = json!({
        "vmid": 113, "name": "legacy", "description": "Größe\n\n- a", "tags": "b;a", "agent": "1", "cores": 2, "memory": 2048,
        "ostype": "l26", "bios": "ovmf", "efidisk0": "local-lvm:1,efitype=4m", "tpmstate0": "local-lvm:1,version=v2.0",
        "scsi0": "local-lvm:2.5,discard=on,mbps_rd=5", "scsi10": "shared:1,format=qcow2", "virtio1": "local-zfs:0.5",
        "ide0": "none,media=cdrom", "ide2": "local-lvm:cloudinit", "cipassword": "secret", "ciuser": "me", "ipconfig1": "ip=dhcp",
        "net1": "e1000,bridge=vmbr0,firewall=1", "serial1": "socket", "usb2": "spice", "vga": "serial1", "startup": "order=2",
        "localtime": 1, "rng0": "/dev/urandom", "watchdog": "i6300esb",
    });
    by_hand(pve, "POST", "", options);
    by_hand(pve, "POST", "/113/status/start", Value::Null);
}

fn import(name: &str, id: &str) -> String {
    format!("import {{\nto = {}\nid = \"{id}\"\n}}\n", address(name))
}

#[test]
fn a_generated_configuration_is_valid_and_plans_no_change() {
    on_both_clis(|tf| {
        let pve = sandbox();
        let tf = tf.with_sandbox(&pve);
        build_by_hand(&pve);
        make_template(&pve, "shared");
        pve.api("POST", "/nodes/pve2/qemu", json!({"vmid": 114}))
            .unwrap();
        tf.config(
            import("legacy", "pve1/113") + &import("bare", "114") + &import("base", "pve3/9000"),
        );
        let (plan, generated) = tf.generate_config();
        assert!(
            plan.actions
                .values()
                .all(|action| *action == Action::Import),
            "{plan:?}"
        );
        assert!(!generated.contains("secret") && generated.contains("scsi10"));
        tf.apply();
        assert_eq!(writes(&pve), [""; 0]);

        let data = pve.disk(113, "scsi0").unwrap().data;
        tf.write(
            "generated.tf",
            generated.replace("\"local-lvm\"", "\"local-zfs\""),
        );
        tf.apply();
        let moved = pve.disk(113, "scsi0").unwrap();
        assert!(
            moved.volid.starts_with("local-zfs:")
                && moved.data == data
                && option(&pve, 113, "unused0").is_empty()
        );
        tf.destroy();
        assert!(pve.vmids().is_empty());
    });
}

#[test]
fn an_imported_vm_keeps_all_that_its_configuration_leaves_out() {
    let (pve, tf) = start();
    build_by_hand(&pve);
    let before = pve.guest_config(113);
    let account = "initialization {\nuser_account { password = \"secret\" }\n}";
    let body = format!(
        "name = \"legacy\"\nagent {{ enabled = true }}\nclone {{ vm_id = 9000 }}\n{account}\n{}",
        disk("scsi0", "size = 2\nfile_id = \"local:iso/a.img\"")
    );
    tf.config(vm("legacy", &body));
    tf.import(&address("legacy"), "113");
    tf.assert_settled();

    tf.edit("name = \"legacy\"", "name = \"legacy\"\ntags = [\"new\"]")
        .edit("size = 2", "size = 3");
    tf.apply().does(&[(&address("legacy"), Action::Update)]);
    let mut after = pve.guest_config(113);
    after.retain(|key, value| before.get(key) != Some(value));
    assert_eq!(
        (
            after.into_keys().collect::<Vec<_>>(),
            pve.guest_config(113).len()
        ),
        (vec!["scsi0".into(), "tags".into()], before.len())
    );
    assert_eq!(pve.boots(113), 1);

    for (id, cause) in [("pve1/999", "non-existent"), ("pve1/web", "<node>/<vm_id>")] {
        tf.config(vm("other", ""));
        let run = tf
            .run(&["import", "-no-color", &address("other"), id])
            .fails();
        assert!(run.stderr.contains(cause), "{}", run.stderr);
    }
    tf.destroy();
}

#[test]
fn an_id_that_contradicts_an_imported_vm_is_refused_until_it_is_tainted_or_changed() {
    let (pve, tf) = start();
    build_by_hand(&pve);
    tf.config(import("legacy", "113") + &vm("legacy", "vm_id = 114"));
    tf.plan_fails()
        .only()
        .at("vm_id")
        .says("VM 113 was imported with `vm_id = 113`")
        .says("terraform taint");

    tf.edit("114", "113").apply_only();
    tf.config(vm("legacy", "vm_id = 114"));
    tf.apply_fails()
        .only()
        .says("conflicts with the imported VM");
    tf.run(&["plan", "-destroy"]).succeeds();
    assert_eq!((writes(&pve), pve.vmids()), (vec![], vec![113]));

    let replaced = [(&*address("legacy"), Action::Replace)];
    let imported = tf.state();
    tf.run(&["taint", &address("legacy")]).succeeds();
    tf.plan().does(&replaced);
    tf.set_state(&imported);
    tf.config(vm("legacy", "vm_id = 113\ntags = [\"ours\"]"))
        .apply_only();
    tf.edit("113", "114").plan().does(&replaced);
}
