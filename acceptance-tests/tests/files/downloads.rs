use std::time::Duration;

use acceptance_tests::{Action, FileServer, Scenario, sandbox};

use super::uploads::SHA256_OF_ABC;
use super::*;

const SHA256_OF_NOTHING: &str = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

pub fn download(label: &str, url: &str, rest: &str) -> String {
    format!(
        "resource \"proxmox_download_file\" \"{label}\" {{\nnode_name = \"pve1\"\ndatastore_id = \"local\"\ncontent_type = \"iso\"\nurl = {url:?}\n{rest}\n}}\n"
    )
}

fn at(label: &str) -> String {
    format!("proxmox_download_file.{label}")
}

pub fn gzipped_zeros(tf: &Scenario, size: usize) -> Vec<u8> {
    tf.write("zeros", vec![0; size]);
    tf.command("gzip", &["-nc", "zeros"])
        .output()
        .unwrap()
        .stdout
}

fn fetches(site: &FileServer, name: &str) -> usize {
    site.requests()
        .iter()
        .filter(|request| **request == format!("GET /{name}"))
        .count()
}

#[test]
fn a_download_settles_and_is_renewed_in_place_when_its_source_changes() {
    let (pve, site) = (sandbox(), FileServer::start());
    let tf = Scenario::new().with_sandbox(&pve);
    let pin = format!("checksum = {SHA256_OF_ABC:?}\nchecksum_algorithm = \"sha256\"");
    tf.config(
        [
            download(
                "packed",
                &site.put("disk.img.gz", gzipped_zeros(&tf, 10 << 20)),
                "decompression_algorithm = \"gz\"",
            ),
            download("latest", &site.put("os+1.iso", "one"), ""),
            download(
                "frozen",
                &site.put("frozen.iso", "one"),
                "overwrite = false",
            ),
            download("pinned", &site.put("main/pinned.iso", "abc"), &pin),
            download("moved", &site.put("v1/moved.iso", "one"), ""),
            download("damaged", &site.put("damaged.iso", "one"), ""),
            download("renamed", &site.put("v1.iso", "one"), ""),
            format!(
                "resource \"terraform_data\" \"guest\" {{ triggers_replace = [{}.id] }}",
                ["packed", "latest", "pinned", "moved", "damaged"]
                    .map(at)
                    .join(".id, ")
            ),
        ]
        .concat(),
    );
    assert!(tf.apply().warnings.is_empty());
    tf.assert_settled();
    assert_eq!(
        (
            stored(&pve, "template/iso/disk.img").len(),
            fetches(&site, "disk.img.gz")
        ),
        (10 << 20, 1)
    );
    assert_eq!(tf.resource(&at("packed"))["size"], 10 << 20);
    assert_eq!(tf.resource(&at("latest"))["id"], "local:iso/os_1.iso");

    site.put("disk.img.gz", gzipped_zeros(&tf, 1 << 20));
    for name in ["os+1.iso", "frozen.iso", "main/pinned.iso", "v2.iso"] {
        site.put(name, "three");
    }
    site.put("mirror/pinned.iso", "abc");
    site.put("v2/moved.iso", "two");
    plant(&pve, "template/iso/damaged.iso", "o");
    tf.edit("v1/moved", "v2/moved")
        .edit("main/pinned", "mirror/pinned")
        .edit("v1.iso", "v2.iso");
    let applied = tf.apply().does(&[
        (&at("packed"), Action::Update),
        (&at("latest"), Action::Update),
        (&at("pinned"), Action::Update),
        (&at("moved"), Action::Update),
        (&at("damaged"), Action::Update),
        (&at("renamed"), Action::Replace),
    ]);
    applied
        .warnings
        .about(&at("latest"))
        .says("offers 5 bytes, where it offered 3");
    for (name, content) in [
        ("os_1", "three"),
        ("frozen", "one"),
        ("pinned", "abc"),
        ("moved", "two"),
        ("damaged", "one"),
        ("v2", "three"),
    ] {
        assert_eq!(
            stored(&pve, &format!("template/iso/{name}.iso")),
            content.as_bytes(),
            "{name}"
        );
    }
    assert_eq!(
        (
            stored(&pve, "template/iso/disk.img").len(),
            fetches(&site, "mirror/pinned.iso")
        ),
        (1 << 20, 0)
    );

    // Nor does a mistyped checksum cost the file; a right one replaces it.
    tf.edit(SHA256_OF_ABC, &"0".repeat(64));
    tf.apply_fails()
        .only()
        .says("left alone")
        .says("checksum mismatch");
    assert_eq!(stored(&pve, "template/iso/pinned.iso"), b"abc");
    site.put("mirror/pinned.iso", "");
    tf.edit(&"0".repeat(64), SHA256_OF_NOTHING).apply_only();
    assert_eq!(stored(&pve, "template/iso/pinned.iso"), b"");

    // A URL that has gone away costs a warning, and never the file.
    site.reply("os+1.iso", 404, &[], "");
    tf.assert_settled().warnings.only().says("404");
    tf.edit("damaged.iso\"", "typo.iso\"");
    tf.plan_fails().only().at("url").says("removed first");
    tf.edit("typo.iso\"", "typo.iso\"\nfile_name = \"damaged.iso\"");
    tf.apply_fails().only().says("left alone");
    assert_eq!(stored(&pve, "template/iso/damaged.iso"), b"one");

    tf.destroy();
    assert_eq!(listed(&pve, "template/iso"), [""; 0]);
}

