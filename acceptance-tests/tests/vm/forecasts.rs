//! What the plan of a new VM knows of the values that its configuration leaves out.

use acceptance_tests::on_both_clis;

use super::*;

const CLONE: &str = "cpu { sockets = 1 }\nmemory { floating = 0 }\nagent { timeout = \"1m\" }\nnetwork_device {}\n\
    disk { interface = \"scsi0\" }\ndisk { interface = \"scsi1\" }\ninitialization {\nuser_account {}\n}\n";

fn unknowns(tf: &Scenario) -> usize {
    let shown = tf.run(&["show", "-no-color", "last.tfplan"]).succeeds();
    shown.stdout.matches("known after apply").count()
}

/// Applies the saved plan. A refresh must then find every value as that plan showed it.
#[track_caller]
fn apply_as_shown(tf: &Scenario, name: &str) -> Value {
    fn holds(shown: &Value, read: &Value) -> bool {
        match (shown, read) {
            (Value::Object(fields), _) => fields.iter().all(|(name, it)| holds(it, &read[name])),
            (Value::Array(items), _) => items
                .iter()
                .enumerate()
                .all(|(at, it)| holds(it, &read[at])),
            _ => shown.is_null() || shown == read,
        }
    }
    let shown = tf.planned_change(&address(name))["after"].clone();
    tf.apply_saved_plan();
    tf.refresh();
    let read = tf.resource(&address(name));
    assert!(holds(&shown, &read), "{shown:#}\n{read:#}");
    tf.assert_settled();
    shown
}

#[test]
fn a_clone_shows_what_it_inherits_and_the_defaults_of_a_new_disk() {
    let (pve, tf) = start();
    make_template(&pve, "local-lvm");
    tf.config(vm("it", &format!("clone {{ vm_id = 9000 }}\n{CLONE}")));
    assert!(tf.plan().warnings.is_empty());
    let shown = apply_as_shown(&tf, "it");
    for (pointer, value) in [
        ("/bios", json!("ovmf")),
        ("/cpu/0/cores", json!(4)),
        ("/network_device/0/vlan_id", json!(7)),
        ("/disk/0/discard", json!("on")),
        ("/disk/1/cache", json!("none")),
        ("/initialization/0/user_account/0/username", json!("debian")),
    ] {
        assert_eq!(shown.pointer(pointer), Some(&value), "{pointer}");
    }
}

#[test]
fn rolling_to_a_new_template_shows_fewer_unknowns_than_bpg() {
    // What bpg/proxmox 0.111.1 prints for this change.
    const BPG: usize = 42;
    on_both_clis(|tf| {
        let pve = sandbox();
        let tf = tf.with_sandbox(&pve);
        let template = "template = true\ncpu { cores = 2 }\nnetwork_device { vlan_id = 7 }\ninitialization {}\n\
            disk {\ninterface = \"scsi0\"\ndiscard = \"on\"\n}\nvm_id = 9000";
        let source = format!(
            "name = \"web\"\nclone {{ vm_id = {}.id }}\n",
            address("template")
        );
        tf.config(vm("template", template) + &vm("it", &(source + CLONE)));
        tf.apply_only();

        tf.edit("vm_id = 9000", "vm_id = 9001")
            .edit("cores = 2", "cores = 3")
            .plan();
        assert!(unknowns(&tf) < BPG, "{}", unknowns(&tf));
        let shown = apply_as_shown(&tf, "it");
        assert_eq!(shown["cpu"][0]["cores"], 3);
        assert_eq!(shown["disk"][0]["discard"], "on");

        let replace = format!("-replace={}", address("template"));
        tf.edit("cores = 3", "cores = 4")
            .run(&["plan", "-out=last.tfplan", &replace])
            .succeeds();
        assert_eq!(apply_as_shown(&tf, "it")["cpu"][0]["cores"], 4);
    });
}

#[test]
fn what_this_run_edits_in_a_template_is_not_foretold() {
    let (_pve, tf) = start();
    let body = "template = true\ncpu { cores = 2 }";
    let templates = format!(
        "provider \"proxmox\" {{ alias = \"images\" }}\n{}{}",
        vm("own", &format!("vm_id = 9000\n{body}")),
        vm(
            "aliased",
            &format!("provider = proxmox.images\nvm_id = 9001\n{body}")
        ),
    );
    tf.config(&templates).apply_only();
    let clone = |of| {
        vm(
            &format!("of_{of}"),
            &format!("clone {{ vm_id = {}.vm_id }}\ncpu {{}}", address(of)),
        )
    };
    tf.config(templates.replace("cores = 2", "cores = 3") + &clone("own") + &clone("aliased"))
        .plan();
    assert!(tf.planned_change(&address("of_aliased"))["after"]["bios"].is_null());
    let shown = apply_as_shown(&tf, "of_own");
    assert!(shown["cpu"][0]["cores"].is_null() && shown["bios"] == "seabios");
    assert_eq!(tf.resource(&address("of_aliased"))["cpu"][0]["cores"], 3);
}

#[test]
fn an_edit_of_the_template_that_turns_out_to_be_none_leaves_the_forecast_standing() {
    let (_pve, tf) = start();
    let source =
        "resource \"terraform_data\" \"it\" {\ninput = \"debian\"\ntriggers_replace = 1\n}\n";
    let template = vm(
        "template",
        "vm_id = 9000\ntemplate = true\ndescription = terraform_data.it.output",
    );
    let clone = format!(
        "clone {{ vm_id = {}.vm_id }}\nlifecycle {{ replace_triggered_by = [terraform_data.it] }}",
        address("template")
    );
    tf.config(template + source + &vm("it", &clone))
        .apply_only();
    let applied = tf
        .edit("triggers_replace = 1", "triggers_replace = 2")
        .apply();
    assert_eq!(
        applied.action(&address("it")),
        Some(acceptance_tests::Action::Replace)
    );
}

