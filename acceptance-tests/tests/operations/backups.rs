//! `backup_before_destroy` and `restore`

use pve_sandbox::{Fault, When};

use crate::*;

const BACKUP: &str = "backup_before_destroy { datastore_id = \"local\" }\n";

#[test]
fn a_failed_backup_leaves_the_guest_running_and_none_is_ever_pruned() {
    let (pve, tf) = start();
    pve.api(
        "PUT",
        "/storage/local",
        json!({"prune-backups": "keep-last=1"}),
    )
    .unwrap();
    tf.config(vm(&BACKUP.replace("local", "local-lvm")))
        .plan_fails()
        .only()
        .says("backup");
    tf.config(vm(&(disk("scsi0", "")
        + &disk("scsi1", "backup = false")
        + BACKUP)))
        .apply_only();
    by_hand(
        &pve,
        "POST",
        "vzdump",
        json!({"vmid": 120, "storage": "local"}),
    );
    pve.inject(When::request("POST", "*/vzdump"), Fault::FailedTask);
    tf.destroy_fails().only().says("was not destroyed");
    assert!(pve.is_running(120));
    let left_out = format!(
        "nor these volumes:\n\n  {}",
        pve.disk(120, "scsi1").unwrap().volid
    );
    assert!(
        tf.destroy()
            .warnings
            .saying("comes first")
            .detail
            .ends_with(&left_out)
    );
    assert_eq!((pve.vmids(), pve.archives().len()), (vec![], 2));
}

#[test]
fn a_container_comes_back_from_the_backup_of_its_replacement() {
    let (pve, tf) = start();
    let config = container(
        "mount_point {\npath = \"/data\"\nvolume = \"local-lvm\"\nsize = \"1G\"\nbackup = true\n}\n# more",
    );
    tf.config(&config).apply_only();
    write(&pve, 130, "mp0", 42);
    // The block comes with the replacement.
    tf.edit("# more", BACKUP);
    replace(&tf, CONTAINER);
    assert_ne!(data(&pve, 130, "mp0"), 42);

    let archive = pve.archives().remove(0).volume.volid;
    let restore = |id: &str| config.replace("# more", &format!("restore {{ file_id = {id:?} }}"));
    tf.config(restore(&archive.replace("130", "131")));
    let run = tf
        .run(&["plan", "-json", &format!("-replace={CONTAINER}")])
        .fails();
    run.errors().saying("cannot be read");
    tf.config(restore(&archive))
        .plan()
        .warnings
        .saying("alone does not restore");
    replace(&tf, CONTAINER);
    assert!(data(&pve, 130, "mp0") == 42 && pve.is_running(130));
}

#[test]
fn a_replacement_is_refused_while_its_new_backup_is_not_known() {
    let (_pve, tf) = start();
    tf.config(vm("")).apply_only();
    tf.config(
        vm(&BACKUP.replace("\"local\"", "terraform_data.it.output"))
            + "resource \"terraform_data\" \"it\" { input = \"local\" }",
    );
    let run = tf
        .run(&["plan", "-json", &format!("-replace={VM}")])
        .fails();
    run.errors().only().says("known only after apply");
}
