//! `proxmox_pool_membership`

use anyhow::{Result, bail};
use async_trait::async_trait;
use pve::api::Fields;
use tfplugin::{
    Apply, Attr, Diagnostics, List, Listed, Plan, Query, Refresh, Resource, Schema, Value,
};

use crate::proxmox::Proxmox;
use crate::proxmox::checks::warn_of_hidden;
use crate::proxmox::checks::{Need, Needs, joins_pool};
use crate::proxmox::guest::common::pool_id;
use crate::proxmox::object::succession::{Link, Parent};

const NEEDS: &str = "`Pool.Allocate` on `/pool/<pool_id>`, and `VM.Allocate` on the guest or `Datastore.Allocate` on the storage";

pub struct PoolMembership;

struct Member {
    /// As in the resource's id.
    kind: &'static str,
    /// The parameter that adds it to a pool.
    parameter: &'static str,
    /// Its field in a pool's list of members.
    field: &'static str,
    id: String,
}

fn member(membership: &Value) -> Member {
    match membership["storage_id"].as_str() {
        Some(id) => Member {
            kind: "storage",
            parameter: "storage",
            field: "storage",
            id: id.into(),
        },
        None => Member {
            kind: "vm",
            parameter: "vms",
            field: "vmid",
            id: membership["vm_id"].to_string(),
        },
    }
}

pub fn links(membership: &Value) -> Vec<Link> {
    let member = match member(membership) {
        Member { kind: "vm", id, .. } => id.parse().ok().map(Parent::Guest),
        Member { id, .. } => Some(Parent::Storage(id)),
    };
    let pool = membership["pool_id"].text().to_owned();
    Vec::from_iter(member.map(|member| Link::InPool { pool, member }))
}

fn identified(membership: &Value) -> Value {
    let Member { kind, id, .. } = member(membership);
    membership
        .clone()
        .with("type", kind)
        .with("id", format!("{}/{kind}/{id}", membership["pool_id"]))
}

async fn needs(pve: &Proxmox, planned: &Value) -> Needs {
    let mut needs = Needs::default();
    if let Some(pool) = planned["pool_id"].filled() {
        needs.privilege("pool_id", format!("/pool/{pool}"), "Pool.Allocate");
        needs.add("pool_id", Need::Pool(pool.into()));
    }
    let control = |path, privilege| Need::Privilege {
        paths: vec![path],
        any_of: vec![privilege, "Permissions.Modify"],
    };
    if let Some(storage) = planned["storage_id"].filled() {
        needs.add(
            "storage_id",
            control(format!("/storage/{storage}"), "Datastore.Allocate"),
        );
    }
    // A guest that is yet to be made may get its privileges from the pool that it starts in.
    if let Some(id) = planned["vm_id"]
        .as_int()
        .and_then(|id| u32::try_from(id).ok())
        && matches!(pve.cluster.is_vmid_free(id).await, Ok(false))
    {
        needs.add("vm_id", control(format!("/vms/{id}"), "VM.Allocate"));
    }
    needs
}

#[async_trait]
impl Resource<Proxmox> for PoolMembership {
    fn schema(&self) -> Schema {
        let attributes = vec![
            Attr::string("id", "`<pool_id>/<type>/<member>`.").read_only(),
            Attr::string("type", "`vm`, for a container too, or `storage`.").read_only(),
            pool_id("The pool.").required().replaces(),
            Attr::int(
                "vm_id",
                "The VM or container to add. It leaves any other pool.",
            )
            .between(100, 999_999_999)
            .replaces()
            .conflicts_with("storage_id"),
            Attr::string("storage_id", "The storage to add.")
                .matching("[A-Za-z][A-Za-z0-9._-]*", "a storage's id")
                .replaces(),
        ];
        Schema::new("A guest's or a storage's place in a pool.", attributes)
            .import_id("`<pool_id>/vm/<vm_id>` or `<pool_id>/storage/<storage_id>`")
            .identified_by(["pool_id"])
            .also_identified_by(["vm_id", "storage_id"])
            .needs(NEEDS)
    }

