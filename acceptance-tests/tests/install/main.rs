//! `install`, through a real `init`.

mod switch;

use std::fs;

use acceptance_tests::{Running, Scenario, on_both_clis, programs, sandbox};
use serde_json::Value;

const LOCK_FILE: &str = ".terraform.lock.hcl";

fn requiring(proxmox: &str, consul: &str) -> String {
    format!(
        r#"terraform {{
          required_providers {{
            proxmox = {{ {proxmox} }}
            consul  = {{ {consul} }}
          }}
        }}
        "#
    )
}

fn own_addresses() -> String {
    requiring(
        r#"source = "terraform.local/pve/proxmox""#,
        r#"source = "terraform.local/pve/consul""#,
    )
}

/// The resource types that the installed provider serves under `source`.
fn types_under(tf: &Scenario, source: &str) -> Vec<String> {
    let schemas = tf.run(&["providers", "schema", "-json"]).succeeds().json();
    let mut providers = schemas["provider_schemas"].as_object().unwrap().iter();
    let (_, provider) = providers
        .find(|(address, _)| address.ends_with(source))
        .unwrap();
    provider["resource_schemas"]
        .as_object()
        .unwrap()
        .keys()
        .cloned()
        .collect()
}

#[test]
fn the_default_folder_needs_no_cli_configuration() {
    on_both_clis(|tf| {
        let (tf, cluster) = (tf.without_overrides(), sandbox());
        let tf = tf.with_sandbox(&cluster);
        tf.tool(&["install"]).succeeds();
        tf.config(
            own_addresses()
                + r#"resource "proxmox_virtual_environment_pool" "a" { pool_id = "a" }"#,
        )
        .init();
        // Installing again, over files that the project now uses, breaks nothing.
        tf.tool(&["install"]).succeeds();
        tf.apply_only();
        assert_eq!(
            cluster.api("GET", "/pools", Value::Null).unwrap()[0]["poolid"],
            "a"
        );
        assert!(types_under(&tf, "pve/consul").contains(&"consul_keys".to_owned()));
    });
}

#[test]
fn a_chosen_folder_is_a_mirror_and_the_home_folder_stays_untouched() {
    let tf = Scenario::new().without_overrides();
    let run = tf.tool(&["install", "--dir", "miroir à part"]).succeeds();
    assert!(run.stdout.contains("init -plugin-dir="), "{run}");
    assert_eq!(tf.home().read_dir().unwrap().count(), 0);
    tf.config(own_addresses())
        .run(&["init", "-plugin-dir=miroir à part"])
        .succeeds();

    tf.write("a-file", "");
    let run = tf.tool(&["install", "--dir", "a-file"]).fails();
    assert!(
        run.stderr.contains("cannot write a-file/terraform.local"),
        "{run}"
    );
}

/// A mirror with the real hashicorp/consul, for both CLIs' registries. It is packed, so that `init`
/// unpacks it into the project as it does a download.
fn mirror_of_the_peer(tf: &Scenario) -> String {
    let (mirror, peer) = (tf.home().join("peer"), programs::consul_peer());
    let platform = peer
        .parent()
        .unwrap()
        .file_name()
        .unwrap()
        .to_str()
        .unwrap();
    for host in ["registry.terraform.io", "registry.opentofu.org"] {
        let folder = mirror.join(host).join("hashicorp/consul");
        fs::create_dir_all(&folder).unwrap();
        let mut zip = tf.command(programs::find("zip"), &["-0", "--junk-paths"]);
        zip.arg(folder.join(format!("terraform-provider-consul_2.20.0_{platform}.zip")))
            .arg(&peer);
        Running::start(zip).wait().succeeds();
    }
    format!("-plugin-dir={}", mirror.display())
}

/// Follows docs/guides/install.md, there and back.
#[test]
fn a_project_that_names_the_peers_runs_unedited_and_can_go_back() {
    on_both_clis(|tf| {
        let tf = tf.without_overrides();
        let only_the_peer_has = "consul_admin_partition".to_owned();
        let consul = r#"source = "hashicorp/consul", version = "~> 2.20.0""#;
        let consul_alone =
            format!("terraform {{\n required_providers {{\n consul = {{ {consul} }}\n }}\n}}");
        let from_the_peer = mirror_of_the_peer(&tf);
        tf.config(&consul_alone)
            .run(&["init", &from_the_peer])
            .succeeds();
        let peers_lock = tf.read(LOCK_FILE);
        // The CLI remembers `-plugin-dir`; a project that used a registry has no such file.
        let _ = fs::remove_file(tf.dir().join(".terraform/plugin_path"));

        let run = tf
            .tool(&[
                "install",
                "--as",
                "hashicorp/consul",
                "--as",
                "bpg/proxmox@0.66.3",
            ])
            .succeeds();
        assert!(
            run.stdout.contains("hashicorp/consul 2.20.0")
                && run.stdout.contains("Delete its block"),
            "{run}"
        );
        assert!(!tf.home().join(".terraform.d/plugins").exists());
        tf.write(LOCK_FILE, "");
        tf.config(requiring(
            r#"source = "bpg/proxmox", version = "0.66.3""#,
            consul,
        ))
        .init();
        let ours = types_under(&tf, "hashicorp/consul");
        assert!(
            ours.contains(&"consul_keys".to_owned()) && !ours.contains(&only_the_peer_has),
            "{ours:?}"
        );

        fs::remove_dir_all(tf.dir().join("terraform.d")).unwrap();
        fs::remove_dir_all(tf.dir().join(".terraform/providers")).unwrap();
        tf.write(LOCK_FILE, peers_lock);
        tf.config(&consul_alone)
            .run(&["init", &from_the_peer])
            .succeeds();
        assert!(types_under(&tf, "hashicorp/consul").contains(&only_the_peer_has));
    });
}

#[test]
fn a_module_that_names_bpg_applies_with_no_edit() {
    let pve = acceptance_tests::sandbox();
    let tf = Scenario::new().with_sandbox(&pve).without_overrides();
    tf.config(
        r#"terraform {
          required_providers {
            proxmox = { source = "bpg/proxmox", version = "0.111.1" }
          }
        }
        resource "proxmox_virtual_environment_vm" "web" { node_name = "pve1" }"#,
    );
    tf.tool(&["install", "--as", "bpg/proxmox"]).succeeds();
    tf.init();
    tf.apply();
    assert!(pve.is_running(100));
    tf.destroy();
}

#[test]
fn an_install_whose_reader_has_gone_still_succeeds() {
    let tf = Scenario::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut install = tf.command(acceptance_tests::programs::provider(), &["install"]);
    let output = install.stdout(writer).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}
