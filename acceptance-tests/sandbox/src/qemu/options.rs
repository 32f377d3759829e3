//! Every option of a VM's configuration, with its type.

use std::net::IpAddr;

use super::{drive, nic};
use crate::guest::formats::*;
use crate::guest::types::Type::{Bool, Checked, Int, Number, OneOf, Pattern, Properties, Text};
use crate::guest::types::{
    Format, Options, PLAIN, Type, UNBOUNDED, Verdict, family, has_word, matches,
};
use crate::params::split_list;

pub static OPTIONS: Options = Options {
    single: &[
        (
            "acpi allow-ksm autostart ciupgrade freeze keephugepages kvm localtime numa",
            Bool,
        ),
        ("onboot protection reboot tablet tdf template", Bool),
        (
            "args cipassword ciuser searchdomain intel-tdx vmstatestorage",
            Text,
        ),
        ("cores smp sockets vcpus", Int(1, UNBOUNDED)),
        ("balloon migrate_speed", Int(0, UNBOUNDED)),
        ("affinity", Pattern(r"\d+(-\d+)?(,\d+(-\d+)?)*")),
        ("agent", Properties(&AGENT)),
        ("amd-sev", Properties(&SEV)),
        ("arch", OneOf("x86_64 aarch64")),
        ("audio0", Properties(&AUDIO)),
        ("bios", OneOf("seabios ovmf")),
        ("boot", Properties(&BOOT)),
        ("bootdisk", Pattern(r"(ide|sata|scsi|virtio)\d+")),
        ("cdrom", Properties(&drive::IDE)),
        ("cicustom", Properties(&CICUSTOM)),
        ("citype", OneOf("configdrive2 nocloud opennebula")),
        ("cpu", Checked(cpu)),
        ("cpulimit", Number(0, 128)),
        ("cpuunits", Int(1, 262_144)),
        ("description", DESCRIPTION),
        ("efidisk0", Properties(&drive::EFI)),
        ("hookscript", VOLUME_ID),
        ("hotplug", Checked(hotplug)),
        ("hugepages", OneOf("any 2 1024")),
        ("ivshmem", Properties(&IVSHMEM)),
        ("keyboard", OneOf(KEYBOARDS)),
        (
            "lock",
            OneOf(
                "backup clone create migrate rollback snapshot snapshot-delete suspending suspended",
            ),
        ),
        ("machine", Properties(&MACHINE)),
        ("memory", Properties(&MEMORY)),
        ("migrate_downtime", Number(0, UNBOUNDED)),
        ("name", DNS_NAME),
        ("nameserver", Checked(addresses)),
        (
            "ostype",
            OneOf("other wxp w2k w2k3 w2k8 wvista win7 win8 win10 win11 l24 l26 solaris"),
        ),
        ("rng0", Properties(&RNG)),
        (
            "scsihw",
            OneOf("lsi lsi53c810 virtio-scsi-pci virtio-scsi-single megasas pvscsi"),
        ),
        ("shares", Int(0, 50_000)),
        ("smbios1", Properties(&SMBIOS)),
        ("spice_enhancements", Properties(&SPICE)),
        ("sshkeys", URL_ENCODED),
        (
            "startdate",
            Pattern(r"now|\d{4}-\d{1,2}-\d{1,2}(T\d{1,2}:\d{1,2}:\d{1,2})?"),
        ),
        ("startup", STARTUP),
        ("tags", TAGS),
        ("tpmstate0", Properties(&drive::TPM)),
        ("vga", Properties(&VGA)),
        (
            "vmgenid",
            Pattern("[a-fA-F0-9]{8}(-[a-fA-F0-9]{4}){3}-[a-fA-F0-9]{12}|[01]"),
        ),
        ("watchdog", Properties(&WATCHDOG)),
    ],
    numbered: &[
        ("ide", 4, Properties(&drive::IDE)),
        ("sata", 6, Properties(&drive::SATA)),
        ("scsi", 31, Properties(&drive::SCSI)),
        ("virtio", 16, Properties(&drive::VIRTIO)),
        ("unused", 256, Properties(&drive::UNUSED)),
        ("net", 32, Checked(|text| nic::parse(text).map(drop))),
        ("ipconfig", 32, Properties(&IPCONFIG)),
        ("hostpci", 16, Properties(&HOSTPCI)),
        ("numa", 8, Properties(&NUMA)),
        ("parallel", 3, Pattern(r"/dev/parport\d+|/dev/usb/lp\d+")),
        ("serial", 4, Pattern("/dev/.+|socket")),
        ("usb", 14, Properties(&USB)),
        ("virtiofs", 10, Properties(&VIRTIOFS)),
    ],
};

pub fn is_cloud_init(key: &str) -> bool {
    has_word(
        "cicustom cipassword citype ciuser ciupgrade nameserver searchdomain sshkeys ipconfig",
        family(key),
    )
}

