//! Runs a sandbox until it is interrupted or terminated.

use clap::Parser;
use pve_sandbox::{Options, Sandbox, Version};
use serde_json::{Map, json};
use std::{path::PathBuf, time::Duration};
use tokio::signal::unix::{SignalKind, signal};

/// A simulated Proxmox VE cluster on loopback. Prints one line of JSON with its endpoints and credentials.
#[derive(Parser)]
struct Arguments {
    /// How many nodes: pve1, pve2 and so on
    #[arg(long, default_value_t = 3)]
    nodes: usize,
    /// The major release to behave like
    #[arg(long, default_value_t = 9, value_parser = clap::value_parser!(u8).range(8..=9))]
    release: u8,
    /// An API schema that every request must satisfy [default: $PVE_API_SCHEMA]
    #[arg(long)]
    schema: Option<PathBuf>,
    /// Where the directory storages live [default: a temporary directory]
    #[arg(long)]
    directory: Option<PathBuf>,
    /// How long each request takes
    #[arg(long, default_value_t = 0)]
    latency_ms: u64,
    /// How long each task takes
    #[arg(long, default_value_t = 5)]
    task_ms: u64,
    /// How many requests a node serves at once; a real one serves 3 [default: no limit]
    #[arg(long)]
    workers: Option<usize>,
    /// Delay every 401 by three seconds, as Proxmox does
    #[arg(long)]
    delay_unauthorized: bool,
    /// On exit, list the requests on standard error
    #[arg(long)]
    print_requests: bool,
}

fn main() -> anyhow::Result<()> {
    let arguments = Arguments::parse();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let listen = |kind| runtime.block_on(async { signal(kind) });
    let (mut interrupt, mut terminate) = (
        listen(SignalKind::interrupt())?,
        listen(SignalKind::terminate())?,
    );

    let defaults = Options::default();
    let sandbox = Sandbox::start(Options {
        nodes: arguments.nodes,
        version: if arguments.release == 8 {
            Version::Pve8
        } else {
            Version::Pve9
        },
        schema: arguments.schema.or(defaults.schema),
        directory: arguments.directory,
        latency: Duration::from_millis(arguments.latency_ms),
        task_duration: Duration::from_millis(arguments.task_ms),
        workers: arguments.workers,
        delay_unauthorized: arguments.delay_unauthorized,
        ..defaults
    })?;
    let endpoints: Map<_, _> = sandbox
        .nodes()
        .into_iter()
        .map(|node| (node.clone(), sandbox.endpoint_of(&node).into()))
        .collect();
    let details = json!({
        "endpoint": sandbox.endpoint(),
        "endpoints": endpoints,
        "token": sandbox.token(),
        "username": "root@pam",
        "password": sandbox.root_password(),
        "fingerprint": sandbox.fingerprint(),
        "ca_pem": sandbox.ca_pem(),
        "storage_paths": {"local": sandbox.storage_path("local"), "shared": sandbox.storage_path("shared")},
    });
    println!("{details}");

    runtime.block_on(async {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    });
    for request in sandbox
        .requests()
        .iter()
        .filter(|_| arguments.print_requests)
    {
        let outcome = request
            .error
            .as_deref()
            .unwrap_or(if request.status.is_some() {
                "OK"
            } else {
                "no answer"
            });
        eprintln!(
            "{} {} {:?}: {outcome:?}",
            request.method, request.path, request.params
        );
    }
    Ok(())
}
