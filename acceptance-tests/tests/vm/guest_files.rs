use std::time::Duration;

use acceptance_tests::Action;
use pve_sandbox::{Agent, Fault, GuestFile, When};

use crate::*;

const WEB: &str = "vm_id = 100\nagent {\nenabled = true\nwait_for_ip { disabled = true }\n}";

fn file(name: &str, body: &str) -> String {
    format!(
        "resource \"proxmox_guest_file\" \"{name}\" {{\nvm_id = {}.vm_id\npath = \"/etc/app/{name} $(x)\"\n{body}\n}}\n",
        address("web")
    )
}

fn path(name: &str) -> String {
    format!("/etc/app/{name} $(x)")
}

fn content(pve: &Sandbox, name: &str) -> Option<String> {
    pve.guest_file(100, &path(name))
        .map(|file| String::from_utf8(file.content).unwrap())
}

#[test]
fn a_file_is_safe_before_it_has_content_shows_drift_and_follows_a_rebuilt_vm() {
    let (pve, tf) = start();
    pve.set_agent(100, Agent::Late(Duration::from_millis(300)));
    tf.config(
        [
            vm("web", WEB),
            file(
                "plain",
                "content = \"Größe=日本\\r\\n\"\nowner = \"www-data\"\nmode = \"0640\"",
            ),
            file(
                "secret",
                "content_wo = \"hunter-two\"\ncontent_wo_version = 1\ndelete_on_destroy = true",
            ),
        ]
        .concat(),
    );
    tf.apply();
    let (plain, secret) = (
        pve.guest_file(100, &path("plain")).unwrap(),
        pve.guest_file(100, &path("secret")).unwrap(),
    );
    assert_eq!(
        (
            plain.owner.as_str(),
            plain.mode_when_written,
            secret.mode_when_written
        ),
        ("www-data", Some(0o640), Some(0o600))
    );
    assert_eq!(
        (
            content(&pve, "plain").unwrap().as_str(),
            content(&pve, "secret").unwrap().as_str()
        ),
        ("Größe=日本\r\n", "hunter-two")
    );

    pve.write_guest_file(
        100,
        &path("plain"),
        GuestFile {
            content: b"edited".into(),
            ..GuestFile::new(0o666)
        },
    );
    pve.remove_guest_file(100, &path("secret"));
    tf.apply().does(&[
        ("proxmox_guest_file.plain", Action::Update),
        ("proxmox_guest_file.secret", Action::Create),
    ]);
    assert_eq!(pve.guest_file(100, &path("plain")).unwrap(), plain);
    assert!(!tf.state().to_string().contains("hunter-two") && pve.boots(100) == 1);

    let secret = "proxmox_guest_file.secret";
    tf.run(&["state", "rm", secret]).succeeds();
    tf.import(secret, &format!("100:{}", path("secret")));
    assert!(!tf.state().to_string().contains("hunter-two"));
    tf.run(&["plan"]).succeeds().hides("hunter-two");

    tf.run(&["apply", "-auto-approve", "-replace", &address("web")])
        .succeeds();
    assert!(content(&pve, "plain").is_some() && content(&pve, "secret").is_some());
    tf.assert_settled();
    by_hand(&pve, "POST", "/100/status/stop", Value::Null);
    tf.plan().does(&[(&address("web"), Action::Update)]);

    by_hand(&pve, "POST", "/100/status/start", Value::Null);
    tf.config(vm("web", WEB));
    tf.apply();
    assert_eq!(
        (content(&pve, "plain").is_some(), content(&pve, "secret")),
        (true, None)
    );
    tf.destroy();
}

#[test]
fn without_commands_only_a_file_that_exists_is_written_unless_the_user_opts_in() {
    let (pve, tf) = start();
    tf.env(
        "PROXMOX_VE_API_TOKEN",
        pve.account_without("files", &["VM.GuestAgent.Unrestricted"])
            .token,
    );
    tf.config(vm("web", WEB) + &file("new", "content = \"a\""));
    tf.apply_fails()
        .only()
        .says("writable by everyone")
        .says("VM.GuestAgent.Unrestricted");
    assert_eq!(content(&pve, "new"), None);

    pve.write_guest_file(100, &path("old"), GuestFile::new(0o600));
    tf.config(
        [
            vm("web", WEB),
            file("new", "content = \"a\"\nallow_world_writable = true"),
            file("old", "content = \"b\""),
        ]
        .concat(),
    );
    tf.apply();
    assert_eq!(
        (content(&pve, "new").unwrap(), content(&pve, "old").unwrap()),
        ("a".into(), "b".into())
    );
    assert_eq!(pve.guest_file(100, &path("old")).unwrap().mode, 0o600);

    tf.edit("content = \"b\"", "content = \"b\"\nmode = \"0644\"");
    tf.plan_fails()
        .only()
        .says("-privs \"VM.GuestAgent.Unrestricted\" -append");
    tf.edit(
        "content = \"b\"",
        &format!("content = \"{}\"", "é".repeat(23_041)),
    );
    tf.plan_fails().only().at("content").says("at most 46080");
    tf.edit(&"é".repeat(23_041), "b").destroy();
}

#[test]
fn content_at_the_limit_fits_the_smaller_requests_of_proxmox_8() {
    let options = pve_sandbox::Options {
        version: pve_sandbox::Version::Pve8,
        ..Default::default()
    };
    let pve = Sandbox::start(options).unwrap();
    let tf = Scenario::new().with_sandbox(&pve);
    // In Base64 a quarter of this is `/`, which a form would triple.
    let text = "?".repeat(46_080);
    tf.config(vm("web", WEB) + &file("full", &format!("content = \"{text}\"")))
        .apply();
    assert!(content(&pve, "full") == Some(text));
}

#[test]
fn a_path_that_would_hang_the_agent_is_refused_and_a_missing_program_is_named() {
    let (pve, tf) = start();
    let named =
        |label: &str, name: &str| file(label, "content = \"a\"").replace(&path(label), &path(name));
    tf.config(vm("web", WEB) + &named("wide", "д") + &named("twice", "Grüße"));
    let errors = tf.plan_fails();
    assert_eq!(errors.len(), 2);
    for error in errors.iter() {
        error.at("path").says("guest agent");
    }

    let missing = Fault::Reply(596, "Broken pipe".into());
    let exec = When::request("POST", "*/agent/exec");
    pve.inject(exec.skip(1).times(2), missing.clone());
    tf.config(vm("web", WEB) + &named("once", "café"));
    let errors = tf.apply_fails();
    errors.only().says("`install` could not be started");
    assert!(!errors.mention("answering"));
    tf.apply_only();

    // As on Windows, which has no `stat`.
    pve.inject(When::request("POST", "*/agent/exec").always(), missing);
    tf.edit("content = \"a\"", "content = \"b\"").apply();
    assert_eq!(content(&pve, "café").unwrap(), "b");
}
