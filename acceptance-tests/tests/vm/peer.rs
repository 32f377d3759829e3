//! bpg/proxmox 0.111.1 as the oracle. `fixtures/bpg.json` holds the writes that it sent for
//! `fixtures/bpg.tf`, and the state that it left. With its executable in `BPG_PROVIDER`, the test
//! runs it and records that file again.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use acceptance_tests::{Action, Provider, announce};
use pve_sandbox::qcow2_image;

use crate::*;

const CONFIG: &str = include_str!("fixtures/bpg.tf");

fn prepared() -> (Sandbox, Scenario) {
    let (pve, tf) = start();
    make_template(&pve, "local-lvm");
    std::fs::write(
        pve.storage_path("local").join("import/cloud.qcow2"),
        qcow2_image(3 << 30),
    )
    .unwrap();
    std::fs::write(
        pve.storage_path("local").join("snippets/user.yaml"),
        "#cloud-config",
    )
    .unwrap();
    (pve, tf)
}

fn replay(pve: &Sandbox, tf: &Scenario) {
    let recorded: Value = serde_json::from_str(include_str!("fixtures/bpg.json")).unwrap();
    for write in recorded["writes"].as_array().unwrap() {
        pve.api(
            write[0].as_str().unwrap(),
            write[1].as_str().unwrap(),
            write[2].clone(),
        )
        .unwrap();
    }
    tf.config(CONFIG).set_state(&recorded["state"]);
}

/// A cluster as bpg left it, and its state handed over to this provider.
fn migrated() -> (Sandbox, Scenario) {
    let (pve, tf) = prepared();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/vm/fixtures/bpg.json");
    if let Some(peer) = std::env::var_os("BPG_PROVIDER") {
        tf.use_peer(Provider::Proxmox, Path::new(&peer));
        tf.config(CONFIG)
            .run(&["apply", "-auto-approve"])
            .succeeds();
        let sent = pve
            .requests()
            .into_iter()
            .filter(|request| request.is_write() && request.status == Some(200));
        let writes: Vec<Value> = sent
            .map(|request| json!([request.method, request.path, request.params]))
            .collect();
        tf.replace_peer(Provider::Proxmox);
        std::fs::write(
            fixture,
            format!("{:#}\n", json!({"writes": writes, "state": tf.state()})),
        )
        .unwrap();
    } else {
        announce("bpg/proxmox itself, without BPG_PROVIDER; its recording is replayed");
        replay(&pve, &tf);
    }
    pve.clear_requests();
    (pve, tf)
}

/// A VM's options, less what is random and what says the same as nothing.
fn meaning(pve: &Sandbox, vmid: u32) -> BTreeMap<String, BTreeSet<String>> {
    const DEFAULTS: [&str; 9] = [
        "size=4M",
        "max_bytes=1024",
        "period=1000",
        "aio=io_uring",
        "backup=1",
        "cache=none",
        "discard=ignore",
        "replicate=1",
        "type=virtio",
    ];
    let options = pve.guest_config(vmid).into_iter().filter(|(key, value)| {
        !["meta", "vmgenid", "cipassword"].contains(&key.as_str())
            && (key.as_str(), value.as_str()) != ("sockets", "1")
    });
    let options = options.map(|(key, value)| {
        let parts = value
            .split(',')
            .filter(|part| !part.starts_with("uuid=") && !DEFAULTS.contains(part))
            .map(|part| {
                let bare = [
                    "enabled=", "cputype=", "type=", "host=", "source=", "model=",
                ]
                .iter()
                .find_map(|head| part.strip_prefix(head));
                match bare.unwrap_or(part) {
                    nic if nic.starts_with("virtio=") => "virtio".to_owned(),
                    // The numbers depend on the order of allocation.
                    volume if volume.contains("-disk-") => {
                        volume.split("-disk-").next().unwrap().to_owned()
                    }
                    // bpg makes a clone's cloud-init drive anew, which drops it from the boot order.
                    part => part.replace(";ide2", ""),
                }
            });
        let zero_counts =
            ["balloon", "acpi", "tablet", "ciupgrade", "startup"].contains(&key.as_str());
        let parts: BTreeSet<String> = parts
            .filter(|part| zero_counts || !(part == "0" || part.ends_with("=0")))
            .collect();
        (key, parts)
    });
    options.filter(|(_, parts)| !parts.is_empty()).collect()
}