    fn validate(&self, config: &Value, diagnostics: &mut Diagnostics) {
        if config["vm_id"].is_null() && config["storage_id"].is_null() {
            diagnostics.error(
                "",
                "Missing vm_id or storage_id",
                "Set one of `vm_id` and `storage_id`.",
            );
        }
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        if let Some(pve) = pve.filter(|pve| plan.writes() && pve.checks_enabled()) {
            pve.check(needs(pve, &plan.planned).await, &mut plan.diagnostics)
                .await;
            // After its own check, which this must not excuse.
            let Member { parameter, id, .. } = member(&plan.planned);
            joins_pool(format!("/{parameter}/{id}"), &plan.planned["pool_id"]);
        }
        Ok(())
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let Member { parameter, id, .. } = member(&apply.planned);
        // Proxmox would accept the id, and then never list it.
        if let (Ok(guest), "vms") = (id.parse(), parameter)
            && pve.cluster.is_vmid_free(guest).await?
        {
            bail!(
                "there is no guest {guest}; take `vm_id` from the resource that creates it, so that the guest comes first"
            );
        }
        pve.cluster
            .join_pool(apply.planned["pool_id"].text(), parameter, &id, true)
            .await?;
        apply.state = identified(&apply.planned);
        Ok(())
    }

    async fn read(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        let pool = refresh.prior["pool_id"].text();
        if pve.cluster.hides_pool(pool).await? {
            return super::resource::keep_hidden(pve, refresh).await;
        }
        let Member { field, id, .. } = member(&refresh.prior);
        let pools = pve.cluster.pools().await?;
        let members = pools
            .by_id
            .get(pool)
            .map_or(&[][..], |pool| pool["members"].rows());
        Ok(members
            .iter()
            .any(|row| row.text(field) == id)
            .then(|| identified(&refresh.prior)))
    }

    /// Any edit replaces it, so this is a new member that is in the pool already.
    async fn update(&self, _: &Proxmox, _: &mut Apply) -> Result<()> {
        Ok(())
    }

    async fn delete(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let Member { parameter, id, .. } = member(&apply.prior);
        Ok(pve
            .cluster
            .leave_pool(apply.prior["pool_id"].text(), parameter, &id)
            .await?)
    }

    async fn import_by_identity(&self, _: &Proxmox, identity: &Value) -> Result<Value> {
        if identity["vm_id"].is_null() == identity["storage_id"].is_null() {
            bail!("give exactly one of `vm_id` and `storage_id`");
        }
        Ok(identity.clone())
    }

    async fn import(&self, _: &Proxmox, id: &str) -> Result<Value> {
        // From the right, since a nested pool's name has slashes.
        let (pool, name, value) = match id.rsplitn(3, '/').collect::<Vec<_>>()[..] {
            [storage, "storage", pool] => (pool, "storage_id", storage.into()),
            [guest, "vm", pool] if guest.parse::<u32>().is_ok() => {
                (pool, "vm_id", Value::parse_number(guest))
            }
            _ => bail!("{id:?} is not a membership's id"),
        };
        Ok(Value::object([("pool_id", pool.into()), (name, value)]))
    }
}

#[async_trait]
impl List<Proxmox> for PoolMembership {
    fn schema(&self) -> Schema {
        Schema::new("All that the caller may see.", Vec::new())
    }

    async fn list(&self, pve: &Proxmox, query: &mut Query) -> Result<Vec<Listed>> {
        warn_of_hidden(
            pve,
            ("/pool", "Pool.Audit"),
            "pools",
            &mut query.diagnostics,
        )
        .await?;
        // A storage is listed once for each node.
        let mut ids = std::collections::BTreeSet::new();
        for (id, pool) in &pve.cluster.pools().await?.by_id {
            ids.extend(
                pool["members"]
                    .rows()
                    .iter()
                    .map(|member| match member.int("vmid") {
                        Some(vmid) => format!("{id}/vm/{vmid}"),
                        None => format!("{id}/storage/{}", member.text("storage")),
                    }),
            );
        }
        Ok(ids.into_iter().map(Listed::from).collect())
    }
}
