//! A list of rules on the server, and the requests that edit it.

use anyhow::{Result, ensure};
use serde_json::Value as Json;

use super::LOCK_PATIENCE;
use super::edits::{Edit, edits};
use super::rule::{Rule, blocks_from, rules_in};
use crate::framework::Value;
use crate::proxmox::Proxmox;
use crate::proxmox::api::{self, Request};

pub struct RuleList {
    path: Vec<String>,
    rows: Json,
    rules: Vec<Rule>,
}

impl RuleList {
    pub fn new(path: Vec<String>, rows: Json) -> Self {
        Self {
            rules: rules_in(&blocks_from(&rows)),
            path,
            rows,
        }
    }

    pub async fn fetch(pve: &Proxmox, path: Vec<String>) -> api::Result<Self> {
        let rows = pve.api.send(Request::get(&path)).await?;
        Ok(Self::new(path, rows))
    }

    /// The rules on the server that none of `blocks` stands for.
    pub fn besides(&self, blocks: &Value) -> Vec<Rule> {
        let known = rules_in(blocks);
        let others = self
            .rules
            .iter()
            .filter(|rule| !known.iter().any(|known| known.acts_like(rule)));
        others.cloned().collect()
    }

    /// Rules have no identity but their position. So each edit carries the digest of the list
    /// that it was meant for, and the list is read again after it.
    pub async fn turn_into(mut self, pve: &Proxmox, wanted: &[Rule]) -> Result<()> {
        for edit in edits(&self.rules, wanted) {
            pve.api.run(self.request(&edit), LOCK_PATIENCE).await?;
            let mut expected: Vec<_> = self.rules.into_iter().map(Some).collect();
            edit.perform(&mut expected, |_| None);
            self = Self::fetch(pve, self.path).await?;
            let mut pairs = expected.iter().zip(&self.rules);
            ensure!(
                expected.len() == self.rules.len()
                    && pairs.all(|(expected, found)| expected
                        .as_ref()
                        .is_none_or(|rule| rule == found)),
                "someone else changed these rules during the apply, so it stopped; plan again"
            );
        }
        Ok(())
    }

    fn request(&self, edit: &Edit) -> Request {
        let at = |position: &usize| self.path.iter().cloned().chain([position.to_string()]);
        let request = match edit {
            Edit::Insert(rule) => return Request::post(&self.path).params(rule.options.iter()),
            Edit::Move { from, before } => Request::put(at(from)).param("moveto", before),
            Edit::Delete { at: position } => Request::delete(at(position)),
            Edit::Rewrite { at: position, rule } => {
                let held = &self.rules[*position];
                let (_, mut removed) = held.options.changes_to(&rule.options);
                // No attribute shows this match, so it would narrow a different rule unseen.
                if !held.acts_like(rule) && self.rows[position].get("icmp-type").is_some() {
                    removed.push("icmp-type".into());
                }
                Request::put(at(position))
                    .params(rule.options.iter())
                    .deleting(&removed)
            }
        };
        request.maybe("digest", self.rows[0]["digest"].as_str())
    }
}
