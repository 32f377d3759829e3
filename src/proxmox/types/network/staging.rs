//! Carries out a batch of edits to a node's network: all of them, or none.
//!
//! Every edit, whoever makes it, goes to one staged file, and a reload applies all of that file.
//! So none is made while the file holds anyone else's.

use std::time::Duration;

use pve::api::{Client, Error, Phrase, Request, Result};

use super::handover::Half;
use super::listing::{Listing, explain_staged_changes};

const LOCK_PATIENCE: Duration = Duration::from_secs(30);

pub struct Edit {
    pub interface: String,
    pub action: Action,
    pub request: Request,
    pub halves: Vec<Half>,
    /// `None` if it asks for no reload.
    pub reload_timeout: Option<Duration>,
}

pub enum Action {
    Create,
    /// `without_takings` is there if it gains a gateway or a port, and does all but that.
    Update {
        without_takings: Option<Request>,
    },
    Delete,
}

impl Edit {
    fn without_takings(&self) -> Option<&Request> {
        match &self.action {
            Action::Update { without_takings } => without_takings.as_ref(),
            _ => None,
        }
    }

    fn may_take(&self) -> bool {
        matches!(self.action, Action::Create) || self.without_takings().is_some()
    }
}

pub struct Outcome {
    /// Whether the node's files may hold the edit, even if it failed.
    pub written: bool,
    /// Whether Proxmox said that it staged the edit.
    pub accepted: bool,
    pub result: Result<()>,
}

impl Outcome {
    pub fn unwritten(result: Result<()>) -> Self {
        Self {
            written: false,
            accepted: false,
            result,
        }
    }
}

async fn own_listing(api: &Client, node: &str) -> Result<Listing> {
    let listing = Listing::fetch_settled(api, node).await?;
    match listing.has_foreign_changes() {
        true => Err(Error::Unusable(explain_staged_changes(node))),
        false => Ok(listing),
    }
}

/// Applies the edits that asked for no reload of their own.
pub async fn apply_deferred(api: &Client, node: &str, timeout: Duration) -> Result<()> {
    let batch = Batch {
        api,
        node,
        before: own_listing(api, node).await?,
        edits: &[],
    };
    batch
        .finish(Some(timeout))
        .await
        .map_err(|(error, _)| error)
}

/// One outcome for each edit.
pub async fn carry_out(api: &Client, node: &str, edits: &[Edit]) -> Vec<Outcome> {
    let before = own_listing(api, node).await;
    let mut outcomes = Vec::from_iter(edits.iter().map(|_| Outcome::unwritten(Ok(()))));
    let before = match before {
        Ok(before) => before,
        Err(error) => return fail_all(outcomes, &error, false),
    };
    let batch = Batch {
        api,
        node,
        before,
        edits,
    };
    let Err((culprit, error)) = batch.stage(&mut outcomes).await else {
        let timeout = edits.iter().filter_map(|edit| edit.reload_timeout).max();
        return match batch.finish(timeout).await {
            Ok(()) => outcomes,
            Err((error, discarded)) => fail_all(outcomes, &error, discarded),
        };
    };
    let discarded = !outcomes.iter().any(|it| it.written) || batch.discard().await;
    let mut problem = format!(
        "This change was not applied, as it shares a reload of node {node} with that to {}, which failed.",
        edits[culprit].interface
    );
    if !discarded && batch.before.has_staged_changes() {
        problem +=
            " Part of them stays staged, with the earlier changes that have `reload = false`.";
    } else if !discarded {
        problem += &format!(
            " Part of them is still staged. Do not apply that, but discard it, as root on a node:\n\n  pvesh delete /nodes/{node}/network"
        );
    }
    let mut outcomes = fail_all(outcomes, &Error::Unusable(problem), discarded);
    outcomes[culprit].result = Err(error);
    outcomes
}

