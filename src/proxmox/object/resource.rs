//! The resource that follows from a declaration.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use pve::api::{Error, Phrase, Request};
use pve::ssh::quote;
use serde_json::Value as Json;
use tfplugin::{
    Apply, Diagnostic, Diagnostics, Moved, Plan, Private, Refresh, Resource, Schema, Value,
};

use super::options::has;
use super::succession::{HEIR, Parent};
use super::{Create, Destroy, Managed, Staged, Update, fill};
use crate::proxmox::Proxmox;
use crate::proxmox::checks::{Need, Needs, SWITCH};

/// Marks a computed attribute that is reset once the configuration stops setting it, as all of a partial object are.
pub struct ResetOnRemoval;

/// Computed attributes that only mirror the server, and so are not reset.
const MIRRORED: &str = "mirrored";

/// Partial attributes that an import has read, and no configuration has set yet.
const ADOPTED: &str = "adopted";

pub struct Lifecycle(pub Arc<Managed>);

impl Managed {
    fn needs_of(&self, plan: &Plan) -> Needs {
        let (planned, mut needs) = (&plan.planned, Needs::default());
        if let Some(node) = planned.get("node_name").filled() {
            needs.node("node_name", node);
        }
        let nodes = planned.get("nodes");
        // A node that has left the cluster may still be named.
        let is_new = |node: &str| !plan.prior.get("nodes").strings().any(|held| held == node);
        for node in (nodes.entries().map(|(node, _)| node.as_str()))
            .chain(nodes.strings().filter(|node| is_new(node)))
        {
            needs.node("nodes", node);
        }
        if self.identity().iter().all(|name| planned[*name].is_known()) {
            self.add_needs(plan.creates(), planned, &mut needs);
        }
        needs
    }

    pub(crate) fn add_needs(&self, creates: bool, planned: &Value, needs: &mut Needs) {
        let to_write = self.create_with.filter(|_| creates).or(self.write_with);
        for (path, privilege) in to_write.into_iter().chain(self.read_with) {
            let need = Need::privilege(fill(path, planned), privilege);
            needs.add_for(self.name_attribute(), "for this resource", need);
        }
        (self.needs)(planned, needs);
    }

    fn parent_in(&self, object: &Value) -> Option<Parent> {
        let is_known = self.identity().iter().all(|name| object[*name].is_known());
        (self.as_parent)(self.import_id_of(object)).filter(|_| is_known)
    }

    /// For half of a replacement. `keeps_name` is false too if the plan did not know the new one.
    async fn remove_for(&self, pve: &Proxmox, prior: &Value, keeps_name: bool) -> Result<()> {
        let Some(parent) = self.parent_in(prior) else {
            return self.remove(pve, prior).await;
        };
        // First, or another parent's heir could put a grant back between the list and the destroy.
        pve.bequeath(std::slice::from_ref(&parent), vec![]).await;
        let listed = pve.heirlooms_of(&parent).await;
        if listed.is_err() {
            pve.inherit(&parent).await;
        }
        // A list that fails is no reason to stop once the object itself has gone.
        let mut heirlooms = match listed {
            Err(_) if self.fetch(pve, prior).await?.is_none() => return Ok(()),
            heirlooms => heirlooms?,
        };
        let own = (self.links)(prior);
        heirlooms.retain(|it| !own.contains(&it.link));
        pve.bequeath(std::slice::from_ref(&parent), heirlooms).await;
        let outcome = self.remove(pve, prior).await;
        if outcome.is_err() {
            pve.inherit(&parent).await;
        } else if !keeps_name {
            let why = "What replaces it has another name, or one that the plan did not know.";
            pve.forfeit(&parent, why).await;
        }
        outcome
    }

    fn note_mirrored(&self, apply: &mut Apply) {
        let resets =
            |it: &tfplugin::Attr| self.partial || it.extension::<ResetOnRemoval>().is_some();
        if self.attributes().iter().any(resets) {
            let computed = self.attributes().iter().filter(|it| it.computed);
            let omitted = computed.filter(|it| apply.config[it.name].is_null() || !resets(it));
            apply
                .private
                .set(MIRRORED, Vec::from_iter(omitted.map(|it| it.name)));
        }
    }

