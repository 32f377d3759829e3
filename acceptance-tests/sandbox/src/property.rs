//! Proxmox's small text formats: property strings, sizes and digests.

use crate::error::{Result, die};
use serde_json::Value;
use sha1::{Digest, Sha1};
use std::collections::BTreeMap;

/// A parsed property string, or a section of a configuration file.
pub type Properties = BTreeMap<String, String>;

pub fn from_pairs(pairs: &[(&str, &str)]) -> Properties {
    pairs
        .iter()
        .map(|(key, value)| (key.to_string(), value.to_string()))
        .collect()
}

/// Parses `value,key=value`. A value without a key belongs to `default_key`.
pub fn parse(text: &str, default_key: Option<&str>) -> Result<Properties> {
    let mut properties = Properties::new();
    for part in text.split(',').filter(|part| !part.trim().is_empty()) {
        let (key, value) = match (part.split_once('='), default_key) {
            (Some((key, value)), _) if !key.is_empty() && !value.is_empty() => (key, value),
            (Some(_), _) => return die("missing key in comma-separated list property"),
            (None, Some(key)) => (key, part),
            (None, None) => {
                return die("value without key, but schema does not define a default key");
            }
        };
        if properties
            .insert(key.to_owned(), value.to_owned())
            .is_some()
        {
            return die(format!(
                "duplicate key in comma-separated list property: {key}"
            ));
        }
    }
    Ok(properties)
}

/// A boolean inside a property string or a file, where more spellings pass than in a parameter.
pub fn parse_boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "on" | "yes" | "true" => Some(true),
        "0" | "off" | "no" | "false" => Some(false),
        _ => None,
    }
}

const UNITS: [(char, u64); 4] = [
    ('T', 1 << 40),
    ('G', 1 << 30),
    ('M', 1 << 20),
    ('K', 1 << 10),
];

/// Bytes from `8G`, `1.5T` or `4096`.
pub fn parse_size(text: &str) -> Option<u64> {
    let (number, unit) = UNITS
        .iter()
        .find_map(|(suffix, unit)| Some((text.strip_suffix(*suffix)?, *unit)))
        .unwrap_or((text, 1));
    let plain = number
        .split('.')
        .all(|part| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit()));
    plain
        .then(|| number.parse::<f64>().ok())?
        .map(|number| (number * unit as f64) as u64)
}

/// A size in the largest unit that is exact.
pub fn print_size(bytes: u64) -> String {
    UNITS
        .iter()
        .find(|(_, unit)| bytes > 0 && bytes.is_multiple_of(*unit))
        .map_or_else(
            || bytes.to_string(),
            |(suffix, unit)| format!("{}{suffix}", bytes / unit),
        )
}

/// What becomes of the texts in a file without an encoding, which is read a byte to a character. Latin-1 survives,
/// until one character beyond it makes Perl write the whole file as UTF-8.
pub fn reread_unencoded<'a>(texts: impl Iterator<Item = &'a mut String>) {
    let texts: Vec<_> = texts.collect();
    if texts.iter().any(|text| text.chars().any(|c| c > '\u{ff}')) {
        for text in texts {
            *text = text.bytes().map(char::from).collect();
        }
    }
}

/// Stands for the SHA-1 of the file that would hold `content`.
pub fn digest(content: &impl std::fmt::Debug) -> String {
    hex::encode(Sha1::digest(format!("{content:?}")))
}

pub fn check_digest(sent: Option<&str>, current: &str) -> Result<()> {
    match sent {
        Some(sent) if !sent.is_empty() && sent != current => {
            die("detected modified configuration - file changed by other user? Try again.")
        }
        _ => Ok(()),
    }
}

/// A section as JSON, with the keys in `numbers` as numbers and the rest as text.
pub fn to_json(properties: &Properties, numbers: &[&str]) -> Value {
    let typed = |key: &str, value: &str| match value.parse::<i64>() {
        Ok(number) if numbers.contains(&key) => Value::from(number),
        _ => Value::from(value),
    };
    properties
        .iter()
        .map(|(key, value)| (key.clone(), typed(key, value)))
        .collect()
}
