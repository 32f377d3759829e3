//! Edits in place, above all the removal of options.

use acceptance_tests::{Action, Scenario, sandbox};
use pve_sandbox::Version;
use serde_json::{Value, json};

use crate::{PVE8, PVE9, call, cluster, get};

/// `config` without the lines that set these arguments.
fn without(config: &str, arguments: &[&str]) -> String {
    let kept = config
        .lines()
        .filter(|line| !arguments.contains(&line.split_whitespace().next().unwrap_or("")));
    kept.collect::<Vec<_>>().join("\n")
}

#[test]
fn removed_arguments_are_removed_from_the_server_in_place() {
    let cluster = cluster(Version::Pve9);
    let tf = Scenario::new().with_sandbox(&cluster);
    tf.config(PVE9).apply_only();
    let optional = [
        "comment",
        "email",
        "first_name",
        "last_name",
        "keys",
        "enabled",
        "expiration_date",
        "groups",
        "mediated_devices",
        "state",
        "failback",
        "max_relocate",
        "max_restart",
        "strict",
        "disable",
        "servers",
        "keyboard",
        "max_workers",
        "migration_type",
        "bandwidth_limit_clone",
        "ha_shutdown_policy",
        "next_id",
    ];
    tf.config(without(PVE9, &optional))
        .edit("\"VM.PowerMgmt\", \"VM.Audit\"", "");
    tf.edit("Europe/Vienna", "UTC")
        .edit("pve1 = 2, pve2 = null", "pve1 = 0, pve2 = 7");
    tf.edit("name = \"radio\"", "name = \"radio\"\n comment = \"New\"")
        .edit("/srv", "/mnt");
    let applied = tf.edit(", replication_target = \"mail\"", "").apply();
    assert!(
        applied
            .actions
            .values()
            .all(|action| *action == Action::Update)
    );

    let null = Value::Null;
    for (path, expected) in [
        (
            "/access/users/full@pve",
            json!({ "enable": 1, "expire": 0, "groups": [], "comment": null, "email": null, "keys": null }),
        ),
        (
            "/access/groups/ops",
            json!({ "comment": null, "members": [] }),
        ),
        ("/access/roles/Power", json!({ "VM.Audit": null })),
        (
            "/cluster/mapping/pci/gpu",
            json!({ "mdev": null, "description": null }),
        ),
        (
            "/cluster/mapping/usb/radio",
            json!({ "description": "New" }),
        ),
        (
            "/cluster/mapping/dir/media",
            json!({ "map": ["node=pve1,path=/mnt"] }),
        ),
        (
            "/cluster/ha/resources/vm:101",
            json!({ "state": "started", "failback": null, "max_relocate": null }),
        ),
        (
            "/cluster/ha/rules/pinned",
            json!({ "nodes": "pve1,pve2:7", "strict": null }),
        ),
        (
            "/cluster/ha/rules/apart",
            json!({ "disable": null, "comment": null }),
        ),
        (
            "/nodes/pve1/dns",
            json!({ "search": "example.com", "dns1": null }),
        ),
        ("/nodes/pve1/time", json!({ "timezone": "UTC" })),
        (
            "/cluster/options",
            json!({ "keyboard": null, "ha": null, "next-id": null, "bwlimit": "migration=500000" }),
        ),
        (
            "/cluster/options",
            json!({ "migration": { "type": "secure", "network": "192.0.2.0/24" } }),
        ),
        (
            "/cluster/options",
            json!({ "notify": { "package-updates": "never" } }),
        ),
    ] {
        let held = get(&cluster, path);
        for (key, value) in expected.as_object().unwrap() {
            assert_eq!(
                held.get(key).unwrap_or(&null),
                value,
                "{key} in {path}: {held}"
            );
        }
    }
    tf.destroy();
    assert_eq!(get(&cluster, "/nodes/pve1/dns")["search"], "example.com");
    assert_eq!(
        get(&cluster, "/nodes/pve1/qemu").as_array().unwrap().len(),
        2
    );
}

#[test]
fn ha_groups_are_edited_in_place_and_a_new_guest_id_replaces_the_ha_resource() {
    let cluster = cluster(Version::Pve8);
    let tf = Scenario::new().with_sandbox(&cluster);
    tf.config(PVE8).apply_only();
    tf.config(without(PVE8, &["comment", "restricted"]))
        .edit("vm:100", "vm:101")
        .apply()
        .does(&[
            ("proxmox_hagroup.full", Action::Update),
            ("proxmox_haresource.grouped", Action::Replace),
        ]);
    let group = get(&cluster, "/cluster/ha/groups/full");
    assert_eq!(
        json!([group["comment"], group["restricted"], group["nofailback"]]),
        json!([null, null, 1])
    );
    assert_eq!(get(&cluster, "/cluster/ha/resources")[0]["sid"], "vm:101");
    tf.destroy();
}

#[test]
fn settings_that_proxmox_respells_settle_and_other_options_are_left_alone() {
    let cluster = sandbox();
    call(
        &cluster,
        "PUT",
        "/cluster/options",
        json!({ "keyboard": "fr", "bwlimit": "move=7", "mac_prefix": "02:00" }),
    );
    let before = get(&cluster, "/cluster/options");
    let tf = Scenario::new().with_sandbox(&cluster);
    tf.config(
        r#"resource "proxmox_cluster_options" "this" {
          description           = "Café\r\nsecond line"
          console               = "applet"
          bandwidth_limit_clone = 1
          next_id               = {}
        }
        resource "proxmox_virtual_environment_dns" "pve2" {
          node_name = "pve2"
          domain    = "a.example b.example"
        }"#,
    )
    .apply();
    tf.edit("= 1", "= 2").apply();
    let options = get(&cluster, "/cluster/options");
    assert_eq!(
        json!([options["keyboard"], options["bwlimit"]]),
        json!(["fr", "move=7,clone=2"])
    );
    assert_eq!(
        tf.resource("proxmox_cluster_options.this")["mac_prefix"],
        "02:00"
    );
    tf.destroy();
    assert_eq!(get(&cluster, "/cluster/options"), before);
}
