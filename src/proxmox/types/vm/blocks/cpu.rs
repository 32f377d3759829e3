//! `cpu` and `numa`

use tfplugin::Attr;

use super::{amount, flag, hotplugs, text};
use crate::proxmox::guest::settings::{Declare, Slot};
use crate::proxmox::object::binding::Bind;

const CPU: &[&str] = &["VM.Config.CPU"];
const RANGES: &str = r"\d+(-\d+)?(;\d+(-\d+)?)*";

pub fn attributes() -> Vec<Attr> {
    let cpu = Attr::block(
        "cpu",
        "The processors.",
        vec![
            Attr::int("cores", "Cores per socket.")
                .default(1)
                .between(1, 2304)
                .key("cores"),
            Attr::int("sockets", "Sockets.")
                .default(1)
                .between(1, 16)
                .key("sockets"),
            Attr::string(
                "type",
                "The processor model, such as `host` or `x86-64-v2-AES`.",
            )
            .default("qemu64")
            .key("cpu")
            .head("cputype")
            .explicit(),
            Attr::strings("flags", "Features to add or take away, such as `+aes`.")
                .matching(
                    r"[+-][\w.-]+",
                    "a list of flags that each start with + or -",
                )
                .key("cpu")
                .property("flags")
                .separator(";"),
            amount(
                "hotplugged",
                "How many of the processors are plugged in; all if 0.",
            )
            .key("vcpus")
            .restarts_when(|edit| !hotplugs(edit.options, "cpu")),
            Attr::float(
                "limit",
                "The most host processors that the VM may use; no limit if 0.",
            )
            .default(0)
            .between(0, 128)
            .key("cpulimit")
            .live(),
            Attr::int("units", "The VM's weight against others.")
                .computed()
                .between(0, 262_144)
                .key("cpuunits")
                .foreseeable(true)
                .absent(0)
                .live(),
            flag("numa", "Whether the VM sees NUMA nodes.").key("numa"),
            text("affinity", "The host cores to run on, such as `0,2-5`.")
                .matching(
                    r"\d+(-\d+)?(,\d+(-\d+)?)*",
                    "cores and ranges, such as 0,2-5",
                )
                .key("affinity")
                .root_only(),
            text("architecture", "The architecture to emulate.")
                .one_of(&["aarch64", "x86_64"])
                .key("arch")
                .root_only(),
        ],
    );
    let numa = Attr::blocks(
        "numa",
        "A NUMA node.",
        vec![
            Attr::string("device", "`numa0` to `numa7`.")
                .required()
                .matching("numa[0-7]", "numa0 to numa7"),
            Attr::string("cpus", "The VM's processors on this node, such as `0-3;6`.")
                .required()
                .matching(RANGES, "ranges such as 0-3;6")
                .property("cpus"),
            Attr::int("memory", "Its memory, in MiB.")
                .required()
                .at_least(0)
                .property("memory"),
            text("hostnodes", "The host's NUMA nodes to use.")
                .matching(RANGES, "ranges such as 0-1")
                .property("hostnodes"),
            Attr::string("policy", "How strictly memory comes from `hostnodes`.")
                .default("preferred")
                .one_of(&["bind", "interleave", "preferred"])
                .property("policy"),
        ],
    )
    .slot(Slot::Named {
        field: "device",
        holds: |key, _| key.starts_with("numa") && key != "numa",
    });
    vec![cpu.needs(CPU).restarts(), numa.needs(CPU).restarts()]
}
