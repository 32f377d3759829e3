//! Which option each object of a block stands for.

use pve::api::Options;
use tfplugin::{Attr, Kind, Value};

use super::declare::{Setting, Slot};
use crate::proxmox::object::binding::Binding;

pub fn is_single(block: &Attr) -> bool {
    matches!(block.kind, Kind::Block { max: 1, .. })
}

/// What identifies an object across edits: its slot's name where it has one, else its position.
pub fn identity(block: &Attr, index: usize, item: &Value) -> String {
    match Setting::of(block).slot {
        Some(Slot::Named { field, .. }) if !is_single(block) => item[field].text().to_owned(),
        _ => index.to_string(),
    }
}

/// The object in `list` with this identity, or null.
pub fn find<'a>(block: &Attr, list: &'a Value, wanted: &str) -> &'a Value {
    let found = list
        .items()
        .iter()
        .enumerate()
        .find(|(index, item)| identity(block, *index, item) == wanted);
    found.map_or(&Value::Null, |(_, item)| item)
}

fn number(key: &str, prefix: &str) -> Option<usize> {
    // No slot is numbered above 255, and a reply must not make a list longer than that.
    key.strip_prefix(prefix)?
        .parse()
        .ok()
        .filter(|number| *number < 256)
}

fn numbers(options: &Options, prefix: &str) -> Vec<usize> {
    let mut numbers: Vec<usize> = options
        .iter()
        .filter_map(|(key, _)| number(key, prefix))
        .collect();
    numbers.sort_unstable();
    numbers
}

/// The option of the object at `index`; `parent` is the enclosing block's.
pub fn slot_of(
    block: &Attr,
    index: usize,
    item: &Value,
    options: &Options,
    parent: &str,
) -> String {
    match Setting::of(block).slot {
        None => parent.to_owned(),
        Some(Slot::Shared(key) | Slot::Device(key)) => key.to_owned(),
        Some(Slot::Indexed(prefix)) => format!("{prefix}{index}"),
        Some(Slot::Packed(prefix)) => {
            let taken = numbers(options, prefix);
            let beyond = || taken.last().map_or(0, |last| last + 1) + index - taken.len();
            format!(
                "{prefix}{}",
                taken.get(index).copied().unwrap_or_else(beyond)
            )
        }
        Some(Slot::Named { field, .. }) => match item[field].filled() {
            Some(name) => name.to_owned(),
            None => existing(block, options)
                .into_iter()
                .next()
                .unwrap_or_else(|| {
                    block
                        .field(field)
                        .map(|field| field.default.text())
                        .unwrap_or_default()
                        .to_owned()
                }),
        },
    }
}

/// The slots of the objects that the guest has, in order.
pub fn existing(block: &Attr, options: &Options) -> Vec<String> {
    let numbered = |prefix: &str, numbers: Vec<usize>| {
        numbers.iter().map(|n| format!("{prefix}{n}")).collect()
    };
    match Setting::of(block).slot {
        None | Some(Slot::Shared(_)) => Vec::new(),
        Some(Slot::Device(key)) => options
            .get(key)
            .map(|_| key.to_owned())
            .into_iter()
            .collect(),
        Some(Slot::Packed(prefix)) => numbered(prefix, numbers(options, prefix)),
        Some(Slot::Indexed(prefix)) => {
            let count = numbers(options, prefix).last().map_or(0, |last| last + 1);
            numbered(prefix, (0..count).collect())
        }
        Some(Slot::Named { holds, .. }) => {
            let mut names: Vec<String> = options
                .iter()
                .filter(|(k, v)| holds(k, v))
                .map(|(k, _)| k.to_owned())
                .collect();
            names.sort_by_key(|name| {
                (
                    name.trim_end_matches(|c: char| c.is_ascii_digit())
                        .to_owned(),
                    name.len(),
                )
            });
            names
        }
    }
}

/// Whether objects of this block are devices, which can be missing.
pub fn is_device(block: &Attr) -> bool {
    !matches!(Setting::of(block).slot, None | Some(Slot::Shared(_)))
}

pub fn is_present(block: &Attr, options: &Options, slot: &str) -> bool {
    match (Setting::of(block).slot, options.get(slot)) {
        (Some(Slot::Named { holds, .. }), Some(value)) => holds(slot, value),
        (_, value) => value.is_some(),
    }
}

/// Whether the attribute is read from and written to the options, on this slot.
pub fn is_bound(attribute: &Attr, slot: &str) -> bool {
    attribute.extension::<Binding>().is_some()
        && Setting::of(attribute)
            .applies_on
            .is_none_or(|applies| applies(slot))
}

/// Whether the attribute lives in an option of its own, and so outlasts its block's device.
pub fn has_own_key(attribute: &Attr) -> bool {
    attribute
        .extension::<Binding>()
        .is_some_and(|binding| binding.key.is_some())
}

/// Whether the block describes the guest, rather than how to treat it.
pub fn describes_guest(block: &Attr) -> bool {
    block
        .fields
        .iter()
        .any(|field| field.extension::<Binding>().is_some() || describes_guest(field))
}

/// Whether the field says which device an object of the block is, or whether it exists.
pub fn places(block: &Attr, field: &Attr) -> bool {
    let Setting { slot, toggle, .. } = Setting::of(block);
    toggle == Some(field.name)
        || matches!(slot, Some(Slot::Named { field: name, .. }) if name == field.name)
}

/// Whether a change to the attribute, which is in `block`, reaches the guest.
pub fn changes_guest(attribute: &Attr, block: Option<&Attr>) -> bool {
    let has_cost = |it: &Attr| Setting::of(it).cost.is_some();
    attribute.extension::<Binding>().is_some()
        || has_cost(attribute)
        || describes_guest(attribute)
        || block.is_some_and(|it| places(it, attribute) || (has_cost(it) && !describes_guest(it)))
}
