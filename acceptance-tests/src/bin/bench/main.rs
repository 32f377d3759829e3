//! Runs the same HCL through the CLI against the sandbox, with this provider and with a peer.

mod chart;
mod measure;
mod works;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use measure::{Bench, LATENCY, Sample, WORKERS};

/// Prints wall time, requests and the plugin's peak memory, side by side.
#[derive(Parser)]
struct Arguments {
    /// The executable of bpg/proxmox.
    peer: PathBuf,
    /// Also plan 1,000 VMs, with this provider alone.
    #[arg(long)]
    large: bool,
    /// Run each work this often, and print the median.
    #[arg(long, default_value = "3")]
    rounds: NonZeroUsize,
    /// Run only the works whose name holds this text.
    #[arg(long, default_value = "")]
    only: String,
    /// Draw the times in this SVG file.
    #[arg(long)]
    chart: Option<PathBuf>,
}

struct Row {
    work: &'static str,
    peer: &'static str,
    ours: Sample,
    theirs: Sample,
}

type Work = fn(&Bench) -> Result<Sample>;

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let bpg = std::path::absolute(&arguments.peer)?;
    let mut rows = Vec::new();
    println!("| Work | This provider | Peer | Times faster |\n|---|---|---|---|");
    let mut compare = |work: &'static str, peer, round: &dyn Fn() -> Result<(Sample, Sample)>| {
        if work.contains(&arguments.only) {
            let (ours, theirs) = (0..arguments.rounds.get())
                .map(|_| round())
                .collect::<Result<_>>()?;
            let (ours, theirs) = (Sample::median(ours), Sample::median(theirs));
            println!(
                "| {work} | {ours} | {peer}: {theirs} | {:.2} |",
                theirs.time.div_duration_f64(ours.time)
            );
            rows.push(Row {
                work,
                peer,
                ours,
                theirs,
            });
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