pub fn is_windows(ostype: Option<&str>) -> bool {
    ostype.is_some_and(|ostype| ostype.starts_with('w'))
}

pub const RANGES: Type = Pattern(r"\d+(-\d+)?(;\d+(-\d+)?)*");

const KEYBOARDS: &str = "de de-ch da en-gb en-us es fi fr fr-be fr-ca fr-ch hu is it ja lt mk nl no pl pt pt-br sv sl tr";

pub static AGENT: Format = Format {
    default_key: Some("enabled"),
    required: &["enabled"],
    fields: &[&[
        ("enabled freeze-fs fstrim_cloned_disks", Bool),
        ("type", OneOf("virtio isa")),
    ]],
    aliases: &[
        ("freeze-fs-on-backup", "freeze-fs"),
        ("guest-fsfreeze", "freeze-fs"),
    ],
};

static SEV: Format = Format {
    default_key: Some("type"),
    required: &["type"],
    fields: &[&[
        ("type", OneOf("std es snp")),
        ("allow-smt kernel-hashes no-debug no-key-sharing", Bool),
    ]],
    ..PLAIN
};

static AUDIO: Format = Format {
    required: &["device"],
    fields: &[&[
        ("device", OneOf("ich9-intel-hda intel-hda AC97")),
        ("driver", OneOf("spice none")),
    ]],
    ..PLAIN
};

pub static BOOT: Format = Format {
    default_key: Some("legacy"),
    fields: &[&[
        ("legacy", Pattern("[acdn]{1,4}")),
        ("order", Checked(boot_devices)),
    ]],
    ..PLAIN
};

pub static CICUSTOM: Format = Format {
    fields: &[&[("meta network user vendor", VOLUME_ID)]],
    ..PLAIN
};

pub static CPU: Format = Format {
    default_key: Some("cputype"),
    fields: &[&[
        ("cputype flags", Text),
        ("hidden", Bool),
        ("hv-vendor-id", Pattern("[a-zA-Z0-9]{1,12}")),
        ("guest-phys-bits", Int(32, 64)),
        ("level", Int(0, UNBOUNDED)),
        ("phys-bits", Pattern(r"host|\d+")),
    ]],
    ..PLAIN
};

pub static HOSTPCI: Format = Format {
    default_key: Some("host"),
    fields: &[&[
        (
            "host",
            Pattern(r"(?i)(([a-f0-9]{4,}:)?[a-f0-9]{2}:[a-f0-9]{2}(\.[a-f0-9])?(;|$))+"),
        ),
        ("mapping", CONFIG_ID),
        ("legacy-igd pcie rombar x-vga", Bool),
        ("romfile", Pattern("[^,;]+")),
        ("mdev", Pattern(r"[^/.:]+")),
        (
            "vendor-id device-id sub-vendor-id sub-device-id",
            Pattern("0x[0-9a-fA-F]{4}"),
        ),
        ("driver", OneOf("vfio keep")),
    ]],
    ..PLAIN
};

pub static IPCONFIG: Format = Format {
    fields: &[&[
        ("ip", IPV4_CONFIG),
        ("gw", IPV4),
        ("ip6", IPV6_CONFIG),
        ("gw6", IPV6),
    ]],
    ..PLAIN
};

static IVSHMEM: Format = Format {
    required: &["size"],
    fields: &[&[
        ("size", Int(1, UNBOUNDED)),
        ("name", Pattern(r"[a-zA-Z0-9\-]+")),
    ]],
    ..PLAIN
};

pub static MACHINE: Format = Format {
    default_key: Some("type"),
    fields: &[&[
        (
            "type",
            Pattern(
                r"pc|q35|pc(-i440fx|-q35)?-\d+(\.\d+)+(\+pve\d+)?(\.pxe)?|virt(-\d+(\.\d+)+)?(\+pve\d+)?",
            ),
        ),
        ("viommu", OneOf("intel virtio")),
        ("aw-bits", Number(32, 64)),
        ("enable-s3 enable-s4", Bool),
    ]],
    ..PLAIN
};

pub static MEMORY: Format = Format {
    default_key: Some("current"),
    required: &["current"],
    fields: &[&[("current", Int(16, UNBOUNDED))]],
    ..PLAIN
};

pub static NUMA: Format = Format {
    required: &["cpus"],
    fields: &[&[
        ("cpus hostnodes", RANGES),
        ("memory", Number(0, UNBOUNDED)),
        ("policy", OneOf("preferred bind interleave")),
    ]],
    ..PLAIN
};

pub static RNG: Format = Format {
    default_key: Some("source"),
    required: &["source"],
    fields: &[&[
        ("source", OneOf("/dev/urandom /dev/random /dev/hwrng")),
        ("max_bytes period", Int(0, UNBOUNDED)),
    ]],
    ..PLAIN
};

