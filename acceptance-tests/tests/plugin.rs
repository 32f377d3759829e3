//! The executable as a process: its help, its mutual TLS, its logs and its exit.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use acceptance_tests::{Provider, Running, Scenario, on_both_clis, programs, sandbox, wait_until};
use pve_sandbox::{Fault, When};
use serde_json::json;

const MAGIC_COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";
const POOL: &str = r#"resource "proxmox_virtual_environment_pool" "a" { pool_id = "a" }"#;

#[test]
fn run_by_hand_it_prints_help() {
    let tf = Scenario::new();
    let help = tf.tool(&[]).succeeds().stdout;
    assert!(
        help.contains("Usage:") && help.contains("install"),
        "{help}"
    );
    assert!(
        tf.tool(&["--version"])
            .succeeds()
            .stdout
            .contains(env!("CARGO_PKG_VERSION"))
    );
    assert!(tf.tool(&["instal"]).fails().stderr.contains("install"));
}

/// A self-signed P-521 certificate, as the CLIs make, in `NAME.crt` and `NAME.key`.
fn make_certificate(tf: &Scenario, name: &str) -> String {
    let arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-521 -nodes -subj /CN=localhost -keyout {name}.key -out {name}.crt"
    );
    Running::start(tf.command(
        programs::find("openssl"),
        &arguments.split(' ').collect::<Vec<_>>(),
    ))
    .wait()
    .succeeds();
    tf.read(&format!("{name}.crt"))
}

#[test]
fn only_the_client_that_started_the_plugin_may_talk_to_it() {
    let tf = Scenario::new();
    tf.env("TF_PLUGIN_MAGIC_COOKIE", MAGIC_COOKIE)
        .env("PLUGIN_PROTOCOL_VERSIONS", "5,6");
    tf.env("PLUGIN_CLIENT_CERT", make_certificate(&tf, "cli"));
    make_certificate(&tf, "another");
    let mut plugin = Running::start(tf.command(programs::provider(), &[]));
    wait_until("the handshake", || {
        plugin.stdout().ends_with('\n') || plugin.has_ended()
    });
    let handshake = plugin.stdout();
    let socket = handshake
        .strip_prefix("1|6|unix|")
        .and_then(|rest| rest.split('|').next())
        .expect(&handshake);
    let connect = |identity: &[&str]| {
        let arguments = [
            &["s_client", "-quiet", "-alpn", "h2", "-unix", socket],
            identity,
        ]
        .concat();
        Running::start(tf.command(programs::find("openssl"), &arguments))
    };

    for identity in [&["-cert", "another.crt", "-key", "another.key"][..], &[]] {
        let refused = connect(identity).wait().fails();
        assert!(
            refused.stdout.is_empty() && refused.stderr.contains("alert"),
            "{refused}"
        );
    }
    // An HTTP/2 server speaks first, with its settings.
    let mut accepted = connect(&["-cert", "cli.crt", "-key", "cli.key"]);
    wait_until("the plugin answers", || {
        !accepted.stdout().is_empty() || accepted.has_ended()
    });
    assert!(!accepted.stdout().is_empty(), "{}", accepted.wait());
}

#[test]
fn it_logs_its_requests_under_tf_log_and_exits_when_asked() {
    on_both_clis(|tf| {
        let cluster = sandbox();
        let tf = tf.with_sandbox(&cluster);
        tf.env("TF_LOG", "trace")
            .env("PLUGIN_UNIX_SOCKET_DIR", tf.home().to_str().unwrap());
        let run = tf.config(POOL).run(&["apply", "-auto-approve"]).succeeds();
        let ours = |line: &&str| line.contains("provider.terraform-provider-proxmox");
        assert!(
            run.log
                .lines()
                .filter(ours)
                .any(|line| line.contains("POST") && line.contains("/pools"))
        );
        run.hides(cluster.token().rsplit('=').next().unwrap());

        // The CLI waits two seconds for a plugin that stays, then kills it and says so.
        assert!(
            run.log.contains("plugin exited") && !run.log.contains("failed to exit gracefully")
        );
        let names = tf
            .home()
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap());
        assert_eq!(
            names
                .filter(|name| !name.starts_with('.'))
                .collect::<Vec<_>>(),
            [""; 0],
            "sockets are left"
        );
    });
}

#[test]
fn without_tls_it_serves_on_a_private_socket_and_it_ends_with_a_killed_cli() {
    on_both_clis(|tf| {
        let cluster = sandbox();
        cluster.account("deploy", &["Pool.Audit"]);
        let tokens = || {
            cluster
                .api("GET", "/access/users/deploy@pve/token", json!({}))
                .unwrap()
        };
        let before = tokens();
        let tf = tf.with_sandbox(&cluster);
        let script = format!(
            "#!/bin/sh\necho >>started\n{:?}\necho >>ended\n",
            programs::provider()
        );
        let wrapper = tf.write("wrapper", script);
        std::fs::set_permissions(&wrapper, std::fs::Permissions::from_mode(0o755)).unwrap();
        tf.use_peer(Provider::Proxmox, &wrapper);
        let sockets = tf.home().join("s");
        tf.env("TF_DISABLE_PLUGIN_TLS", "1")
            .env("PLUGIN_UNIX_SOCKET_DIR", sockets.to_str().unwrap());
        tf.config(
            r#"ephemeral "proxmox_user_token" "run" { user_id = "deploy@pve" }
            provider "proxmox" {
              alias     = "deploy"
              api_token = ephemeral.proxmox_user_token.run.value
            }
            resource "proxmox_virtual_environment_pool" "a" { pool_id = "a" }
            data "proxmox_version" "later" {
              provider   = proxmox.deploy
              depends_on = [proxmox_virtual_environment_pool.a]
            }"#,
        );
        let unstarted = tf.run(&["validate", "-json"]).fails();
        unstarted.errors().saying("set PLUGIN_UNIX_SOCKET_DIR");

        std::fs::create_dir(&sockets).unwrap();
        for tally in ["started", "ended"] {
            tf.write(tally, "");
        }
        let modes =
            || {
                let folders = sockets.read_dir().unwrap().flatten();
                Vec::from_iter(folders.filter_map(|folder| {
                    Some(folder.metadata().ok()?.permissions().mode() & 0o777)
                }))
            };
        cluster.inject(When::request("POST", "/pools"), Fault::Pause);
        let mut apply = tf.spawn_apply();
        while !cluster.wait_for_fault(Duration::from_millis(20)) {
            assert!(!apply.has_ended(), "{}", apply.wait());
        }
        wait_until("the token is open", || tokens() != before);
        assert_eq!(modes().into_iter().max(), Some(0o700));

        apply.kill();
        wait_until("the sockets are gone", || modes().is_empty());
        cluster.clear_faults();
        wait_until("the token is revoked", || tokens() == before);
        wait_until("the plugins have ended", || {
            tf.read("ended") == tf.read("started")
        });
    });
}
