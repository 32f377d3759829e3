//! `doctor`

use std::path::PathBuf;

use acceptance_tests::{ClosedPort, KeyPair, Scenario, Sshd, SshdOptions};
use pve_sandbox::{Options, Sandbox, Version};
use serde_json::{Value, json};

use crate::writes;

fn one_node(version: Version) -> Sandbox {
    Sandbox::start(Options {
        nodes: 1,
        version,
        ..Options::default()
    })
    .unwrap()
}

/// The checks with this status, after asserting that the exit code agrees with the report.
#[track_caller]
fn doctor(tf: &Scenario, flags: &[&str], status: &str) -> Vec<Value> {
    let run = tf.tool(&[&["doctor", "--json"], flags].concat());
    let report = run.json();
    let checks = report["checks"].as_array().unwrap();
    let failed = checks.iter().any(|check| check["status"] == "fail");
    assert_eq!(
        (run.code, &report["ok"]),
        (Some(failed.into()), &json!(!failed)),
        "{run}"
    );
    checks
        .iter()
        .filter(|check| check["status"] == status)
        .cloned()
        .collect()
}

fn kinds(checks: &[Value]) -> Vec<&str> {
    checks
        .iter()
        .map(|check| check["check"].as_str().unwrap())
        .collect()
}

fn ssh_flags(sshd: &Sshd, key: &KeyPair) -> Vec<String> {
    vec![
        format!("--ssh-username={}", sshd.username()),
        format!("--ssh-private-key-file={}", key.path().display()),
        format!("--ssh-node=pve1=127.0.0.1:{}", sshd.port()),
    ]
}

fn words(flags: &[String]) -> Vec<&str> {
    flags.iter().map(String::as_str).collect()
}

#[test]
fn privileges_have_their_releases_names_and_the_printed_commands_cure_them() {
    for (version, agent) in [
        (Version::Pve8, "VM.Monitor"),
        (Version::Pve9, "VM.GuestAgent.Audit"),
    ] {
        let pve = one_node(version);
        let account = pve.account_without("tf", &[agent, "Pool.Audit", "SDN.Use", "VM.Migrate"]);
        let tf = Scenario::new().with_proxmox(&pve.endpoint(), &account.token);
        let failures = doctor(&tf, &[], "fail");
        assert_eq!(kinds(&failures), ["privileges", "privileges", "pools"]);
        for (failure, privilege) in failures.iter().zip([agent, "SDN.Use", "Pool.Audit"]) {
            assert_eq!(
                failure["commands"][0],
                format!("pveum role modify tf -privs \"{privilege}\" -append")
            );
            pve.api(
                "PUT",
                "/access/roles/tf",
                json!({"privs": privilege, "append": 1}),
            )
            .unwrap();
        }

        pve.api(
            "PUT",
            "/storage/shared",
            json!({"content": "images,import"}),
        )
        .unwrap();
        pve.api("PUT", "/storage/local", json!({"content": "iso,vztmpl"}))
            .unwrap();
        let notes = doctor(&tf, &[], "note");
        assert_eq!(
            kinds(&notes),
            ["certificate", "privileges", "storage", "ssh"]
        );
        assert_eq!(
            notes[2]["commands"],
            json!(["pvesm set local --content iso,snippets,vztmpl"])
        );
        let run = tf.tool(&["doctor"]).succeeds();
        assert!(
            run.stdout.contains("note  ssh          Not configured")
                && run.stdout.ends_with("Nothing is wrong.\n"),
            "{run}"
        );
        run.hides(account.token.split_once('=').unwrap().1);
        assert_eq!(writes(&pve), [""; 0]);
    }
}

#[test]
fn a_connection_fails_at_the_first_thing_that_is_wrong() {
    let pve = acceptance_tests::sandbox();
    let (tf, nowhere) = (Scenario::new(), ClosedPort::new());
    let endpoint = format!("--endpoint={}", pve.endpoint());
    let token = format!("--api-token={}", pve.token());
    let pinned = format!("--tls-fingerprint={}", pve.fingerprint());
    let closed = format!("--endpoint=https://{}/", nowhere.address());
    for (flags, expected) in [
        (vec![], &["settings"][..]),
        (vec![&*endpoint, "--api-token=malformed"], &["settings"]),
        (vec![&*closed, &token, &pinned], &["endpoint"]),
        (vec![&*endpoint, &token], &["certificate"]),
        (
            vec![&*endpoint, "--api-token=terraform@pve!token=wrong", &pinned],
            &["login"],
        ),
        (vec![&*endpoint, &token, &pinned], &[]),
    ] {
        assert_eq!(kinds(&doctor(&tf, &flags, "fail")), expected, "{flags:?}");
    }
    pve.set_online("pve3", false);
    let failures = doctor(&tf, &[&endpoint, &token, &pinned], "fail");
    assert_eq!(
        (failures.len(), &failures[0]["summary"]),
        (1, &json!("pve3 is offline"))
    );
}