#[test]
fn a_clone_that_races_an_edit_of_its_template_gets_a_warning_and_applies() {
    use pve_sandbox::{Fault, When};

    let (pve, tf) = start();
    let template = vm(
        "template",
        "vm_id = 9000\ntemplate = true\ncpu { cores = 2 }",
    );
    let clone = vm(
        "it",
        "vm_id = 101\nname = \"it\"\nclone { vm_id = 9000 }\ncpu {}",
    );
    tf.config(&template).apply_only();
    tf.config(template + &clone).apply_only();
    let slow = |seconds| Fault::Delay(std::time::Duration::from_secs(seconds));
    for (cores, is_saved) in [(3, false), (4, true)] {
        tf.edit(
            &format!("cores = {}", cores - 1),
            &format!("cores = {cores}"),
        );
        tf.edit(
            &format!("vm_id = {}", 98 + cores),
            &format!("vm_id = {}", 99 + cores),
        );
        // The refresh of the template is slow, and so is the destroy of the old clone.
        pve.inject(When::request("GET", "*/9000/config"), slow(4));
        pve.inject(When::request("DELETE", "*"), slow(1));
        let planned = if is_saved { tf.plan() } else { tf.apply_only() };
        planned
            .warnings
            .saying("Template 9000 changes while it is cloned")
            .says("`cpu.cores`");
        if is_saved {
            tf.apply_saved_plan();
        }
        assert_eq!(option(&pve, 99 + cores, "cores"), cores.to_string());
        tf.assert_settled();
    }

    // A new clone has no destroy to tell the apply what the plan showed.
    let gate = vm("gate", "name = \"gate\"\nvm_id = 200\nstarted = false");
    let late = vm(
        "late",
        &format!(
            "name = \"late\"\ndepends_on = [{}]\nclone {{ vm_id = 9000 }}\ncpu {{}}",
            address("gate")
        ),
    );
    tf.config(tf.read("main.tf").replace("cores = 4", "cores = 5") + &gate + &late);
    pve.inject(When::request("GET", "*/9000/config"), slow(4));
    tf.plan().warnings.saying("changes while it is cloned");
    pve.inject(When::request("POST", "*/qemu"), slow(1));
    tf.apply_saved_plan();
    tf.assert_settled();
}

#[test]
fn a_saved_replacement_stops_before_the_destroy_once_its_template_has_other_settings() {
    let (pve, tf) = start();
    make_template(&pve, "local-lvm");
    tf.config(vm("it", "vm_id = 101\nclone { vm_id = 9000 }\ncpu {}"))
        .apply_only();
    tf.edit("vm_id = 101", "vm_id = 102").plan();
    by_hand(&pve, "PUT", "/9000/config", json!({"cores": 8}));
    let errors = tf.run(&["apply", "-json", "last.tfplan"]).fails().errors();
    errors
        .only()
        .says("Template 9000 has changed since the plan")
        .says("was not destroyed");
    assert_eq!(pve.vmids(), [101, 9000]);

    tf.plan();
    by_hand(
        &pve,
        "PUT",
        "/9000/config",
        json!({"description": "Built anew", "name": "later"}),
    );
    assert_eq!(apply_as_shown(&tf, "it")["cpu"][0]["cores"], 8);
}

#[test]
fn a_saved_clone_whose_template_has_gone_says_only_that() {
    let (pve, tf) = start();
    make_template(&pve, "local-lvm");
    tf.config(vm("it", "clone { vm_id = 9000 }")).plan();
    by_hand(&pve, "DELETE", "/9000", Value::Null);
    assert!(pve.wait_for_tasks(std::time::Duration::from_secs(10)));
    let errors = tf.run(&["apply", "-json", "last.tfplan"]).fails().errors();
    errors.only().says("No such template");
}

#[test]
fn a_vm_from_nothing_shows_proxmoxs_defaults_and_is_not_sent_them() {
    let (pve, tf) = start();
    tf.config(vm("it", "vm_id = 101\ncpu {}\ninitialization {}"))
        .plan();
    let shown = apply_as_shown(&tf, "it");
    assert_eq!(shown["hotplug"], "network,disk,usb");
    assert_eq!(shown["initialization"][0]["upgrade"], true);
    assert_eq!(
        ["hotplug", "ciupgrade", "cpuunits"].map(|it| option(&pve, 101, it)),
        ["", "", ""]
    );
}

#[test]
fn a_first_disk_on_another_bus_than_the_templates_gets_a_warning() {
    let (pve, tf) = start();
    make_template(&pve, "local-lvm");
    let clone = |name, slots: &[&str]| {
        let disks: String = slots.iter().map(|slot| disk(slot, "size = 30")).collect();
        vm(name, &format!("clone {{ vm_id = 9000 }}\n{disks}"))
    };
    let quiet = clone("both", &["virtio0", "scsi0"])
        + &clone("data", &["scsi1"])
        + &clone("later", &["virtio1"]);
    let warnings = tf
        .config(clone("it", &["virtio0"]) + &quiet)
        .plan()
        .warnings;
    let warning = warnings.only().says("The template has no virtio0");
    assert_eq!(warning.says("interface = \"scsi0\"").address, address("it"));
}
