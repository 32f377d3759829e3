//! Backup and replication jobs.

mod backup;
mod replication;

use tfplugin::{Attr, Provider};

use crate::proxmox::Proxmox;
use crate::proxmox::object::binding::Bind;
use crate::proxmox::object::{Names, Object};

pub fn objects() -> Vec<Object> {
    vec![backup::job(), replication::job()]
}

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    provider
        .data_source(&Names::Short("backup_jobs").all(), backup::list())
        .data_source(&Names::Both("replications").all(), replication::list())
}

fn schedule(doc: &'static str) -> Attr {
    Attr::string("schedule", doc)
        .matching(
            r"\s*[A-Za-z0-9*][A-Za-z0-9*:,./ -]{0,127}\s*",
            "a calendar event such as `sat 02:00` or `*/15`",
        )
        .normalized(|text| text.text().trim().into())
        .key("schedule")
}
