//! Replays exchanges that were recorded from Proxmox's own daemons, and compares the sandbox's answers with theirs.
//!
//! `PVE_RECORDINGS` names the folder. The sandbox's README gives the format and the rules.

mod caller;
mod compare;
mod known;
mod recording;
mod scope;
mod stage;
mod varying;
mod web;

use caller::Caller;
use compare::{Comparison, Difference};
use recording::{Line, Recording};
use stage::Stage;
use std::{io::Write, path::PathBuf, thread};

/// What became of the exchanges of one recording.
#[derive(Default)]
struct Outcome {
    topic: String,
    compared: usize,
    left_out: usize,
    /// By line of the recording, for the exchanges that differ.
    differing: Vec<(usize, String, Vec<Difference>)>,
}

fn replay(recording: &Recording) -> Outcome {
    let stage = Stage::new();
    let mut caller = Caller::new(&stage.sandbox);
    let mut comparison = Comparison::new(&stage.sandbox);
    let mut outcome = Outcome {
        topic: recording.topic.clone(),
        ..Outcome::default()
    };
    for (number, line) in &recording.lines {
        let Line::Exchange(exchange) = line else {
            stage.send_omitted(recording);
            continue;
        };
        let params = comparison.translate(stage.prepare(exchange));
        let answer = caller.send(exchange, &params);
        if scope::is_left_out(exchange, &answer) {
            outcome.left_out += 1;
            continue;
        }
        outcome.compared += 1;
        let differences = comparison.compare(exchange, &answer);
        if !differences.is_empty() {
            let title = exchange.to_string();
            outcome.differing.push((*number, title, differences));
        }
    }
    outcome
}

/// Writes past the test runner's capture of output.
fn tell(message: &str) {
    let _ = writeln!(std::io::stderr(), "{message}");
}

#[test]
fn the_sandbox_answers_as_proxmox_did() {
    let Some(folder) = std::env::var_os("PVE_RECORDINGS").map(PathBuf::from) else {
        return tell(
            "NOT RUN in the_sandbox_answers_as_proxmox_did: PVE_RECORDINGS does not name a folder of recordings",
        );
    };
    let recordings = recording::read_folder(&folder).unwrap();
    assert!(
        pve_sandbox::Options::default().schema.is_some(),
        "the recordings hold refusals that come from the API schema: set PVE_API_SCHEMA too"
    );
    let outcomes: Vec<Outcome> = thread::scope(|threads| {
        let running: Vec<_> = recordings
            .iter()
            .map(|recording| threads.spawn(|| replay(recording)))
            .collect();
        let finished = running.into_iter().map(|thread| thread.join().unwrap());
        finished.collect()
    });

    let total = |count: fn(&Outcome) -> usize| outcomes.iter().map(count).sum::<usize>();
    let compared = total(|outcome| outcome.compared);
    tell(&format!(
        "Replayed {} recordings: {compared} exchanges compared, of which {} differ; {} left out, as calls for types \
         that the provider lacks.",
        outcomes.len(),
        total(|outcome| outcome.differing.len()),
        total(|outcome| outcome.left_out),
    ));
    assert!(compared > 0, "no exchange was compared");
    let table = known::Table::read().unwrap();
    let complaints: Vec<String> = outcomes
        .iter()
        .flat_map(|outcome| table.complaints(outcome))
        .collect();
    assert!(complaints.is_empty(), "\n{}", complaints.join("\n"));
}
