//! `proxmox_ceph_pool`

use anyhow::Result;
use async_trait::async_trait;
use pve::api::{self, Fields, Options, Phrase, Request};
use pve::ids::Size;
use serde_json::Value as Json;
use tfplugin::{Attr, Plan, Value};

use super::backing::{self, destroy_flag};
use crate::proxmox::Proxmox;
use crate::proxmox::object::binding::Bind;
use crate::proxmox::object::{Hooks, Names, Object, Outdates};

pub fn ceph_pool() -> Object {
    let doc = "A replicated pool of the cluster's own Ceph. Destroying this destroys its data.";
    let path = "nodes/{node_name=node}/ceph/pool/{name}";
    Object {
        id: Some("{node_name}/{name}"),
        get: |path| Request::get([path, vec!["status".into()]].concat()).flag("verbose", true),
        options: |reply| {
            let mut options = Options::from_reply(reply);
            let applications = reply["application_list"].rows().iter();
            options.set(
                "application",
                applications
                    .filter_map(Json::as_str)
                    .min()
                    .unwrap_or_default(),
            );
            options
        },
        gone: Some(Phrase::NoSuchCephPool),
        listed_as: Some("pool_name"),
        writes_in_tasks: true,
        holds_data: true,
        tenants: Some(|pve, pool| Box::pin(backing::guests(pve, pool, is_over, None))),
        destroy_with: &[
            ("force_destroy", "force"),
            ("remove_storages", "remove_storages"),
            ("remove_ecprofile", "remove_ecprofile"),
        ],
        outdates: Outdates::Lists,
        write_with: Some(("/", "Sys.Modify")),
        needs: |pool, needs| {
            for flag in ["add_storages", "remove_storages"] {
                if pool[flag].is_true() {
                    needs.privilege(flag, "/storage", "Datastore.Allocate");
                }
            }
        },
        validate: |pool, diagnostics| {
            if let (Some(least), Some(size)) = (pool["min_size"].as_int(), pool["size"].as_int())
                && least > size
            {
                diagnostics.error(
                    "min_size",
                    "Invalid min_size",
                    "`min_size` must be at most `size`.",
                );
            }
        },
        hooks: &CephPool,
        ..Object::new(Names::Short("ceph_pool"), path, doc, attributes)
    }
}

/// A storage with monitors of its own is on another Ceph.
fn is_over(storage: &Json, pool: &str) -> bool {
    let own = storage["pool"].as_str().unwrap_or("rbd");
    storage.text("type") == "rbd"
        && storage.text("monhost").is_empty()
        && (own == pool || storage.text("data-pool") == pool)
}

/// A target is removed by setting it to 0.
fn write_target(options: &mut Options, key: &str, target: &Value) -> api::Result<()> {
    match target {
        Value::Null if options.get(key).is_some() => options.set(key, 0),
        Value::Null => {}
        target => options.set(key, target),
    }
    Ok(())
}

fn attributes() -> Vec<Attr> {
    let name = Attr::string("name", "The pool's name.")
        .matching(r"[^:/\s]+", "a name without spaces, `:` or `/`");
    let number = |name, most, doc| Attr::int(name, doc).computed().between(1, most).key(name);
    let word = |name, doc| Attr::string(name, doc).computed().key(name);
    let own = vec![
        word("application", "What uses it; `rbd` for a new one.").one_of(&["rbd", "cephfs", "rgw"]),
        word("crush_rule", "The rule that places its data."),
        word("pg_autoscale_mode", "Whether Ceph adjusts `pg_num`; `warn` for a new one.").one_of(&["on", "off", "warn"]),
        number("size", 7, "How many copies it keeps; 3 for a new one."),
        number("min_size", 7, "How many copies it needs to take writes; 2 for a new one."),
        number("pg_num", 32768, "The number of placement groups. Ceph reaches a new number by steps, and plans show those."),
        number("pg_num_min", 32768, "The least number that the autoscaler may choose."),
        Attr::string("target_size", "The size that the autoscaler should expect, such as `100G`.")
            .matching(r"\d+(\.\d+)?[KMGT]?", "a number of bytes, or one that ends in K, M, G or T")
            .normalized(|size| Size::parse(size.text()).map_or(size.clone(), |size| size.bytes().to_string().into()))
            .key("target_size")
            .custom(|options, key| options.get(key).filter(|it| *it != "0").into(), write_target),
        Attr::float("target_size_ratio", "The share of the cluster that the autoscaler should expect.")
            .key("target_size_ratio")
            .custom(|options, key| options.get(key).filter(|it| *it != "0").map(Value::parse_number).into(), write_target),
        Attr::string("erasure_coding", "Not supported.").unsupported(
            "Proxmox makes two pools of other names for it. Make them with `pveceph pool create`, and import each.",
        ),
        Attr::bool("add_storages", "Whether making it also makes a storage of its name.").key("add_storages").at_creation(),
        destroy_flag("force_destroy", false, "Whether it is destroyed although it holds images that no guest uses."),
        destroy_flag("remove_storages", false, "Whether destroying it removes the storages over it."),
        destroy_flag("remove_ecprofile", true, "Whether destroying an erasure-coded pool removes its profile."),
    ];
    let mut attributes = [
        backing::identity(name, "The node through which Ceph is reached."),
        own,
    ]
    .concat();
    // Any node reaches the same pool.
    for attribute in attributes.iter_mut().filter(|it| it.name == "node_name") {
        attribute.replaces = false;
    }
    attributes
}

struct CephPool;

#[async_trait]
impl Hooks for CephPool {
    async fn plan(&self, _: &Proxmox, plan: &mut Plan) -> Result<()> {
        if plan.creates() && plan.planned["add_storages"].is_true() {
            backing::announce_storage(&plan.planned);
        }
        if plan.planned["node_name"] != plan.prior["node_name"] {
            plan.planned.set("id", Value::Unknown);
        }
        backing::warn_of_late_settings(plan, &["add_storages"]);
        Ok(())
    }

    async fn plan_removal(&self, pve: &Proxmox, plan: &mut Plan) {
        let name = plan.prior["name"].to_string();
        let list = Request::get(["nodes", plan.prior["node_name"].text(), "ceph", "pool"]);
        let pools = pve.api.send(list).await.unwrap_or_default();
        let row = pools.rows().iter().find(|it| it.text("pool_name") == name);
        let used = row.and_then(|it| it.int("bytes_used"));
        backing::warn_of_loss(pve, plan, &format!("Ceph pool {name}"), is_over, used).await;
    }
}
