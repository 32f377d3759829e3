//! A list of rules on the server, and the requests that edit it.
//!
//! Rules have no identity but their position. So each edit carries the digest of the list that it
//! was meant for, and after each the list is proved to be what the edit should have made of it.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{Result, ensure};
use aws_lc_rs::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY};
use pve::api::{self, Fields, Options, Phrase, Request};
use serde_json::Value as Json;
use tfplugin::{Apply, Diagnostic, Value};

use super::edits::{Edit, edits};
use super::rule::{Rule, block_from, rules_in};
use super::{LOCK_PATIENCE, may_have_happened, names, refuse_unplanned};
use crate::proxmox::Proxmox;

pub struct RuleList {
    path: Vec<String>,
    rows: Vec<Row>,
    /// An empty list shows none.
    digest: Option<String>,
    /// Whether an edit of ours took effect, or may have.
    pub is_edited: bool,
}

#[derive(Clone)]
struct Row {
    rule: Rule,
    icmp_type: String,
    /// What it adds to the list's digest.
    digested: String,
}

impl Row {
    fn new(row: &Json) -> Self {
        let fields = row.as_object().into_iter().flatten();
        let digested: BTreeMap<_, _> = fields
            .filter(|(key, value)| {
                !matches!(key.as_str(), "digest" | "pos")
                    && (value.is_string() || value.is_number())
            })
            .map(|(key, _)| (key, format!("{key}:{}\n", row.text(key))))
            .collect();
        Self {
            rule: Rule::from_block(&block_from(row)),
            icmp_type: row.text("icmp-type"),
            digested: digested.into_values().collect(),
        }
    }

    fn is_like(&self, other: &Self) -> bool {
        self.rule == other.rule && self.icmp_type == other.icmp_type
    }
}

/// As Proxmox works it out.
fn digest_of<'a>(rows: impl Iterator<Item = &'a Row>) -> String {
    let mut hash = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
    rows.for_each(|row| hash.update(row.digested.as_bytes()));
    hex::encode(hash.finish())
}

impl RuleList {
    pub fn new(path: Vec<String>, rows: &Json) -> Self {
        Self {
            path,
            rows: rows.rows().iter().map(Row::new).collect(),
            digest: rows[0]["digest"].as_str().map(str::to_owned),
            is_edited: false,
        }
    }

    pub async fn fetch(pve: &Proxmox, path: Vec<String>) -> api::Result<Self> {
        let rows = pve.api.send(Request::get(&path)).await?;
        Ok(Self::new(path, &rows))
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.rows.iter().map(|row| &row.rule)
    }

    /// The rules on the server that none of `blocks` stands for.
    pub fn besides(&self, blocks: &Value) -> Vec<Rule> {
        let known = rules_in(blocks);
        let others = self
            .rules()
            .filter(|rule| !known.iter().any(|known| known.acts_like(rule)));
        others.cloned().collect()
    }

    /// For an update or a destroy of the list of `owner`.
    pub fn check_unchanged(&self, owner: &str, apply: &Apply) -> Result<(), Diagnostic> {
        let known = [&apply.prior, &apply.planned].map(|it| it.get("rule").items());
        let others = self.besides(&Value::list(known.into_iter().flatten()));
        refuse_unplanned(owner, "rule(s)", others.len())
    }

    pub async fn turn_into(&mut self, pve: &Proxmox, wanted: &[Rule]) -> Result<()> {
        let current: Vec<_> = self.rules().cloned().collect();
        for edit in edits(&current, wanted) {
            pve.api.ensure_running()?;
            let sent = self.send_while_unchanged(pve, &edit).await;
            self.is_edited |= may_have_happened(&sent);
            sent?;
            self.follow(pve, &edit).await?;
        }
        Ok(())
    }

