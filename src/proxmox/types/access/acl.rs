//! `proxmox_acl`

use anyhow::{Result, ensure};
use async_trait::async_trait;
use pve::api::Fields;
use tfplugin::{
    Apply, Attr, Diagnostics, List, Listed, Plan, Query, Refresh, Resource, Schema, Value,
};

use super::fields::{plain_name, user_id};
use super::grant::{Grant, Subject, path_attribute, role_attribute};
use super::supply;
use crate::proxmox::Proxmox;
use crate::proxmox::checks::warn_of_hidden;
use crate::proxmox::object::succession::Link;
use crate::proxmox::object::{fill, parse};

const NEEDS: &str = "`Permissions.Modify` on `path`, or the `Allocate` privilege of the guest, storage or pool there";

const HOLDERS: [(&str, &str); 3] = [
    ("user", "user_id"),
    ("group", "group_id"),
    ("token", "token_id"),
];

const ONE_HOLDER: &str = "Set exactly one of `user_id`, `group_id` and `token_id`.";

pub struct Acl;

/// Its kind, and the attribute that names it.
fn holder(acl: &Value) -> (&'static str, &'static str) {
    let holder = HOLDERS.iter().find(|(_, name)| !acl[*name].is_null());
    *holder.unwrap_or(&HOLDERS[0])
}

fn grant(acl: &Value) -> Grant<'_> {
    let (kind, name) = holder(acl);
    let id = acl[name].text();
    Grant::new(Subject { kind, id }, acl)
}

pub fn links(acl: &Value) -> Vec<Link> {
    vec![grant(acl).link()]
}

fn with_id(acl: &Value) -> Value {
    let id = fill("{path}?{user_id}{group_id}{token_id}?{role_id}", acl);
    acl.clone().with("id", id)
}

#[async_trait]
impl Resource<Proxmox> for Acl {
    fn schema(&self) -> Schema {
        Schema::new(
            "Grants a role on a path to one user, group or API token.",
            vec![
                Attr::string("id", "`<path>?<user, group or token>?<role>`").read_only(),
                path_attribute().replaces(),
                role_attribute().replaces(),
                Attr::bool("propagate", "Whether the role also applies below the path.")
                    .computed()
                    .default(true),
                user_id("The user who gets the role.").replaces(),
                plain_name(Attr::string("group_id", "The group that gets the role.")).replaces(),
                Attr::string("token_id", "The API token that gets the role.")
                    .matching(
                        r"[^\s:/]+@[A-Za-z][A-Za-z0-9._-]+![A-Za-z][A-Za-z0-9._-]+",
                        "a token's id, `user@realm!name`, without its secret",
                    )
                    .replaces(),
            ],
        )
        .import_id("`<path>?<user, group or token>?<role>`")
        .identified_by(["path", "role_id"])
        .also_identified_by(HOLDERS.map(|(_, name)| name))
        .needs(NEEDS)
    }

    fn validate(&self, config: &Value, diagnostics: &mut Diagnostics) {
        let holders = HOLDERS.map(|(_, name)| &config[name]);
        let given = holders
            .iter()
            .filter(|holder| holder.as_str().is_some())
            .count();
        if given > 1 || holders.iter().all(|holder| holder.is_null()) {
            diagnostics.error("", "A grant has one holder", ONE_HOLDER);
        }
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        let Some(pve) = pve.filter(|_| plan.writes()) else {
            return Ok(());
        };
        let planned = plan.planned.clone();
        if planned["path"].is_known() {
            grant(&planned)
                .check(pve, plan, |attribute| attribute)
                .await?;
        }
        let (kind, name) = holder(&planned);
        supply::of_grant(pve, plan, kind, &planned[name], &planned).await;
        Ok(())
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        grant(&apply.planned).give(pve).await?;
        apply.state = with_id(&apply.planned);
        Ok(())
    }

    async fn read(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        let prior = refresh.prior.clone();
        let propagate = grant(&prior).read(pve, refresh).await?;
        Ok(propagate.map(|propagate| with_id(&prior).with("propagate", propagate)))
    }

    async fn update(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        grant(&apply.planned).give(pve).await
    }

    async fn delete(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        grant(&apply.prior).revoke(pve).await
    }

    async fn import_by_identity(&self, _: &Proxmox, identity: &Value) -> Result<Value> {
        let holders = HOLDERS
            .iter()
            .filter(|(_, name)| !identity[*name].is_null());
        ensure!(holders.count() == 1, ONE_HOLDER);
        Ok(identity.clone())
    }

    async fn import(&self, _: &Proxmox, id: &str) -> Result<Value> {
        let acl = parse("{path}?{holder}?{role_id}", id)?;
        let holder = acl["holder"].clone();
        let name = match holder.text().rsplit_once('@') {
            Some((_, realm)) if realm.contains('!') => "token_id",
            Some(_) => "user_id",
            None => "group_id",
        };
        let parts = ["path", "role_id"].map(|part| (part, acl[part].clone()));
        Ok(Value::object(parts).with(name, holder))
    }
}

#[async_trait]
impl List<Proxmox> for Acl {
    fn schema(&self) -> Schema {
        Schema::new("All that the caller may see.", Vec::new())
    }

    async fn list(&self, pve: &Proxmox, query: &mut Query) -> Result<Vec<Listed>> {
        warn_of_hidden(
            pve,
            ("/access", "Sys.Audit"),
            "grants",
            &mut query.diagnostics,
        )
        .await?;
        let grants = pve.cluster.access_list("acl").await?;
        let ids = (grants.rows().iter())
            .map(|row| ["path", "ugid", "roleid"].map(|it| row.text(it)).join("?"));
        Ok(ids.map(Listed::from).collect())
    }
}
