//! `/cluster/sdn/controllers`, of which only the EVPN type is here.

use super::{ALLOCATE, LOCK, SEE, check_token, pending};
use crate::{
    cluster::Cluster,
    error::{Result, die},
    guest::checks::refuse_if,
    property::Properties,
    router::{Call, Guard},
    section::{Guards, Hooks, Kind, Table, Update, Wording, setting},
};

const MISSING: &str = "sdn '{}' does not exist";
const ALLOCATE_ANY: Guard = Guard::All("/sdn/controllers", ALLOCATE);

pub static TABLE: Table = Table {
    path: "/cluster/sdn/controllers",
    id: "controller",
    kinds: &[Kind::new("evpn", "asn", "fabric peers")],
    numbers: "asn",
    guards: Guards {
        list: Guard::User,
        read: Guard::All("/sdn/controllers/{controller}", ALLOCATE),
        create: ALLOCATE_ANY,
        update: ALLOCATE_ANY,
        delete: ALLOCATE_ANY,
    },
    lock: LOCK,
    update: Update::Usual,
    wording: Wording {
        taken: "sdn controller object ID '{}' already defined",
        missing: MISSING,
        missing_on_update: MISSING,
        missing_on_delete: Some(MISSING),
        create_failed: "create sdn controller object failed",
        update_failed: "update sdn controller object failed",
        delete_failed: "delete sdn controller object failed",
    },
    read: |cluster, _| cluster.sdn.staged.controllers.clone(),
    write: |cluster, _, all| {
        cluster.sdn.staged.controllers = all;
        Ok(())
    },
    hooks: Hooks {
        prepare: |_, _, _, params| {
            params.0.remove("lock-token");
            Ok(())
        },
        on_lock: check_token,
        on_save,
        on_delete: check_unused,
        view: |cluster, call| {
            let sdn = &cluster.sdn;
            pending::view(
                &TABLE,
                call,
                &sdn.running.controllers,
                &sdn.staged.controllers,
            )
        },
        is_listed: |cluster, call, id, _| cluster.may(call, &format!("/sdn/controllers/{id}"), SEE),
        ..Hooks::NONE
    },
};

fn on_save(cluster: &Cluster, _: &Call, id: &str, controller: &mut Properties) -> Result<()> {
    refuse_if(
        cluster
            .sdn
            .staged
            .controllers
            .keys()
            .any(|other| other != id),
        "only 1 global evpn controller can be defined",
    )?;
    refuse_if(
        controller.contains_key("peers") == controller.contains_key("fabric"),
        "must have exactly one of peers / fabric defined",
    )
}

fn check_unused(cluster: &mut Cluster, _: &Call, id: &str) -> Result<()> {
    let mut zones = cluster.sdn.staged.zones.iter();
    match zones.find(|(_, zone)| setting(zone, "controller") == id) {
        Some((zone, _)) => die(format!("controller {id} is used by {zone}")),
        None => Ok(()),
    }
}
