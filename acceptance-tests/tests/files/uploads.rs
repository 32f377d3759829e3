//! What travels through the API, with no SSH set up at all.

use std::fs;
use std::time::Duration;

use acceptance_tests::{Action, FileServer, Scenario, sandbox};
use pve_sandbox::{Fault, When, qcow2_image};
use serde_json::json;

use super::*;

pub const SHA256_OF_ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

fn from(label: &str, path: &str, rest: &str) -> String {
    file(
        label,
        &format!("source_file {{\npath = {path:?}\n{rest}\n}}"),
    )
}

#[test]
fn images_and_templates_are_uploaded_from_paths_and_urls() {
    let (pve, site) = (sandbox(), FileServer::start());
    let tf = Scenario::new().with_sandbox(&pve);
    let boot: Vec<u8> = (0..1 << 20).map(|at| (at % 251) as u8).collect();
    tf.write("boot.iso", &boot);
    tf.write("disk.qcow2", qcow2_image(1 << 30));
    let lookup = |name: &str| {
        format!(
            "data {name:?} \"boot\" {{\nnode_name = \"pve1\"\ndatastore_id = \"local\"\ncontent_type = \"iso\"\nfile_name = {FILE}.boot.file_name\n}}\n"
        )
    };
    let endless = raw_server(
        b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nno length".into(),
        false,
    );
    // Too long to hold, it is counted first.
    let long = vec![7; 5 << 20];
    let long_url = raw_server(
        [&b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n"[..], &long].concat(),
        false,
    );
    tf.config(
        [
            from("long", &long_url, "file_name = \"long.img\""),
            from("boot", "boot.iso", ""),
            from("disk", "disk.qcow2", ""),
            from("template", &site.put("ct.tar.xz", "one"), ""),
            from(
                "pinned",
                &site.put("pinned.img", "abc"),
                &format!("checksum = {:?}", SHA256_OF_ABC.to_uppercase()),
            ),
            from("endless", &endless, "file_name = \"endless.img\""),
            lookup("proxmox_file"),
            lookup(FILE),
        ]
        .concat(),
    );
    pve.inject(
        When::request("POST", "*/upload").always(),
        Fault::UnknownTask { polls: 2 },
    );
    tf.apply();
    pve.clear_faults();
    assert_eq!(count(&pve, "POST", "*/upload"), 6);
    assert!(stored(&pve, "template/iso/long.img") == long);
    assert_eq!(stored(&pve, "template/iso/boot.iso"), boot);
    assert_eq!(stored(&pve, "import/disk.qcow2"), qcow2_image(1 << 30));
    assert_eq!(stored(&pve, "template/iso/endless.img"), b"no length");
    let (pinned, found) = (
        tf.resource(&address("pinned")),
        tf.resource("data.proxmox_file.boot"),
    );
    assert_eq!(
        (&pinned["file_tag"], &pinned["file_modification_date"]),
        (&json!(SHA256_OF_ABC), &json!("2024-01-01T00:00:00Z"))
    );
    assert_eq!(
        (&found["id"], &found["file_size"], &found["file_format"]),
        (&json!("local:iso/boot.iso"), &json!(1 << 20), &json!("iso"))
    );
    assert_eq!(found, tf.resource(&format!("data.{FILE}.boot")));

    // A new file at a URL, another node, an argument that needs no upload, and a source that is gone.
    pve.clear_requests();
    site.put("ct.tar.xz", "two");
    tf.edit(
        "\"disk\" {\nnode_name = \"pve1\"",
        "\"disk\" {\nnode_name = \"pve2\"",
    )
    .edit("\"pinned\" {", "\"pinned\" {\ntimeout_upload = 60");
    fs::remove_file(tf.dir().join("boot.iso")).unwrap();
    tf.apply().does(&[
        (&address("template"), Action::Update),
        (&address("disk"), Action::Update),
        (&address("pinned"), Action::Update),
    ]);
    assert_eq!(
        (
            stored(&pve, "template/cache/ct.tar.xz"),
            count(&pve, "POST", "*/upload")
        ),
        (b"two".into(), 2)
    );
    let disks_on = |node: &str| {
        pve.api(
            "GET",
            &format!("/nodes/{node}/storage/local/content"),
            json!({"content": "import"}),
        )
        .unwrap()
        .as_array()
        .unwrap()
        .len()
    };
    assert_eq!((disks_on("pve1"), disks_on("pve2")), (0, 1));

    // The old copy may be the only one, so it outlives a move that fails.
    tf.edit("\"pve2\"", "\"pve3\"");
    pve.inject(When::request("POST", "*/upload"), Fault::ServerError);
    tf.apply_fails();
    assert_eq!((disks_on("pve2"), disks_on("pve3")), (1, 0));

    tf.destroy();
    assert_eq!(
        ["template/iso", "template/cache", "import"].map(|directory| listed(&pve, directory).len()),
        [0; 3]
    );
}

#[test]
fn a_source_that_is_wrong_or_cut_short_leaves_no_file() {
    let (pve, site) = (sandbox(), FileServer::start());
    let tf = Scenario::new().with_sandbox(&pve);
    tf.write("local.iso", "abd");
    let checksum = format!("checksum = {SHA256_OF_ABC:?}");
    tf.config(
        [
            from("local", "local.iso", &checksum),
            from(
                "untrusted",
                &format!("{}api2/json/a.iso", pve.endpoint()),
                "",
            ),
            from(
                "insecure",
                &format!("{}api2/json/b.iso", pve.endpoint()),
                "insecure = true",
            ),
            from(
                "remote",
                &site.put("remote.iso", vec![1; 1 << 20]),
                &checksum,
            ),
            from(
                "cut",
                &raw_server(unfinished_reply(), false),
                "file_name = \"cut.iso\"",
            ),
            from("absent", &site.url("absent.iso?signature=s3cret"), ""),
        ]
        .concat(),
    );
    let run = tf.spawn_apply().wait().fails();
    run.warnings().about(&address("local")).says("not ready");
    let errors = run.errors();
    for (label, words) in [
        ("local", SHA256_OF_ABC),
        ("remote", SHA256_OF_ABC),
        ("cut", "broke off"),
        ("absent", "404"),
        ("untrusted", "certificate"),
        ("insecure", "401"),
    ] {
        assert!(
            !errors
                .about(&address(label))
                .says(words)
                .text()
                .contains("s3cret")
        );
    }
    assert_eq!(
        [listed(&pve, "template/iso"), tf.addresses()].concat(),
        [""; 0]
    );
}

#[test]
fn an_upload_whose_reply_is_lost_is_neither_orphaned_nor_trusted() {
    let pve = sandbox();
    let tf = Scenario::new().with_sandbox(&pve);
    let lose_reply = || {
        pve.inject(When::request("POST", "*/upload"), Fault::ResetAfter);
        tf.apply_fails();
        assert!(pve.wait_for_tasks(Duration::from_secs(30)));
    };
    tf.write("a.iso", "one");
    tf.config(from("a", "a.iso", ""));
    lose_reply();
    assert!(tf.is_tainted(&address("a")));
    pve.inject(When::request("POST", "*/upload"), Fault::Unreachable);
    tf.apply_only();

    tf.write("a.iso", "two");
    lose_reply();
    tf.write("a.iso", "one");
    tf.apply().does(&[(&address("a"), Action::Update)]);
    assert_eq!(stored(&pve, "template/iso/a.iso"), b"one");
    tf.destroy();
}

#[test]
fn an_upload_whose_source_stalls_until_proxmox_hangs_up_is_sent_again() {
    let pve = sandbox();
    let tf = Scenario::new().with_sandbox(&pve);
    let whole = [unfinished_reply(), vec![b'x'; 1 << 20]].concat();
    let url = raw_server_in_turn(vec![unfinished_reply(), whole], true);
    tf.config(from("a", &url, "file_name = \"a.iso\""))
        .apply_only();
    assert_eq!(stored(&pve, "template/iso/a.iso").len(), 4 << 20);
}

/// The most memory that a plugin running in `tf`'s folder has had, in MiB.
#[cfg(target_os = "linux")]
fn peak_memory(tf: &Scenario) -> u64 {
    let processes = fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .map(|entry| entry.path());
    let ours = processes.filter(|process| {
        fs::read_link(process.join("cwd")).is_ok_and(|folder| folder == tf.dir())
    });
    let statuses = ours.filter_map(|process| fs::read_to_string(process.join("status")).ok());
    let peak = |status: String| {
        status
            .split_once("VmHWM:")?
            .1
            .split_whitespace()
            .next()?
            .parse::<u64>()
            .ok()
    };
    statuses
        .filter(|status| status.contains("terraform-pro"))
        .filter_map(peak)
        .max()
        .unwrap()
        / 1024
}

/// `UPLOAD_MIB` sets the size, for measuring.
#[test]
#[cfg(target_os = "linux")]
fn large_files_stream_in_little_memory() {
    let size = std::env::var("UPLOAD_MIB").map_or(96, |size| size.parse::<u64>().unwrap()) << 20;
    let (pve, sshd) = (sandbox(), acceptance_tests::Sshd::start());
    let tf = Scenario::new().with_sandbox(&pve);
    fs::File::create(tf.dir().join("big.img"))
        .unwrap()
        .set_len(size)
        .unwrap();
    let backup = format!(
        "content_type = \"backup\"\ndepends_on = [{FILE}.image]\nsource_file {{\npath = \"big.img\"\nfile_name = \"big.vma\"\n}}"
    );
    let last = format!(
        "resource \"proxmox_virtual_environment_pool\" \"last\" {{\npool_id = \"last\"\ndepends_on = [{FILE}.backup]\n}}"
    );
    tf.config(
        sshd.provider_block(&["pve1"])
            + &from("image", "big.img", "")
            + &file("backup", &backup)
            + &last,
    );

    pve.inject(When::request("POST", "/pools"), Fault::Pause);
    let apply = tf.spawn_apply();
    assert!(
        pve.wait_for_fault(Duration::from_secs(600)),
        "{}",
        apply.stdout()
    );
    let peak = peak_memory(&tf);
    pve.clear_faults();
    let run = apply.wait().succeeds();
    println!(
        "peak {peak} MiB; {:?}",
        run.messages("apply_complete")
            .iter()
            .map(|done| &done["@message"])
            .collect::<Vec<_>>()
    );
    // An unoptimised executable's own code takes up most of this.
    assert!(peak < 80, "{peak} MiB");
    for path in ["template/iso/big.img", "dump/big.vma"] {
        assert_eq!(
            fs::metadata(pve.storage_path("local").join(path))
                .unwrap()
                .len(),
            size
        );
    }
    tf.assert_settled();
    tf.destroy();
}

#[test]
fn an_inferred_content_type_follows_the_source() {
    let pve = sandbox();
    let tf = Scenario::new().with_sandbox(&pve);
    tf.write("a.iso", "image");
    tf.write("b.tar.zst", "archive");
    tf.config(from("it", "a.iso", "")).apply();
    tf.edit("a.iso", "b.tar.zst").apply();
    assert_eq!(tf.resource(&address("it"))["id"], "local:vztmpl/b.tar.zst");
    assert_eq!(listed(&pve, "template/iso"), [""; 0]);
}
