//! Mount points inside one another.

use acceptance_tests::Action;

use crate::*;

#[test]
fn a_mount_point_around_another_is_mounted_first() {
    let pve = cluster();
    let tf = as_root(&pve);
    let (media, db) = (
        mount("/media", "/srv/media", ""),
        mount("/data/db", "local-lvm", "1G"),
    );
    let data = mount("/data", "/srv/data", "");
    let source = format!("clone {{ vm_id = {}.vm_id }}\n", address(243));
    let config = |mounts: &[&str]| {
        container(243, "template = true")
            + &bare(244, &(source.clone() + &mounts.concat()))
            + &container(247, &(db.clone() + &data))
    };
    tf.config(config(&[&media, &db])).apply();
    holds(&pve, 244, &["mp0 /srv/media mp=/media", "mp1 mp=/data/db"]);
    holds(&pve, 247, &["mp0 mp=/data", "mp1 mp=/data/db"]);
    let volume = pve.disk(244, "mp1");

    tf.config(config(&[&media, &data, &db]));
    let applied = tf.apply().does(&[(&address(244), Action::Update)]);
    applied
        .warnings
        .saying("244 is restarted")
        .says("mount_point./data");
    holds(
        &pve,
        244,
        &["mp0 mp=/media", "mp2 mp=/data", "mp3 mp=/data/db"],
    );
    assert_eq!((pve.disk(244, "mp3"), pve.boots(244)), (volume, 2));
    assert_eq!(
        ["mp1", "unused0"].map(|key| option(&pve, 244, key)),
        ["", ""]
    );
}
