//! The values with which a type is tried.

use std::collections::{BTreeMap, BTreeSet};

use pve_sandbox::{Options, Sandbox, Version};
use serde::Deserialize;
use serde_json::{Map, Value as Json};
use terraform_provider_proxmox::proxmox::object::{Names, Object};
use tfplugin::Attr;

use crate::workspace::{InProcess, Workspace};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sample {
    #[serde(skip)]
    pub name: String,
    #[serde(skip)]
    object: Option<Object>,
    pub family: String,
    /// What every configuration has.
    pub required: Map<String, Json>,
    first: Map<String, Json>,
    /// An edit of `first` in place, which sets every attribute.
    pub second: Map<String, Json>,
    /// Attributes that this one object cannot have beside the others, or that are never read back.
    #[serde(default)]
    pub tested_apart: BTreeSet<String>,
    /// The parts of its identity that Proxmox derives.
    #[serde(default)]
    pub derived: Map<String, Json>,
    /// Whether Proxmox's API schema gives the update a `digest`.
    #[serde(default)]
    pub digest: bool,
    /// Requests that make what it refers to.
    #[serde(default)]
    before: Vec<(String, String, Json)>,
    /// Whether Proxmox can neither change it nor say how it was made.
    #[serde(default)]
    pub is_fixed: bool,
    #[serde(default)]
    on_proxmox_8: bool,
}

pub fn all() -> Vec<Sample> {
    let mut samples: BTreeMap<String, Sample> =
        serde_json::from_str(include_str!("samples.json")).unwrap();
    let objects = terraform_provider_proxmox::proxmox::objects().into_iter();
    let all = Vec::from_iter(objects.map(|object| {
        let (Names::Both(name) | Names::Long(name) | Names::Short(name)) = object.names;
        let sample = samples
            .remove(name)
            .unwrap_or_else(|| panic!("samples.json lacks {name}"));
        Sample {
            name: object.names.all().remove(0),
            object: Some(object),
            ..sample
        }
    }));
    assert!(samples.is_empty(), "{:?} are no objects", samples.keys());
    all
}

impl Sample {
    pub fn object(&self) -> Object {
        self.object.unwrap()
    }

    pub fn attributes(&self) -> Vec<Attr> {
        (self.object().attributes)()
    }

    fn with(&self, more: &Map<String, Json>) -> Json {
        Json::Object(
            self.required
                .clone()
                .into_iter()
                .chain(more.clone())
                .collect(),
        )
    }

    pub fn first(&self) -> Json {
        self.with(&self.first)
    }

    /// All that names it.
    pub fn named(&self) -> Json {
        self.with(&self.derived)
    }

    pub fn second(&self) -> Json {
        self.with(&self.second)
    }

    /// Whether it can be made beside what `pve` has. What it needs may be there already.
    pub fn joins(&self, pve: &Sandbox) -> bool {
        if self.on_proxmox_8 {
            return false;
        }
        for (method, path, params) in &self.before {
            drop(pve.api(method, path, params.clone()));
            assert!(pve.wait_for_tasks(std::time::Duration::from_secs(10)));
        }
        InProcess::new(&self.name, pve)
            .apply(&self.second())
            .is_ok()
    }

    pub fn cluster(&self) -> Sandbox {
        let version = if self.on_proxmox_8 {
            Version::Pve8
        } else {
            Version::Pve9
        };
        let pve = Sandbox::start(Options {
            version,
            ..Options::default()
        })
        .unwrap();
        for (method, path, params) in &self.before {
            pve.api(method, path, params.clone()).unwrap();
            assert!(pve.wait_for_tasks(std::time::Duration::from_secs(10)));
        }
        pve
    }
}
