//! A request's parameters. As in Perl, all are text, and the values of a repeated key are joined by NUL.

use crate::error::{Error, Result};
use serde_json::Value;
use std::{collections::BTreeMap, str::FromStr};

pub const MISSING: &str = "property is missing and it is not optional";

#[derive(Clone, Debug, Default)]
pub struct Params(pub BTreeMap<String, String>);

impl Params {
    pub fn add_form(&mut self, form: &[u8]) {
        // Proxmox splits on `;` as well as on `&`, and drops what follows a second `=`.
        for pair in form.split(|byte| b"&;".contains(byte)) {
            let parts: Vec<&[u8]> = pair.split(|byte| *byte == b'=').take(2).collect();
            for (key, value) in url::form_urlencoded::parse(&parts.join(&b'=')) {
                self.0
                    .entry(key.into_owned())
                    .and_modify(|known| *known = format!("{known}\0{value}"))
                    .or_insert_with(|| value.to_string());
            }
        }
    }

    pub fn add_json(&mut self, object: &Value) {
        for (key, value) in object
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null())
        {
            self.0.insert(key.clone(), json_text(value));
        }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// A value that is present and not empty.
    pub fn text(&self, key: &str) -> Option<String> {
        self.0.get(key).filter(|text| !text.is_empty()).cloned()
    }

    /// Like [`Self::text`], for a field of `user.cfg`, whose parser drops the spaces around it.
    pub fn trimmed(&self, key: &str) -> Option<String> {
        let text = self.get(key)?.trim_matches(' ');
        (!text.is_empty()).then(|| text.to_owned())
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    pub fn required(&self, key: &str) -> Result<&str> {
        self.get(key).ok_or_else(|| Error::param(key, MISSING))
    }

    /// A boolean that defaults to false.
    pub fn flag(&self, key: &str) -> bool {
        self.flag_or(key, false)
    }

    pub fn flag_or(&self, key: &str, default: bool) -> bool {
        self.get(key)
            .map_or(default, |value| !matches!(value, "" | "0"))
    }

    pub fn number<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        let wrong =
            |text| Error::param(key, format!("type check ('integer') failed - got '{text}'"));
        self.get(key)
            .map(|text| text.parse().map_err(|_| wrong(text)))
            .transpose()
    }

    /// The items of a `-list` format.
    pub fn list(&self, key: &str) -> Vec<&str> {
        split_list(self.get(key).unwrap_or_default())
    }

    /// Every parameter but the named ones.
    pub fn except(&self, keys: &[&str]) -> BTreeMap<String, String> {
        let mut rest = self.0.clone();
        rest.retain(|key, _| !keys.contains(&key.as_str()));
        rest
    }
}

fn json_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Bool(flag) => u8::from(*flag).to_string(),
        Value::Array(items) => items.iter().map(json_text).collect::<Vec<_>>().join("\0"),
        other => other.to_string(),
    }
}

/// Splits on commas, semicolons and white space; or, if there is one, on NUL alone.
pub fn split_list(text: &str) -> Vec<&str> {
    let repeated = text.contains('\0');
    text.split(|c: char| {
        if repeated {
            c == '\0'
        } else {
            c == ',' || c == ';' || c.is_whitespace()
        }
    })
    .filter(|item| !item.is_empty())
    .collect()
}
