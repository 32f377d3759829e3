//! `proxmox_vm_disk`

use crate::*;

const DISK: &str = "proxmox_vm_disk.data";

fn lasting(more: &str) -> String {
    format!(
        "resource \"proxmox_vm_disk\" \"data\" {{\nnode_name = \"pve1\" # disk\ndatastore_id = \"local-lvm\"\nsize = 10\nvm_id = 900\n{more}\n}}\n"
    )
}

fn attached() -> String {
    disk(
        "scsi1",
        &format!(
            "datastore_id = {DISK}.datastore_id\npath_in_datastore = {DISK}.path_in_datastore\nsize = {DISK}.size"
        ),
    )
}

#[test]
fn it_grows_while_attached_is_imported_and_goes_only_as_the_plan_says() {
    let (pve, tf) = start();
    tf.config(lasting("") + &vm(&attached())).apply();
    pve.clear_requests();
    tf.edit("size = 10", "size = 12").apply();
    assert!(pve.requests().iter().any(|it| it.is("PUT", "*/120/resize")));
    assert_eq!(
        (pve.disk(120, "scsi1").unwrap().size, pve.boots(120)),
        (12 << 30, 1)
    );
    tf.edit("size = 12", "size = 11")
        .plan_fails()
        .only()
        .says("cannot shrink");

    tf.edit("size = 11", "size = 12")
        .run(&["state", "rm", DISK])
        .succeeds();
    tf.run(&["import", "-no-color", DISK, "120"]).fails();
    tf.import(DISK, "local-lvm:vm-900-disk-0");
    tf.assert_settled();

    let old = data(&pve, 120, "scsi1");
    replace(&tf, DISK);
    assert_ne!(data(&pve, 120, "scsi1"), old);

    // Terraform destroys the disk before it comes to the VM.
    let plan = tf.config(vm("")).plan();
    tf.apply_saved_plan();
    plan.warnings.saying("is destroyed").says("vm-900-disk-0");
    assert_eq!(
        (
            pve.vmids(),
            pve.volumes().iter().filter(|it| it.owner.is_some()).count()
        ),
        (vec![120], 0)
    );
}

#[test]
fn protection_and_a_user_that_stays_keep_it() {
    let (pve, tf) = start();
    tf.config(lasting("protection = true")).apply();
    tf.run(&["plan", "-json", &format!("-replace={DISK}")])
        .fails()
        .errors()
        .only()
        .says("is protected");
    assert!(
        pve.api("DELETE", "/nodes/pve1/qemu/900", Value::Null)
            .is_err()
    );
    tf.config(lasting("")).apply();
    by_hand(
        &pve,
        "POST",
        "qemu",
        json!({"vmid": 500, "scsi1": "local-lvm:vm-900-disk-0"}),
    );
    tf.destroy_fails().only().says("VM 500 uses the disk");
    assert!(pve.disk(500, "scsi1").is_some());
}

#[test]
fn two_running_guests_never_have_it() {
    let (pve, tf) = start();
    let first =
        vm(&attached()).replace("vm_id = 120", "lifecycle { create_before_destroy = true }");
    tf.config(lasting("") + &first).apply();
    let run = tf
        .run(&["apply", "-auto-approve", "-json", &format!("-replace={VM}")])
        .fails();
    run.errors().only().says("VM 100 is running with this disk");
    assert_eq!(pve.vmids(), [100, 900]);
    tf.assert_settled();

    let second = |body: &str| lasting("") + &first + &vm(body).replace("\"it\"", "\"second\"");
    tf.config(second("")).apply();
    tf.config(second(&attached()))
        .apply_fails()
        .only()
        .says("is running with this disk");
    assert!(pve.disk(120, "scsi1").is_none());
}

#[test]
fn draining_a_node_moves_it_along_on_shared_storage_and_is_refused_on_local() {
    let (pve, tf) = start();
    let config = lasting("") + &vm(&(attached() + "migrate = true"));
    tf.config(&config).apply();
    write(&pve, 120, "scsi1", 42);
    tf.config(config.replace("pve1", "pve2"))
        .plan_fails()
        .saying("while it is attached");
    tf.config(config.replace("local-lvm", "shared"))
        .plan_fails()
        .saying("while it is attached");

    tf.config(lasting("") + &vm("")).apply();
    let shared = config.replace("local-lvm", "shared");
    tf.config(&shared).apply();
    tf.config(shared.replace("pve1", "pve2")).apply();
    assert_eq!([pve.node_of(120), pve.node_of(900)], ["pve2", "pve2"]);
    assert_eq!((data(&pve, 120, "scsi1"), pve.boots(120)), (42, 1));
}

