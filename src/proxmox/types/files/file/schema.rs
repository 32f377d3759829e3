//! The arguments of a file, and what they amount to.

use std::time::Duration;

use anyhow::{Context, Result};
use tfplugin::{Attr, Schema, Value};
use url::Url;

use super::super::source::Source;
use super::super::upload::Upload;
use super::super::volume::{IMPORT_ID, name_attribute, node_attribute, storage_attribute};
use crate::proxmox::storage::Volume;

const NEEDS: &str = "`Datastore.Audit` on `/storage/<datastore_id>`. It needs `Datastore.AllocateTemplate` there to upload an image or a template, and `Datastore.Allocate` to remove a file, or to write a snippet or a backup, which go over SSH";

/// Raw content is padded in memory.
const MAX_RESIZE: i64 = 64 << 20;

pub fn schema() -> Schema {
    let source_file = vec![
        Attr::string("path", "A local path, or an HTTP or HTTPS URL.")
            .required()
            .validate(|path| match path.text() {
                "" => Err("must not be empty".into()),
                path if is_url(path) && Url::parse(path).is_err() => {
                    Err("is not a valid URL".into())
                }
                _ => Ok(()),
            }),
        name_attribute("The name on the storage; else the last part of `path`. Another name replaces the resource.").default(""),
        Attr::string("checksum", "The SHA-256 that the source must have.")
            .default("")
            .matching(
                r"\s*[0-9A-Fa-f]{64}\s*",
                "a SHA-256 digest: 64 hexadecimal digits",
            )
            .normalized(|checksum| checksum.text().trim().to_lowercase().into()),
        Attr::bool(
            "changed",
            "Turning it on uploads the file once more. An edited source is noticed without it.",
        )
        .default(false),
        Attr::bool(
            "insecure",
            "Whether to accept any certificate from the URL's server.",
        )
        .default(false),
        Attr::string(
            "min_tls",
            "The lowest TLS version for the URL; 1.3 unless set. Nothing below 1.2 is ever spoken.",
        )
        .default("")
        .one_of(&["1.0", "1.1", "1.2", "1.3"]),
    ];
    let source_raw = vec![
        Attr::string("data", "The content, which arrives byte for byte.").required(),
        name_attribute("The name on the storage. Another name replaces the resource.").required(),
        Attr::int(
            "resize",
            "Pads the content with spaces to this many characters.",
        )
        .default(0)
        .between(0, MAX_RESIZE),
    ];
    let attributes = vec![
        Attr::legacy_id("The volume id, such as `local:snippets/user.yaml`. It is known at plan."),
        node_attribute(),
        storage_attribute(),
        Attr::string("content_type", "What kind of file it is; else inferred from the name's ending. Snippets and backups travel over SSH.")
            .computed()
            .replaces()
            .one_of(&["backup", "import", "iso", "snippets", "vztmpl"]),
        Attr::block("source_file", "Takes the content from a local file or a URL.", source_file).conflicts_with("source_raw"),
        Attr::block("source_raw", "Takes the content from the configuration.", source_raw),
        Attr::string("file_mode", "The permissions of a snippet or backup, in octal, such as `0755`.")
            .matching("0*[0-7]{1,4}", "an octal mode such as 0644")
            .normalized(|mode| mode.text().trim_start_matches('0').into()),
        Attr::bool("overwrite", "Whether a file of this name that is already there may be overwritten.").default(true),
        Attr::int("timeout_upload", "How many seconds the upload may take.").default(1800).at_least(1),
        Attr::string("upload_mode", "`stream` uses SFTP where the SSH user may write and `sudo tee` elsewhere; `sftp` never uses sudo.")
            .default("stream")
            .one_of(&["sftp", "stream"]),
        Attr::string("file_name", "The name on the storage.").read_only(),
        Attr::int("file_size", "The size of `source_file` in bytes, when it was uploaded.").read_only(),
        Attr::string("file_modification_date", "The date of `source_file` when it was uploaded, in RFC 3339 form.").read_only(),
        Attr::string("file_tag", "The SHA-256 of `source_file`, when it was uploaded.").read_only(),
    ];
    Schema::new("A file on a storage: a snippet, an ISO image, a container template, a disk image or a backup.", attributes)
        .legacy()
        .import_id(IMPORT_ID).identified_as("{node_name}/{datastore_id}:{content_type}/{file_name}").needs(NEEDS)
}

fn is_url(path: &str) -> bool {
    path.trim_start()
        .split_once("://")
        .is_some_and(|(scheme, _)| matches!(scheme.to_lowercase().as_str(), "http" | "https"))
}

/// The name of the block that is in use.
pub fn source_block(file: &Value) -> Option<&'static str> {
    ["source_file", "source_raw"]
        .into_iter()
        .find(|block| !file[*block].is_empty())
}

