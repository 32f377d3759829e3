//! A replacement never starts unless it can finish.

use acceptance_tests::on_both_clis;

use crate::*;

fn copy(vmid: u32, template: &str) -> String {
    vm(
        "copy",
        &format!("vm_id = {vmid}\nclone {{ vm_id = {template} }}"),
    )
}

#[test]
fn a_missing_source_or_a_taken_id_keeps_the_old_guest() {
    on_both_clis(|tf| {
        let pve = cluster();
        let tf = tf.with_sandbox(&pve);
        plant_template(&pve, 900, "local-lvm");
        plant_vm(&pve, json!({"vmid": 555}));
        let good = copy(101, "900") + &ct("box", "local-lvm", "vm_id = 102");
        tf.config(&good).apply();
        for (from, to, title) in [
            ("vm_id = 900", "vm_id = 901", "No such template"),
            ("debian.tar", "debain.tar", "debain.tar.zst"),
            ("vm_id = 101", "vm_id = 555", "Id 555 is taken"),
        ] {
            tf.config(good.replace(from, to));
            let errors = harmless(&pve, || tf.apply_fails());
            (errors.only().says(title)).says("would be destroyed with no");
        }

        // The same, of a tainted guest, whose resource is planned as if it were new.
        tf.config(&good)
            .run(&["taint", &format!("{VM}.copy")])
            .succeeds();
        tf.edit("vm_id = 900", "vm_id = 901");
        harmless(&pve, || tf.apply_fails()).saying("No such template");
        let recovered = tf.config(&good).apply();
        (recovered.warnings.saying("VM 101 is replaced")).says("local-lvm:vm-101-disk-0");
    });
}

#[test]
fn what_the_run_supplies_is_not_missing() {
    let (pve, tf) = start();
    plant_template(&pve, 900, "local-lvm");
    tf.config(copy(101, "900") + &vm("old", "vm_id = 102"))
        .apply();
    let base = vm(
        "base",
        &format!(
            "vm_id = 901\ntemplate = true\n{}",
            disk("scsi0", "local-lvm", "")
        ),
    );
    tf.config(
        base.clone() + &copy(101, &format!("{VM}.base.vm_id")) + &vm("renamed", "vm_id = 102"),
    );
    tf.apply();
    assert_eq!(pve.guest_config(102)["name"], "renamed");
    replace(&tf, &[&format!("{VM}.base"), &format!("{VM}.copy")]);
    tf.destroy();
    assert_eq!(pve.vmids(), [900]);
}

#[test]
fn a_saved_plan_does_not_outlive_its_template() {
    let (pve, tf) = start();
    plant_template(&pve, 900, "local-lvm");
    plant_template(&pve, 901, "local-lvm");
    tf.config(copy(101, "900")).apply();
    tf.edit("900", "901").plan();
    call(&pve, "DELETE /nodes/pve1/qemu/901", Value::Null);
    let run = harmless(&pve, || tf.run(&["apply", "-json", "last.tfplan"]).fails());
    run.errors().only().says("VM 101 was not destroyed");
}

#[test]
fn rights_on_the_id_alone_go_with_the_old_guest() {
    let pve = cluster();
    let token = pve.account("one", &[]).token;
    for path in ["/vms/101", "/storage", "/sdn"] {
        let grant = json!({"path": path, "users": "one@pve", "roles": "Administrator"});
        call(&pve, "PUT /access/acl", grant);
    }
    let tf = Scenario::new().with_proxmox(&pve.endpoint(), &token);
    tf.config(vm("one", "vm_id = 101")).apply();
    let run = harmless(&pve, || replacing(&tf, &[&format!("{VM}.one")]).fails());
    run.errors().saying("the grants on /vms/101 go with it");
}

