//! Plain options of the container.

use tfplugin::{Attr, Value};

use super::{OPTIONS, amount, file_id, flag, unordered};
use crate::proxmox::guest::common::{description, startup, tags};
use crate::proxmox::guest::settings::{Declare, Slot};
use crate::proxmox::object::binding::Bind;

const MOST_MEBIBYTES: i64 = 268_435_456;
const MOST_IDS: i64 = u32::MAX as i64;

fn check_environment(variables: &Value) -> Result<(), String> {
    for (name, value) in variables.entries() {
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(format!(
                "must have names of letters, digits and `_`, unlike {name:?}"
            ));
        }
        if value
            .text()
            .chars()
            .any(|c| c.is_ascii_control() && c != '\t')
        {
            return Err(format!(
                "cannot hold a line break or control character, as {name} does"
            ));
        }
        if value.text().ends_with([' ', '\t']) {
            return Err(format!(
                "cannot have a value that ends in a space, as {name} does, since Proxmox drops it"
            ));
        }
    }
    Ok(())
}

fn environment() -> Attr {
    Attr::string_map(
        "environment_variables",
        "The environment of the container's first process.",
    )
    .validate(check_environment)
    .normalized(|variables| {
        Value::object(
            variables
                .entries()
                .filter(|(_, value)| !value.is_null())
                .map(|(name, value)| (name, value.clone())),
        )
    })
    .key("env")
    .unencoded()
    .codec(
        |text| {
            Value::object(
                text.split('\0')
                    .filter_map(|pair| pair.split_once('='))
                    .map(|(name, value)| (name, value.into())),
            )
        },
        |variables| {
            let set = variables.entries().filter(|(_, value)| !value.is_null());
            Vec::from_iter(set.map(|(name, value)| format!("{name}={value}"))).join("\0")
        },
    )
    .needs(OPTIONS)
    .restarts()
}

fn features() -> Attr {
    let roots = |name, doc| flag(name, doc).property(name).root_only();
    Attr::block("features", "What the container may do. Only root@pam may change any but `nesting`, or any of a privileged container.", vec![
        flag("nesting", "Whether it may run containers, as recent systemd needs.").property("nesting").needs(&["VM.Allocate"]),
        roots("fuse", "Whether it may mount FUSE file systems."),
        roots("keyctl", "Whether it may use the kernel's keyring."),
        roots("mknod", "Whether it may make device nodes."),
        Attr::strings("mount", "The file systems that it may mount, such as `nfs` and `cifs`.")
            .matching(r"\w+", "a list of file system types")
            .normalized(unordered)
            .property("mount")
            .separator(";")
            .root_only(),
    ])
    .slot(Slot::Shared("features"))
    .restarts()
}

pub fn attributes() -> Vec<Attr> {
    let id = |name, doc| Attr::int(name, doc).required().between(0, MOST_IDS);
    vec![
        description(),
        tags(),
        startup(),
        environment(),
        features(),
        Attr::bool(
            "start_on_boot",
            "Whether the container starts with its node.",
        )
        .default(true)
        .key("onboot")
        .absent(false)
        .needs(OPTIONS)
        .not_inherited(),
        flag(
            "protection",
            "Whether Proxmox refuses to remove the container or to change its mount points.",
        )
        .key("protection")
        .needs(OPTIONS)
        .not_inherited(),
        file_id(
            "hook_script_file_id",
            "An executable snippet that Proxmox runs at each start and stop.",
        )
        .key("hookscript")
        .names_a_file()
        .root_only(),
        Attr::block(
            "console",
            "The consoles.",
            vec![
                Attr::bool("enabled", "Whether the container has /dev/console.")
                    .default(true)
                    .key("console"),
                Attr::string("type", "What Proxmox's console opens.")
                    .default("tty")
                    .one_of(&["console", "shell", "tty"])
                    .key("cmode"),
                Attr::int("tty_count", "The number of terminals.")
                    .default(2)
                    .between(0, 6)
                    .key("tty"),
            ],
        )
        .needs(OPTIONS)
        .restarts(),
        Attr::block(
            "cpu",
            "The processor.",
            vec![
                Attr::string(
                    "architecture",
                    "The architecture of the container's programs.",
                )
                .default("amd64")
                .one_of(&["amd64", "arm64", "armhf", "i386", "riscv32", "riscv64"])
                .key("arch")
                .sticky(true)
                .needs(OPTIONS)
                .restarts(),
                Attr::int("cores", "The number of cores; all of the node's if 0.")
                    .default(1)
                    .between(0, 8192)
                    .key("cores")
                    .absent(0)
                    .explicit()
                    .codec(Value::parse_number, |cores| {
                        if cores.is_empty() {
                            String::new()
                        } else {
                            cores.to_string()
                        }
                    }),
                Attr::float("limit", "The most processor time, in cores; no limit if 0.")
                    .default(0)
                    .between(0, 8192)
                    .key("cpulimit"),
                Attr::int(
                    "units",
                    "Its weight against other guests; Proxmox's default if 0.",
                )
                .computed()
                .between(0, 500_000)
                .key("cpuunits")
                .foreseeable(true)
                .absent(0),
            ],
        )
        .needs(&["VM.Config.CPU"]),
        Attr::block(
            "memory",
            "The memory.",
            vec![
                Attr::int("dedicated", "Memory, in MiB.")
                    .default(512)
                    .measured(16, MOST_MEBIBYTES, "MiB")
                    .key("memory")
                    .explicit(),
                amount("swap", "Swap space, in MiB.")
                    .between(0, MOST_MEBIBYTES)
                    .key("swap")
                    .absent(512)
                    .explicit(),
            ],
        )
        .needs(&["VM.Config.Memory"]),
        Attr::blocks(
            "device_passthrough",
            "A device of the node. Only root@pam may change these.",
            vec![
                Attr::string("path", "The device's path.")
                    .required()
                    .matching(r"\s*/dev/[^,]+", "a path under /dev")
                    .head("path")
                    .names_a_file(),
                flag("deny_write", "Whether the device is read-only.").property("deny-write"),
                amount("uid", "The owner of the device in the container.").property("uid"),
                amount("gid", "The group of the device in the container.").property("gid"),
                Attr::string("mode", "The device's permissions.")
                    .default("0660")
                    .matching("0[0-7]{3}", "an octal mode such as 0660")
                    .property("mode"),
            ],
        )
        .count(0, 128)
        .slot(Slot::Packed("dev"))
        .root_only()
        .restarts_when(|edit| edit.options.get(edit.slot).is_some()),
        Attr::blocks(
            "idmap",
            "Maps a range of ids to the node's. The API has no call for it.",
            vec![
                Attr::string("type", "Whether it maps users or groups.")
                    .required()
                    .one_of(&["uid", "gid"]),
                id("container_id", "The first id in the container."),
                id("host_id", "The first id on the node."),
                id("size", "The number of ids.").at_least(1),
            ],
        )
        .costs("restarts a running guest, and is written over SSH"),
    ]
}
