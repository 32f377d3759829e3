//! A configured provider: what every type works with.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use client_base::Opaque;
use pve::cluster::Cluster;
use pve::{api, ssh};

pub struct Proxmox {
    pub api: api::Client,
    pub cluster: Opaque<Cluster>,
    pub ssh: Opaque<ssh::Client>,
    pub plan_checks: bool,
    pub max_disrupted_guests: Option<usize>,
    /// The range from which new guests draw their id; without it they take the next free one.
    pub random_vm_ids: Option<RangeInclusive<u32>>,
    /// Holds a download whose length its server does not tell.
    pub tmp_dir: Option<PathBuf>,
    pub(super) memory: Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>,
}

impl Proxmox {
    /// Tells this cluster from others in what outlives the process.
    pub fn endpoint(&self) -> String {
        let url = self.api.endpoints().first();
        url.map(|url| url.origin().ascii_serialization())
            .unwrap_or_default()
    }

    /// The one `T` that all resources of this process share, such as the ids that they have taken.
    pub fn shared<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let mut memory = self.memory.lock().unwrap_or_else(PoisonError::into_inner);
        let held = memory
            .entry(TypeId::of::<T>())
            .or_insert_with(|| Arc::new(T::default()));
        held.clone().downcast().unwrap_or_default()
    }
}
