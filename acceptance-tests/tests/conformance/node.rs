//! The types of a node that no declaration covers: certificates, APT, bonds and OCI images.

use acceptance_tests::{Running, Scenario, programs, sandbox};
use serde_json::{Value as Json, json};
use tfplugin::driver::Change;

use crate::workspace::{InProcess, Workspace};

#[track_caller]
fn settle(ours: &mut InProcess, config: &Json, change: Change) {
    assert_eq!(ours.apply(config), Ok(change));
    assert_eq!(ours.plan(config), Ok(Change::Nothing));
}

/// A certificate and its key.
fn key_pair(tf: &Scenario, name: &str) -> (String, String) {
    let words = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out crt -subj /CN={name}"
    );
    let words = Vec::from_iter(words.split(' '));
    Running::start(tf.command(programs::find("openssl"), &words))
        .wait()
        .succeeds();
    (tf.read("crt"), tf.read("key"))
}

#[test]
fn a_certificate_settles_with_its_chain_and_never_takes_anothers_place_unasked() {
    let pve = sandbox();
    let tf = Scenario::new().with_sandbox(&pve);
    let [(first, first_key), (second, second_key)] = ["one", "two"].map(|it| key_pair(&tf, it));
    let example = programs::repository()
        .join("examples/resources/proxmox_virtual_environment_certificate/resource.tf");
    tf.config(std::fs::read_to_string(example).unwrap());
    tf.var("certificate", &first)
        .var("private_key", &second_key);
    tf.plan_fails()
        .only()
        .says("not that of the first certificate");
    tf.var("private_key", &first_key).apply();
    assert!(!tf.read("terraform.tfstate").contains("PRIVATE KEY"));

    let mut other = InProcess::new("proxmox_virtual_environment_certificate", &pve);
    let saved_on_windows = format!("\u{feff}  {}", second.replace('\n', "\r\n  "));
    let mut config = json!({"node_name": "pve1", "certificate": saved_on_windows, "certificate_chain": first, "private_key": second_key});
    assert!(
        other
            .apply(&config)
            .unwrap_err()
            .contains("overwrite = true")
    );
    config["overwrite"] = true.into();
    settle(&mut other, &config, Change::Create);
    assert_eq!(other.state()["subject"], "/CN=two");

    assert!(!tf.apply().is_empty());
    tf.destroy();
    assert_eq!(other.plan(&config), Ok(Change::Create));
}

#[test]
fn an_acme_certificate_is_ordered_for_other_domains_alone_and_a_failed_order_changes_nothing() {
    let pve = sandbox();
    let account = json!({"contact": "a@example.com", "tos_url": "https://example.com/tos"});
    pve.api("POST", "/cluster/acme/account", account).unwrap();
    let plugin = json!({"id": "dns", "type": "dns", "api": "cf"});
    pve.api("POST", "/cluster/acme/plugins", plugin).unwrap();
    let mut ours = InProcess::new("proxmox_acme_certificate", &pve);
    let (a, b) = (
        json!({"domain": "a.example.com"}),
        json!({"domain": "B.example.com", "plugin": "dns", "alias": "c.example.com"}),
    );
    let config =
        |domains: Json| json!({"node_name": "pve1", "account": "default", "domains": domains});
    settle(&mut ours, &config(json!([b, a])), Change::Create);
    let (first, options) = (
        ours.state()["fingerprint"].clone(),
        pve.api("GET", "/nodes/pve1/config", Json::Null),
    );

    settle(&mut ours, &config(json!([a, b])), Change::Update);
    assert_eq!(ours.import("pve1", &config(json!([a, b]))), Change::Nothing);
    let unprovable = config(json!([{"domain": "a.invalid"}]));
    assert!(
        ours.apply(&unprovable)
            .unwrap_err()
            .contains("validating challenge")
    );
    assert_eq!(pve.api("GET", "/nodes/pve1/config", Json::Null), options);
    assert_eq!(
        (ours.plan(&unprovable), &ours.state()["fingerprint"]),
        (Ok(Change::Update), &first)
    );

    settle(&mut ours, &config(json!([a])), Change::Update);
    assert_eq!(
        ours.state()["subject_alternative_names"],
        json!(["a.example.com"])
    );
    assert!(
        ours.plan(&config(json!([a, a])))
            .unwrap_err()
            .contains("only once")
    );
    ours.apply(&Json::Null).unwrap();
    assert_eq!(
        pve.api("GET", "/nodes/pve1/config", Json::Null),
        Ok(json!({}))
    );
}

