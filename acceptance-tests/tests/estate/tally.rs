//! Counts what became of the steps, so that a provider that refuses too much cannot pass.

use std::collections::BTreeMap;
use std::fmt;

use crate::edits::EDITS;
use crate::refusals::REFUSALS;
use crate::sequence::Way;

/// The edits seek out obstacles, and a correct provider refuses well under this share of the steps.
const MOST_REFUSED: f64 = 0.45;
/// A kind of step must succeed within this many tries.
const ENOUGH_TRIES: u32 = 12;
/// A run of this many sequences must meet every kind of step and of refusal.
const THOROUGH: u32 = 1000;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Outcome {
    Applied,
    Refused,
    Stopped,
}

#[derive(Default)]
struct Counts([u32; 3]);

impl Counts {
    fn tried(&self) -> u32 {
        self.0.iter().sum()
    }

    fn applied(&self) -> u32 {
        self.0[Outcome::Applied as usize]
    }

    fn share_refused(&self) -> f64 {
        f64::from(self.tried() - self.applied()) / f64::from(self.tried().max(1))
    }
}

#[derive(Default)]
struct Proofs {
    met: u32,
    proven: u32,
    example: String,
}

#[derive(Default)]
pub struct Tally {
    pub sequences: u32,
    pub cli_runs: u32,
    all: Counts,
    by_kind: BTreeMap<&'static str, Counts>,
    refusals: BTreeMap<&'static str, Proofs>,
}

impl Tally {
    pub fn step(&mut self, kinds: &[&'static str], outcome: Outcome) {
        self.all.0[outcome as usize] += 1;
        for kind in kinds {
            self.by_kind.entry(kind).or_default().0[outcome as usize] += 1;
        }
    }

    pub fn refusal(&mut self, name: &'static str, proof: Option<&String>) {
        let proofs = self.refusals.entry(name).or_default();
        proofs.met += 1;
        if let Some(proof) = proof {
            proofs.proven += 1;
            proofs.example.clone_from(proof);
        }
    }

    pub fn faults(&self) -> Vec<String> {
        let (mut faults, is_thorough) = (Vec::new(), self.sequences >= THOROUGH);
        // A share of a few steps, as when one seed is run again, says nothing.
        if self.all.tried() >= ENOUGH_TRIES && self.all.share_refused() > MOST_REFUSED {
            faults.push(format!("more than {}% refused", MOST_REFUSED * 100.0));
        }
        let edits = EDITS.iter().filter(|it| !it.is_mistake).map(|it| it.name);
        for kind in edits.chain(Way::ALL.map(|(_, way)| way.name())) {
            let counts = self.by_kind.get(kind);
            let (tried, applied) = counts.map_or((0, 0), |it| (it.tried(), it.applied()));
            if applied == 0 && (is_thorough || tried >= ENOUGH_TRIES) {
                faults.push(format!("\"{kind}\" never succeeded in {tried} tries"));
            }
        }
        for name in REFUSALS.iter().map(|it| it.name).filter(|_| is_thorough) {
            if self.refusals.get(name).is_none_or(|it| it.proven == 0) {
                faults.push(format!("the refusal \"{name}\" was never borne out"));
            }
        }
        faults
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{} sequences, {} steps, {} runs of a CLI; {:.1}% of the steps refused or stopped\n",
            self.sequences,
            self.all.tried(),
            self.cli_runs,
            self.all.share_refused() * 100.0
        )?;
        writeln!(f, "{:36} applied  refused  stopped", "Step")?;
        for (kind, Counts([applied, refused, stopped])) in
            self.by_kind.iter().chain([(&"all", &self.all)])
        {
            writeln!(f, "{kind:36} {applied:7} {refused:8} {stopped:8}")?;
        }
        writeln!(f, "\n{:36} met  borne out  as by", "Refusal")?;
        for (name, it) in &self.refusals {
            writeln!(f, "{name:36} {:3} {:10}  {}", it.met, it.proven, it.example)?;
        }
        Ok(())
    }
}
