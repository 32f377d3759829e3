//! The container's attributes, each declared once.

mod general;
mod initialization;
mod lifecycle;
mod network;
mod storage;

use std::sync::LazyLock;

use crate::framework::{Attr, Value};
use crate::proxmox::api::{self, Options};

pub static ATTRIBUTES: LazyLock<Vec<Attr>> = LazyLock::new(|| {
    [
        lifecycle::attributes(),
        general::attributes(),
        storage::attributes(),
        network::attributes(),
        initialization::attributes(),
    ]
    .concat()
});

pub const OPTIONS: &[&str] = &["VM.Config.Options"];
pub const DISK: &[&str] = &["VM.Config.Disk"];
const NETWORK: &[&str] = &["VM.Config.Network"];

/// The writer for a value that is read from the options but changed by a step of its own.
fn by_its_own_step(_: &mut Options, _: &str, _: &Value) -> api::Result<()> {
    Ok(())
}

fn flag(name: &'static str, doc: &'static str) -> Attr {
    Attr::bool(name, doc).default(false)
}

fn text(name: &'static str, doc: &'static str) -> Attr {
    Attr::string(name, doc).default("")
}

/// A number for which 0 means "not set".
fn amount(name: &'static str, doc: &'static str) -> Attr {
    Attr::int(name, doc).default(0).at_least(0)
}

fn file_id(name: &'static str, doc: &'static str) -> Attr {
    text(name, doc).matching(
        r"[^:,\s]+:[^,\r\n]+",
        "a volume id such as local:vztmpl/debian.tar.zst",
    )
}

fn unordered(words: &Value) -> Value {
    let words = words
        .strings()
        .flat_map(crate::proxmox::binding::split_list);
    Value::list(words.collect::<std::collections::BTreeSet<_>>())
}
