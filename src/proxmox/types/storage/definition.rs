//! What the definitions of all types of storage share.

use anyhow::Result;
use async_trait::async_trait;
use pve::api::{Fields, Phrase, Request};
use pve::ids::split_list;
use tfplugin::{Attr, Diagnostics, Plan, Value};

use crate::proxmox::Proxmox;
use crate::proxmox::checks::PlannedStorage;
use crate::proxmox::object::binding::Bind;
use crate::proxmox::object::secret::with_twin;
use crate::proxmox::object::section::node_names;
use crate::proxmox::object::succession::Parent;
use crate::proxmox::object::{Hooks, Names, Object, Outdates, Tenant};

/// What a storage that holds files can take.
pub const ANY_CONTENT: &[&str] = &[
    "backup", "images", "import", "iso", "rootdir", "snippets", "vztmpl",
];

pub const DISKS: &[&str] = &["images", "rootdir"];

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
        validate,
        tenants: Some(|pve, storage| Box::pin(tenants(pve, storage["id"].text()))),
        read_with: Some(("/storage/{id}", "Datastore.Allocate")),
        ..Object::new(names, "storage/{id=storage}", doc, attributes)
    }
}

pub fn validate(storage: &Value, diagnostics: &mut Diagnostics) {
    if storage["content"] == Value::List(Vec::new()) {
        let detail = "A storage must take some content. To keep it unused, set `disable = true`.";
        diagnostics.error("content", "Invalid content", detail);
    }
}

async fn tenants(pve: &Proxmox, storage: &str) -> Result<Vec<Tenant>> {
    let mut tenants = pve.guests_on_storage(storage, None).await?;
    let jobs = match pve.api.send(Request::get(["cluster", "backup"])).await {
        Err(error) if error.is_forbidden() => return Ok(tenants),
        jobs => jobs?,
    };
    let writing = jobs
        .rows()
        .iter()
        .filter(|job| job.text("storage") == storage);
    tenants.extend(writing.map(|job| Tenant::new(format!("backup job {}", job.text("id")))));
    Ok(tenants)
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

/// `common`, for a type that is shared only if it is declared to be.
pub fn may_be_shared(mut common: Vec<Attr>, default: bool, doc: &'static str) -> Vec<Attr> {
    common.retain(|it| it.name != "shared");
    let shared = Attr::bool("shared", doc).computed().default(default);
    common.push(shared.key("shared").absent(false));
    common
}

/// Proxmox takes it only when the storage is made.
pub fn fixed(name: &'static str, key: &'static str, doc: &'static str) -> Attr {
    Attr::string(name, doc).required().replaces().key(key)
}

pub fn server() -> Attr {
    fixed("server", "server", "The server's name or address.")
        .matching(r"[A-Za-z0-9.:\[\]-]+", "a host's name or address")
}

pub fn password() -> Vec<Attr> {
    let password = Attr::string("password", "The password. It is stored in the state.");
    let password = password.sensitive().key("password").unreadable();
    with_twin(password, "password_wo", "password_wo_version")
}

pub fn mount_options(doc: &'static str) -> Attr {
    let options = Attr::string("options", doc).key("options");
    options.matching(r"[!-~]*", "options joined by commas, without spaces")
}

pub fn preallocation() -> Attr {
    Attr::string("preallocation", "How the space of new disks is set aside.")
        .one_of(&["off", "metadata", "falloc", "full"])
        .key("preallocation")
}

pub fn volume_chains() -> Attr {
    let doc = "Whether each snapshot is a file of its own. From Proxmox VE 9.";
    Attr::bool("snapshot_as_volume_chain", doc)
        .replaces()
        .normalized(|on| on.is_true().then_some(true).into())
        .key("snapshot-as-volume-chain")
        .codec(|text| (text == "1").then_some(true).into(), |_| "1".into())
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
