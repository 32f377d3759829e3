//! What a new guest will have where its configuration is silent, so that a plan can show it.
//!
//! Terraform plans a create again at apply, and stops if a value that was shown has changed or has
//! become unknown. So whatever is told from a template here must be told the same way then.

use std::sync::{Mutex, MutexGuard, PoisonError};

use pve::api::Options;
use pve::guest::Kind;
use sha2::{Digest, Sha256};
use tfplugin::{Plan, Value};

use super::Driver;
use super::cloning::{Source, inherits, source_id};
use super::doom::{Doom, Prerequisite};
use super::roll::Fate;
use super::settings::{Origin, Record, is_decided, merge, observe, passed_on};
use super::work::Work;
use crate::proxmox::Proxmox;

/// A template that this run makes or changes.
pub(super) struct Prospect {
    kind: Kind,
    vmid: Option<u32>,
    replaces: Option<u32>,
    /// `None` if only the apply can tell them.
    options: Option<Options>,
}

#[derive(Default)]
struct Prospects(Mutex<Vec<Prospect>>);

impl Prospects {
    fn all(&self) -> MutexGuard<'_, Vec<Prospect>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Prospect {
    /// Of a guest that has `present`, or is new, and gets `work`. `None` unless it is to be a template.
    pub fn of<D: Driver>(config: &Value, present: Option<&Options>, work: &Work) -> Option<Self> {
        let was_template = present.is_some_and(|it| it.get("template") == Some("1"));
        let is_told =
            (present.is_some() || !inherits(config)) && is_decided(D::attributes(), config);
        (was_template || !config["template"].is_empty()).then(|| Self {
            kind: D::KIND,
            vmid: None,
            replaces: None,
            options: is_told.then(|| work.outcome(present.cloned().unwrap_or_default())),
        })
    }

    pub fn note(self, pve: &Proxmox, vmid: Option<u32>, replaces: Option<u32>) {
        let noted = Self {
            vmid,
            replaces,
            ..self
        };
        pve.shared::<Prospects>().all().push(noted);
    }
}

/// The options that the template of a new guest may have when it is copied; none if they are not known.
fn templates<D: Driver>(
    pve: &Proxmox,
    config: &Value,
    source: Option<&Source>,
    old: Option<&mut Doom>,
) -> Option<Vec<Options>> {
    let (clone, prospects) = (&config["clone"][0], pve.shared::<Prospects>());
    let prospects = prospects.all();
    let mut of_kind = prospects.iter().filter(|it| it.kind == D::KIND);
    if clone.is_null() || !clone.get("snapshot_name").is_empty() {
        return None;
    }
    let Some(vmid) = source_id(config) else {
        // Its template is being replaced, so the id is that of one of the templates planned so far.
        let former = old?.source?;
        of_kind.clone().find(|it| it.replaces == Some(former))?;
        return of_kind.map(|it| it.options.clone()).collect();
    };
    if let Some(prospect) = of_kind.rfind(|it| it.vmid == Some(vmid)) {
        return Some(vec![prospect.options.clone()?]);
    }
    // Another alias changes it.
    if Fate::Goes(vmid).is_noted() || Fate::Changes(vmid).is_noted() {
        return None;
    }
    let Source { guest, options, .. } = source?;
    let options = options
        .as_ref()
        .filter(|it| it.get("template") == Some("1"))?;
    if let Some(old) = old {
        old.prerequisites.push(Prerequisite::Inheritance {
            vmid,
            node: guest.node.clone(),
            digest: digest::<D>(options),
        });
    }
    Some(vec![options.clone()])
}

/// Of all that a plan may show of a template's options.
pub(super) fn digest<D: Driver>(options: &Options) -> String {
    let whole = observe(D::attributes(), &D::view(options), &Value::Null, true);
    hex::encode(Sha256::digest(
        passed_on(D::attributes(), &whole).to_json().to_string(),
    ))
}

fn merged<D: Driver>(config: &Value, options: &Options, origin: Origin) -> Value {
    let mut record = Record::default();
    record.options = D::view(options);
    merge(D::attributes(), config, &Value::Null, &record, origin)
}

/// A new guest, with all that its configuration leaves open unknown.
pub(super) fn blind<D: Driver>(config: &Value) -> Value {
    let origin = match inherits(config) {
        true => Origin::Template,
        false => Origin::Defaults,
    };
    merged::<D>(config, &Options::default(), origin)
}

/// Call last in the plan of a create: the checks take what is known for configured.
pub(super) fn show<D: Driver>(
    pve: Option<&Proxmox>,
    plan: &mut Plan,
    source: Option<&Source>,
    old: Option<&mut Doom>,
) {
    let config = &plan.config;
    let origins = match inherits(config) {
        true => pve.and_then(|pve| templates::<D>(pve, config, source, old)),
        false => Some(vec![Options::default()]),
    };
    if let Some([template]) = origins.as_deref() {
        plan.diagnostics.extend(D::misreading(config, template));
    }
    let each = origins.iter().flatten().map(|options| {
        let mut foreseen = merged::<D>(config, options, Origin::Forecast);
        D::doubt_forecast(&mut foreseen, options);
        foreseen
    });
    let Some(agreed) = each.reduce(|one, other| common(&one, &other)) else {
        return;
    };
    let blind = blind::<D>(config);
    for path in unknown_paths(&blind) {
        if let Some(value) = plan.planned.at_mut(&path).filter(|it| it.is_unknown()) {
            value.clone_from(agreed.at(&path));
        }
    }
}

/// `planned` without the forecast, which only informs: a create sends none of it.
pub(super) fn withdrawn<D: Driver>(config: &Value, planned: &Value) -> Value {
    let mut planned = planned.clone();
    for path in unknown_paths(&blind::<D>(config)) {
        if let Some(value) = planned.at_mut(&path) {
            *value = Value::Unknown;
        }
    }
    planned
}

fn unknown_paths(value: &Value) -> Vec<String> {
    let below = |step: String, inner: &Value| match inner {
        Value::Unknown => vec![step],
        _ => Vec::from_iter(unknown_paths(inner).iter().map(|it| format!("{step}.{it}"))),
    };
    let items = value.items().iter().enumerate();
    let items = items.flat_map(|(index, it)| below(index.to_string(), it));
    let fields = value
        .entries()
        .flat_map(|(name, it)| below(name.clone(), it));
    items.chain(fields).collect()
}

/// Unknown wherever the two differ.
fn common(one: &Value, other: &Value) -> Value {
    let is_block = |list: &[Value]| matches!(list.first(), Some(Value::Map(_)));
    let names = |object: &Value| Vec::from_iter(object.entries().map(|it| it.0.clone()));
    match (one, other) {
        _ if one == other => one.clone(),
        (Value::List(ones), Value::List(others))
            if is_block(ones) && ones.len() == others.len() =>
        {
            Value::list(
                ones.iter()
                    .zip(others)
                    .map(|(one, other)| common(one, other)),
            )
        }
        (Value::Map(_), Value::Map(_)) if names(one) == names(other) => Value::object(
            one.entries()
                .map(|(name, it)| (name, common(it, other.get(name)))),
        ),
        _ => Value::Unknown,
    }
}
