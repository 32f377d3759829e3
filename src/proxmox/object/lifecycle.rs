//! The requests that follow from a [`Crud`].

use anyhow::{Context, Result};
use async_trait::async_trait;
use pve::api::{self, Fields, Options, Phrase, Request};
use serde_json::Value as Json;
use tfplugin::{Apply, Attr, Diagnostic, Diagnostics, Plan, Refresh, Resource, Schema, Value};

use super::{Create, Crud, Destroy, Update, binding};
use crate::proxmox::Proxmox;
use crate::proxmox::checks::{Needs, SWITCH};

/// Computed attributes of a partial object that only mirror the server, and so are not reset.
const MIRRORED: &str = "mirrored";

fn write(attribute: &Attr, options: &mut Options, value: &Value) -> api::Result<()> {
    if is_read_only(attribute) {
        return Ok(());
    }
    binding::write(attribute, options, "", &attribute.canonical(value, false))
}

fn is_read_only(attribute: &Attr) -> bool {
    !attribute.optional && !attribute.required
}

/// Whether Proxmox is sent the same for both, as it is for `""` and null.
fn written_alike(attribute: &Attr, a: &Value, b: &Value) -> bool {
    let written = |value| {
        let mut options = Options::default();
        write(attribute, &mut options, value).ok().map(|()| options)
    };
    written(a).is_some_and(|a| Some(a) == written(b))
}

impl Crud {
    fn proves_absence(&self, error: &api::Error) -> bool {
        self.gone.is_some_and(|phrase| error.is(phrase))
    }

    /// The object's reply, or `None` on proof that it is gone.
    async fn fetch(&self, pve: &Proxmox, object: &Value) -> api::Result<Option<Json>> {
        if let Some((path, privilege)) = self.visible_with
            && !pve.cluster.may(path, privilege).await?
        {
            return Err(api::Error::Unusable(format!(
                "without {privilege} on {path}, Proxmox hides part of it. {}",
                pve.cluster.how_to_grant(path, &[privilege]).await
            )));
        }
        match pve.api.send(Request::get((self.path)(object))).await {
            Err(error) if self.proves_absence(&error) => Ok(None),
            reply => reply.map(Some),
        }
    }

    fn options_in(&self, reply: &Json) -> Options {
        let mut options = (self.options)(reply);
        for key in self.arrays {
            let items = reply[key].rows().iter().filter_map(Json::as_str);
            options.set(key, items.collect::<Vec<_>>().join("\n"));
        }
        options
    }

    /// `prior` with its id, and each bound attribute as `reply` has it.
    fn describe(&self, reply: &Json, prior: &Value, imported: bool) -> Value {
        let options = self.options_in(reply);
        let mut object = prior.clone().with("id", (self.id)(prior));
        for attribute in &self.schema.attributes {
            let stored = &prior[attribute.name];
            let Some(fresh) = binding::read(attribute, &options, "") else {
                continue;
            };
            let keep = match stored {
                _ if imported || is_read_only(attribute) => false,
                Value::Null => self.partial && !attribute.computed,
                _ => written_alike(attribute, stored, &fresh),
            };
            if !keep {
                object.set(attribute.name, fresh);
            }
        }
        (self.reconcile)(&mut object, prior);
        object
    }

    /// `options` with what `planned` says of them. Parts that no attribute names stay.
    fn overlay(&self, mut options: Options, prior: &Value, planned: &Value) -> Result<Options> {
        for attribute in &self.schema.attributes {
            let value = &planned[attribute.name];
            if !(self.partial && value.is_null() && prior[attribute.name].is_null()) {
                write(attribute, &mut options, value)?;
            }
        }
        Ok(options)
    }

    fn with_options(&self, request: Request, options: &Options) -> Request {
        options.iter().fold(request, |request, (key, value)| {
            match self.arrays.contains(&key) {
                true => request.params(value.lines().map(|item| (key, item))),
                false => request.param(key, value),
            }
        })
    }

    /// The request that turns the object in `reply` into `planned`; `None` if it is so already.
    fn edit(&self, reply: &Json, prior: &Value, planned: &Value) -> Result<Option<Request>> {
        let current = self.options_in(reply);
        let wanted = self.overlay(current.clone(), prior, planned)?;
        if wanted == current {
            return Ok(None);
        }
        let (mut changed, removed) = current.changes_to(&wanted);
        for key in self.always {
            changed.set(key, wanted.get(key).unwrap_or_default());
        }
        let request = Request::put((self.path)(planned)).repeatable();
        let (request, options) = match self.update {
            Update::Whole => (request, self.overlay(Options::default(), prior, planned)?),
            Update::Blanks => (request.params(removed.iter().map(|key| (key, ""))), changed),
            Update::Changes => (request.deleting(&removed), changed),
        };
        Ok(Some(self.with_options(request, &options)))
    }

    fn note_mirrored(&self, apply: &mut Apply) {
        if self.partial {
            let computed = self.schema.attributes.iter().filter(|a| a.computed);
            let omitted = computed.filter(|a| apply.config[a.name].is_null());
            apply
                .private
                .set(MIRRORED, omitted.map(|a| a.name).collect::<Vec<_>>());
        }
    }

