//! Which settings a copy is sure to have as its template has them.

use tfplugin::{Attr, Value};

use super::declare::Setting;
use super::slots;
use crate::proxmox::object::binding::Binding;

pub(super) fn is_foreseeable(attribute: &Attr) -> bool {
    let setting = Setting::of(attribute);
    let is_plain =
        attribute.extension::<Binding>().is_some() && !setting.sticky.unwrap_or(attribute.computed);
    setting.foreseeable.unwrap_or(is_plain)
}

/// Whether a template's configuration has no unknown value that bears on a forecast.
pub fn is_decided(attributes: &[Attr], config: &Value) -> bool {
    attributes.iter().all(|attribute| {
        let written = &config[attribute.name];
        if !slots::describes_guest(attribute) {
            return written.is_known() || !is_foreseeable(attribute);
        }
        let mut placing = attribute
            .fields
            .iter()
            .filter(|it| slots::places(attribute, it));
        let items = written.items();
        !written.is_unknown()
            && placing.all(|field| items.iter().all(|item| item[field.name].is_known()))
            && (items.iter()).all(|item| !item.is_unknown() && is_decided(&attribute.fields, item))
    })
}

/// The part of a template's state that a forecast may rest on.
pub fn passed_on(attributes: &[Attr], object: &Value) -> Value {
    kept(attributes, object, &|_| false)
}

fn kept(attributes: &[Attr], object: &Value, is_place: &dyn Fn(&Attr) -> bool) -> Value {
    Value::declared(attributes, |attribute| match &object[attribute.name] {
        held if slots::describes_guest(attribute) => attribute.map_objects(held, |_, item| {
            kept(&attribute.fields, item, &|field| {
                slots::places(attribute, field)
            })
        }),
        _ if Setting::of(attribute).not_inherited => Value::Null,
        held if is_foreseeable(attribute) || is_place(attribute) => held.clone(),
        _ => Value::Null,
    })
}
