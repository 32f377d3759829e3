//! `proxmox_cloned_vm` and `proxmox_vm`.

use acceptance_tests::{Action, Scenario, sandbox};
use pve_sandbox::Sandbox;
use serde_json::{Value as Json, json};

const CLONE: &str = "proxmox_cloned_vm.it";
const PLAIN: &str = "proxmox_vm.it";

fn with_template() -> (Sandbox, Scenario) {
    let pve = sandbox();
    let template = json!({
        "vmid": 9000, "cores": 2, "memory": 1024, "scsihw": "virtio-scsi-single", "template": 1,
        "scsi0": "local-lvm:4", "scsi1": "local-lvm:1", "ide2": "none,media=cdrom",
        "net0": "virtio,bridge=vmbr0,mtu=1400", "net1": "e1000,bridge=vmbr0", "net3": "virtio,bridge=vmbr0",
    });
    pve.api("POST", "/nodes/pve1/qemu", template).unwrap();
    let tf = Scenario::new().with_sandbox(&pve);
    (pve, tf)
}

fn clone(more: &str) -> String {
    format!(
        "resource \"proxmox_cloned_vm\" \"it\" {{\nid = 200\nnode_name = \"pve1\"\nclone = {{ source_vm_id = 9000 }}\n{more}\n}}"
    )
}

#[test]
fn a_clone_manages_only_what_it_names_and_keeps_what_it_stops_naming() {
    let (pve, tf) = with_template();
    tf.config(clone(
        r#"memory  = { size = 2048, shares = 500 }
        network = { net0 = { tag = 20, trunks = [4, 5] }, net5 = { bridge = "vmbr0" } }
        disk    = { scsi0 = { size_gb = 8, discard = "on" }, virtio0 = { file = "local-lvm:2" } }
        delete  = { network = ["net1"], disk = ["scsi1", "ide2"] }"#,
    ))
    .apply();
    let made = pve.guest_config(200);
    let has = |key: &str, parts: &[&str]| parts.iter().all(|part| made[key].contains(part));
    assert!(
        has("net0", &["tag=20", "trunks=4;5"])
            && !made["net0"].contains("mtu")
            && has("scsi0", &["size=8G", "discard=on"]),
        "{made:?}"
    );
    assert!(
        has("shares", &["500"])
            && has("cores", &["2"])
            && has("scsihw", &["single"])
            && has("virtio0", &["size=2G"])
    );
    let slots = [
        "net1", "net2", "net3", "net5", "scsi1", "ide2", "unused0", "onboot",
    ];
    assert_eq!(
        slots.map(|it| made.contains_key(it)),
        [false, false, true, true, false, false, true, false],
        "{made:?}"
    );
    assert_eq!(pve.boots(200), 1);

    let drift =
        json!({"net1": "virtio,bridge=vmbr0", "net0": "virtio,bridge=vmbr0,tag=30", "cpulimit": 1});
    pve.api("PUT", "/nodes/pve1/qemu/200/config", drift)
        .unwrap();
    tf.apply().does(&[(CLONE, Action::Update)]);
    let mended = pve.guest_config(200);
    assert!(
        mended["net0"].contains("tag=20")
            && !mended.contains_key("net1")
            && mended.contains_key("cpulimit")
    );

    tf.config(clone("")).apply();
    assert_eq!(pve.guest_config(200), mended);
    tf.config(clone("cpu = { cores = 4 }"))
        .apply()
        .warnings
        .saying("reboot_after_update");
    assert_eq!(
        (pve.boots(200), pve.pending_options(200)),
        (1, vec!["cores".to_owned()])
    );
    tf.destroy();
    assert_eq!(pve.vmids(), [9000]);
}

#[test]
fn a_clone_has_the_promises_of_a_vm() {
    let (pve, tf) = with_template();
    tf.config(clone("disk = { scsi0 = { size_gb = 2 } }"))
        .plan_fails()
        .only()
        .says("`size_gb`");
    tf.config(clone("started = false")).apply();
    tf.edit("9000", "9001").plan_fails().saying("9001");
    pve.api(
        "PUT",
        "/nodes/pve1/qemu/200/config",
        json!({"protection": 1}),
    )
    .unwrap();
    tf.config("").plan_fails().only().says("protect");

    pve.api(
        "PUT",
        "/nodes/pve1/qemu/200/config",
        json!({"protection": 0}),
    )
    .unwrap();
    let plan = tf
        .config(clone("started = false"))
        .edit("200", "201")
        .apply();
    plan.does(&[(CLONE, Action::Replace)])
        .warnings
        .saying("vm-200-disk-0");
    assert_eq!(pve.vmids(), [201, 9000]);
    pve.api("DELETE", "/nodes/pve1/qemu/201", Json::Null)
        .unwrap();
    pve.api("POST", "/nodes/pve1/qemu", json!({"vmid": 201}))
        .unwrap();
    tf.plan_fails().only().says("different guest");
}

