//! Streams a multipart upload to a temporary file. Like Proxmox, it wants the file last.

use crate::{
    error::{Error, Result, die},
    params::Params,
};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use std::{io::Write, path::Path, time::Duration};
use tempfile::{NamedTempFile, TempPath};

/// Proxmox leaves its idle timer running during an upload, and hangs up when that fires.
const IDLE_LIMIT: Duration = Duration::from_secs(5);
pub const IDLE: &str = "connection timed out";
/// The most that may come before the file's data.
const HEAD_LIMIT: usize = 64 << 10;
/// Enough to hold the closing boundary.
const TAIL_LENGTH: usize = 1 << 10;

pub async fn receive(
    mut body: Incoming,
    content_type: &str,
    directory: &Path,
    params: &mut Params,
) -> Result<TempPath> {
    let Some((_, boundary)) = content_type.split_once("boundary=") else {
        return die("upload without boundary");
    };
    let delimiter = format!("--{}", boundary.trim_matches('"'));
    let mut file = NamedTempFile::with_prefix_in("pveupload-", directory)?;
    let mut buffer = Vec::new();
    let mut in_file = false;
    let idle = |_| Error::new(IDLE);
    while let Some(frame) = tokio::time::timeout(IDLE_LIMIT, body.frame())
        .await
        .map_err(idle)?
    {
        let frame = frame.map_err(|error| Error::new(error.to_string()))?;
        buffer.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        if !in_file
            && let Some(length) =
                read_head(&buffer[..buffer.len().min(HEAD_LIMIT)], &delimiter, params)?
        {
            buffer.drain(..length);
            in_file = true;
        }
        if in_file {
            let ready = buffer.len().saturating_sub(TAIL_LENGTH);
            file.write_all(&buffer[..ready])?;
            buffer.drain(..ready);
        } else if buffer.len() > HEAD_LIMIT {
            break;
        }
    }
    match find(&buffer, format!("\r\n{delimiter}--").as_bytes()).filter(|_| in_file) {
        Some(end) => file.write_all(&buffer[..end])?,
        None => return die("upload failed"),
    }
    Ok(file.into_temp_path())
}

fn find(haystack: &[u8], needle: &[u8]) -> Option<usize> {
    haystack
        .windows(needle.len())
        .position(|window| window == needle)
}

/// Once the file part's headers are all there, stores the fields and returns where the data starts.
fn read_head(bytes: &[u8], delimiter: &str, params: &mut Params) -> Result<Option<usize>> {
    let end = find(bytes, b"; filename=\"")
        .and_then(|start| Some(start + find(&bytes[start..], b"\r\n\r\n")? + 4));
    let Some(end) = end else { return Ok(None) };
    let mut expected = ["content", "checksum-algorithm", "checksum"].into_iter();
    for part in String::from_utf8_lossy(&bytes[..end])
        .split(delimiter)
        .skip(1)
    {
        let (headers, value) = part.trim_start().split_once("\r\n\r\n").unwrap_or_default();
        let attribute = |name: &str| {
            headers
                .split_once(&format!("; {name}=\""))?
                .1
                .split('"')
                .next()
        };
        let (name, value) = match (attribute("name").unwrap_or_default(), attribute("filename")) {
            (_, Some(_)) if !headers.starts_with("Content-Disposition: ") => {
                return die("upload failed");
            }
            ("filename", Some(file_name)) => ("filename", file_name),
            (name, Some(_)) => {
                return die(format!(
                    "wrong field name '{name}' for file upload, expected 'filename'"
                ));
            }
            (name, None) if expected.any(|field| field == name) => (name, value),
            _ => return die("upload failed"),
        };
        params.0.insert(name.to_owned(), value.trim().to_owned());
    }
    Ok(Some(end))
}
