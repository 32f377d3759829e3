//! A declaration, with the schema and the names that follow from it.

use std::ops::Deref;
use std::sync::OnceLock;

use anyhow::{Result, bail};
use tfplugin::{Attr, Diagnostics, Schema, Value};

use super::Object;
use super::template::{self, fill, parse};

pub struct Managed {
    object: Object,
    /// Most of the plugin's processes use few types.
    schema: OnceLock<Schema>,
}

impl Deref for Managed {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.object
    }
}

impl Managed {
    pub fn new(object: Object) -> Self {
        Self {
            object,
            schema: OnceLock::new(),
        }
    }

    pub fn schema(&self) -> &Schema {
        self.schema.get_or_init(|| {
            let form = self.import_id.map_or_else(
                || {
                    format!(
                        "`{}`",
                        self.import_template().replace('{', "<").replace('}', ">")
                    )
                },
                str::to_owned,
            );
            let schema = Schema::new(self.doc, (self.object.attributes)());
            // The cluster has only one of what has no name.
            let parts = Some(self.identity()).filter(|it| !it.is_empty());
            Schema {
                legacy: self.legacy,
                needs: self.needs_in_words,
                ..(schema.import_id(form)).identified_by(parts.unwrap_or(vec!["id"]))
            }
        })
    }

    pub(super) fn attributes(&self) -> &[Attr] {
        &self.schema().attributes
    }

    pub fn identity(&self) -> Vec<&'static str> {
        template::names(self.path)
            .map(|(attribute, _)| attribute)
            .collect()
    }

    /// The attribute that names the object itself; empty for one that has no name.
    pub(super) fn name_attribute(&self) -> &'static str {
        self.identity().pop().unwrap_or_default()
    }

    fn import_template(&self) -> String {
        match self.identity()[..] {
            [name] => format!("{{{name}}}"),
            _ => self.id.unwrap_or_default().to_owned(),
        }
    }

    pub fn import_id_of(&self, object: &Value) -> String {
        fill(&self.import_template(), object)
    }

    pub(super) fn with_id(&self, object: &Value) -> Value {
        match (self.schema().attribute("id"), self.id) {
            (None, _) => object.clone(),
            _ if self.identity().contains(&"id") => object.clone(),
            (_, Some(template)) => object.clone().with("id", fill(template, object)),
            _ => object.clone().with("id", self.import_id_of(object)),
        }
    }

    /// The identity in an import id, or in the `id` that a state has.
    pub(super) fn parse_id(&self, id: &str) -> Result<Value> {
        (self.check_import_id)(id)?;
        if self.identity().is_empty() {
            return Ok(Value::object([("id", id.into())]));
        }
        let stored_form = self.id.and_then(|template| parse(template, id).ok());
        let identity = stored_form.map_or_else(|| parse(&self.import_template(), id), Ok)?;
        self.check_identity(&identity).map(|()| identity)
    }

    /// Proxmox finds some objects by another spelling, which no configuration could then match.
    pub(super) fn check_identity(&self, identity: &Value) -> Result<()> {
        let parts = self
            .attributes()
            .iter()
            .filter(|it| self.identity().contains(&it.name));
        let mut problems = Diagnostics::default();
        Schema::new(
            "",
            parts
                .cloned()
                .map(|mut it| {
                    it.optional = true;
                    it
                })
                .collect(),
        )
        .validate(identity, &mut problems);
        match problems.into_iter().next() {
            Some(problem) => bail!("{}", problem.detail),
            None => Ok(()),
        }
    }
}
