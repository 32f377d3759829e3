//! What each face declares. An attribute that the VM has too is borrowed, with its checks and its binding.

use std::sync::LazyLock;

use regex_lite::Regex;
use tfplugin::{Attr, Diagnostic, Diagnostics, Kind, Nesting, Type, Value};

use super::super::blocks::{ATTRIBUTES, BUSES};
use super::Face;
use crate::proxmox::guest::common::duration;

/// The VM's attribute that a face's stands for.
pub struct Borrowed(pub Attr);

/// The option that holds the fields of an object which have no key of their own.
pub struct InOption(pub &'static str);

/// `names` has each attribute of the VM's `block`, or of the VM itself, as `name` or as `name=the VM's name`.
fn borrowed(block: &str, names: &'static str) -> Vec<Attr> {
    let block = ATTRIBUTES.iter().find(|it| it.name == block);
    let lenders = block.map_or(&ATTRIBUTES[..], |it| &it.fields);
    let borrow = |pair: &'static str| {
        let (name, theirs) = pair.split_once('=').unwrap_or((pair, pair));
        let lender = lenders.iter().find(|it| it.name == theirs)?;
        let mut own = lender
            .clone()
            .default(Value::Null)
            .extend(Borrowed(lender.clone()));
        (own.name, own.required, own.optional, own.computed) = (name, false, true, false);
        if own.kind == Kind::Plain(Type::String.list()) {
            own.kind = Kind::Plain(Type::String.set());
        }
        Some(own)
    };
    names.split_whitespace().filter_map(borrow).collect()
}

fn object(
    name: &'static str,
    option: &'static str,
    doc: &'static str,
    fields: &'static str,
) -> Attr {
    Attr::nested(name, Nesting::Single, doc, borrowed(name, fields)).extend(InOption(option))
}

fn with_doc(mut attributes: Vec<Attr>, name: &str, doc: &'static str) -> Vec<Attr> {
    attributes
        .iter_mut()
        .filter(|it| it.name == name)
        .for_each(|it| it.doc = doc);
    attributes
}

fn flag(name: &'static str, default: bool, doc: &'static str) -> Attr {
    Attr::bool(name, doc).computed().default(default)
}

fn shared(face: Face) -> Vec<Attr> {
    let is_plain = face == Face::Plain;
    let mut medium = borrowed("extra_cdrom", "file_id");
    let mut tags = borrowed("", "tags");
    if is_plain {
        medium = medium
            .into_iter()
            .map(|it| it.computed().default("cdrom"))
            .collect();
        tags = tags.into_iter().map(Attr::computed).collect();
    }
    let timeouts = vec![
        duration(
            "create",
            "For the copy, and for each later step of a create; else `30m`.",
        ),
        duration("read", "For a refresh; else no limit."),
        duration("update", "For each step of an update; else `30m`."),
        duration(
            "delete",
            "For the shutdown or stop before a destroy; else `30m`.",
        ),
    ];
    let own = vec![
        Attr::int(
            "id",
            "The VM's id; a free one if omitted. Changing it replaces the VM.",
        )
        .computed()
        .between(100, 999_999_999),
        Attr::string(
            "node_name",
            if is_plain {
                "The node. Changing it migrates the VM."
            } else {
                "The node. Changing it replaces the VM."
            },
        )
        .required()
        .matching("[A-Za-z0-9.-]+", "a node's name"),
        object(
            "cpu",
            "",
            "The processors.",
            "cores sockets type flags vcpus=hotplugged limit units numa affinity architecture",
        ),
        object("vga", "vga", "The display.", "type memory clipboard"),
        object(
            "rng",
            "rng0",
            "A source of random numbers.",
            "source max_bytes period",
        ),
        Attr::nested(
            "cdrom",
            Nesting::Map,
            "The CD-ROM drives, by their slot, such as `ide2`.",
            medium,
        ),
        Attr::bool(
            "reboot_after_update",
            "Whether a change that needs a restart gets one. Unless this is set, it stays pending.",
        ),
        flag(
            "stop_on_destroy",
            false,
            "Whether a destroy stops the VM hard even if it has a guest agent.",
        ),
        flag(
            "purge_on_destroy",
            true,
            "Whether a destroy also removes the VM from HA, replication and backup jobs.",
        ),
        flag(
            "delete_unreferenced_disks_on_destroy",
            is_plain,
            "Whether a destroy also removes volumes that carry the VM's id but are not attached to it.",
        ),
        Attr::nested("timeouts", Nesting::Single, "How long to wait.", timeouts),
    ];
    [own, tags, borrowed("", "name description")].concat()
}

