use std::fs;
use std::os::unix::fs::PermissionsExt;

use acceptance_tests::{Action, Scenario, Sshd, SshdOptions, on_both_clis, sandbox, wait_until};
use serde_json::json;

use super::*;

fn mode(pve: &Sandbox, path: &str) -> u32 {
    fs::metadata(pve.storage_path("local").join(path))
        .unwrap()
        .permissions()
        .mode()
        & 0o7777
}

#[test]
fn snippets_arrive_byte_for_byte_and_change_in_place() {
    on_both_clis(|tf| {
        let (pve, sshd) = (sandbox(), Sshd::start());
        let tf = tf.with_sandbox(&pve);
        let odd_name = "it's \"día\" $(id) #1?.yaml";
        let binary = b"\xef\xbb\xbf#!/bin/sh\r\n\x00\xff\rno end";
        let source = tf.write("hook.sh", binary);
        tf.write("vzdump-qemu-100.vma.zst", "backup");
        tf.config(
            [
                sshd.provider_block(&["pve1"]),
                file("raw", &format!("source_raw {{\nfile_name = {odd_name:?}\ndata = \"timezone: UTC\\r\\n日本 $HOME\"\n}}")),
                file("hook", "content_type = \"snippets\"\nfile_mode = \"0775\"\nsource_file { path = \"hook.sh\" }"),
                file("backup", "content_type = \"backup\"\nupload_mode = \"sftp\"\nsource_file { path = \"vzdump-qemu-100.vma.zst\" }"),
                file("empty", "source_raw {\nfile_name = \"empty.yml\"\ndata = \"\"\n}"),
                file("padded", "source_raw {\nfile_name = \"padded.yml\"\ndata = \"a\"\nresize = 3\n}"),
                snippet("drifts", ""),
                format!("resource \"terraform_data\" \"guest\" {{ triggers_replace = [{FILE}.raw.id, {FILE}.hook.id, {FILE}.empty.id] }}"),
            ]
            .concat(),
        );
        assert!(tf.apply().warnings.is_empty());
        assert_eq!(
            stored(&pve, &format!("snippets/{odd_name}")),
            "timezone: UTC\r\n日本 $HOME".as_bytes()
        );
        assert_eq!(stored(&pve, "snippets/hook.sh"), binary);
        assert_eq!(stored(&pve, "snippets/empty.yml"), b"");
        assert_eq!(stored(&pve, "snippets/padded.yml"), b"a  ");
        assert_eq!(stored(&pve, "dump/vzdump-qemu-100.vma.zst"), b"backup");
        assert_eq!(mode(&pve, "snippets/hook.sh"), 0o775);
        assert_eq!(
            tf.resource(&address("hook"))["id"],
            "local:snippets/hook.sh"
        );
        assert_eq!(tf.resource(&address("hook"))["file_size"], binary.len());

        // The hook keeps its size and its date; the backup gets a new date and keeps its content.
        let date = fs::metadata(&source).unwrap().modified().unwrap();
        let edited = b"\xef\xbb\xbf#!/bin/sh\r\n\x00\xff\rNO END";
        tf.write("hook.sh", edited);
        fs::File::open(&source).unwrap().set_modified(date).unwrap();
        tf.write("vzdump-qemu-100.vma.zst", "backup");
        tf.edit("UTC", "Asia/Tokyo")
            .edit("padded.yml", "renamed.yml");
        plant(&pve, "snippets/drifts.yaml", "edited by hand");
        fs::remove_file(pve.storage_path("local").join("snippets/empty.yml")).unwrap();
        let applied = tf.apply().does(&[
            (&address("raw"), Action::Update),
            (&address("hook"), Action::Update),
            (&address("drifts"), Action::Update),
            (&address("empty"), Action::Create),
            (&address("padded"), Action::Replace),
        ]);
        applied
            .warnings
            .about(&address("drifts"))
            .says("changed outside Terraform");
        assert_eq!(
            stored(&pve, &format!("snippets/{odd_name}")),
            "timezone: Asia/Tokyo\r\n日本 $HOME".as_bytes()
        );
        assert_eq!(stored(&pve, "snippets/hook.sh"), edited);
        assert_eq!(stored(&pve, "snippets/drifts.yaml"), b"drifts");
        assert_eq!(
            listed(&pve, "snippets"),
            [
                "drifts.yaml",
                "empty.yml",
                "hook.sh",
                odd_name,
                "renamed.yml"
            ]
        );

        tf.destroy();
        assert_eq!(
            [listed(&pve, "snippets"), listed(&pve, "dump")].concat(),
            [""; 0]
        );
    });
}

#[test]
fn fifty_snippets_share_one_connection_and_one_listing_and_no_secret_is_logged() {
    let (pve, sshd) = (sandbox(), Sshd::start());
    let tf = Scenario::new().with_sandbox(&pve);
    tf.env("PROXMOX_VE_SSH_PRIVATE_KEY", sshd.key().private())
        .env("PROXMOX_VE_SSH_USERNAME", sshd.username());
    tf.env("PROXMOX_VE_SSH_PASSWORD", "an-ssh-password")
        .env("PROXMOX_VE_SSH_PRIVATE_KEY_PASSPHRASE", "a-passphrase");
    let many = file(
        "many",
        "count = 50\nsource_raw {\nfile_name = \"${count.index}.yaml\"\ndata = \"secret-${count.index}\"\n}",
    );
    tf.config(format!(
        "provider \"proxmox\" {{\nssh {{\n{}}}\n}}\n{many}",
        sshd.node_blocks(&["pve1"])
    ));

    tf.env("TF_LOG_PROVIDER", "trace");
    let run = tf
        .run(&["apply", "-auto-approve", "-parallelism=30"])
        .succeeds();
    tf.unset_env("TF_LOG_PROVIDER");
    assert!(
        run.log
            .contains("uploading local:snippets/49.yaml: 9 of 9 bytes")
            && !run.log.contains("secret-49")
    );
    run.hides("an-ssh-password")
        .hides("a-passphrase")
        .hides(sshd.key().private().lines().nth(3).unwrap());
    assert_eq!(listed(&pve, "snippets").len(), 50);
    assert_eq!(
        sshd.connections(),
        2,
        "one for the plan's process and one for the apply's"
    );

    pve.clear_requests();
    tf.assert_settled();
    assert_eq!(
        (sshd.connections(), count(&pve, "GET", "*/content")),
        (2, 1)
    );
    tf.destroy();
    assert_eq!((sshd.connections(), listed(&pve, "snippets").len()), (2, 0));
}