#[test]
fn repositories_have_bpgs_ids_and_are_imported_and_an_unknown_handle_is_refused_at_plan() {
    let pve = sandbox();
    let mut standard = InProcess::new("proxmox_apt_standard_repository", &pve);
    let mut config = json!({"node": "pve1", "handle": "ceph-reef-test"});
    assert!(
        standard
            .plan(&config)
            .unwrap_err()
            .contains("ceph-squid-test")
    );
    config["handle"] = "ceph-squid-test".into();
    settle(&mut standard, &config, Change::Create);
    assert_eq!(
        standard.import("pve1,ceph-squid-test", &config),
        Change::Nothing
    );
    let (state, file) = (standard.state(), "/etc/apt/sources.list.d/ceph.sources");
    assert_eq!(
        json!([state["id"], state["file_path"], state["index"]]),
        json!(["apt_standard_repository_pve1_ceph_squid_test", file, 1])
    );

    let mut any = InProcess::new("proxmox_apt_repository", &pve);
    let mut config = json!({"node": "pve1", "file_path": file, "index": 1, "enabled": false});
    settle(&mut any, &config, Change::Create);
    assert_eq!(
        any.state()["id"],
        "apt_repository_pve1_etc_apt_sources_list_d_ceph_sources_1"
    );
    assert_eq!(
        any.import(&format!("pve1,{file},1"), &config),
        Change::Nothing
    );
    config["enabled"] = Json::Null;
    settle(&mut any, &config, Change::Update);
    config["index"] = 7.into();
    assert!(any.apply(&config).unwrap_err().contains("index 1: "));
}

#[test]
fn a_bond_settles_in_any_order_and_refuses_what_its_mode_would_drop() {
    let pve = sandbox();
    let mut ours = InProcess::new("proxmox_network_linux_bond", &pve);
    let mut config = json!({"node_name": "pve1", "name": "bond0", "slaves": ["eno3", "eno2"], "bond_primary": "eno2"});
    assert!(ours.plan(&config).unwrap_err().contains("active-backup"));
    config["bond_mode"] = "active-backup".into();
    settle(&mut ours, &config, Change::Create);
    assert_eq!(ours.import("pve1:bond0", &config), Change::Nothing);
    let config = json!({"node_name": "pve1", "name": "bond0", "slaves": ["eno2"], "bond_mode": "802.3ad", "bond_xmit_hash_policy": "layer2+3"});
    settle(&mut ours, &config, Change::Update);
    assert_eq!(ours.apply(&Json::Null), Ok(Change::Destroy));
}

#[test]
fn interfaces_that_do_not_reload_wait_for_an_applier_which_applies_nobody_elses() {
    let pve = sandbox();
    let tf = Scenario::new().with_sandbox(&pve);
    let reloads = || {
        pve.requests()
            .iter()
            .filter(|it| it.is("PUT", "/nodes/pve1/network"))
            .count()
    };
    let bridges = r#"resource "proxmox_network_linux_bridge" "it" {
      count     = 2
      node_name = "pve1"
      name      = "vmbr${count.index + 1}"
      reload    = false
    }
    "#;
    let applier = r#"resource "proxmox_network_applier" "it" { node_name = "pve1" }"#;
    tf.config(bridges).apply();
    assert_eq!(reloads(), 0);
    tf.config(format!("{bridges}{applier}")).apply();
    assert_eq!(reloads(), 1);

    tf.edit("= 2", "= 3").apply();
    pve.api(
        "POST",
        "/nodes/pve1/network",
        json!({"iface": "vmbr9", "type": "bridge"}),
    )
    .unwrap();
    let run = tf.run(&[
        "apply",
        "-auto-approve",
        "-json",
        "-replace=proxmox_network_applier.it",
    ]);
    run.fails()
        .errors()
        .only()
        .says("pvesh delete /nodes/pve1/network");
    assert_eq!(reloads(), 1);
}

#[test]
fn an_oci_image_is_pulled_again_in_place_and_outlasts_a_mistyped_tag() {
    let pve = sandbox();
    let mut ours = InProcess::new("proxmox_oci_image", &pve);
    let file = pve.storage_path("local").join("template/cache/app.tar");
    let held = || std::fs::read_to_string(&file).unwrap();
    let config = |tag: &str| json!({"node_name": "pve1", "datastore_id": "local", "file_name": "app.tar", "reference": format!("app:{tag}")});
    settle(&mut ours, &config("1"), Change::Create);
    assert!(
        ours.apply(&config("missing"))
            .unwrap_err()
            .contains("left alone")
    );
    assert_eq!(held(), "app:1");
    settle(&mut ours, &config("2"), Change::Update);
    std::fs::write(&file, "edited by hand").unwrap();
    settle(&mut ours, &config("2"), Change::Update);
    assert_eq!(held(), "app:2");

    let refusal = InProcess::new("proxmox_oci_image", &pve).apply(&config("3"));
    assert!(refusal.unwrap_err().contains("overwrite_unmanaged"));
    assert_eq!(
        ours.import("pve1/local:vztmpl/app.tar", &config("2")),
        Change::Update
    );
    ours.apply(&Json::Null).unwrap();
    assert!(!file.exists());
}
