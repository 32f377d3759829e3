//! What the caller may do: privilege separation, privileges and the visibility of pools.

use pve::api::{Fields, Request, Result};
use serde_json::Value as Json;

use super::report::Report;
use crate::proxmox::Proxmox;

/// The privileges for one kind of work.
struct Purpose {
    what: &'static str,
    path: &'static str,
    privileges: &'static str,
    /// Whether nearly every configuration needs it. The lack of another is a note.
    essential: bool,
}

fn purposes(major: u32) -> Vec<Purpose> {
    let essential = |what, path, privileges| Purpose {
        what,
        path,
        privileges,
        essential: true,
    };
    let optional = |what, path, privileges| Purpose {
        what,
        path,
        privileges,
        essential: false,
    };
    let (read_agent, use_agent) = match major {
        ..9 => ("VM.Monitor", "VM.Monitor"),
        _ => (
            "VM.GuestAgent.Audit",
            "VM.GuestAgent.FileRead VM.GuestAgent.FileWrite",
        ),
    };
    vec![
        essential(
            "VMs and containers",
            "/vms",
            "VM.Allocate VM.Audit VM.Clone VM.Config.CDROM VM.Config.CPU VM.Config.Cloudinit VM.Config.Disk \
             VM.Config.HWType VM.Config.Memory VM.Config.Network VM.Config.Options VM.PowerMgmt",
        ),
        essential("Guests' addresses", "/vms", read_agent),
        essential(
            "Disks",
            "/storage",
            "Datastore.AllocateSpace Datastore.Audit",
        ),
        essential("Bridges", "/sdn/zones/localnetwork", "SDN.Use"),
        optional("Migration", "/vms", "VM.Migrate"),
        optional("Files in guests", "/vms", use_agent),
        optional(
            "Images and snippets",
            "/storage",
            "Datastore.Allocate Datastore.AllocateTemplate",
        ),
        optional("Pools", "/pool", "Pool.Allocate"),
        optional("Firewall and network", "/", "Sys.Audit Sys.Modify"),
    ]
}

/// Each path that the caller has privileges on, with those.
fn grants(permissions: &Json) -> impl Iterator<Item = (&String, &Json)> {
    let paths = permissions.as_object().into_iter().flatten();
    paths.filter(|(_, privileges)| privileges.as_object().is_some_and(|held| !held.is_empty()))
}

/// Whether it is held on part of `path`, or on a pool, whose members are parts of it.
fn held_in_part(permissions: &Json, path: &str, privilege: &str) -> bool {
    let within = |granted: &str| {
        granted.starts_with(path)
            || (granted.starts_with("/pool/") && matches!(path, "/vms" | "/storage"))
    };
    grants(permissions)
        .any(|(granted, privileges)| within(granted) && privileges.get(privilege).is_some())
}

pub async fn examine(pve: &Proxmox, report: &mut Report) -> Result<()> {
    let permissions = pve
        .api
        .send(Request::get(["access", "permissions"]))
        .await?;
    token(pve, &permissions, report).await;
    let (major, _) = pve.cluster.release().await?;
    for Purpose {
        what,
        path,
        privileges,
        essential,
    } in purposes(major)
    {
        let mut missing = Vec::new();
        for privilege in privileges.split_whitespace() {
            if !pve.cluster.may(path, privilege).await? {
                missing.push(privilege);
            }
        }
        let (in_part, nowhere): (Vec<&str>, Vec<&str>) = missing
            .iter()
            .partition(|privilege| held_in_part(&permissions, path, privilege));
        if !nowhere.is_empty() {
            let summary = format!("{what}: missing {} on {path}", nowhere.join(", "));
            let advice = pve.cluster.how_to_grant(path, &nowhere).await;
            match essential {
                true => report.fail("privileges", summary, advice),
                false => report.note("privileges", summary, advice),
            }
        } else if !in_part.is_empty() {
            report.note(
                "privileges",
                format!("{what}: {} on only part of {path}", in_part.join(", ")),
                "",
            );
        } else {
            report.pass("privileges", what);
        }
    }
    pools(pve, &permissions, report).await
}

async fn token(pve: &Proxmox, permissions: &Json, report: &mut Report) {
    let principal = pve.api.credentials().principal();
    let Some((user, name)) = principal.rsplit_once('!') else {
        return;
    };
    // Only some tokens may read their own settings.
    let settings = pve
        .api
        .send(Request::get(["access", "users", user, "token", name]))
        .await;
    let separated = settings.ok().map(|settings| settings.flag("privsep"));
    match (grants(permissions).next(), separated) {
        (None, None | Some(true)) => {
            let detail = format!(
                "A new token has privilege separation: it may do only what is granted both to its user and to itself. \
                 To give it its user's privileges, run as root on a node:\n\n  pveum user token modify {user} {name} --privsep 0"
            );
            report.fail("token", "The token has no privileges at all", detail);
        }
        (_, Some(true)) => report.pass(
            "token",
            "Has privilege separation, and privileges of its own",
        ),
        (_, Some(false)) => report.pass("token", "Has its user's privileges"),
        (Some(_), None) => report.pass(
            "token",
            "Has privileges, so privilege separation is off or provided for",
        ),
    }
}

async fn pools(pve: &Proxmox, permissions: &Json, report: &mut Report) -> Result<()> {
    let visible = pve.api.send(Request::get(["pools"])).await?.rows().len();
    if pve.cluster.may("/pool", "Pool.Audit").await? {
        report.pass("pools", format!("All pools are visible: {visible}"));
    } else if held_in_part(permissions, "/pool", "Pool.Audit") {
        report.note(
            "pools",
            format!("Only some pools are visible: {visible}"),
            "",
        );
    } else {
        let advice = pve.cluster.how_to_grant("/pool", &["Pool.Audit"]).await;
        let detail = format!(
            "Without Pool.Audit, Proxmox lists no pools, and a guest's pool cannot be read. {advice}"
        );
        report.fail("pools", "Pools are hidden", detail);
    }
    Ok(())
}
