//! Schemas, paths and diagnostics as the protocol has them.

use std::collections::HashMap;

use serde_json::{Value as Json, json};
use tfplugin_proto as proto;
use tfplugin_proto::diagnostic;
use tfplugin_proto::path_step::Selector;

use crate::{Attr, Diagnostics, Kind, Nesting, Registered, Schema, Severity, Type};

pub fn schemas<T: ?Sized>(types: &[Registered<T>]) -> HashMap<String, proto::Schema> {
    let named = types.iter().flat_map(|of| {
        of.names
            .iter()
            .map(|name| (name.to_string(), schema(&of.schema)))
    });
    named.collect()
}

pub fn identities<T: ?Sized>(types: &[Registered<T>]) -> HashMap<String, proto::IdentitySchema> {
    let identified = types
        .iter()
        .filter(|of| !of.schema.identity.parts.is_empty());
    let named = identified.flat_map(|of| {
        of.names
            .iter()
            .map(|name| (name.to_string(), identity(&of.schema)))
    });
    named.collect()
}

fn identity(schema: &Schema) -> proto::IdentitySchema {
    let attributes = schema
        .identity
        .parts
        .iter()
        .map(|part| proto::IdentityAttribute {
            name: part.name.into(),
            r#type: type_json(&part.value_type()).to_string().into_bytes(),
            required_for_import: part.required,
            optional_for_import: !part.required,
            description: part.doc.into(),
        });
    proto::IdentitySchema {
        attributes: attributes.collect(),
    }
}

pub fn schema(schema: &Schema) -> proto::Schema {
    proto::Schema {
        version: schema.version,
        block: Some(block(&schema.attributes, schema.doc, false)),
    }
}

fn block(members: &[Attr], doc: &str, deprecated: bool) -> proto::Block {
    let nested = |member: &Attr| match member.kind {
        Kind::Block {
            nesting: how,
            min,
            max,
        } => Some(proto::NestedBlock {
            name: member.name.into(),
            block: Some(block(
                &member.fields,
                member.doc,
                member.deprecated.is_some(),
            )),
            nesting: nesting(how),
            min_items: min.into(),
            max_items: max.into(),
        }),
        _ => None,
    };
    proto::Block {
        attributes: members
            .iter()
            .filter(|member| !member.is_block())
            .map(attribute)
            .collect(),
        blocks: members.iter().filter_map(nested).collect(),
        description: doc.into(),
        deprecated,
    }
}

fn attribute(attr: &Attr) -> proto::Attribute {
    let (r#type, nested_type) = match attr.kind {
        Kind::Nested(how) => {
            let attributes = attr.fields.iter().map(attribute).collect();
            (
                Vec::new(),
                Some(proto::NestedType {
                    attributes,
                    nesting: nesting(how),
                }),
            )
        }
        _ => (type_json(&attr.value_type()).to_string().into_bytes(), None),
    };
    proto::Attribute {
        name: attr.name.into(),
        r#type,
        nested_type,
        description: attr.doc.into(),
        required: attr.required,
        optional: attr.optional,
        computed: attr.computed,
        sensitive: attr.sensitive,
        deprecated: attr.deprecated.is_some(),
        write_only: attr.write_only,
    }
}

fn nesting(nesting: Nesting) -> i32 {
    match nesting {
        Nesting::Single => proto::Nesting::Single.into(),
        Nesting::List => proto::Nesting::List.into(),
        Nesting::Set => proto::Nesting::Set.into(),
        Nesting::Map => proto::Nesting::Map.into(),
    }
}

fn type_json(of: &Type) -> Json {
    match of {
        Type::Bool => json!("bool"),
        Type::Number => json!("number"),
        Type::String => json!("string"),
        Type::List(of) => json!(["list", type_json(of)]),
        Type::Set(of) => json!(["set", type_json(of)]),
        Type::Map(of) => json!(["map", type_json(of)]),
        Type::Object(fields) => json!([
            "object",
            fields
                .iter()
                .map(|(name, of)| (*name, type_json(of)))
                .collect::<Json>()
        ]),
    }
}

pub fn path(dotted: &str) -> proto::Path {
    let step = |step: &str| proto::PathStep {
        selector: Some(
            step.parse()
                .map_or_else(|_| Selector::Name(step.into()), Selector::Index),
        ),
    };
    proto::Path {
        steps: dotted.split('.').map(step).collect(),
    }
}

pub fn diagnostics(diagnostics: Diagnostics) -> Vec<proto::Diagnostic> {
    let converted = diagnostics.into_iter().map(|found| proto::Diagnostic {
        severity: match found.severity {
            Severity::Error => diagnostic::Severity::Error.into(),
            Severity::Warning => diagnostic::Severity::Warning.into(),
        },
        attribute: (!found.path.is_empty()).then(|| path(&found.path)),
        summary: found.summary,
        detail: found.detail,
    });
    converted.collect()
}
