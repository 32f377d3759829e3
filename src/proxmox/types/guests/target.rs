//! The VM or container that a `vm_id` names.

use anyhow::Result;
use pve::guest::Found;
use tfplugin::{Attr, Diagnostic, Diagnostics, Value};

use crate::proxmox::Proxmox;
use crate::proxmox::checks::{Need, Needs, Supply, is_supplied};
use crate::proxmox::guest::roll::Fate;

pub fn guest_id() -> Attr {
    Attr::int(
        "vm_id",
        "The VM or the container, which is found on any node.",
    )
    .required()
    .between(100, 999_999_999)
}

fn missing(config: &Value) -> Diagnostic {
    let detail = "If this run makes it, take `vm_id` from its resource.";
    Diagnostic::error(format!("There is no guest {}", config["vm_id"]), detail).at("vm_id")
}

pub async fn find(pve: &Proxmox, config: &Value) -> Result<Found> {
    Ok(pve
        .guest_with_id(&config["vm_id"])
        .await?
        .ok_or_else(|| missing(config))?)
}

/// At plan. Of each list of `privileges`, any will do. Returns the guest, if it is there to stay.
pub async fn check(
    pve: &Proxmox,
    config: &Value,
    privileges: &[&[&'static str]],
    diagnostics: &mut Diagnostics,
) -> Option<Found> {
    let vmid = u32::try_from(config["vm_id"].as_int().filter(|_| pve.checks_enabled())?).ok()?;
    let mut needs = Needs::default();
    for any_of in [&["VM.Audit"][..]].iter().chain(privileges) {
        let (paths, any_of) = (vec![format!("/vms/{vmid}")], any_of.to_vec());
        needs.add("vm_id", Need::Privilege { paths, any_of });
    }
    pve.check(needs, diagnostics).await;
    if is_supplied(Supply::Guest(vmid)) || Fate::Goes(vmid).is_noted() {
        return None;
    }
    let found = pve.guest_with_id(&config["vm_id"]).await.ok()?;
    // Only a doubt, since a resource that has not been planned yet may make it.
    diagnostics.extend(found.is_none().then(|| missing(config).softened()));
    found
}
