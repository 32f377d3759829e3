//! Puts one heirloom back. Each leaves alone what is there already.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use pve::api::{Fields, Options, Phrase, Request};
use pve::guest::Guest;
use pve::ids::split_list;
use serde_json::Value as Json;

use super::ledger::Entries;
use super::{Heirloom, Link, Parent, firewall, vmid_in};
use crate::proxmox::Proxmox;
use crate::proxmox::object::Staged;
use crate::proxmox::object::text;

const LOCK_PATIENCE: Duration = Duration::from_secs(60);

/// The fields of a row as the parameters that make it again, but for those in `derived`.
pub(super) fn parameters(row: &Json, derived: &[&str]) -> Vec<(String, String)> {
    let fields = row.as_object().into_iter().flatten();
    let given = fields.filter(|(key, _)| *key != "digest" && !derived.contains(&key.as_str()));
    let mut pairs = Vec::new();
    for (key, value) in given {
        let values = match value {
            Json::Array(items) => {
                Vec::from_iter(items.iter().filter_map(|it| it.as_str().map(Into::into)))
            }
            Json::Object(fields) => {
                let properties = fields.keys().map(|it| format!("{it}={}", value.text(it)));
                vec![Vec::from_iter(properties).join(",")]
            }
            _ => vec![row.text(key)],
        };
        let filled = values.into_iter().filter(|it| !it.is_empty());
        pairs.extend(filled.map(|value| (key.clone(), value)));
    }
    pairs
}

impl Entries {
    fn heir(&self, old: u32) -> Result<&(Guest, bool)> {
        self.heirs.get(&old).context("no guest took its place")
    }

    fn new_id(&self, old: u32) -> u32 {
        self.heirs.get(&old).map_or(old, |(heir, _)| heir.vmid)
    }

    /// The new id, for what gives people access to it.
    fn trusted_id(&self, old: u32) -> Result<u32> {
        let new = self.new_id(old);
        ensure!(
            !self.withheld.contains(&old),
            "guest {new} took its place, but may be meant for somebody else"
        );
        Ok(new)
    }
}

/// Gives the role, or with the flag `delete` revokes it.
pub(crate) fn grant_request(path: &str, holder: &Parent, role: &str) -> Request {
    let (kind, id) = holder.parts();
    Request::put(["access", "acl"])
        .param("path", path)
        .param("roles", role)
        .param(&format!("{kind}s"), id)
        .repeatable()
}

impl Proxmox {
    /// Revokes the copies of a resource's `dropped` grants. Under a saved plan, a guest cannot know
    /// that a resource has them, and takes them to its new id.
    pub(super) async fn revoke_followers(&self, dropped: &[Link], kept: &[Link]) -> Result<()> {
        for follower in dropped.iter().filter_map(Link::follower) {
            if let (Link::Grant { path, holder, role }, false) =
                (&follower, kept.contains(&follower))
            {
                self.write_back(grant_request(path, holder, role).flag("delete", true))
                    .await?;
            }
        }
        Ok(())
    }

