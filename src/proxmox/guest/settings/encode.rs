//! From Terraform's objects to a guest's options: only what changed, over what is there.

use std::collections::BTreeSet;

use pve::api::Options;
use tfplugin::{Attr, Diagnostic, Kind, Value, join_path};

use super::declare::{Edit, Setting, Slot};
use super::slots;
use crate::proxmox::object::binding::{self, Binding};

/// One attribute or device that is written.
#[derive(Clone, Debug)]
pub struct Change {
    /// By position in the plan, for a diagnostic.
    pub path: String,
    /// By identity, for a sentence.
    pub name: String,
    pub restarts: bool,
    pub privileges: &'static [&'static str],
    pub needs_root: bool,
}

impl Change {
    /// The top-level attribute or block that it is in.
    pub fn attribute(&self) -> &str {
        self.path.split('.').next().unwrap_or_default()
    }
}

pub struct Encoded {
    pub options: Options,
    pub changes: Vec<Change>,
}

pub struct Encoder<'a> {
    pub current: &'a Options,
    pub declared: &'a BTreeSet<String>,
    /// The guest is being made from nothing, so that every value is written.
    pub creating: bool,
    /// At plan an unknown may turn out to be a change; at apply it is left to Proxmox.
    pub planning: bool,
}

#[derive(Clone, Default)]
struct Place {
    path: String,
    name: String,
    slot: String,
    /// The enclosing device is being added.
    new: bool,
    new_guest: bool,
    inherited: Setting,
}

impl Place {
    fn within(&self, attribute: &Attr) -> Self {
        let own = Setting::of(attribute);
        let inherited = Setting {
            restarts: own.restarts.or(self.inherited.restarts),
            privileges: own.privileges.or(self.inherited.privileges),
            root_when: own.root_when.or(self.inherited.root_when),
            ..own
        };
        Self {
            path: join_path(&self.path, attribute.name),
            name: join_path(&self.name, attribute.name),
            inherited,
            ..self.clone()
        }
    }

    fn item(&self, block: &Attr, index: usize, item: &Value, options: &Options) -> Self {
        Self {
            path: join_path(&self.path, index),
            name: join_path(&self.name, slots::identity(block, index, item)),
            slot: slots::slot_of(block, index, item, options, &self.slot),
            ..self.clone()
        }
    }
}

