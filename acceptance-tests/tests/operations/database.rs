//! `examples/database`

use acceptance_tests::on_both_clis;

use crate::*;

const DB: &str = "proxmox_virtual_environment_vm.db";

#[test]
fn the_data_survives_a_new_image_a_rebuild_and_a_destroy() {
    on_both_clis(|tf| {
        let pve = cluster();
        let tf = tf.with_sandbox(&pve);
        tf.config(example("database/main.tf")).plan();
        assert_eq!(tf.planned_change(DB)["after"]["ipv4_address"], "192.0.2.50");
        tf.apply();
        write(&pve, 150, "scsi1", 42);
        let (before, system) = (pve.guest_config(150), data(&pve, 150, "scsi0"));
        let image = || pve.origin_of(&pve.disk(150, "scsi0").unwrap()).unwrap();

        tf.var("image", "local:import/debian-14.qcow2");
        let plan = tf.apply().does(&[(DB, Action::Update)]);
        plan.warnings.saying("is restarted").says("scsi0");
        let after = pve.guest_config(150);
        assert!(
            ["net0", "smbios1", "boot", "scsi1"]
                .iter()
                .all(|it| after[*it] == before[*it]),
            "{after:?}"
        );
        assert!(image().ends_with("14.qcow2") && after["scsi0"].contains("size=20G"));
        assert_eq!((data(&pve, 150, "unused0"), pve.boots(150)), (system, 2));

        replace(&tf, DB);
        assert_eq!((data(&pve, 150, "scsi1"), pve.archives().len()), (42, 1));
        write(&pve, 150, "scsi0", 7);

        tf.destroy_fails().only().says("is protected");
        let run = tf
            .run(&[
                "destroy",
                "-auto-approve",
                "-json",
                &format!("-target={DB}"),
            ])
            .succeeds();
        let archive = pve
            .archives()
            .into_iter()
            .map(|it| it.volume.volid)
            .max()
            .unwrap();
        run.warnings().saying("was backed up").says(&archive);
        assert!(!pve.vmids().contains(&150));

        tf.var("backup", &archive)
            .apply()
            .does(&[(DB, Action::Create)]);
        assert_eq!(
            (data(&pve, 150, "scsi0"), data(&pve, 150, "scsi1")),
            (7, 42)
        );
        assert_eq!(
            pve.disk(150, "scsi1").unwrap().volid,
            before["scsi1"].split(',').next().unwrap()
        );
        assert!(pve.is_running(150) && !pve.guest_config(150).contains_key("description"));
    });
}
