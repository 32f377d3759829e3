//! Gathers the edits to a node's network into batches, each with one reload.
//!
//! The first edit to get the node's turn carries out all that are waiting. The two halves of a
//! gateway's move go in one batch. Terraform may not start the second until the first has returned,
//! so a half whose other is known to come is put off: it returns with nothing written, and joins
//! the other's batch. If that never comes, the node is as it was, and the next plan shows so.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use pve::api::{Client, Error};
use tfplugin::{Diagnostic, notify};
use tokio::sync::{RwLock, oneshot};

use super::handover::Half;
use super::listing::Listing;
use super::staging::{self, Edit, Outcome};

/// Terraform starts independent resources within this time of each other.
const GATHERING: Duration = Duration::from_millis(250);
/// On a busy machine it takes longer, which only the move of a gateway is worth.
const HANDOVER_PATIENCE: Duration = Duration::from_secs(3);

pub enum Served {
    CarriedOut(Outcome),
    PutOff,
}

/// One that was put off has nobody left to reply to.
type Ticket = (Edit, Option<oneshot::Sender<Served>>);

#[derive(Default)]
struct Queue {
    waiting: Vec<Ticket>,
    arrived: HashSet<Half>,
    failed: HashSet<Half>,
}

#[derive(Default)]
struct Desk {
    queue: Mutex<Queue>,
    /// Held for writing from before the first edit is staged until after the reload.
    turn: RwLock<()>,
}

fn desk(node: &str) -> Arc<Desk> {
    // A process serves one provider block, and so one cluster.
    static DESKS: LazyLock<Mutex<HashMap<String, Arc<Desk>>>> = LazyLock::new(Mutex::default);
    let mut desks = DESKS.lock().unwrap_or_else(PoisonError::into_inner);
    desks.entry(node.to_owned()).or_default().clone()
}

/// The listing for a check at plan; `None` while this process has edits of its own under way.
pub async fn listing_at_rest(api: &Client, node: &str) -> Option<Listing> {
    let desk = desk(node);
    let _no_edits = desk.turn.try_read().ok()?;
    Listing::fetch_settled(api, node).await.ok()
}

pub async fn apply_deferred(api: &Client, node: &str, timeout: Duration) -> Result<(), Error> {
    let desk = desk(node);
    let _turn = desk.turn.write().await;
    staging::apply_deferred(api, node, timeout).await
}

/// Stages the edit and returns after the reload that applies it, unless it is put off.
pub async fn submit(api: &Client, node: &str, edit: Edit) -> Served {
    let desk = desk(node);
    let (reply, mut served) = oneshot::channel();
    desk.queue().admit(edit, reply);
    let served = tokio::select! {
        biased;
        served = &mut served => served,
        _turn = desk.turn.write() => {
            desk.serve(api, node).await;
            served.await
        }
    };
    served.unwrap_or(Served::CarriedOut(Outcome {
        written: true,
        accepted: false,
        result: Err(Error::Interrupted),
    }))
}

impl Desk {
    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn serve(&self, api: &Client, node: &str) {
        let started = Instant::now();
        loop {
            tokio::time::sleep(GATHERING).await;
            if self.queue().awaited().is_empty() || started.elapsed() > HANDOVER_PATIENCE {
                break;
            }
        }
        let batch = self.queue().next_batch(api, node);
        let (edits, replies): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        if edits.is_empty() {
            return;
        }
        let objection = edits.iter().find_map(|it| self.queue().objection(it));
        let outcomes = match objection {
            Some(error) => {
                Vec::from_iter(edits.iter().map(|_| Outcome::unwritten(Err(error.clone()))))
            }
            None => staging::carry_out(api, node, &edits).await,
        };
        for ((edit, reply), outcome) in edits.iter().zip(replies).zip(outcomes) {
            if outcome.result.is_err() {
                self.queue().failed.extend(&edit.halves);
            }
            match (reply, &outcome.result) {
                (Some(reply), _) => drop(reply.send(Served::CarriedOut(outcome))),
                (None, Err(error)) => notify(Diagnostic::warning(
                    format!("The change to {} on {node} failed", edit.interface),
                    error.to_string(),
                )),
                (None, Ok(())) => {}
            }
        }
    }
}

impl Queue {
    fn admit(&mut self, edit: Edit, reply: oneshot::Sender<Served>) {
        self.arrived.extend(&edit.halves);
        self.waiting.push((edit, Some(reply)));
    }

    /// Why the edit must not give up a gateway.
    fn objection(&self, edit: &Edit) -> Option<Error> {
        let is_orphaned = |half: &&Half| !half.takes && self.failed.contains(&half.other());
        let Half { gateway, .. } = edit.halves.iter().find(is_orphaned)?;
        Some(Error::Unusable(format!(
            "{} keeps its `{gateway}`, as the interface that was to take it has failed. If that was \
             for coming first, apply without a saved plan, so that the two can wait for each other.",
            edit.interface
        )))
    }

    /// The halves that would complete those which are waiting.
    fn awaited(&self) -> Vec<Half> {
        let halves = self.waiting.iter().flat_map(|(edit, _)| &edit.halves);
        let others = halves.map(|half| half.other());
        others.filter(|it| !self.arrived.contains(it)).collect()
    }

    fn next_batch(&mut self, api: &Client, node: &str) -> Vec<Ticket> {
        let puts_off = self.awaited().iter().any(|it| it.is_announced(api, node));
        let batch;
        (self.waiting, batch) = std::mem::take(&mut self.waiting)
            .into_iter()
            .partition(|(edit, _)| puts_off && !edit.halves.is_empty());
        for reply in self.waiting.iter_mut().filter_map(|it| it.1.take()) {
            drop(reply.send(Served::PutOff));
        }
        batch
    }
}
