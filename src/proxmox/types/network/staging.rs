//! Changing a node's network.
//!
//! Every edit, whoever makes it, goes to one staged file, and a reload applies all of that file.
//! So edits that arrive together share a reload, and none is made while the file holds anyone
//! else's. The first edit to get the node's turn carries out all that are waiting.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use pve::api::{Client, Error, Fields, Phrase, Request, Result};
use serde_json::Value as Json;
use tokio::sync::{RwLock, oneshot};

/// Terraform starts independent resources within this time of each other.
const GATHERING: Duration = Duration::from_millis(250);
/// Another Terraform run, or another provider alias, reloads its staged edits within this time.
const FOREIGN_PATIENCE: Duration = Duration::from_secs(2);
const LOCK_PATIENCE: Duration = Duration::from_secs(30);
/// What is compared to notice another's edit. Proxmox itself adjusts some other settings of a port.
const TELLING: [&str; 10] = [
    "cidr",
    "cidr6",
    "gateway",
    "gateway6",
    "mtu",
    "comments",
    "bridge_ports",
    "bridge_vlan_aware",
    "slaves",
    "ovs_ports",
];

/// A node's interfaces as staged, less the bridges that the caller may not see.
pub struct Listing(Json);

impl Listing {
    pub async fn fetch(api: &Client, node: &str) -> Result<Self> {
        api.send_for_body(Request::get(["nodes", node, "network"]))
            .await
            .map(Self)
    }

    /// Gives edits that are about to be applied the time for that.
    async fn fetch_settled(api: &Client, node: &str) -> Result<Self> {
        let started = Instant::now();
        loop {
            let listing = Self::fetch(api, node).await?;
            if !listing.has_staged_changes() || started.elapsed() > FOREIGN_PATIENCE {
                return Ok(listing);
            }
            api.pause(GATHERING).await?;
        }
    }

    pub fn interface(&self, name: &str) -> Option<&Json> {
        self.0["data"]
            .rows()
            .iter()
            .find(|row| row.text("iface") == name)
    }

    pub fn has_staged_changes(&self) -> bool {
        !self.0.text("changes").is_empty()
    }

    pub fn stages_removal_of(&self, name: &str) -> bool {
        self.0
            .text("changes")
            .contains(&format!("\n-iface {name} "))
    }

    fn settings_besides(&self, ours: &[&str]) -> BTreeMap<String, [Vec<String>; TELLING.len()]> {
        let words = |row: &Json, key| {
            let mut words: Vec<_> = row
                .text(key)
                .split_whitespace()
                .map(str::to_owned)
                .collect();
            words.sort();
            words
        };
        let rows = self.0["data"]
            .rows()
            .iter()
            .map(|row| (row.text("iface"), TELLING.map(|key| words(row, key))));
        rows.filter(|(name, _)| !ours.contains(&name.as_str()))
            .collect()
    }
}

/// The changes themselves are not quoted: the file may hold keys.
pub fn explain_staged_changes(node: &str) -> String {
    format!(
        "Node {node} has staged network changes that are not this run's, and a reload would apply them too. \
         Review them under System > Network. Then, as root on a node, apply or discard them:\n\n  \
         pvesh set /nodes/{node}/network\n  pvesh delete /nodes/{node}/network"
    )
}

pub struct Edit {
    pub interface: String,
    pub request: Request,
    pub reload_timeout: Duration,
}

pub struct Outcome {
    /// Whether the node's files may hold the edit, even if it failed.
    pub written: bool,
    /// Whether Proxmox said that it staged the edit.
    pub accepted: bool,
    pub result: Result<()>,
}

#[derive(Default)]
struct Desk {
    waiting: Mutex<Vec<(Edit, oneshot::Sender<Outcome>)>>,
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

/// Stages the edit and returns after the reload that applies it.
pub async fn apply(api: &Client, node: &str, edit: Edit) -> Outcome {
    let desk = desk(node);
    let waiting = || desk.waiting.lock().unwrap_or_else(PoisonError::into_inner);
    let (reply, mut outcome) = oneshot::channel();
    waiting().push((edit, reply));
    let served = tokio::select! {
        biased;
        served = &mut outcome => served,
        _turn = desk.turn.write() => {
            tokio::time::sleep(GATHERING).await;
            let (edits, replies): (Vec<_>, Vec<_>) = waiting().drain(..).unzip();
            for (reply, outcome) in replies.into_iter().zip(carry_out(api, node, &edits).await) {
                drop(reply.send(outcome));
            }
            outcome.await
        }
    };
    served.unwrap_or(Outcome {
        written: true,
        accepted: false,
        result: Err(Error::Interrupted),
    })
}

async fn carry_out(api: &Client, node: &str, edits: &[Edit]) -> Vec<Outcome> {
    let before = Listing::fetch_settled(api, node).await.and_then(|listing| {
        match listing.has_staged_changes() {
            true => Err(Error::Unusable(explain_staged_changes(node))),
            false => Ok(listing),
        }
    });
    let mut outcomes = Vec::new();
    for edit in edits {
        let result = match &before {
            Ok(_) => api.run(edit.request.clone(), LOCK_PATIENCE).await,
            Err(error) => Err(error.clone()),
        };
        let written = before.is_ok() && result.as_ref().err().is_none_or(Error::is_uncertain);
        outcomes.push(Outcome {
            written,
            accepted: result.is_ok(),
            result,
        });
    }
    if let Ok(before) = before
        && let Err((error, discarded)) = reload(api, node, &before, edits).await
    {
        for outcome in outcomes.iter_mut().filter(|outcome| outcome.written) {
            (outcome.written, outcome.result) = (!discarded, Err(error.clone()));
        }
    }
    outcomes
}

/// With an error comes whether the staged edits were discarded.
async fn reload(
    api: &Client,
    node: &str,
    before: &Listing,
    edits: &[Edit],
) -> Result<(), (Error, bool)> {
    let staged = Listing::fetch(api, node)
        .await
        .map_err(|error| (error, false))?;
    if !staged.has_staged_changes() {
        return Ok(());
    }
    let ours: Vec<_> = edits.iter().map(|edit| edit.interface.as_str()).collect();
    if staged.settings_besides(&ours) != before.settings_besides(&ours) {
        let problem = format!(
            "This change is staged, but not applied. {}",
            explain_staged_changes(node)
        );
        return Err((Error::Unusable(problem), false));
    }
    let path = ["nodes", node, "network"];
    let timeout = edits
        .iter()
        .map(|edit| edit.reload_timeout)
        .max()
        .unwrap_or_default();
    let reload = |left| api.run_once(Request::put(path).repeatable().starts_task(), left);
    let is_busy = |error: &Error| error.is(Phrase::ReloadIsBusy);
    let Err(error) = api.wait_out(timeout, is_busy, reload).await else {
        return Ok(());
    };
    // Left staged, our edits would pass for applied at the next refresh, and block the next apply.
    let untouched = Listing::fetch(api, node)
        .await
        .is_ok_and(|now| now.0["changes"] == staged.0["changes"]);
    let discarded =
        untouched && !error.is_uncertain() && api.send(Request::delete(path)).await.is_ok();
    Err((error, discarded))
}
