//! Text in the files of Proxmox that have no encoding.
//!
//! Proxmox reads such a file a byte to a character, and writes it so too, unless one character is
//! beyond Latin-1. Then it writes all of the file as UTF-8, which garbles the other values in it.

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use tfplugin::{Attr, Value};

use super::binding::trimmed_text;

/// With everything beyond ASCII, this is what bpg escapes in a mapping's comment.
pub const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

pub fn is_latin1(text: &str) -> bool {
    text.chars().all(|c| u8::try_from(c).is_ok())
}

/// The form in which to send text so that the file holds it as UTF-8.
pub fn as_bytes(text: &str) -> String {
    text.bytes().map(char::from).collect()
}

/// The reverse of [`as_bytes`]. What is not UTF-8 was written as Latin-1, and is right as it is.
pub fn from_bytes(text: &str) -> String {
    let bytes: Option<Vec<u8>> = text.chars().map(|c| u8::try_from(c).ok()).collect();
    let decoded = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
    decoded.unwrap_or_else(|| text.to_owned())
}

/// A comment, however often the writing of others has encoded it again.
pub fn ungarbled(text: &str) -> String {
    match from_bytes(text) {
        decoded if decoded == text => decoded,
        decoded => ungarbled(&decoded),
    }
}

pub fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// The reverse of [`escape`]. As in bpg, text with a `%` that begins no escape was never escaped.
pub fn unescape(text: &str) -> String {
    let is_escape = |rest: &str| rest.bytes().take_while(u8::is_ascii_hexdigit).count() >= 2;
    match percent_decode_str(text).decode_utf8() {
        Ok(decoded) if text.split('%').skip(1).all(is_escape) => decoded.into_owned(),
        _ => text.to_owned(),
    }
}

/// A validator for text that Proxmox writes only if Perl holds it true.
pub fn not_zero(text: &Value) -> Result<(), String> {
    match text.text().trim() {
        "0" => Err("cannot be `0`, which Proxmox takes for empty".into()),
        _ => Ok(()),
    }
}

/// A validator for a value that is one line of a file.
pub fn one_line(text: &Value) -> Result<(), String> {
    match text.text().trim().contains(['\n', '\r']) {
        true => Err("must be one line".into()),
        false => Ok(()),
    }
}

/// Text of one line, which Proxmox stores without the space around it.
pub fn trimmed_line(attribute: Attr) -> Attr {
    attribute.validate(one_line).normalized(trimmed_text)
}

/// A validator for lines that Proxmox trims before it decodes them, taking these bytes for space.
pub fn not_ending_in(bytes: &'static [u8]) -> impl Fn(&Value) -> Result<(), String> {
    move |text| {
        let lines = text.text().lines().map(str::trim_end);
        let mut cut =
            lines.filter(|line| bytes.iter().any(|byte| line.as_bytes().ends_with(&[*byte])));
        match cut.next().and_then(|line| line.chars().next_back()) {
            Some(last) => Err(format!(
                "cannot have `{last}` at the end of a line, where Proxmox cuts it in half. Put a full stop after it"
            )),
            None => Ok(()),
        }
    }
}

/// Whether Proxmox takes it for an email address, and can keep it.
pub fn email_address(address: &Value) -> Result<(), String> {
    let is_made_of = |text: &str, allowed: fn(char) -> bool| {
        text.split('.')
            .all(|word| !word.is_empty() && word.chars().all(allowed))
    };
    let (name, domain) = address.text().trim().split_once('@').unwrap_or_default();
    let in_name = |c: char| c.is_ascii_digit() || c.is_alphabetic() || "_+-~".contains(c);
    let is_valid = is_latin1(name)
        && is_made_of(name, in_name)
        && is_made_of(domain, |c| c.is_ascii_alphanumeric() || c == '-');
    match is_valid || address.is_empty() {
        true => Ok(()),
        false => Err(
            "must be an email address, of Latin letters, digits, `.`, `_`, `+`, `-` and `~`".into(),
        ),
    }
}

pub fn regular_expression(pattern: &Value) -> Result<(), String> {
    let parsed = regex_lite::Regex::new(pattern.text());
    parsed
        .map(drop)
        .map_err(|error| format!("must be a regular expression: {error}"))
}

/// A validator for an address of either family.
pub fn ip_address(text: &Value) -> Result<(), String> {
    let parsed = text.text().parse::<std::net::IpAddr>();
    parsed.map(drop).map_err(|_| "must be an IP address".into())
}

/// An IP address or network of the type `T`.
pub fn address<T: std::str::FromStr>(
    name: &'static str,
    example: &'static str,
    doc: &'static str,
) -> Attr {
    Attr::string(name, doc)
        .validate(move |value| {
            value
                .text()
                .trim()
                .parse::<T>()
                .map(drop)
                .map_err(|_| format!("must have the form {example}"))
        })
        .normalized(|value| value.text().trim().to_lowercase().into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn text_that_others_wrote_bare_reads_as_it_is() {
        for text in ["Büro", "100% of %41", "%", "%é", "%FC", "Офис"] {
            assert_eq!(unescape(&ungarbled(text)), text);
        }
        assert_eq!(ungarbled(&as_bytes(&as_bytes("Офис"))), "Офис");
    }

    proptest! {
        #[test]
        fn text_reads_back_from_either_form(text in "[a%41 \nÃ¼àО✓😀]{0,8}") {
            prop_assert!(escape(&text).is_ascii() && is_latin1(&as_bytes(&text)));
            prop_assert_eq!(&unescape(&escape(&text)), &text);
            prop_assert_eq!(&from_bytes(&as_bytes(&text)), &text);
        }
    }
}
