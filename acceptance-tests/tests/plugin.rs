//! The executable as a process: its help, its mutual TLS, its logs and its exit.

use acceptance_tests::{Running, Scenario, on_both_clis, programs, sandbox, wait_until};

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
    assert!(tf.tool(&[]).fails().stderr.contains("mutual TLS"));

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
