//! `proxmox_realm_sync`

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use pve::api::{Phrase, Request};
use tfplugin::{Apply, Attr, Plan, Refresh, Resource, Schema, Value};

use super::realm::name;
use crate::proxmox::Proxmox;
use crate::proxmox::checks::Needs;

const NEEDS: &str =
    "`Realm.AllocateUser` on `/access/realm/<realm>`, and `User.Modify` on `/access/groups`";

const PATIENCE: Duration = Duration::from_secs(1800);
const FLAGS: [(&str, &str); 4] = [
    ("enable_new", "enable-new"),
    ("full", "full"),
    ("purge", "purge"),
    ("dry_run", "dry-run"),
];

pub struct RealmSync;

async fn sync(pve: &Proxmox, apply: &mut Apply) -> Result<()> {
    let planned = &apply.planned;
    let request = Request::post(["access", "domains", planned["realm"].text(), "sync"])
        .maybe("scope", planned["scope"].filled())
        .maybe("remove-vanished", planned["remove_vanished"].filled());
    let request = FLAGS.into_iter().fold(request, |request, (name, key)| {
        request.maybe(key, planned[name].as_bool().map(u8::from))
    });
    pve.api
        .run(request.repeatable().starts_task(), PATIENCE)
        .await?;
    apply.state = planned.clone().with("id", &planned["realm"]);
    Ok(())
}

#[async_trait]
impl Resource<Proxmox> for RealmSync {
    fn schema(&self) -> Schema {
        let former = |name, doc| Attr::bool(name, doc).deprecated("Use `remove_vanished`.");
        let attributes = vec![
            Attr::string("id", "The same as `realm`.").read_only(),
            name(),
            Attr::string(
                "scope",
                "What is copied. Needed unless the realm has a default.",
            )
            .one_of(&["users", "groups", "both"]),
            Attr::string(
                "remove_vanished",
                "What is removed once the directory lacks it.",
            )
            .matching(
                "none|((acl|entry|properties)(;(acl|entry|properties))*)?",
                "`none`, or some of `acl`, `entry` and `properties`, joined by `;`",
            ),
            Attr::bool("enable_new", "Whether new users can log in at once."),
            former("full", "Stands for `entry;properties`."),
            former("purge", "Stands for `acl`."),
            Attr::bool("dry_run", "Whether it only logs what it would do."),
        ];
        let doc = "Copies the users and groups of an LDAP realm when it is made or changed. Destroying this leaves them.";
        Schema::new(doc, attributes)
            .import_id("`<realm>`")
            .identified_as("{realm}")
            .needs(NEEDS)
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        if let (Some(pve), Some(realm)) = (
            pve.filter(|_| plan.writes()),
            plan.planned["realm"].filled(),
        ) {
            let mut needs = Needs::default();
            needs.privilege(
                "realm",
                format!("/access/realm/{realm}"),
                "Realm.AllocateUser",
            );
            needs.privilege("realm", "/access/groups", "User.Modify");
            pve.check(needs, &mut plan.diagnostics).await;
        }
        Ok(())
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        sync(pve, apply).await
    }

    async fn read(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        let request = Request::get(["access", "domains", refresh.prior["realm"].text()]);
        match pve.api.send(request).await {
            Err(error) if error.is(Phrase::NoSuchRealm) => Ok(None),
            reply => Ok(reply.map(|_| Some(refresh.prior.clone()))?),
        }
    }

    async fn update(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        sync(pve, apply).await
    }

    async fn delete(&self, _: &Proxmox, _: &mut Apply) -> Result<()> {
        Ok(())
    }

    async fn import(&self, _: &Proxmox, id: &str) -> Result<Value> {
        Ok(Value::object(
            ["id", "realm"].map(|name| (name, id.trim().into())),
        ))
    }
}
