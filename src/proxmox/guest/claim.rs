//! Making a guest under an id that others may be after too.
//!
//! A guest is ours only if our own task made it, or if it carries the marker that went with our
//! request. Whoever loses a race for an id leaves the winner's guest alone.

use std::time::{Duration, Instant};

use pve::api::{Error, Options, Phrase, Request};
use pve::guest::{Found, Guest, Kind, Lookup};
use tfplugin::{Apply, Diagnostic, Value, notify};

use super::twins::Likeness;
use super::vmid::{fixed_id, id_taken};
use super::{Driver, Reservations, stranded, timeout, vacancy};
use crate::proxmox::Proxmox;

const MOST_LOST_RACES: u32 = 100;
const MOST_LOST_REPLIES: u32 = 3;
const MOST_STRANDINGS: u32 = 3;
const UNCONFIRMED: &str = "unconfirmed:";

/// Text that is sent with a create, and that no other guest has.
#[derive(Clone)]
pub struct Marker(pub String);

impl Marker {
    pub fn random() -> Self {
        Self(uuid::Uuid::new_v4().to_string())
    }

    pub fn is_on(&self, options: &Options) -> bool {
        options.iter().any(|(_, value)| value.contains(&self.0))
    }

    /// A description that carries it, for a clone.
    pub fn description(&self) -> String {
        format!("Terraform is setting this guest up. {}", self.0)
    }

    /// What a state holds in place of the guest's identity until the guest has been read.
    pub fn as_identity(&self) -> String {
        format!("{UNCONFIRMED}{}", self.0)
    }

    pub fn from_identity(identity: &str) -> Option<Self> {
        identity
            .strip_prefix(UNCONFIRMED)
            .map(|marker| Self(marker.to_owned()))
    }
}

pub struct Claim<'a> {
    /// Its kind and node; the id is replaced unless `fixed_id`.
    pub guest: Guest,
    pub fixed_id: bool,
    pub marker: Option<&'a Marker>,
    /// Proxmox refuses a taken id before it copies anything, and a clone's marker is never reused.
    /// So for one that has a marker, nobody need ask first whether the id is free.
    pub is_marked_clone: bool,
    /// The guest that is copied.
    pub source: Option<&'a Guest>,
    pub timeout: Duration,
    /// How often a task that fails and leaves nothing may be run in all.
    pub tries: u32,
    pub likeness: &'a Likeness,
}

impl<'a> Claim<'a> {
    /// Of the planned id, or any, on the planned node.
    pub(super) fn of_plan<D: Driver>(
        planned: &Value,
        marker: Option<&'a Marker>,
        likeness: &'a Likeness,
    ) -> Self {
        let limit = if planned["clone"].is_empty() {
            "timeout_create"
        } else {
            "timeout_clone"
        };
        let vmid = fixed_id(planned);
        Self {
            guest: Guest {
                kind: D::KIND,
                vmid: vmid.unwrap_or(0),
                node: planned["node_name"].to_string(),
            },
            fixed_id: vmid.is_some(),
            marker,
            is_marked_clone: marker.is_some() && !planned["clone"].is_empty(),
            source: None,
            timeout: timeout(planned, limit, 1800),
            tries: D::clone_tries(planned),
            likeness,
        }
    }
}

/// Puts a guest that may exist into the state, with the marker in its attribute `identity`.
pub fn own(
    made: Result<Guest, Remains>,
    apply: &mut Apply,
    identity: &str,
    marker: Option<&Marker>,
) -> anyhow::Result<Guest> {
    if let Ok(guest)
    | Err(Remains {
        guest: Some(guest), ..
    }) = &made
    {
        apply.state = (apply.planned.clone())
            .with("id", guest.vmid.to_string())
            .with("vm_id", guest.vmid)
            .with("node_name", &guest.node)
            .with(identity, marker.map(Marker::as_identity));
    }
    made.map_err(|remains| remains.error)
}

/// A failure, and the guest that it has or may have left behind, which belongs in the state.
pub struct Remains {
    pub error: anyhow::Error,
    pub guest: Option<Guest>,
}

