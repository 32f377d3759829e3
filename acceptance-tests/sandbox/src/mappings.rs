//! `/cluster/mapping`: PCI devices, USB devices and directories, named cluster-wide.

use crate::{
    cluster::Cluster,
    dispatch::reach,
    error::{Error, Result, die},
    property::{self, Properties},
    router::{Call, Guard, Routes},
    section::{self, Guards, Hooks, Kind, Table, Update, Wording, setting},
};
use serde_json::{Value, json};

const SEE: &[&str] = &["Mapping.Modify", "Mapping.Use", "Mapping.Audit"];
const MODIFY_ALL: Guard = Guard::Custom(|cluster, call| {
    cluster.check(
        call,
        &format!("/mapping/{}", kind_of(call)),
        &["Mapping.Modify"],
    )
});

const PCI: Table = Table {
    path: "/cluster/mapping/pci",
    id: "id",
    kinds: &[Kind::new(
        "pci",
        "map",
        "description live-migration-capable mdev",
    )],
    numbers: "live-migration-capable mdev",
    guards: Guards {
        list: Guard::User,
        read: Guard::Custom(|cluster, call| {
            let allowed = cluster.check_any(call, &path(call, call.required("id")?), SEE);
            allowed.map_err(|_| Error::denied())
        }),
        create: MODIFY_ALL,
        update: Guard::Custom(|cluster, call| {
            cluster.check(call, &path(call, call.required("id")?), &["Mapping.Modify"])
        }),
        delete: MODIFY_ALL,
    },
    lock: "file-mapping_pci_cfg",
    update: Update::Whole,
    wording: Wording {
        taken: "pci ID '{}' already defined",
        missing: "mapping '{}' not found",
        missing_on_update: "pci ID '{}' does not exist",
        missing_on_delete: None,
        create_failed: "create hardware mapping failed",
        update_failed: "update hardware mapping failed",
        delete_failed: "delete pci mapping failed",
    },
    read: |cluster, call| {
        cluster
            .mappings
            .get(kind_of(call))
            .cloned()
            .unwrap_or_default()
    },
    write: |cluster, call, all| {
        cluster
            .mappings
            .insert(kind_of(call).to_owned(), section::unencoded(all));
        Ok(())
    },
    hooks: Hooks {
        // The node that is to be checked answers the call.
        prepare: |cluster, call, _, _| match call.get("check-node") {
            None | Some("localhost") => Ok(()),
            Some(node) => reach(cluster, call, node),
        },
        show,
        is_listed: |cluster, call, id, _| cluster.may(call, &path(call, id), SEE),
        ..Hooks::NONE
    },
};

const USB: Table = Table {
    path: "/cluster/mapping/usb",
    kinds: &[Kind::new("usb", "map", "description")],
    lock: "file-mapping_usb_cfg",
    wording: Wording {
        taken: "usb ID '{}' already defined",
        missing_on_update: "usb ID '{}' does not exist",
        delete_failed: "delete usb mapping failed",
        ..PCI.wording
    },
    ..PCI
};

const DIRECTORY: Table = Table {
    path: "/cluster/mapping/dir",
    kinds: &[Kind::new("dir", "map", "description")],
    lock: "file-mapping_directory_cfg",
    wording: Wording {
        taken: "dir ID '{}' already defined",
        missing_on_update: "dir ID '{}' does not exist",
        create_failed: "create directory mapping failed",
        update_failed: "update directory mapping failed",
        delete_failed: "delete dir mapping failed",
        ..PCI.wording
    },
    hooks: Hooks {
        decode: check_one_entry_a_node,
        ..PCI.hooks
    },
    ..PCI
};

pub fn routes(routes: &mut Routes) {
    for table in [&PCI, &USB, &DIRECTORY] {
        table.mount(routes);
    }
}

impl Cluster {
    pub fn mapping_migrates_live(&self, id: &str) -> bool {
        let mapping = self.mappings.get("pci").and_then(|all| all.get(id));
        mapping
            .and_then(|mapping| mapping.get("live-migration-capable"))
            .is_some_and(|capable| capable == "1")
    }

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

fn path(call: &Call, id: &str) -> String {
    format!("/mapping/{}/{id}", kind_of(call))
}

fn show(cluster: &Cluster, call: &Call, id: &str, entry: &mut Value) {
    let kind = kind_of(call);
    entry["map"] = entry["map"]
        .as_str()
        .unwrap_or_default()
        .split('\0')
        .collect();
    if let Some(node) = call.get("check-node") {
        entry[if kind == "usb" { "errors" } else { "checks" }] = match cluster
            .mapping_is_on(kind, id, node)
        {
            Some(true) => json!([]),
            _ => {
                json!([{"severity": "warning", "message": format!("No mapping for node {node}.")}])
            }
        };
    }
    // Only the list names a mapping.
    if let Some(fields) = entry.as_object_mut().filter(|_| call.has("id")) {
        fields.remove("id");
    }
}

fn check_one_entry_a_node(_: &Kind, sent: &mut Properties) -> Result<()> {
    let mut nodes = Vec::new();
    for entry in setting(sent, "map").split('\0') {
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
