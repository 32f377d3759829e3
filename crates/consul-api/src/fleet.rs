//! The layout of the keys, and what their values mean.
//!
//! ```text
//! hosts/<name>/vars/<key>      groups/<group>/vars/<key>
//! hosts/<name>/groups          groups/<group>/classes
//! hosts/<name>/classes         hosts/<name>/environment
//! ```
//!
//! A value is decoded only when asked for, so one host's bad value does not stop Puppet on the others.
//! Errors name the key and never quote the value.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow, bail};
use serde_json::Value as Json;

use super::kv::Entry;

pub type Variables = serde_json::Map<String, Json>;

/// Every host is in this group, as in Ansible.
pub const EVERYONE: &str = "all";

/// A host or a group.
#[derive(Default)]
pub struct Member {
    vars: BTreeMap<String, Entry>,
    groups: Option<Entry>,
    classes: Option<Entry>,
    environment: Option<Entry>,
}

#[derive(Default)]
pub struct Fleet {
    pub hosts: BTreeMap<String, Member>,
    pub groups: BTreeMap<String, Member>,
    /// Keys below `hosts/` or `groups/` that the layout has no place for.
    pub strays: Vec<String>,
}

impl Fleet {
    pub fn new(folder: &str, entries: Vec<Entry>) -> Self {
        let mut fleet = Self::default();
        for entry in entries {
            let key = entry.key.clone();
            let segments: Vec<&str> = key
                .strip_prefix(folder)
                .unwrap_or_default()
                .split('/')
                .collect();
            let (members, is_host, name, rest) = match segments.as_slice() {
                ["hosts" | "groups", ""] => continue,
                ["hosts", name, rest @ ..] => (&mut fleet.hosts, true, name, rest),
                ["groups", name, rest @ ..] => (&mut fleet.groups, false, name, rest),
                _ => continue,
            };
            if rest.is_empty() || name.is_empty() {
                fleet.strays.push(key);
                continue;
            }
            let member = members.entry(name.to_string()).or_default();
            match rest {
                [""] | ["vars", ""] => {}
                ["vars", variable] => drop(member.vars.insert(variable.to_string(), entry)),
                ["classes"] => member.classes = Some(entry),
                ["groups"] if is_host => member.groups = Some(entry),
                ["environment"] if is_host => member.environment = Some(entry),
                _ => fleet.strays.push(key),
            }
        }
        fleet
    }

    /// The host of this name in any letter case; an exact match settles a tie.
    pub fn host(&self, name: &str) -> Result<Option<&Member>> {
        if let Some(exact) = self.hosts.get(name) {
            return Ok(Some(exact));
        }
        let wanted = name.to_lowercase();
        let mut alike = self
            .hosts
            .iter()
            .filter(|(candidate, _)| candidate.to_lowercase() == wanted);
        match (alike.next(), alike.next()) {
            (Some((one, _)), Some((other, _))) => {
                bail!("{name:?} could be the host {one:?} or {other:?}; rename one")
            }
            (only, _) => Ok(only.map(|(_, host)| host)),
        }
    }

    /// The host's own variables over those of its groups.
    pub fn variables_of(&self, host: &Member) -> Result<Variables> {
        let mut merged = Variables::new();
        for layer in self.layers(host)? {
            merged.extend(layer.variables()?);
        }
        Ok(merged)
    }

    pub fn classes_of(&self, host: &Member) -> Result<BTreeSet<String>> {
        let mut classes = BTreeSet::new();
        for layer in self.layers(host)? {
            classes.extend(names(layer.classes.as_ref())?);
        }
        Ok(classes)
    }

    /// From weakest to strongest, in Ansible's order: `all`, the host's groups by name, the host.
    fn layers<'a>(&'a self, host: &'a Member) -> Result<Vec<&'a Member>> {
        let own = host.groups()?;
        let names = std::iter::once(EVERYONE).chain(own.iter().map(String::as_str));
        Ok(names
            .filter_map(|name| self.groups.get(name))
            .chain([host])
            .collect())
    }
}

impl Member {
    /// The groups that a host names, `all` aside.
    pub fn groups(&self) -> Result<BTreeSet<String>> {
        let mut groups = names(self.groups.as_ref())?;
        groups.remove(EVERYONE);
        Ok(groups)
    }

    pub fn environment(&self) -> Result<Option<&str>> {
        let name = self.environment.as_ref().map(trimmed).transpose()?;
        Ok(name.filter(|name| !name.is_empty()))
    }

    pub fn variables(&self) -> Result<Variables> {
        let mut variables = Variables::new();
        for (key, entry) in &self.vars {
            let (name, value) = match key.rsplit_once('.') {
                Some((name, suffix)) if suffix.eq_ignore_ascii_case("json") && !name.is_empty() => {
                    (name, json(entry)?)
                }
                _ => (key.as_str(), Json::from(text(entry)?)),
            };
            if variables.insert(name.to_owned(), value).is_some() {
                bail!(
                    "the variable {name:?} is set twice, once by the key {:?}; remove one",
                    entry.key
                );
            }
        }
        Ok(variables)
    }
}

fn text(entry: &Entry) -> Result<&str> {
    std::str::from_utf8(&entry.value)
        .map_err(|_| anyhow!("the value of the key {:?} is not UTF-8 text", entry.key))
}

fn trimmed(entry: &Entry) -> Result<&str> {
    Ok(text(entry)?.trim_start_matches('\u{feff}').trim())
}

fn json(entry: &Entry) -> Result<Json> {
    serde_json::from_str(trimmed(entry)?)
        .with_context(|| format!("the value of the key {:?} is not JSON", entry.key))
}

