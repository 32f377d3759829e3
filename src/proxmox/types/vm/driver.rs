//! What a VM does unlike a container.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use pve::api::Options;
use pve::guest::{Found, Guest, Kind, Stop};
use tfplugin::{Apply, Attr, Diagnostic, Diagnostics, Plan, Private, Refresh, Value};

use super::addresses;
use super::blocks::ATTRIBUTES;
use super::{
    Job, Vm, clone, create, demands, drive, intent, outdated, password, read, requests, restart,
    steps, ties, validate, volumes, warnings,
};
use crate::proxmox::Proxmox;
use crate::proxmox::guest::cloning::{Source, inherits};
use crate::proxmox::guest::job::Goal;
use crate::proxmox::guest::needs::Demands;
use crate::proxmox::guest::relations::Renamed;
use crate::proxmox::guest::route::{Home, Tie};
use crate::proxmox::guest::settings::Record;
use crate::proxmox::guest::work::{Situation, Step, Work};
use crate::proxmox::guest::{
    AGENTLESS_GRACE, Claim, Driver, Marker, Moment, Remains, Stored, Teardown, Wait, has_agent,
    timeout,
};

#[async_trait]
impl Driver for Vm {
    const KIND: Kind = Kind::Qemu;
    const DOC: &'static str = "A virtual machine or template. What the configuration has never set keeps the value that the VM has.";
    const IDENTITY: &'static str = "smbios_uuid";
    const NAME: (&'static str, &'static str) = ("name", "name");
    const ADDRESSES: &'static [&'static str] = &addresses::ADDRESS_ATTRIBUTES;
    const INTERFACES: (&'static str, fn(&Value) -> bool) =
        ("network_device", |device| device["enabled"].is_true());
    const CONTENT: &'static str = "images";
    const RESTART_SWITCH: Option<&'static str> = Some("reboot_after_update");
    const MIGRATES_LIVE: bool = true;

    fn attributes() -> &'static [Attr] {
        &ATTRIBUTES
    }

    fn validate(config: &Value, diagnostics: &mut Diagnostics) {
        validate::validate(config, diagnostics);
    }

    fn evidence_of_stranger(
        identity: &str,
        found: &Found,
        record: Option<&Record>,
    ) -> Option<String> {
        read::evidence_of_stranger(identity, found, record)
    }

    fn adopt(state: &Value, found: &Found) -> Record {
        read::adopt(state, found)
    }

    fn describe(found: &Found, outline: &Value) -> Value {
        read::describe(found, outline, false)
    }

    fn owned_volumes(options: &Options, vmid: u32) -> Vec<String> {
        drive::owned_volumes(options, vmid)
    }

    fn named_volumes(object: &Value) -> Vec<(String, String)> {
        volumes::named(object)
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
        addresses::on_device(state, interface, family)
    }

    async fn refresh(pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        read::refresh(pve, refresh).await
    }

    fn veil(plan: &mut Plan) {
        password::veil(plan);
    }

    fn unveil(apply: &mut Apply) {
        password::unveil(apply);
    }

    fn conceal(config: &Value, state: &mut Value, private: &mut Private) {
        password::conceal(config, state, private);
    }

    fn intend(plan: &mut Plan, stored: Option<&Stored>) -> Vec<Diagnostic> {
        intent::intend(plan, stored)
    }

    fn replacements(plan: &Plan, _: &Record) -> Vec<String> {
        intent::other_images(&plan.planned, &plan.prior)
    }

    fn foresee(config: &Value, planned: &Value, source: Option<&Source>) -> Result<Work> {
        Ok(match source {
            Some(source) => clone::foresee(source, config)?,
            None if !inherits(config) => create::foresee(planned, config, 0)?,
            None => Work::default(),
        })
    }

    fn operands(plan: &Plan) -> (Value, Value) {
        intent::operands(plan)
    }

    fn decide(situation: &Situation, prior: &Value, wanted: &Value) -> Result<Work> {
        Ok(steps::decide(situation, prior, wanted)?)
    }

    fn warn(plan: &mut Plan, stored: &Stored, work: &Work) {
        warnings::of_update(plan, stored, work);
    }

    async fn demands(pve: &Proxmox, plan: &Plan, work: &Work, source: Option<&Source>) -> Demands {
        demands::of(pve, plan, work, source)
    }

    fn forget_outdated(plan: &mut Plan, work: &Work, restarts: bool, renamed: &Renamed) {
        if !plan.creates() {
            outdated::forget(plan, work, restarts, renamed);
        }
    }

    fn doubt_forecast(foreseen: &mut Value, options: &Options) {
        super::machine::doubt_pin(foreseen, options);
    }

    fn misreading(config: &Value, template: &Options) -> Option<Diagnostic> {
        clone::missed_disk(config, template)
    }

    fn marker(planned: &Value) -> Option<Marker> {
        Some(Marker(planned.at("smbios.0.uuid").filled()?.to_owned()))
    }

    fn clone_tries(planned: &Value) -> u32 {
        let tries = planned.at("clone.0.retries").as_int();
        tries.and_then(|tries| tries.try_into().ok()).unwrap_or(1)
    }

    async fn make(
        pve: &Proxmox,
        apply: &Apply,
        work: &Work,
        claim: Claim<'_>,
    ) -> Result<Guest, Remains> {
        create::make(pve, apply, work, claim).await
    }

    async fn take_over(
        job: &mut Job<'_>,
        apply: &mut Apply,
        source: Option<&Source>,
    ) -> Result<()> {
        job.bring_to_its_node().await?;
        match source {
            Some(source) => clone::take_over(job, apply, source),
            None => create::take_over(job),
        }
        Ok(())
    }

    fn restarts_once_made(wanted: &Value) -> bool {
        wanted["reboot"].is_true()
    }

    fn goal(apply: &Apply, _: &Record, found: &Found) -> Goal {
        intent::goal(&apply.planned, apply, &found.options)
    }

    fn ties(options: &Options, config: &Value, home: &Home) -> Vec<Tie> {
        ties::of(options, config, home)
    }

    fn storage_moves(job: &Job<'_>) -> Result<BTreeMap<String, String>> {
        Ok(volumes::storage_moves(&job.found.options, &job.wanted))
    }

    fn precedes_shutdown(step: &Step, work: &Work, options: &Options) -> bool {
        restart::precedes_shutdown(step, work, options)
    }

    fn limit(wait: Wait, wanted: &Value, options: &Options) -> Duration {
        let limit = |name| timeout(wanted, name, 1800);
        let grace = match has_agent(options) {
            true => limit("timeout_shutdown_vm"),
            false => limit("timeout_shutdown_vm").min(AGENTLESS_GRACE),
        };
        match wait {
            Wait::Start => limit("timeout_start_vm"),
            Wait::Shutdown => grace,
            Wait::Restart => grace.min(limit("timeout_reboot")),
            Wait::Migration => limit("timeout_migrate"),
        }
    }

    async fn run(job: &mut Job<'_>, step: &Step) -> Result<()> {
        requests::run_past_pending(job, step).await
    }

    async fn left_pending(job: &Job<'_>, work: &Work) -> Result<Vec<String>> {
        restart::left_pending(job, work).await
    }

    async fn describe_failure(job: &mut Job<'_>, outline: &Value) -> Value {
        let mut disks = job.prior["disk"].items().iter();
        if disks.any(|it| it["delete_on_removal"].is_true()) && job.reload().await.is_ok() {
            super::reimage::warn_of_leftovers(job);
        }
        Self::describe(&job.found, outline)
    }

    fn teardown(state: &Value, options: &Options) -> Teardown {
        let shutdown = timeout(state, "timeout_shutdown_vm", 1800);
        let stop = timeout(state, "timeout_stop_vm", 300);
        let is_on = |name: &str| state[name].as_bool().unwrap_or(true);
        Teardown {
            stop: if has_agent(options) && !state["stop_on_destroy"].is_true() {
                Stop::Graceful(shutdown)
            } else {
                Stop::Hard(stop)
            },
            purge: is_on("purge_on_destroy"),
            unreferenced_disks: is_on("delete_unreferenced_disks_on_destroy"),
            timeout: shutdown.max(stop),
        }
    }
}
