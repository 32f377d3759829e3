//! `/access/domains`. Nobody logs in through these, and a sync finds no users.

use crate::{
    cluster::Cluster,
    error::{Error, Result},
    guest::checks::refuse_if,
    property::{self, Properties},
    router::{Call, Guard, Routes},
    section::{Guards, Hooks, Kind, Sections, Table, Update, Wording, setting},
    tasks::Task,
};
use serde_json::Value;

const ALLOCATE: Guard = Guard::All("/access/realm", &["Realm.Allocate"]);

pub fn routes(routes: &mut Routes) {
    TABLE.mount(routes);
    routes.post("/access/domains/{realm}/sync", sync);
}

static TABLE: Table = Table {
    path: "/access/domains",
    id: "realm",
    kinds: &[
        Kind::new(
            "ad",
            "domain server1",
            "base_dn bind_dn capath case-sensitive cert certkey comment default filter group_classes group_dn \
             group_filter group_name_attr mode password port secure server2 sslversion sync-defaults-options \
             sync_attributes tfa user_attr user_classes verify",
        ),
        Kind::new(
            "ldap",
            "user_attr base_dn server1",
            "bind_dn capath case-sensitive cert certkey comment default filter group_classes group_dn \
             group_filter group_name_attr mode password port secure server2 sslversion sync-defaults-options \
             sync_attributes tfa user_classes verify",
        ),
        Kind::new(
            "openid",
            "client-id issuer-url",
            "acr-values audiences autocreate client-key comment default groups-autocreate groups-claim \
             groups-overwrite prompt query-userinfo scopes username-claim",
        )
        .fixing("username-claim"),
        Kind::new("pam", "", "comment default tfa"),
        Kind::new("pve", "", "comment default tfa"),
    ],
    numbers: "autocreate case-sensitive default groups-autocreate groups-overwrite port query-userinfo secure verify",
    guards: Guards {
        list: Guard::World,
        read: Guard::Any("/access/realm", &["Realm.Allocate", "Sys.Audit"]),
        create: ALLOCATE,
        update: ALLOCATE,
        delete: ALLOCATE,
    },
    lock: "file-domains_cfg",
    update: Update::Usual,
    wording: Wording {
        taken: "domain '{}' already exists",
        missing: "domain '{}' does not exist",
        missing_on_update: "cannot lookup undefined type! at /usr/share/perl5/PVE/API2/Domains.pm line 261.",
        missing_on_delete: Some("authentication domain '{}' does not exist"),
        create_failed: "add auth server failed",
        update_failed: "update auth server failed",
        delete_failed: "delete auth server failed",
    },
    read,
    write: |cluster, call, mut all| {
        if call.flag("default") {
            let others = all.iter_mut().filter(|(id, _)| Some(id.as_str()) != call.get("realm"));
            others.for_each(|(_, realm)| drop(realm.remove("default")));
        }
        cluster.realms = all;
        Ok(())
    },
    hooks: Hooks { on_save, show, ..Hooks::NONE },
};

fn read(cluster: &Cluster, _: &Call) -> Sections {
    let mut all = cluster.realms.clone();
    for (id, comment) in [
        ("pam", "Linux PAM standard authentication"),
        ("pve", "Proxmox VE authentication server"),
    ] {
        let built_in = || property::from_pairs(&[("type", id), ("comment", comment)]);
        all.entry(id.to_owned()).or_insert_with(built_in);
    }
    all
}

fn on_save(_: &Cluster, _: &Call, id: &str, realm: &mut Properties) -> Result<()> {
    let kind = setting(realm, "type");
    refuse_if(
        matches!(kind, "pam" | "pve") && kind != id,
        format!("unable to create builtin type '{kind}'"),
    )?;
    realm.remove("password");
    if let Some(options) = realm.get_mut("sync-defaults-options") {
        let mut sorted = Vec::from_iter(options.split(','));
        sorted.sort_unstable();
        *options = sorted.join(",");
    }
    Ok(())
}

fn show(_: &Cluster, call: &Call, id: &str, entry: &mut Value) {
    let Some(fields) = entry.as_object_mut() else {
        return;
    };
    if call.has("realm") {
        fields.remove("realm");
        fields.extend((id == "pam").then(|| ("plugin".to_owned(), "PVE::Auth::PAM".into())));
    } else {
        fields.retain(|key, value| {
            matches!(key.as_str(), "realm" | "type" | "comment") || key == "default" && *value == 1
        });
    }
}

fn sync(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let id = call.required("realm")?;
    cluster.check(
        call,
        &format!("/access/realm/{id}"),
        &["Realm.AllocateUser"],
    )?;
    cluster.check(call, "/access/groups", &["User.Modify"])?;
    let all = read(cluster, call);
    let realm = all
        .get(id)
        .ok_or_else(|| Error::param("realm", "Realm does not exist."))?;
    let kind = setting(realm, "type");
    refuse_if(
        !matches!(kind, "ldap" | "ad"),
        format!("Cannot sync realm type '{kind}'! Only LDAP/AD realms can be synced."),
    )?;
    let name = if call.flag("dry-run") {
        "auth-realm-sync-test"
    } else {
        "auth-realm-sync"
    };
    Task::new(call.node(), name, id).spawn(cluster, call)
}
