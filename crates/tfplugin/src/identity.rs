//! What tells the objects of a type apart. Stored states hold it, so no part may ever be dropped
//! or renamed.

use super::template::{fill, placeholders};
use super::{Attr, Schema, Value};

#[derive(Clone, Default)]
pub struct Identity {
    /// None for a type without an identity. An import must give those that are required.
    pub parts: Vec<Attr>,
    /// Brings a state into the form that has the parts, where they are not its attributes as stored.
    pub view: Option<fn(&Value) -> Value>,
    /// The import id, with each part as `{name}`.
    pub template: Option<&'static str>,
}

impl Identity {
    /// Null unless there are parts, and `state` tells all of them.
    pub fn of(&self, state: &Value) -> Value {
        if self.parts.is_empty() || state.is_null() {
            return Value::Null;
        }
        let viewed = self.view.map(|view| view(state));
        let state = viewed.as_ref().unwrap_or(state);
        let is_told = |part: &Attr| {
            let value = state.get(part.name);
            value.is_known() && !(part.required && value.is_null())
        };
        match self.parts.iter().all(is_told) {
            true => self.pick(state),
            false => Value::Null,
        }
    }

    /// The parts, and nothing else.
    pub(crate) fn pick(&self, object: &Value) -> Value {
        Value::declared(&self.parts, |part| object.get(part.name).clone())
    }

    pub(crate) fn import_id(&self, identity: &Value) -> Option<String> {
        Some(fill(self.template?, identity))
    }
}

impl Schema {
    fn identity_parts(&self, names: impl IntoIterator<Item = &'static str>) -> Vec<Attr> {
        let attributes = names.into_iter().filter_map(|name| self.attribute(name));
        Vec::from_iter(attributes.map(|it| Attr::typed(it.name, it.value_type(), it.doc)))
    }

    pub fn with_identity(mut self, identity: Identity) -> Self {
        self.identity = identity;
        self
    }

    pub fn identified_by(mut self, names: impl IntoIterator<Item = &'static str>) -> Self {
        let parts = self.identity_parts(names).into_iter();
        self.identity.parts.extend(parts.map(Attr::required));
        self
    }

    /// Adds parts that only some objects have.
    pub fn also_identified_by(mut self, names: impl IntoIterator<Item = &'static str>) -> Self {
        let parts = self.identity_parts(names);
        self.identity.parts.extend(parts);
        self
    }

    /// By the attributes in the template of its import id, such as `{node_name}:{name}`.
    pub fn identified_as(mut self, template: &'static str) -> Self {
        self.identity.template = Some(template);
        self.identified_by(placeholders(template).1.map(|(name, _)| name))
    }
}
