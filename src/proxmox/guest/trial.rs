//! Tries a driver's decisions on options alone, with a model of what each step does to them.

use std::collections::BTreeSet;
use std::marker::PhantomData;

use pve::api::Options;
use pve::guest::{Found, Guest, Kind};
use pve::ids::{PropertyString, VolumeId};
use serde_json::Value as Json;
use tfplugin::{Diagnostics, Plan, Private, Resource, Value};

use super::settings::Record;
use super::work::{Situation, Step, Work};
use super::{Driver, GuestResource, Stored};

const VMID: u32 = 100;

pub struct Trial<D> {
    found: Found,
    state: Value,
    pub record: Record,
    driver: PhantomData<D>,
}

impl<D: Driver + Default> Trial<D> {
    /// Guest 100 with these options, of which no configuration has declared any.
    pub fn of(options: &[(&str, &str)]) -> Self {
        let guest = Guest {
            kind: D::KIND,
            vmid: VMID,
            node: "pve1".into(),
        };
        let options = options.iter().copied().collect();
        let found = Found {
            guest,
            options,
            digest: None,
            lock: None,
        };
        let mut trial = Self {
            found,
            state: Value::Null,
            record: Record::default(),
            driver: PhantomData,
        };
        trial.refresh(&Value::object([("id", Value::Null)]));
        trial
    }

    fn conform(value: &Value) -> Value {
        GuestResource::<D>::default().schema().conform(value)
    }

    fn refresh(&mut self, outline: &Value) {
        self.state = Self::conform(&D::describe(&self.found, &outline.without_unknowns()));
        self.record.options = self.found.options.clone();
    }

    fn plan(&self, config: &Json) -> Plan {
        let mut plan = Plan {
            config: D::usual(Self::conform(&config.into())),
            prior: self.state.clone(),
            planned: Value::Null,
            replace: Vec::new(),
            private: Private::default(),
            diagnostics: Diagnostics::default(),
        };
        let stored = Stored {
            guest: self.found.guest.clone(),
            record: self.record.clone(),
        };
        D::intend(&mut plan, Some(&stored));
        plan
    }

    fn decide(&self, plan: &Plan) -> Work {
        let (prior, wanted) = D::operands(plan);
        let situation = Situation {
            options: &self.found.options,
            planning: false,
            ..Situation::recorded(&self.record, VMID, &prior)
        };
        D::decide(&situation, &prior, &wanted).unwrap()
    }

    /// What `config` would take: the refusals if there are any, and else the steps.
    pub fn outlook(&self, config: &Json) -> String {
        let work = self.decide(&self.plan(config));
        let words: Vec<String> = match work.refusals.is_empty() {
            true => work.steps.iter().map(Step::to_string).collect(),
            false => work.refusals.into_iter().map(|it| it.summary).collect(),
        };
        words.join(", ")
    }

    /// Changes an option behind the state's back.
    pub fn tamper(&mut self, key: &str, value: &str) {
        self.found.options.set(key, value);
    }

    pub fn option(&self, key: &str) -> Option<&str> {
        self.found.options.get(key)
    }

    /// Takes the steps for `config`, and asserts what holds for any: each is announced and taken once,
    /// they leave nothing to do, they lose no volume, and they detach just those that the work names.
    #[track_caller]
    pub fn apply(&mut self, config: &Json) {
        let plan = self.plan(config);
        self.record.declare(D::attributes(), &plan.config);
        let work = self.decide(&plan).unless_refused().unwrap();
        let (mounted, unused) = (self.volumes(false), self.volumes(true));
        // As in a job, each step is decided afresh.
        let mut done = BTreeSet::new();
        while let Some(step) = self.decide(&plan).steps.first() {
            assert!(
                done.insert(step.id()),
                "{step:?} is still to do after {done:?}"
            );
            self.take(step);
        }
        assert_eq!(done, work.steps.iter().map(Step::id).collect());

        let announced: BTreeSet<String> =
            work.detached.iter().map(|it| name_of(&it.volume)).collect();
        assert_eq!(
            &mounted - &self.volumes(false),
            announced,
            "{:?}",
            work.steps
        );
        assert_eq!(self.volumes(true), &unused | &announced, "{:?}", work.steps);

        self.refresh(&plan.planned);
        self.record
            .applied(D::attributes(), &plan.config, &self.state);
        assert_eq!(self.outlook(config), "", "after {:?}", work.steps);
    }

    /// By name, which in this model a move keeps.
    fn volumes(&self, unused: bool) -> BTreeSet<String> {
        let options: Options = (self.found.options.iter())
            .filter(|(key, _)| key.starts_with("unused") == unused)
            .collect();
        D::owned_volumes(&options, VMID)
            .iter()
            .map(|id| name_of(id))
            .collect()
    }

    fn head() -> &'static str {
        match D::KIND {
            Kind::Qemu => "file",
            Kind::Lxc => "volume",
        }
    }

    fn take(&mut self, step: &Step) {
        match step {
            Step::Unprotect => self.tamper("protection", ""),
            Step::Move { slot, to, .. } => {
                let moved = self.option(slot).unwrap().split_once(':').unwrap().1;
                self.tamper(slot, &format!("{to}:{moved}"));
            }
            Step::Grow { slot, size } => self
                .found
                .options
                .edit(slot, |it| it.set("size", Some(size)))
                .unwrap(),
            Step::Detach(slots) => slots.iter().for_each(|slot| self.write(slot, "")),
            Step::Configure { set, delete } => {
                delete.iter().for_each(|key| self.write(key, ""));
                set.iter().for_each(|(key, value)| self.write(key, value));
            }
            Step::Reorder(order) => self.tamper("boot", &format!("order={}", order.join(";"))),
            Step::MakeTemplate => self.tamper("template", "1"),
            Step::Import { .. } | Step::MapIds | Step::WriteRaw | Step::Erase(_) => {
                panic!("the model has no {step:?}")
            }
        }
    }

    /// As Proxmox does: `storage:GiB` allocates, and a volume that is pushed out becomes unused.
    fn write(&mut self, key: &str, value: &str) {
        let mut new = PropertyString::parse(value);
        let asked = new.head(Self::head()).unwrap_or_default().to_owned();
        let number = self.volumes(false).len() + self.volumes(true).len();
        if let Some((storage, size)) = asked.split_once(':')
            && size.parse::<u32>().is_ok()
        {
            let id = format!("{storage}:vm-{VMID}-disk-{number}");
            new.set_head(Self::head(), Some(&id)).unwrap();
            new.set("size", Some(&format!("{size}G"))).unwrap();
        }
        let old = self.found.options.properties(key);
        if let Some(id) = old.head(Self::head())
            && VolumeId::parse(id).owner() == Some(VMID)
            && id != asked
        {
            self.tamper(&format!("unused{}", self.volumes(true).len()), id);
        }
        self.tamper(key, &new.to_string());
    }
}

fn name_of(volume: &str) -> String {
    VolumeId::parse(volume).name.to_owned()
}
