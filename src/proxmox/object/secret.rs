//! A secret, with a write-only twin that keeps it out of the plan and the state.

use pve::api::Options;
use tfplugin::{Attr, Diagnostics, Value};

use super::Managed;
use super::binding::{self, Bind};

/// Marks an attribute that holds a secret when this says so of its value. It is not `sensitive`, since bpg's is not.
pub struct OpenSecret(pub fn(&Value) -> bool);

/// Stands for a write-only value that was sent by an earlier apply.
const SENT_BEFORE: &str = "\0";

/// The names of the twin, and of the version that makes it be sent again.
#[derive(Clone, Copy)]
pub(super) struct Twin(&'static str, &'static str);

/// Marks the twin and its version, which no data source has.
pub(super) struct OfTwin;

/// `secret` must have a binding. While neither form is configured, Proxmox keeps what it has.
pub fn with_twin(secret: Attr, twin: &'static str, version: &'static str) -> Vec<Attr> {
    let doc = "The same, kept out of the plan and the state.";
    let hidden = Attr::typed(twin, secret.value_type(), doc).write_only();
    let mut hidden = hidden.conflicts_with(secret.name).extend(OfTwin);
    hidden.sensitive = secret.sensitive;
    let counter = Attr::int(version, "Change this to send the write-only form again.");
    let secret = secret.partial().extend(Twin(twin, version));
    vec![secret, hidden, counter.requires(twin).extend(OfTwin)]
}

/// For a type that needs its `password` in one form or the other.
pub fn require_password(config: &Value, diagnostics: &mut Diagnostics) {
    if config["password"].is_null() && config["password_wo"].is_null() {
        diagnostics.error("", "Missing password", "Set `password` or `password_wo`.");
    }
}

impl Managed {
    /// The prior and the planned object, with each write-only value in the place of its plain form.
    pub(super) fn with_secrets(
        &self,
        config: &Value,
        prior: &Value,
        planned: &Value,
    ) -> (Value, Value) {
        let (mut before, mut after) = (prior.clone(), planned.clone());
        for secret in self.attributes() {
            let Some(Twin(twin, version)) = secret.extension().copied() else {
                continue;
            };
            let hidden = &config[twin];
            if !hidden.is_null() {
                after.set(secret.name, hidden);
            }
            if prior.is_null() || !prior[secret.name].is_null() {
                continue;
            }
            if !hidden.is_null() && prior[version] == planned[version] {
                before.set(secret.name, hidden);
            } else if !prior[version].is_null() {
                before.set(secret.name, SENT_BEFORE);
            }
        }
        (before, after)
    }

    /// Adds to `options` what Proxmox holds and does not show, as `prior` has it.
    pub(super) fn add_unreadable(
        &self,
        options: &mut Options,
        prior: &Value,
    ) -> pve::api::Result<()> {
        let mut unreadable = (self.attributes().iter())
            .filter(|it| super::options::has(it, |it| it.unreadable) && !prior[it.name].is_null());
        unreadable.try_for_each(|it| binding::write(it, options, "", &prior[it.name]))
    }
}
