//! Passwords and keys, which Proxmox takes and never shows.

use acceptance_tests::{on_both_clis, sandbox};
use pve_sandbox::Sandbox;
use serde_json::json;
use tfplugin::driver::Change;

use crate::workspace::{InProcess, Workspace};

/// The values of one parameter in the requests since the last call.
fn sent(pve: &Sandbox, name: &str) -> Vec<String> {
    let requests = pve.requests();
    pve.clear_requests();
    let to_storage = requests.iter().filter(|it| it.path.starts_with("/storage"));
    Vec::from_iter(to_storage.filter_map(|it| it.params.get(name).cloned()))
}

#[test]
fn a_write_only_password_is_sent_for_each_version_and_never_stored() {
    on_both_clis(|tf| {
        let pve = sandbox();
        let tf = tf.with_sandbox(&pve);
        tf.config(
            r#"resource "proxmox_storage_cifs" "smb" {
              id       = "smb"
              server   = "127.0.0.1"
              share    = "pve"
              username = "ann"
              password = "first"
            }"#,
        );
        tf.apply();
        assert_eq!(sent(&pve, "password"), ["first"]);
        let hidden = "password_wo = \"s3cond&=\"\npassword_wo_version = 1";
        tf.edit("password = \"first\"", hidden).apply();
        assert_eq!(sent(&pve, "password"), ["s3cond&="]);
        assert!(!tf.read("terraform.tfstate").contains("s3cond"));
        tf.edit("s3cond", "third")
            .edit("\"ann\"", "\"bob\"")
            .apply();
        assert_eq!(sent(&pve, "password"), [""; 0]);
        tf.edit("version = 1", "version = 2").apply();
        assert_eq!(sent(&pve, "password"), ["third&="]);
    });
}

#[test]
fn an_encryption_key_is_given_or_generated_and_an_edit_leaves_it() {
    let pve = sandbox();
    let mut ours = InProcess::new("proxmox_storage_pbs", &pve);
    let mut config = json!({"id": "keyed", "server": "127.0.0.1", "datastore": "main", "username": "a@pbs", "password": "x"});
    let mut settle = |name: &str, value, change| {
        config[name] = value;
        assert_eq!(ours.apply(&config), Ok(change));
        assert_eq!(ours.plan(&config), Ok(Change::Nothing));
        ours.state()
    };
    let key = json!({"data": "abc", "fingerprint": "12:34"}).to_string();
    let state = settle("encryption_key", key.into(), Change::Create);
    assert_eq!(state["encryption_key_fingerprint"], "12:34");
    let state = settle("encryption_key", json!(null), Change::Update);
    assert!(state["encryption_key_fingerprint"].is_null());
    let state = settle("generate_encryption_key", true.into(), Change::Replace);
    assert!(
        state["generated_encryption_key"]
            .as_str()
            .unwrap()
            .contains("\"data\"")
    );
    pve.clear_requests();
    let edited = settle("namespace", "lab".into(), Change::Update);
    assert_eq!(
        edited["generated_encryption_key"],
        state["generated_encryption_key"]
    );
    assert_eq!(sent(&pve, "encryption-key"), [""; 0]);
}

#[test]
fn write_only_data_of_a_plugin_is_sent_and_not_read_back() {
    let pve = sandbox();
    let mut ours = InProcess::new("proxmox_acme_dns_plugin", &pve);
    let held = || {
        pve.api("GET", "/cluster/acme/plugins/hidden", json!(null))
            .unwrap()["data"]
            .clone()
    };
    for (version, change) in [(1, Change::Create), (2, Change::Update)] {
        let data = json!({"KEY": format!("v{version}")});
        let config =
            json!({"plugin": "hidden", "api": "cf", "data_wo": data, "data_wo_version": version});
        assert_eq!(ours.apply(&config), Ok(change));
        assert_eq!(ours.plan(&config), Ok(Change::Nothing));
        assert_eq!(held(), format!("KEY=v{version}"));
        assert!(ours.state()["data"].is_null());
    }
    assert_eq!(
        ours.apply(&json!({"plugin": "hidden", "api": "cf"})),
        Ok(Change::Update)
    );
    assert!(held().is_null());
}