#[test]
fn it_takes_over_the_disk_of_a_running_vm_without_a_copy() {
    let (pve, tf) = start();
    tf.config(vm(&disk("scsi1", "size = 8\nserial = \"data\"")))
        .apply();
    write(&pve, 120, "scsi1", 42);
    let config = lasting("take_from {\nvm_id = 120\ninterface = \"scsi1\"\n}")
        + &vm(&attached().replace("size =", "serial = \"data\"\nsize ="));
    tf.config(config.replace("size = 10", "size = 7"))
        .plan_fails()
        .only()
        .says("has 8 GiB");
    tf.config(config)
        .apply()
        .warnings
        .saying("hands over its disk");
    let held = pve.disk(120, "scsi1").unwrap();
    assert_eq!(
        (held.owner, held.data, held.size, pve.boots(120)),
        (Some(900), 42, 10 << 30, 2)
    );
    assert!(pve.is_running(120) && pve.guest_config(120)["scsi1"].contains("serial=data"));

    replace(&tf, VM);
    assert_eq!(data(&pve, 120, "scsi1"), 42);
    tf.run(&["plan", "-json", &format!("-replace={DISK}")])
        .fails()
        .errors()
        .only()
        .says("no disk of its own");
}

fn taking() -> String {
    lasting("take_from {\nvm_id = 120\ninterface = \"scsi1\"\n}")
}

#[test]
fn a_hand_over_whose_reply_is_lost_costs_no_data_however_long_its_task_takes() {
    let (pve, tf) = start();
    tf.config(vm(&disk("scsi1", ""))).apply_only();
    write(&pve, 120, "scsi1", 42);
    pve.set_task_duration_of("qmmove", std::time::Duration::from_secs(1));
    pve.inject(
        pve_sandbox::When::request("POST", "*/move_disk"),
        pve_sandbox::Fault::ResetAfter,
    );
    tf.config(taking() + &vm(&attached())).spawn_apply().wait();
    assert!(pve.wait_for_tasks(std::time::Duration::from_secs(10)));
    tf.apply();
    assert_eq!(
        (data(&pve, 120, "scsi1"), pve.vmids()),
        (42, vec![120, 900])
    );
}

#[test]
fn a_hand_over_is_refused_in_a_run_that_could_destroy_the_disk_first() {
    let (_pve, tf) = start();
    tf.config(vm(&disk("scsi1", "delete_on_removal = true")))
        .apply_only();
    for rest in [String::new(), vm("")] {
        tf.config(taking() + &rest)
            .plan_fails()
            .saying("could lose its disk");
    }
    let run =
        tf.config(taking() + &vm(&attached()))
            .run(&["plan", "-json", &format!("-replace={VM}")]);
    run.fails().errors().saying("could lose its disk");
}

#[test]
fn a_holder_that_was_made_by_hand_is_marked_and_a_tainted_one_keeps_its_protection() {
    let (pve, tf) = start();
    by_hand(
        &pve,
        "POST",
        "qemu",
        json!({"vmid": 900, "scsi0": "local-lvm:10"}),
    );
    tf.config(lasting("protection = true")).import(DISK, "900");
    tf.apply().warnings.saying("marked as a holder");
    assert_eq!(pve.guest_config(900)["tags"], "terraform-disk");
    tf.run(&["taint", DISK]).succeeds();
    tf.plan_fails().only().says("is protected");
}

#[test]
fn a_replaced_vm_leaves_no_snapshot_inside_it() {
    let (pve, tf) = start();
    tf.config(lasting("") + &vm(&attached())).apply_only();
    by_hand(
        &pve,
        "POST",
        "qemu/120/snapshot",
        json!({"snapname": "old"}),
    );
    replace(&tf, VM);
    assert!(
        pve.requests()
            .iter()
            .any(|it| it.is("DELETE", "*/120/snapshot/old") && it.status == Some(200))
    );
}

#[test]
fn a_former_user_that_vanishes_while_it_is_asked_does_not_fail_the_next() {
    let (pve, tf) = start();
    tf.config(lasting("")).apply_only();
    let former = serde_json::json!({"vmid": 121, "scsi1": "local-lvm:vm-900-disk-0"});
    pve.api("POST", "/nodes/pve1/qemu", former).unwrap();
    tf.config(lasting("") + &vm(&attached())).plan();
    let gone = "Configuration file 'nodes/pve1/qemu-server/121.conf' does not exist";
    let asked = pve_sandbox::When::request("GET", "*/121/status/current");
    pve.inject(asked, pve_sandbox::Fault::Reply(500, gone.into()));
    pve.clear_requests();
    tf.run(&["apply", "-json", "last.tfplan"]).succeeds();
    let requests = pve.requests();
    assert!(
        requests
            .iter()
            .any(|it| it.is("GET", "*/121/status/current"))
    );
    assert!(pve.is_running(120));
}