    async fn put(&self, pve: &Proxmox, prior: &Value, planned: &Value) -> Result<()> {
        let reply = self.fetch(pve, planned).await?;
        let reply = reply.context("it is not there any more; plan again")?;
        if let Some(request) = self.edit(&reply, prior, planned)? {
            pve.api.send(request).await?;
        }
        Ok(())
    }

    /// Creates the object, with `secrets` as further parameters, and returns Proxmox's reply.
    pub async fn post(&self, pve: &Proxmox, apply: &mut Apply, secrets: Options) -> Result<Json> {
        let (planned, id) = (&apply.planned, (self.id)(&apply.planned));
        let mut path = (self.path)(planned);
        let request = match self.create {
            Create::InParent(parameter) => {
                let name = path.pop().unwrap_or_default();
                Request::post(path).param(parameter, name)
            }
            _ => Request::post(path),
        };
        let options = self.overlay(secrets, &Value::Null, planned)?;
        let request = self.with_options(request, &options);
        // If the reply is lost, only this tells our object from one that was there before.
        let was_absent = matches!(self.fetch(pve, planned).await, Ok(None));
        let reply = pve.api.send(request).await;
        match &reply {
            Err(error) if error.is(Phrase::AlreadyExists) => {
                let detail = format!(
                    "{error}\n\nTo manage it, import it by its id, which has the form {}:\n\n  \
                     terraform import <address> '<id>'",
                    self.schema.import_id.as_deref().unwrap_or("`<name>`")
                );
                return Err(Diagnostic::error("It already exists", detail).into());
            }
            Err(error) if !(was_absent && error.is_uncertain()) => {}
            _ => apply.state = planned.clone().with("id", id),
        }
        Ok(reply?)
    }
}

#[async_trait]
impl Resource<Proxmox> for Crud {
    fn schema(&self) -> Schema {
        self.schema.clone()
    }

    fn validate(&self, config: &Value, diagnostics: &mut Diagnostics) {
        (self.validate)(config, diagnostics);
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        let Some(pve) = pve.filter(|_| plan.writes()) else {
            return Ok(());
        };
        let mut needs = Needs::default();
        if let Some(node) = plan.planned["node_name"].filled() {
            needs.node("node_name", node);
        }
        let mut addressing = self.schema.attributes.iter().filter(|a| a.replaces);
        if addressing.all(|a| plan.config[a.name].is_known()) {
            (self.needs)(&plan.planned, &mut needs);
        }
        pve.check(needs, &mut plan.diagnostics).await;
        if let Some(unavailable) = self.unavailable.filter(|_| pve.checks_enabled())
            && let Some(mut problem) = unavailable(&plan.planned, pve.cluster.release().await?)
        {
            problem.detail += &format!("\n\n{SWITCH}");
            plan.diagnostics.push(problem);
        }
        Ok(())
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        self.note_mirrored(apply);
        if let Create::Singleton = self.create {
            self.put(pve, &Value::Null, &apply.planned).await?;
            let mut state = apply.planned.clone().with("id", (self.id)(&apply.planned));
            // Read here, since a create that fails with a state has its settings reset by the next apply.
            if !state.is_known() {
                let reply = self.fetch(pve, &state).await?;
                let reply = reply.context("it was not there when it was read back")?;
                state = self.describe(&reply, &state.without_unknowns(), false);
            }
            apply.state = state;
        } else {
            self.post(pve, apply, Options::default()).await?;
        }
        Ok(())
    }

    async fn read(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        let reply = self.fetch(pve, &refresh.prior).await?;
        Ok(reply.map(|reply| self.describe(&reply, &refresh.prior, refresh.imported)))
    }

    async fn update(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        self.note_mirrored(apply);
        self.put(pve, &apply.prior, &apply.planned).await
    }

    async fn delete(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let path = (self.path)(&apply.prior);
        let request = match self.destroy {
            Destroy::Keep => return Ok(()),
            Destroy::Delete => Request::delete(path),
            Destroy::Reset => {
                let Some(reply) = self.fetch(pve, &apply.prior).await? else {
                    return Ok(());
                };
                let current = self.options_in(&reply);
                let mut wanted = current.clone();
                let mirrored: Vec<String> = apply.private.get(MIRRORED).unwrap_or_default();
                for attribute in &self.schema.attributes {
                    if !apply.prior[attribute.name].is_null()
                        && !mirrored.iter().any(|name| name == attribute.name)
                    {
                        let undefaulted = attribute.clone().default(Value::Null);
                        write(&undefaulted, &mut wanted, &Value::Null)?;
                    }
                }
                match current.update(&wanted, Request::put(path)) {
                    Some(request) => request,
                    None => return Ok(()),
                }
            }
        };
        match pve.api.send(request.repeatable()).await {
            Err(error) if !self.proves_absence(&error) => Err(error.into()),
            _ => Ok(()),
        }
    }

    async fn import(&self, _: &Proxmox, id: &str) -> Result<Value> {
        (self.import)(id)
    }
}