pub static SMBIOS: Format = Format {
    fields: &[&[
        (
            "uuid",
            Pattern("[a-fA-F0-9]{8}(-[a-fA-F0-9]{4}){3}-[a-fA-F0-9]{12}"),
        ),
        (
            "version serial manufacturer product sku family",
            Pattern("[A-Za-z0-9+/]+={0,2}"),
        ),
        ("base64", Bool),
    ]],
    ..PLAIN
};

static SPICE: Format = Format {
    fields: &[&[
        ("foldersharing", Bool),
        ("videostreaming", OneOf("off all filter")),
    ]],
    ..PLAIN
};

pub static USB: Format = Format {
    default_key: Some("host"),
    fields: &[&[
        (
            "host",
            Pattern(r"(?i)(0x)?[0-9a-f]{4}:(0x)?[0-9a-f]{4}|\d+-\d+(\.\d+)*|spice"),
        ),
        ("mapping", CONFIG_ID),
        ("usb3", Bool),
    ]],
    ..PLAIN
};

static VGA: Format = Format {
    default_key: Some("type"),
    fields: &[&[
        (
            "type",
            OneOf(
                "cirrus qxl qxl2 qxl3 qxl4 none serial0 serial1 serial2 serial3 std virtio virtio-gl vmware",
            ),
        ),
        ("memory", Int(4, 512)),
        ("clipboard", OneOf("vnc")),
    ]],
    ..PLAIN
};

pub static VIRTIOFS: Format = Format {
    default_key: Some("dirid"),
    required: &["dirid"],
    fields: &[&[
        ("dirid", CONFIG_ID),
        ("cache", OneOf("auto always metadata never")),
        ("direct-io expose-acl expose-xattr", Bool),
    ]],
    ..PLAIN
};

static WATCHDOG: Format = Format {
    default_key: Some("model"),
    fields: &[&[
        ("model", OneOf("i6300esb ib700")),
        ("action", OneOf("reset shutdown poweroff pause debug none")),
    ]],
    ..PLAIN
};

fn addresses(list: &str) -> Verdict {
    let valid = split_list(list)
        .into_iter()
        .all(|address| address.parse::<IpAddr>().is_ok() || dns_name(address).is_ok());
    require(valid, "value does not look like a valid address")
}

fn boot_devices(list: &str) -> Verdict {
    split_list(list).into_iter().try_for_each(|device| {
        let bootable = has_word("ide sata scsi virtio net usb hostpci", family(device));
        require(
            bootable && OPTIONS.type_of(device).is_some(),
            &format!("invalid boot device '{device}'"),
        )
    })
}

fn hotplug(list: &str) -> Verdict {
    if list == "0" || list == "1" {
        return Ok(());
    }
    split_list(list).into_iter().try_for_each(|feature| {
        require(
            has_word("network disk cpu memory usb cloudinit", feature),
            &format!("invalid hotplug feature '{feature}'"),
        )
    })
}

const CPU_MODELS: &str = concat!(
    "host|max|486|pentium[23]?|core2?duo|athlon|phenom|(kvm|qemu)(32|64)|x86-64-(v2|v2-AES|v3|v4)|Opteron_G[1-5]|",
    "(Conroe|Penryn|Nehalem|Westmere|SandyBridge|IvyBridge|Haswell|Broadwell|(Skylake|Icelake)-(Client|Server)|",
    "Cascadelake-Server|Cooperlake|KnightsMill|SapphireRapids|GraniteRapids|SierraForest|ClearwaterForest|",
    r"EPYC(-Rome|-Milan|-Genoa|-Turin)?)(-noTSX)?(-IBRS|-IBPB)?(-v\d)?|cortex-a\d+|neoverse-\w+"
);

const CPU_FLAGS: &str = "aes amd-no-ssb amd-ssbd hv-evmcs hv-tlbflush ibpb md-clear nested-virt pcid pdpe1gb spec-ctrl ssbd virt-ssbd";

fn cpu(text: &str) -> Verdict {
    let cpu = CPU.parse(text)?;
    let model = cpu.get("cputype").ok_or("CPU is missing cputype")?;
    if let Some(name) = model.strip_prefix("custom-") {
        return Err(format!("Custom cputype '{name}' not found"));
    }
    require(
        matches(CPU_MODELS, model),
        &format!("Built-in cputype '{model}' is not defined (missing 'custom-' prefix?)"),
    )?;
    let mut flags = cpu
        .get("flags")
        .into_iter()
        .flat_map(|flags| flags.split(';'));
    require(
        flags.all(|flag| {
            flag.strip_prefix(['+', '-'])
                .is_some_and(|name| has_word(CPU_FLAGS, name))
        }),
        &format!(
            "VM-specific CPU flags must be a subset of: {}",
            CPU_FLAGS.replace(' ', ", ")
        ),
    )
}
