//! The types of guest options, and property strings (`local-lvm:8,discard=on`).

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};

use regex_lite::Regex;

use crate::property::{Properties, parse_boolean, parse_size, print_size};
use crate::schema::UNKNOWN;

/// Why a value was refused, in Proxmox's words.
pub type Verdict<T = ()> = std::result::Result<T, String>;

pub const UNBOUNDED: i64 = i64::MAX;

#[derive(Clone, Copy)]
pub enum Type {
    Bool,
    Int(i64, i64),
    Number(i64, i64),
    Text,
    /// The allowed words, separated by spaces.
    OneOf(&'static str),
    Pattern(&'static str),
    Size,
    Checked(fn(&str) -> Verdict),
    Properties(&'static Format),
}

/// The grammar of one property string.
pub struct Format {
    /// The key that a bare value belongs to.
    pub default_key: Option<&'static str>,
    pub required: &'static [&'static str],
    /// Groups of fields. Each entry names one or more keys, separated by spaces.
    pub fields: &'static [&'static [(&'static str, Type)]],
    pub aliases: &'static [(&'static str, &'static str)],
}

pub const PLAIN: Format = Format {
    default_key: None,
    required: &[],
    fields: &[],
    aliases: &[],
};

impl Type {
    pub fn check(self, value: &str) -> Verdict {
        let mistyped = |name| Err(format!("type check ('{name}') failed - got '{value}'"));
        match self {
            Type::Bool if value == "0" || value == "1" => Ok(()),
            Type::Bool => mistyped("boolean"),
            Type::Int(min, max) => match value.parse::<i64>() {
                Ok(number) => check_range(number as f64, min, max),
                Err(_) => mistyped("integer"),
            },
            Type::Number(min, max) => match value.parse::<f64>() {
                Ok(number) if number.is_finite() => check_range(number, min, max),
                _ => mistyped("number"),
            },
            Type::Text => Ok(()),
            Type::OneOf(words) if has_word(words, value) => Ok(()),
            Type::OneOf(words) => Err(format!(
                "value '{value}' does not have a value in the enumeration '{}'",
                words.replace(' ', ", ")
            )),
            Type::Pattern(pattern) if matches(pattern, value) => Ok(()),
            Type::Pattern(_) => Err("value does not match the regex pattern".into()),
            Type::Size if parse_size(value).is_some() => Ok(()),
            Type::Size => Err("invalid format - value does not look like a valid disk size".into()),
            Type::Checked(check) => check(value).map_err(|why| format!("invalid format - {why}")),
            Type::Properties(format) => format
                .parse(value)
                .map(drop)
                .map_err(|why| format!("invalid format - {why}")),
        }
    }
}

fn check_range(number: f64, min: i64, max: i64) -> Verdict {
    if number < min as f64 {
        return Err(format!("value must have a minimum value of {min}"));
    }
    if number > max as f64 {
        return Err(format!("value must have a maximum value of {max}"));
    }
    Ok(())
}

impl Format {
    fn type_of(&self, key: &str) -> Option<Type> {
        let mut fields = self.fields.iter().copied().flatten();
        fields
            .find(|(keys, _)| has_word(keys, key))
            .map(|(_, kind)| *kind)
    }

    /// Splits a string into its keys, without judging the values.
    pub fn split(&self, text: &str) -> Verdict<Properties> {
        let mut properties = Properties::new();
        for part in text.split(',').filter(|part| !part.trim().is_empty()) {
            let (key, value) = match part.split_once('=') {
                Some(("", _) | (_, "")) => {
                    return Err("missing key in comma-separated list property".into());
                }
                Some(pair) => pair,
                None => (
                    self.default_key
                        .ok_or("value without key, but schema does not define a default key")?,
                    part,
                ),
            };
            let key = self
                .aliases
                .iter()
                .find(|(alias, _)| *alias == key)
                .map_or(key, |(_, real)| real);
            let value = match (self.type_of(key), parse_boolean(value)) {
                (Some(Type::Bool), Some(true)) => "1",
                (Some(Type::Bool), Some(false)) => "0",
                _ => value,
            };
            if properties.insert(key.into(), value.into()).is_some() {
                return Err(format!(
                    "duplicate key in comma-separated list property: {key}"
                ));
            }
        }
        Ok(properties)
    }

    pub fn check(&self, properties: &Properties) -> Verdict {
        let refuse = |key: &str, why: &str| Err(format!("format error\n{key}: {why}"));
        if let Some(key) = self
            .required
            .iter()
            .find(|key| !properties.contains_key(**key))
        {
            return refuse(key, crate::params::MISSING);
        }
        for (key, value) in properties {
            let Some(kind) = self.type_of(key) else {
                return refuse(key, UNKNOWN);
            };
            kind.check(value).or_else(|why| refuse(key, &why))?;
        }
        Ok(())
    }

    pub fn parse(&self, text: &str) -> Verdict<Properties> {
        let properties = self.split(text)?;
        self.check(&properties)?;
        Ok(properties)
    }

    /// The keys of a value that was checked when it was stored.
    pub fn read(&self, text: &str) -> Properties {
        self.split(text).unwrap_or_default()
    }

    /// Prints the default key, then the required keys, then the rest, each group sorted.
    pub fn print(&self, properties: &Properties) -> String {
        let mut entries: Vec<_> = properties.iter().collect();
        entries.sort_by_key(|(key, _)| {
            (
                Some(key.as_str()) != self.default_key,
                !self.required.contains(&key.as_str()),
            )
        });
        let printed = entries
            .into_iter()
            .map(|(key, value)| match self.type_of(key) {
                _ if Some(key.as_str()) == self.default_key => value.clone(),
                Some(Type::Size) => format!(
                    "{key}={}",
                    parse_size(value).map_or(value.clone(), print_size)
                ),
                _ => format!("{key}={value}"),
            });
        printed.collect::<Vec<_>>().join(",")
    }
}

pub fn has_word(words: &str, word: &str) -> bool {
    words.split(' ').any(|candidate| candidate == word)
}

/// Whether the whole of `value` matches.
pub fn matches(pattern: &'static str, value: &str) -> bool {
    static COMPILED: LazyLock<Mutex<HashMap<&str, Regex>>> = LazyLock::new(Mutex::default);
    let mut compiled = COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
    let compile = || Regex::new(&format!("^(?:{pattern})$")).expect("patterns are constants");
    compiled
        .entry(pattern)
        .or_insert_with(compile)
        .is_match(value)
}

/// Splits `scsi12` into its family and index.
pub fn indexed(key: &str) -> Option<(&str, u32)> {
    let family = key.trim_end_matches(|c: char| c.is_ascii_digit());
    let digits = &key[family.len()..];
    let index: u32 = digits.parse().ok()?;
    (index.to_string() == digits).then_some((family, index))
}

/// `scsi` for `scsi12`; a key without an index is its own family.
pub fn family(key: &str) -> &str {
    indexed(key).map_or(key, |(family, _)| family)
}

/// The options of one kind of guest.
pub struct Options {
    /// Each entry names one or more keys, separated by spaces.
    pub single: &'static [(&'static str, Type)],
    /// Numbered options: the family, how many there are, and their type.
    pub numbered: &'static [(&'static str, u32, Type)],
}

impl Options {
    pub fn type_of(&self, key: &str) -> Option<Type> {
        if let Some((_, kind)) = self.single.iter().find(|(keys, _)| has_word(keys, key)) {
            return Some(*kind);
        }
        let (family, index) = indexed(key)?;
        let entry = self
            .numbered
            .iter()
            .find(|(name, count, _)| *name == family && index < *count);
        entry.map(|(_, _, kind)| *kind)
    }
}
