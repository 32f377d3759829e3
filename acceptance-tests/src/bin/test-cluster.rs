//! `make test-cluster`: a VM's life cycle on a real cluster, to find where the sandbox is wrong.
//!
//! It is a program rather than a test, so that no `cargo test` can reach a real cluster. It writes
//! only to VMs that it creates, with ids from the given range, in the given pool.

use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, catch_unwind};

use acceptance_tests::{Action, Cli, ProxmoxApi, Scenario, survive_ctrl_c};
use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use serde_json::Value;

const VM: &str = "proxmox_virtual_environment_vm.first";
const CLONE: &str = "proxmox_virtual_environment_vm.clone";

/// Logs in with PROXMOX_VE_ENDPOINT, PROXMOX_VE_INSECURE, and PROXMOX_VE_API_TOKEN or
/// PROXMOX_VE_USERNAME and PROXMOX_VE_PASSWORD.
#[derive(Parser)]
struct Arguments {
    /// A pool that exists
    #[arg(long)]
    pool: String,
    /// FIRST-LAST; the two lowest free ids in it are used
    #[arg(long, value_parser = id_range)]
    vmids: RangeInclusive<u32>,
    /// By default, the first that is online
    #[arg(long)]
    node: Option<String>,
    #[arg(long, default_value = "local-lvm")]
    datastore: String,
    /// The VMs' links stay down
    #[arg(long, default_value = "vmbr0")]
    bridge: String,
}

fn id_range(text: &str) -> Result<RangeInclusive<u32>> {
    let (first, last) = text
        .split_once('-')
        .context("expected FIRST-LAST, as in 9000-9009")?;
    let range = first.trim().parse()?..=last.trim().parse()?;
    ensure!(
        *range.start() >= 100 && range.start() < range.end(),
        "expected two ids or more, from 100 up"
    );
    Ok(range)
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let tf = Scenario::on(Cli::available());
    let api = log_in(&tf)?;

    let pools = api.get("/pools");
    ensure!(
        items(&pools).any(|pool| pool["poolid"] == *arguments.pool),
        "there is no pool {}, or it is hidden without Pool.Audit",
        arguments.pool
    );
    let node = match arguments.node {
        Some(node) => node,
        None => first_online_node(&api)?,
    };
    // Unlike a list of guests, `nextid` also knows those that this login may not see.
    let mut free = arguments
        .vmids
        .take(1000)
        .filter(|id| api.accepts(&format!("/cluster/nextid?vmid={id}")));
    let (Some(first), Some(clone)) = (free.next(), free.next()) else {
        bail!("VMIDS has fewer than two free ids")
    };
    println!(
        "Using VMs {first} and {clone} on {node}, in pool {}, with {}.",
        arguments.pool,
        tf.cli().name()
    );

    tf.write(
        "variables.tf",
        [
            "node",
            "pool",
            "datastore",
            "bridge",
            "first_id",
            "clone_id",
        ]
        .map(|name| format!("variable {name:?} {{}}\n"))
        .concat(),
    );
    tf.var("node", &node)
        .var("pool", &arguments.pool)
        .var("datastore", &arguments.datastore);
    tf.var("bridge", &arguments.bridge)
        .var("first_id", first.to_string())
        .var("clone_id", clone.to_string());

    survive_ctrl_c();
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        life_cycle(&tf, &api, &node, first, clone)
    }));
    println!("Destroy.");
    let destroyed = catch_unwind(AssertUnwindSafe(|| tf.destroy()));
    let left: Vec<_> = [first, clone]
        .into_iter()
        .filter(|id| !api.accepts(&format!("/cluster/nextid?vmid={id}")))
        .collect();
    ensure!(
        left.is_empty(),
        "these VMs are left, and need removing by hand: {left:?}"
    );
    ensure!(
        outcome.is_ok() && destroyed.is_ok(),
        "a step failed; please report the output above, with `pveversion`"
    );
    println!("Every step passed.");
    Ok(())
}

