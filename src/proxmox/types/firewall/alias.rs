//! `proxmox_virtual_environment_firewall_alias`

use std::net::IpAddr;

use anyhow::Result;
use async_trait::async_trait;
use ipnet::IpNet;
use pve::api::{self, Fields, Phrase, Request};
use serde_json::Value as Json;
use tfplugin::{Apply, Attr, Diagnostics, Plan, Refresh, Resource, Schema, Value};

use super::scope::{self, Scope};
use super::{LOCK_PATIENCE, comment_attribute, in_the_way, name_attribute, plan_id_from_name};
use crate::proxmox::Proxmox;
use crate::proxmox::object::binding::trimmed_text;

pub struct Alias;

/// A single address is a network of full length, which is how Proxmox prints such a network.
pub fn network(text: &str) -> Option<IpNet> {
    let text = text.trim();
    text.parse()
        .ok()
        .or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
}

fn with_contents(request: Request, alias: &Value) -> Request {
    request
        .param("cidr", alias["cidr"].text().trim())
        .param("comment", trimmed_text(&alias["comment"]))
}

async fn fetch(pve: &Proxmox, alias: &Value) -> api::Result<Option<Json>> {
    let path = ["aliases", alias["name"].text()];
    match Scope::of(alias).read(pve, &path).await {
        Err(error) if error.is(Phrase::NoSuchAlias) => Ok(None),
        found => found,
    }
}

#[async_trait]
impl Resource<Proxmox> for Alias {
    fn schema(&self) -> Schema {
        let own = vec![
            Attr::legacy_id("The alias's name."),
            name_attribute("The name by which rules and IP sets refer to it.", 64),
            Attr::string("cidr", "The address or network.")
                .required()
                .validate(|cidr| {
                    network(cidr.text()).map(drop).ok_or_else(|| {
                        "must be an address or a network, such as 10.0.0.0/24".into()
                    })
                })
                .normalized(|cidr| {
                    network(cidr.text()).map_or(cidr.clone(), |network| network.to_string().into())
                }),
            comment_attribute("A note on the alias."),
        ];
        let doc = "A name for an address or network, in the firewall of the cluster or a guest.";
        scope::schema_of_named(doc, own)
    }

    fn validate(&self, config: &Value, diagnostics: &mut Diagnostics) {
        scope::validate(config, diagnostics);
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        plan_id_from_name(plan);
        scope::refuse_node(plan, "aliases");
        scope::plan(pve, plan).await;
        Ok(())
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let (scope, name) = (Scope::of(&apply.planned), apply.planned["name"].text());
        scope.ensure_exists(pve).await?;
        if fetch(pve, &apply.planned).await?.is_some() {
            let what = format!("Alias {name} already exists.");
            return Err(in_the_way(&what, &format!("{scope}/{name}")).into());
        }
        let request = Request::post(scope.path(&["aliases"])).param("name", name);
        let created = pve
            .api
            .run(with_contents(request, &apply.planned), LOCK_PATIENCE)
            .await;
        if created.as_ref().is_err_and(api::Error::is_uncertain) {
            apply.state = apply.planned.clone();
        }
        Ok(created?)
    }

    async fn read(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        let found = fetch(pve, &refresh.prior).await?;
        Ok(found.map(|alias| {
            refresh
                .prior
                .clone()
                .with("cidr", alias.text("cidr"))
                .with("comment", alias.text("comment"))
        }))
    }

    async fn update(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let path = Scope::of(&apply.planned).path(&["aliases", apply.prior["name"].text()]);
        let request = Request::put(path).param("rename", &apply.planned["name"]);
        Ok(pve
            .api
            .run(with_contents(request, &apply.planned), LOCK_PATIENCE)
            .await?)
    }

    async fn delete(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        if fetch(pve, &apply.prior).await?.is_some() {
            let path = Scope::of(&apply.prior).path(&["aliases", apply.prior["name"].text()]);
            pve.api
                .run(Request::delete(path).repeatable(), LOCK_PATIENCE)
                .await?;
        }
        Ok(())
    }

    async fn import_by_identity(&self, pve: &Proxmox, identity: &Value) -> Result<Value> {
        self.import(pve, &scope::import_id(pve, identity).await?)
            .await
    }

    async fn import(&self, _: &Proxmox, id: &str) -> Result<Value> {
        Scope::import_named(id)
    }
}
