//! The guest that a state means.

use anyhow::{Result, bail};
use pve::guest::{Found, Guest, Kind, Lookup};
use tfplugin::{Attr, Diagnostic, Identity, Value};

use super::settings::Record;
use super::{Driver, Marker};
use crate::proxmox::Proxmox;

/// A guest that is in the state.
pub struct Stored {
    pub guest: Guest,
    pub record: Record,
}

/// From a state's `id` (bpg once stored -1 in `vm_id`) and `node_name`.
pub(super) fn guest_in(kind: Kind, state: &Value) -> Result<Guest> {
    Guest::parse(kind, state["id"].text()).map(|guest| Guest {
        node: state["node_name"].text().to_owned(),
        ..guest
    })
}

/// Without the node, which changes.
pub fn identity() -> Identity {
    Identity {
        parts: vec![Attr::int("vm_id", "The guest's id.").required()],
        view: Some(|state| {
            Value::object([("vm_id", Value::parse_number(&state["id"].to_string()))])
        }),
        template: Some("{vm_id}"),
    }
}

/// The error for an id that has passed to another guest.
fn replaced_by_stranger(guest: &Guest, evidence: &str) -> Diagnostic {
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

/// The guest of this state, wherever it is. `None` on proof that it is gone or, while its identity
/// is still a marker, that the guest there is not the one that was asked for. An error if another
/// guest has taken its id.
pub async fn find<D: Driver>(
    pve: &Proxmox,
    state: &Value,
    record: Option<&Record>,
) -> Result<Option<Found>> {
    let (guest, identity) = (guest_in(D::KIND, state)?, D::identity(state));
    match (
        pve.cluster.find_guest(&guest).await?,
        Marker::from_identity(&identity),
    ) {
        (Lookup::Here(found), None) => match D::evidence_of_stranger(&identity, &found, record) {
            Some(evidence) => Err(replaced_by_stranger(&found.guest, &evidence).into()),
            None => Ok(Some(found)),
        },
        (Lookup::Here(found), Some(marker)) if marker.is_on(&found.options) => Ok(Some(found)),
        (
            Lookup::Here(Found {
                lock: Some(lock), ..
            }),
            Some(_),
        ) => bail!(
            "{guest} is locked ({lock}), so it is not yet known whether this resource made it; try again when its task has ended"
        ),
        (Lookup::OtherKind(other), None) => {
            let evidence = format!("{guest} is gone, and there is a {other}.");
            Err(replaced_by_stranger(&other, &evidence).into())
        }
        _ => Ok(None),
    }
}

impl Proxmox {
    /// The VM or the container that has this id; `None` on proof that there is none.
    pub async fn guest_with_id(&self, vmid: &Value) -> Result<Option<Found>> {
        let vm = Guest::parse(Kind::Qemu, &vmid.to_string())?;
        let believed = self.cluster.listed_guest(vm.vmid).await?.unwrap_or(vm);
        let lookup = match self.cluster.find_guest(&believed).await? {
            Lookup::OtherKind(other) => self.cluster.find_guest(&other).await?,
            lookup => lookup,
        };
        Ok(match lookup {
            Lookup::Here(found) => Some(found),
            _ => None,
        })
    }
}