/// Hands the caller's login, and no other setting, to the scenario.
fn log_in(tf: &Scenario) -> Result<ProxmoxApi> {
    let [endpoint, insecure, token, username, password] =
        ["ENDPOINT", "INSECURE", "API_TOKEN", "USERNAME", "PASSWORD"].map(|name| {
            let name = format!("PROXMOX_VE_{name}");
            std::env::var(&name)
                .ok()
                .filter(|value| !value.is_empty())
                .inspect(|value| _ = tf.env(&name, value))
        });
    let endpoint = endpoint.context("set PROXMOX_VE_ENDPOINT")?;
    let insecure =
        insecure.is_some_and(|value| ["1", "t", "true"].contains(&value.to_lowercase().as_str()));
    let http = reqwest::blocking::Client::builder()
        .no_proxy()
        .tls_danger_accept_invalid_certs(insecure)
        .build()?;
    match (token, username, password) {
        (Some(token), ..) => Ok(ProxmoxApi::with_token(http, &endpoint, &token)),
        (None, Some(username), Some(password)) => Ok(ProxmoxApi::with_password(
            http, &endpoint, &username, &password,
        )),
        _ => bail!("set PROXMOX_VE_API_TOKEN, or PROXMOX_VE_USERNAME and PROXMOX_VE_PASSWORD"),
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn first_online_node(api: &ProxmoxApi) -> Result<String> {
    let nodes = api.get("/nodes");
    let online = items(&nodes)
        .filter(|node| node["status"] == "online")
        .filter_map(|node| node["node"].as_str());
    Ok(online.min().context("no node is online")?.to_owned())
}

const FIRST_VM: &str = r#"
resource "proxmox_virtual_environment_vm" "first" {
  vm_id       = var.first_id
  node_name   = var.node
  pool_id     = var.pool
  name        = "provider-test"
  description = "Made by make test-cluster: é, 100% & more\nSafe to remove."
  tags        = ["test", "provider"]
  started     = false
  on_boot     = false

  cpu { cores = 2 }
  memory { dedicated = 128 }
  disk {
    datastore_id = var.datastore
    interface    = "scsi0"
    size         = 1
  }
  network_device {
    bridge       = var.bridge
    disconnected = true
  }
  initialization {
    datastore_id = var.datastore
    ip_config {
      ipv4 { address = "192.0.2.10/24" }
    }
  }
}
"#;

// It has no system to answer a shutdown, hence `stop_on_destroy`.
const CLONED_VM: &str = r#"
resource "proxmox_virtual_environment_vm" "clone" {
  vm_id           = var.clone_id
  node_name       = var.node
  pool_id         = var.pool
  name            = "provider-test-clone"
  on_boot         = false
  stop_on_destroy = true

  clone { vm_id = proxmox_virtual_environment_vm.first.vm_id }
}
"#;

fn life_cycle(tf: &Scenario, api: &ProxmoxApi, node: &str, first: u32, clone: u32) {
    let setting =
        |id: u32, key: &str| api.get(&format!("/nodes/{node}/qemu/{id}/config"))[key].to_string();

    println!("Create a VM.");
    tf.config(FIRST_VM).apply();
    assert!(setting(first, "scsi0").contains("size=1G"));
    assert!(setting(first, "description").contains("é, 100% & more"));
    let network = setting(first, "net0");

    println!("Rename it, and grow its memory and its disk in place.");
    tf.edit("\"provider-test\"", "\"provider-test-2\"")
        .edit("128", "256")
        .edit("size         = 1", "size = 2");
    tf.apply().does(&[(VM, Action::Update)]);
    assert!(setting(first, "scsi0").contains("size=2G"));
    assert!(setting(first, "memory").contains("256"));
    assert_eq!(setting(first, "net0"), network);

    println!("Forget it, and import it.");
    tf.run(&["state", "rm", VM]).succeeds();
    tf.import(VM, &format!("{node}/{first}"));
    tf.assert_settled();

    println!("Clone it, and start the clone.");
    tf.config(tf.read("main.tf") + CLONED_VM)
        .apply()
        .does(&[(CLONE, Action::Create)]);
    assert!(setting(clone, "scsi0").contains(&format!("vm-{clone}-disk")));
    assert_eq!(
        api.get(&format!("/nodes/{node}/qemu/{clone}/status/current"))["status"],
        "running"
    );
}
