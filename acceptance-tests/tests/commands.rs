//! The programs behind `make demo` and `make test-cluster`.

use acceptance_tests::{ClosedPort, Running, Scenario, on_both_clis, programs, sandbox};
use serde_json::{Value, json};

/// Runs one of this crate's programs on the scenario's CLI and provider.
fn start(tf: &Scenario, program: &str, args: &[&str]) -> Running {
    let mut command = tf.command(program, args);
    command
        .env("ACCEPTANCE_CLI", tf.cli().name())
        .env("PROVIDER_BINARY", programs::provider())
        .env("TMPDIR", tf.dir());
    command.envs(std::env::var_os("PVE_API_SCHEMA").map(|path| ("PVE_API_SCHEMA", path)));
    Running::start(command)
}

#[track_caller]
fn assert_nothing_left(tf: &Scenario) {
    for dir in [tf.dir(), tf.home()] {
        let names = dir
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().file_name());
        assert_eq!(
            names
                .filter(|name| name != ".terraformrc")
                .collect::<Vec<_>>(),
            [""; 0]
        );
    }
}

#[test]
fn the_demo_runs_the_quickstart_and_ignores_the_users_own_cluster() {
    let (production, nowhere) = (sandbox(), ClosedPort::new());
    on_both_clis(|tf| {
        let tf = tf.with_sandbox(&production);
        tf.env("CONSUL_HTTP_ADDR", nowhere.address())
            .env("SSH_AUTH_SOCK", tf.dir().join("absent").to_str().unwrap());
        let run = start(&tf, env!("CARGO_BIN_EXE_demo"), &[])
            .wait()
            .succeeds();
        for step in [
            "6 added, 0 changed",
            "1 imported, 0 added, 0 changed",
            "7 destroyed",
        ] {
            assert!(run.stdout.contains(step), "{step} is not in {run}");
        }
        // A warning about a resource names it in a line of its own. Only destroying earns one.
        let (before_destroy, _) = run.stdout.split_once("==> Destroy").unwrap();
        assert!(
            !before_destroy.contains("\n  with "),
            "the provider warned: {run}"
        );
        assert_nothing_left(&tf);
    });
    assert!(production.requests().is_empty());
}

#[test]
fn an_interrupted_demo_cleans_up() {
    let tf = Scenario::new();
    let mut demo = start(&tf, env!("CARGO_BIN_EXE_demo"), &[]);
    acceptance_tests::wait_until("the demo applies", || {
        demo.stdout().contains("Creating...") || demo.has_ended()
    });
    demo.interrupt();
    assert_ne!(demo.wait().code, None, "it died of the signal");
    assert_nothing_left(&tf);
}

#[test]
fn the_cluster_test_keeps_to_its_pool_and_to_free_ids_in_its_range() {
    let cluster = sandbox();
    let tf = Scenario::new().with_sandbox(&cluster);
    let run = |vmids| {
        start(
            &tf,
            env!("CARGO_BIN_EXE_test-cluster"),
            &["--pool", "scratch", "--vmids", vmids],
        )
        .wait()
    };
    assert!(
        run("9000-9009")
            .fails()
            .stderr
            .contains("there is no pool scratch")
    );

    cluster
        .api("POST", "/pools", json!({ "poolid": "scratch" }))
        .unwrap();
    cluster
        .api(
            "POST",
            "/nodes/pve1/qemu",
            json!({ "vmid": 9000, "name": "precious" }),
        )
        .unwrap();
    assert!(
        run("9000-9001")
            .fails()
            .stderr
            .contains("fewer than two free ids")
    );
    assert!(!cluster.requests().iter().any(|request| request.is_write()));

    run("9000-9003").succeeds();
    for write in cluster
        .requests()
        .iter()
        .filter(|request| request.is_write())
    {
        let created = write.params.get("newid").or(write.params.get("vmid"));
        let id = created.map(String::as_str).or(write.path.split('/').nth(4));
        assert!(
            write.path.starts_with("/nodes/pve1/qemu")
                && matches!(id, Some("9001" | "9002" | "9003")),
            "{write:?}"
        );
        assert!(
            created.is_none() || write.params["pool"] == "scratch",
            "{write:?}"
        );
    }
    let guests = cluster
        .api("GET", "/cluster/resources?type=vm", Value::Null)
        .unwrap();
    assert_eq!(
        (guests.as_array().unwrap().len(), &guests[0]["vmid"]),
        (1, &json!(9000))
    );
}
