//! `/cluster/mapping`: PCI devices, USB devices and directories, named cluster-wide.

use crate::{
    cluster::Cluster,
    error::{Error, Result, die},
    guest::checks::refuse_if,
    property::{self, Properties},
    router::{Call, Guard, Routes},
    section::{self, Sections},
};
use serde_json::{Value, json};

const SEE: &[&str] = &["Mapping.Modify", "Mapping.Use", "Mapping.Audit"];

pub fn routes(routes: &mut Routes) {
    for kind in ["pci", "usb", "dir"] {
        let (all, one) = (
            format!("/cluster/mapping/{kind}"),
            format!("/cluster/mapping/{kind}/{{id}}"),
        );
        let may_manage = || {
            Guard::Custom(|cluster, call| {
                cluster.check(
                    call,
                    &format!("/mapping/{}", kind_of(call)),
                    &["Mapping.Modify"],
                )
            })
        };
        routes.get(&all, list);
        routes.get(&one, read).guard(Guard::Custom(|cluster, call| {
            cluster
                .check_any(call, &path(call)?, SEE)
                .map_err(|_| Error::denied())
        }));
        routes.post(&all, create).guard(may_manage());
        routes
            .put(&one, update)
            .guard(Guard::Custom(|cluster, call| {
                cluster.check(call, &path(call)?, &["Mapping.Modify"])
            }));
        routes.delete(&one, delete).guard(may_manage());
    }
}

impl Cluster {
    /// Whether a mapping of this kind (`pci`, `usb` or `dir`) has an entry for the node; `None` if there is none
    /// of that name.
    pub fn mapping_is_on(&self, kind: &str, id: &str, node: &str) -> Option<bool> {
        let map = self.mappings.get(kind)?.get(id)?.get("map")?;
        Some(
            map.split(['\0', ','])
                .any(|part| part.strip_prefix("node=") == Some(node)),
        )
    }
}

fn kind_of(call: &Call) -> &str {
    call.template.split('/').nth(3).unwrap_or_default()
}

fn path(call: &Call) -> Result<String> {
    Ok(format!(
        "/mapping/{}/{}",
        kind_of(call),
        call.required("id")?
    ))
}

fn file<'a>(cluster: &'a mut Cluster, call: &Call) -> &'a mut Sections {
    cluster
        .mappings
        .entry(kind_of(call).to_owned())
        .or_default()
}

fn describe(all: &Sections, call: &Call, id: &str) -> Option<Value> {
    let mut reply = section::describe(all, "id", id, &["mdev", "live-migration-capable"])?;
    reply["map"] = all
        .get(id)?
        .get("map")
        .into_iter()
        .flat_map(|map| map.split('\0'))
        .collect();
    reply["type"] = kind_of(call).into();
    Some(reply)
}

fn list(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let (all, kind) = (file(cluster, call).clone(), kind_of(call));
    let entry = |id: &String| {
        let mut entry = describe(&all, call, id)?;
        if let Some(node) = call.get("check-node") {
            let warning =
                json!([{"severity": "warning", "message": format!("No mapping for node {node}.")}]);
            let problems = if cluster.mapping_is_on(kind, id, node)? {
                json!([])
            } else {
                warning
            };
            entry[if kind == "usb" { "errors" } else { "checks" }] = problems;
        }
        Some(entry)
    };
    Ok(all
        .keys()
        .filter(|id| cluster.may(call, &format!("/mapping/{kind}/{id}"), SEE))
        .filter_map(entry)
        .collect())
}

fn read(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let id = call.required("id")?;
    let mut reply = describe(file(cluster, call), call, id)
        .ok_or_else(|| Error::new(format!("mapping '{id}' not found")))?;
    reply.as_object_mut().and_then(|fields| fields.remove("id"));
    Ok(reply)
}

fn store(cluster: &mut Cluster, call: &Call, present: Properties) -> Result<Value> {
    cluster.lock_shared(call, &format!("file-mapping_{}_cfg", kind_of(call)))?;
    let optional: &[&str] = if kind_of(call) == "pci" {
        &["description", "map", "mdev", "live-migration-capable"]
    } else {
        &["description", "map"]
    };
    // An update is checked as if it were a create.
    refuse_if(!call.has("map"), "missing value for required option 'map'")?;
    let mapping = section::edited(present, call, "id", optional, &[])?;
    section::save(file(cluster, call), call.required("id")?, mapping)?;
    Ok(Value::Null)
}

/// A directory mapping has one entry for each node.
fn check_nodes(call: &Call) -> Result<()> {
    let mut nodes = Vec::new();
    for entry in call
        .array("map")
        .into_iter()
        .filter(|_| kind_of(call) == "dir")
    {
        let node = property::parse(entry, None)?
            .remove("node")
            .unwrap_or_default();
        if nodes.contains(&node) {
            return die(format!("Node '{node}' is specified 2 times."));
        }
        nodes.push(node);
    }
    Ok(())
}

fn failure(call: &Call, verb: &str) -> String {
    format!(
        "{verb} {} mapping failed",
        if kind_of(call) == "dir" {
            "directory"
        } else {
            "hardware"
        }
    )
}

fn create(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let id = call.required("id")?;
    check_nodes(call)?;
    let outcome = match file(cluster, call).get(id) {
        Some(_) => die(format!("{} ID '{id}' already defined", kind_of(call))),
        None => store(cluster, call, Properties::new()),
    };
    outcome.map_err(|error| error.context(&failure(call, "create")))
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let id = call.required("id")?;
    let outcome = section::check_digest(file(cluster, call), call).and_then(|()| {
        match file(cluster, call).get(id).cloned() {
            Some(present) => check_nodes(call).and_then(|()| store(cluster, call, present)),
            None => die(format!("{} ID '{id}' does not exist", kind_of(call))),
        }
    });
    outcome.map_err(|error| error.context(&failure(call, "update")))
}

fn delete(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    file(cluster, call).remove(call.required("id")?);
    Ok(Value::Null)
}
