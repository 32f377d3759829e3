use acceptance_tests::{Action, on_both_clis, sandbox};
use pve_sandbox::qcow2_image;
use serde_json::json;

use crate::*;

const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl me@höst";

#[test]
fn a_vm_is_made_updated_in_place_and_destroyed_and_untidy_input_settles() {
    on_both_clis(|tf| {
        let pve = sandbox();
        let tf = tf.with_sandbox(&pve);
        tf.config(vm(
            "web",
            &format!(
                r#"
            name        = "web"
            description = "  Café, 100%\r\nline two\n\n"
            tags        = ["Web", "blue", "web"]
            agent {{ enabled = true }}
            cpu {{ cores = 2 }}
            memory {{ dedicated = 1024 }}
            {}
            network_device {{ mac_address = "bc:24:11:aa:bb:cc" }}
            network_device {{ vlan_id = 5 }}
            initialization {{
              dns {{ servers = ["192.0.2.1", "192.0.2.2"] }}
              ip_config {{
                ipv4 {{
                  address = "192.0.2.10/24"
                  gateway = "192.0.2.1"
                }}
              }}
              user_account {{
                username = "me"
                password = "p&ss=w;rd"
                keys     = ["  {KEY} \r\n\n"]
              }}
            }}"#,
                disk("scsi0", "size = 1024")
            ),
        ));
        tf.apply();
        assert_has(
            &pve,
            100,
            &[
                ("cores", "2"),
                ("cpu", "qemu64"),
                ("memory", "1024"),
                ("balloon", "0"),
                ("onboot", "1"),
                ("scsihw", "virtio-scsi-pci"),
                ("boot", "order=scsi0;net0"),
                ("scsi0", "size=1T"),
                ("net0", "virtio=bc:24:11:aa:bb:cc"),
                ("net1", "bridge=vmbr0,tag=5"),
                ("ipconfig0", "ip=192.0.2.10/24,gw=192.0.2.1"),
                ("nameserver", "192.0.2.1 192.0.2.2"),
                ("ciuser", "me"),
            ],
        );
        assert_eq!(option(&pve, 100, "description"), "Café, 100%\nline two");
        let state = tf.resource(&address("web"));
        assert_eq!(
            (
                &state["ipv4_addresses"][0][0],
                &state["ipv4_addresses"][1][0]
            ),
            (&json!("127.0.0.1"), &json!("192.0.2.10"))
        );
        assert_eq!(state["mac_addresses"][1], "BC:24:11:AA:BB:CC");
        let (data, second_nic) = (
            pve.disk(100, "scsi0").unwrap().data,
            option(&pve, 100, "net1"),
        );

        // Set by hand, and either never configured or unknown to the provider.
        by_hand(
            &pve,
            "PUT",
            "/100/config",
            json!({"localtime": 1, "sockets": 2, "cpu": "qemu64,hidden=1"}),
        );
        tf.edit("cores = 2", "type = \"host\"")
            .edit("memory { dedicated = 1024 }", "")
            .edit("name        = \"web\"", "");
        tf.edit("192.0.2.10/24", "dhcp")
            .edit("gateway = \"192.0.2.1\"", "");
        tf.apply().does(&[(&address("web"), Action::Update)]);
        assert_has(
            &pve,
            100,
            &[
                ("cores", "1"),
                ("cpu", "host,hidden=1"),
                ("sockets", "2"),
                ("localtime", "1"),
                ("name", ""),
                ("memory", ""),
            ],
        );
        assert_eq!(option(&pve, 100, "ipconfig0"), "ip=dhcp");
        assert_eq!(
            (
                pve.disk(100, "scsi0").unwrap().data,
                option(&pve, 100, "net1")
            ),
            (data, second_nic)
        );

        by_hand(
            &pve,
            "PUT",
            "/100/config",
            json!({"tags": "other", "delete": "net1"}),
        );
        by_hand(&pve, "POST", "/100/status/stop", Value::Null);
        tf.apply().does(&[(&address("web"), Action::Update)]);
        assert_has(&pve, 100, &[("tags", "blue;web"), ("net1", "tag=5")]);
        assert!(pve.is_running(100));

        tf.destroy()
            .warnings
            .saying("is destroyed")
            .says("local-lvm:vm-100-disk-0");
        assert!(pve.vmids().is_empty() && pve.volumes().is_empty());
    });
}