#[test]
fn servers_with_one_session_or_no_sftp_still_take_many_snippets() {
    let pve = sandbox();
    let narrow = Sshd::start_with(SshdOptions {
        settings: "MaxSessions 1",
        ..Default::default()
    });
    let bare = Sshd::start_with(SshdOptions {
        without_sftp: true,
        ..Default::default()
    });
    let tf = Scenario::new().with_sandbox(&pve);
    let through = |alias: &str, sshd: &Sshd| {
        let body = format!(
            "provider = proxmox.{alias}\ncount = 14\nfile_mode = \"600\"\nsource_raw {{\nfile_name = \"{alias}${{count.index}}.yaml\"\ndata = \"x\"\n}}"
        );
        sshd.provider_block(&["pve1"])
            .replace("ssh {", &format!("alias = \"{alias}\"\nssh {{"))
            + &file(alias, &body)
    };
    tf.config(through("narrow", &narrow) + &through("bare", &bare));
    tf.run(&["apply", "-auto-approve", "-parallelism=28"])
        .succeeds();
    tf.assert_settled();
    assert_eq!(listed(&pve, "snippets").len(), 28);
    assert_eq!(
        (
            stored(&pve, "snippets/bare13.yaml"),
            mode(&pve, "snippets/bare13.yaml")
        ),
        (b"x".into(), 0o600)
    );
    assert_eq!((narrow.connections(), bare.connections()), (2, 2));
    tf.destroy();
}

#[test]
fn the_old_file_stays_until_the_new_one_is_whole() {
    let (pve, sshd) = (sandbox(), Sshd::start());
    let tf = Scenario::new().with_sandbox(&pve);
    let from = |path: &str| {
        sshd.provider_block(&["pve1"])
            + &file(
                "a",
                &format!("source_file {{\npath = {path:?}\nfile_name = \"a.yaml\"\n}}"),
            )
    };
    tf.write("old", "old");
    tf.config(from("old")).apply_only();

    tf.config(from(&raw_server(unfinished_reply(), false)));
    tf.apply_fails().only().says("the download broke off");
    assert_eq!(
        (listed(&pve, "snippets"), stored(&pve, "snippets/a.yaml")),
        (vec!["a.yaml".into()], b"old".into())
    );

    let apply = tf
        .config(from(&raw_server(unfinished_reply(), true)))
        .spawn_apply();
    wait_until("the upload has begun", || {
        listed(&pve, "snippets").len() == 2
    });
    apply.interrupt();
    apply.wait().fails();
    assert_eq!(
        (listed(&pve, "snippets"), stored(&pve, "snippets/a.yaml")),
        (vec!["a.yaml".into()], b"old".into())
    );

    tf.config(from("old")).apply();
    tf.destroy();
}

#[test]
fn files_are_imported_handed_over_and_never_taken_by_accident() {
    let (pve, sshd) = (sandbox(), Sshd::start());
    let tf = Scenario::new().with_sandbox(&pve);
    // The storage keeps its snippets in a directory of its own choosing.
    pve.api(
        "PUT",
        "/storage/local",
        json!({"content-dirs": "snippets=my snippets"}),
    )
    .unwrap();
    plant(&pve, "my snippets/found.yaml", "found");
    plant(&pve, "template/iso/found.iso", "image");
    let provider = sshd.provider_block(&["pve1"]);

    tf.config(provider.clone() + &snippet("found", "overwrite = false"));
    tf.apply_fails()
        .only()
        .at("overwrite")
        .says("terraform import <address> pve1/local:snippets/found.yaml");
    assert_eq!(tf.addresses(), [""; 0]);

    let import = |label: &str, id: &str| {
        format!("import {{\nto = {FILE}.{label}\nid = \"pve1/local:{id}\"\n}}\n")
    };
    tf.config(
        provider.clone()
            + &import("found", "snippets/found.yaml")
            + &import("image", "iso/found.iso"),
    );
    let (plan, hcl) = tf.generate_config();
    plan.does(&[
        (&address("found"), Action::Import),
        (&address("image"), Action::Import),
    ]);
    assert!(hcl.contains("\"found\""), "{hcl}");
    tf.apply();

    // Under a new label, the same file is both created and destroyed in one apply.
    tf.write("generated.tf", "");
    tf.config(provider + &snippet("found", "").replacen("\"found\"", "\"relabelled\"", 1))
        .apply();
    assert_eq!(stored(&pve, "my snippets/found.yaml"), b"found");
    tf.edit(
        "source_raw",
        "lifecycle { create_before_destroy = true }\nsource_raw",
    );
    tf.run(&["apply", "-auto-approve", "-replace", &address("relabelled")])
        .succeeds();
    assert_eq!(stored(&pve, "my snippets/found.yaml"), b"found");
    tf.destroy();
    assert_eq!(
        [listed(&pve, "my snippets"), listed(&pve, "template/iso")].concat(),
        [""; 0]
    );
}
