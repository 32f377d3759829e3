//! What is particular to storages, SDN zones, ACME accounts and the lists of names.

use acceptance_tests::{Scenario, sandbox};
use pve_sandbox::{Fault, When};
use serde_json::{Value as Json, json};
use tfplugin::driver::Change;

use crate::workspace::{InProcess, Workspace};

#[test]
fn a_storage_can_be_used_in_the_run_that_defines_it() {
    let pve = sandbox();
    let tf = Scenario::new().with_sandbox(&pve);
    tf.write("boot.iso", "image");
    let config = r#"
        resource "proxmox_storage_nfs" "nas" {
          id      = "nas"
          server  = "127.0.0.1"
          export  = "/export"
          content = ["images", "iso"]
        }
        resource "proxmox_virtual_environment_file" "iso" {
          node_name    = "pve1"
          datastore_id = proxmox_storage_nfs.nas.id
          overwrite    = false
          source_file { path = "boot.iso" }
        }
        resource "proxmox_virtual_environment_vm" "web" {
          node_name = "pve1"
          started   = false
          disk {
            interface    = "scsi0"
            datastore_id = proxmox_storage_nfs.nas.id
          }
        }"#;
    assert!(tf.config(config).apply().warnings.is_empty());
    tf.destroy();
    assert!(pve.api("GET", "/storage/nas", Json::Null).is_err());
}

#[test]
fn a_storage_of_another_type_is_never_adopted_or_deleted_and_unwritten_rules_stay() {
    let pve = sandbox();
    let mut ours = InProcess::new("proxmox_storage_nfs", &pve);
    assert!(
        ours.adopt("local".into())
            .unwrap_err()
            .contains("of type dir, not nfs")
    );
    let mut config = json!({"id": "nas", "server": "127.0.0.1", "export": "/a", "content": [], "snapshot_as_volume_chain": false});
    assert!(
        ours.plan(&config)
            .unwrap_err()
            .contains("must take some content")
    );
    config["content"] = Json::Null;
    ours.apply(&config).unwrap();
    pve.api(
        "PUT",
        "/storage/nas",
        json!({"prune-backups": "keep-last=3"}),
    )
    .unwrap();
    assert_eq!(ours.plan(&config), Ok(Change::Nothing));

    let destroy =
        crate::workspace::finish(ours.driver.plan(&mut ours.instance, &Default::default()));
    pve.api("DELETE", "/storage/nas", Json::Null).unwrap();
    pve.api(
        "POST",
        "/storage",
        json!({"storage": "nas", "type": "dir", "path": "/srv/nas"}),
    )
    .unwrap();
    crate::workspace::finish(ours.driver.carry_out(
        &mut ours.instance,
        &Default::default(),
        &destroy.unwrap(),
    ))
    .unwrap();
    assert!(pve.api("GET", "/storage/nas", Json::Null).is_ok());
}

#[test]
fn an_imported_storage_keeps_its_fixed_options_and_the_rules_that_were_never_configured() {
    let pve = sandbox();
    let storage = json!({"storage": "nas", "type": "nfs", "server": "127.0.0.1", "export": "/a", "snapshot-as-volume-chain": 0, "prune-backups": "keep-last=3"});
    pve.api("POST", "/storage", storage).unwrap();
    let mut ours = InProcess::new("proxmox_storage_nfs", &pve);
    ours.adopt("nas".into()).unwrap();
    let config = json!({"id": "nas", "server": "127.0.0.1", "export": "/a", "content": ["iso"]});
    assert_eq!(
        (ours.apply(&config), ours.plan(&config)),
        (Ok(Change::Update), Ok(Change::Nothing))
    );
    let held = pve.api("GET", "/storage/nas", Json::Null).unwrap();
    assert_eq!(
        [&held["content"], &held["prune-backups"]],
        ["iso", "keep-last=3"]
    );
}

#[test]
fn a_zone_reads_as_it_is_staged_and_is_never_applied() {
    let pve = sandbox();
    let mut ours = InProcess::new("proxmox_sdn_zone_vlan", &pve);
    let mut config = json!({"id": "lab", "bridge": "vmbr0", "ipam": "pve"});
    let staging = |ours: &InProcess| json!([ours.state()["state"], ours.state()["pending"]]);
    ours.apply(&config).unwrap();
    assert_eq!(staging(&ours), json!(["new", true]));
    pve.api("PUT", "/cluster/sdn", Json::Null).unwrap();
    assert_eq!(
        (ours.plan(&config), staging(&ours)),
        (Ok(Change::Nothing), json!([null, null]))
    );

    config["ipam"] = Json::Null;
    let held = "update sdn zone object failed: invalid lock token provided!";
    pve.inject(
        When::request("PUT", "*/zones/*").times(5),
        Fault::Reply(500, held.into()),
    );
    ours.apply(&config).unwrap();
    assert_eq!(
        (ours.plan(&config), staging(&ours)),
        (Ok(Change::Nothing), json!(["changed", true]))
    );
    pve.api("DELETE", "/cluster/sdn/zones/lab", Json::Null)
        .unwrap();
    assert_eq!(ours.apply(&config), Ok(Change::Create));
    assert!(
        !pve.requests()
            .iter()
            .any(|request| request.path == "/cluster/sdn")
    );

    config["dns_zone"] = "example.com".into();
    assert!(ours.plan(&config).unwrap_err().contains("needs `dns`"));
}

