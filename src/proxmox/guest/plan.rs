//! Plans a guest: what it will be, what that costs, and what is refused.
//!
//! Terraform plans an update before it honours `-replace` or `destroy`. So only an edit of the
//! configuration may fail a plan; drift warns.

use anyhow::{Context, Result};
use pve::guest::{Guest, Kind};
use tfplugin::{Diagnostic, Plan, Severity, Value};

use super::announce::{self, noun};
use super::cloning::Source;
use super::consent::Announced;
use super::doom::Doom;
use super::driver::may_restart;
use super::placement::{Placement, plan_node, plan_pool};
use super::prospects::Prospect;
use super::recorded::{find, guest_in};
use super::relations::{self, Renamed, Undertaking};
use super::roll::{Fate, roll};
use super::settings::Record;
use super::vmid::{announce_id, fixed_id};
use super::work::{Situation, Work};
use super::{
    Driver, Stored, backup, forecast, ha, id_checks, loss, needs, primary, replacement, restore,
    route, snapshots, succession, twins, unclaimed, unrestarted,
};
use crate::proxmox::Proxmox;
use crate::run;

pub(super) async fn plan<D: Driver>(pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
    if plan.destroys() {
        let doom = announce_loss::<D>(pve, plan, "is destroyed").await?;
        plan.diagnostics
            .extend(loss::check(pve, D::KIND, &doom).await);
        if let Some(pve) = pve {
            succession::plan_destroy(pve, doom.vmid);
        }
        return Ok(());
    }
    let checker = pve.filter(|pve| pve.checks_enabled());

    // What the guest is to be, and where. `stored` is `None` for a new one.
    let stored = recall::<D>(pve, plan).await?;
    let mut findings = intend::<D>(pve, plan, stored.as_ref());
    let (mut migrates, mut is_planned_again, mut predecessor) = (false, false, None);
    if let Some(stored @ Stored { guest, record }) = &stored {
        migrates = plan_node(pve, plan, record, guest).await? == Placement::Migrates;
        findings.extend(plan_replacement::<D>(plan, stored));
        if !plan.replace.is_empty() {
            return announce_loss::<D>(pve, plan, "is replaced").await.map(drop);
        }
        findings.extend(checker.and_then(|_| id_checks::of_kept(&plan.config, guest.vmid)));
        announce::unused_clone::<D>(plan, stored);
        restore::warn_if_unused::<D>(plan, stored);
        announce::doomed_loans(plan, stored);
        ha::plan_power::<D>(pve, plan, stored).await?;
        unrestarted::warn::<D>(plan, stored);
        let owes_restart = record.restart_owed && may_restart::<D>(&plan.planned) == Some(true);
        if plan.planned == plan.prior && !owes_restart {
            plan.diagnostics.extend(findings);
            return Ok(());
        }
        is_planned_again = Fate::Changes(guest.vmid).is_noted() || run::applies_saved_plan();
        Fate::Changes(guest.vmid).note();
    } else {
        predecessor = replacement::predecessor::<D>(pve, plan).await;
        succession::plan::<D>(pve, plan, predecessor.as_ref().map(|old| old.vmid));
        if let (Some(pve), None) = (pve, &predecessor) {
            unclaimed::warn::<D>(pve, plan);
        }
    }
    let must_pass = only_undoes_drift::<D>(plan, stored.as_ref(), &findings);

    // Whether a new guest can take its place, and what it is made from.
    let (mut source, mut archived) = (None, None);
    if let Some(old) = &mut predecessor {
        findings.extend(backup::plan_replacement(&plan.planned, old));
        findings.extend(replacement::refuse_doomed_volumes::<D>(plan, old));
        findings.extend(loss::check(pve, D::KIND, old).await);
        if let Some(pve) = checker {
            findings.extend(replacement::refuse_missing_volumes::<D>(pve, plan, old).await);
        }
    }
    if let Some(pve) = checker.filter(|_| plan.creates()) {
        findings.extend(id_checks::of_new::<D>(pve, plan, predecessor.as_mut()).await);
        let checking = replacement::check_source(pve, D::KIND, plan, predecessor.as_mut());
        let (found, obstacles) = checking.await;
        source = found;
        findings.extend(obstacles);
        match restore::check(pve, D::KIND, &plan.planned).await {
            Ok(found) => archived = found,
            Err(problem) => findings.push(problem),
        }
    }

    // What that takes.
    let mut work = decide::<D>(plan, stored.as_ref(), source.as_ref().or(archived.as_ref()))?;
    let mut is_live = false;
    match (&stored, pve, checker) {
        (Some(stored), Some(pve), _) if migrates => {
            is_live = route::plan::<D>(pve, plan, stored, &mut work).await;
        }
        (None, _, Some(pve)) => {
            route::of_clone::<D>(pve, &plan.config, source.as_ref(), &mut work).await;
            twins::warn::<D>(pve, plan).await;
        }
        _ => {}
    }
    findings.append(&mut work.refusals);
    findings.append(&mut work.warnings);

    // What the user is told of it.
    let mut restarts = false;
    if let Some(stored) = &stored {
        announce::detaching(plan, &stored.guest, &work);
        restarts = announce::restart::<D>(plan, stored, &work, migrates, &mut findings);
        let announced = Announced {
            restart: restarts,
            migration: migrates && stored.record.running && !plan.planned["started"].is_empty(),
        };
        announced.store(&mut plan.private);
        let snapshot = snapshots::plan(checker, plan, &stored.guest, &work, restarts, migrates);
        findings.extend(snapshot.await);
        D::warn(plan, stored, &work);
    }

    // Whether other guests and the cluster will let it through.
    let node = plan.planned["node_name"].text().to_owned();
    let change = stored.as_ref().map(|Stored { guest, record }| Undertaking {
        guest,
        options: &record.options,
        work: &work,
        target: migrates.then_some(&node),
        is_live,
    });
    findings.extend(relations::judge::<D>(checker, plan, &work, change.as_ref()).await);
    if let Some(pve) = checker {
        let old = predecessor.as_mut();
        findings.extend(needs::check::<D>(pve, plan, &work, source.as_ref(), old).await);
    }

    // What only the apply can tell, and what can be told after all.
    let mut renamed = Renamed::default();
    if let Some(change) = &change {
        renamed = Renamed::by(change, pve).await;
        if renamed.any() || change.changes_volumes() {
            plan.planned.set("volumes", Value::Unknown);
        }
    }
    D::forget_outdated(plan, &work, restarts, &renamed);
    let present = stored.as_ref().map(|it| &it.record.options);
    primary::plan::<D>(plan, present);
    if plan.creates() {
        forecast::show::<D>(checker, plan, source.as_ref(), predecessor.as_mut());
    }
    if let Some((pve, prospect)) = pve.zip(Prospect::of::<D>(&plan.config, present, &work)) {
        let replaces = predecessor.as_ref().map(|old| old.vmid);
        let changed = replaces.or(stored.as_ref().map(|it| it.guest.vmid));
        let changed = changed.filter(|_| !is_planned_again);
        let race = changed.and_then(|vmid| prospect.contradiction::<D>(pve, vmid));
        // A replaced template may be gone when the clone is made.
        findings.extend(race.map(|it| if plan.creates() { it } else { it.softened() }));
        prospect.note(pve, fixed_id(&plan.planned), replaces);
    }
    if let Some(old) = predecessor {
        old.store(&mut plan.private);
    }
    plan.diagnostics.admit(findings, must_pass);
    Ok(())
}

