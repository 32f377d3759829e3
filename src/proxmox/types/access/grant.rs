//! One entry of the access control list: a role, on a path, for a user, group or token.

use anyhow::Result;
use pve::api::{Fields, Phrase, Request};
use tfplugin::{Attr, Diagnostic, Plan, Refresh, Value};

use super::fields::plain_name;
use crate::proxmox::Proxmox;
use crate::proxmox::checks::{Finding, Need, Needs};
use crate::proxmox::object::succession::{Link, Parent, grant_request};

const ROOTS: &[&str] = &[
    "", "access", "mapping", "nodes", "pool", "sdn", "storage", "vms",
];

#[derive(Clone, Copy)]
pub struct Subject<'a> {
    /// `user`, `group` or `token`.
    pub kind: &'static str,
    pub id: &'a str,
}

pub struct Grant<'a> {
    subject: Subject<'a>,
    path: String,
    role: &'a str,
    propagate: bool,
}

/// Proxmox's spelling: one leading slash, no doubled or trailing one.
pub fn normal_path(path: &str) -> String {
    let parts: Vec<_> = path.trim().split('/').filter(|p| !p.is_empty()).collect();
    format!("/{}", parts.join("/"))
}

pub fn path_attribute() -> Attr {
    Attr::string("path", "Where the role applies, such as `/` or `/vms/100`.")
        .required()
        .matching(r"\s*[A-Za-z0-9._/-]+\s*", "a path such as `/vms/100`")
        .normalized(|path| normal_path(path.text()).into())
}

pub fn role_attribute() -> Attr {
    plain_name(Attr::string("role_id", "The role that is granted.")).required()
}

impl<'a> Grant<'a> {
    /// From an object with `path`, `role_id` and `propagate`.
    pub fn new(subject: Subject<'a>, object: &'a Value) -> Self {
        Self {
            subject,
            path: normal_path(object["path"].text()),
            role: object["role_id"].text(),
            propagate: object["propagate"].is_true(),
        }
    }

    pub fn link(&self) -> Link {
        Link::Grant {
            path: self.path.clone(),
            holder: Parent::holder(self.subject.kind, self.subject.id),
            role: self.role.into(),
        }
    }

    pub fn is_same_entry(&self, other: &Grant) -> bool {
        (&self.path, self.role) == (&other.path, other.role)
    }

    /// Any of these lets the caller edit, and see, the entries on the path.
    fn editing_privileges(&self) -> Vec<&'static str> {
        let stand_ins = [
            ("/storage/", "Datastore.Allocate"),
            ("/vms/", "VM.Allocate"),
            ("/pool/", "Pool.Allocate"),
        ];
        let here = stand_ins.iter().filter(|(at, _)| self.path.starts_with(at));
        std::iter::once("Permissions.Modify")
            .chain(here.map(|(_, privilege)| *privilege))
            .collect()
    }

    /// Checks a grant that is to be made; `at` gives the attribute to blame.
    pub async fn check(&self, pve: &Proxmox, plan: &mut Plan, at: fn(&str) -> &str) -> Result<()> {
        if !pve.checks_enabled() {
            return Ok(());
        }
        let mut refuse = |attribute, summary: &str, detail| {
            let finding = Finding {
                certain: true,
                summary: summary.into(),
                detail,
            };
            plan.diagnostics
                .push(finding.into_diagnostic().at(at(attribute)));
        };
        if !ROOTS.contains(&self.path.split('/').nth(1).unwrap_or_default()) {
            let roots = ROOTS.join(" /");
            let detail = format!(
                "Proxmox has no path {}. It is / or begins with one of:{roots}.",
                self.path
            );
            refuse("path", "No such ACL path", detail);
            return Ok(());
        }
        // Any other role may yet be created, but this prefix is Proxmox's own.
        if self.role.to_uppercase().starts_with("PVE") {
            let roles = pve.cluster.access_list("roles").await?;
            let mut names: Vec<_> = roles
                .rows()
                .iter()
                .map(|role| role.text("roleid"))
                .collect();
            names.sort();
            if !names.iter().any(|name| name == self.role) {
                let detail = format!(
                    "There is no role {}. The cluster has: {}.",
                    self.role,
                    names.join(", ")
                );
                refuse("role_id", "No such role", detail);
            }
        }
        let mut needs = Needs::default();
        let (paths, any_of) = (vec![self.path.clone()], self.editing_privileges());
        needs.add(at("path"), Need::Privilege { paths, any_of });
        pve.check(needs, &mut plan.diagnostics).await;
        Ok(())
    }

    fn request(&self) -> Request {
        let holder = Parent::holder(self.subject.kind, self.subject.id);
        grant_request(&self.path, &holder, self.role)
    }

    /// Also changes `propagate`, with no moment in which the grant is absent.
    pub async fn give(&self, pve: &Proxmox) -> Result<()> {
        let given = pve
            .api
            .send(self.request().flag("propagate", self.propagate))
            .await;
        pve.cluster.forget_lists();
        Ok(given.map(drop)?)
    }

    pub async fn revoke(&self, pve: &Proxmox) -> Result<()> {
        let revoked = pve.api.send(self.request().flag("delete", true)).await;
        pve.cluster.forget_lists();
        // A grant ends with its role or its holder.
        let ended = [Phrase::NoSuchGroupOrRole, Phrase::NoSuchToken];
        match revoked {
            Err(error) if ended.into_iter().any(|end| error.is(end)) => Ok(()),
            revoked => Ok(revoked.map(drop)?),
        }
    }

    /// Whether it propagates, or `None` on proof that it is gone. A hidden one is as stored.
    pub async fn read(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<bool>> {
        // Proxmox accepts a grant to root and does not store it: root may do everything anyway.
        if self.subject.id == "root@pam" {
            return Ok(Some(self.propagate));
        }
        let acl = pve.cluster.access_list("acl").await?;
        let found = acl.rows().iter().find(|row| {
            self.subject.holds(row)
                && row.text("path") == self.path
                && row.text("roleid") == self.role
        });
        if let Some(row) = found {
            return Ok(Some(row.int("propagate") != Some(0)));
        }
        if pve.cluster.may("/access", "Sys.Audit").await? {
            return Ok(None);
        }
        for privilege in self.editing_privileges() {
            if pve.cluster.may(&self.path, privilege).await? {
                return Ok(None);
            }
        }
        let hidden = hidden_grants(pve).await;
        if refresh.imported {
            return Err(hidden.into());
        }
        refresh.diagnostics.push(hidden.softened());
        Ok(Some(self.propagate))
    }
}

impl Subject<'_> {
    pub fn holds(&self, entry: &serde_json::Value) -> bool {
        entry.text("type") == self.kind && entry.text("ugid") == self.id
    }
}

pub async fn hidden_grants(pve: &Proxmox) -> Diagnostic {
    let advice = pve.cluster.how_to_grant("/access", &["Sys.Audit"]).await;
    Diagnostic::error(
        "Grants are hidden without Sys.Audit",
        format!(
            "Without Sys.Audit on /access, Proxmox lists only the grants that the caller may change. {advice}"
        ),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_spelt_as_proxmox_stores_it() {
        for (written, stored) in [
            ("/", "/"),
            ("//", "/"),
            ("vms", "/vms"),
            (" /vms//100/ ", "/vms/100"),
        ] {
            assert_eq!(normal_path(written), stored);
        }
    }
}
