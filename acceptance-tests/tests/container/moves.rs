//! What ties a container to its node goes before a move, and comes after it.

use crate::*;

fn bind(path: &str, folder: &str) -> String {
    format!("mount_point {{\npath = {path:?}\nvolume = {folder:?}\n}}\n")
}

fn on(node: &str, vmid: u32, body: &str) -> String {
    container(vmid, &format!("migrate = true\n{body}")).replacen("pve1", node, 1)
}

#[test]
fn one_apply_moves_a_container_whatever_it_mounts_of_its_node() {
    let pve = cluster();
    let tf = as_root(&pve);
    plant(&pve, 300, json!({"mp0": "local-lvm:1,mp=/data"}));
    let lent = pve.disk(300, "mp0").unwrap();
    let media = bind("/media", "/srv/media");
    let nested = media.clone() + &mount("/media/cache", "local-lvm", "1G");
    let cases: [(u32, &str, &str); 6] = [
        (201, &media, ""),
        (202, "", &media),
        (203, &nested, &nested),
        (204, &media, &mount("/media", "local-lvm", "1G")),
        (205, &bind("/data", &lent.volid), ""),
        (206, "device_passthrough { path = \"/dev/dri/card0\" }", ""),
    ];
    tf.config(cases.map(|(vmid, body, _)| on("pve1", vmid, body)).concat())
        .apply_only();
    let cache = pve.disk(203, "mp1").unwrap().data;
    let after = cases.map(|(vmid, _, body)| on("pve2", vmid, body));
    let warnings = tf.config(after.concat()).apply().warnings;

    for (vmid, ..) in cases {
        assert_eq!(
            (
                pve.node_of(vmid).as_str(),
                pve.is_running(vmid),
                pve.boots(vmid)
            ),
            ("pve2", true, 2),
            "container {vmid}"
        );
    }
    warnings
        .saying("mp0 of container 203 refers to pve2")
        .says("/srv/media");
    holds(&pve, 203, &["mp0 /srv/media mp=/media"]);
    assert_eq!(pve.disk(203, "mp1").unwrap().data, cache);
    assert!(
        pve.disk(204, "mp0")
            .unwrap()
            .volid
            .starts_with("local-lvm:")
    );
    assert_eq!(pve.disk(300, "mp0").unwrap().data, lent.data);

    by_hand(
        &pve,
        "PUT",
        201,
        "/config",
        json!({"mp0": "/srv/hand,mp=/hand"}),
    );
    tf.edit("pve2", "pve3")
        .plan_fails()
        .only()
        .says("mp0 ties container 201 to pve2")
        .says("pct set 201 --delete mp0");
}

#[test]
fn a_clone_reaches_a_storage_that_only_its_node_has() {
    let pve = cluster();
    let tf = Scenario::new().with_sandbox(&pve);
    plant(
        &pve,
        900,
        json!({"rootfs": "shared:1", "mp0": "shared:1,mp=/data"}),
    );
    pve.api("PUT", "/storage/local-zfs", json!({"nodes": "pve2"}))
        .unwrap();
    let clone = clone_of(900, "node_name = \"pve1\"\ndatastore_id = \"local-zfs\"");
    tf.config(bare(200, &clone).replacen("pve1", "pve2", 1))
        .apply();
    for slot in ["rootfs", "mp0"] {
        assert!(option(&pve, 200, slot).starts_with("local-zfs:"), "{slot}");
    }
    assert_eq!(
        (pve.node_of(200).as_str(), pve.volumes().len()),
        ("pve2", 4)
    );
}
