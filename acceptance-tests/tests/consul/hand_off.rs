//! `inventory`, `enc`, and `examples/handoff` through real Ansible and Puppet.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::Duration;

use acceptance_tests::{ClosedPort, Consul, Relay, Running, Scenario, programs, sandbox};
use serde_json::{Value, json};

use crate::{example, token_with};

const PASSWORD: &str = "pä{{ 7*7 }}{% if %}${x} \"no\": #'\\n🔑";

#[test]
fn a_failure_never_looks_like_an_empty_fleet() {
    let consul = Consul::start();
    let relay = Relay::start(consul.address(), Duration::ZERO);
    let tf = Scenario::new().with_consul(&consul);
    tf.env("CONSUL_HTTP_ADDR", relay.address());
    let empty = tf.tool(&["inventory", "--list"]).succeeds();
    assert_eq!(empty.json()["_meta"]["hostvars"], json!({}));
    assert!(
        empty.stderr.contains("no keys under \"inventory/\""),
        "{empty}"
    );

    for (key, value) in [
        ("inventory/hosts/Web1/groups", "web"),
        ("inventory/hosts/Web1/vars/a", "host"),
        ("inventory/hosts/db1/classes", "db"),
        ("inventory/groups/web/vars/a", "group"),
        ("inventory/groups/web/vars/b.json", "[1]"),
        ("inventory-old/hosts/stale/", ""),
    ] {
        consul.set_key(key, value);
    }
    relay.take_requests();
    let listed = tf.tool(&["inventory", "--list"]).succeeds().json();
    assert_eq!(
        relay.take_requests(),
        ["GET /v1/kv/inventory/?recurse=true"]
    );
    assert_eq!(
        (&listed["web"]["hosts"], &listed["ungrouped"]["hosts"]),
        (&json!(["Web1"]), &json!(["db1"]))
    );
    let merged = json!({ "a": "host", "b": [1] });
    assert_eq!(
        tf.tool(&["inventory", "--host", "Web1"]).succeeds().json(),
        merged
    );
    assert_eq!(
        tf.tool(&["enc", "web1.example.test"]).succeeds().json()["parameters"],
        merged
    );
    assert_eq!(
        tf.tool(&["enc", "other"]).succeeds().json(),
        json!({ "classes": [], "parameters": {} })
    );
    let other_prefix = tf
        .tool(&["inventory", "--list", "--prefix", "/inventory-old/"])
        .succeeds()
        .json();
    assert_eq!(other_prefix["ungrouped"]["hosts"], json!(["stale"]));

    let refused = |commands: &[&[&str]], cause: &str| {
        for command in commands {
            let run = tf.tool(command).fails();
            assert!(run.stdout.is_empty() && run.stderr.contains(cause), "{run}");
        }
    };
    let about_db1: [&[&str]; 2] = [
        &["inventory", "--host", "db1"],
        &["enc", "db1.example.test"],
    ];
    let all = [about_db1[0], about_db1[1], &["inventory", "--list"]];
    let reading = |prefix: &str| format!("key_prefix \"{prefix}\" {{ policy = \"read\" }}");
    tf.env(
        "CONSUL_HTTP_TOKEN",
        token_with(&consul, "one-host", &reading("inventory/hosts/Web1/")),
    );
    refused(&about_db1, "permission denied");
    // Without its groups, or its full name, a host would get the wrong classes.
    refused(
        &[
            &["enc", "web1"],
            &["inventory", "--host", "Web1"],
            &["inventory", "--list"],
        ],
        "inventory/groups/",
    );
    let rules = reading("inventory/")
        + "\nkey_prefix \"inventory/hosts/db1.example.test/\" { policy = \"deny\" }";
    tf.env(
        "CONSUL_HTTP_TOKEN",
        token_with(&consul, "short-name", &rules),
    );
    refused(&about_db1[1..], "hosts/db1.example.test/");
    for (name, prefix) in [
        ("elsewhere", "other/"),
        ("groups-only", "inventory/groups/"),
    ] {
        tf.env(
            "CONSUL_HTTP_TOKEN",
            token_with(&consul, name, &reading(prefix)),
        );
        refused(&all, "permission denied");
    }
    tf.unset_env("CONSUL_HTTP_TOKEN");
    refused(&all, &reading("inventory/"));
    tf.write("token", format!("{}\r\n", consul.token()));
    tf.tool(&["enc", "--token-file", "token", "db1"]).succeeds();
    tf.env("CONSUL_HTTP_TOKEN", "not-a-token");
    refused(&all, "does not know this token");
    let closed = ClosedPort::new();
    tf.env("CONSUL_HTTP_ADDR", closed.address());
    refused(&all[1..], "cannot reach Consul");
}

