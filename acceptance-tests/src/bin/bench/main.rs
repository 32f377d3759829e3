//! Runs the same HCL through the CLI against the sandbox or a real cluster, with this provider and with a peer.

mod chart;
mod measure;
mod real;
mod works;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use acceptance_tests::{Confines, RealCluster, set_patience, survive_ctrl_c};
use anyhow::{Context, Result};
use clap::Parser;
use measure::{Bench, LATENCY, Sample, WORKERS};

/// Prints wall time, requests and the plugin's peak memory, side by side.
///
/// With --pool and --vmids it runs on the real cluster that PROXMOX_VE_* names.
#[derive(Parser)]
struct Arguments {
    /// The executable of bpg/proxmox.
    peer: PathBuf,
    /// Also plan 1,000 VMs, with this provider alone.
    #[arg(long, conflicts_with = "pool")]
    large: bool,
    /// Run each work this often, and print the median.
    #[arg(long, default_value = "3")]
    rounds: NonZeroUsize,
    /// Run only the works whose name holds this text.
    #[arg(long, default_value = "", conflicts_with = "pool")]
    only: String,
    /// Draw the times in this SVG file.
    #[arg(long, conflicts_with = "pool")]
    chart: Option<PathBuf>,
    #[command(flatten)]
    confines: Option<Confines>,
}

struct Row {
    work: &'static str,
    peer: &'static str,
    ours: Sample,
    theirs: Sample,
}

impl Row {
    /// Prints the medians of the rounds.
    fn of(work: &'static str, peer: &'static str, rounds: (Vec<Sample>, Vec<Sample>)) -> Self {
        let (ours, theirs) = (Sample::median(rounds.0), Sample::median(rounds.1));
        let ratio = theirs.time.div_duration_f64(ours.time);
        println!("| {work} | {ours} | {peer}: {theirs} | {ratio:.2} |");
        Self {
            work,
            peer,
            ours,
            theirs,
        }
    }
}

type Work = fn(&Bench) -> Result<Sample>;

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let bpg = std::path::absolute(&arguments.peer)?;
    let mut rows = Vec::new();
    println!("| Work | This provider | Peer | Times faster |\n|---|---|---|---|");
    if let Some(confines) = arguments.confines {
        return on_cluster(
            &RealCluster::connect(confines)?,
            &bpg,
            arguments.rounds.get(),
        );
    }
    let mut compare = |work: &'static str, peer, round: &dyn Fn() -> Result<(Sample, Sample)>| {
        if work.contains(&arguments.only) {
            let rounds = (0..arguments.rounds.get()).map(|_| round());
            rows.push(Row::of(work, peer, rounds.collect::<Result<_>>()?));
        }
        anyhow::Ok(())
    };
    let works: [(&str, Work); 4] = [
        ("Plan with no changes, 100 VMs in 10 pools", works::plan),
        ("Clone, configure and start 30 VMs", works::clones),
        ("Upload 50 snippets", works::snippets),
        ("Validate one VM", works::validate),
    ];
    for (name, work) in works {
        compare(name, "bpg", &|| {
            let ours = work(&Bench::new(None)?)?;
            Ok((ours, work(&Bench::new(Some(&bpg))?)?))
        })?;
    }
    compare("Upload 1 GiB over SFTP", "sftp", &|| {
        works::large_upload(&Bench::new(None)?)
    })?;
    if let Some(path) = &arguments.chart {
        std::fs::write(path, chart::svg(&rows))?;
    }
    if arguments.large {
        growth(arguments.rounds.get())?;
    }
    Ok(())
}

fn on_cluster(cluster: &RealCluster, bpg: &Path, rounds: usize) -> Result<()> {
    set_patience(Duration::from_secs(3600));
    survive_ctrl_c();
    let mut done = Vec::new();
    // The peer fails now and then, which does not spoil the rounds before.
    let outcome = (0..rounds).try_for_each(|_| {
        done.push((
            real::round(cluster, None)?,
            real::round(cluster, Some(bpg))?,
        ));
        anyhow::Ok(())
    });
    if done.is_empty() {
        return outcome;
    }
    for (index, work) in real::WORKS.into_iter().enumerate() {
        let samples = done
            .iter()
            .map(|(ours, theirs)| (ours[index], theirs[index]));
        Row::of(work, "bpg", samples.collect());
    }
    outcome.with_context(|| format!("the figures are of {} of {rounds} rounds", done.len()))
}

/// How a plan grows with the number of VMs, beside the least that it could take.
fn growth(rounds: usize) -> Result<()> {
    println!(
        "\n| VMs | Plan | `-refresh=false` | Requests alone | Plan ÷ their sum |\n|---|---|---|---|---|"
    );
    for count in [100, 1000] {
        let bench = Bench::new(None)?;
        works::fleet(&bench, count);
        let plan = works::repeated(&bench, works::PLAN, rounds);
        let offline = works::repeated(&bench, &["plan", "-refresh=false"], rounds);
        let requests = LATENCY.mul_f64(plan.requests as f64 / WORKERS as f64);
        let ratio = plan.time.div_duration_f64(offline.time + requests);
        println!(
            "| {count} | {plan} | {offline} | {:.2} s | {ratio:.2} |",
            requests.as_secs_f64()
        );
    }
    Ok(())
}
