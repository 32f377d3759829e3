//! What ties a VM to its node goes before a move, and comes after it.

use crate::*;

fn as_root(pve: &Sandbox) -> Scenario {
    let tf = Scenario::new().with_sandbox(pve);
    tf.log_in_as_root(pve);
    tf
}

fn on(node: &str, vmid: u32, body: &str) -> String {
    let body = format!("vm_id = {vmid}\nmigrate = true\n{body}");
    vm(&format!("vm{vmid}"), &body).replacen("pve1", node, 1)
}

fn card(attribute: &str) -> String {
    format!("hostpci {{\ndevice = \"hostpci0\"\n{attribute}\n}}\n")
}

fn add_bridge(pve: &Sandbox, node: &str, name: &str) {
    let path = format!("/nodes/{node}/network");
    pve.api("POST", &path, json!({"iface": name, "type": "bridge"}))
        .unwrap();
    pve.api("PUT", &path, Value::Null).unwrap();
}

fn map_card(pve: &Sandbox, id: &str, nodes: &[&str], moves_live: bool) {
    let map = nodes.iter();
    let map = Vec::from_iter(map.map(|node| format!("node={node},path=0000:01:00.0,id=10de:1234")));
    let mapping = json!({"id": id, "map": map, "live-migration-capable": u8::from(moves_live)});
    pve.api("POST", "/cluster/mapping/pci", mapping).unwrap();
}

fn add_image(pve: &Sandbox) -> &'static str {
    let path = pve.storage_path("local").join("template/iso/tools.iso");
    std::fs::write(path, "iso").unwrap();
    "cdrom { file_id = \"local:iso/tools.iso\" }\n"
}

#[test]
fn one_apply_moves_a_vm_whatever_ties_it_to_its_node() {
    let pve = sandbox();
    let tf = as_root(&pve);
    add_bridge(&pve, "pve1", "vmbr1");
    add_bridge(&pve, "pve2", "vmbr2");
    map_card(&pve, "here", &["pve1"], false);
    map_card(&pve, "both", &["pve1", "pve2"], false);
    map_card(&pve, "live", &["pve1", "pve2"], true);
    let image = add_image(&pve);
    let (raw, other) = (card("id = \"0000:01:00\""), card("id = \"0000:02:00\""));
    let booting = format!("boot_order = [\"hostpci0\"]\n{raw}");
    let (both, live) = (card("mapping = \"both\""), card("mapping = \"live\""));
    let linux = "operating_system { type = \"l26\" }\n";
    let stick = format!("{linux}usb {{ host = \"1-2\" }}");
    let nic = |bridge: &str| format!("network_device {{ bridge = \"{bridge}\" }}");
    let host_disk = disk(
        "scsi1",
        "datastore_id = \"\"\npath_in_datastore = \"/dev/sdb\"",
    );
    let ports = "serial_device { device = \"/dev/ttyS0\" }\nmemory { shared = 16 }";
    // Before, after, and how often it has booted by then.
    let cases: [(u32, &str, &str, u32); 14] = [
        (141, &raw, "", 2),
        (142, "", &raw, 2),
        (143, &raw, &other, 2),
        (144, &booting, &booting, 2),
        (145, &card("mapping = \"here\""), "", 2),
        (146, &both, &both, 2),
        (147, &live, &live, 1),
        (148, &stick, linux, 1),
        (149, image, image, 1),
        (150, image, "cdrom { file_id = \"none\" }", 1),
        (151, &nic("vmbr1"), &nic("vmbr0"), 1),
        (152, &nic("vmbr1"), &nic("vmbr2"), 2),
        (153, &host_disk, "", 1),
        (154, ports, "", 2),
    ];
    let before = cases.map(|(vmid, body, ..)| on("pve1", vmid, body));
    tf.config(before.concat()).apply_only();
    let after = cases.map(|(vmid, _, body, _)| on("pve2", vmid, body));
    let warnings = tf.config(after.concat()).apply().warnings;

    for (vmid, .., boots) in cases {
        let announced = warnings.mention(&format!("VM {vmid} is restarted"));
        assert_eq!(
            (
                pve.node_of(vmid).as_str(),
                pve.is_running(vmid),
                pve.boots(vmid),
                announced
            ),
            ("pve2", true, boots, boots == 2),
            "VM {vmid}"
        );
        // Proxmox strikes a detached disk from the boot order only at the next start.
        let pending = if vmid == 153 { &["boot"][..] } else { &[] };
        assert_eq!(pve.pending_options(vmid), pending, "VM {vmid}");
    }
    warnings.saying("VM 146 cannot move live").says("hostpci0");
    warnings.saying("hostpci0 of VM 144 refers to pve2");
    assert_has(&pve, 141, &[("hostpci0", "")]);
    assert_has(&pve, 143, &[("hostpci0", "0000:02:00")]);
    assert_has(
        &pve,
        144,
        &[("hostpci0", "0000:01:00"), ("boot", "order=hostpci0")],
    );
    assert_has(&pve, 149, &[("ide3", "local:iso/tools.iso")]);
    assert_has(&pve, 152, &[("net0", "bridge=vmbr2")]);
}

