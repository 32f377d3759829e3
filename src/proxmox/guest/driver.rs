//! All that differs between a VM and a container. The order of things is in `plan`, `create` and
//! `update`, and the methods here stand in the order in which those call them.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use pve::api::Options;
use pve::guest::{Found, Guest, Kind};
use tfplugin::{Apply, Attr, Diagnostic, Diagnostics, Plan, Private, Refresh, Value};

use super::cloning::Source;
use super::job::{Goal, Job};
use super::needs::Demands;
use super::relations::Renamed;
use super::route::{Home, Tie};
use super::settings::Record;
use super::work::{Situation, Step, Work};
use super::{Claim, Marker, Moment, Remains, Stored, Teardown};
use crate::proxmox::Proxmox;

/// What a `timeout_*` attribute limits, beside the steps.
#[derive(Clone, Copy)]
pub enum Wait {
    Start,
    /// The shutdown of a guest that stays off.
    Shutdown,
    /// The shutdown that a restart begins with.
    Restart,
    Migration,
}

#[async_trait]
pub trait Driver: Sized + Send + Sync + 'static {
    const KIND: Kind;
    const DOC: &'static str;
    /// The attribute by which a guest is told from another with its id.
    const IDENTITY: &'static str;
    /// The parameter that names a clone, and the attribute that holds the name.
    const NAME: (&'static str, &'static str);
    /// The computed attributes that only a running guest can fill.
    const ADDRESSES: &'static [&'static str];
    /// The block of network interfaces, and whether one of its objects exists.
    const INTERFACES: (&'static str, fn(&Value) -> bool);
    /// The content type that a storage needs for its volumes.
    const CONTENT: &'static str;
    /// The attribute that may forbid a restart. Without one, no change is ever left pending.
    const RESTART_SWITCH: Option<&'static str>;
    const MIGRATES_LIVE: bool;

    fn attributes() -> &'static [Attr];

    /// The configuration with one spelling for what bpg lets it say in several.
    fn usual(config: Value) -> Value {
        config
    }

    fn validate(config: &Value, diagnostics: &mut Diagnostics);

    // Reading.

    /// What the state has to recognise its guest by.
    fn identity(state: &Value) -> String {
        state[Self::IDENTITY].text().to_owned()
    }

    /// Why `found` cannot be the guest with this identity, if it cannot.
    fn evidence_of_stranger(
        identity: &str,
        found: &Found,
        record: Option<&Record>,
    ) -> Option<String>;

    /// The record for a state that bpg wrote, in which the stored values stand.
    fn adopt(state: &Value, found: &Found) -> Record;

    /// `outline` as the guest's options have it now.
    fn describe(found: &Found, outline: &Value) -> Value;

    /// The volumes that go when the guest does.
    fn owned_volumes(options: &Options, vmid: u32) -> Vec<String>;

    /// Each volume that a state or plan gives by its id: the attribute, and the id.
    fn named_volumes(object: &Value) -> Vec<(String, String)>;

    async fn read_addresses(
        pve: &Proxmox,
        found: &Found,
        moment: Moment,
        state: &mut Value,
        diagnostics: &mut Diagnostics,
    );

    /// What `state` has of the `family`, `ipv4` or `ipv6`, for the interface with this option.
    fn addresses_on(state: &Value, interface: &str, family: &str) -> Vec<String>;

    async fn refresh(pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>>;

    /// The last word on a plan, to make unknown what [`Self::conceal`] will change.
    fn veil(_plan: &mut Plan) {}

    /// Undoes that, before an apply.
    fn unveil(_apply: &mut Apply) {}

    /// See [`tfplugin::Resource::conceal`].
    fn conceal(_config: &Value, _state: &mut Value, _private: &mut Private) {}

    // Planning.

    /// Plans the configuration over a `stored` guest, or amends the plan for a new one. Returns
    /// errors for edits that cannot be made, and warnings for drift that cannot be undone.
    fn intend(plan: &mut Plan, stored: Option<&Stored>) -> Vec<Diagnostic>;

    /// The attributes whose change calls for another guest, beside its id and its template's.
    fn replacements(plan: &Plan, record: &Record) -> Vec<String>;

    /// How to make the change at `path` without that, where there is a way.
    fn alternative(_path: &str) -> Option<&'static str> {
        None
    }

    /// What making the guest takes, as far as is known. `source` is its template, if that is there.
    fn foresee(config: &Value, planned: &Value, source: Option<&Source>) -> Result<Work>;

    /// The old and the wanted values that a planned update is decided on.
    fn operands(plan: &Plan) -> (Value, Value) {
        (plan.prior.clone(), plan.planned.clone())
    }

    /// Pure, so that plan and apply come to the same steps.
    fn decide(situation: &Situation, prior: &Value, wanted: &Value) -> Result<Work>;

    /// Says what an update does beyond detaching and restarting.
    fn warn(plan: &mut Plan, stored: &Stored, work: &Work);

    async fn demands(pve: &Proxmox, plan: &Plan, work: &Work, source: Option<&Source>) -> Demands;

    /// Marks as unknown the computed values that the work will change, or may once all is known.
    fn forget_outdated(plan: &mut Plan, work: &Work, restarts: bool, renamed: &Renamed);

    /// The options in the form that the attributes are bound to.
    fn view(options: &Options) -> Options {
        options.clone()
    }

    /// Makes unknown what Proxmox may choose for a copy of a template with these `options`.
    fn doubt_forecast(_foreseen: &mut Value, _options: &Options) {}

    /// Where the configuration of a clone seems to mistake its template.
    fn misreading(_config: &Value, _template: &Options) -> Option<Diagnostic> {
        None
    }

    // Creating.

    /// For a guest made from nothing, text in its configuration that no other guest has.
    fn marker(_planned: &Value) -> Option<Marker> {
        None
    }

    /// How often a failing copy is tried in all.
    fn clone_tries(_planned: &Value) -> u32 {
        1
    }

    /// Makes a guest that is no clone, by the `work` that was foreseen.
    async fn make(
        pve: &Proxmox,
        apply: &Apply,
        work: &Work,
        claim: Claim<'_>,
    ) -> Result<Guest, Remains>;

    /// Brings a new guest to its node, and sets the job's goal from what it has inherited.
    async fn take_over(
        job: &mut Job<'_, Self>,
        apply: &mut Apply,
        source: Option<&Source>,
    ) -> Result<()>;

    fn restarts_once_made(_wanted: &Value) -> bool {
        false
    }

    // Updating.

    fn goal(apply: &Apply, record: &Record, found: &Found) -> Goal;

    /// The options that may keep the guest on its node.
    fn ties(options: &Options, config: &Value, home: &Home) -> Vec<Tie>;

    /// For each storage that the guest's volumes are to leave, the one that they are wanted on.
    fn storage_moves(job: &Job<'_, Self>) -> Result<BTreeMap<String, String>>;

    /// Whether a step of `work` can be taken while the guest runs, ahead of its restart.
    fn precedes_shutdown(step: &Step, work: &Work, options: &Options) -> bool;

    fn limit(wait: Wait, wanted: &Value, options: &Options) -> Duration;

    async fn run(job: &mut Job<'_, Self>, step: &Step) -> Result<()>;

    /// The options of `work` that Proxmox has not applied to the running guest after all.
    async fn left_pending(_job: &Job<'_, Self>, _work: &Work) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The state after a step has failed.
    async fn describe_failure(job: &mut Job<'_, Self>, outline: &Value) -> Value {
        Self::describe(&job.found, outline)
    }

    // Destroying.

    fn teardown(state: &Value, options: &Options) -> Teardown;
}

/// Whether the guest may be restarted for a change; `None` while that is unknown.
pub(super) fn may_restart<D: Driver>(planned: &Value) -> Option<bool> {
    match D::RESTART_SWITCH.map(|switch| &planned[switch]) {
        None => Some(true),
        Some(Value::Unknown) => None,
        Some(switch) => Some(switch.is_true()),
    }
}
