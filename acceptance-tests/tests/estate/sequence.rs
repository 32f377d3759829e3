//! One seed's steps: an operator's changes, an edit, a run of the CLI, and the verdict on it.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use acceptance_tests::{Action, Cli, Plan, Run, Scenario};
use pve_sandbox::{Checkpoint, Sandbox};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::config::Config;
use crate::direct::Direct;
use crate::edits::{Draft, EDITS};
use crate::estates::Estate;
use crate::operator::interfere;
use crate::oracle::{Applied, boot_failures};
use crate::refusals::{Refusal, Scope};
use crate::tally::{Outcome, Tally};
use crate::world::World;

/// How a step is put to Terraform.
#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Apply,
    Replace,
    ReplaceAll,
    Taint,
    /// An operator may act between the plan and its apply.
    SavedPlan,
}

impl Way {
    /// Each with how often it is picked.
    pub const ALL: [(u32, Self); 5] = [
        (24, Self::Apply),
        (5, Self::Replace),
        (1, Self::ReplaceAll),
        (3, Self::Taint),
        (7, Self::SavedPlan),
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Apply => "apply",
            Self::Replace => "-replace",
            Self::ReplaceAll => "-replace of every guest",
            Self::Taint => "taint",
            Self::SavedPlan => "saved plan",
        }
    }
}

struct Step {
    way: Way,
    /// The name of the guest that the step is mostly about.
    focus: String,
    wanted: Config,
    /// The names of its way and its edits.
    kinds: Vec<&'static str>,
    /// The names of the guests that are tainted or given to `-replace`.
    forced: BTreeSet<String>,
}

/// The cluster at one moment.
struct Moment {
    world: World,
    cluster: Checkpoint,
}

/// What one worker keeps from sequence to sequence.
pub struct Bench {
    pub pve: Sandbox,
    /// For trying things out on a copy of the cluster.
    pub copy: Sandbox,
}

/// The faults found, a sentence each.
pub type Verdict<T> = Result<T, Vec<String>>;

pub struct Sequence<'a> {
    bench: &'a Bench,
    tally: &'a Mutex<Tally>,
    tf: Scenario,
    rng: StdRng,
    /// The last configuration that was applied.
    config: Config,
    pub story: Vec<String>,
}

impl<'a> Sequence<'a> {
    pub fn new(seed: u64, bench: &'a Bench, tally: &'a Mutex<Tally>) -> Self {
        let estate = Estate::of(seed);
        let cli = Cli::forced().unwrap_or([Cli::Terraform, Cli::Tofu][seed as usize % 2]);
        bench.pve.restore(&estate.cluster);
        let tf = Scenario::on(cli).with_proxmox(&bench.pve.endpoint(), estate.origin.token());
        tf.env("TF_DISABLE_PLUGIN_TLS", "1");
        tf.set_state(&estate.state);
        Self {
            bench,
            tally,
            tf,
            rng: StdRng::seed_from_u64(seed),
            config: estate.config.clone(),
            story: vec![format!("the estate of {}, on {}", estate.name, cli.name())],
        }
    }

    /// Ends early when no guest is left, or an apply has stopped with part of its plan carried out.
    pub fn run(&mut self, steps: u32) -> Verdict<()> {
        for _ in 0..steps {
            let Some(step) = self.invent() else { break };
            if self.take(&step)? == Outcome::Stopped {
                break;
            }
        }
        Ok(())
    }

