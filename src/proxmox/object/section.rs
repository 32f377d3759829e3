//! The name, the comment and the nodes of a section in one of Proxmox's configuration files.

use tfplugin::{Attr, Value};

use super::binding::{Bind, trimmed_text};

const MAX_COMMENT_CHARS: usize = 4096;

pub fn section_name(name: &'static str, doc: &'static str) -> Attr {
    Attr::string(name, doc).matching(
        r"[A-Za-z][A-Za-z0-9_-]+",
        "a letter, then one or more letters, digits, `_` or `-`",
    )
}

/// A comment in such a section, which is sent in the form that `encode` gives it.
pub fn section_comment(
    doc: &'static str,
    decode: fn(&str) -> Value,
    encode: fn(&Value) -> String,
) -> Attr {
    Attr::string("comment", doc)
        .normalized(trimmed_text)
        .validate(
            move |comment| match encode(&trimmed_text(comment)).chars().count() {
                0..=MAX_COMMENT_CHARS => Ok(()),
                length => Err(format!(
                    "is too long: Proxmox keeps {MAX_COMMENT_CHARS} characters, and encoded it has {length}"
                )),
            },
        )
        .codec(decode, encode)
}

/// Keeps a stored comment that, found bare on the server, reads as the fresh one.
pub fn keep_bare_comment(fresh: &mut Value, stored: &Value, decode: fn(&str) -> Value) {
    if fresh["comment"] == decode(trimmed_text(&stored["comment"]).text()) {
        fresh.set("comment", &stored["comment"]);
    }
}

/// The nodes to which a section is confined.
pub fn node_names(doc: &'static str) -> Attr {
    let nodes = Attr::string_set("nodes", doc).computed();
    (nodes
        .matching("[A-Za-z0-9-]+", "names of nodes")
        .key("nodes"))
    .absent(Value::List(Vec::new()))
}