#[test]
fn protection_holds_before_anything_else_goes() {
    on_both_clis(|tf| {
        let pve = cluster();
        let tf = tf.with_sandbox(&pve);
        let entry = format!(
            "resource \"proxmox_haresource\" \"it\" {{\nresource_id = \"vm:${{{VM}.vault.id}}\"\n}}\n"
        );
        let guests = vm("vault", "vm_id = 101\nprotection = true")
            + &ct("safe", "local-lvm", "vm_id = 102\nprotection = true");
        tf.config(guests + &entry).apply();
        harmless(&pve, || {
            let errors = replacing(&tf, &[&format!("{VM}.vault")]).fails().errors();
            errors.only().says("VM 101 is protected");
            let errors = tf.destroy_fails();
            errors.saying("VM 101 is protected");
            errors.saying("Container 102 is protected");
        });
        tf.edit("protection = true", "protection = false").apply();
        tf.destroy();
    });
}

#[test]
fn no_warning_promises_that_a_guest_or_its_data_stays() {
    let (pve, tf) = start();
    let imports = pve.storage_path("local").join("import");
    std::fs::create_dir_all(&imports).unwrap();
    for name in ["a", "b"] {
        std::fs::write(imports.join(format!("{name}.raw")), "image").unwrap();
    }
    let system = disk("scsi0", "local-lvm", "import_from = \"local:import/a.raw\"");
    let data = disk("scsi1", "local-lvm", "");
    tf.config(vm("app", &format!("vm_id = 810\n{system}{data}")))
        .apply();
    let warnings = tf.edit("a.raw", "b.raw").edit(&data, "").plan().warnings;
    warnings.saying("import_from").says("replace_triggered_by");
    warnings
        .saying("scsi1 is detached")
        .says("destroyed or replaced");
    assert!(!warnings.mention("stays as it is") && !warnings.mention("is kept"));
}

#[test]
fn another_template_after_an_import_is_warned_of_and_replaces_nothing() {
    let (pve, tf) = start();
    plant_vm(&pve, json!({"vmid": 101, "name": "copy"}));
    tf.config(copy(101, "900"))
        .import(&format!("{VM}.copy"), "101");
    let uuid = pve.guest_config(101)["smbios1"].clone();
    tf.apply();
    let applied = tf.edit("900", "901").apply();
    applied.warnings.saying("`clone` does not replace VM 101");
    assert_eq!(pve.guest_config(101)["smbios1"], uuid);
}

#[test]
fn volumes_is_in_the_diff_only_when_a_volume_changes() {
    let (_pve, tf) = start();
    let mount = "mount_point {\npath = \"/data\"\nvolume = \"local-zfs\"\nsize = \"2G\"\n}";
    let body = format!(
        "vm_id = 101\nmigrate = true\n{}",
        disk("scsi0", "local-lvm", "size = 2")
    );
    tf.config(vm("app", &body) + &ct("box", "shared", &format!("migrate = true\n{mount}")))
        .apply();
    let changes = || {
        [format!("{VM}.app"), format!("{CT}.box")]
            .map(|it| tf.planned_change(&it)["after_unknown"]["volumes"] == true)
    };
    for (from, to) in [("size = 2", "size = 3"), ("2G", "3G"), ("pve1", "pve2")] {
        tf.edit(from, to).plan();
        assert_eq!(changes(), [false; 2], "{to}");
        tf.apply();
    }
    tf.edit("local-lvm", "shared")
        .edit("local-zfs", "shared")
        .plan();
    assert_eq!(changes(), [true; 2]);
}

#[test]
fn the_warning_for_new_keys_says_how_to_keep_the_container() {
    let (pve, tf) = start();
    let login = "initialization {\nuser_account { keys = [\"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl\"] }\n}";
    tf.config(ct("box", "local-lvm", &format!("vm_id = 101\n{login}")))
        .apply();
    harmless(&pve, || tf.edit("GKJl", "GK").apply_fails()).saying("Invalid keys");
    let warnings = tf.edit("l9GK", "l9GKJm").plan().warnings;
    let advice = "lifecycle { ignore_changes = [initialization[0].user_account] }";
    warnings.saying("Container 101 is replaced").says(advice);
    tf.edit("vm_id = 101", &format!("vm_id = 101\n{advice}"))
        .assert_settled();
}