    fn tally(&self) -> MutexGuard<'a, Tally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn now(&self) -> Moment {
        Moment {
            world: World::read(&self.bench.pve),
            cluster: self.bench.pve.checkpoint(),
        }
    }

    fn let_operator_act(&mut self, guest: &str) {
        let change = interfere(&self.bench.pve, guest, &mut self.rng);
        (self.story).extend(change.map(|it| format!("operator: {it}")));
    }

    fn any_guest(&mut self) -> Option<String> {
        Some(self.config.guests.choose(&mut self.rng)?.name.clone())
    }

    fn invent(&mut self) -> Option<Step> {
        let focus = self.any_guest()?;
        for _ in 0..self.rng.random_range(0..3) {
            let guest = self.any_guest().filter(|_| self.rng.random_bool(0.3));
            self.let_operator_act(guest.as_ref().unwrap_or(&focus));
        }
        let (_, way) = *Way::ALL.choose_weighted(&mut self.rng, |it| it.0).ok()?;
        let mut step = Step {
            way,
            focus,
            wanted: self.config.clone(),
            kinds: vec![way.name()],
            forced: BTreeSet::new(),
        };
        let edits = match way {
            Way::Apply | Way::SavedPlan => 1 + u32::from(self.rng.random_bool(0.4)),
            Way::Replace | Way::Taint => u32::from(self.rng.random_bool(0.3)),
            Way::ReplaceAll => 0,
        };
        let world = World::read(&self.bench.pve);
        for made in 0..edits {
            let other = self.any_guest()?;
            let is_elsewhere = made > 0 && self.rng.random_bool(0.5);
            let name = if is_elsewhere { &other } else { &step.focus }.clone();
            self.edit(&mut step, &name, &world);
        }
        let names = step.wanted.guests.iter().map(|guest| guest.name.clone());
        step.forced.extend(names.filter(|name| match way {
            Way::Replace | Way::Taint => *name == step.focus,
            _ => way == Way::ReplaceAll,
        }));
        Some(step)
    }

    fn edit(&mut self, step: &mut Step, name: &str, world: &World) -> Option<()> {
        let index = step.wanted.guests.iter().position(|it| it.name == name)?;
        (0..20).find_map(|_| {
            let edit = EDITS.choose_weighted(&mut self.rng, |it| it.weight).ok()?;
            let (mut config, rng) = (step.wanted.clone(), &mut self.rng);
            let done = (edit.make)(&mut Draft {
                config: &mut config,
                index,
                world,
                rng,
            })?;
            (self.story).push(format!("edit {name}: {}: {done}", edit.name));
            step.wanted = config;
            step.kinds.push(edit.name);
            Some(())
        })
    }

    fn cli(&self, args: &[&str]) -> Run {
        self.tally().cli_runs += 1;
        self.bench.pve.clear_requests();
        let run = self.tf.run(args);
        match run.code {
            Some(0 | 2) => run,
            // This rules out a crash.
            _ => run.fails(),
        }
    }

    /// As `terraform taint` does it, without a run of the CLI.
    fn taint(&self, names: &BTreeSet<String>) {
        let mut state = self.tf.state();
        for resource in state["resources"].as_array_mut().into_iter().flatten() {
            let [kind, name] = ["type", "name"].map(|it| resource[it].as_str().unwrap_or_default());
            if names.contains(name) && (kind.ends_with("_vm") || kind.ends_with("_container")) {
                resource["instances"][0]["status"] = "tainted".into();
            }
        }
        self.tf.set_state(&state);
    }

    fn take(&mut self, step: &Step) -> Verdict<Outcome> {
        let (start, state) = (self.now(), self.tf.state());
        self.tf.config(step.wanted.hcl());
        let forced = step.wanted.guests.iter();
        let forced = forced.filter(|guest| step.forced.contains(&guest.name));
        let mut replace: Vec<_> = forced
            .map(|it| format!("-replace={}", it.address()))
            .collect();
        if step.way == Way::Taint {
            self.taint(&step.forced);
            replace.clear();
        }
        let mut args = match step.way {
            Way::SavedPlan => vec!["plan", "-json", "-out=saved.tfplan"],
            _ => vec!["apply", "-json", "-auto-approve"],
        };
        args.extend(replace.iter().map(String::as_str));
        let forced = Vec::from_iter(step.forced.iter().cloned()).join(" ");
        (self.story).push(format!("{} {forced}", step.way.name()));
        let planning = self.cli(&args);
        let has_planned = planning.code == Some(0) || !planning.messages("apply_start").is_empty();
        if !has_planned {
            self.judge_refusal(step, &planning, &start)?;
            // The user takes the edit, or the taint, back.
            self.tf.set_state(&state);
            return Ok(self.count(step, Outcome::Refused));
        }
        if step.way != Way::SavedPlan {
            return self.judge_apply(step, &[planning], &start, &start);
        }
        check(self.writes("a plan"))?;
        if self.rng.random_bool(0.8) {
            self.let_operator_act(&step.focus);
        }
        let before = self.now();
        self.story.push("apply the saved plan".into());
        let applying = self.cli(&["apply", "-json", "saved.tfplan"]);
        self.judge_apply(step, &[planning, applying], &start, &before)
    }

    fn count(&mut self, step: &Step, outcome: Outcome) -> Outcome {
        self.story.push(format!("=> {outcome:?}"));
        self.tally().step(&step.kinds, outcome);
        outcome
    }

    fn writes(&self, by: &str) -> Vec<String> {
        let writes = self
            .bench
            .pve
            .requests()
            .into_iter()
            .filter(|it| it.is_write());
        (writes.map(|it| format!("{by} wrote: {} {}", it.method, it.path))).collect()
    }

    /// The guests that the step asks to destroy or replace, by what the guides say replaces one.
    fn meant_to_go(&self, step: &Step, world: &World) -> BTreeSet<String> {
        let going = self.config.guests.iter().filter(|old| {
            let vmid = world.named(&old.name).map(|seen| seen.vmid);
            step.wanted.guest(&old.name).is_none_or(|new| {
                new.source != old.source || new.vmid.is_some_and(|id| Some(id) != vmid)
            })
        });
        let going = going.map(|guest| guest.name.clone());
        going.chain(step.forced.iter().cloned()).collect()
    }

    fn judge_refusal(&mut self, step: &Step, run: &Run, start: &Moment) -> Verdict<()> {
        check(self.writes("a refused plan"))?;
        self.judge_errors(step, run, start, start, |scope| scope != Scope::Stale)
    }

    /// Each error must be a known refusal that `is_allowed` here, and the API must bear it out.
    fn judge_errors(
        &mut self,
        step: &Step,
        run: &Run,
        start: &Moment,
        before: &Moment,
        is_allowed: impl Fn(Scope) -> bool,
    ) -> Verdict<()> {
        let (errors, doomed) = (run.errors(), self.meant_to_go(step, &start.world));
        let (copy, mut faults) = (&self.bench.copy, Vec::new());
        let damage = Direct::damage(copy, &before.cluster, &start.world, &step.wanted, &doomed);
        if errors.is_empty() {
            faults.push(format!("it failed without a diagnostic: {run}"));
        }
        // Terraform plans an edit before it shows that this guest, or one that depends on it, is replaced.
        let mut removed = doomed.clone();
        removed.retain(|name| step.wanted.guests.iter().all(|it| it.name != *name));
        let in_place = LazyCell::new(|| {
            Direct::damage(copy, &before.cluster, &start.world, &step.wanted, &removed)
        });
        // Proxmox stops at a guest's first obstacle, and so bears out no other.
        let is_borne_out = |address: &str| {
            let about_it = errors.iter().filter(|error| error.address == address);
            (about_it.filter_map(Refusal::of)).any(|it| {
                it.proof(&damage).is_some() || (it.is_of_an_edit() && it.proof(&in_place).is_some())
            })
        };
        for error in errors.iter() {
            (self.story).push(format!("error at {}: {}", error.address, error.summary));
            let Some(refusal) = Refusal::of(error) else {
                faults.push(format!("an unknown refusal: {}", error.text()));
                continue;
            };
            let proof = refusal.proof(&damage);
            self.tally().refusal(refusal.name, proof);
            if !is_allowed(refusal.scope) {
                faults.push(format!("refused at the wrong time: {}", error.text()));
            } else if !is_borne_out(&error.address)
                && matches!(refusal.scope, Scope::Plan | Scope::PlanOrApply)
            {
                faults.push(format!(
                    "a false refusal: {}\nStraight to the API, the step gave {damage:#?}",
                    error.text()
                ));
            }
        }
        check(faults)
    }

    /// `runs` is the run that planned, and then the one that applied if that is another.
    fn judge_apply(
        &mut self,
        step: &Step,
        runs: &[Run],
        start: &Moment,
        before: &Moment,
    ) -> Verdict<Outcome> {
        let (plan, applying, after) = (Plan::of(&runs[0]), &runs[runs.len() - 1], self.now());
        let doomed = self.config.guests.iter().filter(|guest| {
            let action = plan.action(&guest.address());
            matches!(action, Some(Action::Delete | Action::Replace))
        });
        let doomed: BTreeSet<_> = doomed.map(|guest| guest.name.clone()).collect();
        let applied = Applied {
            planned_on: &start.world,
            before: &before.world,
            after: &after.world,
            wanted: &step.wanted,
            doomed: &doomed,
            warnings: &Vec::from_iter(runs.iter().map(Run::warnings)),
        };
        let meant = self.meant_to_go(step, &start.world);
        let unasked = doomed.difference(&meant);
        let mut faults =
            Vec::from_iter(unasked.map(|it| format!("the plan destroys {it}, unasked")));
        faults.extend(applied.harm());
        faults.extend(self.newly_unbootable(before, &after));
        let (is_stale, succeeded) = (start.world != before.world, applying.code == Some(0));
        if !succeeded {
            // The apply plans each resource again, so a stale plan can meet any refusal.
            let is_allowed = |scope| is_stale || scope == Scope::PlanOrApply;
            let verdict = self.judge_errors(step, applying, start, before, is_allowed);
            faults.extend(verdict.err().into_iter().flatten());
            check(faults)?;
            return Ok(self.count(step, Outcome::Stopped));
        }
        faults.extend(applied.unnamed_losses(&(&doomed - &step.forced)));
        if !is_stale {
            faults.extend(applied.shortfall());
        }
        check(faults)?;
        self.config = step.wanted.clone();
        self.count(step, Outcome::Applied);
        match is_stale {
            // What the operator did is drift, which one more apply has to mend.
            true => self.take(&Step {
                way: Way::Apply,
                focus: step.focus.clone(),
                wanted: step.wanted.clone(),
                kinds: vec![Way::Apply.name()],
                forced: BTreeSet::new(),
            }),
            false => self.check_settled().map(|()| Outcome::Applied),
        }
    }

    fn newly_unbootable(&self, before: &Moment, after: &Moment) -> Vec<String> {
        let failures = |at: &Moment| boot_failures(&self.bench.copy, &at.cluster);
        let mut failing: BTreeMap<_, _> = failures(after);
        if !failing.is_empty() {
            let earlier = failures(before);
            failing.retain(|name, _| !earlier.contains_key(name));
        }
        (failing
            .iter()
            .map(|(name, why)| format!("{name} cannot boot: {why}")))
        .collect()
    }

    fn check_settled(&self) -> Verdict<()> {
        let run = self.cli(&["plan", "-json", "-detailed-exitcode"]);
        check(self.writes("a plan"))?;
        match run.code {
            Some(0) => Ok(()),
            Some(2) => Err(vec![format!(
                "the next plan is not empty:\n{}",
                self.cli(&["plan", "-no-color"]).stdout
            )]),
            _ => Err(vec![format!("the next plan fails: {run}")]),
        }
    }
}

fn check(faults: Vec<String>) -> Verdict<()> {
    if faults.is_empty() {
        Ok(())
    } else {
        Err(faults)
    }
}
