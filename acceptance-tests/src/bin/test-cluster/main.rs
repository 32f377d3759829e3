//! `make test-cluster`: the provider's main job on a real cluster, to find where the sandbox is wrong.
//!
//! It is a program rather than a test, so that no `cargo test` can reach a real cluster. It writes
//! only to VMs that it creates, with ids from the given range, in the given pool. It makes a pool or
//! a snippet only when asked to.

mod job;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use acceptance_tests::{Cli, Confines, RealCluster, Scenario, set_patience, survive_ctrl_c};
use anyhow::{Result, bail, ensure};
use clap::Parser;
use job::Job;
use serde_json::json;

const MOST_CLONES: usize = 20;

/// Logs in with PROXMOX_VE_ENDPOINT, PROXMOX_VE_INSECURE or PROXMOX_VE_CA_CERTIFICATE, and
/// PROXMOX_VE_API_TOKEN or PROXMOX_VE_USERNAME and PROXMOX_VE_PASSWORD.
#[derive(Parser)]
#[command(mut_group("Confines", |it| it.required(true)))]
struct Arguments {
    #[command(flatten)]
    confines: Confines,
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

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let tf = Scenario::on(Cli::available());
    let cluster = RealCluster::connect(arguments.confines.clone())?;
    cluster.lend_to(&tf);
    let (node, pool) = (&cluster.node, &arguments.confines.pool);

    let has_pool = |id| cluster.has_pool(id);
    let new_pool = arguments.new_pool.as_deref();
    ensure!(!new_pool.is_some_and(has_pool), "NEW_POOL exists already");
    let ids = cluster.free_ids(1 + MOST_CLONES);
    let Some((first, clones)) = ids.split_first().filter(|_| ids.len() > 1) else {
        bail!("VMIDS has fewer than two free ids")
    };
    println!(
        "Using VMs {ids:?} on {node}, in pool {pool}, with {}.",
        tf.cli().name()
    );
    configure(&tf, &arguments, node, *first, clones);
    let job = Job {
        tf: &tf,
        api: &cluster.api,
        node,
        first: *first,
        clones,
        pool: new_pool.unwrap_or(pool),
        makes_pool: new_pool.is_some(),
        uploads_snippet: arguments.snippets.is_some(),
    };

    // Twenty copies on a slow storage outlast what a scenario may take.
    set_patience(Duration::from_secs(3600));
    survive_ctrl_c();
    let outcome = catch_unwind(AssertUnwindSafe(|| job.run()));
    println!("Destroy.");
    let destroyed = catch_unwind(AssertUnwindSafe(|| tf.destroy()));
    cluster.ensure_freed(&ids)?;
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
    tf.var("first_id", first.to_string())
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
