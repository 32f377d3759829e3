//! The privileges that a planned change needs on a guest and its pool.

use tfplugin::Plan;

use super::announce::names;
use super::settings::Change;
use crate::proxmox::checks::{Need, Needs};

/// A privilege on the guest: the attribute that calls for it, its purpose, and those of which any
/// will do.
pub type Right<'a> = (&'a str, &'a str, &'a [&'static str]);

pub const POWER: Right = (
    "started",
    "to start, stop or restart the guest (`started`)",
    &["VM.PowerMgmt"],
);
pub const TEMPLATE: Right = ("template", "for `template`", &["VM.Allocate"]);

/// Adds what `changes`, the pool, a create and a migration need, and the `further` rights.
pub fn guest_needs(plan: &Plan, changes: &[Change], further: &[Right], needs: &mut Needs) {
    let planned = &plan.planned;
    let changed = |name: &str| planned[name] != plan.prior[name];
    for change in changes.iter().filter(|change| change.needs_root) {
        needs.root(
            &change.path,
            format!("change {}", names(std::iter::once(change))),
        );
    }
    let pool = planned["pool_id"].filled();
    if let Some(pool) = pool.filter(|_| changed("pool_id")) {
        needs.add("pool_id", Need::Pool(pool.to_owned()));
        if !plan.creates() {
            needs.privilege("pool_id", format!("/pool/{pool}"), "Pool.Allocate");
        }
    }
    if let Some(left) = plan.prior["pool_id"]
        .filled()
        .filter(|_| changed("pool_id") && planned["pool_id"].is_known())
    {
        needs.privilege("pool_id", format!("/pool/{left}"), "Pool.Allocate");
    }
    // Rights on the guest may come through its pool, so nothing is certain until both are known.
    if !plan.config["vm_id"].is_known() || !planned["pool_id"].is_known() {
        return;
    }
    let mut paths = vec![
        planned["vm_id"]
            .as_int()
            .map_or("/vms".into(), |vmid| format!("/vms/{vmid}")),
    ];
    paths.extend(pool.map(|pool| format!("/pool/{pool}")));
    let mut on_guest = |at: &str, purpose: &str, any_of: &[&'static str]| {
        let at = if plan.config.at(at).is_null() {
            "node_name"
        } else {
            at
        };
        let (paths, any_of) = (paths.clone(), any_of.to_vec());
        needs.add_for(at, purpose, Need::Privilege { paths, any_of });
    };
    if plan.creates() {
        on_guest("node_name", "to make the guest", &["VM.Allocate"]);
        on_guest("node_name", "to read the guest", &["VM.Audit"]);
    } else if changed("node_name") {
        on_guest("node_name", "for another `node_name`", &["VM.Migrate"]);
    }
    for change in changes
        .iter()
        .filter(|change| !change.privileges.is_empty() && !change.needs_root)
    {
        let purpose = format!("for {}", names(std::iter::once(change)));
        on_guest(&change.path, &purpose, change.privileges);
    }
    for (at, purpose, any_of) in further {
        on_guest(at, purpose, any_of);
    }
}
