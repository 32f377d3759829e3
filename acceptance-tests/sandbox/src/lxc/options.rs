//! Every option of a container's configuration, with its type.

use std::net::IpAddr;

use crate::guest::formats::*;
use crate::guest::types::Type::{
    Bool, Checked, Int, Number, OneOf, Pattern, Properties, Size, Text,
};
use crate::guest::types::{Format, Options, PLAIN, Type, UNBOUNDED, Verdict, family};
use crate::params::split_list;

pub static OPTIONS: Options = Options {
    single: &[
        (
            "console debug onboot protection template unprivileged",
            Bool,
        ),
        ("arch", OneOf("amd64 i386 arm64 armhf riscv32 riscv64")),
        ("cmode", OneOf("shell console tty")),
        ("cores", Int(1, 8192)),
        ("cpulimit", Number(0, 8192)),
        ("cpuunits", Int(0, 500_000)),
        ("description", DESCRIPTION),
        ("entrypoint", Pattern(r"[^\x00-\x08\x0a-\x1F\x7F]+")),
        (
            "env",
            Pattern(r"\w+=[^\x00-\x08\x0a-\x1F\x7F]*(\x00\w+=[^\x00-\x08\x0a-\x1F\x7F]*)*"),
        ),
        ("features", Properties(&FEATURES)),
        ("hookscript", VOLUME_ID),
        ("hostname", DNS_NAME),
        (
            "lock",
            OneOf(
                "backup create destroyed disk fstrim migrate mounted rollback snapshot snapshot-delete",
            ),
        ),
        ("memory", Int(16, UNBOUNDED)),
        ("nameserver", Checked(name_servers)),
        ("ostype", OneOf(OS_TYPES)),
        ("rootfs", Properties(&ROOTFS)),
        ("searchdomain", DNS_NAMES),
        ("startup", STARTUP),
        ("swap", Int(0, UNBOUNDED)),
        ("tags", TAGS),
        ("timezone", Text),
        ("tty", Int(0, 6)),
    ],
    numbered: &[
        ("dev", 256, Properties(&DEVICE)),
        ("mp", 256, Properties(&MOUNT_POINT)),
        ("net", 32, Properties(&NIC)),
        ("unused", 256, Properties(&UNUSED)),
    ],
};

pub const OS_TYPES: &str =
    "debian devuan ubuntu centos fedora opensuse archlinux alpine gentoo nixos unmanaged";

/// Whether `key` mounts a volume or a path of the host; `unusedN` does not.
pub fn is_mount(key: &str) -> bool {
    matches!(family(key), "rootfs" | "mp")
}

const MOUNT: &[(&str, Type)] = &[
    ("volume", Checked(mount_path)),
    ("acl quota replicate ro shared", Bool),
    (
        "mountoptions",
        Pattern("((discard|lazytime|noatime|nodev|noexec|nosuid)(;|$))+"),
    ),
    ("idmap", Text),
    ("size", Size),
];

static ROOTFS: Format = Format {
    default_key: Some("volume"),
    required: &["volume"],
    fields: &[MOUNT],
    ..PLAIN
};

pub static MOUNT_POINT: Format = Format {
    default_key: Some("volume"),
    required: &["volume", "mp"],
    fields: &[
        MOUNT,
        &[("mp", Checked(mount_path)), ("backup keepattrs", Bool)],
    ],
    ..PLAIN
};

static UNUSED: Format = Format {
    default_key: Some("volume"),
    required: &["volume"],
    fields: &[&[("volume", VOLUME_ID)]],
    ..PLAIN
};

pub static FEATURES: Format = Format {
    fields: &[&[
        ("force_rw_sys fuse keyctl mknod nesting", Bool),
        ("mount", Pattern("[a-zA-Z0-9_; ]+")),
    ]],
    ..PLAIN
};

static DEVICE: Format = Format {
    default_key: Some("path"),
    required: &["path"],
    fields: &[&[
        (
            "path",
            Checked(|path| {
                require(
                    path.starts_with("/dev/"),
                    &format!("{path} is not a valid device path"),
                )
            }),
        ),
        ("deny-write", Bool),
        ("uid gid", Int(0, UNBOUNDED)),
        ("mode", Pattern("0[0-7]{3}")),
    ]],
    ..PLAIN
};

pub static NIC: Format = Format {
    required: &["name"],
    fields: &[&[
        ("name bridge", Pattern(r"[-_.\w]+")),
        ("firewall host-managed link_down", Bool),
        ("gw", IPV4),
        ("gw6", IPV6),
        ("hwaddr", MAC),
        ("ip", IPV4_CONFIG),
        ("ip6", IPV6_CONFIG),
        ("mtu", Int(64, 65_535)),
        ("rate", Number(0, UNBOUNDED)),
        ("tag", Int(1, 4094)),
        ("trunks", Pattern(r"\d+(;\d+)*")),
        ("type", OneOf("veth")),
    ]],
    ..PLAIN
};

fn mount_path(path: &str) -> Verdict {
    let escapes = path.split('/').any(|part| part == "." || part == "..");
    require(
        !escapes,
        &format!("{path} contains illegal character sequences"),
    )
}

fn name_servers(list: &str) -> Verdict {
    let valid = split_list(list).into_iter().all(|server| {
        server
            .split('%')
            .next()
            .is_some_and(|ip| ip.parse::<IpAddr>().is_ok())
    });
    require(valid, "value does not look like a valid IP address")
}
