//! Names, notes and dates, as Proxmox's user database takes them.

use chrono::{DateTime, SecondsFormat};
use tfplugin::{Attr, Value};

use crate::proxmox::object::binding::trimmed_text;
use crate::proxmox::object::text::not_zero;

pub const NEVER: &str = "1970-01-01T00:00:00Z";

pub fn user_id(doc: &'static str) -> Attr {
    Attr::string("user_id", doc).matching(
        r"[^\s:/]+@[A-Za-z][A-Za-z0-9._-]+",
        "a name without spaces, `:` or `/`, then `@` and the realm, such as `deploy@pve`",
    )
}

/// Of a group or a role.
pub fn plain_name(attribute: Attr) -> Attr {
    attribute.matching(
        r"[A-Za-z0-9._-]+",
        "made of letters, digits, `.`, `_` and `-`",
    )
}

pub fn token_name(attribute: Attr) -> Attr {
    attribute.matching(
        r"[A-Za-z][A-Za-z0-9._-]+",
        "a letter, then one or more letters, digits, `.`, `_` or `-`",
    )
}

pub fn note(name: &'static str, doc: &'static str) -> Attr {
    Attr::string(name, doc)
        .normalized(trimmed_text)
        .validate(not_zero)
}

/// The seconds since 1970 of an RFC 3339 date.
pub fn seconds(date: &Value) -> Option<i64> {
    let date = DateTime::parse_from_rfc3339(date.text().trim()).ok()?;
    Some(date.timestamp())
}

pub fn date(seconds: i64) -> Value {
    DateTime::from_timestamp(seconds, 0)
        .map(|date| date.to_rfc3339_opts(SecondsFormat::Secs, true))
        .into()
}

pub fn expiration_date(doc: &'static str) -> Attr {
    Attr::string("expiration_date", doc)
        .normalized(|written| date(seconds(written).unwrap_or(0)))
        .validate(|written| match seconds(written) {
            Some(0..) => Ok(()),
            _ => Err("must be an RFC 3339 date after 1970, such as 2035-01-01T00:00:00Z".into()),
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_instant_is_one_date_in_any_zone() {
        let attribute = expiration_date("");
        let utc = "2035-01-01T00:00:00Z".into();
        for (written, same) in [
            ("2035-01-01T02:00:00+02:00", true),
            (" 2035-01-01t00:00:00.25z", true),
            ("2035-01-01T00:00:00+02:00", false),
        ] {
            assert_eq!(
                attribute.same(&written.into(), &utc, false),
                same,
                "{written}"
            );
        }
    }
}
