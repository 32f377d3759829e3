//! `proxmox_node_disk_zfs`

use anyhow::Result;
use async_trait::async_trait;
use pve::api::{self, Error, Fields, Request};
use serde_json::Value as Json;
use tfplugin::{Attr, Diagnostics, Nesting, Plan, Value};

use super::backing::{self, destroy_flag};
use crate::proxmox::Proxmox;
use crate::proxmox::object::binding::Bind;
use crate::proxmox::object::{Hooks, Names, Object, Outdates};

const LEVELS: &[&str] = &[
    "single", "mirror", "raid10", "raidz", "raidz2", "raidz3", "draid", "draid2", "draid3",
];

pub fn zfs_pool() -> Object {
    let doc = "A ZFS pool on a node's unused disks. Destroying this destroys its data, and so does another layout, `ashift` or `compression`.";
    let path = "nodes/{node_name=node}/disks/zfs/{name}";
    Object {
        id: Some("{node_name}/{name}"),
        writes_in_tasks: true,
        holds_data: true,
        tenants: Some(|pve, pool| {
            Box::pin(backing::guests(
                pve,
                pool,
                is_over,
                pool["node_name"].filled(),
            ))
        }),
        destroy_with: &[
            ("cleanup_config", "cleanup-config"),
            ("cleanup_disks", "cleanup-disks"),
        ],
        outdates: Outdates::Lists,
        read_with: Some(("/", "Sys.Audit")),
        write_with: Some(("/", "Sys.Modify")),
        needs: |pool, needs| {
            for flag in ["add_storage", "cleanup_config"] {
                if pool[flag].is_true() {
                    needs.privilege(flag, "/storage", "Datastore.Allocate");
                }
            }
        },
        validate,
        hooks: &ZfsPool,
        ..Object::new(Names::Short("node_disk_zfs"), path, doc, attributes)
    }
}

/// A pool is mounted at its name, where a directory storage may lie.
fn is_over(storage: &Json, pool: &str) -> bool {
    let place = match storage.text("type").as_str() {
        "zfspool" => storage.text("pool"),
        "dir" => storage.text("path"),
        _ => return false,
    };
    place.trim_start_matches('/').split('/').next() == Some(pool)
}

fn attributes() -> Vec<Attr> {
    let name = Attr::string("name", "The pool's name.").matching(
        "[A-Za-z][A-Za-z0-9._-]*[A-Za-z0-9]",
        "a letter, then letters, digits, `.`, `_` or `-`, ending in a letter or a digit",
    );
    let count = |name, least, doc| {
        Attr::int(name, doc)
            .required()
            .at_least(least)
            .property(name)
    };
    let draid = vec![
        count("data", 1, "The data disks in each group."),
        count("spares", 0, "The spares that are spread over the disks.").explicit(),
    ];
    let fixed = [
        Attr::strings("devices", "The disks or partitions, such as `/dev/sdb`.")
            .required()
            .matching(r"/dev/[^\s,;]+", "a path under `/dev`")
            .key("devices"),
        Attr::string("raidlevel", "The layout.")
            .required()
            .one_of(LEVELS)
            .key("raidlevel"),
        Attr::int("ashift", "The size of a sector, as a power of 2; else 12.")
            .between(9, 16)
            .key("ashift"),
        Attr::string("compression", "The compression; else `on`.")
            .one_of(&["on", "off", "gzip", "lz4", "lzjb", "zle", "zstd"])
            .key("compression"),
        Attr::nested(
            "draid_config",
            Nesting::Single,
            "For a `draid` layout.",
            draid,
        )
        .key("draid-config")
        .in_parts(),
    ];
    let report = |name, doc| Attr::string(name, doc).read_only().key(name);
    let own = vec![
        Attr::bool(
            "add_storage",
            "Whether making it also makes a storage of its name.",
        )
        .key("add_storage")
        .at_creation(),
        destroy_flag(
            "cleanup_config",
            false,
            "Whether destroying it takes the node out of its storages.",
        ),
        destroy_flag(
            "cleanup_disks",
            false,
            "Whether destroying it wipes the disks, so that they can be used again.",
        ),
        report("state", "Such as `ONLINE` or `DEGRADED`."),
        report("errors", "What ZFS says of errors in the data."),
    ];
    let fixed = fixed.map(Bind::creation_secret).to_vec();
    [backing::identity(name, "The node."), fixed, own].concat()
}

