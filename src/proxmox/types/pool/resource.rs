//! `proxmox_virtual_environment_pool`

use anyhow::Result;
use async_trait::async_trait;
use pve::api::{Fields, Phrase};
use serde_json::Value as Json;
use tfplugin::{Apply, Attr, Diagnostic, Nesting, Refresh, Value};

use crate::proxmox::Proxmox;
use crate::proxmox::checks::Supply;
use crate::proxmox::guest::common::pool_id;
use crate::proxmox::object::binding::{Bind, trimmed_text};
use crate::proxmox::object::succession::Parent;
use crate::proxmox::object::text::not_zero;
use crate::proxmox::object::{Hooks, Managed, Names, Object, Outdates, Update};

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
    let pool = refresh.prior["pool_id"].text();
    let advice = pve.cluster.explain_hidden_pool(pool).await;
    let hidden = Diagnostic::error(format!("Pool {pool} is hidden without Pool.Audit"), advice);
    if refresh.imported {
        return Err(hidden.into());
    }
    refresh.diagnostics.push(hidden.softened());
    Ok(Some(refresh.prior.clone()))
}

fn attributes() -> Vec<Attr> {
    vec![
        Attr::legacy_id("The pool's name."),
        pool_id("The pool's name; `parent/child` for a nested one.")
            .required()
            .replaces(),
        Attr::string("comment", "A note on the pool.")
            .default("")
            .validate(not_zero)
            .normalized(trimmed_text)
            .key("comment"),
        members_attribute(),
    ]
}

pub fn pool() -> Object {
    let doc = "A pool of guests and storages.";
    Object {
        legacy: true,
        // A nested pool's name has slashes, which Proxmox takes in no path.
        is_named_by_parameter: true,
        update: Update::Unread,
        gone: Some(Phrase::NoSuchPool),
        outdates: Outdates::Pools,
        write_with: Some(("/pool/{pool_id}", "Pool.Allocate")),
        supplies: Some(|name| Supply::Pool(name)),
        as_parent: |id| Some(Parent::Pool(id)),
        // Telmate's.
        heir_to: |source| {
            let id = source.state.get("id").text().strip_prefix("pools/");
            id.filter(|_| source.type_name == "proxmox_pool")
        },
        hooks: &Pool,
        ..Object::new(
            Names::Long("pool"),
            "pools/{pool_id=poolid}",
            doc,
            attributes,
        )
    }
}

struct Pool;

#[async_trait]
impl Hooks for Pool {
    async fn created(&self, _: &Proxmox, apply: &mut Apply, _: &Json) -> Result<()> {
        apply.state.set("members", Value::List(Vec::new()));
        Ok(())
    }

    /// From the pools that the guests' refresh reads anyway.
    async fn read(
        &self,
        _: &Managed,
        pve: &Proxmox,
        refresh: &mut Refresh,
    ) -> Result<Option<Value>> {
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
}
