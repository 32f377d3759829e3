//! The core scenarios again, on a fake that shares no author with the sandbox or the client.
//!
//! fakepve cannot resize, move or import a disk, migrate, or hold snippets, so those are left out.

use acceptance_tests::{Action, FakePve, Scenario, on_both_clis};
use serde_json::{Value, json};

const POOL: &str = "proxmox_virtual_environment_pool.web";
const VM: &str = "proxmox_virtual_environment_vm.web";

fn vm_ids(guests: &Value) -> Vec<u64> {
    let mut ids: Vec<_> = guests
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|guest| guest["vmid"].as_u64())
        .collect();
    ids.sort_unstable();
    ids
}

#[test]
fn a_vm_in_a_pool_is_created_updated_imported_and_destroyed() {
    on_both_clis(|tf| {
        let server = FakePve::start(&json!([]));
        let (tf, api) = (tf.with_fakepve(&server), server.api());
        let status = || api.get("/nodes/pve1/qemu/200/status/current")["status"].take();
        tf.config(
            r#"
            resource "proxmox_virtual_environment_pool" "web" {
              pool_id = "web"
              comment = "Café & co"
            }
            resource "proxmox_virtual_environment_vm" "web" {
              vm_id       = 200
              node_name   = "pve1"
              name        = "web"
              description = "Serves 100% of the site"
              tags        = ["web", "debian"]
              pool_id     = proxmox_virtual_environment_pool.web.pool_id
              started     = true
              cpu { cores = 2 }
              memory { dedicated = 1024 }
              disk {
                datastore_id = "local-lvm"
                interface    = "scsi0"
                size         = 8
              }
              network_device { bridge = "vmbr0" }
            }"#,
        );
        tf.apply();
        let created = api.get("/nodes/pve1/qemu/200/config");
        assert_eq!(
            (&created["name"], &created["cores"]),
            (&json!("web"), &json!(2))
        );
        assert!(
            created["scsi0"].as_str().unwrap().contains("size=8G"),
            "{created}"
        );
        assert_eq!(status(), "running");
        assert_eq!(vm_ids(&api.get("/pools?poolid=web")[0]["members"]), [200]);

        tf.edit("Café & co", "Changed")
            .edit("cores = 2", "cores = 4")
            .edit("= true", "= false");
        tf.apply()
            .does(&[(POOL, Action::Update), (VM, Action::Update)]);
        let updated = api.get("/nodes/pve1/qemu/200/config");
        // fakepve gives a value that was pending back as text.
        assert_eq!(updated["cores"], "4");
        assert_eq!(
            (&updated["scsi0"], &updated["net0"]),
            (&created["scsi0"], &created["net0"])
        );
        assert_eq!(status(), "stopped");
        assert_eq!(api.get("/pools")[0]["comment"], "Changed");

        tf.forget_all();
        tf.write("imports.tf", format!("import {{\nto = {POOL}\nid = \"web\"\n}}\nimport {{\nto = {VM}\nid = \"pve1/200\"\n}}"));
        tf.apply()
            .does(&[(POOL, Action::Import), (VM, Action::Import)]);

        tf.destroy();
        assert_eq!(api.get("/cluster/resources?type=vm"), json!([]));
        assert_eq!(api.get("/pools"), json!([]));
    });
}

#[test]
fn clones_get_ids_of_their_own_and_keep_the_templates_disk() {
    let config = json!({ "scsi0": "local-lvm:base-9000-disk-0,size=4G", "net0": "virtio=BC:24:11:00:00:01,bridge=vmbr0" });
    let server = FakePve::start(
        &json!([{ "vmid": 9000, "name": "template", "template": true, "config": config }]),
    );
    let (tf, api) = (Scenario::new().with_fakepve(&server), server.api());
    tf.config(
        r#"
        resource "proxmox_virtual_environment_vm" "web" {
          count     = 3
          node_name = "pve1"
          name      = "web-${count.index}"
          clone { vm_id = 9000 }
          memory { dedicated = 2048 }
        }"#,
    );
    tf.apply();
    for index in 0..3 {
        let id = tf.resource(&format!("{VM}[{index}]"))["vm_id"].take();
        let config = api.get(&format!("/nodes/pve1/qemu/{id}/config"));
        assert_eq!(config["name"], format!("web-{index}"));
        assert!(
            config["scsi0"]
                .as_str()
                .unwrap()
                .contains(&format!("vm-{id}-disk")),
            "{config}"
        );
        assert!(config["memory"].to_string().contains("2048"), "{config}");
    }
    tf.destroy();
    assert_eq!(vm_ids(&api.get("/cluster/resources?type=vm")), [9000]);
}
