//! Mount points keep their data through every edit.

use acceptance_tests::Action;

use super::*;

#[test]
fn mount_points_grow_come_move_and_go_without_losing_a_volume() {
    let pve = cluster();
    let tf = Scenario::new().with_sandbox(&pve);
    let with = |mounts: &[(&str, &str, &str)]| {
        let mounts: String = mounts
            .iter()
            .map(|(path, volume, size)| mount(path, volume, size))
            .collect();
        tf.config(container(203, &format!("{ETH0}{mounts}")))
    };
    let data = |key: &str| pve.disk(203, key).unwrap().data;
    with(&[("/data", "local-lvm", "10G"), ("/logs", "local-lvm:2", "")]).apply();
    let before = ["rootfs", "mp0", "mp1"].map(data);
    assert_eq!(
        tf.resource(&address(203))["mount_point"][0]["volume"],
        "local-lvm:vm-203-disk-1"
    );

    let grown = [
        ("/cache", "local-zfs", "512M"),
        ("/logs", "local-lvm:2", ""),
        ("/data", "local-lvm", "20G"),
    ];
    with(&grown)
        .apply()
        .does(&[(&address(203), Action::Update)]);
    holds(
        &pve,
        203,
        &[
            "mp0 local-lvm:vm-203-disk-1 mp=/data size=20G",
            "mp1 mp=/logs size=2G",
            "mp2 mp=/cache size=512M",
        ],
    );
    assert_eq!(
        (["rootfs", "mp0", "mp1"].map(data), pve.boots(203)),
        (before, 1)
    );

    with(&[grown[2], grown[0], grown[1]]).assert_settled();
    with(&[grown[0], grown[1], ("/data", "local-lvm", "15G")])
        .plan_fails()
        .only()
        .says("cannot shrink");
    by_hand(
        &pve,
        "PUT",
        203,
        "/resize",
        json!({ "disk": "mp0", "size": "25G" }),
    );
    with(&grown)
        .assert_settled()
        .warnings
        .saying("larger than configured");

    let cache = data("mp2");
    let applied = with(&[
        ("/var/log", "local-lvm", "2G"),
        ("/cache", "local-lvm", "1G"),
    ])
    .apply();
    applied
        .warnings
        .saying("/data is detached")
        .says("local-lvm:vm-203-disk-1");
    applied
        .warnings
        .saying("/logs of container 203 is mounted at /var/log");
    assert_eq!(["rootfs", "unused0", "mp1"].map(data), before);
    holds(
        &pve,
        203,
        &["mp1 mp=/var/log", "mp2 local-lvm:vm-203-disk-3 size=1G"],
    );
    assert_eq!(
        (data("mp2"), pve.boots(203), pve.pending_options(203).len()),
        (cache, 2, 0)
    );

    // One that was added by hand stays, and the detached one comes back by its id.
    by_hand(
        &pve,
        "PUT",
        203,
        "/config",
        json!({ "mp3": "local-lvm:1,mp=/hand" }),
    );
    with(&[
        ("/old", "local-lvm:vm-203-disk-1", ""),
        ("/var/log", "local-lvm", "2G"),
        ("/cache", "local-lvm", "1G"),
    ])
    .apply();
    holds(
        &pve,
        203,
        &["mp3 mp=/hand", "mp4 local-lvm:vm-203-disk-1 mp=/old"],
    );
    destroy(&tf, &pve);
}
