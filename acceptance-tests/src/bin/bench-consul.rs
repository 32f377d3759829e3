//! Times 1,000 keys with this provider and with hashicorp/consul, side by side, through a relay that
//! adds 5 ms to each request.
//!
//! Usage: `bench-consul PATH_TO_THE_PEERS_EXECUTABLE [ROUNDS]`

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use acceptance_tests::{Cli, Consul, Provider, Relay, Scenario};
use anyhow::{Context, Result, ensure};

const KEYS: usize = 1000;
const DELAY: Duration = Duration::from_millis(5);
const STEPS: [&[&str]; 3] = [
    &["apply", "-auto-approve"],
    &["plan", "-detailed-exitcode"],
    &["destroy", "-auto-approve"],
];

const KEY_BLOCKS: &str = r#"resource "consul_keys" "all" {
  dynamic "key" {
    for_each = range(var.keys)
    content {
      path   = "bench/key-${key.value}"
      value  = "value-${key.value}"
      delete = true
    }
  }
}"#;

const KEY_PREFIX: &str = r#"resource "consul_key_prefix" "all" {
  path_prefix = "bench/"
  subkeys     = { for n in range(var.keys) : "key-${n}" => "value-${n}" }
}"#;

/// The time and the number of requests of one step.
type Sample = (Duration, usize);

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let peer = PathBuf::from(
        arguments
            .next()
            .context("usage: bench-consul PATH_TO_THE_PEERS_EXECUTABLE [ROUNDS]")?,
    );
    let peer = peer
        .canonicalize()
        .with_context(|| format!("cannot find {}", peer.display()))?;
    let rounds: usize = arguments
        .next()
        .map_or(Ok(3), |text| text.parse())
        .context("ROUNDS is a number")?;
    ensure!(rounds > 0, "ROUNDS is at least 1");

    let consul = Consul::start();
    println!(
        "{KEYS} keys, {DELAY:?} added to each request, {}, median of {rounds}\n",
        Cli::available().name()
    );
    println!(
        "| Resource | Step | This provider | hashicorp/consul | Ratio |\n|---|---|---|---|---|"
    );
    for (name, config) in [
        ("consul_keys", KEY_BLOCKS),
        ("consul_key_prefix", KEY_PREFIX),
    ] {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..rounds {
            ours.push(round(&consul, config, None)?);
            theirs.push(round(&consul, config, Some(&peer))?);
        }
        for (index, step) in STEPS.iter().enumerate() {
            let [ours, theirs] = [&ours, &theirs]
                .map(|rounds| median(rounds.iter().map(|round| round[index]).collect()));
            let cell = |(time, requests): Sample| {
                format!("{:.2} s, {requests} requests", time.as_secs_f64())
            };
            let ratio = theirs.0.div_duration_f64(ours.0);
            println!(
                "| `{name}` | {} | {} | {} | {ratio:.1} |",
                step[0],
                cell(ours),
                cell(theirs)
            );
        }
    }
    Ok(())
}

fn round(consul: &Consul, config: &str, peer: Option<&Path>) -> Result<Vec<Sample>> {
    let relay = Relay::start(consul.address(), DELAY);
    let tf = Scenario::on(Cli::available()).with_consul(consul);
    // The CLI runs as it does for a user.
    tf.env("CONSUL_HTTP_ADDR", relay.address())
        .unset_env("TF_LOG")
        .unset_env("GOGC");
    if let Some(peer) = peer {
        tf.use_peer(Provider::Consul, peer);
    }
    tf.config(format!(
        "variable \"keys\" {{ default = {KEYS} }}\n{config}"
    ));
    let mut samples = Vec::new();
    for step in STEPS {
        let start = Instant::now();
        let run = tf.spawn(step).wait();
        samples.push((start.elapsed(), relay.take_requests().len()));
        run.succeeds();
        let (_, listing) = consul.request(reqwest::Method::GET, "kv/bench/?keys", "");
        let expected = if step[0] == "destroy" { 0 } else { KEYS };
        ensure!(
            listing.matches("bench/").count() == expected,
            "{} did not leave {expected} keys",
            step[0]
        );
    }
    Ok(samples)
}

fn median(mut samples: Vec<Sample>) -> Sample {
    samples.sort();
    samples[samples.len() / 2]
}