#[test]
fn a_source_that_proxmox_would_not_clone_keeps_the_old_guest() {
    let (pve, tf) = start();
    plant_template(&pve, 900, "local-lvm");
    plant_vm(&pve, json!({"vmid": 901, "scsi0": "local-lvm:2"}));
    for (vmid, storage, more) in [
        (910, "local-zfs", "template"),
        (911, "shared", "template"),
        (912, "local-zfs", "status/start"),
    ] {
        let options =
            json!({"vmid": vmid, "ostemplate": ARCHIVE, "rootfs": format!("{storage}:2")});
        call(&pve, "POST /nodes/pve1/lxc", options);
        call(
            &pve,
            &format!("POST /nodes/pve1/lxc/{vmid}/{more}"),
            Value::Null,
        );
    }
    let linked = |kind: &str, source: u32| {
        format!(
            "resource {kind:?} \"it\" {{\nnode_name = \"pve1\"\nclone {{\nvm_id = {source}\nfull = false\n}}\n}}\n"
        )
    };
    let good = linked(VM, 900) + &linked(CT, 910);
    tf.config(&good).apply();
    for (from, to, cause) in [
        ("900", "901", "not a template's base volume"),
        ("910", "911", "no container is linked"),
        ("910\nfull = false", "912", "while it runs"),
    ] {
        harmless(&pve, || tf.config(good.replace(from, to)).apply_fails())
            .only()
            .says(cause);
        let kind = if to == "901" { "qemu" } else { "lxc" };
        let params = json!({"newid": 999, "full": u8::from(to == "912")});
        assert!(
            pve.api("POST", &format!("/nodes/pve1/{kind}/{to}/clone"), params)
                .is_err()
        );
    }
}

#[test]
fn a_destroy_on_one_cluster_frees_no_id_on_another() {
    let ((pve, tf), other) = (start(), cluster());
    plant_vm(&other, json!({"vmid": 200}));
    let far = alias("far", &other) + &vm("far", "provider = proxmox.far\nvm_id = 100");
    tf.config(far.clone() + &vm("near", "vm_id = 200")).apply();
    tf.config(far.replace("vm_id = 100", "vm_id = 200"));
    harmless(&other, || tf.apply_fails()).saying("Id 200 is taken");
    assert_eq!(pve.vmids(), [200]);
}

fn fleet(count: u32, first: u32) -> String {
    let numbered = format!("count = {count}\nvm_id = {first} + count.index\nstarted = false");
    vm("fleet", &numbered).replace("name = \"fleet\"", "name = \"n${count.index}\"")
}

#[test]
fn a_fleet_is_renumbered_at_any_parallelism() {
    let (pve, tf) = start();
    tf.config(fleet(3, 100)).apply();
    for (first, parallelism) in [(101, 10), (102, 1)] {
        let parallelism = format!("-parallelism={parallelism}");
        tf.config(fleet(3, first));
        tf.run(&["apply", "-json", "-auto-approve", &parallelism])
            .succeeds();
        assert_eq!(pve.vmids(), [first, first + 1, first + 2]);
    }
    tf.edit("102 + count.index", "104 - count.index").apply();
    assert_eq!(pve.guest_config(104)["name"], "n0");
}

#[test]
fn a_replacement_waits_for_the_id_before_it_destroys() {
    let (pve, tf) = start();
    let slow = format!(
        "resource \"terraform_data\" \"slow\" {{\ninput = {VM}.holder.id\n\
         provisioner \"local-exec\" {{\nwhen = destroy\ncommand = \"sleep 4\"\n}}\n}}\n"
    );
    tf.config(vm("app", "vm_id = 100") + &vm("holder", "vm_id = 200") + &slow)
        .apply();
    tf.config(vm("app", "vm_id = 200")).apply();
    assert_eq!(pve.vmids(), [200]);

    // A holder whose destroy fails.
    tf.config(vm("app", "vm_id = 200") + &vm("holder", "vm_id = 300"))
        .apply();
    let refusal = pve_sandbox::Fault::Reply(500, "no".into());
    pve.inject(
        pve_sandbox::When::request("DELETE", "/nodes/pve1/qemu/300"),
        refusal,
    );
    let errors = tf.config(vm("app", "vm_id = 300")).apply_fails();
    (errors.saying("Id 300 is taken")).says("VM 200 was not destroyed");
    assert_eq!(pve.vmids(), [200, 300]);
}

