//! A configuration, with the state that the release stored for it and what its server then held.

use std::collections::BTreeSet;

use acceptance_tests::Scenario;
use serde_json::Value;

use crate::{fixture, items, read, snapshot};

const RELEASE: &str = "7508534";
const TYPES: &str = "resource-types.txt";

fn of_release(name: &str) -> String {
    format!("{RELEASE}/{name}")
}

pub fn configuration(name: &str) -> String {
    read(&of_release(&format!("{name}.tf")))
}

pub fn load(name: &str) -> Value {
    serde_json::from_str(&read(&of_release(&format!("{name}.json")))).unwrap()
}

pub fn save(name: &str, recording: &Value) {
    write(&format!("{name}.json"), &format!("{recording:#}\n"));
}

fn write(name: &str, text: &str) {
    assert!(
        std::env::var_os("PROVIDER_BINARY").is_some(),
        "only release {RELEASE} may record: name its executable in PROVIDER_BINARY"
    );
    std::fs::write(fixture(&of_release(name)), text).unwrap();
}

/// With one text put for another, wherever it is.
pub fn replace(value: &Value, from: &str, to: &str) -> Value {
    serde_json::from_str(&value.to_string().replace(from, to)).unwrap()
}

/// Plans twice, since a refresh can repair a state that was misread, and can also spoil one.
#[track_caller]
pub fn assert_plans_nothing(tf: &Scenario, state: &Value) {
    tf.set_state(state);
    for refresh in ["-refresh=false", "-refresh=true"] {
        tf.run(&["plan", "-no-color", "-detailed-exitcode", refresh])
            .succeeds();
    }
}

#[test]
fn the_states_hold_every_resource_type_of_the_release_under_each_of_its_names() {
    let recordings = ["pve9", "pve8", "consul"].map(load);
    let held: BTreeSet<_> = recordings
        .iter()
        .flat_map(|recording| items(&recording["state"]["resources"]))
        .filter(|resource| resource["mode"] == "managed" && resource["instances"][0].is_object())
        .filter_map(|resource| resource["type"].as_str())
        .collect();
    assert_eq!(held, read(&of_release(TYPES)).lines().collect());
}

#[test]
#[ignore = "needs the release's executable in PROVIDER_BINARY"]
fn record_the_resource_types() {
    let shapes = snapshot::current();
    let names = shapes
        .keys()
        .filter_map(|path| path.strip_prefix("resource."))
        .filter(|name| !name.contains('.'));
    write(TYPES, &(names.collect::<Vec<_>>().join("\n") + "\n"));
}
