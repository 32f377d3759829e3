//! The resource that a VM and a container both are.

use std::marker::PhantomData;

use anyhow::Result;
use async_trait::async_trait;
use pve::guest::Guest;
use tfplugin::{Apply, Diagnostics, Moved, Plan, Private, Refresh, Resource, Schema, Value};

use super::recorded::{guest_in, identity};
use super::roll::{Call, Turn, roll};
use super::settings::{Record, gateway};
use super::{Driver, create, plan, primary, removal, telmate, update, writing};
use crate::proxmox::Proxmox;

const NEEDS: &str = "`VM.Audit` on `/vms/<vm_id>`, and `VM.Allocate` there to make or destroy the guest. A clone needs `VM.Clone` on its source, a new volume `Datastore.AllocateSpace` on its storage, and a network interface `SDN.Use` on its bridge";

#[derive(Default)]
pub struct GuestResource<D>(PhantomData<D>);

#[async_trait]
impl<D: Driver> Resource<Proxmox> for GuestResource<D> {
    fn schema(&self) -> Schema {
        Schema::new(D::DOC, D::attributes().to_vec())
            .legacy()
            .needs(NEEDS)
            .import_id("`<node>/<vm_id>` or `<vm_id>`")
            .with_identity(identity())
    }

    fn validate(&self, config: &Value, diagnostics: &mut Diagnostics) {
        D::validate(&D::usual(config.clone()), diagnostics);
        gateway::warn_beside_dhcp(D::KIND, config, diagnostics);
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        let _call = Call::begin();
        plan.config = usual::<D>(&plan.config);
        plan::plan::<D>(pve, plan).await?;
        D::veil(plan);
        Ok(())
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        apply.config = usual::<D>(&apply.config);
        D::unveil(apply);
        create::create::<D>(pve, apply).await
    }

    async fn read(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        let _call = Call::begin();
        let mut state = D::refresh(pve, refresh).await?;
        if let (Some(state), Some(record)) = (&mut state, Record::load(&refresh.private)) {
            primary::read::<D>(&record.options, state);
        }
        if let (None, Ok(guest)) = (&state, guest_in(D::KIND, &refresh.prior)) {
            roll().unplanned.remove(&guest.vmid);
        }
        Ok(state)
    }

    async fn update(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        apply.config = usual::<D>(&apply.config);
        D::unveil(apply);
        let _turn = Turn::begin(guest_in(D::KIND, &apply.prior)?.vmid);
        update::update::<D>(pve, apply).await
    }

    async fn delete(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        removal::remove::<D>(pve, apply).await
    }

    fn conceal(&self, config: &Value, state: &mut Value, private: &mut Private) {
        D::conceal(config, state, private);
    }

    async fn import(&self, _: &Proxmox, id: &str) -> Result<Value> {
        let guest = Guest::parse(D::KIND, id)?;
        Ok(Value::object([
            ("id", guest.vmid.to_string().into()),
            ("node_name", guest.node.into()),
        ]))
    }

    fn generate(&self, state: &Value, config: &mut Value) {
        writing::tidy(D::attributes(), state, config);
    }

    fn take_over(&self, source: &mut Moved) -> Result<Option<Value>> {
        telmate::take_over(D::KIND, source)
    }

    /// Terraform passes every stored state through here, refreshed or not, tainted or not.
    fn upgrade(&self, _version: i64, state: Value) -> Result<Value> {
        let (_call, whole) = (Call::begin(), self.schema().conform(&state));
        if let Ok(guest) = guest_in(D::KIND, &whole) {
            let mut roll = roll();
            roll.stored.insert(guest.vmid);
            roll.unplanned.insert(guest.vmid, (guest, whole));
        }
        Ok(state)
    }
}

fn usual<D: Driver>(config: &Value) -> Value {
    let mut config = D::usual(config.clone());
    // bpg once used -1 for "choose one", and modules still pass it.
    if config["vm_id"] == Value::Int(-1) {
        config.set("vm_id", Value::Null);
    }
    config
}
