//! Containers that were there before: imported ones, and those in bpg/proxmox's state.
//!
//! `fixtures/bpg.json` has what bpg/proxmox 0.111.1 sent and stored for [`peers_config`]. To
//! record it again, set `BPG_PROVIDER` to its executable and run the ignored test.

use acceptance_tests::{Action, Cli, Provider, on_both_clis};

use super::*;

const FIXTURE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/container/fixtures/bpg.json"
);

fn import(vmid: u32, id: &str) -> String {
    format!("import {{\nto = {}\nid = {id:?}\n}}\n", address(vmid))
}

fn plant_varied(pve: &Sandbox, vmid: u32) {
    plant(
        pve,
        vmid,
        json!({
            "hostname": "old", "description": "notes", "tags": "b;a", "features": "nesting=1,keyctl=0", "searchdomain": "z.example a.example",
            "mp2": "local-zfs:3,mp=/z,backup=1", "mp7": "/srv/a,mp=a/", "net3": "name=eth3,bridge=vmbr0,ip6=auto,trunks=5",
            "dev4": "/dev/fuse", "startup": "order=2", "pool": "red", "start": 1,
        }),
    );
    pve.set_raw_lxc(
        vmid,
        "lxc.idmap: u 0 100000 65536\nlxc.mount.entry: /a b none bind,create=dir",
    );
}

#[test]
fn a_generated_configuration_imports_with_no_change_and_survives_a_move() {
    on_both_clis(|tf| {
        let pve = cluster();
        plant_varied(&pve, 300);
        plant(
            &pve,
            301,
            json!({ "ostype": "unmanaged", "unprivileged": 0 }),
        );
        by_hand(&pve, "POST", 301, "/template", json!({}));
        let tf = tf.with_sandbox(&pve);
        tf.config(
            "provider \"proxmox\" {}\n".to_owned() + &import(300, "pve1/300") + &import(301, "301"),
        );
        let (plan, hcl) = tf.generate_config();
        plan.does(&[
            (&address(300), Action::Import),
            (&address(301), Action::Import),
        ]);
        assert!(
            ["\"/z\"", "\"eth3\"", "100000", "/dev/fuse"]
                .iter()
                .all(|text| hcl.contains(text)),
            "{hcl}"
        );
        tf.apply();
        // Terraform names the storage, which would have the volume moved back.
        let volume = tf.resource(&address(300))["mount_point"][1]["volume"].to_string();
        tf.write("generated.tf", hcl.replace("\"local-zfs\"", &volume));
        by_hand(&pve, "POST", 300, "/status/stop", json!({}));
        by_hand(
            &pve,
            "POST",
            300,
            "/move_volume",
            json!({ "volume": "mp2", "storage": "local-lvm", "delete": 1 }),
        );
        by_hand(&pve, "POST", 300, "/status/start", json!({}));
        tf.assert_settled();
        assert_eq!(writes(&pve), [""; 0]);
        destroy(&tf, &pve);
    });
}

#[test]
fn after_an_import_what_is_omitted_stays_and_what_cannot_change_is_refused() {
    let pve = cluster();
    plant_varied(&pve, 300);
    let before = pve.guest_config(300);
    let tf = Scenario::new().with_sandbox(&pve);
    let written = format!(
        "{ETH0}cpu {{}}\ninitialization {{\nuser_account {{ password = \"secret\" }}\n}}\n{}# more",
        mount("/z", "local-zfs", "3G")
    );
    tf.config(import(300, "300") + &container(300, &written));
    tf.apply().does(&[(&address(300), Action::Import)]);
    tf.edit("# more", "unprivileged = false")
        .plan_fails()
        .only()
        .at("unprivileged")
        .says("imported with `unprivileged = true`");
    assert_eq!(
        (writes(&pve), pve.guest_config(300)),
        (vec![], before.clone())
    );

    tf.edit("unprivileged = false", "memory { dedicated = 640 }")
        .apply()
        .does(&[(&address(300), Action::Update)]);
    let changed: Vec<_> = pve
        .guest_config(300)
        .into_iter()
        .filter(|(key, value)| before.get(key) != Some(value))
        .collect();
    assert_eq!(
        (changed, pve.guest_config(300).len()),
        (vec![("memory".into(), "640".into())], before.len())
    );
    destroy(&tf, &pve);
}

