use std::time::Duration;

use acceptance_tests::Action;

use crate::*;

const CLONE: &str = "clone { vm_id = 9000 }\n";

#[test]
fn a_clone_keeps_what_the_configuration_leaves_out() {
    let (pve, tf) = start();
    make_template(&pve, "local-lvm");
    let written = format!(
        "cpu {{ cores = 2 }}\nnetwork_device {{ firewall = true }}\ninitialization {{\nip_config {{\nipv4 {{ address = \"dhcp\" }}\n}}\n}}\n{}{}",
        disk("scsi0", "size = 30"),
        disk("scsi1", "")
    );
    tf.config([
        vm("bare", &format!("vm_id = 107\nname = \"bare\"\n{CLONE}")),
        vm("edited", &format!("vm_id = 108\ntags = []\n{CLONE}{written}")),
        vm("linked", "vm_id = 109\nclone {\nvm_id = 9000\nfull = false\n}"),
        vm("elsewhere", "vm_id = 110\nclone {\nvm_id = 9000\nnode_name = \"pve1\"\ndatastore_id = \"local-zfs\"\n}").replacen("pve1", "pve2", 1),
        vm("template", &format!("vm_id = 111\ntemplate = true\n{CLONE}")),
    ].concat());
    tf.apply();
    for vmid in 107..=111 {
        assert_has(
            &pve,
            vmid,
            &[
                ("bios", "ovmf"),
                ("machine", "q35"),
                ("keyboard", "de"),
                ("cpu", "host"),
                ("memory", "4096"),
                ("ciuser", "debian"),
                ("description", "Golden image"),
                ("scsi0", "discard=on"),
                ("net0", "tag=7"),
                ("onboot", "1"),
            ],
        );
    }
    assert_has(
        &pve,
        107,
        &[("cores", "4"), ("tags", "base"), ("scsi0", "size=20G")],
    );
    assert_has(
        &pve,
        108,
        &[
            ("cores", "2"),
            ("tags", ""),
            ("scsi0", "size=30G"),
            ("scsi1", "size=8G"),
            ("net0", "firewall=1"),
            ("ipconfig0", "ip=dhcp"),
        ],
    );
    let linked = pve
        .requests()
        .into_iter()
        .filter(|request| request.params.get("full").is_some_and(|full| full == "0"));
    assert_eq!(
        linked
            .map(|request| request.params["newid"].clone())
            .collect::<Vec<_>>(),
        ["109"]
    );
    assert!(pve.node_of(110) == "pve2" && option(&pve, 110, "scsi0").starts_with("local-zfs:"));
    assert!(option(&pve, 111, "scsi0").contains("base-111") && !pve.is_running(111));

    tf.edit(
        "name = \"bare\"",
        &format!(
            "name = \"bare\"\nmemory {{ floating = 1024 }}\n{}",
            disk("scsi1", "")
        ),
    );
    tf.edit("cpu { cores = 2 }", "");
    tf.apply().does(&[
        (&address("bare"), Action::Update),
        (&address("edited"), Action::Update),
    ]);
    assert_has(
        &pve,
        107,
        &[
            ("memory", "4096"),
            ("balloon", "1024"),
            ("scsi0", "size=20G"),
            ("unused0", ""),
        ],
    );
    assert_has(&pve, 108, &[("cores", ""), ("cpu", "host")]);

    tf.edit("template = true", "template = false");
    tf.plan_fails().only().at("template");
    tf.destroy();
    assert_eq!(pve.vmids(), [9000]);

    tf.config(vm(
        "small",
        &format!("{CLONE}{}", disk("scsi0", "size = 10")),
    ));
    tf.plan_fails().only().at("size").says("20 GiB");
}

#[test]
fn a_template_made_in_the_same_run_is_cloned_straight_to_another_node() {
    let (pve, tf) = start();
    let template = vm(
        "base",
        &format!(
            "template = true\n{}",
            disk("scsi0", "datastore_id = \"shared\"")
        ),
    );
    let copy = vm(
        "copy",
        &format!("clone {{ vm_id = {}.vm_id }}", address("base")),
    )
    .replace("pve1", "pve3");
    tf.config(template + &copy);
    tf.apply();
    assert_eq!(pve.node_of(101), "pve3");
    assert!(!writes(&pve).iter().any(|write| write.ends_with("/migrate")));
    tf.destroy();
    assert!(pve.volumes().is_empty());
}

