//! A project's `.terraform.lock.hcl`. The CLIs write it, always in one form.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};
use regex_lite::Regex;

use super::install::is_version;

pub const LOCK_FILE: &str = ".terraform.lock.hcl";

/// Empty if there is none.
pub fn read(path: &Path) -> Result<String> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        read => read.with_context(|| format!("cannot read {}", path.display())),
    }
}

/// The provider's whole block; empty if there is none.
pub fn block<'a>(lock: &'a str, address: &str) -> &'a str {
    let address = regex_lite::escape(address);
    let block = format!(r#"(?m)^\x{{feff}}?[ \t]*provider\s+"{address}"\s*\{{[^}}]*\}}?\r?\n?"#);
    let found = Regex::new(&block).ok().and_then(|it| it.find(lock));
    found.map_or("", |it| it.as_str())
}

pub fn locked_version<'a>(lock: &'a str, address: &str) -> Option<&'a str> {
    let version = Regex::new(r#"\{\s*version\s*=\s*"([^"]*)""#).ok()?;
    let version = version.captures(block(lock, address))?.get(1)?.as_str();
    is_version(version).then_some(version)
}

/// `lock` with `new` in the place of the provider's block.
pub fn with_block(lock: &str, address: &str, new: &str) -> String {
    match block(lock, address) {
        "" => format!("{lock}\n{new}"),
        old => lock.replacen(old, new, 1),
    }
}
