//! One test for every declared object: in process for each type, and through a real CLI for the
//! first of each family. A new type needs an entry in `samples.json`, and nothing else.

mod discovery;
mod hazards;
mod node;
mod particular;
mod pools;
mod sample;
mod secrets;
mod steps;
mod workspace;

use std::collections::BTreeSet;
use std::thread;

use sample::Sample;
use workspace::{InProcess, ThroughCli, Workspace};

/// Each on a thread of its own name, which also picks its CLI.
fn check_each<W: Workspace>(
    samples: Vec<Sample>,
    at_once: usize,
    check: fn(&Sample, &pve_sandbox::Sandbox, &mut W),
) {
    let mut failed = Vec::new();
    for samples in samples.chunks(at_once) {
        thread::scope(|scope| {
            let runs = Vec::from_iter(samples.iter().map(|sample| {
                let run = thread::Builder::new().name(sample.name.clone());
                run.spawn_scoped(scope, move || {
                    let pve = sample.cluster();
                    check(sample, &pve, &mut W::new(&sample.name, &pve));
                })
            }));
            for (sample, run) in samples.iter().zip(runs) {
                if run.unwrap().join().is_err() {
                    failed.push(sample.name.clone());
                }
            }
        });
    }
    assert_eq!(failed, [""; 0]);
}

#[test]
fn every_object_conforms_in_process() {
    // Most of the time goes to waiting for locks.
    check_each::<InProcess>(sample::all(), 20, |sample, pve, ours| {
        steps::life_cycle(sample, pve, ours);
        steps::details(sample, pve, ours);
    });
}

#[test]
fn one_of_each_family_conforms_through_a_real_cli() {
    let mut families = BTreeSet::new();
    let mut samples = sample::all();
    samples.retain(|sample| families.insert(sample.family.clone()));
    check_each::<ThroughCli>(samples, 3, steps::life_cycle);
}

#[test]
fn every_sample_sets_every_attribute() {
    for sample in sample::all() {
        let second = sample.second();
        let unset = sample.attributes().into_iter().filter(|attribute| {
            (attribute.required || (attribute.optional && attribute.name != "id"))
                && second.get(attribute.name).is_none()
        });
        let unset = BTreeSet::from_iter(unset.map(|attribute| attribute.name.to_owned()));
        assert_eq!(unset, sample.tested_apart, "{}", sample.name);
    }
}