#[test]
fn the_peers_state_opens_unchanged_and_the_same_hcl_leaves_the_same_vms() {
    let (theirs, tf) = migrated();
    tf.assert_settled();

    tf.apply();
    assert_eq!(writes(&theirs), [""; 0]);

    let (ours, fresh) = prepared();
    fresh.config(CONFIG).apply();
    assert_eq!(ours.vmids(), theirs.vmids());
    for vmid in ours.vmids() {
        assert_eq!(meaning(&ours, vmid), meaning(&theirs, vmid), "VM {vmid}");
    }
    for name in ["ipv4_addresses", "network_interface_names", "boot_order"] {
        assert_eq!(
            fresh.resource(&address("full"))[name],
            tf.resource(&address("full"))[name],
            "{name}"
        );
    }
    fresh.destroy();

    // The peer's state cannot tell an operator's move from an edit, so neither replaces a VM.
    tf.edit("\"pve2\"", "\"pve3\"")
        .assert_settled()
        .warnings
        .saying("stays on pve");

    // What the peer was told to set is managed; what its state never held is left alone.
    tf.edit("description = \"Café\\n\"", "")
        .edit("interface = \"scsi1\"", "interface = \"scsi2\"");
    tf.apply().does(&[
        (&address("full"), Action::Update),
        (&address("copy"), Action::Update),
    ]);
    assert_has(&theirs, 201, &[("description", "")]);
    assert_has(
        &theirs,
        202,
        &[
            ("scsi0", "size=20G"),
            ("scsi1", ""),
            ("scsi2", "size=3G"),
            ("bios", "ovmf"),
        ],
    );
    assert!(theirs.disk(202, "unused0").is_some() && theirs.boots(201) == 1);
    tf.destroy();
    assert_eq!(theirs.vmids(), [9000]);
}

#[test]
fn the_peers_placeholder_for_an_id_replaces_nothing_without_a_refresh() {
    let (pve, tf) = prepared();
    replay(&pve, &tf);
    let mut state = tf.state();
    for resource in state["resources"].as_array_mut().unwrap() {
        resource["instances"][0]["attributes"]["vm_id"] = json!(-1);
    }
    tf.set_state(&state);
    let run = tf.run(&["plan", "-json", "-refresh=false"]).succeeds();
    let changes = run.messages("planned_change");
    let actions = changes
        .iter()
        .filter_map(|it| it["change"]["action"].as_str());
    assert_eq!(BTreeSet::from_iter(actions), ["update"].into());
}

#[test]
fn a_destroy_of_the_peers_state_without_a_refresh_names_no_borrowed_volume() {
    let (pve, tf) = prepared();
    replay(&pve, &tf);
    let mut state = tf.state();
    let mut resources = state["resources"].as_array_mut().unwrap().iter_mut();
    let copy = resources.find(|it| it["name"] == "copy").unwrap();
    copy["instances"][0]["attributes"]["disk"][0]["path_in_datastore"] = json!("vm-777-disk-0");
    tf.set_state(&state);
    let run = tf.run(&["plan", "-json", "-destroy", "-refresh=false"]);
    let warnings = run.succeeds().warnings();
    warnings.saying("VM 201 is destroyed").says(":vm-201-disk-");
    assert!(!warnings.mention("vm-777"), "{warnings}");
}

#[test]
fn a_machine_version_that_the_peer_only_read_stays() {
    let (pve, tf) = prepared();
    replay(&pve, &tf);
    let pinned = json!({"machine": "pc-i440fx-10.0"});
    pve.api("PUT", "/nodes/pve1/qemu/200/config", pinned)
        .unwrap();
    let mut state = tf.state();
    let mut resources = state["resources"].as_array_mut().unwrap().iter_mut();
    let plain = resources.find(|it| it["instances"][0]["attributes"]["id"] == "200");
    plain.unwrap()["instances"][0]["attributes"]["machine"] = json!("pc-i440fx-10.0");
    tf.set_state(&state);
    tf.assert_settled();
}
