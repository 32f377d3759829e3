//! Notices a restart that a killed apply still owed, without a request of its own.
//!
//! Such an apply stores nothing, and Proxmox shows pending options as if they were in effect. What
//! remains to be seen is that the options have changed to the configured ones behind the state's
//! back, and how long the guest has been up.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use pve::api::Options;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use tfplugin::{Plan, Private, Refresh, Value};

use super::announce::{names, tool};
use super::driver::may_restart;
use super::work::Situation;
use super::{Driver, Moment, Stored};

const KEY: &str = "boot";
/// An uptime is in whole seconds, and has aged by the time that it is read.
const SLACK: Duration = Duration::from_secs(2);

/// The guest's present run, in its private state.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Boot {
    /// A time at which it was up.
    at: Option<SystemTime>,
    earlier: Option<Earlier>,
    /// The attributes that an earlier plan found waiting for a restart.
    waiting: String,
}

/// The guest before a change that no apply has recorded.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Earlier {
    options: Options,
    /// The attributes that were different.
    state: BTreeMap<String, Json>,
    /// Otherwise it has been started since, be it before or after the change.
    is_same_boot: bool,
}

/// `seen` are the options at the last look, and `started_at` is `None` for a guest that is off.
pub(super) fn note_sighting(
    refresh: &mut Refresh,
    state: &Value,
    (seen, now): (&Options, &Options),
    started_at: Option<SystemTime>,
) {
    let Some(started_at) = started_at else {
        refresh.private.remove(KEY);
        return;
    };
    let mut boot: Boot = refresh.private.get(KEY).unwrap_or_default();
    let is_same_boot =
        (boot.at).is_some_and(|at| started_at.duration_since(at).unwrap_or_default() <= SLACK);
    if !is_same_boot {
        boot = Boot {
            at: Some(started_at),
            ..Boot::default()
        };
    }
    let changed = (seen != now && !refresh.imported).then(|| {
        let differing = (refresh.prior.entries()).filter(|(name, value)| state.get(name) != *value);
        Earlier {
            options: seen.clone(),
            state: BTreeMap::from_iter(
                differing.map(|(name, value)| (name.clone(), value.to_json())),
            ),
            is_same_boot,
        }
    });
    boot.earlier = match (boot.earlier.filter(|it| it.is_same_boot), changed) {
        (Some(first), Some(mut last)) => {
            last.state.extend(first.state);
            last.options = first.options;
            Some(last)
        }
        (first, last) => first.or(last),
    };
    refresh.private.set(KEY, boot);
}

/// Call when an apply has succeeded.
pub(super) fn note_apply(private: &mut Private, moment: Moment) {
    let boot = match moment {
        Moment::Stopped => {
            private.remove(KEY);
            return;
        }
        Moment::JustStarted => Boot {
            at: Some(SystemTime::now()),
            ..Boot::default()
        },
        Moment::Running => Boot {
            earlier: None,
            ..private.get(KEY).unwrap_or_default()
        },
    };
    private.set(KEY, boot);
}

/// Warns of configured values that the running guest has been given, and may not have taken up.
pub(super) fn warn<D: Driver>(plan: &mut Plan, stored: &Stored) {
    let Stored { guest, record } = stored;
    let Some(mut boot) = plan.private.get::<Boot>(KEY) else {
        return;
    };
    if (boot.earlier.is_none() && boot.waiting.is_empty())
        || record.restart_owed
        || record.is_untried()
        || may_restart::<D>(&plan.planned) == Some(false)
        || plan.planned["started"].is_empty()
    {
        return;
    }
    let (prior, wanted) = D::operands(plan);
    let situation = Situation::recorded(record, guest.vmid, &prior);
    if D::decide(&situation, &prior, &wanted).is_ok_and(|work| work.restarts().next().is_some()) {
        return;
    }
    let mut doubtful = String::new();
    if let Some(earlier) = &boot.earlier {
        let mut former = prior.clone();
        for (name, value) in earlier.state.iter().filter(|(name, _)| prior.has(name)) {
            former.set(name, value);
        }
        let situation = Situation {
            options: &earlier.options,
            ..situation
        };
        let work = D::decide(&situation, &former, &wanted).unwrap_or_default();
        let is_edited = |name| record.is_edited(D::attributes(), name, &plan.config);
        let causes = names(work.restarts().filter(|it| is_edited(it.attribute())));
        match earlier.is_same_boot {
            true if !causes.is_empty() => boot.waiting = causes,
            _ => doubtful = causes,
        }
    }
    let (title, vmid) = (guest.title(), guest.vmid);
    let tool = tool(guest.kind);
    let origin = "was written by an apply that was killed, or by hand";
    let (summary, detail) = if !boot.waiting.is_empty() {
        let detail = format!(
            "The change to {} {origin}, and {guest} has not been restarted since. To restart it, run as root on {}:\n\n  {tool} reboot {vmid}",
            boot.waiting, guest.node
        );
        (format!("{title} is owed a restart"), detail)
    } else if !doubtful.is_empty() {
        let detail = format!(
            "The change to {doubtful} {origin}, and takes effect only through a restart. To see whether it is still pending, \
             and to restart {guest}, run as root on {}:\n\n  {tool} pending {vmid}\n  {tool} reboot {vmid}",
            guest.node
        );
        (format!("{title} may be owed a restart"), detail)
    } else {
        return;
    };
    plan.diagnostics.warn("", summary, detail);
    plan.private.set(KEY, boot);
}
