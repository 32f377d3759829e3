//! The files made of named sections, as `PVE::SectionConfig` treats them. One [`Table`] describes a file, and
//! [`Table::mount`] serves its five calls.

mod handlers;
mod options;

pub use options::Kind;

use crate::{
    cluster::Cluster,
    error::Result,
    params::{Params, split_list},
    property::{self, Properties},
    router::{Call, Guard},
};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

pub type Sections = BTreeMap<String, Properties>;

pub struct Table {
    /// The collection, such as `/storage`.
    pub path: &'static str,
    /// The parameter that names a section.
    pub id: &'static str,
    pub kinds: &'static [Kind],
    /// The options that read back as numbers, separated by spaces.
    pub numbers: &'static str,
    pub guards: Guards,
    /// The cluster-wide lock that every write takes.
    pub lock: &'static str,
    pub update: Update,
    pub wording: Wording,
    pub read: fn(&Cluster, &Call) -> Sections,
    pub write: fn(&mut Cluster, &Call, Sections) -> Result<()>,
    pub hooks: Hooks,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    List,
    Read,
    Create,
    Update,
    Delete,
}

impl Verb {
    pub fn method(self) -> &'static str {
        match self {
            Self::List | Self::Read => "GET",
            Self::Create => "POST",
            Self::Update => "PUT",
            Self::Delete => "DELETE",
        }
    }
}

pub struct Guards {
    pub list: Guard,
    pub read: Guard,
    pub create: Guard,
    pub update: Guard,
    pub delete: Guard,
}

/// Each API module has its own copy of the update, and they differ. All of them take a digest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Update {
    /// Refuses to set and delete one option at once.
    Usual,
    /// Also checks the request as if it were a create, so it must repeat the required options.
    Whole,
    /// Sets, then deletes.
    DeleteLast,
}

/// `{}` stands for the section's name.
pub struct Wording {
    pub taken: &'static str,
    pub missing: &'static str,
    pub missing_on_update: &'static str,
    /// `None` if deleting what is not there succeeds.
    pub missing_on_delete: Option<&'static str>,
    /// These three go in front of every error under the lock, unless they are empty.
    pub create_failed: &'static str,
    pub update_failed: &'static str,
    pub delete_failed: &'static str,
}

/// In the order in which they run.
pub struct Hooks {
    /// May refuse any call before the lock, or rewrite its parameters.
    pub prepare: fn(&Cluster, &Call, Verb, &mut Params) -> Result<()>,
    /// Runs first under the lock.
    pub on_lock: fn(&Cluster, &Call) -> Result<()>,
    /// Turns the options that were sent into those that are stored. On a create, this is before the lock.
    pub decode: fn(&Kind, &mut Properties) -> Result<()>,
    /// Sees the whole section and its name, just before a create or an update writes it.
    pub on_save: fn(&Cluster, &Call, &str, &mut Properties) -> Result<()>,
    pub on_delete: fn(&mut Cluster, &Call, &str) -> Result<()>,
    /// What a read sees in place of the file, if anything.
    pub view: fn(&Cluster, &Call) -> Option<BTreeMap<String, Value>>,
    /// Completes a section in the reply to a read or a list.
    pub show: fn(&Cluster, &Call, &str, &mut Value),
    pub is_listed: fn(&Cluster, &Call, &str, &Value) -> bool,
    /// Lists in reverse, so that no test relies on an order that Proxmox takes from a hash.
    pub lists_backwards: bool,
    /// The reply to a create or an update.
    pub reply: fn(&Call, &str, &Kind) -> Value,
}

impl Hooks {
    pub const NONE: Self = Self {
        prepare: |_, _, _, _| Ok(()),
        on_lock: |_, _| Ok(()),
        decode: |_, _| Ok(()),
        on_save: |_, _, _, _| Ok(()),
        on_delete: |_, _, _| Ok(()),
        view: |_, _| None,
        show: |_, _, _, _| {},
        is_listed: |_, _, _, _| true,
        lists_backwards: false,
        reply: |_, _, _| Value::Null,
    };
}

/// The file as it reads back if Proxmox writes it without an encoding.
pub fn unencoded(mut all: Sections) -> Sections {
    property::reread_unencoded(all.values_mut().flat_map(Properties::values_mut));
    all
}

/// An option's value, or the empty string.
pub fn setting<'a>(section: &'a Properties, key: &str) -> &'a str {
    section.get(key).map_or("", String::as_str)
}

pub fn items<'a>(section: &'a Properties, key: &str) -> BTreeSet<&'a str> {
    split_list(setting(section, key)).into_iter().collect()
}

/// Proxmox holds these lists as hashes, so their order and their repetitions are lost.
pub fn sort_lists(section: &mut Properties, keys: &[&str]) {
    for key in keys {
        let sorted = Vec::from_iter(items(section, key)).join(",");
        if let Some(list) = section.get_mut(*key) {
            *list = sorted;
        }
    }
}
