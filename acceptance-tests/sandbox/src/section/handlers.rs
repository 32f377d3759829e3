//! The five calls of a [`Table`], each with its checks in Proxmox's order.

use super::{Kind, Table, Update, Verb, setting};
use crate::{
    cluster::Cluster,
    error::{Error, Result},
    guest::checks::refuse_if,
    params::Params,
    property::{self, Properties},
    router::{Call, Routes},
};
use serde_json::Value;
use std::collections::BTreeMap;

fn about(wording: &str, id: &str) -> Error {
    Error::new(wording.replace("{}", id))
}

impl Table {
    pub fn mount(&'static self, routes: &mut Routes) {
        self.mount_as(routes, false);
    }

    /// For a section that is made by a POST to its own path.
    pub fn mount_with_create_in_place(&'static self, routes: &mut Routes) {
        self.mount_as(routes, true);
    }

    fn mount_as(&'static self, routes: &mut Routes, creates_in_place: bool) {
        let (all, one) = (self.path, &*format!("{}/{{{}}}", self.path, self.id));
        for (verb, template, guard) in [
            (Verb::List, all, self.guards.list),
            (Verb::Read, one, self.guards.read),
            (
                Verb::Create,
                if creates_in_place { one } else { all },
                self.guards.create,
            ),
            (Verb::Update, one, self.guards.update),
            (Verb::Delete, one, self.guards.delete),
        ] {
            let handler =
                Box::new(move |cluster: &mut Cluster, call: &Call| self.serve(cluster, call, verb));
            routes
                .add_boxed(verb.method(), template, handler)
                .guard(guard)
                .takes_digest = verb == Verb::Update;
        }
    }

    fn serve(&self, cluster: &mut Cluster, call: &Call, verb: Verb) -> Result<Value> {
        let mut params = call.params.clone();
        (self.hooks.prepare)(cluster, call, verb, &mut params)?;
        let id = || params.required(self.id);
        match verb {
            Verb::List => Ok(self.list(cluster, call)),
            Verb::Read => {
                let id = id()?;
                let found = self.shown(cluster, call).remove(id);
                found.ok_or_else(|| about(self.wording.missing, id))
            }
            Verb::Create => self.create(cluster, call, id()?, &params),
            Verb::Update => self.update(cluster, call, id()?, &params),
            Verb::Delete => self.delete(cluster, call, id()?),
        }
    }

    /// A section's options as the API types them.
    pub fn to_json(&self, section: &Properties) -> Value {
        property::to_json(section, &Vec::from_iter(self.numbers.split_whitespace()))
    }

    /// Each section with its name and the digest of the whole file. A view is no file, and has a null digest.
    fn shown(&self, cluster: &Cluster, call: &Call) -> BTreeMap<String, Value> {
        let (mut shown, digest) = match (self.hooks.view)(cluster, call) {
            Some(view) => (view, Value::Null),
            None => {
                let all = (self.read)(cluster, call);
                let typed = all
                    .iter()
                    .map(|(id, section)| (id.clone(), self.to_json(section)));
                (typed.collect(), property::digest(&all).into())
            }
        };
        for (id, entry) in &mut shown {
            (entry[self.id], entry["digest"]) = (id.as_str().into(), digest.clone());
            (self.hooks.show)(cluster, call, id, entry);
        }
        shown
    }

    fn list(&self, cluster: &Cluster, call: &Call) -> Value {
        let mut shown = self.shown(cluster, call);
        shown.retain(|id, entry| {
            call.get("type").is_none_or(|kind| entry["type"] == kind)
                && (self.hooks.is_listed)(cluster, call, id, entry)
        });
        if self.hooks.lists_backwards {
            shown.into_values().rev().collect()
        } else {
            shown.into_values().collect()
        }
    }

    fn create(
        &self,
        cluster: &mut Cluster,
        call: &Call,
        id: &str,
        params: &Params,
    ) -> Result<Value> {
        let kind = match self.kinds {
            [only] => only,
            _ => self.kind(params.required("type")?)?,
        };
        let mut section = self.sent(kind, params, true)?;
        section.insert("type".to_owned(), kind.name.to_owned());
        self.locked(cluster, call, self.wording.create_failed, |cluster| {
            if (self.read)(cluster, call).contains_key(id) {
                return Err(about(self.wording.taken, id));
            }
            self.save(cluster, call, id, kind, section)
        })
    }

    fn update(
        &self,
        cluster: &mut Cluster,
        call: &Call,
        id: &str,
        params: &Params,
    ) -> Result<Value> {
        self.locked(cluster, call, self.wording.update_failed, |cluster| {
            let mut all = (self.read)(cluster, call);
            property::check_digest(params.get("digest"), &property::digest(&all))?;
            let mut section = all
                .remove(id)
                .ok_or_else(|| about(self.wording.missing_on_update, id))?;
            let kind = self.kind(setting(&section, "type"))?;
            let sent = self.sent(kind, params, self.update == Update::Whole)?;
            section.extend(sent.clone());
            for key in params.list("delete") {
                kind.check_deletable(key)?;
                refuse_if(
                    self.update != Update::DeleteLast && sent.contains_key(key),
                    format!("cannot set and delete property '{key}' at the same time!"),
                )?;
                section.remove(key);
            }
            self.save(cluster, call, id, kind, section)
        })
    }

    fn delete(&self, cluster: &mut Cluster, call: &Call, id: &str) -> Result<Value> {
        self.locked(cluster, call, self.wording.delete_failed, |cluster| {
            let mut all = (self.read)(cluster, call);
            if let (None, Some(missing)) = (all.remove(id), self.wording.missing_on_delete) {
                return Err(about(missing, id));
            }
            (self.hooks.on_delete)(cluster, call, id)?;
            (self.write)(cluster, call, all)?;
            Ok(Value::Null)
        })
    }

    fn kind(&self, name: &str) -> Result<&Kind> {
        let found = self.kinds.iter().find(|kind| kind.name == name);
        found.ok_or_else(|| Error::new(format!("unknown section type '{name}'")))
    }

    /// The options that the request sets, as they are stored.
    fn sent(&self, kind: &Kind, params: &Params, as_create: bool) -> Result<Properties> {
        let mut sent = params.except(&[self.id, "delete", "digest"]);
        kind.check_sent(&sent, as_create)?;
        (self.hooks.decode)(kind, &mut sent)?;
        Ok(sent)
    }

    fn locked(
        &self,
        cluster: &mut Cluster,
        call: &Call,
        failure: &str,
        change: impl FnOnce(&mut Cluster) -> Result<Value>,
    ) -> Result<Value> {
        cluster
            .lock_shared(call, self.lock)
            .and_then(|()| (self.hooks.on_lock)(cluster, call))
            .and_then(|()| change(cluster))
            .map_err(|error| match failure {
                "" => error,
                _ => error.context(failure),
            })
    }

    fn save(
        &self,
        cluster: &mut Cluster,
        call: &Call,
        id: &str,
        kind: &Kind,
        mut section: Properties,
    ) -> Result<Value> {
        // What writing the section and reading it again leaves. These two are written only if true in Perl.
        section.retain(|key, text| {
            *text = text.trim_ascii().to_owned();
            !(text.is_empty() || matches!(key.as_str(), "comment" | "disable") && text == "0")
        });
        kind.check_complete(&section)?;
        (self.hooks.on_save)(cluster, call, id, &mut section)?;
        let mut all = (self.read)(cluster, call);
        all.insert(id.to_owned(), section);
        (self.write)(cluster, call, all)?;
        Ok((self.hooks.reply)(call, id, kind))
    }
}