fn peers_config() -> String {
    let full = r#"
unprivileged = true
description  = "Notes"
tags         = ["b", "a"]
pool_id      = "red"
environment_variables = { A = "b" }
cpu { cores = 2 }
memory { dedicated = 1024 }
features { nesting = true }
startup { order = 1 }
disk {
  datastore_id = "local-zfs"
  size         = 8
  replicate    = false
}
initialization {
  hostname = "web"
  dns { servers = ["192.0.2.53"] }
  ip_config {
    ipv4 { address = "dhcp" }
  }
  user_account { password = "secret" }
}
"#;
    let old_style =
        "started = false\ninitialization {\nhostname = \"old\"\ndns { server = \"192.0.2.9\" }\n}";
    [
        container(
            400,
            &format!(
                "{full}{ETH0}{}{}",
                mount("/data", "local-lvm", "10G"),
                mount("/b", "local-zfs", "1G")
            ),
        ),
        container(401, "started = false"),
        container(402, old_style),
        bare(
            403,
            &(clone_of(900, "")
                + "disk { datastore_id = \"local-lvm\" }\ninitialization { hostname = \"copy\" }"),
        ),
    ]
    .concat()
}

fn cluster_with_template() -> Sandbox {
    let pve = cluster();
    plant(
        &pve,
        900,
        json!({ "rootfs": "local-lvm:6", "description": "golden", "tags": "golden", "memory": 768 }),
    );
    by_hand(&pve, "POST", 900, "/template", json!({}));
    assert!(pve.wait_for_tasks(std::time::Duration::from_secs(10)));
    pve
}

fn take_over(tf: &Scenario, pve: &Sandbox) {
    tf.replace_peer(Provider::Proxmox);
    pve.clear_requests();
    tf.assert_settled();
    assert!(tf.apply_only().is_empty());
    assert_eq!(writes(pve), [""; 0]);

    let data = pve.disk(400, "mp0").unwrap().data;
    tf.edit("\"10G\"", "\"20G\"")
        .edit("startup { order = 1 }", "")
        .apply()
        .does(&[(&address(400), Action::Update)]);
    holds(pve, 400, &["mp0 size=20G"]);
    assert_eq!(
        (
            pve.disk(400, "mp0").unwrap().data,
            option(pve, 400, "startup"),
            pve.boots(400)
        ),
        (data, String::new(), 1)
    );
    tf.destroy();
    assert_eq!(pve.vmids(), [900]);
}

#[test]
fn the_peers_recorded_state_opens_with_an_empty_plan_and_no_write() {
    let pve = cluster_with_template();
    let mut fixture: Value = serde_json::from_slice(&std::fs::read(FIXTURE).unwrap()).unwrap();
    for request in fixture["requests"].as_array().unwrap() {
        pve.api(
            request["method"].as_str().unwrap(),
            request["path"].as_str().unwrap(),
            request["params"].clone(),
        )
        .unwrap();
        assert!(pve.wait_for_tasks(std::time::Duration::from_secs(10)));
    }
    // The cluster has drawn other MAC addresses this time.
    for resource in fixture["state"]["resources"].as_array_mut().unwrap() {
        let state = &mut resource["instances"][0]["attributes"];
        let device = option(&pve, state["id"].as_str().unwrap().parse().unwrap(), "net0");
        if let Some(mac) = state.pointer_mut("/network_interface/0/mac_address") {
            *mac = device
                .split(',')
                .find_map(|part| part.strip_prefix("hwaddr="))
                .into();
        }
    }
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(peers_config()).set_state(&fixture["state"]);
    take_over(&tf, &pve);
}

#[test]
#[ignore = "needs bpg/proxmox's executable in BPG_PROVIDER"]
fn the_real_peers_state_opens() {
    let pve = cluster_with_template();
    let tf = Scenario::on(Cli::Terraform).with_sandbox(&pve);
    tf.use_peer(
        Provider::Proxmox,
        std::path::Path::new(&std::env::var("BPG_PROVIDER").unwrap()),
    );
    tf.config(peers_config()).apply_only();
    let accepted = pve
        .requests()
        .into_iter()
        .filter(|request| request.is_write() && request.status == Some(200));
    let requests: Vec<_> = accepted.map(|request| json!({ "method": request.method, "path": request.path, "params": request.params })).collect();
    std::fs::write(
        FIXTURE,
        format!(
            "{:#}\n",
            json!({ "requests": requests, "state": tf.state() })
        ),
    )
    .unwrap();
    take_over(&tf, &pve);
}
