//! What has been released keeps working: the schemas only grow, and a release's states plan nothing.
//!
//! `fixtures/7508534` holds configurations, and what that release stored and left on the servers
//! when it applied them. They stand for users' projects: when one plans a change, fix the provider.

mod consul;
mod proxmox;
mod recording;
mod shape;
mod snapshot;
mod storage;

use std::path::PathBuf;

fn fixture(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR"))
        .join("tests/released/fixtures")
        .join(name)
}

#[track_caller]
fn read(name: &str) -> String {
    std::fs::read_to_string(fixture(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
}

fn entries(object: &serde_json::Value) -> impl Iterator<Item = (&String, &serde_json::Value)> {
    object.as_object().into_iter().flatten()
}

fn items(list: &serde_json::Value) -> impl Iterator<Item = &serde_json::Value> {
    list.as_array().into_iter().flatten()
}
