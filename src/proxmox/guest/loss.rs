//! What a plan says of a guest that it destroys: all that goes with it, and what stands in the way.

use anyhow::Result;
use pve::api::Options;
use pve::guest::{Guest, Kind, Lookup};
use tfplugin::{Diagnostic, Diagnostics, Value};

use super::announce::{lost_before_hand_over, tool};
use super::doom::{Belongings, Doom};
use super::relations::Purpose;
use super::roll::Fate;
use super::{Driver, backup};
use crate::proxmox::Proxmox;
use crate::proxmox::checks::{Need, Needs};

/// The warnings. `fate` completes the title, as "is destroyed" does.
pub(super) async fn announce<D: Driver>(
    pve: Option<&Proxmox>,
    state: &Value,
    doom: &mut Doom,
    fate: &str,
) -> Vec<Diagnostic> {
    let (guest, mut warnings) = (doom.guest(D::KIND), Vec::new());
    let takes_strays = D::teardown(state, &Options::default()).unreferenced_disks;
    if let Some(pve) = pve {
        match belongings(pve, &guest, doom, takes_strays, &mut warnings).await {
            Ok(named) => doom.named = Some(named),
            Err(error) => warnings.push(Diagnostic::warning(
                format!("What goes with {guest} could not be listed"),
                format!("It may have snapshots, and other guests may use its volumes: {error:#}"),
            )),
        }
    }
    let Belongings { strays, snapshots } = doom.named.clone().unwrap_or_default();
    let lists = [
        ("The data on these volumes is lost", &doom.volumes),
        (
            "These volumes are not in its configuration, but carry its id, and are lost too, unless `delete_unreferenced_disks_on_destroy = false` is applied first",
            &strays,
        ),
        ("Its snapshots are lost", &snapshots),
    ];
    let paragraphs = lists.into_iter().filter(|(_, items)| !items.is_empty());
    let paragraphs = paragraphs.map(|(lead, items)| format!("{lead}:\n\n  {}", items.join("\n  ")));
    let mut detail = Vec::from_iter(paragraphs).join("\n\n");
    if !detail.is_empty() {
        detail.extend(of_backup(pve, &guest, doom).await);
        let summary = format!("{} {fate} by this change, with its volumes", guest.title());
        warnings.insert(0, Diagnostic::warning(summary, detail));
    }
    warnings
}

async fn of_backup(pve: Option<&Proxmox>, guest: &Guest, doom: &Doom) -> Option<String> {
    let storage = doom.backup["datastore_id"].as_str()?;
    let found = pve?.cluster.read_guest(guest).await.ok()?;
    let rest = match backup::left_out(guest, &found.options)[..] {
        [] => String::new(),
        ref volumes => format!(", nor these volumes:\n\n  {}", volumes.join("\n  ")),
    };
    Some(format!(
        "\n\nA backup to {storage} comes first. It holds no snapshot{rest}"
    ))
}

async fn belongings(
    pve: &Proxmox,
    guest: &Guest,
    doom: &Doom,
    takes_strays: bool,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Belongings> {
    let snapshots = pve.cluster.snapshots(guest).await?;
    // A storage that cannot be listed shows no stray volume, and then none is destroyed.
    let images = match takes_strays {
        true => pve
            .images(&guest.node, guest.kind)
            .await
            .unwrap_or_default(),
        false => Default::default(),
    };
    let images = images.get(&guest.vmid).cloned().unwrap_or_default();
    let mut strays = strays_among(images, &doom.volumes);

    let users = pve
        .users_of(guest, &[&doom.volumes[..], &strays].concat())
        .await?;
    warnings.extend(users.doubt);
    let mut why_kept = None;
    for user in users.known.iter().filter(|user| !user.lets_go()) {
        if strays.contains(&user.volume) {
            why_kept = Some(format!("{} uses {}", user.guest, user.volume));
            continue;
        }
        let mut objection = user.objection(guest, Purpose::Destroy).softened();
        objection.detail += &format!(
            "\n\nUnless this run does that first, the apply stops before it destroys {guest}."
        );
        warnings.push(objection);
    }
    if !strays.is_empty() && !pve.cluster.may("/storage", "Datastore.Audit").await? {
        why_kept = Some("without Datastore.Audit on /storage there may be more than these".into());
    }
    if let Some(reason) = why_kept {
        let reason = format!("Proxmox deletes all such volumes or none, and {reason}.");
        warnings.push(kept(guest, &std::mem::take(&mut strays), &reason));
    }
    Ok(Belongings { strays, snapshots })
}

/// Of the `images` that carry a guest's id, those that neither it nor a snapshot's memory is on.
pub(super) fn strays_among(mut images: Vec<String>, volumes: &[String]) -> Vec<String> {
    images.retain(|image| !volumes.contains(image) && !image.contains("-state-"));
    images
}

pub(super) fn kept(guest: &Guest, strays: &[String], reason: &str) -> Diagnostic {
    let detail = format!(
        "These volumes carry its id, but are not in its configuration:\n\n  {}\n\n{reason} \
         To delete one, run as root on {}:\n\n  pvesm free <volume>",
        strays.join("\n  "),
        guest.node
    );
    Diagnostic::warning(format!("The stray volumes of {guest} are kept"), detail)
}

pub(super) fn protected(guest: &Guest) -> Diagnostic {
    let tool = tool(guest.kind);
    let detail = format!(
        "It cannot be destroyed or replaced. Apply `protection = false` first, by itself. If it is tainted, \
         `terraform untaint <address>` keeps it. Or lift the protection as root on {}:\n\n  {tool} set {} --protection 0",
        guest.node, guest.vmid
    );
    Diagnostic::error(format!("{} is protected", guest.title()), detail)
}

/// Refuses a destroy that is sure to fail: by then Terraform has destroyed what depends on the guest.
pub(super) async fn check(pve: Option<&Proxmox>, kind: Kind, doom: &Doom) -> Vec<Diagnostic> {
    let (guest, mut findings) = (doom.guest(kind), Diagnostics::default());
    if Fate::HandsOver(doom.vmid).is_noted() {
        findings.push(lost_before_hand_over(doom.vmid));
    }
    if doom.is_protected && !has_lost_protection(pve, &guest).await {
        findings.push(protected(&guest));
    }
    if let Some(pve) = pve {
        let (mut needs, path) = (Needs::default(), format!("/vms/{}", guest.vmid));
        let stop = doom.is_running.then_some(("stop", "VM.PowerMgmt"));
        let save = (!doom.backup.is_null()).then_some(("back up", "VM.Backup"));
        if save.is_some() {
            backup::add_needs(&mut needs, "", &guest.node, &(&doom.backup).into());
        }
        for (verb, privilege) in [stop, save, Some(("destroy", "VM.Allocate"))]
            .into_iter()
            .flatten()
        {
            let need = Need::privilege(&path, privilege);
            needs.add_for("", format!("to {verb} {guest}"), need);
        }
        pve.check(needs, &mut findings).await;
    }
    findings.iter().cloned().collect()
}

/// The state may not have been refreshed.
async fn has_lost_protection(pve: Option<&Proxmox>, guest: &Guest) -> bool {
    let Some(pve) = pve else { return false };
    match pve.cluster.find_guest(guest).await {
        Ok(Lookup::Here(found)) => found.options.get("protection") != Some("1"),
        lookup => lookup.is_ok(),
    }
}
