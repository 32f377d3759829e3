//! An object's configuration as Proxmox takes and gives it: names and text.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::reply::flatten;
use super::{Request, Result};
use crate::ids::{PropertyString, Unwritable};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Options(BTreeMap<String, String>);

impl Options {
    /// Of a guest.
    pub fn is_template(&self) -> bool {
        self.get("template") == Some("1")
    }

    pub fn from_reply(reply: &Json) -> Self {
        let fields = reply
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null());
        fields
            .map(|(key, value)| (key.clone(), flatten(value)))
            .collect()
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// Empty text removes the option.
    pub fn set(&mut self, key: &str, value: impl ToString) {
        match value.to_string() {
            text if text.is_empty() => self.0.remove(key),
            text => self.0.insert(key.to_owned(), text),
        };
    }

    pub fn remove(&mut self, key: &str) -> Option<String> {
        self.0.remove(key)
    }

    pub fn properties(&self, key: &str) -> PropertyString {
        PropertyString::parse(self.get(key).unwrap_or_default())
    }

    pub fn edit(
        &mut self,
        key: &str,
        edit: impl FnOnce(&mut PropertyString) -> Result<(), Unwritable>,
    ) -> Result<()> {
        let mut properties = self.properties(key);
        edit(&mut properties)?;
        self.set(key, properties);
        Ok(())
    }

    /// The options that are new or different in `wanted`, and the names that it lacks.
    pub fn changes_to(&self, wanted: &Options) -> (Options, Vec<String>) {
        let set = wanted
            .iter()
            .filter(|(key, value)| self.get(key) != Some(value));
        let deleted = self.0.keys().filter(|key| !wanted.0.contains_key(*key));
        (set.collect(), deleted.cloned().collect())
    }

    /// `request` with the parameters that turn these options into `wanted`; `None` if there are none.
    pub fn update(&self, wanted: &Options, request: Request) -> Option<Request> {
        let (set, deleted) = self.changes_to(wanted);

        (self != wanted).then(|| request.params(set.iter()).deleting(&deleted))
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Options {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(options: I) -> Self {
        Self(
            options
                .into_iter()
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
        )
    }
}
