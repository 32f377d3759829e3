//! Holds an update to what its plan announced. A saved plan may be days old.

use std::collections::{BTreeMap, BTreeSet};

use pve::api::Options;
use pve::guest::Kind;
use pve::ids::PropertyString;
use tfplugin::{Diagnostic, Private, Value};

use super::Driver;
use super::announce::names;
use super::job::Job;
use super::route::subject;
use super::work::{Situation, Step, Work};

/// In the private state of a plan, and never of a resource.
const RESTARTS: &str = "announced_restart";
const MIGRATES: &str = "announced_migration";

const DRIVES: [&str; 6] = ["ide", "sata", "scsi", "virtio", "efidisk", "tpmstate"];

/// What a plan has said that it does to a running guest.
#[derive(Clone, Copy)]
pub(super) struct Announced {
    pub restart: bool,
    pub migration: bool,
}

impl Announced {
    pub fn store(self, private: &mut Private) {
        let notes = [(RESTARTS, self.restart), (MIGRATES, self.migration)];
        for (key, _) in notes.into_iter().filter(|it| it.1) {
            private.set(key, true);
        }
    }

    pub fn take(private: &mut Private) -> Self {
        Self {
            restart: private.remove(RESTARTS),
            migration: private.remove(MIGRATES),
        }
    }

    pub fn disrupts(self) -> bool {
        self.restart || self.migration
    }
}

fn outdated(summary: String, what: String) -> Diagnostic {
    let detail = format!("{what} Nothing was changed. Plan again, with a refresh.");
    Diagnostic::error(summary, detail)
}

pub(super) fn unannounced_restart<D: Driver>(job: &Job<'_, D>, work: &Work) -> Diagnostic {
    let event = match job.record.running {
        true => "has changed",
        false => "was started",
    };
    let cause = match names(work.restarts()) {
        names if names.is_empty() => "`node_name`".into(),
        names => names,
    };
    outdated(
        format!("{} {event} since the plan", job.found.guest.title()),
        format!("The change to {cause} needs a restart, which the plan did not announce."),
    )
}

/// For a guest that runs, and is to be shut down for good.
pub(super) fn check_shutdown<D: Driver>(job: &Job<'_, D>) -> Result<(), Diagnostic> {
    if job.record.running || (job.prior["started"].is_true() && job.wanted["started"].is_empty()) {
        return Ok(());
    }
    Err(outdated(
        format!("{} was started since the plan", job.found.guest.title()),
        "The change needs a shutdown, which the plan did not announce.".into(),
    ))
}

/// Refuses `work` that would take over, move, grow or remove a volume or a device that the plan did not see.
pub(super) fn check_devices<D: Driver>(job: &Job<'_, D>, work: &Work) -> Result<(), Diagnostic> {
    let (seen, now) = (&job.record.options, &job.found.options);
    if seen == now {
        return Ok(());
    }
    let situation = Situation {
        planning: false,
        ..Situation::recorded(&job.record, job.found.guest.vmid, &job.prior)
    };
    let foreseen = D::decide(&situation, &job.prior, &job.wanted).unwrap_or_default();
    let named = named_volumes::<D>(&job.wanted);
    let change = changed_volume(D::KIND, seen, now, &foreseen, work, &named)
        .or_else(|| added_device(D::KIND, seen, now, work));
    change.map_or(Ok(()), |what| {
        let summary = format!("{} has changed since the plan", job.found.guest.title());
        Err(outdated(summary, what))
    })
}

fn family(key: &str) -> &str {
    key.trim_end_matches(|c: char| c.is_ascii_digit())
}

/// A VM's slot or a container's path, if the option holds a volume with data on it.
fn place(kind: Kind, key: &str, value: &str) -> Option<String> {
    let properties = PropertyString::parse(value);
    match (kind, family(key)) {
        (Kind::Qemu, bus) if DRIVES.contains(&bus) && properties.get("media") != Some("cdrom") => {
            Some(key.into())
        }
        (Kind::Lxc, "rootfs") => Some(key.into()),
        (Kind::Lxc, "mp") => Some(format!("/{}", properties.get("mp")?.trim_matches('/'))),
        _ => None,
    }
}

