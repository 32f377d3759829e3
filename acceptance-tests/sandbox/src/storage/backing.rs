//! The storages over a pool of ZFS or of Ceph.

use super::Storage;
use crate::{cluster::Cluster, params::split_list, property};

impl Cluster {
    pub fn storages_over(&self, kind: &str, pool: &str) -> Vec<String> {
        let is_over =
            |it: &&Storage| it.kind() == kind && it.setting("pool").split('/').next() == Some(pool);
        let storages = self.storages.values().filter(is_over);
        storages.map(|it| it.id.clone()).collect()
    }

    pub fn bytes_on(&self, storages: &[String]) -> u64 {
        let volumes = self.volumes.iter();
        let held = volumes.filter(|volume| storages.iter().any(|it| it == volume.storage()));
        held.map(|volume| volume.size).sum()
    }

    /// Makes a storage of the pool's name, or adds the node to the one that is there.
    pub fn offer_pool(&mut self, kind: &str, pool: &str, node: Option<&str>) {
        let config = [
            ("type", kind),
            ("pool", pool),
            ("content", "rootdir,images"),
        ];
        let storage = self.storages.entry(pool.to_owned()).or_insert(Storage {
            id: pool.to_owned(),
            config: property::from_pairs(&config),
            placed_on: Default::default(),
        });
        if let Some(node) = node {
            let nodes = [split_list(storage.setting("nodes")), vec![node]].concat();
            storage.config.insert("nodes".to_owned(), nodes.join(","));
        }
    }

    /// Takes the node from the storage, which goes with its last.
    pub fn withdraw_storage(&mut self, id: &str, node: &str) {
        let Some(storage) = self.storages.get_mut(id) else {
            return;
        };
        let mut nodes = match split_list(storage.setting("nodes")) {
            all if all.is_empty() => self.nodes.keys().map(String::as_str).collect(),
            some => some,
        };
        nodes.retain(|it| *it != node);
        match nodes.join(",") {
            none if none.is_empty() => drop(self.storages.remove(id)),
            rest => drop(storage.config.insert("nodes".to_owned(), rest)),
        }
    }
}