    /// The computed attributes that the last applied configuration set, and this one does not.
    fn dropped(&self, config: &Value, prior: &Value, private: &Private) -> Vec<&'static str> {
        let mirrored: Option<Vec<String>> = private.get(MIRRORED);
        let was_set = |name: &str| {
            mirrored
                .as_ref()
                .is_some_and(|it| !it.iter().any(|it| it == name))
        };
        let open = (self.attributes().iter()).filter(|it| it.computed && it.default.is_null());
        let names = open.map(|it| it.name).filter(|name| was_set(name));
        names
            .filter(|name| config[*name].is_null() && !prior[*name].is_null())
            .collect()
    }

    async fn put(&self, pve: &Proxmox, prior: &Value, planned: &Value) -> Result<()> {
        let edit = |put, reply: &Json| self.edit(put, reply, prior, planned);
        if self.update != Update::Unread {
            ensure!(
                self.rewrite(pve, planned, edit).await?,
                "it is not there any more; plan again"
            );
        } else if let Some(put) = edit(self.update_request(planned), &Json::Null)? {
            self.write(pve, put.repeatable()).await?;
        }
        Ok(())
    }

    /// Stores nothing until all is done, since a create that fails with a state has its settings
    /// reset by the next apply.
    async fn adopt(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        self.put(pve, &Value::Null, &apply.planned).await?;
        let state = self.with_id(&apply.planned);
        apply.state = match state.is_known() {
            true => state,
            false => (self.read(pve, &state.without_unknowns(), false).await?)
                .context("it was not there when it was read back")?,
        };
        Ok(())
    }

    fn exists(&self, object: &Value, evidence: impl std::fmt::Display) -> Diagnostic {
        let detail = format!(
            "{evidence}\n\nTo manage it, import it:\n\n  terraform import <address> {}",
            quote(&self.import_id_of(object))
        );
        Diagnostic::error("It already exists", detail).at(self.name_attribute())
    }

    /// The attributes that Proxmox takes only at creation, and that the plan gives another value.
    fn changed_creation_secrets(&self, plan: &Plan) -> Vec<String> {
        let fixed = (self.attributes().iter()).filter(|it| has(it, |it| it.replaces_if_stored));
        let changed = fixed.map(|it| it.name).filter(|name| {
            let (stored, wanted) = (&plan.prior[*name], &plan.planned[*name]);
            !stored.is_null() && !wanted.is_null() && wanted != stored
        });
        changed.map(str::to_owned).collect()
    }

    async fn make(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        if let Some(name) = self.hooks.derive_name(pve, &apply.planned).await? {
            apply.planned.set(self.name_attribute(), name);
        }
        let planned = &apply.planned;
        self.staged(pve, planned)
            .iter()
            .for_each(Staged::note_write);
        let post = self.creation(
            self.post(planned),
            &self.with_secrets(&apply.config, &Value::Null, planned).1,
            self.hooks.secrets(&apply.config),
        )?;
        // If the reply is lost, only this tells our object from one that was there before.
        let was_absent = self.is_free(pve, planned).await?;
        // Ceph takes a create of a pool that it has for an edit.
        if self.holds_data && !was_absent && self.fetch(pve, planned).await?.is_some() {
            return Err(self.exists(planned, "Proxmox has one of this name.").into());
        }
        let reply = self.write(pve, post).await;
        let may_be_running = |error: &Error| {
            self.writes_in_tasks && matches!(error, Error::TaskTimeout { .. } | Error::Interrupted)
        };
        match &reply {
            Err(error) if error.is(Phrase::AlreadyExists) => {
                return Err(self.exists(planned, error).into());
            }
            Err(error) if !(was_absent && (error.is_uncertain() || may_be_running(error))) => {}
            _ => apply.state = self.with_id(planned),
        }
        self.hooks.created(pve, apply, &reply?).await
    }

    async fn remove(&self, pve: &Proxmox, prior: &Value) -> Result<()> {
        if self.subtype.is_some() && self.fetch(pve, prior).await?.is_none() {
            return Ok(());
        }
        self.staged(pve, prior).iter().for_each(Staged::note_write);
        let flags = (self.destroy_with.iter())
            .filter_map(|(name, key)| Some((key, u8::from(prior[*name].as_bool()?))));
        let request = (self.request(Request::delete, prior).params(flags)).repeatable();
        match self.write(pve, request).await {
            Err(error) if self.proves_absence(pve, prior, &error).await => Ok(()),
            // Some calls trip over a missing object before they say so.
            Err(error) if error.is(Phrase::NoType) && self.fetch(pve, prior).await?.is_none() => {
                Ok(())
            }
            outcome => Ok(outcome.map(drop)?),
        }
    }
}

#[async_trait]
impl Resource<Proxmox> for Lifecycle {
    fn schema(&self) -> Schema {
        self.0.schema().clone()
    }

