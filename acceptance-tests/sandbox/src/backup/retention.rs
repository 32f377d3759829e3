//! Which of a guest's archives a `prune-backups` setting keeps.

use super::calendar::{DAY, date};
use crate::{error::Result, property};
use std::collections::{BTreeMap, BTreeSet};

/// Numbers the period that a time falls in.
type Period = fn(u64) -> u64;

/// In the order in which they apply.
const RULES: [(&str, Period); 6] = [
    ("keep-last", |time| time),
    ("keep-hourly", |time| time / 3600),
    ("keep-daily", |time| time / DAY),
    // The epoch was a Thursday, and a week starts on Monday.
    ("keep-weekly", |time| (time / DAY + 3) / 7),
    ("keep-monthly", |time| date(time).0 * 12 + date(time).1),
    ("keep-yearly", |time| date(time).0),
];

/// The count of each rule that is set.
pub struct Retention(BTreeMap<String, usize>);

impl Retention {
    pub fn parse(text: &str) -> Result<Self> {
        let rules = property::parse(text, None)?.into_iter();
        let counts = rules
            .filter(|(rule, _)| rule != "keep-all")
            .filter_map(|(rule, count)| Some((rule, count.parse().ok()?)));
        Ok(Self(counts.collect()))
    }

    /// The most archives that it can keep. `None` if it keeps all.
    pub fn limit(&self) -> Option<usize> {
        Some(self.0.values().sum()).filter(|sum| *sum > 0)
    }

    pub fn describe(&self) -> String {
        let rules = self.0.iter().map(|(rule, count)| format!("{rule}={count}"));
        rules.collect::<Vec<_>>().join(", ")
    }

    /// Each rule keeps the newest archive of so many periods, of those that no earlier rule has covered.
    pub fn kept(&self, mut times: BTreeSet<u64>) -> BTreeSet<u64> {
        let mut kept = BTreeSet::new();
        for (rule, period) in RULES {
            for _ in 0..self.0.get(rule).copied().unwrap_or(0) {
                let is_open = |time: &&u64| kept.iter().all(|it| period(*it) != period(**time));
                let Some(&newest) = times.iter().rfind(is_open) else {
                    break;
                };
                kept.insert(newest);
                times.retain(|time| period(*time) != period(newest));
            }
        }
        kept
    }
}
