//! The planned state of a guest: the configuration, over what the guest has.

use tfplugin::{Attr, Kind, Value, join_path, plan_attribute};

use super::declare::{Omission, Setting, Slot};
use super::inheritance::is_foreseeable;
use super::{Record, slots};
use crate::proxmox::object::binding;

/// Where the values come from that the configuration leaves out.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Defaults,
    /// A clone that is yet to be made: they are unknown.
    Template,
    /// The options in the record.
    Guest,
    /// Those too, for a guest that is yet to be made: what may turn out otherwise is unknown.
    Forecast,
}

pub fn merge(
    attributes: &[Attr],
    config: &Value,
    prior: &Value,
    record: &Record,
    origin: Origin,
) -> Value {
    let top = Place {
        path: String::new(),
        slot: String::new(),
        exists: true,
    };
    Merger { record, origin }.object(attributes, config, prior, &top)
}

struct Merger<'a> {
    record: &'a Record,
    origin: Origin,
}

struct Place {
    path: String,
    slot: String,
    /// Whether the enclosing device is on the guest.
    exists: bool,
}

impl Merger<'_> {
    fn object(&self, attributes: &[Attr], config: &Value, prior: &Value, place: &Place) -> Value {
        Value::object(attributes.iter().map(|attribute| {
            let setting = Setting::of(attribute);
            let stored = &prior[attribute.name];
            let value = if setting.creation_only && !prior.is_null() && stored.is_empty() {
                stored.clone()
            } else if slots::describes_guest(attribute) {
                self.block(attribute, &config[attribute.name], prior, place)
            } else if slots::is_bound(attribute, &place.slot) || setting.observed {
                match self.is_outdated(attribute, attributes, config, prior, place) {
                    Some(false) => self.scalar(attribute, config, prior, place),
                    Some(true) => attribute.default.clone(),
                    None => Value::Unknown,
                }
            } else {
                plan_attribute(attribute, config, prior, true)
            };
            (attribute.name, value)
        }))
    }

    /// Whether an omitted attribute has a value that no longer suits its `siblings`.
    fn is_outdated(
        &self,
        attribute: &Attr,
        siblings: &[Attr],
        config: &Value,
        prior: &Value,
        place: &Place,
    ) -> Option<bool> {
        let when = Setting::of(attribute).outdated_when;
        let Some(when) = when.filter(|_| config[attribute.name].is_null()) else {
            return Some(false);
        };
        let inherited = Value::object(siblings.iter().map(|sibling| {
            let value = binding::read(sibling, &self.record.options, &place.slot);
            (sibling.name, value.unwrap_or_default())
        }));
        let held = prior.or(&inherited);
        if held[attribute.name].is_empty() {
            return Some(false);
        }
        when(&Omission {
            written: config,
            held,
            is_stored: !prior.is_null(),
        })
    }

    fn scalar(&self, attribute: &Attr, config: &Value, prior: &Value, place: &Place) -> Value {
        let setting = Setting::of(attribute);
        let (written, stored) = (&config[attribute.name], &prior[attribute.name]);
        let sticky = setting.sticky.unwrap_or(attribute.computed);
        let omitted = written.is_null() || (attribute.computed && written.as_str() == Some(""));
        let dropped = !sticky
            && self
                .record
                .declared
                .contains(&join_path(&place.path, attribute.name));
        let enforced = setting.enforced_when.is_some_and(|when| when(config));
        if !omitted {
            return plan_attribute(attribute, config, prior, true);
        }
        if dropped || enforced {
            let unchanged = !prior.is_null() && attribute.same(stored, &Value::Null, true);
            return if unchanged {
                stored.clone()
            } else {
                attribute.default.clone()
            };
        }
        if !prior.is_null() {
            return stored.clone();
        }
        let inherits = !setting.not_inherited;
        let is_held = inherits && (place.exists || slots::has_own_key(attribute));
        match self.origin {
            Origin::Template if inherits => Value::Unknown,
            Origin::Forecast if is_held && !is_foreseeable(attribute) => Value::Unknown,
            Origin::Guest | Origin::Forecast if is_held => {
                binding::read(attribute, &self.record.options, &place.slot)
                    .unwrap_or_else(|| attribute.default.clone())
            }
            _ if attribute.computed && attribute.default.is_null() => Value::Unknown,
            _ => attribute.default.clone(),
        }
    }

    fn block(&self, block: &Attr, written: &Value, parent: &Value, place: &Place) -> Value {
        let stored = &parent[block.name];
        let path = join_path(&place.path, block.name);
        let named_by = match Setting::of(block).slot {
            Some(Slot::Named { field, .. }) => Some(field),
            _ => None,
        };
        let keyed = named_by.filter(|_| !slots::is_single(block));
        if written.is_unknown()
            || written
                .items()
                .iter()
                .any(|item| item.is_unknown() || keyed.is_some_and(|key| item[key].is_unknown()))
        {
            return Value::Unknown;
        }
        if written.is_null() {
            return match self.origin {
                _ if !parent.is_null() => stored.clone(),
                Origin::Defaults => Value::List(Vec::new()),
                _ => Value::Unknown,
            };
        }
        let mut objects: Vec<(String, Value)> = Vec::new();
        for (index, config) in written.items().iter().enumerate() {
            let identity = slots::identity(block, index, config);
            let prior = slots::find(block, stored, &identity);
            let namer = if named_by.is_some_and(|field| config[field].filled().is_none()) {
                prior
            } else {
                config
            };
            let slot = slots::slot_of(block, index, namer, &self.record.options, &place.slot);
            let exists = match slots::is_device(block) {
                true => slots::is_present(block, &self.record.options, &slot),
                false => place.exists,
            };
            let place = Place {
                path: join_path(&path, &identity),
                slot,
                exists,
            };
            let mut object = self.object(&block.fields, config, prior, &place);
            if let Some(field) = named_by.filter(|field| !config[*field].is_unknown()) {
                let found_later =
                    self.origin == Origin::Template && config[field].filled().is_none();
                object.set(
                    field,
                    if found_later {
                        Value::Unknown
                    } else {
                        place.slot.into()
                    },
                );
            }
            objects.push((identity, object));
        }
        // A list that is an attribute is the whole truth. Of blocks, only declared ones are removed.
        if matches!(block.kind, Kind::Block { .. }) {
            for (index, item) in stored.items().iter().enumerate() {
                let identity = slots::identity(block, index, item);
                let in_place = keyed.is_some() || index == objects.len();
                let written = objects.iter().any(|(other, _)| *other == identity);
                if in_place
                    && !written
                    && !self.record.declared.contains(&join_path(&path, &identity))
                {
                    objects.push((identity, item.clone()));
                }
            }
        }
        // The same devices in another order are no change.
        let position = |identity: &str| {
            stored
                .items()
                .iter()
                .position(|item| keyed.is_some_and(|key| item[key].text() == identity))
        };
        if objects.len() == stored.items().len()
            && objects
                .iter()
                .all(|(identity, _)| position(identity).is_some())
        {
            objects.sort_by_key(|(identity, _)| position(identity));
        }
        if objects.is_empty() && stored.is_empty() && !parent.is_null() {
            return stored.clone();
        }
        Value::list(objects.into_iter().map(|(_, object)| object))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use serde_json::json;

    use super::super::sample::{ATTRIBUTES, Sample, any_config, conform, disk};
    use super::*;

    #[test]
    fn what_is_set_is_managed_what_is_dropped_is_reset_and_the_rest_is_kept() {
        let (a, b) = (disk("scsi0"), disk("scsi1"));
        // The last applied configuration, the next one, and a path in the plan with its value.
        let cases = [
            (json!({}), json!({"cores": 4}), "cores", json!(4)),
            (json!({}), json!({}), "cores", json!(2)),
            (json!({"cores": 4}), json!({}), "cores", json!(1)),
            (
                json!({"machine": "q35"}),
                json!({}),
                "machine",
                json!("q35"),
            ),
            (
                json!({}),
                json!({"startup": [{"order": 1}]}),
                "startup.0.up_delay",
                json!(9),
            ),
            (
                json!({"startup": [{"order": 1}]}),
                json!({}),
                "startup",
                json!([]),
            ),
            (
                json!({}),
                json!({"disk": [a]}),
                "disk.1.interface",
                json!("scsi9"),
            ),
            (
                json!({"disk": [a, b]}),
                json!({"disk": [b]}),
                "disk.1.interface",
                json!("scsi9"),
            ),
            (
                json!({"disk": [a, b]}),
                json!({"disk": [b, a]}),
                "disk.0.interface",
                json!("scsi0"),
            ),
        ];
        for (before, config, path, expected) in cases {
            let case = format!("{path} from {before} to {config}");
            let planned = Sample::after([conform(before)]).plan(&conform(config));
            assert_eq!(planned.at(path).to_json(), expected, "{case}");
        }
    }

    #[test]
    fn what_a_new_guest_omits_comes_from_its_origin_unless_it_is_not_inherited() {
        let (config, record) = (conform(json!({})), Sample::imported().record);
        for (origin, cores) in [
            (Origin::Defaults, Value::Int(1)),
            (Origin::Template, Value::Unknown),
            (Origin::Guest, Value::Int(2)),
        ] {
            let planned = merge(&ATTRIBUTES, &config, &Value::Null, &record, origin);
            assert_eq!(planned["cores"], cores);
            assert!(planned["on_boot"].is_true());
        }
    }

    #[test]
    fn one_unknown_slot_makes_the_whole_list_unknown() {
        let mut config = conform(json!({"disk": [disk("scsi0"), disk("scsi1")]}));
        *config.at_mut("disk.1.interface").unwrap() = Value::Unknown;
        assert!(Sample::imported().plan(&config)["disk"].is_unknown());
    }

    proptest! {
        #[test]
        fn merging_over_its_own_result_changes_nothing(history in vec(any_config(), 0..3), config in any_config()) {
            let mut sample = Sample::after(history);
            sample.state = sample.plan(&config);
            prop_assert_eq!(&sample.plan(&config), &sample.state);
        }

        #[test]
        fn a_configuration_that_was_just_applied_plans_nothing(history in vec(any_config(), 0..3), config in any_config()) {
            let mut sample = Sample::after(history);
            sample.apply(&config);
            prop_assert_eq!(&sample.plan(&config), &sample.state);
        }
    }
}
