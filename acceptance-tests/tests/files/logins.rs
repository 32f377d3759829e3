//! Keys, agents, passwords, host keys and sudo.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use acceptance_tests::{
    KeyPair, Scenario, SshAgent, Sshd, SshdOptions, programs, sandbox, wait_until,
};
use serde_json::json;

use super::*;

fn login(sshd: &Sshd, rest: &str) -> String {
    format!(
        "username = {:?}\n{rest}\n{}",
        sshd.username(),
        sshd.node_blocks(&["pve1"])
    )
}

#[test]
fn keys_come_from_an_agent_or_from_text_in_any_form() {
    let (pve, sshd) = (sandbox(), Sshd::start());
    let tf = Scenario::new().with_sandbox(&pve);
    let rsa = KeyPair::generate(&["-t", "rsa", "-b", "2048", "-m", "PEM"]);
    sshd.authorize(&rsa);
    let strangers: Vec<_> = (0..7).map(|_| KeyPair::ed25519()).collect();
    let (agent, crowded) = (
        SshAgent::holding(&[&strangers[0], &rsa]),
        SshAgent::holding(&strangers.iter().collect::<Vec<_>>()),
    );

    tf.write("passphrase", "open sésame");
    let convert = [
        "-P",
        "--new-passphrase",
        "passphrase",
        "--ppk-param",
        "version=3,memory=64,passes=1",
        "-o",
        "key.ppk",
    ];
    assert!(
        tf.command(programs::find("puttygen"), &convert)
            .arg(sshd.key().path())
            .status()
            .unwrap()
            .success()
    );
    tf.write("key.ppk", tf.read("key.ppk").replace('\n', "\r\n"));

    let older = ["--ppk-param", "version=2", "-o", "older.ppk"];
    assert!(
        tf.command(programs::find("puttygen"), &older)
            .arg(rsa.path())
            .status()
            .unwrap()
            .success()
    );
    tf.write("older.ppk", tf.read("older.ppk").replace('\n', "\r\n"));

    let key = format!("private_key = file({:?})", sshd.key().path());
    let ways = [
        (
            "agent",
            format!("agent = true\nagent_socket = {:?}", agent.socket()),
        ),
        (
            "crowded",
            format!("agent = true\nagent_socket = {:?}\n{key}", crowded.socket()),
        ),
        ("no_agent", format!("agent = true\n{key}")),
        ("pem", format!("private_key = file({:?})", rsa.path())),
        (
            "ppk",
            "private_key = file(\"key.ppk\")\nprivate_key_passphrase = file(\"passphrase\")".into(),
        ),
        ("ppk2", "private_key = file(\"older.ppk\")".into()),
        (
            "unknown_at_plan",
            "private_key = terraform_data.key.output".into(),
        ),
    ];
    let made_later = format!(
        "resource \"terraform_data\" \"key\" {{ input = file({:?}) }}\n",
        sshd.key().path()
    );
    tf.config(
        made_later
            + &ways
                .iter()
                .map(|(alias, ssh)| snippet_through(alias, &login(&sshd, ssh)))
                .collect::<String>(),
    );
    tf.apply();
    assert_eq!(
        listed(&pve, "snippets"),
        ways.map(|(alias, _)| format!("{alias}.yaml"))
    );
    tf.destroy();
}

