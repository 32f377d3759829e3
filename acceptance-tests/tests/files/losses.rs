//! Connections that close or fall silent at work, and what they leave behind.

use std::time::{Duration, Instant, SystemTime};

use acceptance_tests::{Scenario, Sshd, SshdOptions, sandbox, wait_until};

use super::network::{Loss, failing_link};
use super::*;

fn provider(alias: &str, sshd: &Sshd, port: u16) -> String {
    sshd.provider_block(&["pve1"])
        .replace("ssh {", &format!("alias = \"{alias}\"\nssh {{"))
        .replace(
            &format!("port = {}", sshd.port()),
            &format!("port = {port}"),
        )
}

fn upload(alias: &str, path: &str) -> String {
    let source = format!("source_file {{\npath = {path:?}\nfile_name = \"{alias}.yaml\"\n}}");
    file(alias, &format!("provider = proxmox.{alias}\n{source}"))
}

#[test]
fn a_lost_connection_ends_an_upload_or_a_command_at_once_and_says_how() {
    let (pve, sftp) = (sandbox(), Sshd::start());
    let bare = Sshd::start_with(SshdOptions {
        without_sftp: true,
        ..Default::default()
    });
    // Commands go through this sudo, which prints enough to break the link.
    bare.set_program("id", "echo 1000");
    bare.set_program("sudo", "head -c 4000000 /dev/zero");
    plant(&pve, "template/iso/cloud.img", [1; 4096]);
    let tf = Scenario::new().with_sandbox(&pve);
    write(&tf.home().join(".ssh/config"), "ServerAliveInterval 1");
    tf.write("large", vec![b'x'; 12 << 20]);

    let (closed, silent) = (
        "the SSH connection was lost",
        "the node did not answer for 4 seconds",
    );
    let cases = [
        ("sftp_closes", &sftp, Loss::Closes, closed),
        ("sftp_silent", &sftp, Loss::FallsSilent, silent),
        ("tee_closes", &bare, Loss::Closes, closed),
        ("tee_silent", &bare, Loss::FallsSilent, silent),
    ];
    let mut config = provider(
        "command",
        &bare,
        failing_link(bare.port(), Loss::FallsSilent),
    ) + &guests::vm(
        "file_id = \"local:iso/cloud.img\"",
        "provider = proxmox.command",
    );
    for (alias, sshd, loss, _) in cases {
        config +=
            &(provider(alias, sshd, failing_link(sshd.port(), loss)) + &upload(alias, "large"));
    }
    let started = Instant::now();
    let errors = tf.config(config).apply_fails();
    assert!(started.elapsed() < Duration::from_secs(60));
    for (alias, _, _, cause) in cases {
        let error = errors.about(&address(alias)).says(cause);
        assert_eq!(
            error.text().contains("did not answer"),
            cause == silent,
            "{alias}"
        );
    }
    errors.saying("may or may not have finished").says(silent);
    let left = listed(&pve, "snippets");
    assert!(
        left.iter().all(|name| name.starts_with(".upload-")),
        "{left:?}"
    );
}

#[test]
fn the_next_upload_clears_abandoned_drafts_and_spares_one_that_is_being_filled() {
    let (pve, sshd) = (sandbox(), Sshd::start());
    let (slow, tf) = (
        Scenario::new().with_sandbox(&pve),
        Scenario::new().with_sandbox(&pve),
    );
    let stalling = raw_server(unfinished_reply(), true);
    let running = slow
        .config(provider("slow", &sshd, sshd.port()) + &upload("slow", &stalling))
        .spawn_apply();
    wait_until("the upload has begun", || {
        !listed(&pve, "snippets").is_empty()
    });
    let mut kept = listed(&pve, "snippets");

    tf.write("large", vec![b'x'; 12 << 20]);
    let through = |port| tf.config(provider("a", &sshd, port) + &upload("a", "large"));
    through(failing_link(sshd.port(), Loss::Closes)).apply_fails();
    assert_eq!(listed(&pve, "snippets").len(), 2);

    let id = |digit: &str| digit.repeat(32);
    for (name, minutes_old, stays) in [
        (format!(".upload-{}", id("a")), 11, false),
        (format!(".upload-{}", id("b")), 1, true),
        // Of another node that shares the storage.
        (format!(".upload-{}-{}-99999999", id("c"), id("0")), 1, true),
        (format!(".upload-{}-{}-1", id("d"), id("0")), 11, false),
        (".upload-notes".into(), 11, true),
    ] {
        let path = pve.storage_path("local").join("snippets").join(&name);
        let date = SystemTime::now() - Duration::from_secs(60 * minutes_old);
        std::fs::File::create(path)
            .unwrap()
            .set_modified(date)
            .unwrap();
        kept.extend(stays.then_some(name));
    }
    tf.write("large", "small");
    through(sshd.port()).apply_only();
    kept.push("a.yaml".into());
    kept.sort();
    assert_eq!(listed(&pve, "snippets"), kept);
    running.interrupt();
    running.wait().fails();
}
