//! The options that a template may have when it is copied, which this run itself may change.
//!
//! A clone that names its template by a number is planned and made in any order with that change.

use std::sync::{Mutex, MutexGuard, PoisonError};

use pve::api::Options;
use pve::guest::Kind;
use serde::Serialize;
use tfplugin::{Diagnostic, Value};

use super::cloning::{Source, inherits, source_id};
use super::doom::{Doom, Prerequisite};
use super::roll::Fate;
use super::settings::is_decided;
use super::work::Work;
use super::{Driver, forecast};
use crate::proxmox::Proxmox;
use crate::run::traces::Trace;
use crate::run::{self, notes};

/// A template that this run makes or changes.
pub(super) struct Prospect {
    kind: Kind,
    vmid: Option<u32>,
    replaces: Option<u32>,
    is_edit: bool,
    /// Before and after an edit. `None` if only the apply can tell them.
    options: Option<Vec<Options>>,
}

/// A clone whose plan has shown its template as the cluster has it.
struct Shown {
    kind: Kind,
    vmid: u32,
    config: Value,
    options: Options,
}

/// The note that the plan of a clone has had values from its template.
#[derive(Serialize)]
struct Foretold<'a> {
    foretold_from: u32,
    name: Option<&'a str>,
    /// They were those that the cluster had, and not those of a [`Prospect`].
    as_it_was: bool,
}

impl Foretold<'_> {
    fn is_noted<D: Driver>(config: &Value, foretold_from: u32, as_it_was: bool) -> bool {
        // A name that the first plan did not know may be known now.
        let mut names = [config.at(D::NAME.1).filled(), None].into_iter();
        names.any(|name| {
            notes::has(&Foretold {
                foretold_from,
                name,
                as_it_was,
            })
        })
    }
}

/// Tells the second plan of the clone `name` that its first showed the template as it was then.
pub(super) fn note_shown_as_it_was(foretold_from: u32, name: Option<&str>) {
    notes::leave(&Foretold {
        foretold_from,
        name,
        as_it_was: true,
    });
}

#[derive(Default)]
struct Ledger(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    prospects: Vec<Prospect>,
    shown: Vec<Shown>,
}