#[test]
fn a_vms_generated_values_reach_the_files_that_ansible_and_puppet_write() {
    let (cluster, consul) = (sandbox(), Consul::start());
    let template = json!({ "vmid": 9000, "scsi0": "local-lvm:1", "ide2": "local-lvm:cloudinit", "net0": "virtio,bridge=vmbr0" });
    cluster.api("POST", "/nodes/pve1/qemu", template).unwrap();
    cluster
        .api("POST", "/nodes/pve1/qemu/9000/template", json!({}))
        .unwrap();
    let tf = Scenario::new().with_sandbox(&cluster).with_consul(&consul);
    for file in [
        "variables.tf",
        "inventory",
        "playbook.yml",
        "modules/handoff/manifests/init.pp",
    ] {
        tf.write(file, example(&format!("handoff/{file}")));
    }
    tf.var("template_id", "9000")
        .var("address", "127.0.0.10/24")
        .var("db_password", PASSWORD);
    tf.config(example("handoff/main.tf")).apply();
    assert!(!tf.read("terraform.tfstate").contains("7*7"));

    let vm_id = tf.resource("proxmox_virtual_environment_vm.web")["vm_id"].clone();
    let config = cluster
        .api(
            "GET",
            &format!("/nodes/pve1/qemu/{vm_id}/config"),
            Value::Null,
        )
        .unwrap();
    let mac = config["net0"]
        .as_str()
        .unwrap()
        .split(['=', ','])
        .nth(1)
        .unwrap();
    let expected = format!(
        "vm_id={vm_id}\nmac_address={mac}\ntier=gold\nports=80,443\ngreeting=Grüße aus Zürich ☀\ndb_password={PASSWORD}\n"
    );

    // There is no guest to log in to, so both tools run here and write into the project.
    let settings = tf.dir().join("handoff.conf");
    consul.set_key(
        "inventory/groups/all/vars/settings_file",
        settings.to_str().unwrap(),
    );
    tf.env(
        "CONSUL_HTTP_TOKEN",
        token_with(
            &consul,
            "inventory",
            r#"key_prefix "inventory/" { policy = "read" }"#,
        ),
    );
    for run_tool in [run_ansible, run_puppet] {
        run_tool(&tf);
        assert_eq!(tf.read("handoff.conf"), expected);
        std::fs::remove_file(&settings).unwrap();
    }

    tf.env("CONSUL_HTTP_TOKEN", consul.token()).destroy();
    assert_eq!(
        Vec::from_iter(crate::tree(&consul, "").into_keys()),
        ["inventory/groups/all/vars/settings_file"]
    );
}

fn run_ansible(tf: &Scenario) {
    std::fs::set_permissions(tf.dir().join("inventory"), PermissionsExt::from_mode(0o755)).unwrap();
    symlink(
        programs::provider(),
        tf.home().join("terraform-provider-proxmox"),
    )
    .unwrap();
    let mut command = tf.command(
        programs::find("ansible-playbook"),
        &["-i", "inventory", "playbook.yml"],
    );
    command.args([
        "-e",
        "ansible_connection=local",
        "-e",
        "ansible_python_interpreter={{ansible_playbook_python}}",
    ]);
    command.env(
        "PATH",
        format!("{}:{}", tf.home().display(), std::env::var("PATH").unwrap()),
    );
    command
        .env("ANSIBLE_INVENTORY_UNPARSED_FAILED", "true")
        .env("ANSIBLE_REMOTE_TMP", tf.home().join("remote"));
    Running::start(command).wait().succeeds();
}

fn run_puppet(tf: &Scenario) {
    const NODE: &str = "web1.example.test";
    // Stored facts, because gathering them probes the machine and asks for cloud metadata.
    let facts =
        format!("--- !ruby/object:Puppet::Node::Facts\nname: {NODE}\nvalues:\n  stored: true\n");
    tf.write(&format!("puppet/yaml/facts/{NODE}.yaml"), facts);
    let own = |folder: &str| tf.dir().join("puppet").join(folder);
    let mut command = tf.command(
        programs::find("puppet"),
        &[
            "apply",
            "--certname",
            NODE,
            "--facts_terminus",
            "yaml",
            "-e",
            "",
        ],
    );
    for setting in [
        "confdir",
        "codedir",
        "vardir",
        "logdir",
        "rundir",
        "ssldir",
        "publicdir",
    ] {
        command.arg(format!("--{setting}")).arg(own(setting));
    }
    command
        .arg("--clientyamldir")
        .arg(own("yaml"))
        .arg("--modulepath")
        .arg(tf.dir().join("modules"));
    command.args([
        "--node_terminus",
        "exec",
        "--external_nodes",
        &format!("{} enc", programs::provider().display()),
    ]);
    Running::start(command).wait().succeeds();
}
