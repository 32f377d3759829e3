//! Making a guest, from nothing or as a clone. From the moment it may exist, it is in the state.

use anyhow::Result;
use tfplugin::{Apply, Value};

use super::claim::own;
use super::cloning::Source;
use super::job::{Goal, Job};
use super::prospects::Prospect;
use super::recorded::guest_in;
use super::settings::Record;
use super::succession::Inheritance;
use super::twins::{self, Likeness};
use super::{Claim, Driver, Marker, Moment, Wait, forecast, is_started, route, unclaimed};
use crate::proxmox::Proxmox;

pub(super) async fn create<D: Driver>(pve: &Proxmox, apply: &mut Apply) -> Result<()> {
    let mut marker = None;
    let mut inheritance = Inheritance::claim::<D>(pve, &apply.planned, &mut apply.private).await;
    let unforeseen = forecast::withdrawn::<D>(&apply.config, &apply.planned);
    let shown = std::mem::replace(&mut apply.planned, unforeseen);
    let outcome = make::<D>(pve, apply, &mut marker, &mut inheritance).await;
    apply.planned = shown;
    let made = guest_in(D::KIND, &apply.state).ok();
    let runs = outcome.is_ok() && apply.state["started"].is_true();
    if made.is_some() {
        unclaimed::note_made::<D>(pve, &apply.planned);
    }
    let made = made.as_ref().map(|guest| (guest, runs));
    inheritance.conclude(pve, made, &apply.planned).await;
    if let Some(marker) = &marker {
        twins::note_end(pve, marker);
    }
    outcome
}

/// Sets `marker` before anything is sent.
async fn make<D: Driver>(
    pve: &Proxmox,
    apply: &mut Apply,
    marker: &mut Option<Marker>,
    inheritance: &mut Inheritance,
) -> Result<()> {
    let mut record = Record::default();
    record.declare(D::attributes(), &apply.config);
    record.declared.insert("started".into());
    record.store(&mut apply.private);

    let planned = &apply.planned;
    let template = pve.clone_source(D::KIND, planned).await?;
    let source = template.clone().or(pve.archived(D::KIND, planned).await?);
    let mut work = D::foresee(&apply.config, planned, source.as_ref())?;
    let route = route::of_clone::<D>(pve, &apply.config, template.as_ref(), &mut work).await;
    pve.ensure_lasting_disks_are_free::<D>(planned).await?;
    let work = work.unless_refused()?;
    *marker = match &source {
        // The marker would take the place of a description that cannot be read back.
        Some(source) if source.options.is_none() && apply.config["description"].is_null() => None,
        Some(_) => Some(Marker::random()),
        None => Some(D::marker(planned).unwrap_or_else(Marker::random)),
    };
    let likeness = Likeness::of::<D>(pve, planned);
    let claim = Claim::of_plan::<D>(planned, marker.as_ref(), &likeness);
    let made = match &source {
        Some(source) if template.is_none() => pve.restore_guest(source, planned, claim).await,
        Some(source) => {
            let (parameter, attribute) = D::NAME;
            let name = (parameter, planned.at(attribute).filled());
            pve.clone_guest(&source.guest, planned, claim, name).await
        }
        None => D::make(pve, apply, &work, claim).await,
    };
    let guest = own(made, apply, D::IDENTITY, marker.as_ref())?;
    if let Some(prospect) = Prospect::of::<D>(&apply.config, None, &work) {
        prospect.note(pve, Some(guest.vmid), None);
    }

    let found = pve.cluster.read_guest(&guest).await?;
    let goal = Goal::plain(apply.planned.clone());
    let mut job = Job::<D>::new(pve, found, record, Value::Null, goal);
    job.route = route;
    let outcome = complete(&mut job, apply, source.as_ref(), inheritance).await;
    job.store(apply, outcome).await
}

async fn complete<D: Driver>(
    job: &mut Job<'_, D>,
    apply: &mut Apply,
    source: Option<&Source>,
    inheritance: &mut Inheritance,
) -> Result<Moment> {
    D::take_over(job, apply, source).await?;
    job.begin()?;
    job.finish().await?;
    (inheritance.begin(job.pve, &job.found.guest, &job.wanted)).await;
    if !is_started(&job.wanted) {
        return Ok(Moment::Stopped);
    }
    job.start().await?;
    if D::restarts_once_made(&job.wanted) {
        job.shut_down(Wait::Restart).await?;
        job.start().await?;
    }
    Ok(Moment::JustStarted)
}