    fn validate(&self, config: &Value, diagnostics: &mut Diagnostics) {
        (self.0.validate)(config, diagnostics);
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        let object = &self.0;
        plan.replace.extend(object.changed_creation_secrets(plan));
        let is_kept = plan.replace.is_empty()
            && (object.schema().replacements(&plan.planned, &plan.prior)).is_empty();
        let is_replaced = !plan.destroys() && !is_kept;
        if plan.destroys() || is_replaced {
            plan.diagnostics
                .extend((object.warn_at_destroy)(&plan.prior));
            if let Some(pve) = pve {
                object.hooks.plan_removal(pve, plan).await;
                object.warn_of_tenants(pve, plan).await;
            }
        }
        if !plan.destroys() {
            for name in object.dropped(&plan.config, &plan.prior, &plan.private) {
                plan.planned.set(name, Value::Unknown);
            }
        }
        if !plan.writes() {
            return Ok(());
        }
        if plan.creates() {
            (object.parent_in(&plan.planned).iter()).for_each(Parent::note_made_anew);
            plan.private.set(HEIR, object.import_id_of(&plan.planned));
        }
        let Some(pve) = pve else {
            return Ok(());
        };
        pve.check(object.needs_of(plan), &mut plan.diagnostics)
            .await;
        if let Some(unavailable) = object.unavailable.filter(|_| pve.checks_enabled())
            && let Some(mut problem) = unavailable(&plan.planned, pve.cluster.release().await?)
        {
            problem.detail += &format!("\n\n{SWITCH}");
            plan.diagnostics.push(problem);
        }
        if let Some(supply) = object.supplies
            && let Some(name) = plan.planned[object.name_attribute()].filled()
        {
            pve.supplies(supply(name));
        }
        object.hooks.plan(pve, plan).await
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        self.0.note_mirrored(apply);
        apply.private.remove(HEIR);
        let outcome = match self.0.create {
            Create::Singleton => self.0.adopt(pve, apply).await,
            _ => self.0.make(pve, apply).await,
        };
        match self.0.parent_in(&apply.planned) {
            Some(parent) if outcome.is_ok() || apply.state != apply.prior => {
                pve.inherit(&parent).await
            }
            Some(parent) => pve.forfeit(&parent, "It was not made again.").await,
            None => {}
        }
        outcome
    }

    async fn read(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        let partial = self
            .0
            .attributes()
            .iter()
            .filter(|it| has(it, |it| it.partial));
        let partial = Vec::from_iter(partial.map(|it| it.name));
        if refresh.imported && !partial.is_empty() {
            refresh.private.set(ADOPTED, partial);
        }
        self.0
            .staged(pve, &refresh.prior)
            .iter()
            .for_each(Staged::note);
        let read = self.0.hooks.read(&self.0, pve, refresh).await;
        let id = self.0.import_id_of(&refresh.prior);
        pve.read_or_keep(&id, read, refresh).await
    }

    async fn update(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let mut dropped = self.0.dropped(&apply.config, &apply.prior, &apply.private);
        // This configuration lacks what `ignore_changes` had filled in for the plan.
        dropped.retain(|name| apply.planned.get(name).is_unknown());
        let mut prior = apply.prior.clone();
        for name in apply
            .private
            .get::<Vec<String>>(ADOPTED)
            .unwrap_or_default()
        {
            prior.set(&name, Value::Null);
        }
        self.0
            .staged(pve, &prior)
            .iter()
            .for_each(Staged::note_write);
        let (prior, planned) = self.0.with_secrets(&apply.config, &prior, &apply.planned);
        let planned = (dropped.iter()).fold(planned, |it, name| it.with(name, Value::Null));
        self.0.put(pve, &prior, &planned).await?;
        self.0.note_mirrored(apply);
        apply.private.remove(ADOPTED);
        self.0.hooks.updated(pve, apply).await
    }

    async fn delete(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let (object, prior) = (&self.0, &apply.prior);
        match object.destroy {
            Destroy::Keep => Ok(()),
            Destroy::Delete => {
                let heir: Option<String> = apply.private.get(HEIR);
                let keeps_name = heir == Some(object.import_id_of(prior));
                if !keeps_name || object.holds_data {
                    object.await_vacancy(pve, prior).await?;
                }
                match heir {
                    Some(_) => object.remove_for(pve, prior, keeps_name).await,
                    None => object.remove(pve, prior).await,
                }
            }
            Destroy::Reset => {
                let mirrored: Vec<String> = apply.private.get(MIRRORED).unwrap_or_default();
                let reset = |put, reply: &Json| object.reset(put, reply, prior, &mirrored);
                Ok(object.rewrite(pve, prior, reset).await.map(drop)?)
            }
        }
    }

    async fn import(&self, _: &Proxmox, id: &str) -> Result<Value> {
        self.0.parse_id(id)
    }

    fn take_over(&self, source: &mut Moved) -> Result<Option<Value>> {
        let state = (self.0.heir_to)(source).map(|id| self.0.parse_id(id));
        source.is_import = true;
        state.transpose()
    }

    async fn import_by_identity(&self, _: &Proxmox, identity: &Value) -> Result<Value> {
        self.0.check_identity(identity).map(|()| identity.clone())
    }
}