/// `None` while it is unknown, and for an imported file that has none.
pub fn source(file: &Value) -> Result<Option<Source>> {
    let Some(block) = source_block(file)
        .map(|name| &file[name][0])
        .filter(|block| block.is_known())
    else {
        return Ok(None);
    };
    Ok(Some(match block.get("path").as_str() {
        None => {
            let mut data = block["data"].text().as_bytes().to_vec();
            let size = block["resize"].as_int().unwrap_or(0).clamp(0, MAX_RESIZE) as usize;
            anyhow::ensure!(
                size == 0 || data.len() <= size,
                "`data` has {} bytes, more than `resize` allows",
                data.len()
            );
            // bpg/proxmox counts characters here, and the files that it wrote must still match.
            let padding = size.saturating_sub(block["data"].text().chars().count());
            data.resize(data.len() + padding, b' ');
            Source::Memory(data.into())
        }
        Some(path) if is_url(path) => Source::Remote {
            url: Url::parse(path).context("`path` is not a valid URL")?,
            insecure: block["insecure"].is_true(),
            allow_tls12: block["min_tls"]
                .filled()
                .is_some_and(|version| version != "1.3"),
        },
        Some(path) => Source::Local(path.into()),
    }))
}

pub fn checksum(file: &Value) -> Option<String> {
    file.at("source_file.0.checksum")
        .filled()
        .map(|checksum| checksum.trim().to_lowercase())
}

pub fn mode(file: &Value) -> Option<u32> {
    u32::from_str_radix(file["file_mode"].text(), 8).ok()
}

pub fn upload<'a>(
    planned: &Value,
    prior: &Value,
    volume: &'a Volume,
    source: &'a Source,
) -> Upload<'a> {
    Upload {
        volume,
        source,
        checksum: checksum(planned),
        // A file keeps its mode when it is rewritten, so one that is no longer asked for is undone.
        mode: mode(planned).or(mode(prior).map(|_| 0o644)),
        sftp_only: planned["upload_mode"].text() == "sftp",
        timeout: Duration::from_secs(
            planned["timeout_upload"]
                .as_int()
                .unwrap_or(0)
                .clamp(1, u32::MAX.into())
                .unsigned_abs(),
        ),
    }
}

/// The name that the source block gives or implies; null without a block.
pub fn file_name(file: &Value) -> Value {
    let Some(block) = source_block(file).map(|name| &file[name][0]) else {
        return Value::Null;
    };
    match block.get("path").as_str() {
        _ if !block["file_name"].is_empty() => block["file_name"].clone(),
        None => Value::Unknown,
        Some(path) => last_part(path).into(),
    }
}

fn last_part(path: &str) -> String {
    match Url::parse(path).ok().filter(|_| is_url(path)) {
        Some(url) => {
            percent_encoding::percent_decode_str(url.path().rsplit('/').next().unwrap_or_default())
                .decode_utf8_lossy()
                .into_owned()
        }
        None => std::path::Path::new(path)
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned(),
    }
}

/// By the ending of the source's path, else of the file's name. Null if neither tells.
pub fn inferred_content_type(file: &Value) -> Value {
    let by_ending = |name: &str| match name.to_lowercase().rsplit('.').collect::<Vec<_>>()[..] {
        ["gz" | "xz" | "zst", "tar", _, ..] => Some("vztmpl"),
        ["qcow2" | "raw" | "vmdk" | "ova", _, ..] => Some("import"),
        ["img" | "iso", _, ..] => Some("iso"),
        ["yaml" | "yml", _, ..] => Some("snippets"),
        _ => None,
    };
    let (path, name) = (file.at("source_file.0.path"), file_name(file));
    match by_ending(&last_part(path.text())) {
        Some(content) => content.into(),
        None if path.is_unknown() || name.is_unknown() => Value::Unknown,
        None => by_ending(name.text()).into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn name_and_content_type_follow_from_the_source() {
        for (block, name, content) in [
            (json!({"path": "images/Debian.ISO"}), "Debian.ISO", "iso"),
            (
                json!({"path": "HTTPS://host.test/a%20b.yml?signature=x.iso#y"}),
                "a b.yml",
                "snippets",
            ),
            (json!({"path": "https://host.test/"}), "", ""),
            (
                json!({"path": "root.tar.xz", "file_name": "ct.tar.xz"}),
                "ct.tar.xz",
                "vztmpl",
            ),
            (
                json!({"path": "download", "file_name": "disk.qcow2"}),
                "disk.qcow2",
                "import",
            ),
            (json!({"path": "hook.sh"}), "hook.sh", ""),
        ] {
            let file = Value::from(json!({"source_file": [block]}));
            assert_eq!(
                (file_name(&file).text(), inferred_content_type(&file).text()),
                (name, content)
            );
        }
    }

    #[test]
    fn resize_pads_and_never_cuts() {
        let resized =
            |size: i64| source(&json!({"source_raw": [{"data": "é", "resize": size}]}).into());
        assert!(matches!(resized(4), Ok(Some(Source::Memory(bytes))) if bytes == "é   "));
        assert!(resized(1).is_err());
    }
}
