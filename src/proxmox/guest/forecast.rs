//! What a new guest will have where its configuration is silent, so that a plan can show it.
//!
//! Terraform plans a create again at apply, and stops if a value that was shown has changed or has
//! become unknown. So whatever is told from a template here must be told the same way then.

use pve::api::Options;
use sha2::{Digest, Sha256};
use tfplugin::{Plan, Value};

use super::cloning::{Source, inherits};
use super::doom::Doom;
use super::settings::{Origin, Record, merge, observe, passed_on};
use super::{Driver, prospects};
use crate::proxmox::Proxmox;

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
        true => pve.and_then(|pve| prospects::of_template::<D>(pve, config, source, old)),
        false => Some(vec![Options::default()]),
    };
    let misreadings = origins.iter().flatten().map(|it| D::misreading(config, it));
    let by_all: Option<Vec<_>> = misreadings.collect();
    plan.diagnostics.extend(by_all.and_then(|mut it| it.pop()));
    for (path, value) in told::<D>(config, &origins.unwrap_or_default()) {
        if let Some(open) = plan.planned.at_mut(&path).filter(|it| it.is_unknown()) {
            *open = value;
        }
    }
}

/// By path, what a new guest has whichever of the `origins` it starts out with.
pub(super) fn told<D: Driver>(config: &Value, origins: &[Options]) -> Vec<(String, Value)> {
    let each = origins.iter().map(|options| {
        let mut foreseen = merged::<D>(config, options, Origin::Forecast);
        D::doubt_forecast(&mut foreseen, options);
        foreseen
    });
    let Some(agreed) = each.reduce(|one, other| common(&one, &other)) else {
        return Vec::new();
    };
    let open = unknown_paths(&blind::<D>(config)).into_iter();
    let values = open.map(|path| (path.clone(), agreed.at(&path).clone()));
    values.filter(|(_, value)| !value.is_unknown()).collect()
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