/// The option and the volume at each place.
fn volumes(kind: Kind, options: &Options) -> BTreeMap<String, (&str, String)> {
    let places = options.iter();
    places
        .filter_map(|(key, value)| Some((place(kind, key, value)?, (key, subject(value)))))
        .collect()
}

/// The options that `work` writes, removes or works on.
fn touched(work: &Work) -> BTreeSet<&str> {
    let mut keys = BTreeSet::new();
    for step in &work.steps {
        match step {
            Step::Move { slot, .. } | Step::Grow { slot, .. } | Step::Import { slot, .. } => {
                keys.insert(slot.as_str());
            }
            Step::Detach(slots) => keys.extend(slots.iter().map(String::as_str)),
            Step::Configure { set, delete } => {
                keys.extend(set.iter().map(|(key, _)| key));
                keys.extend(delete.iter().map(String::as_str));
            }
            _ => {}
        }
    }
    keys
}

/// The places at which `work` writes or imports a volume.
fn filled(kind: Kind, work: &Work) -> BTreeSet<String> {
    let imported = work.steps.iter().filter_map(|step| match step {
        Step::Import { slot, .. } => Some(slot.clone()),
        _ => None,
    });
    volumes(kind, &work.written())
        .into_keys()
        .chain(imported)
        .collect()
}

/// The volume that the plan gives by its id for each place.
fn named_volumes<D: Driver>(wanted: &Value) -> BTreeMap<String, String> {
    let named = D::named_volumes(wanted).into_iter().map(|(path, volume)| {
        let block = wanted.at(path.rsplit_once('.').map_or("", |(block, _)| block));
        let place = block.get("interface").or(block.get("path")).filled();
        (place.unwrap_or("rootfs").to_owned(), volume)
    });
    named.collect()
}

/// A volume that is `named` for its place is welcome there, as when its owner has moved it in this run.
fn changed_volume(
    kind: Kind,
    seen: &Options,
    now: &Options,
    foreseen: &Work,
    work: &Work,
    named: &BTreeMap<String, String>,
) -> Option<String> {
    let (before, present) = (volumes(kind, seen), volumes(kind, now));
    let (touched, to_fill) = (touched(work), filled(kind, foreseen));
    let converts = work.steps.contains(&Step::MakeTemplate);
    for (place, (key, volume)) in &present {
        let former = before.get(place).map(|(_, volume)| volume);
        let is_taken_over = former.is_none() && to_fill.contains(place);
        let is_worked_on = former != Some(volume) && (converts || touched.contains(key));
        if (is_taken_over || is_worked_on) && named.get(place) != Some(volume) {
            let former = former.map_or("nothing", String::as_str);
            return Some(format!(
                "{place} holds {volume}, where the plan saw {former}."
            ));
        }
    }
    // The destroy of a lasting disk takes it out of a guest whose plan has announced that.
    let is_announced = |place: &String| foreseen.vacated().any(|it| it == place);
    let mut emptied = filled(kind, work)
        .into_iter()
        .filter(|it| !is_announced(it));
    emptied.find_map(|place| {
        let (_, volume) = before
            .get(&place)
            .filter(|_| !present.contains_key(&place))?;
        Some(format!(
            "{place} no longer holds {volume}, and would get another volume."
        ))
    })
}

/// A device, such as `net1` or `hostpci0`, that is new since the plan and would be removed or written over.
fn added_device(kind: Kind, seen: &Options, now: &Options, work: &Work) -> Option<String> {
    touched(work).into_iter().find_map(|key| {
        let is_device = family(key) != key && key != "smbios1";
        let is_new = seen.get(key).is_none() && place(kind, key, now.get(key)?).is_none();
        (is_device && is_new).then(|| format!("{key} was added, and would be changed or removed."))
    })
}
