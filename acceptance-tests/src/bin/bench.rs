//! Runs the same HCL through the CLI against the sandbox, with this provider and with a peer.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use acceptance_tests::{Cli, Provider, Scenario, Sshd};
use anyhow::Result;
use clap::Parser;
use pve_sandbox::{Options, Sandbox};
use serde_json::json;

const LATENCY: Duration = Duration::from_millis(20);
/// A node's proxy has three workers.
const WORKERS: usize = 3;
const TASK: Duration = Duration::from_millis(300);
const APPLY: &[&str] = &["apply", "-auto-approve"];
const PLAN: &[&str] = &["plan", "-detailed-exitcode"];

/// Prints wall time, requests and the plugin's peak memory, side by side.
#[derive(Parser)]
struct Arguments {
    /// The executable of bpg/proxmox.
    peer: PathBuf,
    /// Also plan 1,000 VMs, with this provider alone.
    #[arg(long)]
    large: bool,
}

struct Sample {
    time: Duration,
    requests: usize,
    peak_kib: u64,
}

impl std::fmt::Display for Sample {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{:.2} s, {} requests, {} MiB",
            self.time.as_secs_f64(),
            self.requests,
            self.peak_kib >> 10
        )
    }
}

struct Bench {
    pve: Sandbox,
    tf: Scenario,
}

impl Bench {
    fn new(peer: Option<&Path>) -> Result<Self> {
        let pve = Sandbox::start(Options {
            workers: Some(WORKERS),
            schema: None,
            ..Options::default()
        })?;
        let tf = Scenario::on(Cli::available()).with_sandbox(&pve);
        // The CLI runs as it does for a user.
        tf.unset_env("TF_LOG").unset_env("GOGC");
        if let Some(peer) = peer {
            tf.use_peer(Provider::Proxmox, peer);
        }
        Ok(Self { pve, tf })
    }

    fn measure(&self, command: &[&str]) -> Sample {
        self.pve.set_latency(LATENCY);
        self.pve.clear_requests();
        let (started, mut peak_kib) = (Instant::now(), 0);
        let mut running = self.tf.spawn(command);
        while !running.has_ended() {
            peak_kib = peak_kib.max(plugin_peak_kib(std::process::id(), 0));
            std::thread::sleep(Duration::from_millis(10));
        }
        let time = started.elapsed();
        running.wait().succeeds();
        Sample {
            time,
            requests: self.pve.requests().len(),
            peak_kib,
        }
    }

    /// Makes stopped VMs in ten pools, and leaves them in the state.
    fn fleet(&self, count: usize) {
        self.tf.config(format!(
            r#"resource "proxmox_virtual_environment_pool" "it" {{
                 count   = 10
                 pool_id = "pool${{count.index}}"
               }}
               resource "proxmox_virtual_environment_vm" "it" {{
                 count     = {count}
                 node_name = "pve${{count.index % 3 + 1}}"
                 vm_id     = 1000 + count.index
                 pool_id   = proxmox_virtual_environment_pool.it[count.index % 10].id
                 started   = false
                 disk {{ interface = "scsi0" }}
                 network_device {{}}
               }}"#
        ));
        self.tf
            .run(&["apply", "-auto-approve", "-parallelism=50"])
            .succeeds();
    }
}

/// The highest peak of resident memory among the grandchildren, which are the CLI's plugins. Linux only.
fn plugin_peak_kib(pid: u32, depth: u32) -> u64 {
    let read = |path: PathBuf| std::fs::read_to_string(path).unwrap_or_default();
    let process = PathBuf::from(format!("/proc/{pid}"));
    if depth == 2 {
        let status = read(process.join("status"));
        // Between fork and exec, a plugin still has the CLI's name and memory.
        let is_plugin = status.starts_with("Name:\tterraform-provi");
        let peak = status.lines().find_map(|line| {
            line.strip_prefix("VmHWM:")?
                .trim()
                .strip_suffix(" kB")?
                .parse()
                .ok()
        });
        return peak.filter(|_| is_plugin).unwrap_or(0);
    }
    let threads = std::fs::read_dir(process.join("task"))
        .into_iter()
        .flatten()
        .flatten();
    let children: String = threads
        .map(|thread| read(thread.path().join("children")))
        .collect();
    children
        .split_whitespace()
        .filter_map(|child| Some(plugin_peak_kib(child.parse().ok()?, depth + 1)))
        .max()
        .unwrap_or(0)
}

fn plan(bench: &Bench) -> Result<Sample> {
    bench.fleet(100);
    Ok(bench.measure(PLAN))
}

fn clones(bench: &Bench) -> Result<Sample> {
    bench.pve.api(
        "POST",
        "/nodes/pve1/qemu",
        json!({"vmid": 9000, "scsi0": "local-lvm:8", "ide2": "local-lvm:cloudinit"}),
    )?;
    bench
        .pve
        .api("POST", "/nodes/pve1/qemu/9000/template", json!({}))?;
    bench.pve.set_task_duration(TASK);
    bench.tf.config(
        r#"resource "proxmox_virtual_environment_vm" "it" {
             count     = 30
             node_name = "pve1"
             vm_id     = 1000 + count.index
             clone { vm_id = 9000 }
             cpu { cores = 2 }
             network_device {}
           }"#,
    );
    Ok(bench.measure(APPLY))
}

fn snippets(bench: &Bench) -> Result<Sample> {
    let sshd = Sshd::start();
    // bpg asks `sudo` and `pvesm` what it may do.
    sshd.set_program("pvesm", "exit 0");
    bench.tf.config(
        sshd.provider_block(&["pve1"])
            + r#"
            resource "proxmox_virtual_environment_file" "it" {
              count        = 50
              node_name    = "pve1"
              datastore_id = "local"
              content_type = "snippets"
              source_raw {
                file_name = "${count.index}.yaml"
                data      = "n: ${count.index}"
              }
            }"#,
    );
    Ok(bench.measure(APPLY))
}

fn validate(bench: &Bench) -> Result<Sample> {
    bench
        .tf
        .config(r#"resource "proxmox_virtual_environment_vm" "it" { node_name = "pve1" }"#);
    let mut samples: Vec<Sample> = (0..9).map(|_| bench.measure(&["validate"])).collect();
    let peak_kib = samples
        .iter()
        .map(|sample| sample.peak_kib)
        .max()
        .unwrap_or(0);
    samples.sort_by_key(|sample| sample.time);
    Ok(Sample {
        peak_kib,
        ..samples.swap_remove(4)
    })
}

type Work = fn(&Bench) -> Result<Sample>;

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let peer = std::path::absolute(arguments.peer)?;
    println!("| Work | This provider | bpg/proxmox | Times faster |\n|---|---|---|---|");
    let works: [(&str, Work); 4] = [
        ("Plan with no changes, 100 VMs in 10 pools", plan),
        ("Clone, configure and start 30 VMs", clones),
        ("Upload 50 snippets", snippets),
        ("Validate one VM (median of 9)", validate),
    ];
    for (name, work) in works {
        let (ours, theirs) = (work(&Bench::new(None)?)?, work(&Bench::new(Some(&peer))?)?);
        println!(
            "| {name} | {ours} | {theirs} | {:.1} |",
            theirs.time.div_duration_f64(ours.time)
        );
    }
    if arguments.large {
        let bench = Bench::new(None)?;
        bench.fleet(1000);
        println!(
            "| Plan with no changes, 1,000 VMs | {} | | |",
            bench.measure(PLAN)
        );
        println!(
            "| The same with `-refresh=false` | {} | | |",
            bench.measure(&["plan", "-refresh=false"])
        );
    }
    Ok(())
}