    /// The digest also covers each rule's IP version, which comes and goes with its aliases.
    async fn send_while_unchanged(&mut self, pve: &Proxmox, edit: &Edit) -> api::Result<()> {
        let started = Instant::now();
        loop {
            let outcome = self.send(pve, edit).await;
            if !outcome.as_ref().is_err_and(api::Error::is_stale)
                || started.elapsed() > LOCK_PATIENCE
            {
                return outcome;
            }
            let found = Self::fetch(pve, self.path.clone()).await?;
            if found.digest == self.digest || !found.matches(self.rows.iter().map(Some)) {
                return outcome;
            }
            (self.rows, self.digest) = (found.rows, found.digest);
        }
    }

    /// `None` stands for any rule.
    fn matches<'a>(&self, expected: impl ExactSizeIterator<Item = Option<&'a Row>>) -> bool {
        expected.len() == self.rows.len()
            && expected
                .zip(&self.rows)
                .all(|(expected, found)| expected.is_none_or(|row| row.is_like(found)))
    }

    /// One rule comes with the digest of all, so the whole list is read only if that is a surprise.
    async fn follow(&mut self, pve: &Proxmox, edit: &Edit) -> Result<()> {
        let mut expected: Vec<_> = self.rows.drain(..).map(Some).collect();
        edit.perform(&mut expected, |_| None);
        let written = expected.iter().position(Option::is_none).unwrap_or(0);
        if !expected.is_empty()
            && let Ok(reply) = pve.api.send(Request::get(self.at(written))).await
        {
            let written = Row::new(&reply);
            let digest = digest_of(expected.iter().map(|row| row.as_ref().unwrap_or(&written)));
            if digest == reply.text("digest") {
                let or_written = |row: Option<Row>| row.unwrap_or_else(|| written.clone());
                self.rows = expected.into_iter().map(or_written).collect();
                self.digest = Some(digest);
                return Ok(());
            }
        }
        let found = Self::fetch(pve, self.path.clone()).await?;
        ensure!(
            found.matches(expected.iter().map(Option::as_ref)),
            "someone else changed these rules during the apply, so it stopped; plan again"
        );
        (self.rows, self.digest) = (found.rows, found.digest);
        Ok(())
    }

    fn at(&self, position: usize) -> impl Iterator<Item = String> {
        self.path.iter().cloned().chain([position.to_string()])
    }

    async fn send(&self, pve: &Proxmox, edit: &Edit) -> api::Result<()> {
        let (request, mut options) = self.request(edit);
        let send = |options: &Options| {
            pve.api
                .run(request.clone().params(options.iter()), LOCK_PATIENCE)
        };
        let mut outcome = send(&options).await;
        // A name that might have been of one of SDN's sets, and is not.
        for key in ["source", "dest"] {
            let sent = options.get(key).unwrap_or_default();
            let meant = names::canonical(sent);
            let unknown = |error: &api::Error| error.is(Phrase::UnknownSetIn(key));
            if meant != sent && outcome.as_ref().is_err_and(unknown) {
                options.set(key, meant);
                outcome = send(&options).await;
            }
        }
        outcome
    }

    /// The request, and the rule that it is to carry.
    fn request(&self, edit: &Edit) -> (Request, Options) {
        let (request, options) = match edit {
            Edit::Insert(rule) => return (Request::post(&self.path), rule.options.clone()),
            Edit::Move { from, before } => (
                Request::put(self.at(*from)).param("moveto", before),
                Options::default(),
            ),
            Edit::Delete { at } => (Request::delete(self.at(*at)), Options::default()),
            Edit::Rewrite { at, rule } => {
                let held = &self.rows[*at];
                let (_, mut removed) = held.rule.options.changes_to(&rule.options);
                // No attribute shows this match, so it would narrow a different rule unseen.
                if !held.rule.acts_like(rule) && !held.icmp_type.is_empty() {
                    removed.push("icmp-type".into());
                }
                let request = Request::put(self.at(*at)).deleting(&removed);
                (request, rule.options.clone())
            }
        };
        (request.maybe("digest", self.digest.as_ref()), options)
    }
}
