//! The harness's own promises, on which every other scenario leans.

use acceptance_tests::{
    Action, Consul, FileServer, Provider, Run, Running, Scenario, SshAgent, Sshd, SshdOptions,
    on_both_clis, programs,
};

fn ssh(tf: &Scenario, sshd: &Sshd, agent: &SshAgent, script: &str) -> Run {
    let (port, login) = (
        sshd.port().to_string(),
        format!("{}@127.0.0.1", sshd.username()),
    );
    let options = [
        "-F",
        "none",
        "-oUserKnownHostsFile=/dev/null",
        "-oStrictHostKeyChecking=no",
        "-oBatchMode=yes",
    ];
    tf.env("SSH_AUTH_SOCK", agent.socket());
    Running::start(tf.command(
        "ssh",
        &[&options[..], &["-p", &port, &login, script]].concat(),
    ))
    .wait()
}

#[test]
#[should_panic(expected = "the plan is not empty")]
fn an_apply_that_does_not_settle_fails_the_test() {
    Scenario::new()
        .config(r#"resource "terraform_data" "a" { input = uuid() }"#)
        .apply();
}

#[test]
fn a_peer_runs_under_its_own_address_with_plans_and_errors_read_back() {
    let consul = Consul::start();
    on_both_clis(|tf| {
        let tf = tf.with_consul(&consul);
        tf.use_peer(Provider::Consul, &programs::consul_peer());
        tf.config(
            "resource \"consul_acl_policy\" \"a\" {\n count = 1\n name = \"web\"\n rules = \"\"\n}",
        );
        tf.plan()
            .does(&[("consul_acl_policy.a[0]", Action::Create)]);
        // The peer turns a null description into "", which is what fails a scenario of ours.
        let applied = tf.run(&["apply", "last.tfplan"]).succeeds();
        assert!(
            applied
                .tolerated_inconsistency()
                .unwrap()
                .contains(".description: was null")
        );
        let id = tf.resource("consul_acl_policy.a[0]")["id"].take();
        assert_eq!(
            consul.get(&format!("acl/policy/{}", id.as_str().unwrap()))["Name"],
            "web"
        );
        tf.edit("\"web\"", "[]")
            .validate_fails()
            .only()
            .at("name")
            .says("string required");
        tf.edit("[]", "\"web\"").destroy();
    });
}

#[test]
fn the_unprivileged_user_may_sudo_only_what_sudoers_lists() {
    let options = SshdOptions {
        shell: Some("fish"),
        ..SshdOptions::default()
    };
    let Some(sshd) = Sshd::unprivileged(options) else {
        return;
    };
    let (tf, agent) = (Scenario::new(), SshAgent::holding(&[sshd.key()]));
    let target = tf.dir().join("written").display().to_string();
    let shell = ssh(
        &tf,
        &sshd,
        &agent,
        &format!("sudo -n pvesm; and echo $SHELL | sudo -n tee {target}"),
    )
    .succeeds();
    assert!(shell.stdout.contains("fish"), "{shell}");
    assert_eq!(tf.read("written"), shell.stdout);
    ssh(&tf, &sshd, &agent, "sudo -n true").fails();
    assert_eq!(sshd.connections(), 2);
}

#[test]
fn sshd_lets_the_current_user_in_with_a_scratch_home() {
    let sshd = Sshd::start();
    let run = ssh(
        &Scenario::new(),
        &sshd,
        &SshAgent::holding(&[sshd.key()]),
        "qm && echo $HOME",
    )
    .succeeds();
    assert!(run.stdout.contains("pve-sshd-"), "{run}");
}

#[test]
fn the_file_server_serves_and_records() {
    let files = FileServer::start();
    let http = reqwest::blocking::Client::builder()
        .no_proxy()
        .build()
        .unwrap();
    assert_eq!(
        http.get(files.put("a.img", "bytes"))
            .send()
            .unwrap()
            .text()
            .unwrap(),
        "bytes"
    );
    assert_eq!(http.head(files.url("b.img")).send().unwrap().status(), 404);
    assert_eq!(files.requests(), ["GET /a.img", "HEAD /b.img"]);
}
