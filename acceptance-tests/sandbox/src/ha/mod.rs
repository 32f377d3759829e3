//! High availability: resources, the groups of Proxmox 8, and the rules that replace them in 9.

mod groups;
mod manager;
mod resources;
mod rules;

pub use manager::Order;

use crate::{
    router::{Guard, Routes},
    section::{Guards, Sections},
};
use std::collections::BTreeMap;

const LOCK: &str = "domain-ha";
const AUDIT: Guard = Guard::All("/", &["Sys.Audit"]);
const MANAGE: Guard = Guard::All("/", &["Sys.Console"]);
const GUARDS: Guards = Guards {
    list: AUDIT,
    read: AUDIT,
    create: MANAGE,
    update: MANAGE,
    delete: MANAGE,
};

#[derive(Clone, Default)]
pub struct Ha {
    resources: Sections,
    groups: Sections,
    rules: Sections,
    /// What the manager is doing with each guest, or `error`.
    activity: BTreeMap<u32, &'static str>,
}

pub fn routes(routes: &mut Routes) {
    routes
        .post(
            "/cluster/ha/resources/{sid}/migrate",
            crate::guest::migrate::migrate_resource,
        )
        .guard(MANAGE);
    for table in [&resources::TABLE, &groups::TABLE, &rules::TABLE] {
        table.mount(routes);
    }
}
