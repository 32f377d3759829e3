//! `proxmox_virtual_environment_pool`

use anyhow::Result;
use async_trait::async_trait;
use pve::api::{Fields, Phrase, Request};
use serde_json::Value as Json;
use tfplugin::{Apply, Attr, Diagnostic, Nesting, Plan, Refresh, Resource, Schema, Value};

use crate::proxmox::Proxmox;
use crate::proxmox::checks::{Needs, Supply};
use crate::proxmox::guest::common::pool_id;
use crate::proxmox::object::binding::trimmed_text;
use crate::proxmox::object::text::not_zero;

pub struct Pool;

pub fn members_attribute() -> Attr {
    Attr::records(
        "members",
        Nesting::List,
        "The guests and storages in the pool.",
        vec![
            Attr::string("datastore_id", "The storage's id."),
            Attr::string("id", "Such as `qemu/100`."),
            Attr::string("node_name", "The node that it is on."),
            Attr::string("type", "`qemu`, `lxc` or `storage`."),
            Attr::int("vm_id", "The guest's id."),
        ],
    )
    .read_only()
}

/// The attributes that the resource and the data source share.
pub fn describe(id: &str, pool: &Json) -> Value {
    let mut members: Vec<_> = pool["members"].rows().iter().collect();
    members.sort_by_cached_key(|member| member.text("id"));
    let members = members.into_iter().map(|member| {
        Value::object([
            ("datastore_id", member.text("storage").into()),
            ("id", member.text("id").into()),
            ("node_name", member.text("node").into()),
            ("type", member.text("type").into()),
            ("vm_id", member.int("vmid").unwrap_or(0).into()),
        ])
    });
    Value::object([
        ("id", id.into()),
        ("pool_id", id.into()),
        ("comment", pool.text("comment").into()),
        ("members", Value::list(members)),
    ])
}

/// The stored state of a resource whose `pool_id` the caller may not see.
pub async fn keep_hidden(pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
    let advice = pve
        .cluster
        .explain_hidden_pool(refresh.prior["pool_id"].text())
        .await;
    let hidden = Diagnostic::error("Pool is hidden without Pool.Audit", advice);
    if refresh.imported {
        return Err(hidden.into());
    }
    refresh.diagnostics.push(hidden.softened());
    Ok(Some(refresh.prior.clone()))
}

#[async_trait]
impl Resource<Proxmox> for Pool {
    fn schema(&self) -> Schema {
        Schema::new(
            "A pool of guests and storages.",
            vec![
                Attr::legacy_id("The pool's name."),
                pool_id("The pool's name; `parent/child` for a nested one.")
                    .required()
                    .replaces(),
                Attr::string("comment", "A note on the pool.")
                    .default("")
                    .validate(not_zero)
                    .normalized(trimmed_text),
                members_attribute(),
            ],
        )
        .legacy()
        .import_id("`<pool_id>`")
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        let (Some(pve), Some(id), true) = (pve, plan.planned["pool_id"].filled(), plan.writes())
        else {
            return Ok(());
        };
        pve.supplies(Supply::Pool(id));
        let mut needs = Needs::default();
        needs.privilege("pool_id", format!("/pool/{id}"), "Pool.Allocate");
        pve.check(needs, &mut plan.diagnostics).await;
        Ok(())
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let id = apply.planned["pool_id"].text();
        let comment = trimmed_text(&apply.planned["comment"]);
        // If the reply is lost, only this tells our pool from one that was there before.
        let before = pve
            .api
            .send(Request::get(["pools"]).param("poolid", id))
            .await;
        let was_absent = before.is_err_and(|error| error.is(Phrase::NoSuchPool));
        let created = pve
            .api
            .send(
                Request::post(["pools"])
                    .param("poolid", id)
                    .maybe("comment", comment.filled()),
            )
            .await;
        pve.cluster.forget_pools();
        match &created {
            Err(error) if error.is(Phrase::AlreadyExists) => {
                let detail = format!(
                    "{error}\n\nTo manage it, import it:\n\n  terraform import <address> {id}"
                );
                return Err(Diagnostic::error("The pool already exists", detail)
                    .at("pool_id")
                    .into());
            }
            Err(error) if !(was_absent && error.is_uncertain()) => {
                return Err(error.clone().into());
            }
            _ => {}
        }
        apply.state = apply
            .planned
            .clone()
            .with("id", id)
            .with("members", Value::List(Vec::new()));
        Ok(created.map(drop)?)
    }

    async fn read(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        let id = refresh.prior["pool_id"].text();
        if !pve.cluster.hides_pool(id).await? {
            return Ok(pve
                .cluster
                .pools()
                .await?
                .by_id
                .get(id)
                .map(|pool| describe(id, pool)));
        }
        keep_hidden(pve, refresh).await
    }

    async fn update(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let request = Request::put(["pools"]).param("poolid", &apply.planned["pool_id"]);
        pve.api
            .send(
                request
                    .param("comment", trimmed_text(&apply.planned["comment"]))
                    .repeatable(),
            )
            .await?;
        pve.cluster.forget_pools();
        Ok(())
    }

    async fn delete(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let deleted = pve
            .api
            .send(
                Request::delete(["pools"])
                    .param("poolid", &apply.prior["pool_id"])
                    .repeatable(),
            )
            .await;
        pve.cluster.forget_pools();
        match deleted {
            Err(error) if !error.is(Phrase::NoSuchPool) => Err(error.into()),
            _ => Ok(()),
        }
    }

    async fn import(&self, _: &Proxmox, id: &str) -> Result<Value> {
        Ok(Value::object([("pool_id", id.into())]))
    }
}