#[test]
fn a_state_without_our_record_opens_and_its_unnamed_devices_outlast_an_edit_without_a_refresh() {
    let (pve, tf) = with_template();
    tf.config(clone("network = { net0 = { tag = 20 } }"))
        .apply_only();
    let mut state = tf.state();
    state["resources"][0]["instances"][0]
        .as_object_mut()
        .unwrap()
        .remove("private");
    tf.set_state(&state);
    tf.assert_settled();
    tf.edit("tag = 20", "tag = 21")
        .run(&["apply", "-auto-approve", "-refresh=false"])
        .succeeds();
    let held = pve.guest_config(200);
    assert!(
        held["net0"].contains("tag=21") && held.contains_key("net1") && held.contains_key("net3")
    );

    tf.forget_all();
    tf.import(CLONE, "pve1/200");
    tf.apply().does(&[(CLONE, Action::Update)]);
    assert_eq!(pve.guest_config(200), held);
}

#[test]
fn a_clone_of_a_snapshot_has_what_the_snapshot_had() {
    let pve = sandbox();
    let source = json!({"vmid": 9000, "scsi0": "local-lvm:1", "net0": "virtio,bridge=vmbr0", "net1": "virtio,bridge=vmbr0"});
    pve.api("POST", "/nodes/pve1/qemu", source).unwrap();
    pve.api(
        "POST",
        "/nodes/pve1/qemu/9000/snapshot",
        json!({"snapname": "clean"}),
    )
    .unwrap();
    pve.api(
        "PUT",
        "/nodes/pve1/qemu/9000/config",
        json!({"delete": "net1"}),
    )
    .unwrap();
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(clone("network = { net0 = { tag = 20 } }"));
    tf.edit(
        "= 9000",
        r#"= 9000, snapshot_name = "clean", bandwidth_limit = 500, target_format = "raw""#,
    )
    .apply();
    assert!(pve.guest_config(200).contains_key("net1"));
    let copy = pve
        .requests()
        .into_iter()
        .find(|it| it.is("POST", "*/clone"))
        .unwrap();
    assert_eq!(
        [&copy.params["bwlimit"], &copy.params["format"]],
        ["500", "raw"]
    );
}

#[test]
fn a_plain_vm_resets_what_it_stops_setting_and_is_never_switched() {
    let pve = sandbox();
    let tf = Scenario::new().with_sandbox(&pve);
    let config = |more: &str| {
        format!("resource \"proxmox_vm\" \"it\" {{\nid = 300\nnode_name = \"pve1\"\n{more}\n}}")
    };
    tf.config(config(
        r#"name  = "one"
        tags  = ["b", "a"]
        cpu   = { cores = 2, type = "host", flags = ["+aes"] }
        vga   = { type = "qxl" }
        rng   = { source = "/dev/urandom" }
        cdrom = { ide2 = { file_id = "none" }, sata0 = { file_id = "none" } }"#,
    ))
    .apply();
    let made = pve.guest_config(300);
    assert!(
        !pve.is_running(300) && made.get("onboot").is_none_or(|it| it == "0"),
        "{made:?}"
    );
    let stored = tf.resource(PLAIN);
    tf.forget_all();
    tf.import(PLAIN, "pve1/300");
    assert_eq!(tf.resource(PLAIN), stored);

    tf.config(config(r#"cdrom = { sata0 = { file_id = "none" } }"#))
        .apply();
    let held = pve.guest_config(300);
    assert_eq!(
        ["name", "ide2", "rng0", "sata0", "tags"].map(|it| held.contains_key(it)),
        [false, false, false, true, true]
    );
    assert!(
        held.get("cpu").is_none_or(|it| it.ends_with("kvm64"))
            && held.get("cores").is_none_or(|it| it == "1"),
        "{held:?}"
    );

    pve.api("POST", "/nodes/pve1/qemu/300/status/start", Json::Null)
        .unwrap();
    tf.edit("\"pve1\"", "\"pve2\"")
        .apply()
        .does(&[(PLAIN, Action::Update)]);
    assert!(pve.is_running(300) && pve.node_of(300) == "pve2");
}

#[test]
fn a_named_network_device_has_only_the_vlan_that_it_is_given() {
    let pve = sandbox();
    let template = json!({"vmid": 9000, "memory": 1024, "balloon": 512, "net0": "virtio,bridge=vmbr0,tag=5,firewall=1", "template": 1});
    pve.api("POST", "/nodes/pve1/qemu", template).unwrap();
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(clone("memory = { size = 256 }"))
        .plan_fails()
        .only()
        .says("less than its minimum");
    for (setting, expected) in [("", None), (", tag = 9", Some("tag=9")), ("", None)] {
        tf.config(clone(&format!(
            "network = {{ net0 = {{ bridge = \"vmbr0\"{setting} }} }}"
        )))
        .apply();
        assert_eq!(pve.guest_config(200)["net0"].split(',').nth(2), expected);
    }
}