fn validate(pool: &Value, diagnostics: &mut Diagnostics) {
    let (Some(level), draid) = (pool["raidlevel"].filled(), &pool["draid_config"]) else {
        return;
    };
    if !draid.is_unknown() && level.starts_with("draid") == draid.is_null() {
        let detail = "`draid_config` goes with the `draid` levels, and with no other.";
        diagnostics.error("draid_config", "Invalid draid_config", detail);
    }
    let Value::List(devices) = &pool["devices"] else {
        return;
    };
    let parity = level.ends_with('2') as i64 + 2 * level.ends_with('3') as i64 + 1;
    let group = ["data", "spares"].map(|name| draid.get(name).as_int().unwrap_or(0));
    let least = match level {
        "single" => 1,
        "mirror" => 2,
        "raid10" => 4,
        _ => parity + group[0].saturating_add(group[1]).clamp(2, 1 << 20),
    };
    let problem = match (level, devices.len() as i64) {
        ("single", 2..) => "takes one device".into(),
        (_, count) if count < least => format!("needs at least {least} devices"),
        ("raid10", count) if count % 2 == 1 => "needs an even number of devices".into(),
        _ => return,
    };
    diagnostics.error(
        "devices",
        "Invalid devices",
        format!("This `{level}` layout {problem}."),
    );
}

async fn row_of(pve: &Proxmox, pool: &Value) -> api::Result<Option<Json>> {
    let path = ["nodes", pool["node_name"].text(), "disks", "zfs"];
    let pools = pve.api.send(Request::get(path)).await?;
    Ok((pools
        .rows()
        .iter()
        .find(|it| it.text("name") == pool["name"].text()))
    .cloned())
}

struct ZfsPool;

#[async_trait]
impl Hooks for ZfsPool {
    async fn plan(&self, _: &Proxmox, plan: &mut Plan) -> Result<()> {
        if plan.creates() && plan.planned["add_storage"].is_true() {
            backing::announce_storage(&plan.planned);
        }
        backing::warn_of_late_settings(
            plan,
            &[
                "devices",
                "raidlevel",
                "ashift",
                "compression",
                "draid_config",
                "add_storage",
            ],
        );
        Ok(())
    }

    async fn plan_removal(&self, pve: &Proxmox, plan: &mut Plan) {
        let row = row_of(pve, &plan.prior).await.ok().flatten();
        let title = format!(
            "ZFS pool {} on {}",
            plan.prior["name"], plan.prior["node_name"]
        );
        backing::warn_of_loss(
            pve,
            plan,
            &title,
            is_over,
            row.and_then(|it| it.int("alloc")),
        )
        .await;
    }

    /// Proxmox passes on only the exit code of `zpool`.
    async fn proves_absence(&self, pve: &Proxmox, pool: &Value, error: &Error) -> bool {
        !error.is_forbidden() && matches!(row_of(pve, pool).await, Ok(None))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_layout_needs_the_devices_that_proxmox_asks_for() {
        let draid = json!({"data": 4, "spares": 1});
        for (level, draid, least) in [
            ("mirror", &Json::Null, 2),
            ("raid10", &Json::Null, 4),
            ("raidz", &Json::Null, 3),
            ("raidz3", &Json::Null, 5),
            ("draid2", &draid, 7),
        ] {
            for count in [least - 1, least] {
                let pool = json!({"raidlevel": level, "draid_config": draid, "devices": vec!["/dev/sdb"; count]});
                let mut diagnostics = Diagnostics::default();
                validate(&pool.into(), &mut diagnostics);
                assert_eq!(
                    diagnostics.has_errors(),
                    count < least,
                    "{level} of {count}"
                );
            }
        }
    }
}
