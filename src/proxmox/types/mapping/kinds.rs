//! `proxmox_hardware_mapping_pci`, `_usb` and `_dir`: one name for a device or folder on each node.

use percent_encoding::{AsciiSet, utf8_percent_encode};
use pve::api::{Options, Phrase, Result};
use tfplugin::{Attr, Diagnostic, Nesting, Value};

use crate::proxmox::checks::Supply;
use crate::proxmox::object::binding::{Bind, read_all, write_all};
use crate::proxmox::object::section::{keep_bare_comment, section_comment, section_name};
use crate::proxmox::object::{Names, Object, text};

const MAP: &str = "map";
const ESCAPED_IN_ENTRY: &AsciiSet = &text::ESCAPED.add(b',').add(b'=');

pub fn objects() -> Vec<Object> {
    vec![pci(), usb(), dir()]
}

fn part(name: &'static str, property: &'static str, doc: &'static str) -> Attr {
    Attr::string(name, doc).key(MAP).property(property)
}

fn node() -> Attr {
    part("node", "node", "The node that has it.")
        .required()
        .matching("[A-Za-z0-9-]+", "a node's name")
}

fn device_id(name: &'static str, property: &'static str, doc: &'static str) -> Attr {
    part(name, property, doc).matching("[0-9A-Fa-f]{4}:[0-9A-Fa-f]{4}", "of the form `8086:5916`")
}

/// The web interface writes a comment bare, and bpg escapes it.
fn read_comment(comment: &str) -> Value {
    text::unescape(&text::ungarbled(comment)).into()
}

fn device_comment() -> Attr {
    part("comment", "description", "A note on this device.").codec(read_comment, |comment| {
        utf8_percent_encode(comment.text(), ESCAPED_IN_ENTRY).to_string()
    })
}

fn pci_fields() -> Vec<Attr> {
    vec![
        node(),
        device_id("id", "id", "The vendor and device id.").required(),
        device_id("subsystem_id", "subsystem-id", "The subsystem's vendor and device id; a VM starts only if it matches."),
        part("path", "path", "The address, such as `0000:01:00.0`; without `.0`, all functions. Join several with `;`.")
            .required()
            .matching(
                r"([a-f0-9]{4,}:[a-f0-9]{2}:[a-f0-9]{2}(\.[a-f0-9])?;)*[a-f0-9]{4,}:[a-f0-9]{2}:[a-f0-9]{2}(\.[a-f0-9])?",
                "a PCI address in lower case, such as `0000:01:00.0`",
            ),
        Attr::int("iommu_group", "The IOMMU group; a VM starts only if it matches.").key(MAP).property("iommugroup"),
        device_comment(),
    ]
}

fn usb_fields() -> Vec<Attr> {
    vec![
        node(),
        device_id("id", "id", "The vendor and device id.").required(),
        part(
            "path",
            "path",
            "The port, such as `1-8.2`; without it, the device on any port.",
        )
        .matching(r"\d+-\d+(\.\d+)*", "a USB port, such as `1-8.2`"),
        device_comment(),
    ]
}

fn dir_fields() -> Vec<Attr> {
    let path = part("path", "path", "The folder's absolute path.")
        .required()
        .names_a_file();
    vec![
        node(),
        path.matching(
            r"/[^;,=()\r\n]*[^;,=()\s]",
            "an absolute path without `;`, `,`, `=` or brackets",
        ),
    ]
}

fn read_map(fields: &[Attr], options: &Options) -> Value {
    let entries = options.get(MAP).unwrap_or_default().lines();
    Value::list(
        entries.map(|entry| read_all(fields, &Options::from_iter([(MAP, entry)]), &Value::Null)),
    )
}

fn write_map(fields: &[Attr], options: &mut Options, entries: &Value) -> Result<()> {
    let mut lines = Vec::new();
    for entry in entries.items() {
        lines.extend(write_all(fields, entry)?.remove(MAP));
    }
    options.set(MAP, lines.join("\n"));
    Ok(())
}

