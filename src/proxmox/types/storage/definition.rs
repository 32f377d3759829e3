//! What the definitions of all types of storage share.

use anyhow::Result;
use async_trait::async_trait;
use pve::api::Phrase;
use pve::ids::split_list;
use tfplugin::{Attr, Plan, Value};

use crate::proxmox::Proxmox;
use crate::proxmox::checks::PlannedStorage;
use crate::proxmox::object::binding::Bind;
use crate::proxmox::object::section::node_names;
use crate::proxmox::object::succession::Parent;
use crate::proxmox::object::{Hooks, Names, Object, Outdates};

/// What a storage that holds files can take.
pub const ANY_CONTENT: &[&str] = &[
    "backup", "images", "import", "iso", "rootdir", "snippets", "vztmpl",
];

pub fn definition(
    names: Names,
    kind: &'static str,
    doc: &'static str,
    attributes: fn() -> Vec<Attr>,
) -> Object {
    Object {
        subtype: Some(kind),
        gone: Some(Phrase::NoSuchStorageDefinition),
        takes_digest: true,
        outdates: Outdates::Lists,
        as_parent: |id| Some(Parent::Storage(id)),
        hooks: &Definition,
        write_with: Some(("/storage", "Datastore.Allocate")),
        validate: |storage, diagnostics| {
            if storage["content"] == Value::List(Vec::new()) {
                let detail =
                    "A storage must take some content. To keep it unused, set `disable = true`.";
                diagnostics.error("content", "Invalid content", detail);
            }
        },
        read_with: Some(("/storage/{id}", "Datastore.Allocate")),
        ..Object::new(names, "storage/{id=storage}", doc, attributes)
    }
}

struct Definition;

#[async_trait]
impl Hooks for Definition {
    async fn plan(&self, _: &Proxmox, plan: &mut Plan) -> Result<()> {
        PlannedStorage::announce(&plan.planned);
        Ok(())
    }
}

pub fn common(content: &'static [&'static str]) -> Vec<Attr> {
    vec![
        Attr::string("id", "The storage's id.")
            .required()
            .replaces()
            .matching(
                "[A-Za-z][A-Za-z0-9._-]*[A-Za-z0-9]",
                "a letter, then letters, digits, `.`, `_` or `-`, ending in a letter or a digit",
            ),
        node_names("The nodes that have it; `[]` means all. When omitted, it stays as it is."),
        Attr::string_set(
            "content",
            "What it may hold. When omitted, it stays as it is.",
        )
        .computed()
        .one_of(content)
        .key("content")
        .codec(
            |text| Value::list(split_list(text).filter(|kind| *kind != "none")),
            |kinds| match kinds.is_empty() {
                true => "none".into(),
                false => Vec::from_iter(kinds.strings()).join(","),
            },
        ),
        Attr::bool("disable", "Whether it is switched off.")
            .computed()
            .default(false)
            .key("disable"),
        Attr::bool("shared", "Whether all nodes see the same content.")
            .read_only()
            .key("shared")
            .absent(false),
    ]
}

/// For a storage that is a directory on each node.
pub fn directories() -> Vec<Attr> {
    let create = |name, key, doc| Attr::bool(name, doc).computed().default(true).key(key);
    vec![
        create(
            "create_base_path",
            "create-base-path",
            "Whether Proxmox makes its directory.",
        ),
        create(
            "create_subdirs",
            "create-subdirs",
            "Whether Proxmox makes a folder for each type of content.",
        ),
    ]
}

pub fn backups() -> Attr {
    let keep = |name, property, doc| {
        // To Proxmox, 0 is no rule, and with no rule at all it writes `keep-all`.
        let encode = |count: &Value| {
            if count.is_empty() {
                String::new()
            } else {
                count.to_string()
            }
        };
        let count = Attr::int(name, doc).at_least(0).conflicts_with("keep_all");
        count
            .key("prune-backups")
            .property(property)
            .codec(Value::parse_number, encode)
    };
    let fields = vec![
        Attr::bool("keep_all", "Whether no backup is ever pruned.")
            .computed()
            .default(false)
            .key("prune-backups")
            .property("keep-all"),
        keep("keep_last", "keep-last", "Keeps this many of the newest."),
        keep(
            "keep_hourly",
            "keep-hourly",
            "Keeps the last of this many hours.",
        ),
        keep(
            "keep_daily",
            "keep-daily",
            "Keeps the last of this many days.",
        ),
        keep(
            "keep_weekly",
            "keep-weekly",
            "Keeps the last of this many weeks.",
        ),
        keep(
            "keep_monthly",
            "keep-monthly",
            "Keeps the last of this many months.",
        ),
        keep(
            "keep_yearly",
            "keep-yearly",
            "Keeps the last of this many years.",
        ),
        Attr::int(
            "max_protected_backups",
            "How many backups of a guest may be protected; -1 is no limit.",
        )
        .at_least(-1)
        .key("max-protected-backups"),
    ];
    let doc =
        "Which backups are kept. If the block was never written, the storage keeps its own rules.";
    Attr::single_block("backups", doc, fields)
        .in_parts()
        .partial()
}
