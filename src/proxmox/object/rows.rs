//! A data source that gives a list of Proxmox's, row by row.

use anyhow::Result;
use async_trait::async_trait;
use pve::api::{Fields, Options, Request};
use serde_json::Value as Json;
use tfplugin::{Attr, DataSource, Kind, Nesting, Query, Schema, Type, Value};

use super::binding;
use super::sources::output;
use crate::proxmox::Proxmox;
use crate::proxmox::checks::warn_if_filtered;

pub struct Rows {
    pub doc: &'static str,
    pub path: &'static str,
    /// The attribute that holds the list.
    pub attribute: &'static str,
    /// Each with its binding. The rows are sorted by the first.
    pub fields: fn() -> Vec<Attr>,
    pub options: fn(&Json) -> Options,
    /// Whether bpg has the list as nested attributes, rather than as objects.
    pub is_nested: bool,
    /// Whether bpg gives `""`, `0` or `false` for what a row lacks.
    pub fills_blanks: bool,
    /// The value of `id`, if there is one.
    pub id: Option<&'static str>,
    /// Whether `type` narrows the list.
    pub has_filter: bool,
    /// Without this privilege on this path, Proxmox leaves rows out and does not say so.
    pub seen_with: Option<(&'static str, &'static str)>,
}

impl Rows {
    pub fn new(
        path: &'static str,
        attribute: &'static str,
        doc: &'static str,
        fields: fn() -> Vec<Attr>,
    ) -> Self {
        Self {
            doc,
            path,
            attribute,
            fields,
            options: Options::from_reply,
            is_nested: false,
            fills_blanks: false,
            id: None,
            has_filter: false,
            seen_with: None,
        }
    }
}

/// Of `attributes`, the first with each of these names, in their order.
pub fn picked(attributes: &[Attr], names: &str) -> Vec<Attr> {
    let named = |name| attributes.iter().find(|it| it.name == name).cloned();
    names.split_whitespace().filter_map(named).collect()
}

fn blank(attribute: &Attr) -> Value {
    match attribute.kind {
        Kind::Plain(Type::String) => "".into(),
        Kind::Plain(Type::Number) => 0.into(),
        Kind::Plain(Type::Bool) => false.into(),
        Kind::Plain(Type::Set(_)) => Value::List(Vec::new()),
        _ => Value::Null,
    }
}

#[async_trait]
impl DataSource<Proxmox> for Rows {
    fn schema(&self) -> Schema {
        let fields = (self.fields)().iter().map(output).collect();
        let list = match self.is_nested {
            true => Attr::nested(self.attribute, Nesting::List, "The result.", fields),
            false => Attr::records(self.attribute, Nesting::List, "The result.", fields),
        };
        let id = (self.id).map(|_| Attr::string("id", "An opaque id.").read_only());
        let filter = (self.has_filter).then(|| Attr::string("type", "Only those of this type."));
        let attributes = [id, filter, Some(list.read_only())].into_iter().flatten();
        Schema::new(self.doc, attributes.collect())
    }

    async fn read(&self, pve: &Proxmox, query: &mut Query) -> Result<Value> {
        let reply = pve.api.send(Request::get(self.path.split('/'))).await?;
        if let Some((path, privilege)) = self.seen_with.filter(|_| reply.rows().is_empty()) {
            warn_if_filtered(pve, path, privilege, &mut query.diagnostics).await;
        }
        let (fields, kind) = ((self.fields)(), query.config.get("type").filled());
        let wanted =
            (reply.rows().iter()).filter(|row| kind.is_none_or(|it| row.text("type") == it));
        let mut rows = Vec::from_iter(wanted.map(|row| {
            let options = (self.options)(row);
            Value::declared(&fields, |field| match binding::read(field, &options, "") {
                None | Some(Value::Null) if self.fills_blanks => blank(field),
                value => value.into(),
            })
        }));
        rows.sort_by_cached_key(|row| fields.first().map(|it| row[it.name].to_string()));
        let id = self.id.map(|id| ("id", id.into()));
        Ok(Value::object(
            id.into_iter().chain([(self.attribute, rows.into())]),
        ))
    }
}