#[test]
fn an_acme_account_needs_root_and_is_replaced_only_for_another_authority_or_key() {
    let pve = sandbox();
    let name = "proxmox_acme_account";
    let mut config = json!({"contact": "a@example.com; b@example.com", "eab_kid": "k", "eab_hmac_key": "c2VjcmV0"});
    let refusal =
        InProcess::with_login(name, &pve, json!({"api_token": pve.token()})).plan(&config);
    assert!(refusal.unwrap_err().contains("root@pam"));

    let mut ours = InProcess::new(name, &pve);
    assert!(
        ours.apply(&config)
            .unwrap_err()
            .contains("terms of service")
            && ours.state().is_null()
    );
    config["tos"] = "https://127.0.0.1/terms".into();
    ours.apply(&config).unwrap();
    assert!(
        pve.requests()
            .iter()
            .any(|request| request.params.contains_key("eab-hmac-key"))
    );
    assert_eq!(ours.plan(&config), Ok(Change::Nothing));
    for (attribute, change) in [
        ("tos", Change::Update),
        ("directory", Change::Replace),
        ("eab_kid", Change::Replace),
    ] {
        config[attribute] = "https://127.0.0.1/other".into();
        assert_eq!(
            (ours.apply(&config), ours.plan(&config)),
            (Ok(change), Ok(Change::Nothing)),
            "{attribute}"
        );
    }
    let mut spent = config.clone();
    (spent["eab_kid"], spent["eab_hmac_key"]) = (Json::Null, Json::Null);
    assert_eq!(ours.plan(&spent), Ok(Change::Update));
    assert_eq!(ours.import("default", &config), Change::Update);
}

#[test]
fn lists_of_names_are_filtered_and_checked() {
    let pve = sandbox();
    let map = json!({"id": "radio", "map": ["node=pve2,id=10c4:ea60"]});
    pve.api("POST", "/cluster/mapping/usb", map).unwrap();
    pve.api("POST", "/nodes/pve1/qemu", json!({"vmid": 100}))
        .unwrap();
    pve.api(
        "POST",
        "/cluster/ha/resources",
        json!({"sid": "vm:100", "state": "ignored"}),
    )
    .unwrap();
    let tf = Scenario::new().with_sandbox(&pve);
    let config = r#"
        data "proxmox_hardware_mappings" "it" {
          type       = "usb"
          check_node = "pve1"
        }
        data "proxmox_haresources" "it" { type = "ct" }
        data "proxmox_hagroups" "it" {}"#;
    tf.config(config).apply_only();
    let mappings = tf.resource("data.proxmox_hardware_mappings.it");
    assert_eq!(mappings["ids"], json!(["radio"]));
    assert_eq!(
        mappings["checks"][0]["message"],
        "No mapping for node pve1."
    );
    assert_eq!(
        tf.resource("data.proxmox_haresources.it"),
        json!({"id": "haresources:ct", "type": "ct", "resource_ids": []})
    );
    assert_eq!(
        tf.resource("data.proxmox_hagroups.it")["group_ids"],
        json!([])
    );
    tf.config(r#"data "proxmox_haresource" "it" { resource_id = "vm:101" }"#);
    tf.plan_fails().only().says("Proxmox has no \"vm:101\"");
}

#[test]
fn a_flag_that_an_openid_realm_stops_setting_is_reset_and_a_read_only_value_is_refused() {
    let pve = acceptance_tests::sandbox();
    let tf = acceptance_tests::Scenario::new().with_sandbox(&pve);
    let realm = "resource \"proxmox_realm_openid\" \"it\" {\nrealm = \"sso\"\nissuer_url = \"https://sso.example.com\"\nclient_id = \"pve\"\nautocreate = true\n}";
    tf.config(realm).apply();
    tf.edit("autocreate = true", "").apply();
    assert_eq!(tf.resource("proxmox_realm_openid.it")["autocreate"], false);
    let storage = "resource \"proxmox_storage_nfs\" \"it\" {\nid = \"nas\"\nserver = \"a\"\nexport = \"/b\"\nshared = false\n}";
    tf.config(storage)
        .validate_fails()
        .only()
        .says("shared is read-only");
}
