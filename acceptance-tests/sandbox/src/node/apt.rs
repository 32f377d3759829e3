//! A node's APT repositories, as on a fresh Proxmox VE 9.

use super::{PATH, addressed};
use crate::{
    cluster::Cluster,
    error::{Error, Result, die},
    property,
    router::{Call, Routes},
};
use serde_json::{Value, json};
use std::collections::BTreeMap;

const FOLDER: &str = "/etc/apt/sources.list.d";
const HANDLES: [(&str, &str); 6] = [
    ("enterprise", "Enterprise"),
    ("no-subscription", "No-Subscription"),
    ("test", "Test"),
    ("ceph-squid-enterprise", "Ceph Squid Enterprise"),
    ("ceph-squid-no-subscription", "Ceph Squid No-Subscription"),
    ("ceph-squid-test", "Ceph Squid Test"),
];

#[derive(Clone, Debug)]
pub struct Repository {
    uri: String,
    component: String,
    enabled: bool,
}

/// By path.
pub type Files = BTreeMap<String, Vec<Repository>>;

fn repository(uri: impl Into<String>, component: impl Into<String>) -> Repository {
    Repository {
        uri: uri.into(),
        component: component.into(),
        enabled: true,
    }
}

/// With the file that it is added to.
fn standard(handle: &str) -> (String, Repository) {
    let host = match handle.ends_with("enterprise") {
        true => "https://enterprise.example.com/debian",
        false => "http://download.example.com/debian",
    };
    let (file, product, component) = match handle.strip_prefix("ceph-squid-") {
        Some(channel) => ("ceph", "ceph-squid", channel.to_owned()),
        None if handle == "enterprise" => ("pve-enterprise", "pve", format!("pve-{handle}")),
        None => ("proxmox", "pve", format!("pve-{handle}")),
    };
    let entry = repository(format!("{host}/{product}"), component);
    (format!("{FOLDER}/{file}.sources"), entry)
}

pub fn defaults() -> Files {
    let debian = ["debian", "debian-security"]
        .map(|name| repository(format!("http://deb.example.com/{name}/"), "main"));
    let own = ["enterprise", "ceph-squid-enterprise"].map(standard);
    let own = own.into_iter().map(|(path, entry)| (path, vec![entry]));
    own.chain([(format!("{FOLDER}/debian.sources"), debian.to_vec())])
        .collect()
}

fn find<'a>(files: &'a mut Files, handle: &str) -> Option<&'a mut Repository> {
    let (_, wanted) = standard(handle);
    let mut all = files.values_mut().flatten();
    all.find(|it| it.uri == wanted.uri && it.component == wanted.component)
}

pub fn routes(routes: &mut Routes) {
    let path = "/nodes/{node}/apt/repositories";
    routes.get(path, list).needs(PATH, &["Sys.Audit"]);
    for route in [("PUT", add as crate::router::Handler), ("POST", change)] {
        routes
            .add(route.0, path, route.1)
            .needs(PATH, &["Sys.Modify"])
            .without_quorum();
    }
    routes.take_digests(&["P* /nodes/{node}/apt/repositories"]);
}

fn list(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let files = &mut addressed(cluster, call)?.apt;
    let offered = HANDLES.map(|(handle, name)| {
        let description = format!("The {name} repository.");
        let mut row = json!({"handle": handle, "name": name, "description": description});
        if let Some(entry) = find(files, handle) {
            row["status"] = u8::from(entry.enabled).into();
        }
        row
    });
    let shown = Vec::from_iter(files.iter().map(|(path, entries)| {
        let entries = Vec::from_iter(entries.iter().map(|it| {
            json!({
                "Types": ["deb"], "URIs": [it.uri], "Suites": ["trixie"], "Components": [it.component],
                "FileType": "sources", "Enabled": u8::from(it.enabled),
            })
        }));
        json!({"path": path, "file-type": "sources", "repositories": entries})
    }));
    let digest = property::digest(files);
    Ok(
        json!({"files": shown, "errors": [], "infos": [], "digest": digest, "standard-repos": offered}),
    )
}

fn editable<'a>(cluster: &'a mut Cluster, call: &Call) -> Result<&'a mut Files> {
    let files = &mut addressed(cluster, call)?.apt;
    property::check_digest(call.get("digest"), &property::digest(files))?;
    Ok(files)
}

fn add(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let (handle, files) = (call.required("handle")?, editable(cluster, call)?);
    if !HANDLES.iter().any(|(known, _)| *known == handle) {
        return die(format!("no standard repository for handle '{handle}'"));
    }
    if let Some(entry) = find(files, handle) {
        entry.enabled = true;
    } else {
        let (path, entry) = standard(handle);
        files.entry(path).or_default().push(entry);
    }
    Ok(Value::Null)
}

fn change(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let (path, index) = (
        call.required("path")?,
        call.number("index")?.unwrap_or(0_usize),
    );
    let file = editable(cluster, call)?.get_mut(path);
    let file = file.ok_or_else(|| Error::new(format!("invalid path - {path}")))?;
    let entry = file.get_mut(index);
    let entry = entry.ok_or_else(|| Error::new(format!("invalid index - {index}")))?;
    entry.enabled = call.flag_or("enabled", entry.enabled);
    Ok(Value::Null)
}
