//! The container's attributes, each declared once.

mod general;
mod initialization;
mod lifecycle;
mod network;
mod storage;

use std::sync::LazyLock;

use tfplugin::{Attr, Value};

use crate::proxmox::guest::common::{amount, by_its_own_step, flag, text};

pub static ATTRIBUTES: LazyLock<Vec<Attr>> = LazyLock::new(|| {
    [
        lifecycle::attributes(),
        general::attributes(),
        storage::attributes(),
        network::attributes(),
        initialization::attributes(),
        vec![super::raw::block()],
        crate::proxmox::guest::common::additions(pve::guest::Kind::Lxc),
    ]
    .concat()
});

pub const OPTIONS: &[&str] = &["VM.Config.Options"];
pub const DISK: &[&str] = &["VM.Config.Disk"];
const NETWORK: &[&str] = &["VM.Config.Network"];

fn file_id(name: &'static str, doc: &'static str) -> Attr {
    text(name, doc).matching(
        r"[^:,\s]+:[^,\r\n]+",
        "a volume id such as local:vztmpl/debian.tar.zst",
    )
}

fn unordered(words: &Value) -> Value {
    let words = words.strings().flat_map(pve::ids::split_list);
    Value::list(words.collect::<std::collections::BTreeSet<_>>())
}
