//! `agent`

use tfplugin::Attr;

use super::{OPTIONS, flag};
use crate::proxmox::guest::awaited;
use crate::proxmox::guest::common::duration;
use crate::proxmox::guest::settings::{Declare, Slot};
use crate::proxmox::object::binding::Bind;

pub fn attributes() -> Vec<Attr> {
    let wait_for_ip = Attr::block(
        "wait_for_ip",
        "Which addresses to wait for after a start; by default, one of either family.",
        [
            vec![flag(
                "disabled",
                "Whether the agent is never asked for addresses.",
            )],
            awaited::attributes("How long to wait, in place of `agent.timeout`.", None),
        ]
        .concat(),
    );
    let agent = Attr::block(
        "agent",
        "The QEMU guest agent.",
        vec![
            flag(
                "enabled",
                "Whether the guest runs the agent, which reports addresses and shuts down cleanly.",
            )
            .head("enabled")
            .explicit(),
            flag(
                "trim",
                "Whether disks are trimmed after a move or a migration.",
            )
            .property("fstrim_cloned_disks")
            .restarts_when(|edit| edit.options.get(edit.slot).is_none()),
            Attr::string("type", "How the agent is connected.")
                .default("virtio")
                .one_of(&["isa", "virtio"])
                .property("type"),
            duration(
                "timeout",
                "How long an apply that starts the VM waits for its addresses, such as `5m`.",
            )
            .default("15m"),
            wait_for_ip,
        ],
    );
    vec![agent.slot(Slot::Shared("agent")).needs(OPTIONS).restarts()]
}
