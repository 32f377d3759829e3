//! From the VM's options to a face's state. Pure.

use pve::api::Options;
use tfplugin::{Attr, Nesting, Value};

use super::super::drive::{self, Drive, Use};
use super::Face;
use super::schema::{Borrowed, InOption};
use super::translate::deleted;
use crate::proxmox::guest::settings::Setting;
use crate::proxmox::object::binding;

struct Projection<'a> {
    options: &'a Options,
    /// Otherwise only what the state has is read.
    shows_all: bool,
}

impl Projection<'_> {
    fn field(&self, field: &Attr, stored: &Value, slot: &str) -> Value {
        let Some(Borrowed(lender)) = field.extension() else {
            return self.own_field(field.name, stored, slot);
        };
        let is_raw_only =
            || Drive::at(self.options, slot).is_some_and(|it| !it.can_change_format());
        let applies = Setting::of(lender).applies_on.is_none_or(|it| it(slot))
            && !(field.name == "format" && is_raw_only());
        let is_set = || {
            let bare = lender.clone().default(Value::Null);
            binding::read(&bare, self.options, slot)
                != binding::read(&bare, &Options::default(), slot)
        };
        let is_shown = !stored.is_null() || field.computed || (self.shows_all && is_set());
        match binding::read(lender, self.options, slot).filter(|_| applies && is_shown) {
            Some(fresh) if stored.is_null() || !lender.same(&fresh, stored, true) => match fresh {
                Value::Null if field.computed => Value::List(Vec::new()),
                fresh => fresh,
            },
            _ => stored.clone(),
        }
    }

    fn own_field(&self, name: &str, stored: &Value, slot: &str) -> Value {
        let device = self.options.properties(slot);
        let allocates = || {
            stored
                .text()
                .rsplit(':')
                .next()
                .is_some_and(|it| it.parse::<u64>().is_ok())
        };
        match name {
            _ if stored.is_null() => Value::Null,
            "trunks" => Value::list(
                pve::ids::split_list(device.get("trunks").unwrap_or_default()).flat_map(|range| {
                    let (first, last) = range.split_once('-').unwrap_or((range, range));
                    let [first, last] = [first, last].map(|it| it.parse::<u16>().unwrap_or(0));
                    (first..=last).map(i64::from)
                }),
            ),
            "file" if !allocates() => device.head("file").into(),
            _ => stored.clone(),
        }
    }

    fn object(&self, fields: &[Attr], stored: &Value, slot: &str) -> Value {
        Value::declared(fields, |field| self.field(field, &stored[field.name], slot))
    }

    fn attribute(&self, attribute: &Attr, stored: &Value) -> Value {
        let fields = &attribute.fields;
        if let Some(InOption(slot)) = attribute.extension() {
            let object = self.object(fields, stored, slot);
            let is_gone = attribute.name == "rng" && self.options.get(slot).is_none();
            let says_nothing = stored.is_null() && object.entries().all(|(_, it)| it.is_null());
            return if is_gone || says_nothing {
                Value::Null
            } else {
                object
            };
        }
        match attribute.nesting() {
            None => self.field(attribute, stored, ""),
            Some(Nesting::Map) => {
                let is_listed = |slot: &str| {
                    stored.has(slot)
                        || (self.shows_all && drive::use_of(self.options, slot) == Some(Use::Cdrom))
                };
                let slots = self
                    .options
                    .iter()
                    .map(|it| it.0)
                    .filter(|it| is_listed(it));
                let devices = Value::object(
                    slots.map(|slot| (slot, self.object(fields, stored.get(slot), slot))),
                );
                if stored.is_null() && devices.entries().next().is_none() {
                    Value::Null
                } else {
                    devices
                }
            }
            Some(_) => stored.clone(),
        }
    }
}

impl Face {
    /// `stored` as the VM is now.
    pub fn project(self, stored: &Value, vm: &Value, options: &Options, shows_all: bool) -> Value {
        let projection = Projection { options, shows_all };
        let mut state = Value::declared(self.attributes(), |it| {
            projection.attribute(it, &stored[it.name])
        });
        state.set("id", Value::parse_number(&vm["id"].to_string()));
        if self == Self::Cloned {
            state.set("started", &vm["started"]);
            // A slot that has filled again shows as one that is still to be deleted.
            for kind in ["disk", "network"]
                .into_iter()
                .filter(|it| !stored["delete"][*it].is_null())
            {
                let empty =
                    Value::list(deleted(stored, kind).filter(|slot| options.get(slot).is_none()));
                state.set("delete", state["delete"].clone().with(kind, empty));
            }
        }
        state
    }
}
