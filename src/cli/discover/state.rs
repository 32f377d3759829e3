//! A state file, for what it already has.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value as Json;
use tfplugin::{Engine, Value};

use super::{Found, Origin, hcl, telmate};
use crate::proxmox::Proxmox;

#[derive(Deserialize)]
pub struct State {
    version: u32,
    #[serde(default)]
    resources: Vec<Resource>,
}

#[derive(Deserialize)]
pub struct Resource {
    pub module: Option<String>,
    mode: String,
    #[serde(rename = "type")]
    pub type_name: String,
    pub name: String,
    pub instances: Vec<Instance>,
}

#[derive(Deserialize)]
pub struct Instance {
    #[serde(default)]
    pub index_key: Json,
    #[serde(default)]
    pub attributes: Json,
    pub status: Option<String>,
    pub deposed: Option<String>,
}

impl Resource {
    pub fn address(&self, key: &Json) -> String {
        let module = self.module.as_ref().map(|it| format!("{it}."));
        let key = match key {
            Json::Null => String::new(),
            Json::String(key) => format!("[{}]", hcl::quoted(key)),
            index => format!("[{index}]"),
        };
        format!(
            "{}{}.{}{key}",
            module.unwrap_or_default(),
            self.type_name,
            self.name
        )
    }
}

impl State {
    pub fn load(path: &Path) -> Result<Self> {
        let shown = path.display();
        let bytes = std::fs::read(path).with_context(|| format!("cannot read {shown}"))?;
        // PowerShell's `>` writes UTF-16.
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let advice = "`terraform state pull` prints one";
        // The cause is left out, since it may quote a secret.
        let state: Self = (serde_json::from_str(&text).ok())
            .with_context(|| format!("{shown} is not a state; {advice}"))?;
        ensure!(
            state.version == 4,
            "{shown} is not a state of version 4; {advice}"
        );
        Ok(state)
    }

    pub fn managed(&self) -> impl Iterator<Item = &Resource> {
        self.resources.iter().filter(|it| it.mode == "managed")
    }

    pub fn addresses(&self) -> impl Iterator<Item = String> {
        self.managed().map(|it| it.address(&Json::Null))
    }
}

/// Equal for one object under any of its type's names, and for a guest under any type.
fn key(engine: &Engine<Proxmox>, type_name: &str, identity: &Value) -> Option<String> {
    let of = (engine.provider.resources.iter()).find(|it| it.is_named(type_name))?;
    let is_guest = of.schema.identity.template == Some("{vm_id}");
    let family = if is_guest { "guest" } else { &of.names[0] };
    let parts = identity
        .entries()
        .map(|(name, part)| match of.schema.attribute(name) {
            Some(attribute) => attribute.canonical(part, true),
            None => part.clone(),
        });
    (!identity.is_null()).then(|| format!("{family} {}", Value::list(parts)))
}

/// From the attributes, since bpg and older CLIs store no identity.
fn stored_key(engine: &Engine<Proxmox>, type_name: &str, attributes: &Json) -> Option<String> {
    if let Some(heir) = telmate::heir(type_name) {
        let moved = engine.move_state(telmate::moved(type_name, attributes.into()), heir);
        return key(engine, heir, &moved.ok()?.identity);
    }
    let schema = engine.resource_schema(type_name).ok()?;
    key(
        engine,
        type_name,
        &schema.identity.of(&schema.conform(&attributes.into())),
    )
}

pub async fn without_known(
    engine: &Engine<Proxmox>,
    found: Vec<Found>,
    states: &[State],
) -> Vec<Found> {
    let mut known = HashSet::new();
    for resource in states.iter().flat_map(State::managed) {
        let instances = resource.instances.iter();
        for Instance { attributes, .. } in instances {
            known.extend(stored_key(engine, &resource.type_name, attributes));
            // The `acl` blocks of a user or a group.
            for grant in attributes["acl"].as_array().into_iter().flatten() {
                let holders = ["user_id", "group_id"].map(|it| (it, attributes[it].clone()));
                let place = ["path", "role_id"].map(|it| (it, grant[it].clone()));
                let acl = Json::from_iter(holders.into_iter().chain(place));
                known.extend(stored_key(engine, "proxmox_acl", &acl));
            }
        }
    }
    let mut new = Vec::new();
    for found in found {
        if let (Origin::Import(id), false) = (&found.origin, known.is_empty())
            && let Ok(import) = engine.import(&found.type_name, id).await
            && key(engine, &found.type_name, &import.identity).is_some_and(|it| known.contains(&it))
        {
            continue;
        }
        new.push(found);
    }
    new
}
