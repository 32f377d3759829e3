//! `proxmox_snapshot` and `snapshot_before_change`

use crate::*;

const SNAPSHOT: &str = "proxmox_snapshot.it";

#[test]
fn a_snapshot_is_taken_edited_imported_and_taken_again_of_a_replacement() {
    for (config, address, path) in [
        (vm(&disk("scsi0", "")), VM, "qemu/120"),
        (container(""), CONTAINER, "lxc/130"),
    ] {
        let (pve, tf) = start();
        let snapshot = format!(
            "resource \"proxmox_snapshot\" \"it\" {{\nvm_id = {address}.vm_id\nname = \"clean\"\ndescription = \" Café\\r\\n\"\n}}"
        );
        tf.config(config.clone() + &snapshot).apply();
        tf.edit(" Café\\r\\n", "tea")
            .apply()
            .does(&[(SNAPSHOT, Action::Update)]);
        tf.run(&["state", "rm", SNAPSHOT]).succeeds();
        tf.apply_fails().only().says("terraform import");
        tf.import(SNAPSHOT, &format!("{}/clean", &path[path.len() - 3..]));
        tf.assert_settled();
        replace(&tf, address);
        assert_eq!(snapshots(&pve, path), ["clean"]);
        tf.config(config).apply();
        assert_eq!(snapshots(&pve, path), [""; 0]);
    }
}

#[test]
fn each_restart_is_preceded_by_a_snapshot_and_only_the_oldest_of_those_go() {
    let guard = "snapshot_before_change { keep = 2 }\ndescription = \"a\"\n";
    let vm = vm(&format!(
        "{guard}cpu {{ cores = 1 }}\n{}",
        disk("scsi0", "")
    ));
    let container = container(&format!("{guard}console {{ tty_count = 1 }}"));
    for (config, path) in [(vm, "qemu/120"), (container, "lxc/130")] {
        let (pve, tf) = start();
        tf.config(config).apply_only();
        by_hand(
            &pve,
            "POST",
            &format!("{path}/snapshot"),
            json!({"snapname": "terraform_mine"}),
        );
        tf.edit("\"a\"", "\"b\"").apply_only();
        assert_eq!(snapshots(&pve, path).len(), 1);
        tf.edit("= 1 }", "= 3 }").apply_only();
        let first = snapshots(&pve, path).remove(0);
        let config_in = |name: &str| {
            by_hand(
                &pve,
                "GET",
                &format!("{path}/snapshot/{name}/config"),
                Value::Null,
            )
        };
        let setting = |name: &str| {
            config_in(name)[if path.starts_with("qemu") {
                "cores"
            } else {
                "tty"
            }]
            .to_string()
        };
        assert!(setting(&first).contains('1'));
        tf.edit("= 3 }", "= 4 }").apply_only();
        tf.edit("= 4 }", "= 5 }").apply();
        let left = snapshots(&pve, path);
        assert!(left.len() == 3 && left[2] == "terraform_mine", "{left:?}");
        assert!(left[..2].iter().all(|it| !setting(it).contains('1')));
    }
}

#[test]
fn a_disk_that_takes_no_snapshot_is_refused_at_plan() {
    let (_pve, tf) = start();
    let raw = disk("scsi0", "datastore_id = \"shared\"\nfile_format = \"raw\"");
    tf.config(vm(&format!(
        "snapshot_before_change {{}}\ncpu {{ cores = 1 }}\n{raw}"
    )))
    .apply_only();
    tf.edit("cores = 1", "cores = 2")
        .plan_fails()
        .only()
        .says("can take no snapshot");
}