async fn announce_loss<D: Driver>(
    pve: Option<&Proxmox>,
    plan: &mut Plan,
    fate: &str,
) -> Result<Doom> {
    let guest = guest_in(D::KIND, &plan.prior)?;
    Fate::Goes(guest.vmid).note();
    roll().unplanned.remove(&guest.vmid);
    let mut doom = Doom::of::<D>(&guest, &plan.prior);
    let mut warnings = loss::announce::<D>(pve, &plan.prior, &mut doom, fate).await;
    if let (Some(loss), [cause]) = (warnings.first_mut(), &plan.replace[..]) {
        loss.detail
            .extend(D::alternative(cause).map(|it| format!("\n\n{it}")));
    }
    plan.diagnostics.extend(warnings);
    doom.store(&mut plan.private);
    Ok(doom)
}

async fn recall<D: Driver>(pve: Option<&Proxmox>, plan: &Plan) -> Result<Option<Stored>> {
    if plan.creates() {
        return Ok(None);
    }
    let guest = guest_in(D::KIND, &plan.prior)?;
    roll().unplanned.remove(&guest.vmid);
    let record = match (Record::load(&plan.private), pve) {
        (Some(record), _) => record,
        // bpg's state, under -refresh=false.
        (None, Some(pve)) => {
            let gone = || format!("the {} is gone; plan with a refresh", noun(D::KIND));
            let found = find::<D>(pve, &plan.prior, None).await?;
            D::adopt(&plan.prior, &found.with_context(gone)?)
        }
        (None, None) => Record::of_peer(D::attributes(), &plan.prior),
    };
    Ok(Some(Stored { guest, record }))
}

