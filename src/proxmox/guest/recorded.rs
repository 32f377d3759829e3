//! The guest that a state means.

use anyhow::{Result, bail};
use pve::guest::{Found, Guest, Kind, Lookup};
use tfplugin::{Diagnostic, Value};

use super::claim::Marker;
use crate::proxmox::Proxmox;

/// From a state's `id` (bpg once stored -1 in `vm_id`) and `node_name`.
pub fn guest_in(kind: Kind, state: &Value) -> Result<Guest> {
    Guest::parse(kind, state["id"].text()).map(|guest| Guest {
        node: state["node_name"].text().to_owned(),
        ..guest
    })
}

/// The error for an id that has passed to another guest.
pub fn replaced_by_stranger(guest: &Guest, evidence: &str) -> Diagnostic {
    let detail = format!(
        "{evidence} The guest that has the id now was not touched.\n\n\
             To forget the old one, so that the next apply makes a new one (under another `vm_id`):\n\n  terraform state rm <address>\n\n\
             To manage the present one instead, follow that with:\n\n  terraform import <address> {}/{}",
        guest.node, guest.vmid
    );
    Diagnostic::error(
        format!("Id {} now belongs to a different guest", guest.vmid),
        detail,
    )
    .at("vm_id")
}

impl Proxmox {
    /// The guest that a state with this `identity` may mean. `None` on proof that it is gone, or, for
    /// an identity that is still a marker, that the guest there is not the one that was asked for.
    pub async fn find_recorded(&self, guest: &Guest, identity: &str) -> Result<Option<Found>> {
        match (
            self.cluster.find_guest(guest).await?,
            Marker::from_identity(identity),
        ) {
            (Lookup::Here(found), None) => Ok(Some(found)),
            (Lookup::Here(found), Some(marker)) if marker.is_on(&found.options) => Ok(Some(found)),
            (
                Lookup::Here(Found {
                    lock: Some(lock), ..
                }),
                Some(_),
            ) => bail!(
                "{guest} is locked ({lock}), so it is not yet known whether this resource made it; try again when its task has ended"
            ),
            (Lookup::OtherKind(other), None) => Err(replaced_by_stranger(
                &other,
                &format!("{guest} is gone, and there is a {other}."),
            )
            .into()),
            _ => Ok(None),
        }
    }
}
