//! `/storage`: the definitions in `storage.cfg`.

use super::{Storage, content::READ, kinds};
use crate::{
    cluster::Cluster,
    error::Result,
    guest::checks::refuse_if,
    params::Params,
    property::{self, Properties},
    router::{Call, Guard},
    section::{Guards, Hooks, Kind, Sections, Table, Update, Verb, Wording, setting},
};
use serde_json::{Value, json};
use std::path::{Component, Path};

/// Proxmox keeps these in files of their own, and never shows them.
const SECRETS: [&str; 4] = ["encryption-key", "keyring", "master-pubkey", "password"];
const ALLOCATE: Guard = Guard::All("/storage", &["Datastore.Allocate"]);

pub static TABLE: Table = Table {
    path: "/storage",
    id: "storage",
    kinds: kinds::KINDS,
    numbers: "create-base-path create-subdirs disable fuse krbd max-protected-backups mkdir nocow port priority \
              saferemove saferemove-stepsize shared snapshot-as-volume-chain sparse tagged_only",
    guards: Guards {
        list: Guard::User,
        read: Guard::All("/storage/{storage}", &["Datastore.Allocate"]),
        create: ALLOCATE,
        update: ALLOCATE,
        delete: ALLOCATE,
    },
    lock: "file-storage_cfg",
    update: Update::Usual,
    wording: Wording {
        taken: "storage ID '{}' already defined",
        missing: "storage '{}' does not exist",
        missing_on_update: "storage '{}' does not exist",
        missing_on_delete: Some("storage '{}' does not exist"),
        create_failed: "create storage failed",
        update_failed: "update storage failed",
        delete_failed: "delete storage failed",
    },
    read: |cluster, _| {
        let section = |storage: &Storage| (storage.id.clone(), storage.config.clone());
        cluster.storages.values().map(section).collect()
    },
    write,
    hooks: Hooks {
        prepare: default_mount_point,
        decode,
        on_save,
        on_delete,
        show,
        is_listed: |cluster, call, id, _| cluster.may(call, &format!("/storage/{id}"), READ),
        reply: |call, id, kind| match kind.name {
            "pbs" => {
                let key = encryption_key(call, id).map(|key| ("encryption-key", key));
                json!({"storage": id, "type": "pbs", "config": Value::from_iter(key)})
            }
            name => json!({"storage": id, "type": name}),
        },
        ..Hooks::NONE
    },
};

fn show(cluster: &Cluster, _: &Call, _: &str, entry: &mut Value) {
    // It is sent as a property string, and read back as an object.
    if let Some(folders) = entry["content-dirs"].as_str() {
        entry["content-dirs"] = json!(property::parse(folders, None).unwrap_or_default());
    }
    // Snippets are written over SSH, which has to be told where the files really are.
    let takes_snippets = entry["content"]
        .as_str()
        .is_some_and(|it| it.contains("snippets"));
    let root = cluster.directory.display().to_string();
    let given = entry["path"].as_str().and_then(|it| it.strip_prefix(&root));
    if let Some(given) = given.filter(|_| entry["type"] == "dir" && !takes_snippets) {
        entry["path"] = given.to_owned().into();
    }
}

/// The key that the call gives, or asks Proxmox Backup Server's client to make.
fn encryption_key(call: &Call, id: &str) -> Option<String> {
    let made = json!({"kdf": null, "data": property::digest(&id), "fingerprint": "ab:cd"});
    let given = call.text("encryption-key")?;
    Some(if given == "autogen" {
        made.to_string()
    } else {
        given
    })
}

fn default_mount_point(_: &Cluster, call: &Call, verb: Verb, params: &mut Params) -> Result<()> {
    if verb == Verb::Create
        && kinds::is_mounted(call.required("type")?)
        && call.text("path").is_none()
    {
        let path = format!("/mnt/pve/{}", call.required("storage")?);
        params.0.insert("path".to_owned(), path);
    }
    Ok(())
}

