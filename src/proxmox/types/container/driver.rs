//! What a container does unlike a VM.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use pve::api::Options;
use pve::guest::{Found, Guest, Kind, Stop};
use tfplugin::{Apply, Attr, Diagnostic, Diagnostics, Plan, Refresh, Value};

use super::addresses::{self, FAMILIES};
use super::blocks::ATTRIBUTES;
use super::{
    Container, Job, create, demands, identity, intent, mounts, outdated, read, requests, steps,
    ties, volume, warnings,
};
use crate::proxmox::Proxmox;
use crate::proxmox::guest::awaited;
use crate::proxmox::guest::cloning::Source;
use crate::proxmox::guest::job::Goal;
use crate::proxmox::guest::needs::Demands;
use crate::proxmox::guest::relations::Renamed;
use crate::proxmox::guest::route::{Home, Tie};
use crate::proxmox::guest::settings::Record;
use crate::proxmox::guest::work::{Situation, Step, Work};
use crate::proxmox::guest::{Claim, Driver, Moment, Remains, Stored, Teardown, Wait, timeout};

/// The part of `timeout_delete` that bpg keeps for the hard stop.
const HARD_STOP_SHARE: Duration = Duration::from_secs(5);

/// The blocks whose change Proxmox tries to plug into a running container.
const PLUGGED: [&str; 4] = [
    "mount_point",
    "disk",
    "network_interface",
    "device_passthrough",
];

