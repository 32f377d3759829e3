//! Drives the `proxmox_virtual_environment_vm` behind a face.

use std::sync::LazyLock;

use anyhow::{Context, Result};
use pve::guest::Kind;
use serde_json::{Value as Json, json};
use tfplugin::{Apply, Diagnostic, Diagnostics, Plan, Private, Refresh, Resource, Schema, Value};

use super::super::Vm;
use super::super::blocks::ATTRIBUTES;
use super::super::create::SPARSE;
use super::super::drive::{self, Use};
use super::Face;
use super::translate::{Surroundings, deleted};
use crate::proxmox::Proxmox;
use crate::proxmox::guest::GuestResource;
use crate::proxmox::guest::settings::{Record, observe};

pub static VM: LazyLock<GuestResource<Vm>> = LazyLock::new(GuestResource::default);
pub static SCHEMA: LazyLock<Schema> = LazyLock::new(|| VM.schema());

/// Keys of the private state. The last two pass from a plan to its apply.
const STATE: &str = "vm";
const CONFIG: &str = "vm_config";
const PLANNED: &str = "vm_planned";

/// A VM has no attribute that is a map, so nothing else looks like this unknown.
fn encode(value: &Value) -> Json {
    match value {
        Value::Unknown => json!({}),
        Value::List(items) => items.iter().map(encode).collect(),
        Value::Map(_) => (value.entries().map(|(name, it)| (name.clone(), encode(it)))).collect(),
        plain => plain.to_json(),
    }
}

fn decode(json: &Json) -> Value {
    match json {
        Json::Object(fields) if fields.is_empty() => Value::Unknown,
        Json::Object(fields) => Value::object(fields.iter().map(|(name, it)| (name, decode(it)))),
        Json::Array(items) => Value::list(items.iter().map(decode)),
        plain => plain.into(),
    }
}

fn load(private: &Private, key: &str) -> Option<Value> {
    let value = SCHEMA.conform(&decode(&private.get(key)?));
    Some(value).filter(|it| !it.is_null())
}

pub fn stored(private: &Private) -> Option<Value> {
    load(private, STATE)
}

/// The VM's state as far as the face's own tells, for one that bpg or an import has left.
pub fn outline(face: Face, state: &Value) -> Value {
    let config = face.translate(state, &Surroundings::default());
    let vm = SCHEMA.plan(&config, &Value::Null).without_unknowns();
    vm.with("id", state["id"].to_string())
        .with("network_device", Value::Null)
}

fn marked(face: Face, config: Value) -> Value {
    if face == Face::Cloned || config.is_null() {
        return config;
    }
    let entries = config
        .entries()
        .map(|(name, it)| (name.as_str(), it.clone()));
    Value::object(entries.chain([(SPARSE, true.into())]))
}

fn prior_of(face: Face, state: &Value, private: &Private) -> Value {
    stored(private).unwrap_or_else(|| outline(face, state))
}

pub async fn read(face: Face, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
    let mut own = Refresh {
        prior: prior_of(face, &refresh.prior, &refresh.private),
        imported: false,
        private: refresh.private.clone(),
        diagnostics: Diagnostics::default(),
    };
    // Without a record, the VM would take the outline for what bpg had read.
    if Record::load(&own.private).is_none() {
        let mut record = Record::of_import(&ATTRIBUTES, &own.prior);
        record.imported = refresh.imported;
        record.store(&mut own.private);
    }
    let vm = VM.read(pve, &mut own).await;
    refresh.diagnostics.extend(face.reworded(own.diagnostics));
    let vm = vm?.map(|vm| SCHEMA.conform(&vm));
    refresh.private = own.private;
    refresh.private.set(STATE, vm.as_ref().map(encode));
    Ok(vm)
}

/// The stored VM, with a record that says what leaving something out of the configuration resets.
fn prepare(face: Face, plan: &mut Plan, mut vm: Value) -> Value {
    let mut record = Record::load(&plan.private).unwrap_or_default();
    record.declared.retain(|path| path == "started");
    if face == Face::Plain {
        let shown = face.translate(&plan.prior, &Surroundings::default());
        record.declare(&ATTRIBUTES, &shown);
        // An import shows devices that the VM's own state has never listed.
        let devices = observe(&ATTRIBUTES, &record.options, &shown, false);
        for block in ["cpu", "vga", "rng", "extra_cdrom"] {
            if vm[block].is_empty() {
                vm.set(block, &devices[block]);
            }
        }
    }
    for slot in deleted(&plan.planned, "disk") {
        let (block, identity) = match drive::use_of(&record.options, slot) {
            Some(Use::Cdrom) => ("extra_cdrom", slot),
            Some(Use::CloudInit) => ("initialization", "0"),
            Some(_) => ("disk", slot),
            None => continue,
        };
        record.declared.insert(format!("{block}.{identity}"));
        let mut drives = vm[block].items().to_vec();
        if !drives.iter().any(|it| it["interface"].text() == slot) {
            drives.push(Value::object([("interface", slot.into())]));
            let listed = SCHEMA.conform(&vm.clone().with(block, drives));
            vm.set(
                block,
                &observe(&ATTRIBUTES, &record.options, &listed, false)[block],
            );
        }
    }
    record.store(&mut plan.private);
    plan.private.set(STATE, encode(&vm));
    vm
}