/// A JSON array of strings, or names between commas or on lines of their own.
fn names(entry: Option<&Entry>) -> Result<BTreeSet<String>> {
    let Some(entry) = entry else {
        return Ok(BTreeSet::new());
    };
    let not_a_list = || {
        anyhow!(
            "the value of the key {:?} must be a JSON array of names, or names between commas",
            entry.key
        )
    };
    let text = trimmed(entry)?;
    let listed: Vec<String> = if text.starts_with('[') {
        serde_json::from_value(json(entry)?).map_err(|_| not_a_list())?
    } else {
        text.split([',', '\n', '\r']).map(str::to_owned).collect()
    };
    let names: BTreeSet<String> = listed
        .iter()
        .map(|name| name.trim().to_owned())
        .filter(|name| !name.is_empty())
        .collect();
    // Some other notation, which would otherwise pass for one odd name.
    let is_odd = |name: &String| {
        name.contains(|c: char| c.is_whitespace() || c.is_control() || "\"'{}[];".contains(c))
    };
    if names.iter().any(is_odd) {
        Err(not_a_list())
    } else {
        Ok(names)
    }
}

impl Fleet {
    /// From keys below the folder `inventory/`, and their values.
    pub fn of(pairs: &[(&str, &str)]) -> Self {
        let entry = |(key, value): &(&str, &str)| Entry {
            key: format!("inventory/{key}"),
            value: value.as_bytes().to_vec(),
            ..Entry::default()
        };
        Self::new("inventory/", pairs.iter().map(entry).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use serde_json::json;

    fn groups(value: &str) -> Result<Vec<String>> {
        Ok(Fleet::of(&[("hosts/a/groups", value)]).hosts["a"]
            .groups()?
            .into_iter()
            .collect())
    }

    #[test]
    fn a_list_is_read_however_it_was_saved() {
        for value in [
            "db,web",
            " web , db,\n",
            "\u{feff}[\"web\",\r\n \"db\"]\r\n",
            "web\r\ndb\r\n",
            "web,all,db,web",
        ] {
            assert_eq!(groups(value).unwrap(), ["db", "web"], "{value:?}");
        }
        assert!(groups("").unwrap().is_empty());
    }

    #[test]
    fn another_notation_is_refused_by_key() {
        for value in [
            "web db",
            "web;db",
            "['web']",
            "[1]",
            "\"web\"",
            "{\"web\":{}}",
            "- web\n- db",
        ] {
            assert!(
                groups(value)
                    .unwrap_err()
                    .to_string()
                    .contains("inventory/hosts/a/groups"),
                "{value:?}"
            );
        }
    }

    #[test]
    fn the_host_wins_over_its_groups_and_those_over_all() {
        let fleet = Fleet::of(&[
            ("groups/all/vars/w", "all"),
            ("groups/all/vars/x", "all"),
            ("groups/all/classes", "base"),
            ("groups/a/vars/x", "a"),
            ("groups/a/vars/y", "a"),
            ("groups/b/vars/y", "b"),
            ("groups/b/vars/z", "b"),
            ("groups/other/vars/z", "other"),
            ("hosts/h/groups", "b,a"),
            ("hosts/h/classes", "role::web,base"),
            ("hosts/h/vars/z.json", "[1]"),
            ("hosts/h/vars/port", " 80\n"),
        ]);
        let host = &fleet.hosts["h"];
        let expected = json!({ "w": "all", "x": "a", "y": "b", "z": [1], "port": " 80\n" });
        assert_eq!(Json::from(fleet.variables_of(host).unwrap()), expected);
        assert_eq!(
            Vec::from_iter(fleet.classes_of(host).unwrap()),
            ["base", "role::web"]
        );
    }

    #[test]
    fn a_bad_variable_is_named_and_not_quoted_and_spares_other_hosts() {
        let fleet = Fleet::of(&[
            ("hosts/bad/vars/x.json", "secret"),
            ("hosts/twice/vars/x", "1"),
            ("hosts/twice/vars/x.json", "1"),
            ("hosts/good/vars/x", "1"),
        ]);
        let error = format!("{:#}", fleet.hosts["bad"].variables().unwrap_err());
        assert!(error.contains("hosts/bad/vars/x.json") && !error.contains("secret"));
        assert!(
            fleet.hosts["twice"]
                .variables()
                .unwrap_err()
                .to_string()
                .contains("set twice")
        );
        assert!(fleet.variables_of(&fleet.hosts["good"]).is_ok());
    }

    #[test]
    fn folder_keys_declare_a_host_and_misplaced_keys_are_listed() {
        let fleet = Fleet::of(&[
            ("", ""),
            ("hosts/", ""),
            ("hosts/a/", ""),
            ("hosts/a/group", "x"),
            ("hosts/b", ""),
            ("notes", ""),
        ]);
        assert_eq!(Vec::from_iter(fleet.hosts.keys()), ["a"]);
        assert_eq!(
            fleet.strays,
            ["inventory/hosts/a/group", "inventory/hosts/b"]
        );
    }

    #[test]
    fn names_that_differ_only_in_case_are_not_guessed_between() {
        let fleet = Fleet::of(&[("hosts/Web/", ""), ("hosts/WEB/", ""), ("hosts/É/", "")]);
        assert!(fleet.host("web").is_err());
        assert!(fleet.host("Web").unwrap().is_some() && fleet.host("é").unwrap().is_some());
    }

    proptest! {
        #[test]
        fn both_notations_give_the_same_list(list in prop::collection::btree_set("[b-zé_:.-]{1,6}", 0..5)) {
            let list = Vec::from_iter(list);
            prop_assert_eq!(&groups(&list.join(" , ")).unwrap(), &list);
            prop_assert_eq!(&groups(&json!(list).to_string()).unwrap(), &list);
        }
    }
}
