//! `bios`, `efi_disk`, `tpm_state`, `smbios` and `amd_sev`

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pve::api::{self, Options};
use tfplugin::{Attr, Value};

use super::disk::{datastore_id, file_format};
use super::{DISK, HARDWARE, OPTIONS, flag, text};
use crate::proxmox::guest::settings::{Declare, Slot};
use crate::proxmox::object::binding::Bind;

const SMBIOS_TEXTS: [&str; 6] = [
    "family",
    "manufacturer",
    "product",
    "serial",
    "sku",
    "version",
];

fn lower_case(value: &Value) -> Value {
    value.text().trim().to_lowercase().into()
}

fn read_smbios<const FIELD: usize>(options: &Options, slot: &str) -> Value {
    let smbios = options.properties(slot);
    let Some(stored) = smbios.get(SMBIOS_TEXTS[FIELD]) else {
        return Value::Null;
    };
    match (smbios.get("base64"), STANDARD.decode(stored)) {
        (Some("1"), Ok(bytes)) => String::from_utf8_lossy(&bytes).into_owned().into(),
        _ => stored.into(),
    }
}

/// One flag says whether all the texts are in Base64, so the first write converts the others.
fn write_smbios<const FIELD: usize>(
    options: &mut Options,
    slot: &str,
    value: &Value,
) -> api::Result<()> {
    options.edit(slot, |smbios| {
        if smbios.get("base64") != Some("1") && !value.is_empty() {
            for name in SMBIOS_TEXTS {
                smbios.set(
                    name,
                    smbios
                        .get(name)
                        .map(|plain| STANDARD.encode(plain))
                        .as_deref(),
                )?;
            }
            smbios.set("base64", Some("1"))?;
        }
        smbios.set(
            SMBIOS_TEXTS[FIELD],
            value
                .filled()
                .map(|plain| STANDARD.encode(plain))
                .as_deref(),
        )
    })
}

fn smbios_text<const FIELD: usize>(doc: &'static str) -> Attr {
    text(SMBIOS_TEXTS[FIELD], doc).custom(read_smbios::<FIELD>, write_smbios::<FIELD>)
}

pub fn attributes() -> Vec<Attr> {
    let efi_disk = Attr::block(
        "efi_disk",
        "The disk on which OVMF keeps its variables.",
        vec![
            datastore_id("The storage.").costs("moves the disk, live"),
            file_format().costs("converts the disk, live"),
            Attr::string(
                "type",
                "`4m` allows Secure Boot. Changing it detaches the disk and makes a new one.",
            )
            .default("2m")
            .matching("[24][mM]", "2m or 4m")
            .normalized(lower_case)
            .property("efitype")
            .codec(|text| text.into(), |size| lower_case(size).to_string())
            .sticky(true),
            flag(
                "pre_enrolled_keys",
                "Whether the disk holds the usual Secure Boot keys. Changing it detaches a `4m` disk and makes a new one.",
            )
            .property("pre-enrolled-keys")
            .sticky(true),
        ],
    );
    let tpm_state = Attr::block(
        "tpm_state",
        "A TPM, and the disk that holds its keys.",
        vec![
            datastore_id("The storage. Changing it moves the disk, for which the VM must be off."),
            Attr::string(
                "version",
                "Changing it detaches the disk and makes a new one, without the keys.",
            )
            .default("v2.0")
            .one_of(&["v1.2", "v2.0"])
            .property("version")
            .absent("v1.2")
            .sticky(true),
        ],
    );
    let smbios = Attr::block(
        "smbios",
        "What the firmware tells the guest about the machine.",
        vec![
            smbios_text::<0>("The product family."),
            smbios_text::<1>("The manufacturer."),
            smbios_text::<2>("The product."),
            smbios_text::<3>("The serial number."),
            smbios_text::<4>("The SKU."),
            smbios_text::<5>("The version."),
            Attr::string("uuid", "The UUID; a random one unless set.")
                .computed()
                .matching(
                    "[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}",
                    "a UUID",
                )
                .normalized(lower_case)
                .property("uuid"),
        ],
    );
    let amd_sev = Attr::block(
        "amd_sev",
        "Memory encryption on AMD processors.",
        vec![
            Attr::string("type", "The kind of encryption.")
                .default("std")
                .one_of(&["es", "snp", "std"])
                .head("type"),
            Attr::bool(
                "allow_smt",
                "Whether simultaneous multithreading is allowed, under `snp`.",
            )
            .default(true)
            .property("allow-smt"),
            flag(
                "kernel_hashes",
                "Whether the kernel's hashes go into the firmware.",
            )
            .property("kernel-hashes"),
            flag("no_debug", "Whether debugging the guest is forbidden.").property("no-debug"),
            flag(
                "no_key_sharing",
                "Whether sharing keys with other guests is forbidden.",
            )
            .property("no-key-sharing"),
        ],
    );
    vec![
        Attr::string("bios", "The firmware; `ovmf` is UEFI.")
            .default("seabios")
            .one_of(&["ovmf", "seabios"])
            .key("bios")
            .needs(OPTIONS)
            .restarts(),
        efi_disk
            .slot(Slot::Device("efidisk0"))
            .needs(DISK)
            .restarts(),
        tpm_state
            .slot(Slot::Device("tpmstate0"))
            .needs(DISK)
            .restarts(),
        smbios
            .slot(Slot::Shared("smbios1"))
            .needs(HARDWARE)
            .restarts(),
        amd_sev.slot(Slot::Device("amd-sev")).root_only().restarts(),
    ]
}