#[test]
fn a_move_that_cannot_succeed_leaves_the_vm_as_it_was() {
    let pve = sandbox();
    let tf = as_root(&pve);
    map_card(&pve, "here", &["pve1"], false);
    let image = add_image(&pve);
    let host_disk = disk(
        "scsi1",
        "datastore_id = \"\"\npath_in_datastore = \"/dev/sdb\"",
    );
    let raw = card("id = \"0000:01:00\"");
    let bodies: [(u32, &str); 6] = [
        (101, ""),
        (102, &host_disk),
        (103, &format!("reboot_after_update = false\n{raw}")),
        (104, &card("mapping = \"here\"")),
        (105, image),
        (106, &raw),
    ];
    let config = |moved: &[u32]| {
        let node = |vmid| {
            if moved.contains(&vmid) {
                "pve2"
            } else {
                "pve1"
            }
        };
        bodies
            .map(|(vmid, body)| on(node(vmid), vmid, body))
            .concat()
    };
    tf.config(config(&[])).apply_only();
    by_hand(
        &pve,
        "PUT",
        "/101/config",
        json!({"parallel0": "/dev/parport0"}),
    );

    let errors = tf.config(config(&[101, 102, 103])).plan_fails();
    assert_eq!(errors.len(), 3, "{errors}");
    errors
        .saying("parallel0 ties VM 101 to pve1")
        .says("qm set 101 --delete parallel0");
    errors.saying("scsi1 ties VM 102").says("another disk");
    errors.about(&address("vm103")).says("reboot_after_update");

    pve.set_fails_to_migrate(106, true);
    tf.config(config(&[104, 105, 106]).replace("tools.iso", "absent.iso"));
    pve.clear_requests();
    let errors = tf.apply_fails();
    errors.saying("hostpci0 of VM 104 is not mapped on pve2");
    errors.saying("VM 105 needs a file on pve2");
    errors.about(&address("vm106")).says("migration aborted");
    assert!(writes(&pve).iter().all(|write| write.contains("/106/")));
    assert_eq!(
        (pve.node_of(106).as_str(), pve.is_running(106)),
        ("pve1", true)
    );
    assert_has(&pve, 106, &[("hostpci0", "0000:01:00")]);
}

#[test]
fn a_device_whose_removal_is_pending_still_needs_the_restart() {
    let pve = sandbox();
    let tf = as_root(&pve);
    tf.config(on("pve1", 100, &card("id = \"0000:01:00\"")))
        .apply_only();
    tf.config(on("pve1", 100, "reboot_after_update = false"))
        .apply_only();
    let warnings = tf.config(on("pve2", 100, "")).apply().warnings;
    warnings.saying("VM 100 is restarted");
    assert_eq!((pve.node_of(100).as_str(), pve.boots(100)), ("pve2", 2));
}

#[test]
fn a_clone_reaches_a_storage_that_only_its_node_has_and_sheds_a_local_image() {
    let (pve, tf) = start();
    make_template(&pve, "shared");
    pve.api("PUT", "/storage/local-zfs", json!({"nodes": "pve2"}))
        .unwrap();
    add_image(&pve);
    let options =
        json!({"vmid": 9001, "scsi0": "shared:1", "ide3": "local:iso/tools.iso,media=cdrom"});
    by_hand(&pve, "POST", "", options);
    let clone = |source: u32, body: &str| {
        format!("started = false\nclone {{\nvm_id = {source}\nnode_name = \"pve1\"\n{body}\n}}\n")
    };
    let config = on("pve2", 101, &clone(9000, "datastore_id = \"local-zfs\""))
        + &on("pve2", 102, &(clone(9001, "") + "# drive"));
    tf.config(config)
        .plan_fails()
        .only()
        .says("ide3 ties a clone of VM 9001 to pve1");

    tf.edit("# drive", "cdrom { file_id = \"none\" }").apply();
    for slot in ["scsi0", "ide2"] {
        assert!(option(&pve, 101, slot).starts_with("local-zfs:"), "{slot}");
    }
    let volumes = pve.volumes().into_iter();
    assert_eq!(volumes.filter(|it| it.owner == Some(101)).count(), 2);
    assert_eq!([pve.node_of(101), pve.node_of(102)], ["pve2", "pve2"]);
}
