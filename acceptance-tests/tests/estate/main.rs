//! Seeded sequences of edits and operators' changes over estates whose guests depend on each other. After each
//! step the plan has refused with good reason, or the apply has done no harm and the next plan is empty.
//!
//! `ESTATE_SEEDS=17` runs one sequence and `ESTATE_SEEDS=0..2000` a range. `ESTATE_STEPS` makes them longer.

mod config;
mod direct;
mod edits;
mod estates;
mod lasting;
mod operator;
mod oracle;
mod refusals;
mod sequence;
mod tally;
mod world;

use std::io::Write;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use acceptance_tests::{announce, sandbox};
use pve_sandbox::{Options, Sandbox};

use sequence::{Bench, Sequence};
use tally::Tally;

const SAMPLE: Range<u64> = 0..18;
const STEPS: u32 = 2;

fn seeds(sample: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("ESTATE_SEEDS") else {
        announce(&format!(
            "all seeds but {sample:?}; `make faults` runs 2,000"
        ));
        return sample;
    };
    let number = |text: &str| text.parse().expect("ESTATE_SEEDS is N or FIRST..END");
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

/// Past the test runner's capture, so that a passing run reports too, and a long one as it goes.
fn report(text: &str) {
    let _ = writeln!(std::io::stderr(), "{text}");
}

fn bench() -> Bench {
    let unchecked = Options {
        schema: None,
        ..Options::default()
    };
    Bench {
        pve: sandbox(),
        copy: Sandbox::start(unchecked).unwrap(),
    }
}

fn passes(seed: u64, steps: u32, bench: &Bench, tally: &Mutex<Tally>) -> bool {
    let mut sequence = Sequence::new(seed, bench, tally);
    let verdict = catch_unwind(AssertUnwindSafe(|| sequence.run(steps)));
    tally.lock().unwrap().sequences += 1;
    let faults = match verdict {
        Ok(Ok(())) => return true,
        Ok(Err(faults)) => faults,
        Err(panic) => vec![panic.downcast_ref().cloned().unwrap_or("a panic".into())],
    };
    report(&format!(
        "FAILED: ESTATE_SEEDS={seed} ESTATE_STEPS={steps} make test ARGS='--test estate'\n  {}\n! {}\n",
        sequence.story.join("\n  "),
        faults.join("\n! ")
    ));
    false
}

#[test]
fn each_step_is_refused_with_reason_or_settles_without_harm() {
    let steps = std::env::var("ESTATE_STEPS").map_or(STEPS, |steps| steps.parse().unwrap());
    let seeds = seeds(SAMPLE);
    // A step waits for the HA manager and for borrowers, so there are more workers than cores.
    let cores = std::thread::available_parallelism().unwrap().get();
    let workers = seeds.clone().take(cores * 3).count();
    let (queue, failed) = (Mutex::new(seeds), Mutex::new(Vec::new()));
    let tally = Mutex::new(Tally::default());
    let work = || {
        let bench = bench();
        let next = || queue.lock().unwrap().next();
        while let Some(seed) = next() {
            if !passes(seed, steps, &bench, &tally) {
                failed.lock().unwrap().push(seed);
            }
        }
    };
    std::thread::scope(|scope| (0..workers).for_each(|_| drop(scope.spawn(work))));
    let (tally, mut failed) = (tally.into_inner().unwrap(), failed.into_inner().unwrap());
    report(&tally.to_string());
    failed.sort_unstable();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    assert_eq!(tally.faults(), [""; 0]);
}

#[test]
fn a_lasting_disk_is_never_lost_or_written_by_two() {
    const STEPS: u32 = 3;
    let seeds = seeds(0..4);
    let steps = seeds.clone().count() as u32 * STEPS;
    let (queue, refused, failed) = (Mutex::new(seeds), Mutex::new(0), Mutex::new(Vec::new()));
    let work = || {
        let next = || queue.lock().unwrap().next();
        while let Some(seed) = next() {
            match catch_unwind(|| lasting::run(seed, STEPS, &bench())) {
                Ok(count) => *refused.lock().unwrap() += count,
                Err(_) => failed.lock().unwrap().push(seed),
            }
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(work))));
    let refused = refused.into_inner().unwrap();
    report(&format!(
        "With a lasting disk, {refused} of at most {steps} steps were refused or stopped."
    ));
    assert_eq!(failed.into_inner().unwrap(), [0; 0], "these seeds failed");
    assert!(steps < 12 || refused * 2 <= steps);
}
