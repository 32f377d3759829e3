//! Who and where the container is, and how the provider treats it.

use pve::api::Options;
use tfplugin::{Attr, Value};

use super::{by_its_own_step, file_id, flag, text};
use crate::proxmox::guest::awaited;
use crate::proxmox::guest::common::{pool_id, seconds, vm_id};
use crate::proxmox::guest::settings::{Declare, LIVE};
use crate::proxmox::object::binding::Bind;

const SYSTEMS: &[&str] = &[
    "alpine",
    "archlinux",
    "centos",
    "debian",
    "devuan",
    "fedora",
    "gentoo",
    "nixos",
    "opensuse",
    "ubuntu",
    "unmanaged",
];

fn is_on(options: &Options, key: &str) -> Value {
    (options.get(key) == Some("1")).into()
}

pub fn attributes() -> Vec<Attr> {
    vec![
        Attr::legacy_id("The container's id, as text."),
        vm_id("The container's id; a free one if omitted.").computed().replaces_guest(),
        Attr::string("node_name", "The node. Changing it replaces the container, unless `migrate` is set.")
            .required()
            .matching("[A-Za-z0-9.-]+", "a node's name")
            .tracked().costs("replaces the guest, or with `migrate` moves it").needs(&["VM.Migrate"]),
        flag("migrate", "Whether the container is migrated, with its volumes and a restart, whenever it is not on `node_name`."),
        pool_id("The pool to be in. Omitting it leaves the container's pool alone; changing it to `\"\"` takes the container out.")
            .default("")
            .observed()
            .not_inherited()
            .sticky(true).costs(LIVE).needs(&["Pool.Allocate"]).also_needs("`VM.Allocate` or `Permissions.Modify` on the guest"),
        Attr::bool("started", "Whether the container runs. Templates ignore it.").default(true).observed().not_inherited().costs("starts the guest or shuts it down").needs(&["VM.PowerMgmt"]),
        flag("template", "Whether the container is converted to a template, which cannot be undone.")
            .key("template")
            .custom(is_on, by_its_own_step)
            .not_inherited()
            .tracked().costs("shuts a running guest down").also_needs("`VM.Allocate`"),
        flag("unprivileged", "Whether the container's root is an ordinary user of the node.")
            .key("unprivileged")
            .custom(is_on, by_its_own_step)
            .sticky(true).costs("replaces the guest"),
        Attr::block("operating_system", "What runs in the container.", vec![
            file_id("template_file_id", "The archive to unpack; needed unless the container is a clone or imported.").creation_only().replaces_guest(),
            Attr::string("type", "The distribution, whose network files Proxmox writes; none for `unmanaged`.")
                .default("unmanaged")
                .one_of(SYSTEMS)
                .key("ostype")
                .sticky(true)
                .needs(super::OPTIONS)
                .restarts(),
        ]),
        Attr::block("clone", "Makes the container as a copy. What the configuration leaves out is inherited.", vec![
            vm_id("The template or stopped container to copy.").required().costs("replaces the guest").needs(&["VM.Clone"]),
            text("node_name", "The node of the source; it is found wherever it is."),
            text("datastore_id", "The storage for the copied volumes; the source's if omitted."),
            Attr::bool("full", "Whether the volumes are copied, rather than linked to the template's.").default(true),
        ])
        .creation_only(),
        Attr::block("wait_for_ip", "The addresses to wait for after a start, for up to `timeout_start`. Without it, any address is waited for, for 10 seconds.", awaited::attributes("How long to wait; at its default, `timeout_start`.", Some("5m"))),
        Attr::bool("purge_on_destroy", "Whether a destroy also removes the container from HA, replication and backup jobs.").default(true),
        flag("delete_unreferenced_disks_on_destroy", "Whether a destroy also removes volumes that carry the container's id but are not attached to it."),
        seconds("timeout_migrate", 1800, "Seconds to wait for a migration; at its default, `timeout_update`."),
        seconds("timeout_clone", 1800, "Seconds to wait for a copy, locks included."),
        seconds("timeout_create", 1800, "Seconds to wait for a create."),
        seconds("timeout_delete", 60, "Seconds that the container gets to shut down before it is stopped hard and destroyed."),
        seconds("timeout_start", 300, "Seconds to wait for a start, and for the addresses of `wait_for_ip`.")
            .deprecated("bpg/proxmox is removing it. Here it still limits each start."),
        seconds("timeout_update", 1800, "Seconds to wait for each step of an update, a shutdown included."),
        Attr::string_map("ipv4", "The first IPv4 address of each interface but `lo`, by name.").read_only(),
        Attr::string_map("ipv6", "The first IPv6 address of each interface but `lo`, by name.").read_only(),
        Attr::string("fingerprint", "The root volume and MAC addresses by which the container is told from another with the same id.").read_only(),
        Attr::strings("volumes", "The volumes that belong to the container, detached ones included. They go when it is destroyed or replaced.").read_only(),
    ]
}
