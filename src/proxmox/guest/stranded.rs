//! What stays of a create whose task never started.
//!
//! Before it forks, Proxmox writes a configuration with `lock: create` for a new VM or container,
//! and locks a container that is being cloned. Only the task would have unlocked them. Cloning a VM
//! does nothing before it forks.

use std::time::Duration;

use anyhow::Result;
use pve::api::{self, Fields, Request};
use pve::guest::{Found, Guest, Kind};
use pve::ssh::quote;
use tfplugin::{Diagnostic, notify};

use crate::proxmox::Proxmox;

const CLEARING_PATIENCE: Duration = Duration::from_secs(60);
const LOST_REPLY_PATIENCE: Duration = Duration::from_secs(10);

/// The commands that free the id of `guest`, and unlock the container that it was to be a copy of.
fn commands(guest: &Guest, source: Option<&Guest>) -> String {
    let vmid = guest.vmid;
    let free = match guest.kind {
        Kind::Qemu => format!("qm destroy {vmid} --skiplock"),
        Kind::Lxc => format!("pct unlock {vmid} && pct destroy {vmid}"),
    };
    let unlock = source.map(|source| format!("\n  pct unlock {}", source.vmid));
    format!(
        "run as root on {}:\n\n  {free}{}",
        guest.node,
        unlock.unwrap_or_default()
    )
}

/// For the request that has just left `guest` behind.
pub(super) fn report(guest: &Guest, source: Option<&Guest>, cause: &api::Error) -> Diagnostic {
    let locked =
        source.map(|source| format!(", and {source} is locked, so that it cannot be cloned"));
    let detail = format!(
        "{cause}\n\nProxmox fails so when another task ends at the same moment. {} is left with no disk and with \
         `lock: create`{}. Only root can clear that. To do so, {}",
        guest.title(),
        locked.unwrap_or_default(),
        commands(guest, source)
    );
    let summary = format!("Proxmox left {guest} half made");
    Diagnostic::error(summary, detail)
}

/// For a guest in the way that may be what an earlier run left behind.
pub(super) fn suspect(found: &Found) -> Option<Diagnostic> {
    let guest = &found.guest;
    let has_volumes = match guest.kind {
        Kind::Qemu => found.options.iter().next().is_some(),
        Kind::Lxc => found.options.get("rootfs").is_some(),
    };
    if has_volumes || found.lock.as_deref() != Some("create") {
        return None;
    }
    let detail = format!(
        "{} has no disk and has `lock: create`: either it is being made now, or its task never started. \
         If `pvenode task list --source active` shows no task that makes it, {}",
        guest.title(),
        commands(guest, None)
    );
    Some(Diagnostic::error(format!("Id {} is taken", guest.vmid), detail).at("vm_id"))
}

/// For a container that is to be cloned, and has the lock that a clone takes.
pub(super) fn suspect_source(found: &Found) -> Option<Diagnostic> {
    let guest = &found.guest;
    let detail = format!(
        "{} has `lock: disk`, and a clone waits until that is gone. If `pvenode task list --source active` shows no \
         task that copies or moves it, run as root on {}:\n\n  pct unlock {}",
        guest.title(),
        guest.node,
        guest.vmid
    );
    (guest.kind == Kind::Lxc && found.lock.as_deref() == Some("disk"))
        .then(|| Diagnostic::warning("The template is locked", detail).at("clone.0.vm_id"))
}

impl Proxmox {
    /// Whether the id is free again. The API lets `root@pam` past a VM's lock, and nobody past a
    /// container's. Call it only for the request that has just failed, which proves whose `guest` is.
    pub(super) async fn clear_stranded(&self, guest: &Guest) -> Result<bool> {
        if guest.kind != Kind::Qemu
            || !self.api.is_root()
            || suspect(&self.cluster.read_guest(guest).await?).is_none()
        {
            return Ok(false);
        }
        let path = format!("/vms/{}", guest.vmid);
        let acl = self.api.send(Request::get(["access", "acl"])).await?;
        let removal = Request::delete(guest.path(&[]))
            .flag("skiplock", true)
            .flag("destroy-unreferenced-disks", false)
            .starts_task();
        if let Err(error) = self.api.run(removal, CLEARING_PATIENCE).await {
            // Once the id is free, a command to destroy it could hit somebody else's guest.
            let is_free =
                |_| async { self.cluster.is_vmid_free(guest.vmid).await.unwrap_or(false) };
            let patience = if error.is_uncertain() {
                LOST_REPLY_PATIENCE
            } else {
                Duration::ZERO
            };
            if !self
                .api
                .wait_until(patience, is_free, |free| *free)
                .await
                .last
            {
                return Err(error.into());
            }
        }
        // A destroy takes along the grants that were made for the guest in advance.
        for grant in acl.rows().iter().filter(|row| row.text("path") == path) {
            let [role, kind, holder] = ["roleid", "type", "ugid"].map(|key| grant.text(key));
            let propagate = u8::from(grant.flag("propagate"));
            let again = Request::put(["access", "acl"])
                .param("path", &path)
                .param("roles", &role)
                .param(&format!("{kind}s"), &holder)
                .param("propagate", propagate);
            if let Err(error) = self.api.send(again.repeatable()).await {
                let detail = format!(
                    "{error}\n\nIt went with the half-made {guest}. As root on a node, run:\n\n  \
                     pveum acl modify {path} -{kind} {} -role {role} -propagate {propagate}",
                    quote(&holder)
                );
                notify(Diagnostic::warning("A grant was not restored", detail));
            }
        }
        Ok(true)
    }
}