#[test]
fn an_id_is_not_used_twice_across_aliases() {
    let (pve, tf) = start();
    let second = alias("second", &pve) + &vm("b", "provider = proxmox.second\nvm_id = 101");
    tf.config(vm("a", "vm_id = 101") + &second);
    harmless(&pve, || tf.apply_fails()).saying("Id 101 is used twice");
}

#[test]
fn a_clone_is_kept_if_its_template_cannot_be_replaced() {
    let (pve, tf) = start();
    let root = disk("scsi0", "local-zfs", "");
    let base = vm("base", &format!("vm_id = 901\ntemplate = true\n{root}"));
    tf.config(base + &copy(101, &format!("{VM}.base.vm_id")))
        .apply();
    call(
        &pve,
        "POST /nodes/pve1/qemu/901/clone",
        json!({"newid": 500}),
    );
    let both = [format!("{VM}.base"), format!("{VM}.copy")];
    let errors = harmless(&pve, || replacing(&tf, &[&both[0], &both[1]]).fails()).errors();
    (errors.saying("VM 500 is a linked clone")).says("VM 101 was not destroyed");
}

#[test]
fn a_guest_that_is_only_forgotten_is_not_taken_for_a_tainted_one() {
    let (pve, tf) = start();
    tf.config(vm("db", "protection = true")).apply();
    let forget = format!("removed {{\nfrom = {VM}.db\nlifecycle {{ destroy = false }}\n}}\n");
    let unnamed = vm("new", "").replace("name = \"new\"", "");
    assert!(
        !tf.config(forget + &unnamed)
            .apply()
            .warnings
            .mention("replaced")
    );
    assert_eq!(pve.vmids(), [100, 101]);
}

#[test]
fn a_format_or_a_mapping_that_is_not_there_keeps_the_old_guest() {
    let (pve, tf) = start();
    let app = |format: &str, rest: &str| {
        let root = disk("scsi0", "local-lvm", &format!("file_format = {format:?}"));
        vm("app", &format!("{root}{rest}"))
    };
    tf.config(app("raw", "vm_id = 101")).apply();
    let device = "vm_id = 102\nhostpci {\ndevice = \"hostpci0\"\nmapping = \"gpu\"\n}";
    for (config, title) in [
        (app("qcow2", "vm_id = 102"), "does not take qcow2"),
        (app("raw", device), "Mapping not found: gpu"),
    ] {
        harmless(&pve, || tf.config(config).apply_fails()).saying(title);
    }
}

#[test]
fn a_borrower_is_kept_if_its_lender_cannot_be_replaced() {
    let (pve, tf) = start();
    let owner = vm(
        "owner",
        &format!(
            "vm_id = 101\nstarted = false\n{}",
            disk("scsi0", "local-lvm", "")
        ),
    );
    let loan = format!("path_in_datastore = {VM}.owner.disk[0].path_in_datastore");
    tf.config(
        owner
            + &vm(
                "app",
                &format!("vm_id = 102\n{}", disk("scsi1", "local-lvm", &loan)),
            ),
    )
    .apply();
    plant_vm(
        &pve,
        json!({"vmid": 300, "scsi0": "local-lvm:vm-101-disk-0"}),
    );
    let both = [format!("{VM}.owner"), format!("{VM}.app")];
    let errors = harmless(&pve, || replacing(&tf, &[&both[0], &both[1]]).fails()).errors();
    (errors.saying("VM 300 uses a volume of VM 101")).says("VM 102 was not destroyed");
}
