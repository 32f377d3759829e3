//! `make test-cluster`: the provider's main job on a real cluster, to find where the sandbox is wrong.
//!
//! It is a program rather than a test, so that no `cargo test` can reach a real cluster. It writes
//! only to VMs that it creates, with ids from the given range, in the given pool. It makes a pool or
//! a snippet only when asked to.

mod job;

use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use acceptance_tests::{Cli, ProxmoxApi, Scenario, set_patience, survive_ctrl_c};
use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use job::Job;
use serde_json::{Value, json};

const MOST_CLONES: usize = 20;

/// Logs in with PROXMOX_VE_ENDPOINT, PROXMOX_VE_INSECURE or PROXMOX_VE_CA_CERTIFICATE, and
/// PROXMOX_VE_API_TOKEN or PROXMOX_VE_USERNAME and PROXMOX_VE_PASSWORD.
#[derive(Parser)]
struct Arguments {
    /// A pool that exists
    #[arg(long)]
    pool: String,
    /// FIRST-LAST; its lowest free ids go to a template and up to 20 clones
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
    /// Also makes this pool, which must not exist, and puts the clones in it
    #[arg(long)]
    new_pool: Option<String>,
    /// Also uploads a snippet to this storage, with the login in PROXMOX_VE_SSH_*
    #[arg(long)]
    snippets: Option<String>,
    /// Where the node's SSH server is; by default, where the cluster says
    #[arg(long, requires = "snippets")]
    ssh_address: Option<String>,
    #[arg(long, requires = "ssh_address", default_value_t = 22)]
    ssh_port: u16,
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

    let has_pool = |id: &str| items(&api.get("/pools")).any(|pool| pool["poolid"] == id);
    ensure!(
        has_pool(&arguments.pool),
        "there is no pool {}, or it is hidden without Pool.Audit",
        arguments.pool
    );
    let new_pool = arguments.new_pool.as_deref();
    ensure!(!new_pool.is_some_and(has_pool), "NEW_POOL exists already");
    let node = match &arguments.node {
        Some(node) => node.clone(),
        None => first_online_node(&api)?,
    };
    // Unlike a list of guests, `nextid` also knows those that this login may not see.
    let is_free = |id: &u32| api.accepts(&format!("/cluster/nextid?vmid={id}"));
    let free = arguments.vmids.clone().take(1000).filter(is_free);
    let ids = Vec::from_iter(free.take(1 + MOST_CLONES));
    let Some((first, clones)) = ids.split_first().filter(|_| ids.len() > 1) else {
        bail!("VMIDS has fewer than two free ids")
    };
    println!(
        "Using VMs {ids:?} on {node}, in pool {}, with {}.",
        arguments.pool,
        tf.cli().name()
    );
    configure(&tf, &arguments, &node, *first, clones);
    let job = Job {
        tf: &tf,
        api: &api,
        node: &node,
        first: *first,
        clones,
        pool: new_pool.unwrap_or(&arguments.pool),
        makes_pool: new_pool.is_some(),
        uploads_snippet: arguments.snippets.is_some(),
    };

    // Twenty copies on a slow storage outlast what a scenario may take.
    set_patience(Duration::from_secs(3600));
    survive_ctrl_c();
    let outcome = catch_unwind(AssertUnwindSafe(|| job.run()));
    println!("Destroy.");
    let destroyed = catch_unwind(AssertUnwindSafe(|| tf.destroy()));
    let left = Vec::from_iter(ids.iter().filter(|id| !is_free(id)));
    ensure!(
        left.is_empty(),
        "these VMs are left, and need removing by hand: {left:?}"
    );
    ensure!(
        !new_pool.is_some_and(has_pool),
        "NEW_POOL is left, and needs removing by hand"
    );
    ensure!(
        outcome.is_ok() && destroyed.is_ok(),
        "a step failed; please report the output above, with `pveversion`"
    );
    println!("Every step passed.");
    Ok(())
}

fn configure(tf: &Scenario, arguments: &Arguments, node: &str, first: u32, clones: &[u32]) {
    tf.var("node", node)
        .var("pool", &arguments.pool)
        .var("datastore", &arguments.datastore)
        .var("bridge", &arguments.bridge)
        .var("first_id", first.to_string())
        .var("clone_ids", json!(clones).to_string());
    if let Some(pool) = &arguments.new_pool {
        tf.var("new_pool", pool);
    }
    let Some(storage) = &arguments.snippets else {
        return;
    };
    tf.var("snippets", storage);
    for (name, value) in std::env::vars() {
        if name.starts_with("PROXMOX_VE_SSH_") || name == "SSH_AUTH_SOCK" {
            tf.env(&name, value);
        }
    }
    if let Some(address) = &arguments.ssh_address {
        let node = json!({"name": node, "address": address, "port": arguments.ssh_port});
        let block = json!({"provider": {"proxmox": {"ssh": {"node": node}}}});
        tf.write("provider.tf.json", block.to_string());
    }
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
    let mut http = reqwest::blocking::Client::builder()
        .no_proxy()
        .tls_danger_accept_invalid_certs(insecure);
    if let Some(authority) = std::env::var("PROXMOX_VE_CA_CERTIFICATE")
        .ok()
        .filter(|it| !insecure && !it.is_empty())
    {
        // The CLI runs in another folder, so it gets the text.
        let pem = match authority.contains("-----BEGIN") {
            true => authority,
            false => {
                std::fs::read_to_string(authority).context("reading PROXMOX_VE_CA_CERTIFICATE")?
            }
        };
        http = http.tls_certs_only(reqwest::Certificate::from_pem_bundle(pem.as_bytes())?);
        tf.env("PROXMOX_VE_CA_CERTIFICATE", pem);
    }
    let http = http.build()?;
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