impl Encoder<'_> {
    /// An attribute is written when `wanted` differs both from `prior` and from the guest.
    pub fn encode(
        &self,
        attributes: &[Attr],
        prior: &Value,
        wanted: &Value,
    ) -> Result<Encoded, Diagnostic> {
        let mut encoded = Encoded {
            options: self.current.clone(),
            changes: Vec::new(),
        };
        let top = Place {
            new_guest: prior.is_null(),
            ..Place::default()
        };
        self.object(attributes, prior, wanted, &top, &mut encoded)?;
        Ok(encoded)
    }

    fn object(
        &self,
        attributes: &[Attr],
        prior: &Value,
        wanted: &Value,
        place: &Place,
        out: &mut Encoded,
    ) -> Result<(), Diagnostic> {
        let mut heads = Vec::new();
        for attribute in attributes {
            let (stored, to) = (&prior[attribute.name], &wanted[attribute.name]);
            let place = place.within(attribute);
            if slots::describes_guest(attribute) {
                self.block(attribute, stored, to, &place, out)?;
                continue;
            }
            if !slots::is_bound(attribute, &place.slot) {
                continue;
            }
            let from = binding::read(attribute, self.current, &place.slot).unwrap_or_default();
            let with_its_device = place.new && !slots::has_own_key(attribute);
            let edited = !attribute.same(to, &from, true)
                && (prior.is_null() || !attribute.same(to, stored, true));
            let binding = attribute
                .extension::<Binding>()
                .filter(|binding| binding.explicit);
            let insisted =
                binding.is_some() && place.new_guest && self.declared.contains(&place.name);
            // A property is not valid without the head of its option, which is therefore sent with it.
            let key = binding.map(|binding| binding.key.unwrap_or(&place.slot));
            heads.extend(
                key.filter(|key| self.current.get(key).is_none())
                    .map(|key| (attribute, key.to_owned(), to)),
            );
            if !(self.creating || with_its_device || edited || insisted) {
                continue;
            }
            let before = out.options.clone();
            binding::write(attribute, &mut out.options, &place.slot, to)
                .map_err(|error| invalid(&place, &error))?;
            let may_change =
                self.planning && !to.is_known() && (!attribute.computed || !prior.is_null());
            if out.options != before || may_change {
                // Adding the device is the change that costs; its fields only add their privileges.
                let change = self.change(&place, &from, to);
                out.changes.push(Change {
                    restarts: change.restarts && !with_its_device,
                    ..change
                });
            }
        }
        for (attribute, key, value) in heads {
            if out.options.get(&key).is_some() {
                binding::write(attribute, &mut out.options, &place.slot, value)
                    .map_err(|error| invalid(place, &error))?;
            }
        }
        Ok(())
    }

    fn block(
        &self,
        block: &Attr,
        stored: &Value,
        wanted: &Value,
        place: &Place,
        out: &mut Encoded,
    ) -> Result<(), Diagnostic> {
        if wanted.is_unknown() {
            if self.planning && !stored.is_null() {
                out.changes.push(Change {
                    restarts: true,
                    ..self.change(place, stored, wanted)
                });
            }
            return Ok(());
        }
        let places: Vec<Place> = wanted
            .items()
            .iter()
            .enumerate()
            .map(|(i, item)| place.item(block, i, item, self.current))
            .collect();
        if matches!(block.kind, Kind::Records(_)) && stored != wanted {
            for slot in slots::existing(block, self.current)
                .into_iter()
                .skip(places.len())
            {
                self.remove_device(
                    block,
                    &Place {
                        name: join_path(&place.name, &slot),
                        slot,
                        ..place.clone()
                    },
                    out,
                );
            }
        }
        for (index, item) in stored.items().iter().enumerate() {
            let old = Place {
                path: place.path.clone(),
                ..place.item(block, index, item, self.current)
            };
            match places.iter().find(|new| new.name == old.name) {
                _ if !self.declared.contains(&old.name) => {}
                None => self.remove(block, item, &old, false, out)?,
                Some(new) if new.slot != old.slot => self.remove_device(block, &old, out),
                Some(_) => {}
            }
        }
        for (index, (item, mut place)) in wanted.items().iter().zip(places).enumerate() {
            let prior = slots::find(block, stored, &slots::identity(block, index, item));
            let toggle = Setting::of(block).toggle.map(|toggle| &item[toggle]);
            if toggle.is_some_and(|on| on.is_empty()) {
                if prior != item {
                    self.remove_device(block, &place, out);
                }
                continue;
            }
            if slots::is_device(block) {
                place.new = !slots::is_present(block, self.current, &place.slot);
                // Removed by hand since the plan, which did not say that it would be made.
                if place.new && prior == item {
                    continue;
                }
                if place.new {
                    out.options.remove(&place.slot);
                }
            }
            self.object(&block.fields, prior, item, &place, out)?;
            let named = matches!(Setting::of(block).slot, Some(Slot::Named { .. }));
            if slots::is_device(block)
                && place.new
                && (named || out.options.get(&place.slot).is_some() || !item.is_known())
            {
                out.changes.push(self.change(&place, &Value::Null, item));
            }
        }
        Ok(())
    }

    fn remove_device(&self, block: &Attr, place: &Place, out: &mut Encoded) {
        if !slots::is_present(block, self.current, &place.slot)
            || out.options.remove(&place.slot).is_none()
        {
            return;
        }
        let mut change = self.change(place, &Value::Null, &Value::Null);
        change.needs_root = Setting::of(block).root_when.is_some()
            || block.fields.iter().any(|field| {
                let value = binding::read(field, self.current, &place.slot).unwrap_or_default();
                !value.is_empty()
                    && Setting::of(field)
                        .root_when
                        .is_some_and(|when| when(&value))
            });
        out.changes.push(change);
    }

    /// A device goes with all its settings. Of any other block, only what was declared is reset.
    fn remove(
        &self,
        block: &Attr,
        stored: &Value,
        place: &Place,
        whole: bool,
        out: &mut Encoded,
    ) -> Result<(), Diagnostic> {
        let whole = whole || slots::is_device(block);
        let owns_slot = Setting::of(block).slot.is_some();
        if slots::is_device(block) {
            self.remove_device(block, place, out);
        }
        for field in &block.fields {
            let place = Place {
                path: place.path.clone(),
                ..place.within(field)
            };
            if slots::describes_guest(field) {
                let everything = super::observe(
                    std::slice::from_ref(field),
                    self.current,
                    &Value::Null,
                    true,
                );
                let items = if whole {
                    &everything[field.name]
                } else {
                    &stored[field.name]
                };
                for (index, item) in items.items().iter().enumerate() {
                    let place = Place {
                        path: place.path.clone(),
                        ..place.item(field, index, item, self.current)
                    };
                    self.remove(field, item, &place, whole, out)?;
                }
                continue;
            }
            let gone_with_device =
                !slots::has_own_key(field) && out.options.get(&place.slot).is_none();
            let in_parents_option = !owns_slot && !slots::has_own_key(field);
            let sticky = Setting::of(field).sticky.unwrap_or(field.computed);
            let ours =
                whole || in_parents_option || (self.declared.contains(&place.name) && !sticky);
            if !ours || gone_with_device || !slots::is_bound(field, &place.slot) {
                continue;
            }
            let from = binding::read(field, self.current, &place.slot).unwrap_or_default();
            if whole || !field.same(&from, &Value::Null, true) {
                let before = out.options.clone();
                binding::clear(field, &mut out.options, &place.slot)
                    .map_err(|error| invalid(&place, &error))?;
                if out.options != before {
                    out.changes.push(self.change(&place, &from, &field.default));
                }
            }
        }
        Ok(())
    }

    fn change(&self, place: &Place, from: &Value, to: &Value) -> Change {
        let setting = place.inherited;
        let edit = Edit {
            options: self.current,
            slot: &place.slot,
            from,
            to,
        };
        let is_roots = |value: &Value| {
            !value.is_empty()
                && value.is_known()
                && setting.root_when.is_some_and(|when| when(value))
        };
        Change {
            path: place.path.clone(),
            name: place.name.clone(),
            restarts: setting.restarts.is_some_and(|restarts| restarts(&edit)),
            privileges: setting.privileges.unwrap_or_default(),
            needs_root: is_roots(from) || is_roots(to),
        }
    }
}