fn decode(kind: &Kind, sent: &mut Properties) -> Result<()> {
    sent.retain(|key, _| !SECRETS.contains(&key.as_str()));
    if let Some(content) = sent.get_mut("content") {
        *content = kinds::stored_content(kind.name, content)?;
    }
    Ok(())
}

fn on_save(cluster: &Cluster, call: &Call, id: &str, config: &mut Properties) -> Result<()> {
    let kind = setting(config, "type").to_owned();
    if let Some(path) = config
        .get_mut("path")
        .filter(|_| !cluster.storages.contains_key(id))
    {
        let mut confined = confine(cluster, path);
        // Only a directory storage has its path tidied.
        if kinds::is_mounted(&kind) && path.ends_with('/') {
            confined.push('/');
        }
        check_activation(call, id, path, &confined)?;
        *path = confined;
    }
    config
        .entry("content".to_owned())
        .or_insert_with(|| kinds::default_content(&kind).to_owned());
    if kinds::is_always_shared(&kind) {
        config.insert("shared".to_owned(), "1".to_owned());
    }
    if let Some(key) = encryption_key(call, id) {
        let key: Value = serde_json::from_str(&key).unwrap_or_default();
        refuse_if(
            key.get("data").is_none(),
            "Value does not seems like a valid, JSON formatted encryption key!",
        )?;
        let fingerprint = key["fingerprint"].as_str().unwrap_or("1");
        config.insert("encryption-key".to_owned(), fingerprint.to_owned());
    }
    if id == "local" {
        config.remove("nodes");
    }
    Ok(())
}

/// The sandbox's directory stands for a node's root, so that no file lands outside it.
fn confine(cluster: &Cluster, path: &str) -> String {
    let parts = Path::new(path).components();
    let mut confined = cluster.directory.clone();
    confined.extend(parts.filter(|part| matches!(part, Component::Normal(_))));
    confined.display().to_string()
}

/// A new storage is activated at once, if it is enabled on the node that took the call.
fn check_activation(call: &Call, id: &str, path: &str, confined: &str) -> Result<()> {
    let nodes = call.list("nodes");
    if call.flag("disable") || !(nodes.is_empty() || nodes.contains(&call.node())) {
        return Ok(());
    }
    let failed = format!("unable to activate storage '{id}' - directory");
    refuse_if(
        call.get("is_mountpoint").and_then(property::parse_boolean) == Some(true),
        format!("{failed} is expected to be a mount point but is not mounted: '{path}'"),
    )?;
    let makes_path = call.flag_or("create-base-path", call.flag_or("mkdir", true));
    refuse_if(
        kinds::is_mounted(call.required("type")?) && !makes_path && !Path::new(confined).is_dir(),
        format!("{failed} '{path}' does not exist"),
    )
}

fn on_delete(cluster: &mut Cluster, _: &Call, id: &str) -> Result<()> {
    let prefix = format!("{id}:");
    refuse_if(
        cluster
            .storages
            .values()
            .any(|other| other.setting("base").starts_with(&prefix)),
        "can't remove storage - storage is used as base of another storage",
    )?;
    cluster.access.forget_path(&format!("/storage/{id}"));
    Ok(())
}

fn write(cluster: &mut Cluster, _: &Call, mut all: Sections) -> Result<()> {
    // Proxmox makes up this one whenever the file lacks it.
    let local = property::from_pairs(&[
        ("type", "dir"),
        ("path", cluster.storage("local")?.setting("path")),
        ("content", "backup,images,iso,rootdir,snippets,vztmpl"),
        ("priority", "0"),
        ("prune-backups", "keep-all=1"),
    ]);
    all.entry("local".to_owned()).or_insert(local);
    cluster.storages.retain(|id, _| all.contains_key(id));
    for (id, config) in all {
        let present = cluster.storages.get(&id);
        if present.is_none_or(|present| present.config != config) {
            let placed_on = present
                .map(|present| present.placed_on.clone())
                .unwrap_or_default();
            let storage = Storage {
                placed_on,
                ..Storage::new(&id, config)?
            };
            cluster.storages.insert(id, storage);
        }
    }
    Ok(())
}