impl Ledger {
    fn get(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Prospect {
    /// Of a guest that has `present`, or is new, and gets `work`. `None` unless it is to be a template.
    pub fn of<D: Driver>(config: &Value, present: Option<&Options>, work: &Work) -> Option<Self> {
        if !present.is_some_and(Options::is_template) && config["template"].is_empty() {
            return None;
        }
        let is_told =
            (present.is_some() || !inherits(config)) && is_decided(D::attributes(), config);
        let options = || {
            let outcome = work.outcome(present.cloned().unwrap_or_default());
            Vec::from_iter(present.cloned().into_iter().chain([outcome]))
        };
        Some(Self {
            kind: D::KIND,
            vmid: None,
            replaces: None,
            is_edit: present.is_some(),
            options: is_told.then(options),
        })
    }

    /// What to say if a clone was planned before this change to template `vmid`, with values that it undoes.
    pub fn contradiction<D: Driver>(&self, pve: &Proxmox, vmid: u32) -> Option<Diagnostic> {
        let ledger = pve.shared::<Ledger>();
        let entries = ledger.get();
        let mut clones = entries
            .shown
            .iter()
            .filter(|it| (it.kind, it.vmid) == (D::KIND, vmid));
        let path = clones.find_map(|clone| {
            let now =
                forecast::told::<D>(&clone.config, self.options.as_deref().unwrap_or_default());
            let shown = forecast::told::<D>(&clone.config, std::slice::from_ref(&clone.options));
            Some(shown.into_iter().find(|it| !now.contains(it))?.0)
        });
        match path {
            Some(_) => race_trace(vmid).leave(&vmid),
            None => race_trace(vmid).remove(),
        }
        let detail = format!(
            "This run also makes a clone that inherits `{}` from it. That clone does not depend on the template, so it may get the old value, \
             which its plan shows, or the new one. In the `clone` block, take `vm_id` from the template's resource, or name that in `depends_on`.",
            path?.replace(".0", "")
        );
        Some(Diagnostic::error(
            format!("Template {vmid} changes while it is cloned"),
            detail,
        ))
    }

    pub fn note(self, pve: &Proxmox, vmid: Option<u32>, replaces: Option<u32>) {
        let noted = Self {
            vmid,
            replaces,
            ..self
        };
        let ledger = pve.shared::<Ledger>();
        let prospects = &mut ledger.get().prospects;
        // Under `-replace`, Terraform has first planned an edit that it never makes.
        prospects.retain(|it| replaces.is_none() || it.vmid != replaces || !it.is_edit);
        prospects.push(noted);
    }
}

/// Whether this is the apply's plan of a clone, whose first plan may have shown inherited values.
fn is_second_plan<D: Driver>(config: &Value, vmid: u32) -> bool {
    let is_noted = |as_it_was| Foretold::is_noted::<D>(config, vmid, as_it_was);
    run::applies_saved_plan() || is_noted(true) || is_noted(false)
}

/// Whether the first plan of the clone may have come before that of an edit to its template.
fn may_have_missed_the_edit<D: Driver>(config: &Value, vmid: u32) -> bool {
    Foretold::is_noted::<D>(config, vmid, true)
        || (run::applies_saved_plan()
            && (!Fate::Ended(vmid).is_noted() || race_trace(vmid).abandoned::<u32>().is_some()))
}

/// Says that the last plan of the template found a clone ahead of it. Notes do not reach the apply of a saved plan.
fn race_trace(vmid: u32) -> Trace {
    Trace::of(&format!("a clone ahead of template {vmid}"))
}

/// Those that the template of a new guest may have when it is copied; `None` if they are not known.
pub(super) fn of_template<D: Driver>(
    pve: &Proxmox,
    config: &Value,
    source: Option<&Source>,
    old: Option<&mut Doom>,
) -> Option<Vec<Options>> {
    let (clone, ledger) = (&config["clone"][0], pve.shared::<Ledger>());
    if clone.is_null() || !clone.get("snapshot_name").is_empty() {
        return None;
    }
    let mut entries = ledger.get();
    let mut of_kind = entries.prospects.iter().filter(|it| it.kind == D::KIND);
    let Some(vmid) = source_id(config) else {
        // Its template is being replaced, so the id is that of one of the templates planned so far.
        let former = old?.source?;
        of_kind.clone().find(|it| it.replaces == Some(former))?;
        let each: Option<Vec<_>> = of_kind.map(|it| it.options.clone()).collect();
        return Some(each?.concat());
    };
    let prospect = of_kind.rfind(|it| it.vmid == Some(vmid));
    let is_changed =
        prospect.is_some() || Fate::Goes(vmid).is_noted() || Fate::Changes(vmid).is_noted();
    let name = config.at(D::NAME.1).filled();
    if let Some(mut origins) = prospect.and_then(|it| it.options.clone()) {
        if may_have_missed_the_edit::<D>(config, vmid) {
            origins.truncate(1);
        }
        notes::leave(&Foretold {
            foretold_from: vmid,
            name,
            as_it_was: false,
        });
        return Some(origins);
    }
    let Source { guest, options, .. } = source?;
    let options = options.clone()?;
    if (is_changed || !options.is_template()) && !is_second_plan::<D>(config, vmid) {
        return None;
    }
    if let Some(old) = old {
        old.prerequisites.push(Prerequisite::Inheritance {
            vmid,
            node: guest.node.clone(),
            digest: forecast::digest::<D>(&options),
            clone: name.map(str::to_owned),
        });
    }
    note_shown_as_it_was(vmid, name);
    let (config, origins) = (config.clone(), vec![options.clone()]);
    entries.shown.push(Shown {
        kind: D::KIND,
        vmid,
        config,
        options,
    });
    Some(origins)
}
