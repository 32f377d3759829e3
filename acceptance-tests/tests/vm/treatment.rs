//! The attributes that say how a VM is made and destroyed, rather than what it is.

use pve_sandbox::{Fault, When};

use crate::*;

#[test]
fn a_destroy_takes_unreferenced_disks_and_the_ha_entry_along_unless_told_not_to() {
    let (pve, tf) = start();
    let stopped = |name, body: &str| vm(name, &format!("started = false\n{body}"));
    let config = [
        stopped("usual", "vm_id = 101"),
        stopped(
            "tidy",
            "vm_id = 102\ndelete_unreferenced_disks_on_destroy = false",
        ),
        stopped("listed", "vm_id = 103\npurge_on_destroy = false"),
    ];
    tf.config(config.concat()).apply_only();
    for vmid in [101, 102] {
        let volume = json!({"vmid": vmid, "filename": format!("vm-{vmid}-disk-9"), "size": "1G"});
        pve.api("POST", "/nodes/pve1/storage/local-lvm/content", volume)
            .unwrap();
    }
    for sid in ["vm:101", "vm:103"] {
        let entry = json!({"sid": sid, "state": "stopped"});
        pve.api("POST", "/cluster/ha/resources", entry).unwrap();
    }

    let run = tf.run(&["destroy", "-auto-approve", "-json"]).fails();
    run.errors().only().says("VM 103 needs a purge");
    let warnings = run.warnings();
    warnings
        .saying("VM 101 is destroyed")
        .says("local-lvm:vm-101-disk-9");
    assert!(!warnings.mention("VM 102"), "{warnings}");
    let volumes = Vec::from_iter(pve.volumes().into_iter().map(|volume| volume.volid));
    assert_eq!(volumes, ["local-lvm:vm-102-disk-9"]);
    let entries = pve
        .api("GET", "/cluster/ha/resources", Value::Null)
        .unwrap();
    let sids = Vec::from_iter(
        entries
            .as_array()
            .unwrap()
            .iter()
            .map(|entry| &entry["sid"]),
    );
    assert_eq!((pve.vmids(), sids), (vec![103], vec![&json!("vm:103")]));
}

#[test]
fn a_failing_clone_is_tried_as_often_as_retries_says() {
    let (pve, tf) = start();
    let mut config = String::new();
    for (name, source, retries) in [
        ("once", 901, ""),
        ("twice", 902, "retries = 2"),
        ("thrice", 903, "retries = 3"),
    ] {
        by_hand(&pve, "POST", "", json!({"vmid": source}));
        let copies = When::request("POST", &format!("*/{source}/clone"));
        pve.inject(copies.times(2), Fault::FailedTask);
        let clone = format!("clone {{\nvm_id = {source}\n{retries}\n}}");
        config += &vm(
            name,
            &format!("vm_id = {}\nstarted = false\n{clone}", source - 800),
        );
    }
    assert_eq!(tf.config(config).apply_fails().len(), 2);
    let tries = [901, 902, 903].map(|source| {
        let clone = format!("POST /nodes/pve1/qemu/{source}/clone");
        writes(&pve).iter().filter(|write| **write == clone).count()
    });
    assert_eq!(tries, [1, 2, 3]);
    assert_eq!(
        (pve.vmids(), tf.addresses()),
        (vec![103, 901, 902, 903], vec![address("thrice")])
    );
}
