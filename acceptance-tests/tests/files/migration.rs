//! State that bpg/proxmox 0.111.1 wrote opens with an empty plan and no write.
//!
//! `fixtures/bpg.tfstate` is what it stored for [`set_up`]'s configuration. To run the comparison
//! with the real thing and record the fixture again, set `BPG_PROVIDER` to its executable and run
//! the ignored test.

use acceptance_tests::{Action, FileServer, Provider, Scenario, Sshd, sandbox};

use super::downloads::{download, gzipped_zeros};
use super::uploads::SHA256_OF_ABC;
use super::*;

const FIXTURE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/files/fixtures/bpg.tfstate"
);
const SITE: &str = "http://site.test/";

/// What the configuration leaves in the storage, but for the unpacked image.
const CONTENTS: [(&str, &str); 8] = [
    ("snippets/raw.yaml", "raw"),
    ("snippets/padded.yaml", "é\r\n    "),
    ("snippets/hook.sh", "#!/bin/sh\n"),
    ("dump/vzdump-lxc-100.tar.zst", "backup"),
    ("template/iso/boot.iso", "abc"),
    ("template/cache/ct.tar.gz", "template"),
    ("template/iso/short.iso", "short"),
    ("template/iso/long.img", "abc"),
];

fn set_up(tf: &Scenario, site: &FileServer, sshd: &Sshd) {
    tf.write("hook.sh", "#!/bin/sh\n");
    tf.write("vzdump-lxc-100.tar.zst", "backup");
    tf.write("boot.iso", "abc");
    let pinned = format!(
        "file_name = \"long.img\"\nchecksum = {SHA256_OF_ABC:?}\nchecksum_algorithm = \"sha256\"\noverwrite = false"
    );
    let packed = "file_name = \"disk.img\"\ndecompression_algorithm = \"gz\"";
    tf.config(
        [
            sshd.provider_block(&["pve1"]),
            snippet("raw", ""),
            file("padded", "source_raw {\nfile_name = \"padded.yaml\"\ndata = \"é\\r\\n\"\nresize = 7\n}"),
            file("hook", "content_type = \"snippets\"\nfile_mode = \"0700\"\nsource_file { path = \"hook.sh\" }"),
            file("backup", "content_type = \"backup\"\nupload_mode = \"sftp\"\nsource_file { path = \"vzdump-lxc-100.tar.zst\" }"),
            file("boot", &format!("overwrite = false\nsource_file {{\npath = \"boot.iso\"\nchecksum = {SHA256_OF_ABC:?}\n}}")),
            file("template", &format!("source_file {{ path = {:?} }}", site.put("ct.tar.gz", "template"))),
            download("short", &site.put("short.iso", "short"), ""),
            download("long", &site.put("long", "abc"), &pinned).replace("proxmox_", "proxmox_virtual_environment_"),
            download("packed", &site.put("disk.img.gz", gzipped_zeros(tf, 4096)), packed),
        ]
        .concat(),
    );
}

fn take_over(tf: &Scenario, pve: &Sandbox, site: &FileServer, sshd: &Sshd) {
    tf.replace_peer(Provider::Proxmox);
    pve.clear_requests();
    let connections = sshd.connections();
    tf.run(&["plan", "-refresh=false", "-detailed-exitcode"])
        .succeeds();
    assert!(tf.apply().is_empty());
    assert_eq!((writes(pve), sshd.connections()), (0, connections));

    // From here on a change of content shows, even one that keeps the size.
    tf.write("hook.sh", "#!/bin/SH\n");
    site.put("ct.tar.gz", "TEMPLATE");
    site.put("short.iso", "longer");
    tf.apply().does(&[
        (&address("hook"), Action::Update),
        (&address("template"), Action::Update),
        ("proxmox_download_file.short", Action::Update),
    ]);
    assert_eq!(stored(pve, "snippets/hook.sh"), b"#!/bin/SH\n");
    tf.destroy();
    assert_eq!(
        ["snippets", "dump", "template/iso", "template/cache"]
            .map(|directory| listed(pve, directory).len()),
        [0; 4]
    );
}

#[test]
fn the_peers_recorded_state_opens_with_an_empty_plan_and_no_write() {
    let (pve, site, sshd) = (sandbox(), FileServer::start(), Sshd::start());
    let tf = Scenario::new().with_sandbox(&pve);
    set_up(&tf, &site, &sshd);
    CONTENTS
        .iter()
        .for_each(|(path, content)| plant(&pve, path, content));
    plant(&pve, "template/iso/disk.img", [0; 4096]);
    let state = std::fs::read_to_string(FIXTURE)
        .unwrap()
        .replace(SITE, &site.url(""));
    tf.set_state(&serde_json::from_str(&state).unwrap());
    take_over(&tf, &pve, &site, &sshd);
}

#[test]
#[ignore = "needs bpg/proxmox's executable in BPG_PROVIDER"]
fn the_real_peer_leaves_the_same_files_and_its_state_opens() {
    let (pve, site, sshd) = (sandbox(), FileServer::start(), Sshd::start());
    let tf = Scenario::on(acceptance_tests::Cli::Terraform).with_sandbox(&pve);
    tf.use_peer(
        Provider::Proxmox,
        Path::new(&std::env::var("BPG_PROVIDER").unwrap()),
    );
    set_up(&tf, &site, &sshd);
    tf.apply_only();
    for (path, content) in CONTENTS {
        assert_eq!(stored(&pve, path), content.as_bytes(), "{path}");
    }
    std::fs::write(
        FIXTURE,
        format!("{:#}\n", tf.state()).replace(&site.url(""), SITE),
    )
    .unwrap();
    take_over(&tf, &pve, &site, &sshd);
}