fn invalid(place: &Place, error: &impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error(format!("Invalid {}", place.name), error.to_string()).at(&place.path)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use serde_json::json;

    use super::super::observe;
    use super::super::sample::{ATTRIBUTES, Sample, any_config, conform, disk};
    use super::*;

    /// Each option that is set or deleted, then the changes that restart or need root.
    fn summary(sample: &Sample, encoded: &Encoded) -> String {
        let (set, deleted) = sample.record.options.changes_to(&encoded.options);
        let mut words = Vec::from_iter(set.iter().map(|(key, value)| format!("{key}:{value}")));
        words.extend(deleted.iter().map(|key| format!("-{key}")));
        for change in &encoded.changes {
            words.extend(change.restarts.then(|| format!("restart:{}", change.name)));
            words.extend(change.needs_root.then(|| format!("root:{}", change.name)));
        }
        words.join(" ")
    }

    #[test]
    fn only_what_changed_is_written_and_each_change_has_its_cost() {
        let (a, b) = (disk("scsi0"), disk("scsi1"));
        let by_hand = json!({"interface": "scsi9", "volume": "s:hand", "ssd": true});
        // The last applied configuration, the next one, and what is written.
        let cases = [
            (json!({}), json!({"name": "old", "cores": 2}), ""),
            (json!({}), json!({"cores": 4}), "cores:4 restart:cores"),
            (json!({"name": "new"}), json!({}), "-name"),
            (
                json!({}),
                json!({"startup": [{"order": 1}]}),
                "startup:order=1,up=9",
            ),
            (
                json!({}),
                json!({"disk": [by_hand]}),
                "scsi9:s:hand,mbps=5,ssd=1",
            ),
            (
                json!({}),
                json!({"disk": [a]}),
                "scsi0:s:scsi0 restart:disk.scsi0",
            ),
            (json!({"disk": [a, b]}), json!({"disk": [b, a]}), ""),
            (
                json!({"disk": [a, b]}),
                json!({"disk": [b]}),
                "-scsi0 restart:disk.scsi0",
            ),
            (
                json!({"port": [{"device": "tty0"}]}),
                json!({}),
                "-port0 root:port.0",
            ),
        ];
        for (before, config, expected) in cases {
            let case = format!("from {before} to {config}");
            let sample = Sample::after([conform(before)]);
            let encoded = sample.encode(&sample.state, &sample.plan(&conform(config)));
            assert_eq!(summary(&sample, &encoded), expected, "{case}");
        }
    }

    #[test]
    fn what_has_changed_since_the_plan_is_neither_undone_nor_made_again() {
        let mut sample = Sample::after([conform(json!({"cores": 4, "disk": [disk("scsi0")]}))]);
        sample.record.options.set("cores", 8);
        sample.record.options.remove("scsi0");
        let encoded = sample.encode(&sample.state, &sample.state.clone().with("name", "new"));
        assert_eq!(summary(&sample, &encoded), "name:new");
    }

    #[test]
    fn a_device_that_no_configuration_declared_stays_even_if_the_plan_lacks_it() {
        let sample = Sample::imported();
        let wanted = sample.state.clone().with("disk", Value::List(Vec::new()));
        assert_eq!(summary(&sample, &sample.encode(&sample.state, &wanted)), "");
    }

    proptest! {
        #[test]
        fn what_is_encoded_reads_back_and_leaves_nothing_to_write(history in vec(any_config(), 0..3), config in any_config()) {
            let mut sample = Sample::after(history);
            let planned = sample.plan(&config);
            sample.record.declare(&ATTRIBUTES, &config);
            sample.record.options = sample.encode(&sample.state, &planned).options;
            prop_assert_eq!(&observe(&ATTRIBUTES, &sample.record.options, &planned, false), &planned);
            prop_assert_eq!(summary(&sample, &sample.encode(&sample.state, &planned)), "");
        }

        #[test]
        fn what_was_never_declared_survives_every_edit(history in vec(any_config(), 1..5)) {
            let options = Sample::after(history).record.options;
            prop_assert_eq!(options.get("scsi9"), Some("s:hand,mbps=5"));
            prop_assert_eq!(options.get("foreign"), Some("1"));
        }
    }
}
