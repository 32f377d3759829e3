//! What the files made of named sections have in common: mappings, and HA resources, groups and rules.

use crate::{
    error::{Result, die},
    property::{self, Properties},
    router::Call,
};
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub type Sections = BTreeMap<String, Properties>;

/// A section with the call's `delete` list and its options applied. `id_key` is the parameter that names it.
pub fn edited(
    mut section: Properties,
    call: &Call,
    id_key: &str,
    optional: &[&str],
    required: &[&str],
) -> Result<Properties> {
    let sent = call.except(&[id_key, "type", "delete", "digest"]);
    for key in call.list("delete") {
        if required.contains(&key) {
            return die(format!("unable to delete required option '{key}'"));
        }
        if !optional.contains(&key) {
            return die(format!("no such option '{key}'"));
        }
        if sent.contains_key(key) {
            return die(format!(
                "cannot set and delete property '{key}' at the same time!"
            ));
        }
        section.remove(key);
    }
    if let Some(key) = sent
        .keys()
        .find(|key| !optional.contains(&key.as_str()) && !required.contains(&key.as_str()))
    {
        return die(format!("unexpected property '{key}'"));
    }
    section.extend(sent);
    section.retain(|_, value| !value.is_empty());
    match required.iter().find(|key| !section.contains_key(**key)) {
        Some(key) => die(format!("missing value for required option '{key}'")),
        None => Ok(section),
    }
}

/// A section as the API shows it, with its name and the digest of the whole file.
pub fn describe(all: &Sections, id_key: &str, id: &str, numbers: &[&str]) -> Option<Value> {
    let mut reply = property::to_json(all.get(id)?, numbers);
    (reply[id_key], reply["digest"]) = (json!(id), json!(property::digest(all)));
    Some(reply)
}

pub fn check_digest(all: &Sections, call: &Call) -> Result<()> {
    property::check_digest(call.get("digest"), &property::digest(all))
}

/// Writes the file with this section in it.
pub fn save(all: &mut Sections, id: &str, mut section: Properties) -> Result<()> {
    if let Some((key, _)) = section.iter().find(|(_, text)| text.contains(['\n', '\r'])) {
        return die(format!("property '{key}' contains a line feed"));
    }
    section.retain(|key, text| key != "comment" || text != "0");
    for text in section.values_mut() {
        *text = text.trim_ascii().to_owned();
    }
    all.insert(id.to_owned(), section);
    property::reread_unencoded(all.values_mut().flat_map(Properties::values_mut));
    Ok(())
}
