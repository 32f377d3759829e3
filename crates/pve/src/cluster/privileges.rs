//! What the caller may do, and the command that lets it do more.

use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::Value as Json;

use super::Cluster;
use crate::api::{Error, Fields, Request, Result};

impl Cluster {
    /// Whether the caller has `privilege` on `path`, which need not exist.
    pub fn may<'a>(&'a self, path: &'a str, privilege: &'a str) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async move {
            let reply = self.privileges(path).await?;
            match reply.get(path) {
                // The value says whether the privilege propagates; 0 is granted too.
                Some(granted) => Ok(granted.get(privilege).is_some()),
                None if reply.as_object().is_some_and(|paths| paths.is_empty()) => Ok(false),
                None => Err(Error::Unusable(format!(
                    "Proxmox did not list the privileges on {path}"
                ))),
            }
        })
    }

    /// Whether the caller is an auditor: it may see some guests, and change nothing anywhere. One
    /// that sees no guest is more likely a token whose role was forgotten.
    pub async fn may_only_read(&self) -> Result<bool> {
        Ok(*self.only_reads.get("", self.fetch_only_reads()).await?)
    }

    async fn fetch_only_reads(&self) -> Result<bool> {
        let request = Request::get(["access", "permissions"]);
        let by_path = self.api.send(request).await?;
        let on_paths = by_path.as_object().into_iter().flat_map(|it| it.values());
        let held = Vec::from_iter(
            on_paths
                .filter_map(Json::as_object)
                .flat_map(|it| it.keys()),
        );
        let reads = |privilege: &str| {
            privilege.ends_with(".Audit")
                || matches!(privilege, "Sys.Syslog" | "VM.GuestAgent.FileRead")
        };
        Ok(held.iter().any(|it| *it == "VM.Audit") && held.iter().all(|it| reads(it)))
    }

    async fn privileges(&self, path: &str) -> Result<Arc<Json>> {
        let request = Request::get(["access", "permissions"]).param("path", path);
        self.lists
            .get(&format!("privileges {path}"), self.api.send(request))
            .await
    }

    /// Whether `path` is a guest's, and surely has `privilege` from `/vms`. That spares a request
    /// for each guest, and takes the whole ACL: an entry on the guest, or NoAccess on its pool, wins.
    pub fn inherits_from_all_guests<'a>(
        &'a self,
        path: &'a str,
        privilege: &'a str,
    ) -> BoxFuture<'a, bool> {
        Box::pin(async move {
            if !path.starts_with("/vms/") {
                return false;
            }
            let facts = tokio::try_join!(
                self.privileges("/vms"),
                self.may("/access", "Sys.Audit"),
                self.access_list("acl")
            );
            let overrides =
                |entry: &Json| entry.text("path") == path || entry.text("roleid") == "NoAccess";
            facts.is_ok_and(|(above, sees_all, acl)| {
                sees_all && above["/vms"].flag(privilege) && !acl.rows().iter().any(overrides)
            })
        })
    }

    /// `acl`, `roles` or `groups`, less what the caller may not see.
    pub async fn access_list(&self, name: &str) -> Result<Arc<Json>> {
        let request = Request::get(["access", name]);
        self.lists.get(name, self.api.send(request)).await
    }

    /// Advice, with commands, on giving the caller `privileges` on `path`.
    pub fn how_to_grant<'a>(
        &'a self,
        path: &'a str,
        privileges: &'a [&'a str],
    ) -> BoxFuture<'a, String> {
        Box::pin(async move {
            let principal = self.api.credentials().principal();
            let role = self.own_role().await.unwrap_or_else(|| "<role>".into());
            let user = principal.split('!').next().unwrap_or_default();
            let mut advice = format!(
                "As root on a node, run:\n\n  pveum role modify {role} -privs \"{}\" -append\n\n\
             and, unless that role already applies to {path}:\n\n  pveum acl modify {path} -user {user} -role {role}",
                privileges.join(" ")
            );
            if user != principal {
                advice += &format!(
                    "\n\nA token with privilege separation needs it as well:\n\n  pveum acl modify {path} -token '{principal}' -role {role}"
                );
            }
            advice
        })
    }

    /// An editable role that the caller holds. Only some callers may read the ACL.
    async fn own_role(&self) -> Option<String> {
        let principal = self.api.credentials().principal();
        let acl = self.access_list("acl").await.ok()?;
        let own = acl.rows().iter().filter(|entry| {
            let holder = entry.text("ugid");
            holder == principal || principal.split('!').next() == Some(&holder)
        });
        own.map(|entry| entry.text("roleid"))
            .find(|role| !role.starts_with("PVE") && role != "Administrator" && role != "NoAccess")
    }
}