fn fail_all(mut outcomes: Vec<Outcome>, error: &Error, discarded: bool) -> Vec<Outcome> {
    for outcome in &mut outcomes {
        outcome.written &= !discarded;
        outcome.result = Err(error.clone());
    }
    outcomes
}

struct Batch<'a> {
    api: &'a Client,
    node: &'a str,
    before: Listing,
    edits: &'a [Edit],
}

impl Batch<'_> {
    /// By the index of its edit. All that is given up goes before anything is taken, so that two
    /// interfaces can even trade.
    fn requests(&self) -> Vec<(usize, &Request)> {
        let (takers, others): (Vec<_>, Vec<_>) =
            (self.edits.iter().enumerate()).partition(|(_, edit)| edit.may_take());
        let mut requests = Vec::from_iter(others.iter().map(|(at, edit)| (*at, &edit.request)));
        if takers.len() > 1 {
            let takers = takers.iter();
            requests.extend(takers.filter_map(|(at, edit)| Some((*at, edit.without_takings()?))));
        }
        requests.extend(takers.iter().map(|(at, edit)| (*at, &edit.request)));
        requests
    }

    /// Stops at the first edit that fails.
    async fn stage(&self, outcomes: &mut [Outcome]) -> Result<(), (usize, Error)> {
        for (index, request) in self.requests() {
            let (edit, outcome) = (&self.edits[index], &mut outcomes[index]);
            match self.api.run(request.clone(), LOCK_PATIENCE).await {
                Ok(()) => (outcome.written, outcome.accepted) = (true, true),
                Err(error)
                    if matches!(edit.action, Action::Delete)
                        && error.is(Phrase::NoSuchInterface) => {}
                Err(error) => {
                    outcome.written |= error.is_uncertain();
                    return Err((index, error));
                }
            }
        }
        Ok(())
    }

    fn is_only_ours(&self, staged: &Listing) -> bool {
        let ours = Vec::from_iter(self.edits.iter().map(|edit| edit.interface.as_str()));
        staged.agrees_besides(&self.before, &ours)
    }

    fn path(&self) -> [&str; 3] {
        ["nodes", self.node, "network"]
    }

    /// Whether it did. It does not if someone else has staged an edit since, or if edits with
    /// `reload = false` would go too, which count as made.
    async fn discard(&self) -> bool {
        let staged = Listing::fetch(self.api, self.node).await.ok();
        let Some(staged) = staged.filter(|it| self.is_only_ours(it)) else {
            return false;
        };
        if self.before.has_staged_changes() {
            staged.note_deferred();
            return false;
        }
        self.api.send(Request::delete(self.path())).await.is_ok()
    }

    /// Reloads if there is a `timeout`. With an error comes whether the staged edits were discarded.
    async fn finish(&self, timeout: Option<Duration>) -> Result<(), (Error, bool)> {
        let Self { api, node, .. } = *self;
        let staged = Listing::fetch(api, node)
            .await
            .map_err(|error| (error, false))?;
        if !staged.has_staged_changes() {
            return Ok(());
        }
        if !self.is_only_ours(&staged) {
            let problem = format!(
                "This change is staged, but not applied. {}",
                explain_staged_changes(node)
            );
            return Err((Error::Unusable(problem), false));
        }
        let Some(timeout) = timeout else {
            staged.note_deferred();
            return Ok(());
        };
        let path = self.path();
        let reload = |left| api.run_once(Request::put(path).repeatable().starts_task(), left);
        let is_busy = |error: &Error| error.is(Phrase::ReloadIsBusy);
        let Err(error) = api.wait_out(timeout, is_busy, reload).await else {
            return Ok(());
        };
        // Left staged, our edits would pass for applied at the next refresh, and block the next apply.
        let untouched = Listing::fetch(api, node)
            .await
            .is_ok_and(|now| now.staged_changes() == staged.staged_changes());
        let discarded = untouched && !error.is_uncertain() && self.discard().await;
        Err((error, discarded))
    }
}
