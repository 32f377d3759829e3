//! The value of a disk, CD-ROM, EFI or TPM option.

use crate::guest::formats::{URL_ENCODED, VOLUME_ID, volume_id};
use crate::guest::types::Type::{Bool, Checked, Int, Number, OneOf, Pattern, Size};
use crate::guest::types::{Format, Type, UNBOUNDED, family, has_word, matches};
use crate::property::{Properties, parse_size};

type Fields = &'static [(&'static str, Type)];

const VOLUME: Fields = &[
    (
        "file",
        Checked(|file| {
            if has_word("none cdrom", file) || file.starts_with('/') {
                Ok(())
            } else {
                volume_id(file)
            }
        }),
    ),
    (
        "import-from",
        Checked(|file| {
            if file.starts_with('/') {
                Ok(())
            } else {
                volume_id(file)
            }
        }),
    ),
    ("format", OneOf("raw qcow qed qcow2 vmdk cloop")),
    ("size", Size),
];

const ANY_BUS: Fields = &[
    ("aio", OneOf("native threads io_uring")),
    ("backup detect_zeroes replicate shared snapshot", Bool),
    (
        "bps bps_rd bps_wr iops iops_max iops_rd iops_rd_max iops_wr iops_wr_max",
        Int(i64::MIN, UNBOUNDED),
    ),
    (
        "bps_max_length bps_rd_max_length bps_wr_max_length",
        Int(1, UNBOUNDED),
    ),
    (
        "iops_max_length iops_rd_max_length iops_wr_max_length",
        Int(1, UNBOUNDED),
    ),
    (
        "mbps mbps_max mbps_rd mbps_rd_max mbps_wr mbps_wr_max",
        Number(i64::MIN, UNBOUNDED),
    ),
    (
        "cache",
        OneOf("none writethrough writeback unsafe directsync"),
    ),
    ("discard", OneOf("ignore on")),
    ("media", OneOf("cdrom disk")),
    ("rerror", OneOf("ignore report stop")),
    ("werror", OneOf("enospc ignore report stop")),
    ("serial", Pattern(r"[-%a-zA-Z0-9_.!~*'()]{0,60}")),
];

const EMULATED: Fields = &[("ssd", Bool), ("wwn", Pattern("0x[0-9a-fA-F]{16}"))];
const THREADED: Fields = &[("iothread ro", Bool)];
const SCSI_ONLY: Fields = &[
    ("queues", Int(2, UNBOUNDED)),
    ("scsiblock", Bool),
    ("product", Pattern(r"[A-Za-z0-9\-_\s]{0,16}")),
    ("vendor", Pattern(r"[A-Za-z0-9\-_\s]{0,8}")),
];

const DRIVE: Format = Format {
    default_key: Some("file"),
    required: &["file"],
    fields: &[VOLUME],
    aliases: &[
        ("volume", "file"),
        ("bps_rd_length", "bps_rd_max_length"),
        ("bps_wr_length", "bps_wr_max_length"),
        ("iops_rd_length", "iops_rd_max_length"),
        ("iops_wr_length", "iops_wr_max_length"),
    ],
};

pub static IDE: Format = Format {
    fields: &[VOLUME, ANY_BUS, EMULATED, &[("model", URL_ENCODED)]],
    ..DRIVE
};
pub static SATA: Format = Format {
    fields: &[VOLUME, ANY_BUS, EMULATED],
    ..DRIVE
};
pub static SCSI: Format = Format {
    fields: &[VOLUME, ANY_BUS, EMULATED, THREADED, SCSI_ONLY],
    ..DRIVE
};
pub static VIRTIO: Format = Format {
    fields: &[VOLUME, ANY_BUS, THREADED],
    ..DRIVE
};
pub static TPM: Format = Format {
    fields: &[VOLUME, &[("version", OneOf("v1.2 v2.0"))]],
    ..DRIVE
};
pub static UNUSED: Format = Format {
    fields: &[&[("file", VOLUME_ID)]],
    ..DRIVE
};
pub static EFI: Format = Format {
    fields: &[
        VOLUME,
        &[
            ("efitype", OneOf("2m 4m")),
            ("pre-enrolled-keys", Bool),
            ("ms-cert", OneOf("2011 2023 2023w 2023k")),
        ],
    ],
    ..DRIVE
};

/// A limit, and the one that it makes no sense without.
const NEEDS: [(&str, &str); 9] = [
    ("mbps_max", "mbps"),
    ("mbps_rd_max", "mbps_rd"),
    ("mbps_wr_max", "mbps_wr"),
    ("bps_max_length", "mbps_max"),
    ("bps_rd_max_length", "mbps_rd_max"),
    ("bps_wr_max_length", "mbps_wr_max"),
    ("iops_max_length", "iops_max"),
    ("iops_rd_max_length", "iops_rd_max"),
    ("iops_wr_max_length", "iops_wr_max"),
];

const EXCLUDES: [(&str, &str); 4] = [
    ("mbps_rd", "mbps"),
    ("mbps_wr", "mbps"),
    ("iops_rd", "iops"),
    ("iops_wr", "iops"),
];

/// Whether `key` attaches a drive; `unusedN` does not.
pub fn is_drive(key: &str) -> bool {
    has_word("ide sata scsi virtio efidisk tpmstate", family(key))
}

#[derive(Clone)]
pub struct Drive(pub Properties);

impl Drive {
    /// Reads a value that passed its bus's format.
    pub fn read(key: &str, text: &str) -> Drive {
        let format = match family(key) {
            "efidisk" => &EFI,
            "virtio" => &VIRTIO,
            _ => &SCSI,
        };
        Drive(format.read(text))
    }

    /// The checks between keys, which Proxmox reports without a reason.
    pub fn is_coherent(&self, key: &str) -> bool {
        let on = |name| self.get(name).is_some_and(|value| value != "0");
        let bad_cdrom =
            self.is_cdrom() && (on("snapshot") || on("format") || family(key) == "virtio");
        !bad_cdrom
            && NEEDS.iter().all(|(limit, base)| !on(limit) || on(base))
            && !EXCLUDES.iter().any(|(one, other)| on(one) && on(other))
    }

    pub fn print(&self) -> String {
        DRIVE.print(&self.0)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn set(&mut self, key: &str, value: impl ToString) {
        self.0.insert(key.into(), value.to_string());
    }

    pub fn file(&self) -> &str {
        self.get("file").unwrap_or_default()
    }

    pub fn size(&self) -> Option<u64> {
        self.get("size").and_then(parse_size)
    }

    /// True for the cloud-init drive too.
    pub fn is_cdrom(&self) -> bool {
        self.get("media") == Some("cdrom")
    }

    pub fn is_cloud_init(&self) -> bool {
        matches(
            r".*[:/](vm-\d+-)?cloudinit(\.(raw|qcow2|vmdk))?",
            self.file(),
        )
    }

    /// A CD-ROM drive other than the cloud-init one.
    pub fn is_removable(&self) -> bool {
        self.is_cdrom() && !self.is_cloud_init()
    }
}
