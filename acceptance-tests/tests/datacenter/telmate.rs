//! `moved` from Telmate/proxmox. The states are written from its source, and name this provider,
//! as they do after `state replace-provider`.

use acceptance_tests::{Provider, Scenario, on_both_clis};
use serde_json::{Value, json};

use crate::adoption::estate;
use crate::{with_guests, writes};

fn set_state(tf: &Scenario, resources: &[(&str, &str, Value)]) {
    let resource = |(kind, name, instances): &(&str, &str, Value)| {
        let provider = format!("provider[{:?}]", Provider::Proxmox.address());
        json!({"mode": "managed", "type": kind, "name": name, "provider": provider, "instances": instances})
    };
    let resources = Value::from_iter(resources.iter().map(resource));
    tf.set_state(&json!({"version": 4, "terraform_version": "1.5.0", "serial": 1, "lineage": "a", "resources": resources}));
}

fn instance(key: Value, attributes: Value) -> Value {
    let mut instance =
        json!({"schema_version": 0, "attributes": attributes, "private": "bnVsbA=="});
    if !key.is_null() {
        instance["index_key"] = key;
    }
    instance
}

fn one(attributes: Value) -> Value {
    json!([instance(Value::Null, attributes)])
}

#[test]
fn guests_and_pools_of_both_releases_move_without_a_write() {
    on_both_clis(|tf| {
        let pve = estate();
        let tf = tf.with_sandbox(&pve);
        let smbios = pve.guest_config(130)["smbios1"].clone();
        let uuid = smbios.trim_start_matches("uuid=");
        let of_3_0 = json!({"id": "pve3/qemu/130", "vmid": null, "cpu": [{"cores": 2}], "smbios": [{"uuid": uuid}], "cipassword": "hush"});
        let of_2_9 = |id| json!({"id": id, "vmid": 0, "cpu": "host", "clone": "base", "disk": [{"size": "32G"}]});
        let counted = json!([
            instance(0.into(), of_2_9("pve1/qemu/121")),
            instance(1.into(), of_2_9("pve2/qemu/131"))
        ]);
        let mut resources = vec![
            ("proxmox_vm_qemu", "Data-base", one(of_3_0)),
            ("proxmox_vm_qemu", "web", counted),
            (
                "proxmox_lxc",
                "files",
                json!([instance(
                    "a.b".into(),
                    json!({"id": "pve2/lxc/201", "ostemplate": "x"})
                )]),
            ),
            (
                "proxmox_pool",
                "main",
                one(json!({"id": "pools/prod", "poolid": "prod"})),
            ),
            (
                "proxmox_lxc_disk",
                "extra",
                one(json!({"id": "local-lvm:vm-201-disk-1"})),
            ),
        ];
        set_state(&tf, &resources);
        let run = tf
            .tool(&["discover", "--from-telmate", "terraform.tfstate"])
            .succeeds();
        for told in [
            "terraform state rm proxmox_lxc_disk.extra",
            "`cipassword`",
            "`ostemplate`",
        ] {
            assert!(run.hides("hush").stderr.contains(told), "{run}");
        }
        assert!(
            run.stdout
                .contains("proxmox_virtual_environment_pool.main.pool_id")
        );
        let skipping = tf
            .tool(&["discover", "--skip-state", "terraform.tfstate"])
            .succeeds();
        assert_eq!(skipping.stdout.matches("import").count(), 1, "{skipping}");

        resources.pop();
        set_state(&tf, &resources);
        tf.config(&run.stdout);
        let unread = tf.run(&["plan", "-json", "-refresh=false"]).fails();
        assert!(unread.errors().mention("never read"), "{unread}");
        tf.apply();
        assert_eq!(writes(&pve), [""; 0]);
        assert_eq!(
            tf.addresses(),
            [
                "container.files_a_b",
                "pool.main",
                "vm.Data-base",
                "vm.web_0",
                "vm.web_1"
            ]
            .map(|it| format!("proxmox_virtual_environment_{it}"))
        );
        assert_eq!(
            tf.resource("proxmox_virtual_environment_vm.Data-base")["node_name"],
            "pve1"
        );
    });
}

#[test]
fn a_move_never_replaces_for_a_clone_and_refuses_a_stranger() {
    let pve = with_guests();
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(
        "moved {\nfrom = proxmox_vm_qemu.web\nto = proxmox_virtual_environment_vm.web\n}\n\
         resource \"proxmox_virtual_environment_vm\" \"web\" {\nnode_name = \"pve1\"\nclone { vm_id = 9000 }\n}",
    );
    let store = |attributes| set_state(&tf, &[("proxmox_vm_qemu", "web", one(attributes))]);
    store(
        json!({"id": "pve1/qemu/121", "smbios": [{"uuid": "11111111-2222-4333-8444-555555555555"}]}),
    );
    tf.plan_fails().saying("belongs to a different guest");
    store(json!({"id": "pve1/lxc/121"}));
    tf.plan_fails().saying("is not <node>/qemu/<vmid>");
    store(json!({"id": "pve1/qemu/121", "clone": "base"}));
    pve.clear_requests();
    tf.apply();
    assert_eq!(writes(&pve), [""; 0]);
}
