//! What `pending=1` and `running=1` show in place of the staged file.

use crate::{
    property::Properties,
    router::Call,
    section::{Sections, Table},
};
use serde_json::Value;
use std::collections::BTreeMap;

pub fn view(
    table: &Table,
    call: &Call,
    running: &Sections,
    staged: &Sections,
) -> Option<BTreeMap<String, Value>> {
    if call.flag("pending") {
        let entry = |id: &String| (id.clone(), compare(table, running.get(id), staged.get(id)));
        return Some(running.keys().chain(staged.keys()).map(entry).collect());
    }
    let typed = running
        .iter()
        .map(|(id, section)| (id.clone(), table.to_json(section)));
    call.flag("running").then(|| typed.collect())
}

/// The running options, and if the staged ones differ, a `state` and the differences under `pending`.
fn compare(table: &Table, running: Option<&Properties>, staged: Option<&Properties>) -> Value {
    let none = Properties::new();
    let (old, new) = (running.unwrap_or(&none), staged.unwrap_or(&none));
    let mut entry = table.to_json(old);
    entry["state"] = match (running, staged) {
        _ if running == staged => return entry,
        (None, _) => "new",
        (_, None) => "deleted",
        _ => "changed",
    }
    .into();
    let mut changes = new.clone();
    if let Some(kind) = changes.remove("type") {
        entry["type"] = kind.into();
    }
    changes.retain(|key, value| old.get(key) != Some(value));
    let dropped = old
        .keys()
        .filter(|key| staged.is_some() && !new.contains_key(*key));
    changes.extend(dropped.map(|key| (key.clone(), "deleted".to_owned())));
    entry["pending"] = table.to_json(&changes);
    entry
}
