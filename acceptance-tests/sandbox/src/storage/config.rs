//! `/storage`: the definitions in `storage.cfg`.

use super::{Storage, kinds::Kind};
use crate::{
    cluster::Cluster,
    error::Result,
    guest::checks::refuse_if,
    property::{self, Properties},
    router::{Call, Routes},
};
use serde_json::{Value, json};
use std::path::{Component, Path};

const NUMBERS: &[&str] = &[
    "create-base-path",
    "create-subdirs",
    "disable",
    "max-protected-backups",
    "priority",
    "saferemove",
    "shared",
    "sparse",
];
const SECRETS: [&str; 4] = ["encryption-key", "keyring", "master-pubkey", "password"];

pub fn routes(routes: &mut Routes) {
    routes.get("/storage", list);
    routes
        .get("/storage/{storage}", read)
        .needs("/storage/{storage}", &["Datastore.Allocate"]);
    routes
        .post("/storage", create)
        .needs("/storage", &["Datastore.Allocate"]);
    routes
        .put("/storage/{storage}", update)
        .needs("/storage", &["Datastore.Allocate"]);
    routes
        .delete("/storage/{storage}", delete)
        .needs("/storage", &["Datastore.Allocate"]);
}

fn digest(cluster: &Cluster) -> String {
    property::digest(
        &cluster
            .storages
            .values()
            .map(|storage| &storage.config)
            .collect::<Vec<_>>(),
    )
}

fn describe(cluster: &Cluster, storage: &Storage) -> Value {
    let mut reply = property::to_json(&storage.config, NUMBERS);
    // It is sent as a property string, and read back as an object.
    if let Some(folders) = storage.config.get("content-dirs") {
        reply["content-dirs"] = json!(property::parse(folders, None).unwrap_or_default());
    }
    (reply["storage"], reply["digest"]) = (json!(storage.id), json!(digest(cluster)));
    reply
}

fn list(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let visible = cluster
        .storages
        .values()
        .filter(|storage| storage.is_visible_to(cluster, call));
    let wanted =
        visible.filter(|storage| call.get("type").is_none_or(|kind| kind == storage.kind()));
    Ok(wanted.map(|storage| describe(cluster, storage)).collect())
}

fn read(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    Ok(describe(
        cluster,
        cluster.storage(call.required("storage")?)?,
    ))
}

/// The options that the request sets, as they are stored.
fn requested(call: &Call, kind: &Kind) -> Result<Properties> {
    let mut options = call.except(&[["storage", "type", "delete", "digest"], SECRETS].concat());
    if let Some(content) = options.get_mut("content") {
        *content = kind.content(content)?;
    }
    Ok(options)
}

/// What writing the file and reading it again does to a section.
fn reread(config: &mut Properties, kind: &Kind) {
    config.retain(|key, value| !(value.is_empty() || key == "disable" && value == "0"));
    config
        .entry("content".to_owned())
        .or_insert_with(|| kind.default_content.to_owned());
    if kind.is_always_shared() {
        config.insert("shared".to_owned(), "1".to_owned());
    }
}

/// The sandbox's directory stands for a node's root, so that no file lands outside it.
fn confine(cluster: &Cluster, path: &str) -> String {
    let parts = Path::new(path).components();
    let mut confined = cluster.directory.clone();
    confined.extend(parts.filter(|part| matches!(part, Component::Normal(_))));
    confined.display().to_string()
}

fn create(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let (id, name) = (call.required("storage")?, call.required("type")?);
    let kind = Kind::named(name)?;
    let mut config = requested(call, &kind)?;
    for key in kind.required() {
        refuse_if(
            !config.contains_key(key),
            format!("missing value for required option '{key}'"),
        )?;
    }
    let failed = "create storage failed";
    refuse_if(
        cluster.storages.contains_key(id),
        format!("{failed}: storage ID '{id}' already defined"),
    )?;
    if kind.is_mounted() {
        config
            .entry("path".to_owned())
            .or_insert_with(|| format!("/mnt/pve/{id}"));
    }
    if let Some(path) = config.get_mut("path") {
        let expects_mount =
            call.get("is_mountpoint").and_then(property::parse_boolean) == Some(true);
        refuse_if(
            expects_mount && !call.flag("disable"),
            format!(
                "{failed}: unable to activate storage '{id}' - directory is expected to be a mount point but is not \
                 mounted: '{path}'"
            ),
        )?;
        *path = confine(cluster, path);
    }
    config.insert("type".to_owned(), name.to_owned());
    reread(&mut config, &kind);
    cluster
        .storages
        .insert(id.to_owned(), Storage::new(id, config)?);
    let mut reply = json!({"storage": id, "type": name});
    if name == "pbs" {
        reply["config"] = json!({});
    }
    Ok(reply)
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let storage = edited(cluster, call).map_err(|error| error.context("update storage failed"))?;
    let reply = json!({"storage": storage.id, "type": storage.kind()});
    cluster.storages.insert(storage.id.clone(), storage);
    Ok(reply)
}

fn edited(cluster: &Cluster, call: &Call) -> Result<Storage> {
    cluster.lock_shared(call, "file-storage_cfg")?;
    property::check_digest(call.get("digest"), &digest(cluster))?;
    let mut storage = cluster.storage(call.required("storage")?)?.clone();
    let kind = Kind::named(storage.kind())?;
    let options = requested(call, &kind)?;
    let fixed = || kind.required().chain(["path", "type"]);
    for key in fixed() {
        refuse_if(
            options.contains_key(key),
            format!("can't change value of fixed parameter '{key}'"),
        )?;
    }
    for key in call.list("delete") {
        refuse_if(
            fixed().any(|fixed| fixed == key),
            format!("unable to delete required option '{key}'"),
        )?;
        refuse_if(
            options.contains_key(key),
            format!("cannot set and delete property '{key}' at the same time!"),
        )?;
        storage.config.remove(key);
    }
    storage.config.extend(options);
    reread(&mut storage.config, &kind);
    storage.create_directories()?;
    Ok(storage)
}

fn delete(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let id = call.required("storage")?;
    let storage = cluster
        .storage(id)
        .map_err(|error| error.context("delete storage failed"))?;
    if id == "local" {
        // Proxmox makes up this one whenever the file lacks it.
        let config = property::from_pairs(&[
            ("type", "dir"),
            ("path", storage.setting("path")),
            ("content", "backup,images,iso,rootdir,snippets,vztmpl"),
            ("priority", "0"),
            ("prune-backups", "keep-all=1"),
        ]);
        cluster
            .storages
            .insert(id.to_owned(), Storage::new(id, config)?);
    } else {
        cluster.storages.remove(id);
    }
    cluster.access.forget_path(&format!("/storage/{id}"));
    Ok(Value::Null)
}