#[test]
fn every_block_takes_effect_and_goes_again_when_it_is_removed() {
    let pve = sandbox();
    let tf = Scenario::new().with_sandbox(&pve);
    tf.log_in_as_root(&pve);
    let files = pve.storage_path("local");
    std::fs::write(files.join("template/iso/install.iso"), "iso").unwrap();
    std::fs::write(files.join("template/iso/cloud.img"), qcow2_image(1 << 30)).unwrap();
    std::fs::write(files.join("import/cloud.qcow2"), qcow2_image(3 << 30)).unwrap();
    for snippet in ["user.yaml", "hook.sh"] {
        std::fs::write(files.join("snippets").join(snippet), "#!/bin/sh").unwrap();
    }
    #[cfg(unix)]
    std::fs::set_permissions(
        files.join("snippets/hook.sh"),
        std::os::unix::fs::PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    pve.api(
        "POST",
        "/cluster/mapping/dir",
        json!({"id": "share", "map": ["node=pve1,path=/srv"]}),
    )
    .unwrap();
    tf.config(include_str!("fixtures/everything.tf"));
    tf.apply();
    assert_has(
        &pve,
        120,
        &[
            ("acpi", "0"),
            ("bios", "ovmf"),
            ("boot", "order=scsi0;ide3"),
            ("hookscript", "local:snippets/hook.sh"),
            ("keyboard", "de"),
            ("args", "-no-reboot"),
            ("onboot", ""),
            ("scsihw", "virtio-scsi-single"),
            ("tablet", "0"),
            ("hotplug", "usb,disk"),
            ("agent", "1,fstrim_cloned_disks=1,type=isa"),
            ("amd-sev", "es,no-debug=1"),
            ("audio0", "device=AC97,driver=spice"),
            ("ide3", "local:iso/install.iso,media=cdrom"),
            ("affinity", "0-1"),
            ("arch", "x86_64"),
            ("cpu", "host,flags=+aes;-pcid"),
            ("vcpus", "2"),
            ("cpulimit", "1.5"),
            ("numa", "1"),
            ("cpuunits", "200"),
            ("efidisk0", "efitype=4m,pre-enrolled-keys=1"),
            ("tpmstate0", "version=v2.0"),
            (
                "scsi0",
                "aio=native,backup=0,cache=directsync,discard=on,iothread=1,queues=4,replicate=0,serial=root,ssd=1,mbps_rd=10,iops_wr_max=99,size=8G",
            ),
            ("virtio0", "size=5G"),
            ("sata1", "size=2G"),
            ("hostpci1", "0000:01:00,pcie=1,rombar=0,x-vga=1"),
            ("cicustom", "user=local:snippets/user.yaml"),
            ("citype", "nocloud"),
            ("ciupgrade", "0"),
            ("ipconfig1", "ip6=2001:db8::2/64,gw6=2001:db8::1"),
            ("searchdomain", "example.test"),
            ("balloon", "1024"),
            ("hugepages", "2"),
            ("keephugepages", "1"),
            ("ivshmem", "size=16,name=vm-120-ivshmem"),
            ("net0", ""),
            (
                "net1",
                "link_down=1,firewall=1,mtu=1400,queues=2,rate=1.5,trunks=2;3",
            ),
            ("numa0", "cpus=0-3,memory=2048"),
            ("ostype", "win11"),
            ("rng0", "/dev/urandom,period=500"),
            ("serial0", "socket"),
            ("smbios1", "base64=1,serial=YSxiPcOp"),
            ("startup", "order=0,up=5"),
            ("usb0", "1234:5678,usb3=1"),
            ("vga", "qxl,memory=32,clipboard=vnc"),
            ("virtiofs0", "share,cache=never,expose-acl=1"),
            ("watchdog", "ib700,action=reset"),
        ],
    );
    assert!(option(&pve, 120, "machine").starts_with("pc-q35-"));
    assert_eq!(
        pve.origin_of(&pve.disk(120, "scsi0").unwrap()).unwrap(),
        "local:import/cloud.qcow2"
    );
    assert_eq!(pve.disk(120, "sata1").unwrap().format, "qcow2");
    let volumes = pve.volumes().len();

    tf.config(vm(
        "all",
        "vm_id = 120\nstarted = false\nnetwork_device = []",
    ));
    tf.apply().does(&[(&address("all"), Action::Update)]);
    let left = pve
        .guest_config(120)
        .into_keys()
        .filter(|key| !key.starts_with("unused"))
        .collect::<Vec<_>>()
        .join(" ");
    assert_eq!(
        left,
        "acpi agent balloon bios boot cpu cpuunits hotplug keyboard meta onboot scsihw smbios1 tablet vmgenid"
    );
    assert_has(
        &pve,
        120,
        &[
            ("acpi", "1"),
            ("agent", "0"),
            ("bios", "seabios"),
            ("cpu", "qemu64"),
        ],
    );
    assert_eq!(
        pve.volumes().len(),
        volumes - 1,
        "only the cloud-init drive is destroyed"
    );
    tf.destroy();
    assert!(pve.volumes().is_empty());
}

#[test]
fn values_known_only_after_apply_work_everywhere() {
    let (pve, tf) = start();
    let body = r#"
        vm_id = terraform_data.late.output.id
        name  = terraform_data.late.output.name
        tags  = [terraform_data.late.output.name, "a"]
        cpu { cores = terraform_data.late.output.cores }
        network_device { vlan_id = terraform_data.late.output.cores }
        dynamic "disk" {
          for_each = terraform_data.late.output.disks
          content { interface = disk.value }
        }"#;
    let late = r#"resource "terraform_data" "late" { input = { id = 130, name = "one", cores = 2, disks = ["scsi0"] } }"#;
    tf.config(format!("{late}\n{}", vm("late", body)));
    tf.apply();
    let data = pve.disk(130, "scsi0").unwrap().data;
    tf.edit("vm_id = terraform_data.late.output.id", "vm_id = 130")
        .edit("\"one\"", "\"two\"")
        .edit("[\"scsi0\"]", "[\"scsi1\", \"scsi0\"]");
    tf.apply();
    assert_has(
        &pve,
        130,
        &[
            ("name", "two"),
            ("tags", "a;two"),
            ("cores", "2"),
            ("net0", "tag=2"),
            ("scsi1", "size=8G"),
        ],
    );
    assert_eq!(
        (pve.disk(130, "scsi0").unwrap().data, pve.boots(130)),
        (data, 1)
    );
    tf.destroy();
}

#[test]
fn set_up_mistakes_fail_the_plan_with_their_fix_and_never_a_destroy() {
    let (pve, tf) = start();
    tf.config(vm("made", "started = false"));
    tf.apply_only();
    let account = pve.account_without("limited", &["VM.Config.Memory", "Sys.Console"]);
    tf.env("PROXMOX_VE_API_TOKEN", &account.token);
    tf.config(
        [
            vm("made", "started = false\nmemory { dedicated = 1024 }"),
            vm("drive", "cdrom {}"),
            vm("root", "kvm_arguments = \"-x\""),
            vm("storage", &disk("scsi0", "datastore_id = \"nowhere\"")),
            vm("content", &disk("scsi0", "datastore_id = \"local\"")),
            vm("node", "").replace("pve1", "pve9"),
        ]
        .concat(),
    );
    pve.clear_requests();
    let errors = tf.plan_fails();
    errors
        .about(&address("made"))
        .at("dedicated")
        .says("-privs \"VM.Config.Memory\" -append")
        .says("VM.Config.Memory is needed for `memory.dedicated`.")
        .says("plan_checks = false");
    errors
        .saying("Sys.Console is needed for `cdrom`")
        .says("set `file_id = \"none\"` instead");
    errors.saying("root@pam").at("kvm_arguments");
    errors.saying("No such storage").at("datastore_id");
    errors.saying("pvesm set local --content backup,images,import,iso,snippets,vztmpl");
    errors.saying("No such node").at("node_name");
    assert_eq!(writes(&pve), [""; 0]);
    tf.destroy();
    assert!(pve.vmids().is_empty());
}

#[test]
fn a_refresh_costs_one_request_for_each_vm() {
    let (pve, tf) = start();
    let pools = "resource \"proxmox_virtual_environment_pool\" \"p\" {\ncount = 2\npool_id = \"p${count.index}\"\n}\n";
    tf.config(pools.to_owned() + &vm("many", &format!("count = 12\npool_id = proxmox_virtual_environment_pool.p[count.index % 2].id\n{}", disk("scsi0", ""))));
    tf.apply_only();
    pve.clear_requests();
    tf.assert_settled();
    // The version, the node's list, the pool list and each pool.
    assert_eq!(pve.requests().len(), 12 + 3 + 2);
    tf.destroy();
}
