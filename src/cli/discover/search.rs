//! What the cluster has, from the provider's list resources.

use anyhow::Result;
use pve::guest::Kind;
use tfplugin::{Diagnostics, Engine, Listed, Value};

use super::{Found, Origin};
use crate::proxmox::{GuestFilter, Proxmox};

pub const POOL: &str = "proxmox_virtual_environment_pool";
pub const VM: &str = "proxmox_virtual_environment_vm";
pub const CONTAINER: &str = "proxmox_virtual_environment_container";
/// Found already, or under another type.
const COVERED: [&str; 5] = [
    POOL,
    VM,
    CONTAINER,
    "proxmox_vm",
    "proxmox_apt_standard_repository",
];
const MEMBERSHIP: &str = "proxmox_pool_membership";

fn imported(type_name: &str, label: String, id: String) -> Found {
    Found {
        type_name: type_name.into(),
        label,
        suffix: String::new(),
        origin: Origin::Import(id),
    }
}

pub async fn pools_and_guests(
    engine: &Engine<Proxmox>,
    filter: &GuestFilter,
    warnings: &mut Diagnostics,
) -> Result<Vec<Found>> {
    let guests = filter.select(engine.client()?, warnings).await?;
    let (mut pools, hidden) = engine.find(POOL, &no_filter()).await?;
    warnings.extend(hidden);
    let by_guest = !filter.nodes.is_empty() || !filter.tags.is_empty();
    pools.retain(|pool| {
        filter.allows_pool(&pool.id) && (!by_guest || guests.iter().any(|it| it.pool == pool.id))
    });
    let pools = pools.into_iter().map(|it| imported(POOL, it.name, it.id));
    let guests = guests.iter().map(|it| {
        let type_name = match it.guest.kind {
            Kind::Qemu => VM,
            Kind::Lxc => CONTAINER,
        };
        Found {
            suffix: format!("_{}", it.guest.vmid),
            ..imported(type_name, it.name.clone(), it.import_id())
        }
    });
    Ok(pools.chain(guests).collect())
}

fn no_filter() -> Value {
    Value::object::<&str>([])
}

/// A list that fails, as Ceph's does on a cluster without it, does not hold up the others.
pub async fn the_rest(
    engine: &Engine<Proxmox>,
    per_guest: bool,
    warnings: &mut Diagnostics,
) -> Vec<Found> {
    let filter = no_filter().with("include_guests", per_guest);
    let mut found = Vec::new();
    for list in &engine.provider.lists {
        let Some(name) = list.names.iter().min_by_key(|name| name.len()) else {
            continue;
        };
        if COVERED.contains(&name.as_str()) || (name == "proxmox_snapshot" && !per_guest) {
            continue;
        }
        match engine.find(name, &filter).await {
            Ok((mut listed, hidden)) => {
                warnings.extend(hidden);
                // A guest has its own `pool_id`.
                listed
                    .retain(|it| name != MEMBERSHIP || it.id.rsplit('/').nth(1) == Some("storage"));
                found.extend(
                    listed
                        .into_iter()
                        .map(|it| imported(name, label(&it), it.id)),
                );
            }
            // This release of Proxmox has no such thing.
            Err(error) if error.downcast_ref().and_then(pve::api::Error::status) == Some(501) => {}
            Err(error) => warnings.warn(
                "",
                format!("No {name} could be listed"),
                format!("{error:#}"),
            ),
        }
    }
    found
}

fn label(listed: &Listed) -> String {
    let words = listed.name.split(|c: char| !c.is_ascii_alphanumeric());
    Vec::from_iter(words.filter(|word| !word.is_empty())).join("_")
}