#[test]
fn a_file_that_is_already_there_is_replaced_or_imported_only_on_request() {
    let (pve, site) = (sandbox(), FileServer::start());
    let tf = Scenario::new().with_sandbox(&pve);
    let [taken, found, wrong] =
        ["taken.iso", "found.iso", "wrong.iso"].map(|name| site.put(name, "theirs"));
    plant(&pve, "template/iso/taken.iso", "mine");
    plant(&pve, "template/iso/found.iso", "theirs");

    let pin = format!(
        "overwrite_unmanaged = true\nchecksum = {SHA256_OF_ABC:?}\nchecksum_algorithm = \"sha256\""
    );
    let dead = download(
        "dead",
        &site.url("dead.iso"),
        "overwrite_unmanaged = true\nfile_name = \"found.iso\"",
    );
    let errors = tf
        .config(download("taken", &taken, "") + &download("wrong", &wrong, &pin) + &dead)
        .apply_fails();
    errors.about(&at("dead")).says("left alone");
    errors
        .about(&at("taken"))
        .says("overwrite_unmanaged = true")
        .says("pve1/local:iso/taken.iso");
    errors.about(&at("wrong")).says("checksum mismatch");
    assert_eq!(
        (stored(&pve, "template/iso/taken.iso"), tf.addresses()),
        (b"mine".into(), vec![])
    );

    let long_name = download("taken", &taken, "overwrite_unmanaged = true")
        .replace("proxmox_", "proxmox_virtual_environment_");
    let import =
        "import {\nto = proxmox_download_file.found\nid = \"pve1/local:iso/found.iso\"\n}\n";
    tf.config(long_name + &download("found", &found, "") + import)
        .apply();
    assert_eq!(
        (
            stored(&pve, "template/iso/taken.iso"),
            fetches(&site, "found.iso")
        ),
        (b"theirs".into(), 0)
    );

    tf.edit("proxmox_virtual_environment_", "proxmox_");
    tf.write("moved.tf", "moved {\nfrom = proxmox_virtual_environment_download_file.taken\nto = proxmox_download_file.taken\n}\n");
    tf.apply().does(&[(&at("taken"), Action::Move)]);
    tf.destroy();
    assert_eq!(listed(&pve, "template/iso"), [""; 0]);
}

#[test]
fn a_download_that_takes_too_long_is_stopped_and_the_next_apply_finishes_it() {
    let (pve, site) = (sandbox(), FileServer::start());
    let tf = Scenario::new().with_sandbox(&pve);
    pve.set_task_duration_of("download", Duration::from_secs(600));
    tf.config(download(
        "a",
        &site.put("a.iso", "one"),
        "upload_timeout = 1",
    ))
    .apply_fails()
    .only()
    .says("still running");
    assert!(pve.wait_for_tasks(Duration::from_secs(30)));
    pve.set_task_duration_of("download", Duration::ZERO);
    tf.edit("upload_timeout = 1", "").apply();
    assert_eq!(stored(&pve, "template/iso/a.iso"), b"one");
    tf.destroy();
}

#[test]
fn a_url_that_is_not_found_is_blamed_and_not_the_missing_name() {
    let (pve, site) = (sandbox(), FileServer::start());
    let tf = Scenario::new().with_sandbox(&pve);
    let url = site.put("gone.iso", "");
    site.reply("gone.iso", 404, &[], "");
    let errors = tf.config(download("gone", &url, "")).apply_fails();
    assert!(!errors.only().says("404").text().contains("file_name"));
}
