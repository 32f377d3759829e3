//! The guides that go through several steps, under the role that they tell the reader to make.

use acceptance_tests::{Action, Plan, Scenario, on_both_clis};
use serde_json::json;

use crate::page::Page;
use crate::stage::Stage;

const DB: &str = "proxmox_virtual_environment_vm.db";

fn log_in_with_the_role_of(stage: &Stage, guides: &[&str]) {
    let commands = guides
        .iter()
        .map(|it| Page::guide(it).blocks("shell")[0].to_owned());
    let lists = Vec::from_iter(commands.map(|it| it.split('"').nth(1).unwrap().replace('\\', "")));
    let privileges = Vec::from_iter(lists.iter().flat_map(|it| it.split_whitespace()));
    stage.tf.env(
        "PROXMOX_VE_API_TOKEN",
        stage.pve.account("guide", &privileges).token,
    );
}

/// Asserts that the warnings have each title in a block of output.
#[track_caller]
fn warns_as_shown(plan: &Plan, shown: &str) {
    for line in shown.lines() {
        let title = line.strip_prefix("Warning: ").unwrap();
        assert_eq!(plan.warnings.saying(title).summary, title);
    }
}

#[test]
fn an_empty_node_gets_a_running_vm() {
    on_both_clis(|tf| {
        let (page, stage) = (Page::guide("first-vm"), Stage::empty(tf));
        log_in_with_the_role_of(&stage, &["first-vm"]);
        let applied = stage.config(page.configuration().0).apply();
        assert!(
            applied.actions.len() == 3 && applied.warnings.is_empty(),
            "{applied:#?}"
        );
        assert_eq!(stage.tf.output("address"), "192.0.2.50");
        let web = stage.pve.guest_config(100);
        assert!(
            stage.pve.is_running(100)
                && web["scsi0"].contains("size=20G")
                && web["ciuser"] == "debian"
        );
        stage.tf.destroy();
    });
}

#[test]
fn the_data_outlasts_each_step_of_day_two() {
    let (page, stage) = (Page::guide("day-two"), Stage::empty(Scenario::new()));
    let ((hcl, additions), shown) = (page.configuration(), page.blocks("text"));
    let (pve, tf) = (&stage.pve, &stage.tf);
    let data = |slot| pve.disk(150, slot).unwrap().data;
    let write = |slot, data| pve.write_volume(&pve.disk(150, slot).unwrap().volid, data);
    log_in_with_the_role_of(&stage, &["first-vm", "day-two"]);
    stage.config(hcl).apply_only();
    write("scsi1", 42);

    let hcl = hcl
        .replace("bookworm", "trixie")
        .replace("debian-12", "debian-13");
    let applied = stage.config(&hcl).apply();
    warns_as_shown(&applied, shown[0]);
    assert_eq!(applied.action(DB), Some(Action::Update));
    let image = pve.origin_of(&pve.disk(150, "scsi0").unwrap()).unwrap();
    assert!(image.contains("debian-13") && pve.guest_config(150).contains_key("unused0"));

    let before = pve.guest_config(150);
    stage.new_ssh_key();
    warns_as_shown(&tf.apply_only(), shown[1]);
    assert_ne!(pve.guest_config(150)["sshkeys"], before["sshkeys"]);

    let boots = pve.boots(150);
    tf.var("node", "pve2").apply();
    assert!(pve.vmids().iter().all(|it| pve.node_of(*it) == "pve2"));
    assert_eq!((pve.boots(150), data("scsi1")), (boots, 42));

    stage.config(&(hcl.clone() + additions[0])).apply_only();
    write("scsi1", 7);
    stage
        .config(&(hcl.clone() + &additions.concat()))
        .apply_only();
    assert_eq!(data("scsi1"), 42);
    stage.config(&hcl).apply();

    write("scsi0", 1);
    stage.by_hand(
        "POST",
        "/nodes/pve2/vzdump",
        json!({"vmid": "150", "storage": "shared"}),
    );
    write("scsi0", 2);
    write("scsi1", 43);
    tf.var("backup", &pve.archives()[0].volume.volid);
    tf.run(&["apply", "-auto-approve", &format!("-replace={DB}")])
        .succeeds();
    tf.unset_env("TF_VAR_backup").apply();
    assert_eq!((data("scsi0"), data("scsi1")), (1, 43));

    let auditor = [
        "VM.Audit",
        "Sys.Audit",
        "Datastore.Audit",
        "Pool.Audit",
        "SDN.Audit",
        "Mapping.Audit",
    ];
    tf.env("PROXMOX_VE_API_TOKEN", pve.account("ci", &auditor).token);
    stage.new_ssh_key();
    warns_as_shown(&tf.plan(), shown[2]);
}

#[test]
fn a_configuration_for_bpg_applies_under_its_own_address() {
    let stage = Stage::empty(Scenario::new().without_overrides());
    let tf = stage.config(Page::guide("migration").configuration().0);
    tf.tool(&["install", "--as", "bpg/proxmox"]).succeeds();
    tf.init();
    tf.apply()
        .does(&[("proxmox_virtual_environment_pool.web", Action::Create)]);
}

#[test]
fn telmates_vm_is_only_moved() {
    let stage = Stage::furnished(Scenario::new());
    let tf = stage.config(Page::guide("telmate").configuration().0);
    let resource = json!({
        "mode": "managed", "type": "proxmox_vm_qemu", "name": "web",
        "provider": "provider[\"terraform.local/pve/proxmox\"]",
        "instances": [{"schema_version": 0, "attributes": {"id": "pve1/qemu/100"}}],
    });
    tf.set_state(&json!({"version": 4, "terraform_version": "1.8.0", "serial": 1, "lineage": "a", "resources": [resource]}));
    tf.apply()
        .does(&[("proxmox_virtual_environment_vm.web", Action::Move)]);
}