impl<E: Into<anyhow::Error>> From<E> for Remains {
    fn from(error: E) -> Self {
        Self {
            error: error.into(),
            guest: None,
        }
    }
}

/// How far a request that did not succeed has got.
#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Refused,
    /// There was no reply, so it may be running unseen.
    Lost,
    TaskEnded,
    TaskRunning,
}

enum Owner {
    Us,
    Stranger,
    Nobody,
}

impl Proxmox {
    /// Sends `request(vmid)` until it has made a guest.
    pub async fn claim(
        &self,
        claim: Claim<'_>,
        request: impl Fn(u32) -> anyhow::Result<Request> + Send + Sync,
    ) -> Result<Guest, Remains> {
        let started = Instant::now();
        let mut guest = claim.guest.clone();
        if !claim.fixed_id {
            guest.vmid = self.reserve_vmid(&guest.node).await?;
        } else {
            vacancy::wait_for_release(self, guest.vmid, claim.timeout).await?;
            if !claim.is_marked_clone && !self.cluster.is_vmid_free(guest.vmid).await? {
                return Err(self.id_in_use(&guest).await.into());
            }
        }
        self.shared::<Reservations>().take(guest.vmid);
        let (mut lost_races, mut lost_replies, mut tries) = (0, 0, 1);
        let mut strandings = 0;
        let locks_first = guest.kind == Kind::Lxc || claim.source.is_none();
        loop {
            if let Some(report) = claim
                .source
                .and_then(|it| self.shared::<Reservations>().stranding_of(it))
            {
                return Err(report.into());
            }
            if let Some(marker) = claim.marker.filter(|_| !claim.fixed_id) {
                claim.likeness.note_attempt(marker, guest.vmid);
            }
            let left = claim.timeout.saturating_sub(started.elapsed());
            let request = match locks_first {
                true => request(guest.vmid)?.locks_before_task(),
                false => request(guest.vmid)?.starts_task(),
            };
            let Err((error, progress)) = self.attempt(request, left).await else {
                break;
            };
            if locks_first && error.is_without_worker() {
                strandings += 1;
                let may_go_on = strandings < MOST_STRANDINGS;
                guest.vmid = self
                    .id_after_stranding(&claim, &guest, &error, may_go_on)
                    .await?;
                continue;
            }
            lost_replies += u32::from(progress == Progress::Lost);
            let may_be_ours = lost_replies > 0
                || progress == Progress::TaskRunning
                || (progress == Progress::TaskEnded
                    && !error.is(Phrase::IdTaken(guest.vmid))
                    && !error.is_locked());
            let failure = anyhow::Error::from(error.clone()).context(format!("making {guest}"));
            let owner = match claim.marker {
                _ if !may_be_ours => Ok(if error.is(Phrase::IdTaken(guest.vmid)) {
                    Owner::Stranger
                } else {
                    Owner::Nobody
                }),
                Some(marker) => {
                    self.owner(
                        &guest,
                        marker,
                        if lost_replies > 0 {
                            left
                        } else {
                            Duration::ZERO
                        },
                    )
                    .await
                }
                None => {
                    return Err(failure
                        .context("see whether the guest exists, and import it if it is this one")
                        .into());
                }
            };
            let may_go_on = self.api.ensure_running().is_ok() && started.elapsed() < claim.timeout;
            match (owner, progress) {
                (Ok(Owner::Us), Progress::Lost | Progress::Refused) => break,
                (Ok(Owner::Us), Progress::TaskEnded) if error.is(Phrase::IdTaken(guest.vmid)) => {
                    break;
                }
                (Ok(Owner::Stranger), _) if claim.fixed_id => {
                    return Err(self.id_in_use(&guest).await.into());
                }
                (Ok(Owner::Stranger), _) if may_go_on && lost_races < MOST_LOST_RACES => {
                    (lost_races, lost_replies) = (lost_races + 1, 0);
                    guest.vmid = self.reserve_vmid(&guest.node).await?;
                }
                (Ok(Owner::Nobody), _) if may_go_on && error.is_locked() => {
                    self.api.pause_since(started).await?
                }
                // Under the same id, a second request cannot make a second guest.
                (Ok(Owner::Nobody), Progress::Lost)
                    if may_go_on && lost_replies < MOST_LOST_REPLIES => {}
                (Ok(Owner::Nobody), Progress::TaskEnded) if may_go_on && tries < claim.tries => {
                    tries += 1
                }
                (Ok(Owner::Nobody), Progress::Refused | Progress::TaskEnded)
                | (Ok(Owner::Stranger), _) => return Err(failure.into()),
                // The state holds it under the marker, so that only a guest with that is ever touched.
                _ => {
                    return Err(Remains {
                        error: failure,
                        guest: Some(guest),
                    });
                }
            }
        }
        self.cluster.forget_guests();
        self.cluster.forget_pools();
        self.survey_anew(guest.vmid, Some(&guest));
        Ok(guest)
    }

