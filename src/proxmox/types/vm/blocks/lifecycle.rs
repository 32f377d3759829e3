//! Who and where the VM is, and how the provider treats it.

use tfplugin::{Attr, Type};

use super::{OPTIONS, by_its_own_step, flag, text};
use crate::proxmox::guest::common::{pool_id, seconds, vm_id};
use crate::proxmox::guest::settings::{Declare, LIVE};
use crate::proxmox::object::binding::Bind;

pub fn attributes() -> Vec<Attr> {
    let addresses = |name, doc| Attr::typed(name, Type::String.list().list(), doc).read_only();
    vec![
        Attr::legacy_id("The VM's id, as text."),
        vm_id("The VM's id; a free one if omitted.").computed().replaces_guest(),
        Attr::string("node_name", "The node. Changing it replaces the VM, unless `migrate` is set.")
            .required()
            .matching("[A-Za-z0-9.-]+", "a node's name")
            .tracked().costs("replaces the guest, or with `migrate` moves it").needs(&["VM.Migrate"]),
        flag("migrate", "Whether the VM is migrated, with its disks, whenever it is not on `node_name`."),
        pool_id("The pool to be in. Omitting it leaves the VM's pool alone; changing it to `\"\"` takes the VM out.")
            .default("")
            .observed()
            .not_inherited()
            .sticky(true).costs(LIVE).needs(&["Pool.Allocate"]).also_needs("`VM.Allocate` or `Permissions.Modify` on the guest"),
        Attr::bool("started", "Whether the VM runs. Templates ignore it.").default(true).observed().not_inherited().costs("starts the guest or shuts it down").needs(&["VM.PowerMgmt"]),
        flag("template", "Whether the VM is converted to a template, which cannot be undone.")
            .key("template")
            .custom(|options, key| (options.get(key) == Some("1")).into(), by_its_own_step)
            .needs(OPTIONS)
            .not_inherited()
            .tracked().costs("shuts a running guest down").also_needs("`VM.Allocate`"),
        Attr::block("clone", "Makes the VM as a copy. What the configuration leaves out is inherited.", vec![
            vm_id("The template or VM to copy.").required().costs("replaces the guest").needs(&["VM.Clone"]),
            text("node_name", "The node of the source; it is found wherever it is."),
            text("datastore_id", "The storage for the copied disks; the source's if omitted."),
            Attr::bool("full", "Whether the disks are copied, rather than linked to the template's.").default(true),
            Attr::string("file_format", "The format of the copied disks, on a storage of files.").one_of(&["qcow2", "raw", "vmdk"]),
            Attr::string("snapshot_name", "The snapshot of the source to copy, in place of its present state."),
            Attr::int("bandwidth_limit", "The most KiB a second that the copy may take.").at_least(0),
            Attr::int("retries", "How often a failing copy is tried in all. Waiting for a lock does not count.").default(1).at_least(0),
        ])
        .creation_only(),
        flag("reboot", "Whether the VM is restarted once after it is created."),
        Attr::bool("reboot_after_update", "Whether a change that needs a restart gets one. Otherwise it stays pending.").default(true),
        flag("stop_on_destroy", "Whether a destroy stops the VM hard even if it has a guest agent."),
        Attr::bool("purge_on_destroy", "Whether a destroy also removes the VM from HA, replication and backup jobs.").default(true),
        Attr::bool("delete_unreferenced_disks_on_destroy", "Whether a destroy also removes volumes that carry the VM's id but are not attached to it.").default(true),
        seconds("timeout_clone", 1800, "Seconds to wait for a copy, locks included."),
        seconds("timeout_create", 1800, "Seconds to wait for a create, and for each step that allocates or grows a disk."),
        seconds("timeout_migrate", 1800, "Seconds to wait for a migration."),
        seconds("timeout_move_disk", 1800, "Seconds to wait for a disk to move.").deprecated("bpg/proxmox is removing it. Here it still limits each move of a disk."),
        seconds("timeout_reboot", 1800, "Seconds to wait for the shutdown that a restart begins with."),
        seconds("timeout_shutdown_vm", 1800, "Seconds that a guest gets to shut down before it is stopped hard."),
        seconds("timeout_start_vm", 1800, "Seconds to wait for a start."),
        seconds("timeout_stop_vm", 300, "Seconds to wait for a hard stop."),
        addresses("ipv4_addresses", "The IPv4 addresses of each interface, in the guest agent's order, loopback included."),
        addresses("ipv6_addresses", "The IPv6 addresses of each interface, in the same order."),
        Attr::strings("network_interface_names", "The name of each interface, in the same order.").read_only(),
        Attr::strings("mac_addresses", "The MAC address of each interface in the same order, or without an agent of each network device. Set one with `network_device.mac_address`.").computed(),
        Attr::string("smbios_uuid", "The UUID by which the VM is told from another with the same id.").read_only(),
        Attr::strings("volumes", "The volumes that belong to the VM, detached ones included. They go when it is destroyed or replaced.").read_only(),
    ]
}
