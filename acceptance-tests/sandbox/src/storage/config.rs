//! `/storage`: the definitions in `storage.cfg`.

use super::Storage;
use crate::{
    cluster::Cluster,
    error::{Result, die},
    params::split_list,
    property::{self, Properties},
    router::{Call, Routes},
};
use serde_json::{Value, json};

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
    let mut reply = property::to_json(&storage.config, &["shared", "disable", "sparse"]);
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

fn check_content(config: &Properties) -> Result<()> {
    let content = split_list(config.get("content").map_or("", String::as_str));
    match content.iter().find(|kind| {
        !config.contains_key("path") && !matches!(**kind, "images" | "rootdir" | "none")
    }) {
        Some(kind) => die(format!("storage does not support content type '{kind}'")),
        None => Ok(()),
    }
}

fn create(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let (id, kind) = (call.required("storage")?, call.required("type")?);
    if cluster.storages.contains_key(id) {
        return die(format!(
            "create storage failed: storage ID '{id}' already defined"
        ));
    }
    let mut config = call.except(&["storage", "password"]);
    config
        .entry("content".to_owned())
        .or_insert_with(|| "images,rootdir".to_owned());
    if matches!(kind, "nfs" | "cifs" | "cephfs" | "rbd") {
        config.insert("shared".to_owned(), "1".to_owned());
    }
    // Whatever path was asked for, the files stay inside the sandbox's directory.
    config.remove("path");
    if matches!(kind, "dir" | "nfs" | "cifs" | "cephfs" | "btrfs") {
        config.insert(
            "path".to_owned(),
            cluster
                .directory
                .join(super::safe_name(id).trim_matches('.'))
                .display()
                .to_string(),
        );
    }
    check_content(&config).map_err(|error| error.context("create storage failed"))?;
    cluster
        .storages
        .insert(id.to_owned(), Storage::new(id, config)?);
    Ok(json!({"storage": id, "type": kind}))
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let edit = || {
        cluster.lock_shared(call, "file-storage_cfg")?;
        property::check_digest(call.get("digest"), &digest(cluster))?;
        let mut storage = cluster.storage(call.required("storage")?)?.clone();
        for key in call.list("delete") {
            if matches!(key, "path" | "type") {
                return die(format!("unable to delete fixed option '{key}'"));
            }
            storage.config.remove(key);
        }
        storage
            .config
            .extend(call.except(&["storage", "delete", "digest", "password", "path", "type"]));
        check_content(&storage.config)?;
        storage.create_directories()?;
        Ok(storage)
    };
    let storage = edit().map_err(|error| error.context("update storage failed"))?;
    let reply = json!({"storage": storage.id, "type": storage.kind()});
    cluster.storages.insert(storage.id.clone(), storage);
    Ok(reply)
}

fn delete(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let id = call.required("storage")?;
    cluster
        .storage(id)
        .map_err(|error| error.context("delete storage failed"))?;
    cluster.storages.remove(id);
    cluster.access.forget_path(&format!("/storage/{id}"));
    Ok(Value::Null)
}
