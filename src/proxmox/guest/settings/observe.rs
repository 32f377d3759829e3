//! From a guest's options to Terraform's objects.

use pve::api::Options;
use tfplugin::{Attr, Value};

use super::declare::{Setting, Slot};
use super::slots;
use crate::proxmox::object::binding;

/// `prior` as the options have it now. Only the blocks that `prior` holds are read, so that a
/// clone's inheritance and disks attached by hand stay out of the state; with `everything`, as
/// for an import, so are the rest.
pub fn observe(attributes: &[Attr], options: &Options, prior: &Value, everything: bool) -> Value {
    Observer {
        options,
        everything,
    }
    .object(attributes, prior, "")
}

struct Observer<'a> {
    options: &'a Options,
    everything: bool,
}

impl Observer<'_> {
    fn object(&self, attributes: &[Attr], prior: &Value, slot: &str) -> Value {
        Value::object(attributes.iter().map(|attribute| {
            let stored = &prior[attribute.name];
            let value = if slots::describes_guest(attribute) {
                Value::List(self.block(attribute, stored, slot))
            } else if slots::is_bound(attribute, slot) {
                binding::read(attribute, self.options, slot).unwrap_or_default()
            } else if prior.is_null() {
                attribute.default.clone()
            } else {
                stored.clone()
            };
            (attribute.name, value)
        }))
    }

    fn block(&self, block: &Attr, stored: &Value, parent: &str) -> Vec<Value> {
        let stored = stored.items();
        if !slots::is_device(block) {
            let slot = slots::slot_of(block, 0, &Value::Null, self.options, parent);
            let object = self.object(&block.fields, stored.first().unwrap_or(&Value::Null), &slot);
            let shown = !stored.is_empty() || (self.everything && says_something(block, &object));
            return if shown { vec![object] } else { Vec::new() };
        }
        let setting = Setting::of(block);
        let existing = slots::existing(block, self.options);
        let lists_all = self.everything || block.computed;
        let mut objects = Vec::new();
        for (index, item) in stored.iter().enumerate() {
            let slot = slots::slot_of(block, index, item, self.options, parent);
            let switched_off = setting.toggle.is_some_and(|toggle| !item[toggle].is_true());
            let holds_a_place = matches!(setting.slot, Some(Slot::Indexed(_)))
                && (index < existing.len() || !block.computed);
            if slots::is_present(block, self.options, &slot) || switched_off || holds_a_place {
                objects.push(self.device(block, item, &slot));
            }
        }
        if lists_all {
            let limit = if slots::is_single(block) {
                1
            } else {
                usize::MAX
            };
            let unlisted = existing.iter().take(limit).skip(stored.len());
            objects.extend(unlisted.map(|slot| self.device(block, &Value::Null, slot)));
        }
        objects
    }

    fn device(&self, block: &Attr, prior: &Value, slot: &str) -> Value {
        let setting = Setting::of(block);
        let present = slots::is_present(block, self.options, slot);
        let mut object = match setting.toggle {
            Some(toggle) if !present && !prior.is_null() => prior.clone().with(toggle, false),
            Some(toggle) => self
                .object(&block.fields, prior, slot)
                .with(toggle, present),
            None => self.object(&block.fields, prior, slot),
        };
        if let Some(Slot::Named { field, .. }) = setting.slot {
            object.set(field, slot);
        }
        object
    }
}

/// Whether writing the block would say more than leaving it out.
fn says_something(block: &Attr, object: &Value) -> bool {
    block
        .fields
        .iter()
        .any(|field| !field.computed && !field.same(&object[field.name], &Value::Null, true))
}