fn cloned() -> Vec<Attr> {
    let source = vec![
        Attr::int(
            "source_vm_id",
            "The template or VM to copy. Changing it replaces the VM.",
        )
        .required()
        .between(100, 999_999_999),
        flag(
            "full",
            true,
            "Whether the disks are copied, rather than linked to the template's.",
        ),
        Attr::int("retries", "How often a failing copy is tried in all.")
            .computed()
            .default(3)
            .between(1, 10),
        Attr::string("pool_id", "The pool that the copy is put in."),
    ];
    let copying = "source_node_name=node_name target_datastore=datastore_id target_format=file_format snapshot_name bandwidth_limit";
    let trunks = Attr::typed(
        "trunks",
        Type::Number.set(),
        "The VLANs that pass through it.",
    )
    .between(1, 4094);
    let devices = "bridge model mac_address tag=vlan_id firewall link_down=disconnected rate_limit mtu queues";
    let drives = "datastore_id size_gb=size format=file_format import_from aio cache discard iothread ssd backup replicate serial";
    let drives = with_doc(borrowed("disk", drives), "datastore_id", "The storage.");
    let volume = vec![
        Attr::string(
            "file",
            "A volume that exists, by its id, or `<storage>:<GiB>` for a new one.",
        )
        .conflicts_with("import_from"),
        Attr::string(
            "media",
            "`cdrom` makes it a CD-ROM drive with `file` in it.",
        )
        .one_of(&["cdrom", "disk"]),
    ];
    let slots = vec![
        Attr::strings(
            "disk",
            "Drives, such as `scsi1`. A disk is detached, and kept as `unusedN`.",
        )
        .matching(BUSES, "slots such as scsi1"),
        Attr::strings("network", "Network devices, such as `net1`.")
            .matching(NETWORK_SLOTS, "net0 to net31"),
    ];
    vec![
        Attr::nested(
            "clone",
            Nesting::Single,
            "What to copy, and how. Only `source_vm_id` matters once the VM is made.",
            [source, borrowed("clone", copying)].concat(),
        )
        .required(),
        flag("started", true, "Whether the VM runs."),
        object(
            "memory",
            "",
            "The memory.",
            "size=dedicated balloon=floating shares hugepages keep_hugepages",
        ),
        Attr::nested(
            "network",
            Nesting::Map,
            "The network devices to manage, by their slot, such as `net0`. One that is named inherits only its bridge, model and MAC address.",
            [borrowed("network_device", devices), vec![trunks]].concat(),
        ),
        Attr::nested(
            "disk",
            Nesting::Map,
            "The disks to manage, by their slot, such as `scsi0`.",
            [drives, volume].concat(),
        ),
        Attr::nested("delete", Nesting::Single, "The slots to keep empty.", slots),
    ]
}

const NETWORK_SLOTS: &str = "net([0-9]|[12][0-9]|3[01])";

impl Face {
    pub fn doc(self) -> &'static str {
        match self {
            Self::Plain => {
                "A VM without disks or a network, as in bpg/proxmox's experimental type. It is never started or stopped."
            }
            Self::Cloned => {
                "A copy of a template or VM, of which only what the configuration names is managed. What it stops naming stays as it is."
            }
        }
    }

    pub fn attributes(self) -> &'static [Attr] {
        static PLAIN: LazyLock<Vec<Attr>> =
            LazyLock::new(|| [shared(Face::Plain), borrowed("", "template")].concat());
        static CLONED: LazyLock<Vec<Attr>> =
            LazyLock::new(|| [shared(Face::Cloned), cloned()].concat());
        match self {
            Self::Plain => &PLAIN,
            Self::Cloned => &CLONED,
        }
    }

    /// The face's attribute that a path of the VM lies in; empty if it has none.
    pub fn attribute_for(self, path: &str) -> &'static str {
        let name = match path.split('.').next().unwrap_or_default() {
            "vm_id" => "id",
            "network_device" => "network",
            "extra_cdrom" => "cdrom",
            name => name,
        };
        let own = self.attributes().iter().find(|it| it.name == name);
        own.map_or("", |it| it.name)
    }

    pub fn reword(self, mut finding: Diagnostic) -> Diagnostic {
        for (theirs, own) in [
            ("clone.vm_id", "clone.source_vm_id"),
            ("`vm_id", "`id"),
            ("`size`", "`size_gb`"),
            ("`size =", "`size_gb ="),
            ("`file_format`", "`format`"),
            ("clone.datastore_id", "clone.target_datastore"),
            ("`network_device.", "`network.net"),
            ("another `interface`", "another slot"),
            ("remove the block or add", "add"),
        ] {
            finding.detail = finding.detail.replace(theirs, own);
        }
        let sentences = finding.detail.split_inclusive(". ");
        finding.detail = String::from_iter(
            sentences.filter(|it| !it.contains("`migrate") && !it.contains("`reimage")),
        );
        finding.path = self.attribute_for(&finding.path).into();
        finding
    }

    pub fn reworded(self, findings: Diagnostics) -> impl Iterator<Item = Diagnostic> {
        findings.into_iter().map(move |it| self.reword(it))
    }
}

pub fn validate(config: &Value, diagnostics: &mut Diagnostics) {
    for (map, slots, example) in [
        ("cdrom", BUSES, "ide2"),
        ("disk", BUSES, "scsi0"),
        ("network", NETWORK_SLOTS, "net0"),
    ] {
        let slots = Regex::new(&format!("^(?:{slots})$"));
        let removed = config
            .get("delete")
            .get(map.replace("cdrom", "disk").as_str());
        for (slot, device) in config.get(map).entries() {
            let problem = if !slots.as_ref().is_ok_and(|it| it.is_match(slot)) {
                format!("{slot:?} is no such slot as {example}.")
            } else if removed.strings().any(|it| it == slot) {
                format!("{slot} is in `delete` too.")
            } else if device.get("file").text().ends_with(":cloudinit") {
                format!(
                    "{slot} cannot be a cloud-init drive here. Give the template one, or use `proxmox_virtual_environment_vm`."
                )
            } else {
                continue;
            };
            diagnostics.error(map, format!("Invalid {map}"), problem);
        }
    }
    if !config["rng"].is_null() && config["rng"].is_known() && config["rng"]["source"].is_null() {
        diagnostics.error(
            "rng",
            "Missing source",
            "`rng` needs a `source`, such as `/dev/urandom`.",
        );
    }
}