    pub(super) async fn write_back(&self, request: Request) -> Result<()> {
        match self.api.run(request, LOCK_PATIENCE).await {
            Err(error) if error.is(Phrase::AlreadyExists) => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    pub(super) async fn restore(&self, heirloom: &Heirloom, entries: &mut Entries) -> Result<()> {
        let Heirloom { link, detail } = heirloom;
        let request = match link {
            Link::Grant { path, holder, role } => {
                let propagate = detail.int("propagate") != Some(0);
                let grant =
                    |path: &str| grant_request(path, holder, role).flag("propagate", propagate);
                let old = path.strip_prefix("/vms/").and_then(|it| it.parse().ok());
                // A resource says for itself where its grant belongs.
                match old.filter(|old| entries.new_id(*old) != *old && !link.is_managed()) {
                    None => grant(path),
                    Some(old) => {
                        let moved = format!("/vms/{}", entries.trusted_id(old)?);
                        link.note_followed(&moved);
                        self.write_back(grant(&moved)).await?;
                        entries.followed.push(format!("{link}, now on {moved}"));
                        return Ok(());
                    }
                }
            }
            Link::InGroup { group, user } => Request::put(["access", "users", user])
                .param("groups", group)
                .flag("append", true)
                .repeatable(),
            Link::InPool { pool, member } => {
                let (kind, id) = match member {
                    Parent::Guest(old) => ("vms", entries.trusted_id(*old)?.to_string()),
                    storage => storage.parts(),
                };
                return Ok(self.cluster.join_pool(pool, kind, &id, false).await?);
            }
            Link::InFabric { fabric, node } => {
                Staged::new(self, fabric, node).note_write();
                let interfaces = detail["interfaces"].rows().iter().filter_map(Json::as_str);
                Request::post(["cluster", "sdn", "fabrics", "node", fabric])
                    .params(parameters(detail, &["fabric_id", "interfaces"]))
                    .params(interfaces.map(|it| ("interfaces", it)))
            }
            Link::Token(_) => bail!("Proxmox alone chooses a token's secret"),
            Link::SecondFactor(_) => bail!("only the user can enrol one"),
            Link::Unseen(_) => bail!("they are hidden without Sys.Audit on /"),
            Link::HaEntry(old) => {
                let (heir, runs) = entries.heir(*old)?;
                // Any other state would switch the guest against its `started`.
                let state = match (detail["state"].as_str(), runs) {
                    (Some(state @ "ignored"), _) | (Some(state @ "disabled"), false) => state,
                    (_, true) => "started",
                    (_, false) => "stopped",
                };
                Request::post(["cluster", "ha", "resources"])
                    .params(parameters(detail, &["sid", "type", "state"]))
                    .param("sid", heir.ha_id())
                    .param("state", state)
            }
            Link::InRule { rule, vmid } => {
                return self.rejoin_rule(rule, *vmid, detail, entries).await;
            }
            Link::InBackup { job, vmid } => {
                return self.rejoin_backup(job, *vmid, detail, entries).await;
            }
            Link::Replication { vmid, number } => {
                let (heir, _) = entries.heir(*vmid)?;
                let mut job = detail.clone();
                // As after a migration to the target, the job turns round.
                if detail.text("target") == heir.node {
                    job["target"] = detail["source"].clone();
                }
                Request::post(["cluster", "replication"])
                    .params(parameters(&job, &["id", "guest", "jobnum", "source"]))
                    .param("id", format!("{}-{number}", heir.vmid))
            }
            Link::Firewall { vmid, part } => {
                return firewall::restore(self, &entries.heir(*vmid)?.0, part, detail).await;
            }
        };
        self.write_back(request).await
    }

    /// With all its former guests that are under HA, since a rule between guests takes no fewer than two.
    async fn rejoin_rule(
        &self,
        name: &str,
        old: u32,
        rule: &Json,
        entries: &Entries,
    ) -> Result<()> {
        let under_ha = Request::get(["cluster", "ha", "resources"]);
        let under_ha = self.api.send(under_ha).await?;
        let entry_of = |vmid| {
            let mut sids = under_ha.rows().iter().map(|row| row.text("sid"));
            sids.find(|sid| vmid_in(sid) == Some(entries.new_id(vmid)))
        };
        let own = entry_of(old).context("the guest is not under HA")?;
        let is_wanted = |vmid: &u32| {
            let (rule, vmid) = (name.to_owned(), *vmid);
            !Link::InRule { rule, vmid }.is_disowned()
        };
        let former = rule.text("resources");
        let former = split_list(&former).filter_map(vmid_in).filter(is_wanted);
        let mut members = BTreeSet::from_iter(former.filter_map(entry_of));

        let path = ["cluster", "ha", "rules", name];
        let request = match self.visible(path).await? {
            Some(now) => {
                let present = now.text("resources");
                if split_list(&present).any(|sid| sid == own) {
                    return Ok(());
                }
                members.extend(split_list(&present).map(str::to_owned));
                Request::put(path).param("type", now.text("type"))
            }
            None => {
                let comment = Some(text::escape(&rule.text("comment")));
                Request::post(&path[..3])
                    .params(parameters(
                        rule,
                        &["resources", "comment", "order", "errors"],
                    ))
                    .maybe("comment", comment.filter(|it| !it.is_empty()))
            }
        };
        let members = Vec::from_iter(members).join(",");
        self.write_back(request.param("resources", members)).await
    }

    /// A purge deletes a job that names no other guest.
    async fn rejoin_backup(
        &self,
        id: &str,
        old: u32,
        job: &Json,
        entries: &mut Entries,
    ) -> Result<()> {
        let key = match job.text("vmid").is_empty() {
            true => "exclude",
            false => "vmid",
        };
        let new = entries.new_id(old);
        entries.backed_up.insert((id.to_owned(), new));
        let jobs = self.api.send(Request::get(["cluster", "backup"])).await?;
        let Some(now) = jobs.rows().iter().find(|it| it.text("id") == id) else {
            let mut settings = parameters(job, &[key, "type", "next-run"]);
            // A line of vzdump.cron is listed under an id that no request may give.
            settings.retain(|(name, _)| name != "id" || !id.contains(':'));
            let request = Request::post(["cluster", "backup"]).params(settings);
            return self.write_back(request.param(key, new)).await;
        };
        let now = Options::from_reply(now);
        let present = Vec::from_iter(split_list(now.get(key).unwrap_or_default()));
        let mut wanted = Vec::from_iter(present.iter().map(|it| it.to_string()));
        // Another heir may have the old id by now.
        if !entries.backed_up.contains(&(id.to_owned(), old)) {
            wanted.retain(|it| *it != old.to_string());
        }
        if !wanted.contains(&new.to_string()) {
            wanted.push(new.to_string());
        }
        if wanted == present {
            return Ok(());
        }
        let request = Request::put(["cluster", "backup", id]).repeatable();
        self.write_back(request.param(key, wanted.join(","))).await
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_row_turns_back_into_the_parameters_that_made_it() {
        let row = json!({
            "digest": "x", "type": "vzdump", "enabled": 0, "comment": "",
            "prune-backups": {"keep-daily": "7", "keep-last": 3}, "exclude-path": ["/a,b", "/c"],
        });
        let pairs = parameters(&row, &["type"]).into_iter();
        let mut pairs = Vec::from_iter(pairs.map(|(key, value)| format!("{key} {value}")));
        pairs.sort();
        let expected =
            "enabled 0|exclude-path /a,b|exclude-path /c|prune-backups keep-daily=7,keep-last=3";
        assert_eq!(pairs.join("|"), expected);
    }
}
