//! Each type that a peer also has keeps the peer's shape, so that its configurations and state fit.
//!
//! `BPG_SCHEMA` and `CONSUL_SCHEMA` name files that hold the peers' `providers schema -json`.

use std::collections::{BTreeMap, BTreeSet};

use acceptance_tests::{Cli, Scenario, announce, programs};
use serde_json::{Value, json};

const KINDS: [(&str, &str); 3] = [
    ("resource_schemas", ""),
    ("data_source_schemas", "data."),
    ("ephemeral_resource_schemas", "ephemeral."),
];

/// The shape of every attribute and block, by path.
type Shapes = BTreeMap<String, Value>;

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn collect_shapes(parent: &str, body: &Value, shapes: &mut Shapes) {
    for (name, attribute) in entries(&body["attributes"]) {
        let path = format!("{parent}.{name}");
        // A peer's schema may have been printed without `write_only`, which the name then tells.
        let flags = ["required", "optional", "computed", "sensitive"];
        let is_write_only = attribute["write_only"] == true || name.ends_with("_wo");
        let flags: Vec<_> = flags
            .into_iter()
            .filter(|flag| attribute[flag] == true)
            .chain(is_write_only.then_some("write_only"))
            .collect();
        let nested = &attribute["nested_type"];
        collect_shapes(&path, nested, shapes);
        shapes.insert(
            path,
            json!({ "type": attribute["type"], "nesting": nested["nesting_mode"], "flags": flags }),
        );
    }
    for (name, block) in entries(&body["block_types"]) {
        let path = format!("{parent}.{name}");
        collect_shapes(&path, &block["block"], shapes);
        shapes.insert(path, json!({ "block": block["nesting_mode"], "min": block["min_items"], "max": block["max_items"] }));
    }
}

fn differences(name: &str, ours: &Value, theirs: &Value) -> Vec<String> {
    let [our_shapes, their_shapes] = [ours, theirs].map(|schema| {
        let mut shapes = Shapes::new();
        collect_shapes(name, &schema["block"], &mut shapes);
        shapes
    });
    let mut found = Vec::new();
    if ours["version"].as_u64() < theirs["version"].as_u64() {
        found.push(format!(
            "{name}: version {} cannot open the peer's state of version {}",
            ours["version"], theirs["version"]
        ));
    }
    for (path, theirs) in &their_shapes {
        match our_shapes.get(path) {
            None => found.push(format!("{path}: missing")),
            // Optional here, since an import cannot know it.
            Some(_) if path.ends_with("container.operating_system.template_file_id") => {}
            // Optional here, since `password_wo` can take its place.
            Some(_)
                if path.ends_with("storage_cifs.password")
                    || path.ends_with("storage_pbs.password") => {}
            // Optional here, since `private_key_wo` can take its place.
            Some(_) if path.ends_with("certificate.private_key") => {}
            // Later releases take as many as here.
            Some(_) if path.ends_with("_vm.initialization.ip_config") => {}
            // Also computed here, so that leaving them out takes what the account has.
            Some(_)
                if path.ends_with("acme_account.directory")
                    || path.ends_with("acme_account.tos") => {}
            Some(ours) if ours != theirs => {
                found.push(format!("{path}: {ours}, but the peer has {theirs}"))
            }
            Some(_) => {}
        }
    }
    let added = our_shapes
        .iter()
        .filter(|(path, _)| !their_shapes.contains_key(*path));
    for (path, ours) in added {
        let parent = path.rsplit_once('.').map_or("", |(parent, _)| parent);
        let is_required = ours["flags"][0] == "required" || ours["min"].as_u64() > Some(0);
        if is_required && (parent == name || their_shapes.contains_key(parent)) {
            found.push(format!(
                "{path}: required, but the peer's configurations do not have it"
            ));
        }
    }
    found
}

fn the_only_provider(document: &Value) -> &Value {
    entries(&document["provider_schemas"])
        .next()
        .expect("the document has a provider")
        .1
}

fn compare(provider: &str, variable: &str) {
    let Some(file) = std::env::var_os(variable) else {
        return announce(&format!("{variable} does not name the peer's schema"));
    };
    let theirs: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    // The peers' files come from Terraform, and the CLIs differ in what they print.
    let tf = Scenario::on(Cli::Terraform);
    let ours = tf
        .config(format!("provider {provider:?} {{}}"))
        .run(&["providers", "schema", "-json"])
        .succeeds()
        .json();
    let (ours, theirs) = (the_only_provider(&ours), the_only_provider(&theirs));

    let mut found = differences("provider", &ours["provider"], &theirs["provider"]);
    let mut compared = 0;
    for (kind, prefix) in KINDS {
        let lacking = entries(&theirs[kind]).filter(|(name, _)| ours[kind].get(name).is_none());
        found.extend(lacking.map(|(name, _)| format!("{prefix}{name}: missing")));
        for (name, schema) in
            entries(&ours[kind]).filter(|(name, _)| theirs[kind].get(name).is_some())
        {
            found.extend(differences(
                &format!("{prefix}{name}"),
                schema,
                &theirs[kind][name],
            ));
            compared += 1;
        }
    }
    assert!(compared > 0, "no type is shared with the peer");
    assert!(found.is_empty(), "{}", found.join("\n"));

    let listed = programs::repository().join("examples/additions.txt");
    let listed = std::fs::read_to_string(listed).unwrap();
    let listed = listed
        .lines()
        .filter(|it| it.contains(provider))
        .map(str::to_owned);
    assert_eq!(
        BTreeSet::from_iter(listed),
        additions(provider, ours, theirs)
    );
}

/// The outermost types and attributes that the peer lacks, as the reference marks them.
fn additions(provider: &str, ours: &Value, theirs: &Value) -> BTreeSet<String> {
    let [ours, theirs] = [ours, theirs].map(|all| {
        let mut shapes = Shapes::new();
        collect_shapes(
            &format!("provider.{provider}"),
            &all["provider"]["block"],
            &mut shapes,
        );
        for (kind, prefix) in KINDS.into_iter().chain([("action_schemas", "action.")]) {
            for (name, schema) in entries(&all[kind]) {
                collect_shapes(&format!("{prefix}{name}"), &schema["block"], &mut shapes);
                shapes.insert(format!("{prefix}{name}"), Value::Null);
            }
        }
        shapes
    });
    let is_new = |path: &str| ours.contains_key(path) && !theirs.contains_key(path);
    let is_outermost = |path: &str| !path.rsplit_once('.').is_some_and(|it| is_new(it.0));
    ours.keys()
        .filter(|it| is_new(it) && is_outermost(it))
        .cloned()
        .collect()
}

#[test]
fn proxmox_types_have_bpgs_shapes() {
    compare("proxmox", "BPG_SCHEMA");
}

#[test]
fn consul_types_have_hashicorps_shapes() {
    compare("consul", "CONSUL_SCHEMA");
}

#[test]
fn an_optional_addition_is_no_difference_and_all_else_is() {
    let schema = |attributes| json!({ "version": 0, "block": { "attributes": attributes } });
    let (optional, required) = (
        json!({ "type": "string", "optional": true }),
        json!({ "type": "string", "required": true }),
    );
    let theirs = schema(json!({ "a": optional }));
    assert!(
        differences(
            "t",
            &schema(json!({ "a": optional, "b": optional })),
            &theirs
        )
        .is_empty()
    );
    for ours in [
        json!({}),
        json!({ "a": required }),
        json!({ "a": optional, "b": required }),
    ] {
        assert_eq!(differences("t", &schema(ours), &theirs).len(), 1);
    }
}
