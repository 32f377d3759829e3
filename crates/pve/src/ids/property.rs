//! Property strings, such as `local-lvm:vm-100-disk-0,size=8G,ssd=1`.
//!
//! Editing one keeps every part that is not touched, including those that this provider does not know.

use std::fmt;

/// A value that no property string can hold.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unwritable(String);

type Result<T> = std::result::Result<T, Unwritable>;

/// A part without a name is the value of the format's default key.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PropertyString(Vec<(Option<String>, String)>);

impl PropertyString {
    pub fn parse(text: &str) -> Self {
        let part = |part: &str| match part.split_once('=') {
            Some((name, value)) => (Some(name.to_owned()), value.to_owned()),
            None => (None, part.to_owned()),
        };
        Self(
            text.split(',')
                .map(str::trim_ascii)
                .filter(|part| !part.is_empty())
                .map(part)
                .collect(),
        )
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.parts()
            .find(|(key, _)| *key == Some(name))
            .map(|(_, value)| value)
    }

    /// The value of the default key, whether it is written bare or as `name=`.
    pub fn head(&self, name: &str) -> Option<&str> {
        self.parts()
            .find(|(key, _)| key.is_none_or(|key| key == name))
            .map(|(_, value)| value)
    }

    pub fn parts(&self) -> impl Iterator<Item = (Option<&str>, &str)> {
        self.0
            .iter()
            .map(|(key, value)| (key.as_deref(), value.as_str()))
    }

    /// `None` removes the part.
    pub fn set(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        let value = value.map(|value| plain(name, value)).transpose()?;
        match (
            self.0
                .iter_mut()
                .find(|(key, _)| key.as_deref() == Some(name)),
            value,
        ) {
            (Some((_, held)), Some(value)) => *held = value,
            (None, Some(value)) => self.0.push((Some(name.to_owned()), value)),
            (_, None) => self.0.retain(|(key, _)| key.as_deref() != Some(name)),
        }
        Ok(())
    }

    pub fn set_head(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        let value = value.map(|value| plain(name, value)).transpose()?;
        self.0
            .retain(|(key, _)| key.as_ref().is_some_and(|key| key != name));
        if let Some(value) = value {
            // Bare, a value with `=` would read as another property.
            self.0
                .insert(0, (value.contains('=').then(|| name.to_owned()), value));
        }
        Ok(())
    }
}

/// The format has no way to escape its separator.
fn plain(name: &str, value: &str) -> Result<String> {
    // Text that is read a byte to a character may end in what would pass for a wider kind of space.
    let value = value.trim_ascii();
    if value.is_empty() || value.contains([',', '\n', '\r']) {
        return Err(Unwritable(format!(
            "Proxmox cannot store a blank, a comma or a line break in `{name}`"
        )));
    }
    Ok(value.to_owned())
}

impl fmt::Display for PropertyString {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.parts().map(|(key, value)| {
            key.map_or_else(|| value.to_owned(), |key| format!("{key}={value}"))
        });
        f.write_str(&parts.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_default_key_reads_bare_or_named() {
        assert_eq!(
            PropertyString::parse("host,hidden=1").head("cputype"),
            Some("host")
        );
        assert_eq!(
            PropertyString::parse("hidden=1,cputype=host").head("cputype"),
            Some("host")
        );
    }

    proptest! {
        #[test]
        fn printing_what_was_parsed_is_stable(text in "[a-c=, é]{0,24}") {
            let parsed = PropertyString::parse(&text);
            prop_assert_eq!(PropertyString::parse(&parsed.to_string()), parsed);
        }

        #[test]
        fn a_value_is_stored_as_text_or_refused_and_changes_no_other(value in "[a-c=,; é\n]{0,8}", head: bool) {
            let mut properties = PropertyString::parse("other=1");
            let stored = if head { properties.set_head("a", Some(&value)) } else { properties.set("a", Some(&value)) };
            let read = PropertyString::parse(&properties.to_string());
            prop_assert_eq!(read.get("other"), Some("1"));
            prop_assert_eq!(read.head("a"), stored.is_ok().then_some(value.trim()));
            prop_assert_eq!(read.parts().count(), 1 + usize::from(stored.is_ok()));
        }
    }
}
