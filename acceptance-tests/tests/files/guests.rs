//! VMs that are made from files, and outlive changes to them.

use acceptance_tests::{
    Action, FileServer, Scenario, Sshd, SshdOptions, programs, sandbox, wait_until,
};
use serde_json::{Value, json};

use super::downloads::{download, gzipped_zeros};
use super::*;

const VM: &str = "proxmox_virtual_environment_vm.a";

pub fn vm(disk: &str, rest: &str) -> String {
    format!(
        "resource \"proxmox_virtual_environment_vm\" \"a\" {{\nnode_name = \"pve1\"\nvm_id = 101\nstarted = false\n\
         disk {{\ninterface = \"scsi0\"\nsize = 8\n{disk}\n}}\n{rest}\n}}\n"
    )
}

fn options(pve: &Sandbox) -> Value {
    pve.api("GET", "/nodes/pve1/qemu/101/config", Value::Null)
        .unwrap()
}

#[test]
fn a_new_snippet_download_or_seed_under_the_same_id_leaves_the_vm_alone() {
    let (pve, site, sshd) = (sandbox(), FileServer::start(), Sshd::start());
    let tf = Scenario::new().with_sandbox(&pve);
    // root@pam imports a disk from an `iso` volume through the API.
    tf.log_in_as_root(&pve);
    let initialization = format!("initialization {{ user_data_file_id = {FILE}.user.id }}");
    let url = site.put("cloud.gz", gzipped_zeros(&tf, 10 << 20));
    tf.config(
        [
            sshd.provider_block(&["pve1"]),
            file("user", "source_raw {\nfile_name = \"user.yaml\"\ndata = \"#cloud-config\\ntimezone: UTC\"\n}"),
            download("image", &url, "decompression_algorithm = \"gz\"\nfile_name = \"disk.img\""),
            seeds::seed("seed", "user_data = \"timezone: UTC\""),
            vm("file_id = proxmox_download_file.image.id", &format!("cdrom {{ file_id = proxmox_cloud_init_seed.seed.id }}\n{initialization}")),
        ]
        .concat(),
    );
    tf.apply();
    let before = options(&pve);
    assert_eq!(before["cicustom"], "user=local:snippets/user.yaml");
    assert!(
        before["ide3"]
            .as_str()
            .unwrap()
            .starts_with("local:iso/seed.iso")
    );

    site.put("cloud.gz", gzipped_zeros(&tf, 1 << 20));
    tf.edit("UTC", "Asia/Tokyo").apply().does(&[
        (&address("user"), Action::Update),
        ("proxmox_download_file.image", Action::Update),
        ("proxmox_cloud_init_seed.seed", Action::Update),
    ]);
    assert_eq!(options(&pve), before);
    assert_eq!(
        stored(&pve, "snippets/user.yaml"),
        b"#cloud-config\ntimezone: Asia/Tokyo"
    );

    tf.edit(&initialization, "")
        .apply()
        .does(&[(VM, Action::Update)]);
    let after = options(&pve);
    assert_eq!(
        (&after["scsi0"], &after["cicustom"], &after["ide2"]),
        (&before["scsi0"], &Value::Null, &Value::Null)
    );
    tf.destroy();
    assert!(pve.volumes().is_empty());
}

#[test]
fn a_disk_is_imported_through_sudo_under_fish_and_a_failed_command_shows_its_output() {
    let pve = sandbox();
    let Some(sshd) = Sshd::unprivileged(SshdOptions {
        shell: Some("fish"),
        sudo_commands: Some("{bin}/pvesm path *, {bin}/qm set *"),
        ..Default::default()
    }) else {
        return;
    };
    let tf = Scenario::new().with_sandbox(&pve);
    plant(&pve, "template/iso/cloud.img", [1; 4096]);
    let image = pve.storage_path("local").join("template/iso/cloud.img");
    // The stand-ins for Proxmox's programs are not in /usr/sbin, so the real sudo gets their names.
    let renamed = r#"for word; do shift; set -- "$@" "${word#/usr/sbin/}"; done"#;
    sshd.set_program(
        "sudo",
        &format!(
            "{renamed}\nexec {} \"$@\"",
            programs::find("sudo").display()
        ),
    );
    sshd.set_program("pvesm", &format!("echo {}", image.display()));
    sshd.set_program("qm", "echo 'no space left on device' >&2; exit 5");
    let disk = vm("file_id = \"local:iso/cloud.img\"", "");
    let narrow = Sshd::unprivileged(SshdOptions {
        sudo_commands: Some("/usr/bin/tee"),
        ..Default::default()
    })
    .unwrap();
    tf.config(narrow.provider_block(&["pve1"]) + &disk)
        .plan_fails()
        .only()
        .says("amounts to making the user root")
        .says("NOPASSWD: /usr/sbin/qm");

    tf.config(sshd.provider_block(&["pve1"]) + &disk);
    tf.apply_fails()
        .only()
        .says("exit status 5")
        .says("no space left on device");

    // This `qm` hands its arguments to the test, which does its work on the sandbox.
    let script = format!(
        "cd {}; printf '%s\\n' \"$@\" >part; mv part asked; timeout 120 sh -c 'until [ -e finished ]; do sleep 0.05; done'",
        tf.dir().display()
    );
    sshd.set_program("qm", &script);
    let apply = tf.spawn_apply();
    wait_until("qm runs", || !tf.read("asked").is_empty());
    let asked = tf.read("asked");
    let ["set", "101", "--scsi0", drive] = asked.lines().collect::<Vec<_>>()[..] else {
        panic!("{asked}")
    };
    assert!(
        drive.ends_with(&format!(",import-from={}", image.display())),
        "{drive}"
    );
    pve.api(
        "POST",
        "/nodes/pve1/qemu/101/config",
        json!({"scsi0": drive}),
    )
    .unwrap();
    tf.write("finished", "");
    apply.wait().succeeds();
    tf.assert_settled();
    assert!(options(&pve)["scsi0"].as_str().unwrap().contains("size=8G"));
    tf.destroy();
    assert!(pve.volumes().is_empty());
}
