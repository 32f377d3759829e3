//! `make demo`: runs `examples/quickstart` through a real CLI, against servers on loopback.

use std::io::IsTerminal;

use acceptance_tests::{Cli, Consul, Scenario, SshAgent, Sshd, sandbox, survive_ctrl_c};
use anyhow::{Result, ensure};
use pve_sandbox::Sandbox;
use serde_json::{Value, json};

const TEMPLATE_ID: u32 = 9000;
const EXISTING_ID: u32 = 500;

fn main() -> Result<()> {
    survive_ctrl_c();

    heading("Start a simulated Proxmox cluster, an SSH server and a Consul agent");
    let (cluster, sshd, consul) = (sandbox(), Sshd::start(), Consul::start());
    let agent = SshAgent::holding(&[sshd.key()]);
    add_guests(&cluster)?;
    println!(
        "Proxmox  {}\nSSH      127.0.0.1:{}\nConsul   {}",
        cluster.endpoint(),
        sshd.port(),
        consul.address()
    );

    let tf = Scenario::on(Cli::available())
        .without_overrides()
        .with_sandbox(&cluster)
        .with_consul(&consul);
    tf.write(
        "main.tf",
        include_str!("../../../examples/quickstart/main.tf"),
    );
    tf.write(
        "variables.tf",
        include_str!("../../../examples/quickstart/variables.tf"),
    );
    tf.env("SSH_AUTH_SOCK", agent.socket())
        .var("ssh_username", sshd.username());
    tf.var("node_address", "127.0.0.1")
        .var("ssh_port", sshd.port().to_string());
    tf.var("template_id", TEMPLATE_ID.to_string());

    heading("Install the provider, under a scratch home folder");
    println!("$ terraform-provider-proxmox install");
    println!("{}", tf.tool(&["install"]).succeeds().stdout);
    tf.show(&["init"])?;

    heading("Create a pool, a snippet, a VM, and its keys and token in Consul");
    tf.show(&["apply", "-auto-approve"])?;
    let vm_id = tf.output("vm_id").to_string();
    let config = cluster.api(
        "GET",
        &format!("/nodes/pve1/qemu/{vm_id}/config"),
        Value::Null,
    )?;
    let snippet = cluster
        .storage_path("local")
        .join("snippets/quickstart-web.yaml");
    println!("\nProxmox now holds VM {vm_id}: {config:#}");
    ensure!(
        config["cicustom"] == "user=local:snippets/quickstart-web.yaml",
        "the VM lacks its snippet"
    );
    ensure!(
        std::fs::read_to_string(&snippet)?.contains("hostname: web"),
        "the snippet is not on the node"
    );
    ensure!(
        consul.key("quickstart/web/vm_id") == Some(vm_id),
        "Consul lacks the VM's key"
    );

    heading("Plan again: nothing changes");
    tf.show(&["plan", "-detailed-exitcode"])?;

    heading(&format!("Import VM {EXISTING_ID}, which was already there"));
    let import = format!(
        "import {{\n  to = proxmox_virtual_environment_vm.existing\n  id = \"pve2/{EXISTING_ID}\"\n}}\n"
    );
    println!("{import}");
    tf.write("import.tf", import);
    cluster.clear_requests();
    tf.show(&[
        "plan",
        "-generate-config-out=existing.tf",
        "-out=import.tfplan",
    ])?;
    tf.show(&["apply", "import.tfplan"])?;
    tf.show(&["plan", "-detailed-exitcode"])?;
    ensure!(
        !cluster.requests().iter().any(|request| request.is_write()),
        "the import changed the cluster"
    );

    heading("Destroy it all");
    tf.show(&["destroy", "-auto-approve"])?;
    let guests = cluster.api("GET", "/cluster/resources?type=vm", Value::Null)?;
    ensure!(
        guests.as_array().map(Vec::len) == Some(1) && guests[0]["vmid"] == TEMPLATE_ID,
        "left over: {guests}"
    );
    ensure!(
        cluster.api("GET", "/pools", Value::Null)? == json!([]),
        "the pool is left over"
    );
    ensure!(!snippet.exists(), "the snippet is left over");
    ensure!(
        consul.key("quickstart/web/vm_id").is_none(),
        "the key is left over"
    );

    heading("Done: only the template is left. The configuration is in examples/quickstart.");
    Ok(())
}

/// What a cluster has before the quickstart: a cloud-init template, and a VM made by hand.
fn add_guests(cluster: &Sandbox) -> Result<()> {
    let template = json!({
        "vmid": TEMPLATE_ID, "name": "debian-cloud", "scsi0": "local-lvm:3", "ide2": "local-lvm:cloudinit",
        "net0": "virtio,bridge=vmbr0", "scsihw": "virtio-scsi-pci", "boot": "order=scsi0",
    });
    cluster.api("POST", "/nodes/pve1/qemu", template)?;
    cluster.api(
        "POST",
        &format!("/nodes/pve1/qemu/{TEMPLATE_ID}/template"),
        Value::Null,
    )?;
    let existing = json!({
        "vmid": EXISTING_ID, "name": "made-by-hand", "memory": "4096", "cores": 4, "ostype": "l26",
        "scsi0": "local-lvm:32", "net0": "virtio,bridge=vmbr0",
    });
    cluster.api("POST", "/nodes/pve2/qemu", existing)?;
    Ok(())
}

fn heading(text: &str) {
    let (bold, plain) = if std::io::stdout().is_terminal() {
        ("\x1b[1;36m", "\x1b[0m")
    } else {
        ("", "")
    };
    println!("\n{bold}==> {text}{plain}\n");
}
