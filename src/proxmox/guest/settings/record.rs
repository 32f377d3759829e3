//! What the provider remembers about a guest beside its state.
//!
//! Stored under `guest` in the private state. Every field has a default, so fields may be added.

use std::collections::{BTreeMap, BTreeSet};

use pve::api::Options;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tfplugin::{Attr, Plan, Private, Value, join_path};

use super::declare::Setting;
use super::slots;

const KEY: &str = "guest";

/// Paths here name a block's objects by identity, as in `disk.scsi0.size`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// The attributes and blocks that the last applied configuration set.
    pub declared: BTreeSet<String>,
    /// The last applied value of each tracked attribute.
    baseline: BTreeMap<String, serde_json::Value>,
    /// Attributes whose stored value stands although the guest's differs: bpg never read them.
    pub unread: BTreeSet<String>,
    /// A digest of each top-level attribute of the last applied configuration.
    applied: BTreeMap<String, String>,
    /// The options at the last look, so that a plan needs no request of its own.
    pub options: Options,
    pub running: bool,
    /// The nodes that the guest has been found on since it was last placed.
    pub nodes: BTreeSet<String>,
    /// An apply failed after writing changes that need a restart.
    pub restart_owed: bool,
    /// It was imported, and no configuration has been applied to it since.
    pub imported: bool,
}

/// Calls `visit` with the path, declaration and value of each scalar, and of each block's objects.
fn walk(
    attributes: &[Attr],
    object: &Value,
    parent: &str,
    visit: &mut impl FnMut(&str, &Attr, &Value),
) {
    for attribute in attributes {
        let (path, value) = (join_path(parent, attribute.name), &object[attribute.name]);
        if attribute.fields.is_empty() {
            visit(&path, attribute, value);
            continue;
        }
        for (index, item) in value.items().iter().enumerate() {
            let path = join_path(&path, slots::identity(attribute, index, item));
            visit(&path, attribute, item);
            walk(&attribute.fields, item, &path, visit);
        }
    }
}

/// `None` for an attribute that is left out.
fn digest(attribute: &Attr, config: &Value) -> Option<String> {
    let mut text = String::new();
    walk(
        std::slice::from_ref(attribute),
        config,
        "",
        &mut |path, attribute, value| {
            if !attribute.fields.is_empty() {
                text += path;
            } else if !attribute.sensitive && !value.is_null() {
                text += &format!("{path}={value}\0");
            }
        },
    );
    (!text.is_empty()).then(|| hex::encode(Sha256::digest(text)).chars().take(8).collect())
}

impl Record {
    pub fn load(private: &Private) -> Option<Self> {
        private.get(KEY)
    }

    pub fn store(&self, private: &mut Private) {
        private.set(KEY, self);
    }

    /// For a state that was just imported: nothing in it is declared.
    pub fn of_import(attributes: &[Attr], state: &Value) -> Self {
        let mut record = Self {
            imported: true,
            ..Self::default()
        };
        record.note_baseline(attributes, state);
        record
    }

    /// For a state that bpg wrote. It resets whatever the configuration leaves out, so a value
    /// other than the default must have been declared, unless it is computed.
    pub fn of_peer(attributes: &[Attr], state: &Value) -> Self {
        let mut record = Self::default();
        walk(attributes, state, "", &mut |path, attribute, value| {
            let is_object = !attribute.fields.is_empty();
            if is_object || !(attribute.computed || attribute.same(value, &Value::Null, true)) {
                record.declared.insert(path.to_owned());
            }
        });
        record.declared.insert("started".into());
        // bpg stores the pool that it finds, whoever put the guest there.
        record.declared.remove("pool_id");
        record.note_baseline(attributes, state);
        record
    }

    fn note_baseline(&mut self, attributes: &[Attr], object: &Value) {
        walk(attributes, object, "", &mut |path, attribute, value| {
            if Setting::of(attribute).tracked
                && value.is_known()
                && !value.is_null()
                && value.as_str() != Some("")
            {
                self.baseline.insert(path.to_owned(), value.to_json());
            }
        });
    }

    /// Call before the first write, so that what a failed apply made counts as declared too.
    pub fn declare(&mut self, attributes: &[Attr], config: &Value) {
        walk(attributes, config, "", &mut |path, attribute, value| {
            let blank_is_omitted =
                attribute.computed || Setting::of(attribute).sticky == Some(true);
            if !(value.is_null() || blank_is_omitted && value.as_str() == Some("")) {
                self.declared.insert(path.to_owned());
            }
        });
    }

    /// Call when an apply has succeeded.
    pub fn applied(&mut self, attributes: &[Attr], config: &Value, state: &Value) {
        // Once managed, power stays managed: omitting `started` means true.
        self.declared.retain(|path| path == "started");
        self.declare(attributes, config);
        self.baseline.clear();
        self.note_baseline(attributes, state);
        self.note_baseline(attributes, config);
        self.applied = attributes
            .iter()
            .filter_map(|a| Some((a.name.to_owned(), digest(a, config)?)))
            .collect();
        (self.restart_owed, self.imported) = (false, false);
    }

    /// Puts back the `stored` values that stand although the guest's differ.
    pub fn keep_unread(&self, state: &mut Value, stored: &Value) {
        for path in &self.unread {
            if let Some(value) = state.at_mut(path) {
                *value = stored.at(path).clone();
            }
        }
    }

    pub fn baseline(&self, path: &str) -> Value {
        self.baseline.get(path).map(Value::from).unwrap_or_default()
    }

    /// Whether this provider has yet to apply a configuration to it, as after an import or bpg.
    pub fn is_untried(&self) -> bool {
        self.applied.is_empty()
    }

    /// Whether a top-level attribute is configured otherwise than at the last apply.
    pub fn is_edited(&self, attributes: &[Attr], name: &str, config: &Value) -> bool {
        let attribute = attributes.iter().find(|attribute| attribute.name == name);
        self.applied.get(name) != attribute.and_then(|it| digest(it, config)).as_ref()
    }

    /// Whether all that the plan changes is configured as at the last apply, and so is drift.
    pub fn only_undoes_drift(&self, attributes: &[Attr], plan: &Plan) -> bool {
        let mut changed = attributes
            .iter()
            .filter(|a| plan.planned[a.name] != plan.prior[a.name]);
        !self.is_untried()
            && changed.all(|a| self.applied.get(a.name) == digest(a, &plan.config).as_ref())
    }
}
