//! What this run does with each guest, as far as has been seen.
//!
//! Terraform shows the provider one resource at a time. So before a refusal that another resource
//! of the run could make needless, the provider waits until no more of them come.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use pve::guest::Guest;
use serde::Serialize;
use tfplugin::Value;

use crate::proxmox::Proxmox;
use crate::run::{self, notes};

/// After this long without a word of any guest, Terraform has shown all that it can for now.
const QUIET: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const PAUSE: Duration = Duration::from_millis(25);

/// For every provider alias of the run.
#[derive(Serialize)]
pub enum Fate<'a> {
    /// It is destroyed or replaced.
    Goes(u32),
    /// It is changed in place.
    Changes(u32),
    /// Its owner grows the volume.
    Grows(&'a str),
    /// It detaches the volume.
    Releases(u32, &'a str),
    /// It deletes a disk whose block has gone.
    Erases(u32),
    /// A `proxmox_vm_disk` takes one of its disks over.
    HandsOver(u32),
    /// The `proxmox_vm_disk` of this volume is destroyed or replaced.
    Discarded(&'a str),
    /// Its update or its destroy has begun, or has ended.
    Begun(u32),
    Ended(u32),
}

impl Fate<'_> {
    pub fn note(&self) {
        notes::leave(self);
    }

    pub fn is_noted(&self) -> bool {
        notes::has(self)
    }
}

/// Notes that a guest is being changed, until it is dropped.
pub struct Turn(u32);

impl Turn {
    pub fn begin(vmid: u32) -> Self {
        Fate::Begun(vmid).note();
        Self(vmid)
    }

    pub fn is_under_way(vmid: u32) -> bool {
        Fate::Begun(vmid).is_noted() && !Fate::Ended(vmid).is_noted()
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        Fate::Ended(self.0).note();
    }
}

#[derive(Default)]
pub struct Roll {
    /// The guests in the state that no plan has named yet, with their state. A tainted one stays
    /// here, since its resource is planned as if it were new.
    pub unplanned: BTreeMap<u32, (Guest, Value)>,
    /// The ids of all the guests in the state, so far.
    pub stored: BTreeSet<u32>,
    /// The fixed ids of the guests that are to be made.
    pub made: BTreeSet<u32>,
    calls: usize,
    waiting_calls: usize,
    most_waiting_calls: usize,
    last_call: Option<Instant>,
}

/// Terraform hands over each state before it may have configured the provider.
pub fn roll() -> MutexGuard<'static, Roll> {
    static ROLL: LazyLock<Mutex<Roll>> = LazyLock::new(Mutex::default);
    ROLL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Counts a read or a plan of a guest, until it is dropped.
pub struct Call(());

impl Call {
    pub fn begin() -> Self {
        roll().calls += 1;
        Self(())
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let mut roll = roll();
        roll.calls -= 1;
        roll.last_call = Some(Instant::now());
    }
}

struct Waiting(Instant);

impl Waiting {
    fn begin() -> Self {
        let mut roll = roll();
        let others = roll.waiting_calls;
        roll.waiting_calls += 1;
        roll.most_waiting_calls = match others {
            0 => 1,
            _ => roll.most_waiting_calls.max(others + 1),
        };
        Self(Instant::now())
    }

    fn is_in_vain(&self) -> bool {
        let roll = roll();
        let last = roll.last_call.map_or(self.0, |last| last.max(self.0));
        roll.calls <= roll.waiting_calls && last.elapsed() >= QUIET
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        roll().waiting_calls -= 1;
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Yes,
    No,
    /// The waiting calls took all of `-parallelism`, so Terraform could show nothing more.
    Unsure,
}

impl Proxmox {
    /// Whether `has_happened` comes true while Terraform shows the rest of the run.
    pub async fn will_happen(&self, has_happened: impl Fn() -> bool) -> Answer {
        let waiting = Waiting::begin();
        while !has_happened() {
            if waiting.0.elapsed() > LONGEST_WAIT || self.api.pause(PAUSE).await.is_err() {
                return Answer::Unsure;
            }
            if waiting.is_in_vain() && !has_happened() {
                return match roll().most_waiting_calls < run::parallelism() {
                    true => Answer::No,
                    false => Answer::Unsure,
                };
            }
        }
        Answer::Yes
    }
}
