//! Reading and writing an object. Each write waits for locks and for its task.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures::future::BoxFuture;
use pve::api::{self, Error, Fields, Request};
use serde_json::Value as Json;
use tfplugin::Value;

use super::options::DELETED;
use super::{Create, Managed, Outdates, Staged, fill, segments, template};
use crate::proxmox::Proxmox;

/// Objects of one kind share a file, so parallel resources queue for its lock and outdate each
/// other's digests.
const LOCK_PATIENCE: Duration = Duration::from_secs(60);
const TASK_PATIENCE: Duration = Duration::from_secs(300);

type Method = fn(Vec<String>) -> Request;

impl Managed {
    fn to_parent(&self, method: Method, object: &Value) -> Request {
        let mut path = segments(self.path, object);
        let name = path.pop().unwrap_or_default();
        let (_, parameter) = template::names(self.path).last().unwrap_or_default();
        method(path).param(parameter, name)
    }

    pub(super) fn request(&self, method: Method, object: &Value) -> Request {
        match self.is_named_by_parameter {
            true => self.to_parent(method, object),
            false => method(segments(self.path, object)),
        }
    }

    pub(super) fn update_request(&self, object: &Value) -> Request {
        match self.is_updated_by_post {
            true => self.request(Request::post, object),
            false => self.request(Request::put, object),
        }
    }

    pub(super) fn post(&self, object: &Value) -> Request {
        match self.create {
            Create::InParent => self.to_parent(Request::post, object),
            Create::Derived => {
                let path = segments(self.path, object);
                Request::post(path.split_last().map_or(&[][..], |(_, parent)| parent))
            }
            _ => self.request(Request::post, object),
        }
    }

    pub(super) async fn proves_absence(
        &self,
        pve: &Proxmox,
        object: &Value,
        error: &Error,
    ) -> bool {
        self.gone.is_some_and(|phrase| error.is(phrase))
            || self.hooks.proves_absence(pve, object, error).await
    }

    pub(super) fn is_of_its_subtype(&self, reply: &Json) -> bool {
        self.subtype
            .is_none_or(|own| reply.text(self.subtype_key) == own)
    }

    /// What has the object's name, or `None` on proof that nothing does.
    fn ask<'a>(
        &'a self,
        pve: &'a Proxmox,
        object: &'a Value,
        get: Request,
    ) -> BoxFuture<'a, api::Result<Option<Json>>> {
        Box::pin(async move {
            if let Some((path, privilege)) = self.read_with.filter(|_| self.is_silently_cut) {
                let path = fill(path, object);
                if !pve.cluster.may(&path, privilege).await? {
                    return Err(Error::Unusable(format!(
                        "without {privilege} on {path}, Proxmox hides part of it. {}",
                        pve.cluster.how_to_grant(&path, &[privilege]).await
                    )));
                }
            }
            match pve.api.send(get).await {
                Err(error) if self.proves_absence(pve, object, &error).await => Ok(None),
                reply => reply.map(Some),
            }
        })
    }

    /// The object as a write would find it. One of another subtype has only taken its name.
    pub(super) async fn fetch(&self, pve: &Proxmox, object: &Value) -> api::Result<Option<Json>> {
        let reply = self
            .ask(pve, object, self.request(self.get, object))
            .await?;
        Ok(reply.filter(|reply| self.is_of_its_subtype(reply)))
    }

    /// Whether the name is free, once Proxmox has removed an object that was on its way out.
    pub(super) async fn is_free(&self, pve: &Proxmox, object: &Value) -> Result<bool> {
        let lingers = |seen: &api::Result<Option<Json>>| matches!(seen, Ok(Some(it)) if (self.is_on_its_way_out)(it));
        let waited = (pve.api).wait_until(
            TASK_PATIENCE,
            |_| self.fetch(pve, object),
            |it| !lingers(it),
        );
        let seen = waited.await.unless_interrupted()?;
        ensure!(
            !lingers(&seen),
            "Proxmox is still removing the former {}; apply again once it has",
            self.import_id_of(object)
        );
        Ok(matches!(seen, Ok(None)))
    }

    /// For an object of SDN.
    pub(super) fn staged(&self, pve: &Proxmox, object: &Value) -> Option<Staged> {
        let path = segments(self.path, object);
        match (self.outdates, &path[..]) {
            (Outdates::Sdn, [.., kind, name]) => Some(Staged::new(pve, kind, name)),
            _ => None,
        }
    }

    /// `prior` as Proxmox has it now, or `None` on proof that it is gone. With `in_full`, nothing is
    /// kept from `prior`.
    pub async fn read(&self, pve: &Proxmox, prior: &Value, in_full: bool) -> Result<Option<Value>> {
        let get = self
            .request(self.get, prior)
            .maybe("pending", self.is_staged.then_some(1));
        match self.ask(pve, prior, get).await? {
            Some(reply) if self.is_staged && reply.text("state") == DELETED => Ok(None),
            Some(reply) if (self.is_on_its_way_out)(&reply) => Ok(None),
            Some(reply) if self.is_of_its_subtype(&reply) => {
                Ok(Some(self.describe(&reply, prior, in_full)))
            }
            Some(other) if in_full => bail!(
                "{} is of type {}, not {}",
                self.import_id_of(prior),
                other.text(self.subtype_key),
                self.subtype.unwrap_or_default()
            ),
            _ => Ok(None),
        }
    }

    /// The reply, which is null for a task.
    pub(super) fn write<'a>(
        &'a self,
        pve: &'a Proxmox,
        request: Request,
    ) -> BoxFuture<'a, api::Result<Json>> {
        Box::pin(async move {
            let outcome = if self.writes_in_tasks {
                pve.api
                    .run(request.starts_task(), TASK_PATIENCE)
                    .await
                    .map(|()| Json::Null)
            } else {
                let attempt = |_| pve.api.send(request.clone());
                pve.api
                    .wait_out(LOCK_PATIENCE, Error::is_locked, attempt)
                    .await
            };
            match self.outdates {
                Outdates::Nothing | Outdates::Sdn => {}
                Outdates::Lists => pve.cluster.forget_lists(),
                Outdates::Pools => pve.cluster.forget_pools(),
            }
            outcome
        })
    }

    /// Reads the object, and sends what `edit` makes of that, anew whenever another write has come
    /// between. `false` if the object is gone.
    pub(super) async fn rewrite(
        &self,
        pve: &Proxmox,
        object: &Value,
        edit: impl Fn(Request, &Json) -> api::Result<Option<Request>> + Sync,
    ) -> api::Result<bool> {
        let attempt = |_| async {
            let Some(reply) = self.fetch(pve, object).await? else {
                return Ok(false);
            };
            if let Some(put) = edit(self.update_request(object), &reply)? {
                self.write(pve, put.repeatable()).await?;
            }
            Ok(true)
        };
        pve.api
            .wait_out(LOCK_PATIENCE, Error::is_stale, attempt)
            .await
    }
}