fn map(fields: Vec<Attr>) -> Attr {
    Attr::nested(
        MAP,
        Nesting::Set,
        "What the name stands for on each node.",
        fields,
    )
    .required()
}

fn attributes(map: Attr) -> Vec<Attr> {
    vec![
        Attr::string("id", "The mapping's name.").read_only(),
        section_name("name", "The name by which guests refer to it.")
            .required()
            .replaces(),
        section_comment("A note.", read_comment, |comment| {
            text::escape(comment.text())
        })
        .key("description"),
        map,
    ]
}

fn mapping(object: Object) -> Object {
    Object {
        gone: Some(Phrase::NoSuchMapping),
        takes_digest: true,
        always: &[MAP],
        arrays: &[MAP],
        reconcile: |fresh, stored| keep_bare_comment(fresh, stored, read_comment),
        validate: |mapping, diagnostics| {
            if mapping[MAP].is_empty() {
                diagnostics.error(MAP, "Invalid map", "`map` needs at least one entry.");
            }
        },
        data_source: true,
        supplies: Some(|name| Supply::Mapping(name)),
        ..object
    }
}

fn pci() -> Object {
    let doc = "A cluster-wide name for PCI devices, to pass through without being root.";
    let attributes = || {
        let map = map(pci_fields()).custom(
            |options, _| read_map(&pci_fields(), options),
            |options, _, entries| write_map(&pci_fields(), options, entries),
        );
        let mediated = Attr::bool(
            "mediated_devices",
            "Whether guests get a mediated slice of the device.",
        );
        [
            attributes(map),
            vec![mediated.computed().default(false).key("mdev")],
        ]
        .concat()
    };
    Object {
        create_with: Some(("/mapping/pci", "Mapping.Modify")),
        write_with: Some(("/mapping/pci/{name}", "Mapping.Modify")),
        ..mapping(Object::new(
            Names::Both("hardware_mapping_pci"),
            "cluster/mapping/pci/{name=id}",
            doc,
            attributes,
        ))
    }
}

fn usb() -> Object {
    let doc = "A cluster-wide name for USB devices, to pass through without being root.";
    let attributes = || {
        let map = map(usb_fields()).custom(
            |options, _| read_map(&usb_fields(), options),
            |options, _, entries| write_map(&usb_fields(), options, entries),
        );
        attributes(map)
    };
    Object {
        create_with: Some(("/mapping/usb", "Mapping.Modify")),
        write_with: Some(("/mapping/usb/{name}", "Mapping.Modify")),
        ..mapping(Object::new(
            Names::Both("hardware_mapping_usb"),
            "cluster/mapping/usb/{name=id}",
            doc,
            attributes,
        ))
    }
}

fn dir() -> Object {
    let doc = "A cluster-wide name for a folder, to share with VMs through virtiofs.";
    let attributes = || {
        let map = map(dir_fields()).custom(
            |options, _| read_map(&dir_fields(), options),
            |options, _, entries| write_map(&dir_fields(), options, entries),
        );
        attributes(map)
    };
    Object {
        create_with: Some(("/mapping/dir", "Mapping.Modify")),
        write_with: Some(("/mapping/dir/{name}", "Mapping.Modify")),
        unavailable: Some(|_, release| {
            let problem = Diagnostic::error(
                "Directory mappings need Proxmox VE 8.4",
                "Upgrade the cluster.",
            );
            (release < (8, 4)).then(|| problem.at("name"))
        }),
        ..mapping(Object::new(
            Names::Both("hardware_mapping_dir"),
            "cluster/mapping/dir/{name=id}",
            doc,
            attributes,
        ))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #[test]
        fn a_device_comment_stays_text(comment in "[a,=%é][a,=%2Cé \n;]{0,8}[a,=%é]") {
            let entries = json!([{"node": "pve", "id": "8086:5916", "path": null, "comment": comment}]).into();
            let mut options = Options::default();
            write_map(&usb_fields(), &mut options, &entries).unwrap();
            prop_assert_eq!(read_map(&usb_fields(), &options), entries);
        }
    }
}
