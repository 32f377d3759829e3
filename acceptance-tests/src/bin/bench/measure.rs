//! What a command costs, and one provider beside a sandbox.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use acceptance_tests::{Cli, Provider, Running, Scenario};
use anyhow::Result;
use pve_sandbox::{Options, Sandbox};

pub const LATENCY: Duration = Duration::from_millis(20);
/// A node's proxy has three workers.
pub const WORKERS: usize = 3;
const MEMORY_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub struct Sample {
    pub time: Duration,
    pub requests: usize,
    peak_kib: u64,
}

impl Sample {
    /// The run of median time, with the highest memory of all.
    pub fn median(mut samples: Vec<Self>) -> Self {
        let peak_kib = samples
            .iter()
            .map(|sample| sample.peak_kib)
            .max()
            .unwrap_or(0);
        samples.sort_by_key(|sample| sample.time);
        Self {
            peak_kib,
            ..samples[samples.len() / 2]
        }
    }
}

impl std::fmt::Display for Sample {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:.2} s", self.time.as_secs_f64())?;
        if self.requests > 0 {
            write!(f, ", {} requests", self.requests)?;
        }
        if self.peak_kib > 0 {
            write!(f, ", {:.1} MiB", self.peak_kib as f64 / 1024.0)?;
        }
        Ok(())
    }
}

pub struct Bench {
    pub pve: Sandbox,
    pub tf: Scenario,
}

impl Bench {
    pub fn new(peer: Option<&Path>) -> Result<Self> {
        let pve = Sandbox::start(Options {
            workers: Some(WORKERS),
            schema: None,
            ..Options::default()
        })?;
        let tf = as_for_a_user(peer).with_sandbox(&pve);
        Ok(Self { pve, tf })
    }

    pub fn measure(&self, command: &[&str]) -> Sample {
        self.time(|| self.tf.spawn(command))
    }

    pub fn time(&self, start: impl FnOnce() -> Running) -> Sample {
        self.pve.set_latency(LATENCY);
        self.pve.clear_requests();
        let sample = time(start);
        Sample {
            requests: self.pve.requests().len(),
            ..sample
        }
    }
}

pub fn as_for_a_user(peer: Option<&Path>) -> Scenario {
    let tf = Scenario::on(Cli::available());
    tf.unset_env("TF_LOG").unset_env("GOGC");
    if let Some(peer) = peer {
        tf.use_peer(Provider::Proxmox, peer);
    }
    tf
}

/// Of a command that must succeed. It counts no requests.
pub fn time(start: impl FnOnce() -> Running) -> Sample {
    let (started, mut peak_kib) = (Instant::now(), 0);
    let mut running = start();
    let mut looked = started;
    while !running.has_ended() {
        if looked.elapsed() >= MEMORY_INTERVAL {
            peak_kib = peak_kib.max(plugin_peak_kib(std::process::id(), 0));
            looked = Instant::now();
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    let time = started.elapsed();
    running.wait().succeeds();
    Sample {
        time,
        requests: 0,
        peak_kib,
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