#[test]
fn a_token_with_privilege_separation_and_no_grant_is_named_and_a_confined_one_passes() {
    let pve = one_node(Version::Pve9);
    let made = pve
        .api("POST", "/access/users/terraform@pve/token/new", Value::Null)
        .unwrap();
    let token = format!("terraform@pve!new={}", made["value"].as_str().unwrap());
    let tf = Scenario::new().with_proxmox(&pve.endpoint(), &token);
    let failures = doctor(&tf, &[], "fail");
    assert_eq!(
        failures[0]["commands"],
        json!(["pveum user token modify terraform@pve new --privsep 0"])
    );

    pve.api("POST", "/pools", json!({"poolid": "team"}))
        .unwrap();
    for path in [
        "/pool/team",
        "/storage/local-lvm",
        "/sdn/zones/localnetwork/vmbr0",
    ] {
        pve.api(
            "PUT",
            "/access/acl",
            json!({"path": path, "roles": "Administrator", "tokens": "terraform@pve!new"}),
        )
        .unwrap();
    }
    assert_eq!(doctor(&tf, &[], "fail"), [Value::Null; 0]);
}

#[test]
fn ssh_that_is_configured_must_log_in() {
    let (pve, sshd) = (one_node(Version::Pve9), Sshd::start());
    let tf = Scenario::new().with_sandbox(&pve);
    assert!(kinds(&doctor(&tf, &[], "note")).contains(&"ssh") && sshd.connections() == 0);
    let passed = doctor(&tf, &words(&ssh_flags(&sshd, sshd.key())), "ok");
    assert!(
        passed
            .iter()
            .any(|check| check["summary"] == "pve1: may write snippets to shared"),
        "{passed:?}"
    );

    let failures = doctor(&tf, &words(&ssh_flags(&sshd, &KeyPair::ed25519())), "fail");
    assert_eq!(kinds(&failures), ["ssh"]);
    assert!(
        failures[0]["detail"]
            .as_str()
            .unwrap()
            .contains(&sshd.port().to_string()),
        "{failures:?}"
    );
}

#[test]
fn what_sudo_does_not_allow_is_named_with_its_rule() {
    let options = SshdOptions {
        sudo_commands: Some("/usr/bin/true"),
        ..SshdOptions::default()
    };
    let Some(sshd) = Sshd::unprivileged(options) else {
        return;
    };
    let pve = one_node(Version::Pve8);
    let tf = Scenario::new().with_sandbox(&pve);
    let failures = doctor(&tf, &words(&ssh_flags(&sshd, sshd.key())), "fail");
    assert_eq!(kinds(&failures), ["ssh", "ssh"]);
    for failure in failures {
        let command = failure["commands"][0].as_str().unwrap();
        assert!(command.contains("NOPASSWD: /usr/bin/tee ^"), "{command}");
    }

    // The README's user, who only writes snippets, and one with the rule that bpg documents.
    let tee = |pattern: &str| {
        let folders = ["local", "shared"].map(|storage| pve.storage_path(storage).join("snippets"));
        let rule = |folder: PathBuf| {
            format!(
                "/usr/bin/tee {}",
                pattern.replace("FOLDER", folder.to_str().unwrap())
            )
        };
        folders.map(rule).join(", ")
    };
    for rule in [
        tee("^FOLDER/[^/[:space:]]+$"),
        tee("FOLDER/[a-zA-Z0-9_][a-zA-Z0-9_.-]*"),
    ] {
        let narrow = Sshd::unprivileged(SshdOptions {
            sudo_commands: Some(&rule),
            ..options
        })
        .unwrap();
        let flags = ssh_flags(&narrow, narrow.key());
        let report = tf
            .tool(&[&["doctor"], &words(&flags)[..]].concat())
            .succeeds()
            .stdout;
        let about_ssh: Vec<_> = report
            .lines()
            .filter(|line| line.contains("ssh ") || line.contains("sudo"))
            .collect();
        assert_eq!(about_ssh.len(), 3, "{report}");
        assert!(
            about_ssh
                .iter()
                .all(|line| line.starts_with("ok") && !line.contains("run qm")),
            "{report}"
        );
    }
}
