//! `switch`, with the real hashicorp/consul as the original.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use acceptance_tests::{Consul, Run, Scenario, on_both_clis};

use crate::{LOCK_FILE, mirror_of_the_peer, types_under};

const KEY: &str = r#"
    terraform {
      required_providers {
        consul = { source = "hashicorp/consul", version = "~> 2.20.0" }
      }
    }
    resource "consul_keys" "it" {
      key {
        path  = "a"
        value = "b"
      }
    }
"#;

/// A project that has been applied under the original.
fn project(tf: Scenario, consul: &Consul) -> Scenario {
    let tf = tf.without_overrides().with_consul(consul);
    mirror_of_the_peer(&tf);
    tf.use_mirror(&tf.home().join("peer"));
    tf.config(KEY).init();
    tf.run(&["apply", "-auto-approve"]).succeeds();
    tf
}

fn switch(tf: &Scenario, more: &[&str]) -> Run {
    let cli = tf.cli().path();
    tf.tool(&[&["switch", "--cli", cli.to_str().unwrap()], more].concat())
}

fn runs_ours(tf: &Scenario) -> bool {
    types_under(tf, "hashicorp/consul").contains(&"consul_secret_key".to_owned())
}

/// Each path, with a file's size.
fn tree(folder: &Path) -> BTreeSet<(PathBuf, u64)> {
    let entries = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    let with_children = |path: PathBuf| match path.is_dir() {
        true => tree(&path).into_iter().chain([(path, 0)]).collect(),
        false => vec![(path.clone(), path.metadata().unwrap().len())],
    };
    entries.flat_map(with_children).collect()
}

#[test]
fn a_project_switches_there_and_back_and_its_state_is_never_written() {
    on_both_clis(|tf| {
        let consul = Consul::start();
        let tf = project(tf, &consul);
        let (files, state, lock) = (
            tree(&tf.dir()),
            tf.read("terraform.tfstate"),
            tf.read(LOCK_FILE),
        );
        assert!(
            switch(&tf, &["--check"])
                .succeeds()
                .stdout
                .contains("can switch from hashicorp/consul")
        );
        assert_eq!(tree(&tf.dir()), files);

        switch(&tf, &[]).succeeds();
        assert!(runs_ours(&tf));
        tf.assert_settled();
        tf.write("more.tf", "resource \"consul_secret_key\" \"it\" {}");
        let refusal = switch(&tf, &["--back"]).fails();
        assert!(
            refusal.stderr.contains("more.tf:1") && runs_ours(&tf),
            "{refusal}"
        );

        fs::remove_file(tf.dir().join("more.tf")).unwrap();
        assert!(
            switch(&tf, &["--back"])
                .succeeds()
                .stdout
                .contains("would change nothing")
        );
        assert!(!runs_ours(&tf) && !tf.dir().join("terraform.d").exists());
        assert_eq!(
            (tf.read("terraform.tfstate"), tf.read(LOCK_FILE).trim()),
            (state, lock.trim())
        );
    });
}

#[test]
fn the_way_back_fetches_an_original_that_was_not_kept() {
    let consul = Consul::start();
    let tf = project(Scenario::new(), &consul);
    switch(&tf, &[]).succeeds();
    switch(&tf, &[]).succeeds();
    fs::remove_dir_all(tf.dir().join(".terraform/before-switch")).unwrap();
    switch(&tf, &["--back"]).succeeds();
    assert!(!runs_ours(&tf));
}

#[test]
fn what_cannot_switch_is_named_and_a_failure_leaves_the_folder_as_it_was() {
    let consul = Consul::start();
    let tf = project(Scenario::new(), &consul);
    tf.write("more.tf", "resource \"consul_autopilot_config\" \"it\" {\nupgrade_version_tag = \"\"\nredundancy_zone_tag = \"\"\n}");
    tf.run(&["apply", "-auto-approve"]).succeeds();
    let refusal = switch(&tf, &[]).fails();
    for words in [
        "more.tf:1",
        "state of workspace default, consul_autopilot_config.it",
    ] {
        assert!(refusal.stderr.contains(words), "{refusal}");
    }
    fs::remove_file(tf.dir().join("more.tf")).unwrap();
    tf.run(&["apply", "-auto-approve"]).succeeds();

    // The user's own settings keep the original in use.
    let original = acceptance_tests::programs::consul_peer();
    let folder = original.parent().unwrap();
    let settings = format!(
        "provider_installation {{\ndev_overrides {{\n\"hashicorp/consul\" = {folder:?}\n}}\n}}"
    );
    tf.env(
        "TF_CLI_CONFIG_FILE",
        tf.write("own.tfrc", settings).to_str().unwrap(),
    );
    let (files, lock) = (tree(&tf.dir()), tf.read(LOCK_FILE));
    let failure = switch(&tf, &[]).fails();
    assert!(failure.stderr.contains("as it was"), "{failure}");
    assert_eq!((tree(&tf.dir()), tf.read(LOCK_FILE)), (files, lock));
}
