//! What bpg/proxmox has gained since the release that is matched, and the masked password.

use acceptance_tests::{Scenario, Sshd, programs, sandbox};
use pve_sandbox::GuestFile;
use serde_json::json;

const VM: &str = "proxmox_virtual_environment_vm.it";

fn vm(more: &str) -> String {
    format!(
        "resource \"proxmox_virtual_environment_vm\" \"it\" {{\nnode_name = \"pve1\"\nvm_id = 100\n{more}\n}}"
    )
}

#[test]
fn the_cloud_init_password_stays_out_of_the_state_and_an_edit_of_it_is_sent() {
    let pve = sandbox();
    let tf = Scenario::new().with_sandbox(&pve);
    let sent = || {
        Vec::from_iter(
            pve.requests()
                .iter()
                .filter_map(|it| it.params.get("cipassword").cloned()),
        )
    };
    let addresses = "ip_config {\n ipv4 { address = \"dhcp\" }\n}\n".repeat(32);
    let config = format!(
        "started = false\nname = \"a\"\ninitialization {{\nuser_account {{ password = \"first-secret\" }}\n{addresses}}}"
    );
    tf.config(vm(&config)).apply();
    tf.edit("\"a\"", "\"b\"").apply();
    tf.edit("first-secret", "p&ss=w;-secret").apply();
    assert_eq!(sent(), ["first-secret", "p&ss=w;-secret"]);
    assert!(!tf.read("terraform.tfstate").contains("-secret"));
    assert_eq!(
        tf.resource(VM)["initialization"][0]["user_account"][0]["password"],
        "**********"
    );
    assert_eq!(pve.guest_config(100)["ipconfig31"], "ip=dhcp");
}

#[test]
fn a_mac_address_is_sent_in_its_own_case() {
    let pve = sandbox();
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(vm("network_device { mac_address = \"bc:24:11:aa:bb:cc\" }"))
        .apply();
    assert!(pve.guest_config(100)["net0"].contains("bc:24:11:aa:bb:cc"));
    assert!(tf.edit("bc:24", "BC:24").plan().is_empty());
}

#[test]
fn a_wait_for_an_address_ends_only_for_one_in_its_networks() {
    let pve = sandbox();
    let tf = Scenario::new().with_sandbox(&pve);
    let wait = "network_device {}\nagent {\nenabled = true\nwait_for_ip {\ncidrs = [\"203.0.113.0/24\"]\ntimeout = \"1s\"\nipv6 = true\n}\n}";
    tf.config(vm(wait))
        .validate_fails()
        .only()
        .says("network of that family");
    let run = tf
        .edit("ipv6 = true", "")
        .run(&["apply", "-auto-approve", "-json"])
        .succeeds();
    run.warnings().only().says("without such an address");
}

#[test]
fn a_root_ticket_lets_a_token_set_what_only_root_may_and_is_never_shown() {
    let (pve, sshd) = (sandbox(), Sshd::start());
    let tf = Scenario::new().with_sandbox(&pve);
    let login = json!({"username": "root@pam", "password": pve.root_password()});
    let login = pve.api("POST", "/access/ticket", login).unwrap();
    let [ticket, csrf] = ["ticket", "CSRFPreventionToken"].map(|it| login[it].as_str().unwrap());
    sshd.set_program("perl", &format!("echo '{ticket}'; echo '{csrf}'"));
    let config = sshd.provider_block(&["pve1"]) + &vm("serial_device { device = \"/dev/ttyS0\" }");
    tf.config(config)
        .plan_fails()
        .only()
        .says("root_ticket = true");

    tf.edit("ssh {", "ssh {\nroot_ticket = true\n")
        .env("TF_LOG", "trace");
    tf.run(&["apply", "-auto-approve"])
        .succeeds()
        .hides(ticket)
        .hides(csrf);
    assert_eq!(pve.guest_config(100)["serial0"], "/dev/ttyS0");
    assert!(!tf.read("terraform.tfstate").contains(ticket));
    let before = sshd.connections();
    tf.unset_env("TF_LOG").assert_settled();
    assert_eq!(sshd.connections(), before);
}

#[test]
fn a_bootstrap_waits_for_cloud_init_and_leaves_no_seed_unless_that_fails() {
    let pve = sandbox();
    let template =
        json!({"vmid": 9000, "scsi0": "local-lvm:1", "net0": "virtio,bridge=vmbr0", "template": 1});
    pve.api("POST", "/nodes/pve1/qemu", template).unwrap();
    let tf = Scenario::new().with_sandbox(&pve);
    let example =
        programs::repository().join("examples/resources/proxmox_cloudinit_bootstrap/resource.tf");
    tf.config(std::fs::read_to_string(example).unwrap());
    let seed = pve
        .storage_path("local")
        .join("template/iso/cloudinit-bootstrap-140.iso");
    let boot_with = |errors: serde_json::Value| {
        let applying = tf.spawn(&[
            "apply",
            "-auto-approve",
            "-json",
            "-replace=proxmox_virtual_environment_vm.web",
        ]);
        pve.clear_requests();
        let deadline = std::time::Instant::now() + std::time::Duration::from_secs(60);
        while !pve
            .requests()
            .iter()
            .any(|it| it.is("GET", "*/agent/file-read"))
        {
            assert!(
                std::time::Instant::now() < deadline,
                "{}",
                applying.stdout()
            );
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        assert!(
            seed.exists() && pve.guest_config(140)["ide0"].contains("cloudinit-bootstrap-140.iso")
        );
        let content = json!({"v1": {"errors": errors}}).to_string().into();
        pve.write_guest_file(
            140,
            "/run/cloud-init/result.json",
            GuestFile {
                content,
                ..GuestFile::new(0o644)
            },
        );
        applying.wait()
    };
    boot_with(json!(["quotes the user data"]))
        .fails()
        .hides("quotes the")
        .errors()
        .only()
        .says("1 error");
    assert!(seed.exists() && tf.is_tainted("proxmox_cloudinit_bootstrap.web"));

    boot_with(json!([])).succeeds();
    assert!(!seed.exists() && pve.guest_config(140)["ide0"].starts_with("none"));
    let addresses = &tf.resource("proxmox_cloudinit_bootstrap.web")["ipv4_addresses"];
    assert_eq!(addresses.as_object().unwrap().len(), 1);
    tf.assert_settled();
    tf.destroy();
}
