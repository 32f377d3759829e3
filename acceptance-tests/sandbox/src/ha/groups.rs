//! `/cluster/ha/groups`, which Proxmox 9 refuses.

use super::{GUARDS, LOCK};
use crate::{
    cluster::Cluster,
    error::{Result, die},
    guest::checks::refuse_if,
    params::Params,
    router::Call,
    section::{self, Hooks, Kind, Table, Update, Verb, Wording, setting},
};

pub static TABLE: Table = Table {
    path: "/cluster/ha/groups",
    id: "group",
    kinds: &[Kind::new("group", "nodes", "comment nofailback restricted")],
    numbers: "nofailback restricted",
    guards: GUARDS,
    lock: LOCK,
    update: Update::DeleteLast,
    wording: Wording {
        taken: "ha group ID '{}' already defined",
        missing: "no such ha group '{}'",
        missing_on_update: "no such ha group '{}'",
        missing_on_delete: None,
        create_failed: "create ha group failed",
        update_failed: "update ha group failed",
        delete_failed: "delete ha group failed",
    },
    read: |cluster, _| cluster.ha.groups.clone(),
    write: |cluster, _, all| {
        cluster.ha.groups = section::unencoded(all);
        Ok(())
    },
    hooks: Hooks {
        prepare: check_release,
        decode: |_, sent| {
            section::sort_lists(sent, &["nodes"]);
            Ok(())
        },
        on_delete: check_unused,
        lists_backwards: true,
        ..Hooks::NONE
    },
};

fn check_release(cluster: &Cluster, _: &Call, verb: Verb, _: &mut Params) -> Result<()> {
    let action = match verb {
        Verb::List => "index groups",
        Verb::Read => "read group",
        Verb::Create => "create group",
        Verb::Update => "update group",
        Verb::Delete => "delete group",
    };
    refuse_if(
        !cluster.is_pve8(),
        format!("cannot {action}: ha groups have been migrated to rules"),
    )
}

fn check_unused(cluster: &mut Cluster, _: &Call, id: &str) -> Result<()> {
    let mut resources = cluster.ha.resources.iter();
    match resources.find(|(_, resource)| setting(resource, "group") == id) {
        Some((sid, _)) => die(format!("ha group is used by service '{sid}'")),
        None => Ok(()),
    }
}
