//! Between an object's attributes and its options. No I/O.

use pve::api::{self, Fields, Options, Request};
use serde_json::{Value as Json, json};
use tfplugin::{Attr, Value};

use super::binding::{self, Binding};
use super::{Managed, Update};

/// What SDN puts in place of an option whose removal is staged, and in the `state` of an object.
pub(super) const DELETED: &str = "deleted";

pub(super) fn has(attribute: &Attr, flag: fn(&Binding) -> bool) -> bool {
    attribute.extension().is_some_and(flag)
}

fn is_read_only(attribute: &Attr) -> bool {
    !attribute.optional && !attribute.required
}

fn write(attribute: &Attr, options: &mut Options, value: &Value) -> api::Result<()> {
    if is_read_only(attribute) {
        return Ok(());
    }
    binding::write(attribute, options, "", &attribute.canonical(value, false))
}

/// Whether Proxmox is sent the same for both, as it is for `""` and null.
fn written_alike(attribute: &Attr, a: &Value, b: &Value) -> bool {
    let written = |value| {
        let mut options = Options::default();
        write(attribute, &mut options, value).ok().map(|()| options)
    };
    written(a).is_some_and(|a| Some(a) == written(b))
}

/// The options as they will be once SDN is applied. `pending` stays as a flag.
fn with_staged(mut options: Options, reply: &Json) -> Options {
    let staged = Options::from_reply(&reply["pending"]);
    for (key, value) in staged.iter() {
        options.set(key, if value == DELETED { "" } else { value });
    }
    options.set(
        "pending",
        if staged == Options::default() {
            ""
        } else {
            "1"
        },
    );
    options
}

impl Managed {
    fn is_partial(&self, attribute: &Attr) -> bool {
        self.partial || has(attribute, |it| it.partial)
    }

    fn options_in(&self, reply: &Json) -> Options {
        let mut options = (self.options)(reply);
        for key in self.arrays {
            // An item may be an object, which `text` turns into a property string.
            let items = (reply[key].rows().iter()).map(|item| json!({ "item": item }).text("item"));
            options.set(key, items.collect::<Vec<_>>().join("\n"));
        }
        match self.is_staged {
            true => with_staged(options, reply),
            false => options,
        }
    }

    /// `prior` with its id, and each bound attribute as `reply` has it.
    pub(super) fn describe(&self, reply: &Json, prior: &Value, imported: bool) -> Value {
        let options = self.options_in(reply);
        let mut object = self.with_id(prior);
        for attribute in self.attributes() {
            let fresh = binding::read(attribute, &options, "");
            let Some(fresh) = fresh.filter(|_| !has(attribute, |it| it.unreadable)) else {
                continue;
            };
            let stored = &prior[attribute.name];
            let keep = match stored {
                _ if imported || is_read_only(attribute) => false,
                Value::Null => self.is_partial(attribute) && !attribute.computed,
                _ => {
                    has(attribute, |it| it.at_creation) || written_alike(attribute, stored, &fresh)
                }
            };
            if !keep {
                object.set(attribute.name, fresh);
            }
        }
        (self.reconcile)(&mut object, prior);
        object
    }

    /// `options` with what `planned` says of them. Parts that no attribute names stay. `prior` is
    /// null for a create.
    fn overlay(
        &self,
        mut options: Options,
        prior: &Value,
        planned: &Value,
    ) -> api::Result<Options> {
        for attribute in self.attributes() {
            let value = &planned[attribute.name];
            let is_left_alone =
                self.is_partial(attribute) && value.is_null() && prior[attribute.name].is_null();
            let is_fixed =
                !prior.is_null() && (attribute.replaces || has(attribute, |it| it.at_creation));
            if !is_left_alone && !is_fixed {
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

    fn with_digest(&self, request: Request, current: &Options) -> Request {
        request.maybe(
            "digest",
            current.get("digest").filter(|_| self.takes_digest),
        )
    }

    /// `post` with the parameters that make `planned`.
    pub(super) fn creation(
        &self,
        post: Request,
        planned: &Value,
        secrets: Options,
    ) -> api::Result<Request> {
        let options = self.overlay(secrets, &Value::Null, planned)?;
        Ok(self.with_options(post.maybe(self.subtype_key, self.subtype), &options))
    }

    /// `put` with the parameters that turn the object in `reply` into `planned`; `None` if it is so
    /// already.
    pub(super) fn edit(
        &self,
        put: Request,
        reply: &Json,
        prior: &Value,
        planned: &Value,
    ) -> api::Result<Option<Request>> {
        let whole = self.overlay(Options::default(), prior, planned)?;
        if self.update == Update::Unread {
            let writable = self.attributes().iter().filter(|it| !is_read_only(it));
            let keys = writable.filter_map(|it| it.extension::<Binding>()?.key);
            return Ok(Some(put.params(
                keys.map(|key| (key, whole.get(key).unwrap_or_default())),
            )));
        }
        let mut current = self.options_in(reply);
        self.add_unreadable(&mut current, prior)?;
        let wanted = self.overlay(current.clone(), prior, planned)?;
        if wanted == current {
            return Ok(None);
        }
        let (mut changed, removed) = current.changes_to(&wanted);
        for key in self.always {
            changed.set(key, wanted.get(key).unwrap_or_default());
        }
        let (put, options) = match self.update {
            Update::Whole | Update::Unread => (put, whole),
            Update::Blanks => (put.params(removed.iter().map(|key| (key, ""))), changed),
            Update::Changes if self.arrays.contains(&"delete") => (
                put.params(removed.iter().map(|key| ("delete", key))),
                changed,
            ),
            Update::Changes => (put.deleting(&removed), changed),
        };
        Ok(Some(
            self.with_digest(self.with_options(put, &options), &current),
        ))
    }

    /// `put` with the parameters that remove what `prior` holds, but for the attributes in `spared`.
    pub(super) fn reset(
        &self,
        put: Request,
        reply: &Json,
        prior: &Value,
        spared: &[String],
    ) -> api::Result<Option<Request>> {
        let current = self.options_in(reply);
        let mut wanted = current.clone();
        for attribute in self.attributes() {
            if !prior[attribute.name].is_null() && !spared.iter().any(|name| name == attribute.name)
            {
                write(
                    &attribute.clone().default(Value::Null),
                    &mut wanted,
                    &Value::Null,
                )?;
            }
        }
        Ok(current.update(&wanted, self.with_digest(put, &current)))
    }
}