#[async_trait]
impl Driver for Container {
    const KIND: Kind = Kind::Lxc;
    const DOC: &'static str = "An LXC container or template. What the configuration has never set keeps the value that the container has.";
    const IDENTITY: &'static str = "fingerprint";
    const NAME: (&'static str, &'static str) = ("hostname", "initialization.0.hostname");
    const ADDRESSES: &'static [&'static str] = &[FAMILIES[0].0, FAMILIES[1].0];
    const INTERFACES: (&'static str, fn(&Value) -> bool) = ("network_interface", |_| true);
    const CONTENT: &'static str = "rootdir";
    const RESTART_SWITCH: Option<&'static str> = None;
    const MIGRATES_LIVE: bool = false;

    fn attributes() -> &'static [Attr] {
        &ATTRIBUTES
    }

    fn usual(config: Value) -> Value {
        intent::usual(&config)
    }

    fn validate(config: &Value, diagnostics: &mut Diagnostics) {
        awaited::validate(config, "wait_for_ip.0", diagnostics);
        mounts::validate(config, diagnostics);
    }

    fn identity(state: &Value) -> String {
        identity::recorded(state)
    }

    fn evidence_of_stranger(identity: &str, found: &Found, _: Option<&Record>) -> Option<String> {
        identity::evidence_of_stranger(identity, found)
    }

    fn adopt(state: &Value, found: &Found) -> Record {
        read::adopt(state, found)
    }

    fn describe(found: &Found, outline: &Value) -> Value {
        read::describe(found, outline, false)
    }

    fn owned_volumes(options: &Options, vmid: u32) -> Vec<String> {
        volume::owned(options, vmid)
    }

    fn named_volumes(object: &Value) -> Vec<(String, String)> {
        volume::named(object)
    }

    async fn read_addresses(
        pve: &Proxmox,
        found: &Found,
        moment: Moment,
        state: &mut Value,
        diagnostics: &mut Diagnostics,
    ) {
        addresses::read(pve, found, moment, state, diagnostics).await;
    }

    fn addresses_on(state: &Value, interface: &str, family: &str) -> Vec<String> {
        let interface = pve::ids::PropertyString::parse(interface);
        let address = state[family].get(interface.get("name").unwrap_or_default());
        Vec::from_iter(address.filled().map(Into::into))
    }

    async fn refresh(pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        read::refresh(pve, refresh).await
    }

    fn intend(plan: &mut Plan, stored: Option<&Stored>) -> Vec<Diagnostic> {
        let Some(Stored { guest, record }) = stored else {
            return Vec::new();
        };
        let intent = intent::over_stored(&plan.config, &plan.prior, record, guest);
        plan.planned = intent.wanted;
        intent.findings
    }

    fn replacements(plan: &Plan, record: &Record) -> Vec<String> {
        intent::replacements(&plan.planned, &plan.prior, record)
    }

    fn alternative(path: &str) -> Option<&'static str> {
        path.starts_with("initialization").then_some(
            "Proxmox sets the keys and the password of `user_account` only when it makes a container. To keep this one with its data, \
             change them inside it, and add `lifecycle { ignore_changes = [initialization[0].user_account] }`.",
        )
    }

    fn view(options: &Options) -> Options {
        super::layout::Layout::of(options).view
    }

    fn foresee(config: &Value, _: &Value, source: Option<&Source>) -> Result<Work> {
        create::foresee(config, source)
    }

    fn decide(situation: &Situation, prior: &Value, wanted: &Value) -> Result<Work> {
        steps::decide(situation, prior, wanted)
    }

    fn warn(plan: &mut Plan, stored: &Stored, work: &Work) {
        warnings::of_update(plan, &stored.guest, work);
    }

    async fn demands(pve: &Proxmox, plan: &Plan, work: &Work, _: Option<&Source>) -> Demands {
        demands::of(pve, plan, work).await
    }

    fn forget_outdated(plan: &mut Plan, _: &Work, restarts: bool, renamed: &Renamed) {
        outdated::forget(plan, restarts, renamed);
    }

    async fn make(
        pve: &Proxmox,
        apply: &Apply,
        work: &Work,
        claim: Claim<'_>,
    ) -> Result<Guest, Remains> {
        let request = create::unpacking(&apply.planned, work, claim.marker);
        pve.claim(claim, |vmid| Ok(request.clone().param("vmid", vmid)))
            .await
    }

    async fn take_over(
        job: &mut Job<'_>,
        apply: &mut Apply,
        source: Option<&Source>,
    ) -> Result<()> {
        create::take_over(job, &apply.config, source).await
    }

    fn goal(apply: &Apply, record: &Record, found: &Found) -> Goal {
        // The plan shows a new volume's id as unknown, and so no longer says what was asked for.
        let mut wanted =
            intent::over_stored(&apply.config, &apply.prior, record, &found.guest).wanted;
        for name in ["node_name", "pool_id", "template", "started"] {
            wanted.set(name, &apply.planned[name]);
        }
        Goal::plain(wanted)
    }

    fn ties(options: &Options, config: &Value, home: &Home) -> Vec<Tie> {
        ties::of(options, config, home)
    }

    fn storage_moves(job: &Job<'_>) -> Result<BTreeMap<String, String>> {
        let steps = job.decide()?.steps.into_iter();
        let moves = steps.filter_map(|step| match step {
            Step::Move { from, to, .. } => Some((from, to)),
            _ => None,
        });
        Ok(moves.collect())
    }

    fn precedes_shutdown(step: &Step, work: &Work, _: &Options) -> bool {
        let plugs = work
            .changes
            .iter()
            .any(|change| PLUGGED.contains(&change.attribute()));
        !plugs && matches!(step, Step::Configure { .. })
    }

    fn limit(wait: Wait, wanted: &Value, _: &Options) -> Duration {
        match wait {
            Wait::Start => timeout(wanted, "timeout_start", 300),
            Wait::Migration
                if wanted["timeout_migrate"]
                    .as_int()
                    .is_some_and(|it| it != 1800) =>
            {
                timeout(wanted, "timeout_migrate", 1800)
            }
            Wait::Shutdown | Wait::Restart | Wait::Migration => requests::limit(wanted),
        }
    }

    async fn run(job: &mut Job<'_>, step: &Step) -> Result<()> {
        requests::run(job, step).await
    }

    async fn describe_failure(job: &mut Job<'_>, outline: &Value) -> Value {
        // The step that failed may have changed what the container is recognised by.
        let is_current = job.reload().await.is_ok();
        let state = Self::describe(&job.found, outline);
        if is_current {
            return state;
        }
        let fingerprint =
            identity::fingerprint(&job.found.options) + &identity::listed_macs(&job.wanted);
        state.with("fingerprint", fingerprint)
    }

    fn teardown(state: &Value, _: &Options) -> Teardown {
        let limit = timeout(state, "timeout_delete", 60);
        let grace = limit.saturating_sub(HARD_STOP_SHARE);
        Teardown {
            stop: Stop::Graceful(grace.max(Duration::from_secs(1))),
            purge: state["purge_on_destroy"].as_bool().unwrap_or(true),
            unreferenced_disks: state["delete_unreferenced_disks_on_destroy"].is_true(),
            timeout: limit.max(requests::limit(state)),
        }
    }
}