#[test]
fn the_agent_is_forwarded_only_when_asked() {
    let pve = sandbox();
    let sshd = Sshd::start_with(SshdOptions {
        without_sftp: true,
        ..Default::default()
    });
    sshd.set_program("tee", r#"cat >/dev/null; ssh-add -L >"$1" 2>&1; exit 0"#);
    let agent = SshAgent::holding(&[sshd.key()]);
    let tf = Scenario::new().with_sandbox(&pve);
    tf.env("SSH_AUTH_SOCK", agent.socket())
        .env("PROXMOX_VE_SSH_AGENT", "true");
    tf.config(
        snippet_through("on", &login(&sshd, "agent_forwarding = true"))
            + &snippet_through("off", &login(&sshd, "")),
    );
    tf.apply_only();
    let shows_key = |name| {
        String::from_utf8(stored(&pve, name))
            .unwrap()
            .contains(&sshd.key().public())
    };
    assert_eq!(
        (
            shows_key("snippets/on.yaml"),
            shows_key("snippets/off.yaml")
        ),
        (true, false)
    );
    tf.destroy();
}

#[test]
fn a_failed_login_says_what_was_tried_and_a_changed_host_key_is_refused() {
    let (pve, sshd, stranger) = (sandbox(), Sshd::start(), KeyPair::ed25519());
    let tf = Scenario::new().with_sandbox(&pve);
    let with_key = |key: &str| {
        snippet_through(
            "a",
            &login(
                &sshd,
                &format!("agent = true\npassword = \"hunter2\"\nprivate_key = {key}"),
            ),
        )
    };

    tf.config(with_key(&format!("file({:?})", stranger.path())));
    let errors = tf.plan_fails();
    let error = errors.only();
    error
        .says(&format!("{}@127.0.0.1:{}", sshd.username(), sshd.port()))
        .says("the server takes: publickey");
    error
        .says("agent: none is running")
        .says("private_key ssh-ed25519 SHA256:")
        .says("password: refused")
        .says("plan_checks = false");
    assert!(!error.text().contains("hunter2"));

    tf.write("broken", stranger.private().replacen("AAAA", "A", 1));
    tf.config(with_key("file(\"broken\")"))
        .plan_fails()
        .only()
        .at("private_key")
        .says("damaged");

    let known_hosts = tf.home().join(".ssh/known_hosts");
    let key_text = |pair: &KeyPair| pair.public().split(' ').nth(1).unwrap().to_owned();
    let recorded = fs::read_to_string(&known_hosts).unwrap();
    assert_eq!(
        recorded.trim(),
        format!(
            "[127.0.0.1]:{} ssh-ed25519 {}",
            sshd.port(),
            key_text(sshd.host_key())
        )
    );
    fs::write(
        &known_hosts,
        recorded.replace(&key_text(sshd.host_key()), &key_text(&stranger)),
    )
    .unwrap();
    tf.config(with_key(&format!("file({:?})", sshd.key().path())));
    tf.plan_fails()
        .only()
        .says("host key has changed")
        .says(&format!("ssh-keygen -R '[127.0.0.1]:{}'", sshd.port()));
    assert!(!sshd.log().contains("Accepted"));
    assert_eq!(listed(&pve, "snippets"), [""; 0]);
}

#[test]
fn an_unprivileged_user_writes_through_sudo_tee_whatever_its_shell() {
    let pve = sandbox();
    open_snippets(&pve, 0o755);
    let start = |shell| {
        Sshd::unprivileged(SshdOptions {
            shell: Some(shell),
            ..Default::default()
        })
    };
    let (Some(fish), Some(zsh)) = (start("fish"), start("zsh")) else {
        return;
    };
    let tf = Scenario::new().with_sandbox(&pve);
    let (name, data) = (r#"it's "$(id)" *; {a,b}.yaml"#, "a: 'b' \"$HOME\" \\n\r\n");
    let through = |alias: &str, sshd: &Sshd| {
        snippet_through(
            alias,
            &login(sshd, &format!("password = {:?}", sshd.password())),
        )
        .replace(
            &format!("\"{alias}.yaml\""),
            &format!("{:?}", format!("{alias} {name}")),
        )
        .replace(&format!("data = \"{alias}\""), &format!("data = {data:?}"))
    };
    tf.config(through("fish", &fish) + &through("zsh", &zsh))
        .apply();
    assert_eq!(
        listed(&pve, "snippets"),
        [format!("fish {name}"), format!("zsh {name}")]
    );
    for shell in ["fish", "zsh"] {
        assert_eq!(
            stored(&pve, &format!("snippets/{shell} {name}")),
            data.as_bytes()
        );
    }

    let config = tf.read("main.tf");
    tf.edit(
        "provider = proxmox.fish",
        "provider = proxmox.fish\nfile_mode = \"0700\"",
    );
    tf.edit(
        "provider = proxmox.zsh",
        "provider = proxmox.zsh\nfile_mode = \"0700\"\nupload_mode = \"sftp\"",
    );
    let errors = tf.plan_fails();
    errors
        .about(&address("fish"))
        .says("NOPASSWD: /usr/bin/chmod ^0[0-7]{3} ");
    errors
        .about(&address("zsh"))
        .says("rules out sudo")
        .says("/.keep && chown");

    // tee writes in place, so what a broken upload leaves is removed.
    let source = format!(
        "source_file {{\npath = {:?}\nfile_name = \"cut.yaml\"\n}}",
        raw_server(unfinished_reply(), false)
    );
    tf.config(config + &file("cut", &format!("provider = proxmox.zsh\n{source}")));
    tf.apply_fails().only().says("the download broke off");
    assert_eq!(
        (listed(&pve, "snippets").len(), tf.addresses().len()),
        (2, 2)
    );
    tf.destroy();
}

#[test]
fn sudo_for_one_directory_fails_by_name_for_another_and_the_advice_mends_it() {
    let pve = sandbox();
    open_snippets(&pve, 0o755);
    let [local, shared] =
        ["local", "shared"].map(|storage| pve.storage_path(storage).join("snippets"));
    let with_rule = |rule: &str| {
        Sshd::unprivileged(SshdOptions {
            sudo_commands: Some(rule),
            ..Default::default()
        })
    };
    let Some(sshd) = with_rule(&format!(
        "/usr/bin/tee {}/[a-zA-Z0-9_][a-zA-Z0-9_.-]*",
        local.display()
    )) else {
        return;
    };
    let tf = Scenario::new().with_sandbox(&pve);
    let resources = snippet("allowed", "") + &snippet("a", "").replace("\"local\"", "\"shared\"");
    tf.config(sshd.provider_block(&["pve1"]) + &resources);

    let at_plan = tf.plan_fails();
    tf.env("PROXMOX_VE_PLAN_CHECKS", "false");
    for errors in [&at_plan, &tf.apply_fails()] {
        errors
            .only()
            .says("node pve1")
            .says(sshd.username())
            .says(shared.to_str().unwrap())
            .says("sudo tee");
    }
    assert_eq!(
        (tf.addresses(), shared.read_dir().unwrap().count()),
        (vec![address("allowed")], 0)
    );

    let advice = at_plan.only().text();
    let rule = advice
        .split_once("NOPASSWD: ")
        .unwrap()
        .1
        .split_once("' >>")
        .unwrap()
        .0
        .replace(r#"'"\\"'"#, "\\");
    tf.unset_env("PROXMOX_VE_PLAN_CHECKS");
    let mended = with_rule(&rule).unwrap();
    tf.config(mended.provider_block(&["pve1"]) + &resources)
        .apply();
    assert_eq!(fs::read(shared.join("a.yaml")).unwrap(), b"a");
    tf.destroy();
}

#[test]
fn through_tee_the_mode_precedes_the_content_and_an_interrupted_file_goes() {
    let pve = sandbox();
    open_snippets(&pve, 0o755);
    let directory = pve.storage_path("local").join("snippets");
    let rules = format!(
        "/usr/bin/tee, /usr/bin/chmod ^0[0-7]{{3}} {}/[^/[:space:]]+$",
        directory.display()
    );
    let Some(sshd) = Sshd::unprivileged(SshdOptions {
        sudo_commands: Some(&rules),
        ..Default::default()
    }) else {
        return;
    };
    // SSH has no settings of its own here: it takes the API's user and password.
    let user = format!("{}@pve", sshd.username());
    pve.api(
        "POST",
        "/access/users",
        json!({"userid": user, "password": sshd.password()}),
    )
    .unwrap();
    pve.api(
        "PUT",
        "/access/acl",
        json!({"path": "/", "users": user, "roles": "Administrator"}),
    )
    .unwrap();
    let tf = Scenario::new().with_sandbox(&pve);
    tf.unset_env("PROXMOX_VE_API_TOKEN")
        .env("PROXMOX_VE_USERNAME", &user)
        .env("PROXMOX_VE_PASSWORD", sshd.password());
    let from = |path: &str, rest: &str| {
        let body = format!(
            "file_mode = \"0400\"\n{rest}\nsource_file {{\npath = {path:?}\nfile_name = \"a.yaml\"\n}}"
        );
        tf.config(
            format!(
                "provider \"proxmox\" {{\nssh {{\n{}}}\n}}\n",
                sshd.node_blocks(&["pve1"])
            ) + &file("a", &body),
        )
    };
    let facts = || {
        fs::metadata(pve.storage_path("local").join("snippets/a.yaml"))
            .ok()
            .map(|file| (file.len(), file.permissions().mode() & 0o777))
    };
    let stalling = raw_server(unfinished_reply(), true);

    let apply = from(&stalling, "").spawn_apply();
    wait_until("content has arrived", || {
        facts().is_some_and(|(size, _)| size > 0)
    });
    assert_eq!(facts().unwrap().1, 0o600);
    apply.interrupt();
    apply.wait().fails();
    wait_until("the partial file has gone", || facts().is_none());

    from(&stalling, "timeout_upload = 1")
        .apply_fails()
        .only()
        .says("raise `timeout_upload`");
    assert_eq!(facts(), None);

    tf.write("whole", "whole");
    from("whole", "").apply();
    assert_eq!(facts(), Some((5, 0o400)));

    // An upload that ends before its first bytes leaves the old file alone.
    let silent = raw_server(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n".into(), true);
    from(&silent, "timeout_upload = 1")
        .apply_fails()
        .only()
        .says("Nothing was sent");
    assert_eq!(facts(), Some((5, 0o400)));
    tf.destroy();
}
