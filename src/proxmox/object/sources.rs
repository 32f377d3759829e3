//! The data sources that follow from a declaration.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use tfplugin::{Attr, DataSource, Diagnostic, Query, Schema, Type, Value};

use super::options::has;
use super::secret::OfTwin;
use super::{Managed, Plural};
use crate::proxmox::Proxmox;

/// The attribute as a data source gives it.
pub fn output(attribute: &Attr) -> Attr {
    let mut output = attribute.clone().read_only().default(Value::Null);
    (output.required, output.replaces, output.choices) = (false, false, &[]);
    output.fields = attribute.fields.iter().map(self::output).collect();
    output
}

/// Marks text or a list that bpg's data source gives as empty where its resource has null.
pub struct BlankInSource;

/// Marks an attribute that only the resource has.
pub struct NotInSource;

/// One object, by its identity.
pub struct One(pub Arc<Managed>);

#[async_trait]
impl DataSource<Proxmox> for One {
    fn schema(&self) -> Schema {
        let object = &self.0;
        let attributes = object
            .attributes()
            .iter()
            .filter(|it| !has(it, |it| it.unreadable) && it.extension::<OfTwin>().is_none())
            .filter(|it| it.extension::<NotInSource>().is_none())
            .map(|attribute| match attribute.name {
                name if object.identity().contains(&name) => {
                    let mut key = attribute.clone();
                    key.replaces = false;
                    key
                }
                "id" if object.legacy => attribute.clone(),
                _ => output(attribute),
            });
        // What follows the first sentence is about managing it.
        let doc = object
            .doc
            .split_inclusive(". ")
            .next()
            .unwrap_or_default()
            .trim_end();
        Schema {
            legacy: object.legacy,
            ..Schema::new(doc, attributes.collect())
        }
    }

    async fn read(&self, pve: &Proxmox, query: &mut Query) -> Result<Value> {
        let object = &self.0;
        let named = Value::declared(object.attributes(), |it| query.config.get(it.name).clone());
        let found = object.read(pve, &named, true).await?;
        let absent = || {
            let detail = format!("Proxmox has no {:?}.", object.import_id_of(&query.config));
            Diagnostic::error("It does not exist", detail).at(object.name_attribute())
        };
        let mut found = found.ok_or_else(absent)?;
        for attribute in object.attributes() {
            if attribute.extension::<BlankInSource>().is_some() && found[attribute.name].is_null() {
                match attribute.value_type() {
                    Type::String => found.set(attribute.name, ""),
                    _ => found.set(attribute.name, Value::List(Vec::new())),
                }
            }
        }
        let shown = query.config.entries().map(|(name, _)| name.as_str());
        Ok(Value::object(shown.map(|name| (name, found[name].clone()))))
    }
}

/// The names of all of them.
pub struct Many(pub Arc<Managed>, pub Plural);

#[async_trait]
impl DataSource<Proxmox> for Many {
    fn schema(&self) -> Schema {
        let Self(object, plural) = self;
        let schema = object.schema();
        let id = schema
            .attribute("id")
            .map(|_| Attr::string("id", "An opaque id.").read_only());
        let filter = plural.filter.and_then(|name| schema.attribute(name));
        let filter = filter
            .map(|it| Attr::string(it.name, "Only those that have this value.").one_of(it.choices));
        let names = Attr::string_set(plural.attribute, "The result.").read_only();
        Schema::new(
            plural.doc,
            [id, filter, Some(names)].into_iter().flatten().collect(),
        )
    }

    async fn read(&self, pve: &Proxmox, query: &mut Query) -> Result<Value> {
        let Self(object, plural) = self;
        let filter = plural
            .filter
            .and_then(|name| Some((name, query.config[name].filled()?)));
        let found = object
            .identities(pve, filter, &mut query.diagnostics)
            .await?;
        if found.is_empty() {
            object.doubt_empty_list(pve, &mut query.diagnostics).await;
        }
        let names = Value::list(found.iter().map(|identity| object.import_id_of(identity)));
        let id = filter.map_or(plural.name.into(), |(_, value)| {
            format!("{}:{value}", plural.name)
        });
        let id = object.schema().attribute("id").map(|_| ("id", id.into()));
        Ok(Value::object(
            id.into_iter().chain([(plural.attribute, names)]),
        ))
    }
}
