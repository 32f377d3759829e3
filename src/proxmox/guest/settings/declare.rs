//! What a guest's attribute declares beyond its binding: its place, its cost and its privilege.

use pve::api::Options;
use tfplugin::{Attr, Value};

/// Where the objects of a block live. A block without a slot uses its parent's.
#[derive(Clone, Copy)]
pub enum Slot {
    /// Properties of one option, which reads as the defaults when it is missing.
    Shared(&'static str),
    /// One device, which exists or not.
    Device(&'static str),
    /// Item `i` is the option `<prefix><i>`; a gap in the numbers is an empty item.
    Indexed(&'static str),
    /// Items are the options `<prefix><n>` in order, whatever their numbers.
    Packed(&'static str),
    /// A field names the option. `holds` tells, from key and value, whether an option is one of these.
    Named {
        field: &'static str,
        holds: fn(&str, &str) -> bool,
    },
}

/// A change to a running guest, for deciding whether it needs a restart.
pub struct Edit<'a> {
    pub options: &'a Options,
    pub slot: &'a str,
    pub from: &'a Value,
    pub to: &'a Value,
}

/// The block of an attribute that the configuration leaves out.
pub struct Omission<'a> {
    pub written: &'a Value,
    /// As the guest has it.
    pub held: &'a Value,
    /// Whether the block is in the state, rather than new over what the guest has inherited.
    pub is_stored: bool,
}

pub const LIVE: &str = "is made live";

#[derive(Clone, Copy, Default)]
pub struct Setting {
    /// For the reference. It completes "A change …".
    pub cost: Option<&'static str>,
    pub slot: Option<Slot>,
    pub restarts: Option<fn(&Edit) -> bool>,
    pub privileges: Option<&'static [&'static str]>,
    /// For the reference: what it needs beyond those. It completes "… and needs …".
    pub further_needs: Option<&'static str>,
    pub root_when: Option<fn(&Value) -> bool>,
    pub is_always_roots: bool,
    pub enforced_when: Option<fn(&Value) -> bool>,
    pub outdated_when: Option<fn(&Omission) -> Option<bool>>,
    pub applies_on: Option<fn(&str) -> bool>,
    pub toggle: Option<&'static str>,
    pub sticky: Option<bool>,
    pub foreseeable: Option<bool>,
    pub observed: bool,
    pub not_inherited: bool,
    pub tracked: bool,
    pub creation_only: bool,
}

impl Setting {
    pub fn of(attribute: &Attr) -> Self {
        attribute.extension().copied().unwrap_or_default()
    }
}

/// A block's cost and privilege are those of adding or removing it, and its fields' unless they
/// have their own.
pub trait Declare: Sized {
    fn setting(self, edit: impl FnOnce(&mut Setting)) -> Self;

    fn slot(self, slot: Slot) -> Self {
        self.setting(|s| s.slot = Some(slot))
    }

    /// A running guest gets the change only through a restart.
    fn restarts(self) -> Self {
        self.restarts_when(|_| true)
            .costs("restarts a running guest")
    }

    fn restarts_when(self, when: fn(&Edit) -> bool) -> Self {
        self.setting(|s| s.restarts = Some(when))
            .costs("may restart a running guest")
    }

    fn live(self) -> Self {
        self.restarts_when(|_| false).costs(LIVE)
    }

    /// Words the cost of a change that takes a step of its own, or another guest.
    fn costs(self, cost: &'static str) -> Self {
        self.setting(|s| s.cost = Some(cost))
    }

    fn replaces_guest(self) -> Self {
        self.costs("replaces the guest").needs(&["VM.Allocate"])
    }

    /// Any one of these on the guest allows the change.
    fn needs(self, privileges: &'static [&'static str]) -> Self {
        self.setting(|s| s.privileges = Some(privileges))
    }

    /// Words what the plan checks apart from the guest's own privileges.
    fn also_needs(self, words: &'static str) -> Self {
        self.setting(|s| s.further_needs = Some(words))
    }

    fn root_only(self) -> Self {
        self.root_when(|_| true)
            .setting(|s| s.is_always_roots = true)
    }

    /// Only root@pam may set or remove a value for which this holds.
    fn root_when(self, when: fn(&Value) -> bool) -> Self {
        self.setting(|s| s.root_when = Some(when))
    }

    /// Omitted, it takes its default rather than the guest's value, if this holds for its block.
    fn enforced_when(self, when: fn(&Value) -> bool) -> Self {
        self.setting(|s| s.enforced_when = Some(when))
    }

    /// Omitted, it is reset if the guest's value does not suit what is written beside it. `None`
    /// says that this is not known yet.
    fn outdated_when(self, when: fn(&Omission) -> Option<bool>) -> Self {
        self.setting(|s| s.outdated_when = Some(when))
    }

    /// Proxmox knows it on some slots only; elsewhere it is neither sent nor read.
    fn only_on(self, slots: fn(&str) -> bool) -> Self {
        self.setting(|s| s.applies_on = Some(slots))
    }

    /// The block's device exists only while this field is true.
    fn toggled_by(self, field: &'static str) -> Self {
        self.setting(|s| s.toggle = Some(field))
    }

    /// Whether it keeps its value once it is removed from the configuration. Computed ones do.
    fn sticky(self, sticky: bool) -> Self {
        self.setting(|s| s.sticky = Some(sticky))
    }

    /// Whether a plan may show the value that a new guest gets for it from its template, or from
    /// Proxmox. Those that are not sticky may.
    fn foreseeable(self, foreseeable: bool) -> Self {
        self.setting(|s| s.foreseeable = Some(foreseeable))
    }

    /// It has no binding, yet describes the guest: its resource reads and writes it.
    fn observed(self) -> Self {
        self.setting(|s| s.observed = true)
    }

    /// Omitted on a new clone, it takes its default rather than the template's value.
    fn not_inherited(self) -> Self {
        self.setting(|s| s.not_inherited = true)
    }

    /// Its last applied value is recorded, to tell an edit of the configuration from drift.
    fn tracked(self) -> Self {
        self.setting(|s| s.tracked = true)
    }

    /// It says how something is made. Added once that exists, it changes nothing.
    fn creation_only(self) -> Self {
        self.setting(|s| s.creation_only = true)
    }
}

impl Declare for Attr {
    fn setting(self, edit: impl FnOnce(&mut Setting)) -> Self {
        let mut setting = Setting::of(&self);
        edit(&mut setting);
        self.extend(setting)
    }
}