/// What a new clone will inherit; `None` while its template is not there.
async fn inheritance(
    face: Face,
    pve: &Proxmox,
    planned: &Value,
) -> Result<Option<pve::api::Options>> {
    let vm = face.translate(planned, &Surroundings::default());
    let Ok(Some(source)) = pve.clone_source(Kind::Qemu, &vm).await else {
        return Ok(None);
    };
    if source.options.is_none() {
        let path = format!("/vms/{}", source.guest.vmid);
        let advice = pve.cluster.how_to_grant(&path, &["VM.Audit"]).await;
        let detail = format!(
            "A clone keeps the devices that it does not name, so they must be known. {advice}"
        );
        return Err(
            Diagnostic::error(format!("{} may not be read", source.guest), detail)
                .at("clone")
                .into(),
        );
    }
    Ok(source.options)
}

pub async fn plan(face: Face, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
    if let Some(pve) = pve.filter(|_| !plan.creates() && stored(&plan.private).is_none()) {
        let mut refresh = Refresh {
            prior: plan.prior.clone(),
            imported: false,
            private: plan.private.clone(),
            diagnostics: Diagnostics::default(),
        };
        read(face, pve, &mut refresh).await?;
        plan.private = refresh.private;
    }
    let prior = match stored(&plan.private) {
        _ if plan.creates() => Value::Null,
        _ if plan.destroys() => prior_of(face, &plan.prior, &plan.private),
        Some(vm) => prepare(face, plan, vm),
        None => {
            anyhow::ensure!(
                !plan.writes(),
                "the VM could not be read; plan again with a refresh, and with a provider block that is known"
            );
            return Ok(());
        }
    };
    let options = match pve {
        _ if !plan.creates() => Record::load(&plan.private).map(|it| it.options),
        Some(pve) if face == Face::Cloned => inheritance(face, pve, &plan.planned).await?,
        _ => None,
    };
    let (config, planned) = if plan.destroys() {
        (Value::Null, Value::Null)
    } else {
        let surroundings = Surroundings {
            options,
            stored: Some(&plan.prior),
            vm: Some(&prior),
        };
        let config = face.translate(&face.written(plan), &surroundings);
        let planned = SCHEMA.plan(&config, &prior);
        (config, planned)
    };
    let mut own = Plan {
        config: marked(face, config),
        prior,
        planned,
        replace: Vec::new(),
        private: plan.private.clone(),
        diagnostics: Diagnostics::default(),
    };
    let config = encode(&own.config);
    let outcome = VM.plan(pve, &mut own).await;
    plan.private = own.private;
    plan.diagnostics.extend(face.reworded(own.diagnostics));
    if !plan.destroys() {
        plan.private.set(CONFIG, config);
        plan.private.set(PLANNED, encode(&own.planned));
        own.replace
            .extend(SCHEMA.replacements(&own.planned, &own.prior));
        plan.replace.extend(
            own.replace
                .iter()
                .map(|path| face.attribute_for(path).to_owned()),
        );
    }
    outcome
}

/// Leaves the VM's new state, or none, in the private state.
pub async fn apply(face: Face, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
    let handed_on = |key| match apply.planned {
        Value::Null => Ok(Value::Null),
        _ => load(&apply.private, key).context("the plan is incomplete; plan again"),
    };
    let (config, planned) = (marked(face, handed_on(CONFIG)?), handed_on(PLANNED)?);
    let prior = match apply.prior {
        Value::Null => Value::Null,
        _ => prior_of(face, &apply.prior, &apply.private),
    };
    for key in [CONFIG, PLANNED] {
        apply.private.remove(key);
    }
    if planned == prior {
        return Ok(());
    }
    let mut own = Apply {
        config,
        state: prior.clone(),
        prior,
        planned,
        private: apply.private.clone(),
        diagnostics: Diagnostics::default(),
    };
    let outcome = tfplugin::carry_out(&*VM, &SCHEMA, pve, &mut own).await;
    apply.private = own.private;
    apply
        .private
        .set(STATE, encode(&own.state.without_unknowns()));
    apply.diagnostics.extend(face.reworded(own.diagnostics));
    outcome.map_err(|error| match error.downcast::<Diagnostic>() {
        Ok(problem) => face.reword(problem).into(),
        Err(other) => other,
    })
}
