//! `memory`

use tfplugin::{Attr, Value};

use super::{amount, flag, hotplugs, text};
use crate::proxmox::guest::settings::{Declare, Edit};
use crate::proxmox::object::binding::Bind;

/// Unplugging memory fails as often as not, so only growth is done live.
fn grows_live(edit: &Edit) -> bool {
    hotplugs(edit.options, "memory") && edit.to.as_int() > edit.from.as_int()
}

fn switches_balloon(edit: &Edit) -> bool {
    edit.to.is_unknown() || (edit.options.get("balloon") == Some("0")) != edit.to.is_empty()
}

pub fn attributes() -> Vec<Attr> {
    let memory = Attr::block(
        "memory",
        "The memory.",
        vec![
            Attr::int("dedicated", "Memory in MiB.")
                .default(512)
                .measured(16, 268_435_456, "MiB")
                .key("memory")
                .head("current")
                .restarts_when(|edit| !grows_live(edit)),
            amount(
                "floating",
                "The least memory that ballooning leaves, in MiB; 0 turns ballooning off.",
            )
            .key("balloon")
            .explicit()
            .restarts_when(switches_balloon),
            Attr::int("shares", "Its weight when the node shares out memory by ballooning; 1000 unless set, and 0 for none.")
                .between(0, 50_000)
                .key("shares")
                .default(1000)
                .implied()
                .live(),
            amount("shared", "Memory shared with the host (ivshmem), in MiB.")
                .key("ivshmem")
                .custom(
                    |options, key| {
                        Value::parse_number(options.properties(key).get("size").unwrap_or_default())
                    },
                    |options, key, size| {
                        if size.is_empty() {
                            options.remove(key);
                            return Ok(());
                        }
                        options.edit(key, |shared| shared.set("size", Some(&size.to_string())))
                    },
                )
                .root_only(),
            text("hugepages", "The size of huge pages to use, in MiB.")
                .one_of(&["1024", "2", "any"])
                .key("hugepages")
                .root_only(),
            flag(
                "keep_hugepages",
                "Whether huge pages stay allocated after a shutdown.",
            )
            .key("keephugepages")
            .root_only(),
        ],
    );
    vec![memory.needs(&["VM.Config.Memory"]).restarts()]
}
