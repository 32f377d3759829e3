//! Identity, lists, actions, upgrades and moves through the real CLIs, with the provider of notes.

use std::path::Path;

use acceptance_tests::{Cli, Provider, Scenario, on_both_clis};
use serde_json::{Value, json};

fn with_notes(tf: Scenario) -> Scenario {
    tf.use_peer(
        Provider::Proxmox,
        Path::new(env!("CARGO_BIN_EXE_notes-provider")),
    );
    for (name, text) in [("b", "one\ntwo"), ("a", "x"), ("ab", "one\n\nthree")] {
        tf.write(&format!("notes/{name}"), text);
    }
    tf
}

fn note(name: &str) -> String {
    format!(
        "resource \"proxmox_note\" \"{name}\" {{\nname = \"{name}\"\ntext = file(\"notes/{name}\")\n}}\n"
    )
}

#[test]
fn a_list_is_sorted_says_when_it_is_cut_and_generates_imports_by_identity() {
    let tf = with_notes(Scenario::on(Cli::Terraform));
    tf.config("provider \"proxmox\" {}");
    let query = |body: &str, more: &[&str]| {
        let list = format!("list \"proxmox_note\" \"all\" {{\nprovider = proxmox\n{body}\n}}");
        tf.write("notes.tfquery.hcl", list);
        tf.run(&[&["query", "-json"], more].concat())
    };
    let names = |run: &acceptance_tests::Run| -> Value {
        let found = run.messages("list_resource_found");
        found
            .iter()
            .map(|it| it["list_resource_found"]["identity"]["name"].clone())
            .collect()
    };
    let cut = query("limit = 2", &[]).succeeds();
    assert_eq!(names(&cut), json!(["a", "ab"]));
    cut.warnings().only().says("There are 3");

    let filtered = query(
        "config { prefix = \"a\" }",
        &["-generate-config-out=found.tf"],
    );
    assert_eq!(names(&filtered.succeeds()), json!(["a", "ab"]));
    tf.apply();
    assert_eq!(tf.resource("proxmox_note.all_1")["text"], "one\n\nthree");
    assert_eq!(
        tf.state()["resources"][0]["instances"][0]["identity"],
        json!({"name": "a"})
    );

    std::fs::remove_dir_all(tf.dir().join("notes")).unwrap();
    query("", &[]).fails().errors().saying("Could not list");
}

#[test]
fn an_action_is_checked_at_plan_reports_progress_and_can_fail() {
    let tf = with_notes(Scenario::on(Cli::Terraform));
    let invoke = |name: &str| {
        tf.config(format!(
            "action \"proxmox_recite\" \"it\" {{\nconfig {{ name = \"{name}\" }}\n}}"
        ));
        tf.run(&[
            "apply",
            "-auto-approve",
            "-json",
            "-invoke=action.proxmox_recite.it",
        ])
    };
    let progress = invoke("b").succeeds().messages("action_progress");
    let lines: Value = progress
        .iter()
        .map(|it| it["hook"]["message"].clone())
        .collect();
    assert_eq!(lines, json!(["one", "two"]));
    invoke("ab").fails().errors().saying("a line is empty");
    invoke("c").fails().errors().saying("there is no such note");
}

#[test]
fn an_old_state_is_upgraded_and_one_of_another_type_is_taken_over() {
    on_both_clis(|tf| {
        let tf = with_notes(tf);
        let stored = |kind: &str, name: &str, attributes: Value| {
            let provider = format!("provider[{:?}]", Provider::Proxmox.peer_address());
            json!({"mode": "managed", "type": kind, "name": name, "provider": provider,
                   "instances": [{"schema_version": 0, "attributes": attributes}]})
        };
        let resources = [
            stored("proxmox_note", "a", json!({"title": "a"})),
            stored("proxmox_memo", "b", json!({"label": "b"})),
        ];
        tf.set_state(
            &json!({"version": 4, "serial": 1, "lineage": "notes", "resources": resources}),
        );
        tf.config(
            note("a") + &note("b") + "moved {\nfrom = proxmox_memo.b\nto = proxmox_note.b\n}",
        );
        let applied = tf.run(&["apply", "-auto-approve", "-json"]).succeeds();
        assert_eq!(applied.messages("apply_start"), [Value::Null; 0]);
        assert_eq!(tf.resource("proxmox_note.a")["text"], "x");
        assert_eq!(tf.resource("proxmox_note.b")["text"], "one\ntwo");
    });
}
