//! Moves a VM to another node.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use pve::cluster::lists_storage;
use tfplugin::Value;

use super::drive::Drive;
use super::job::Job;
use super::volumes;
use crate::proxmox::guest::timeout;

/// Moves the VM to its wanted node. Local disks go to `storage` if that is given. Otherwise they
/// keep their storage where the new node has it, since not every kind migrates to every other.
pub async fn migrate(job: &mut Job<'_>, online: bool, storage: Option<&str>) -> Result<()> {
    let mut targets: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for wanted in volumes::wanted(&Value::Null, &job.wanted) {
        if let (Some(present), Some(to)) = (
            Drive::at(&job.found.options, wanted.slot),
            wanted.block["datastore_id"].filled(),
        ) {
            targets
                .entry(present.storage().to_owned())
                .or_default()
                .insert(to.to_owned());
        }
    }
    let there = job
        .pve
        .cluster
        .storages(job.wanted["node_name"].text())
        .await?;
    let pairs = targets
        .iter()
        .filter(|(from, to)| {
            !from.is_empty() && !to.contains(*from) && !lists_storage(&there, from)
        })
        .filter_map(|(from, to)| Some(format!("{from}:{}", to.first()?)));
    let mapping = storage.map_or_else(|| pairs.collect::<Vec<_>>().join(","), str::to_owned);
    let mut options = vec![
        ("online", u8::from(online).to_string()),
        ("with-local-disks", "1".to_owned()),
    ];
    options.extend((!mapping.is_empty()).then_some(("targetstorage", mapping)));
    let limit = timeout(&job.wanted, "timeout_migrate", 1800);
    job.migrate_with(&options, limit).await
}