/// Sets the planned state. Returns what stands in the way of the configuration.
fn intend<D: Driver>(
    pve: Option<&Proxmox>,
    plan: &mut Plan,
    stored: Option<&Stored>,
) -> Vec<Diagnostic> {
    let Some(stored) = stored else {
        plan.planned = forecast::blind::<D>(&plan.config);
        announce_id(pve, &plan.planned);
        let mut findings = D::intend(plan, None);
        findings.extend(refuse_own_clone::<D>(&plan.planned));
        return findings;
    };
    let mut findings = D::intend(plan, Some(stored));
    plan_pool(plan, &stored.record);
    findings.extend(hold_template(plan, stored));
    Doom::of::<D>(&stored.guest, &plan.prior).store(&mut plan.private);
    findings
}

fn refuse_own_clone<D: Driver>(planned: &Value) -> Option<Diagnostic> {
    let vmid = planned["vm_id"].as_int()?;
    let summary = format!("A {} cannot be its own clone", noun(D::KIND));
    (planned.at("clone.0.vm_id").as_int() == Some(vmid))
        .then(|| Diagnostic::error(summary, "`vm_id` and `clone.vm_id` are the same.").at("vm_id"))
}

/// Turning a template back is refused, unless it was converted outside Terraform.
fn hold_template(plan: &mut Plan, Stored { guest, record }: &Stored) -> Option<Diagnostic> {
    if !plan.prior["template"].is_true() {
        return None;
    }
    let is_turned_back = plan.planned["template"].is_empty();
    plan.planned.set("template", true);
    // A template has no power state, and bpg stores none.
    plan.planned.set("started", &plan.prior["started"]);
    let back = match guest.kind {
        Kind::Qemu => "back into a VM",
        Kind::Lxc => "back",
    };
    let detail = format!(
        "{} is a template, and Proxmox cannot turn one {back}. Set `template = true`, and clone it.",
        guest.title()
    );
    let finding = Diagnostic::error("A template stays a template", detail).at("template");
    is_turned_back.then(|| match record.baseline("template").is_true() {
        true => finding,
        false => finding.softened(),
    })
}

/// Whether a value that says how a guest was made has given way to another.
pub fn names_another(planned: &Value, prior: &Value) -> bool {
    // bpg once stored -1 for an id that it chose.
    planned != prior && !planned.is_empty() && !prior.is_empty() && *prior != Value::Int(-1)
}

/// Notes what calls for another guest. Nobody imports one in order to lose it, so that is refused.
fn plan_replacement<D: Driver>(
    plan: &mut Plan,
    Stored { guest, record }: &Stored,
) -> Vec<Diagnostic> {
    let ids = ["vm_id", "clone.0.vm_id"].into_iter();
    let paths: Vec<String> = ids
        .filter(|path| names_another(plan.planned.at(path), plan.prior.at(path)))
        .map(Into::into)
        .chain(D::replacements(plan, record))
        .collect();
    if record.imported {
        return Vec::from_iter(paths.iter().map(|path| conflict(plan, path, guest)));
    }
    plan.replace.extend(paths);
    Vec::new()
}

fn conflict(plan: &Plan, path: &str, guest: &Guest) -> Diagnostic {
    let noun = noun(guest.kind);
    let detail = format!(
        "{} was imported with `{path} = {}`, which cannot change. Set that, or omit it.\n\n\
         To destroy the {noun} and make another instead, once it is in the state:\n\n  terraform taint <address>",
        guest.title(),
        plan.prior.at(path)
    );
    Diagnostic::error(
        format!("The configuration conflicts with the imported {noun}"),
        detail,
    )
    .at(path)
}

fn only_undoes_drift<D: Driver>(plan: &Plan, stored: Option<&Stored>, held: &[Diagnostic]) -> bool {
    // What was held back is not in the plan, so the plan alone would pass it off as drift.
    stored.is_some_and(|stored| stored.record.only_undoes_drift(D::attributes(), plan))
        && held
            .iter()
            .all(|finding| finding.severity != Severity::Error)
}

fn decide<D: Driver>(
    plan: &Plan,
    stored: Option<&Stored>,
    source: Option<&Source>,
) -> Result<Work> {
    let Some(Stored { guest, record }) = stored else {
        let mut work = D::foresee(&plan.config, &plan.planned, source)?;
        work.warnings
            .extend(source.and_then(|source| source.lock_warning.clone()));
        return Ok(work);
    };
    let (prior, wanted) = D::operands(plan);
    D::decide(
        &Situation::recorded(record, guest.vmid, &prior),
        &prior,
        &wanted,
    )
}
