//! Finds the guests that use a volume, by reading each guest once for all who ask.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use pve::cluster::NodeStatus;
use pve::guest::{Guest, Holdings, Lookup};
use pve::ids::VolumeId;
use tfplugin::Diagnostic;

use super::User;
use crate::proxmox::Proxmox;

/// A guest that this process writes to is read again at once; another, after this long.
pub(super) const MEMORY: Duration = Duration::from_secs(30);
const READS_AT_ONCE: usize = 8;

#[derive(Default)]
struct Survey {
    seen: tokio::sync::Mutex<Seen>,
    /// The guests that have changed since, by id; `None` for one that is gone.
    changed: Mutex<BTreeMap<u32, Option<Guest>>>,
}

#[derive(Default)]
struct Seen {
    since: Option<Instant>,
    /// Each guest, with its references once they have been needed.
    guests: BTreeMap<u32, (Guest, Option<Holdings>)>,
}

#[derive(Default)]
pub struct Users {
    pub known: Vec<User>,
    /// For the guests that could not be read.
    pub doubt: Option<Diagnostic>,
}

impl Proxmox {
    /// `guest` is `None` if it has been destroyed.
    pub fn survey_anew(&self, vmid: u32, guest: Option<&Guest>) {
        let survey = self.shared::<Survey>();
        let changed = survey.changed.lock();
        (changed.unwrap_or_else(PoisonError::into_inner)).insert(vmid, guest.cloned());
    }

    /// The guests other than `asker` that use one of `volumes`, as its node has them.
    pub async fn users_of(&self, asker: &Guest, volumes: &[String]) -> Result<Users> {
        if volumes.is_empty() {
            return Ok(Users::default());
        }
        let storages = self.cluster.storages(&asker.node).await?;
        // A storage that the caller may not see could be shared.
        let is_local = |volume: &String| {
            let id = VolumeId::parse(volume).storage;
            (storages.iter()).any(|it| Some(it.id.as_str()) == id && !it.is_shared)
        };
        let is_near = |guest: &Guest| guest.node == asker.node;
        let reaches_far = !volumes.iter().all(is_local);
        let could_use = |it: &Guest| it.vmid != asker.vmid && (reaches_far || is_near(it));

        let survey = self.shared::<Survey>();
        let mut seen = survey.seen.lock().await;
        let unread = self.catch_up(&survey, &mut seen, &could_use).await?;
        let mut known = Vec::new();
        for (guest, holdings) in seen.guests.values().filter(|it| could_use(&it.0)) {
            for reference in holdings.iter().flat_map(|it| &it.references) {
                let used = volumes.iter().find(|volume| {
                    (reference.volume == **volume || reference.rests_on(volume))
                        && (is_near(guest) || !is_local(volume))
                });
                known.extend(used.map(|volume| User {
                    guest: guest.clone(),
                    reference: reference.clone(),
                    volume: volume.clone(),
                }));
            }
        }
        let place = |it: &User| {
            (
                it.guest.vmid,
                it.volume.clone(),
                it.reference.snapshot.clone(),
            )
        };
        known.sort_by_key(place);
        known.dedup_by_key(|it| place(it));
        let doubt = (!unread.is_empty()).then(|| {
            let detail = format!(
                "{asker} has volumes on shared storage, and these nodes are offline: {}. Whether a guest there uses one of them is not known.",
                Vec::from_iter(unread).join(", ")
            );
            Diagnostic::warning("The guests of an offline node were not checked", detail)
        });
        Ok(Users { known, doubt })
    }

    /// What `find` makes of each guest that can be read.
    pub(super) async fn survey_all<T>(
        &self,
        find: impl Fn(&Holdings) -> Option<T>,
    ) -> Result<Vec<(Guest, T)>> {
        let survey = self.shared::<Survey>();
        let mut seen = survey.seen.lock().await;
        self.catch_up(&survey, &mut seen, &|_: &Guest| true).await?;
        let guests = seen.guests.values();
        Ok(guests
            .filter_map(|(guest, holdings)| Some((guest.clone(), find(holdings.as_ref()?)?)))
            .collect())
    }

    /// Reads the `wanted` guests that are not known yet. Returns the offline nodes that have any.
    async fn catch_up(
        &self,
        survey: &Survey,
        seen: &mut Seen,
        wanted: &(impl Fn(&Guest) -> bool + Sync),
    ) -> Result<BTreeSet<String>> {
        let changed = {
            let changed = survey.changed.lock();
            std::mem::take(&mut *changed.unwrap_or_else(PoisonError::into_inner))
        };
        for (vmid, guest) in changed {
            match guest {
                Some(guest) => seen.guests.insert(vmid, (guest, None)),
                None => seen.guests.remove(&vmid),
            };
        }
        let is_renewed = seen.since.is_none_or(|since| since.elapsed() > MEMORY);
        if is_renewed {
            self.cluster.forget_guests();
            let rows = self.cluster.guests().await?;
            let guests = rows
                .values()
                .map(|row| (row.vmid, (Guest::from(row), None)));
            seen.guests = guests.collect();
        }
        let nodes = self.cluster.nodes().await?;
        let is_offline = |guest: &Guest| {
            (nodes.iter()).any(|node| node.name == guest.node && node.status == NodeStatus::Offline)
        };
        let unknown = (seen.guests.values())
            .filter(|(guest, references)| references.is_none() && wanted(guest));
        let (offline, online): (Vec<Guest>, Vec<Guest>) = unknown
            .map(|(guest, _)| guest.clone())
            .partition(is_offline);
        let reads = stream::iter(online).map(|guest| self.look_at(guest));
        let read: Vec<_> = reads.buffer_unordered(READS_AT_ONCE).try_collect().await?;
        for (guest, references) in read {
            match references {
                Some(_) => seen.guests.insert(guest.vmid, (guest, references)),
                None => seen.guests.remove(&guest.vmid),
            };
        }
        if is_renewed {
            seen.since = Some(Instant::now());
        }
        Ok(offline.into_iter().map(|guest| guest.node).collect())
    }

    /// Where the guest is, and its references unless it is gone.
    async fn look_at(&self, mut guest: Guest) -> Result<(Guest, Option<Holdings>)> {
        if let Ok(references) = self.cluster.holdings_of(&guest).await {
            return Ok((guest, Some(references)));
        }
        let context = format!("asking which volumes {guest} uses");
        let mut lookup = self.cluster.find_guest(&guest).await;
        if let Ok(Lookup::OtherKind(other)) = lookup {
            guest = other;
            lookup = self.cluster.find_guest(&guest).await;
        }
        Ok(match lookup.context(context)? {
            Lookup::Here(found) => (found.guest, Some(Holdings::of(found.options.iter()))),
            _ => (guest, None),
        })
    }
}