    /// The id to try next, after a request that claimed that of `guest` and started no task.
    async fn id_after_stranding(
        &self,
        claim: &Claim<'_>,
        guest: &Guest,
        cause: &Error,
        may_go_on: bool,
    ) -> anyhow::Result<u32> {
        match self.clear_stranded(guest).await {
            Ok(true) if may_go_on => return Ok(guest.vmid),
            Ok(true) => return Err(cause.clone().into()),
            Ok(false) => {}
            Err(error) => tracing::warn!("{guest} could not be cleared: {error:#}"),
        }
        let report = stranded::report(guest, claim.source, cause);
        if let Some(source) = claim.source {
            self.shared::<Reservations>()
                .note_stranding(source, report.clone());
        }
        if claim.fixed_id || claim.source.is_some() || !may_go_on {
            return Err(report.into());
        }
        notify(report);
        self.reserve_vmid(&guest.node).await
    }

    pub(super) async fn id_in_use(&self, guest: &Guest) -> Diagnostic {
        let vmid = guest.vmid;
        let found = self.cluster.read_guest(guest).await.ok();
        (found.as_ref().and_then(stranded::suspect)).unwrap_or_else(|| id_taken(vmid))
    }

    /// A task that outlasts the wait is aborted.
    async fn attempt(&self, request: Request, timeout: Duration) -> Result<(), (Error, Progress)> {
        let task = self.api.start(request).await.map_err(|error| {
            let progress = if error.is_uncertain() {
                Progress::Lost
            } else {
                Progress::Refused
            };
            (error, progress)
        })?;
        let Some(task) = task else {
            return Ok(());
        };
        match self.api.wait(&task, timeout).await {
            Err(error @ Error::TaskFailed { .. }) => Err((error, Progress::TaskEnded)),
            Err(error) => match self.api.abort_and_wait(&task).await {
                Ok(Some(ending)) => ending.map_err(|_| (error, Progress::TaskEnded)),
                _ => Err((error, Progress::TaskRunning)),
            },
            Ok(()) => Ok(()),
        }
    }

    /// Whose guest has the id. One that is still being made has no marker yet, so it is waited for.
    async fn owner(
        &self,
        guest: &Guest,
        marker: &Marker,
        patience: Duration,
    ) -> anyhow::Result<Owner> {
        let is_over = |seen: &anyhow::Result<_>| {
            !matches!(seen, Ok(Lookup::Here(Found { lock: Some(_), .. })))
        };
        let waited = self
            .api
            .wait_until(patience, |_| self.cluster.find_guest(guest), is_over);
        match waited.await.unless_interrupted()?? {
            Lookup::Gone => Ok(Owner::Nobody),
            Lookup::Here(Found {
                lock: Some(lock), ..
            }) => anyhow::bail!("{guest} is locked ({lock})"),
            Lookup::Here(found) if marker.is_on(&found.options) => Ok(Owner::Us),
            _ => Ok(Owner::Stranger),
        }
    }
}
