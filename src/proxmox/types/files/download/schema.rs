//! The arguments of a download.

use tfplugin::{Attr, Diagnostics, Schema, Value};

use super::super::volume::{
    IMPORT_ID, NEEDS_TO_FETCH, name_attribute, node_attribute, storage_attribute,
};

/// Each algorithm, and the number of hexadecimal digits in its digest.
const DIGESTS: [(&str, usize); 6] = [
    ("md5", 32),
    ("sha1", 40),
    ("sha224", 56),
    ("sha256", 64),
    ("sha384", 96),
    ("sha512", 128),
];

pub fn schema() -> Schema {
    let attributes = vec![
        Attr::string(
            "id",
            "The volume id, such as `local:import/debian.qcow2`. It is known at plan.",
        )
        .read_only(),
        node_attribute(),
        storage_attribute(),
        Attr::string(
            "content_type",
            "`iso` or `import` for VM images, `vztmpl` for container templates.",
        )
        .required()
        .replaces()
        .one_of(&["import", "iso", "vztmpl"]),
        Attr::string("url", "Where the node downloads it from.")
            .required()
            .matching(
                r"\s*https?://\S.*\s*",
                "a URL that starts with http:// or https://",
            )
            .normalized(|url| url.text().trim().into()),
        name_attribute("The name on the storage; else the one that the URL's server gives. Another name replaces the resource.")
            .computed(),
        Attr::string(
            "checksum",
            "The digest that the download must have, before it is unpacked.",
        )
        .normalized(|checksum| checksum.text().trim().to_lowercase().into()),
        Attr::string("checksum_algorithm", "The algorithm of `checksum`.")
            .one_of(&["md5", "sha1", "sha224", "sha256", "sha384", "sha512"]),
        Attr::string(
            "decompression_algorithm",
            "Unpacks the download; for `iso` content only.",
        )
        .one_of(&["bz2", "gz", "lzo", "zst"]),
        Attr::bool(
            "verify",
            "Whether the node verifies the server's certificate.",
        )
        .computed()
        .default(true),
        Attr::bool(
            "overwrite",
            "Whether to download again when the size changes, on the storage or at the URL.",
        )
        .computed()
        .default(true),
        Attr::bool(
            "overwrite_unmanaged",
            "Whether a file of this name that is already there may be replaced.",
        )
        .computed()
        .default(false),
        Attr::int("upload_timeout", "How many seconds the download may take.")
            .computed()
            .default(600)
            .at_least(1),
        Attr::int("size", "The size on the storage, in bytes.").read_only(),
    ];
    Schema::new(
        "A file that a node downloads straight to a storage.",
        attributes,
    )
    .import_id(IMPORT_ID)
    .identified_as("{node_name}/{datastore_id}:{content_type}/{file_name}")
    .needs(NEEDS_TO_FETCH)
}

pub fn validate(config: &Value, diagnostics: &mut Diagnostics) {
    for (given, needed) in [
        ("checksum", "checksum_algorithm"),
        ("checksum_algorithm", "checksum"),
    ] {
        if config[given].as_str().is_some() && config[needed].is_null() {
            diagnostics.error(
                given,
                format!("Missing {needed}"),
                format!("`{given}` needs `{needed}` too."),
            );
        }
    }
    let digest = DIGESTS
        .iter()
        .find(|(name, _)| *name == config["checksum_algorithm"].text());
    if let (Some(checksum), Some((algorithm, digits))) =
        (config["checksum"].filled().map(str::trim), digest)
        && (checksum.len() != *digits || !checksum.chars().all(|c| c.is_ascii_hexdigit()))
    {
        diagnostics.error(
            "checksum",
            "Invalid checksum",
            format!("A digest of {algorithm} is {digits} hexadecimal digits."),
        );
    }
    if config["decompression_algorithm"].filled().is_some()
        && config["content_type"]
            .filled()
            .is_some_and(|content| content != "iso")
    {
        let detail = "Proxmox unpacks only `iso` content. Use `content_type = \"iso\"` with a `file_name` that ends in `.img`.";
        diagnostics.error(
            "decompression_algorithm",
            "Invalid decompression_algorithm",
            detail,
        );
    }
}