#[test]
fn a_clone_that_runs_out_of_time_leaves_no_stray_guest() {
    let (pve, tf) = start();
    make_template(&pve, "local-lvm");
    pve.set_task_duration_of("qmclone", Duration::from_millis(2500));
    tf.config(vm(
        "slow",
        &format!("vm_id = 109\ntimeout_clone = 1\n{CLONE}"),
    ));
    tf.apply_fails()
        .only()
        .says("VM 109")
        .says("UPID:")
        .says("still running");
    assert!(pve.wait_for_tasks(Duration::from_secs(5)));
    assert_eq!((pve.vmids(), tf.addresses()), (vec![9000], vec![]));
    tf.edit("timeout_clone = 1", "timeout_clone = 60");
    tf.apply();
    assert_eq!(pve.vmids(), [109, 9000]);
    tf.destroy();
}

#[test]
fn clones_that_meet_a_lock_wait_their_turn() {
    let (pve, tf) = start();
    make_template(&pve, "local-lvm");
    pve.set_exclusive_clones(true);
    pve.set_task_duration_of("qmclone", Duration::from_millis(200));
    tf.config(vm(
        "copy",
        &format!("count = 4\nvm_id = 130 + count.index\n{CLONE}"),
    ));
    tf.apply();
    assert_eq!(pve.vmids(), [130, 131, 132, 133, 9000]);
    tf.destroy();
}

#[test]
fn two_runs_at_once_each_make_thirty_vms_without_ids() {
    let pve = sandbox();
    make_template(&pve, "local-lvm");
    pve.set_latency(Duration::from_millis(10));
    let runs = ["first", "second"].map(|run| {
        let tf = Scenario::new().with_sandbox(&pve);
        let named = format!("count = 15\nname = \"{run}\"\nstarted = false\n");
        tf.config(vm("new", &named) + &vm("copy", &(named.clone() + CLONE)));
        (run, tf)
    });
    let applies = runs
        .each_ref()
        .map(|(_, tf)| tf.spawn(&["apply", "-auto-approve", "-no-color", "-parallelism=30"]));
    for apply in applies {
        apply.wait().succeeds();
    }
    assert_eq!(pve.vmids().len(), 61);
    for (run, tf) in &runs {
        for address in tf.addresses() {
            let vmid = tf.resource(&address)["vm_id"].as_u64().unwrap();
            assert_eq!(&option(&pve, vmid as u32, "name"), run);
        }
        tf.assert_settled();
        tf.destroy();
    }
    assert_eq!(pve.vmids(), [9000]);
}

#[test]
fn a_clone_goes_to_another_storage_without_its_templates_names_and_formats() {
    let (pve, tf) = start();
    make_template(&pve, "shared");
    let storage = "datastore_id = \"local-lvm\"";
    tf.config(vm(
        "copy",
        &format!(
            "{CLONE}initialization {{ {storage} }}\n{}",
            disk("scsi0", storage)
        ),
    ));
    tf.apply();
    assert_has(
        &pve,
        100,
        &[
            ("scsi0", "local-lvm:vm-100-disk-0"),
            ("ide2", "local-lvm:vm-100-cloudinit"),
            ("unused0", ""),
        ],
    );
    tf.edit(
        "initialization { datastore_id = \"local-lvm\" }",
        "initialization {\nuser_account { keys = [\"my-key\"] }\n}",
    );
    tf.plan_fails().only().at("keys");
    tf.destroy();
}

#[test]
fn a_template_from_the_web_interface_takes_cloud_init_and_the_defaults_that_are_written() {
    let (pve, tf) = start();
    by_hand(
        &pve,
        "POST",
        "",
        json!({"vmid": 9000, "ide2": "none,media=cdrom", "tpmstate0": "local-lvm:1"}),
    );
    let body = "initialization {}\ncpu { flags = [\"+aes\"] }\nmemory { floating = 0 }\ntpm_state { version = \"v1.2\" }";
    tf.config(vm("copy", &format!("{CLONE}{body}")));
    tf.apply();
    assert_has(
        &pve,
        100,
        &[
            ("ide2", "local-lvm:vm-100-cloudinit"),
            ("cpu", "qemu64,flags=+aes"),
            ("balloon", "0"),
            ("unused0", ""),
        ],
    );
    tf.destroy();
}

#[test]
fn clones_share_their_template_and_their_checks() {
    let (pve, tf) = start();
    make_template(&pve, "local-lvm");
    tf.config(vm(
        "copy",
        "count = 10\nvm_id = 100 + count.index\nclone { vm_id = 9000 }\nagent { enabled = false }",
    ));
    tf.apply_only();
    let requests = pve.requests();
    let count = |path: &str| {
        requests
            .iter()
            .filter(|request| request.is("GET", path))
            .count()
    };
    // A slow machine may outlast the memory of the template.
    assert!(count("*/9000/config") < 6);
    assert!(requests.iter().all(|request| {
        request
            .params
            .get("path")
            .is_none_or(|path| !path.starts_with("/vms/"))
    }));
    assert_eq!(count("*/qemu/10*/config"), 2 * 10);
}
