//! The refusals that the provider may make, and what the API must do to bear each one out.

use acceptance_tests::Diagnostic;

pub struct Refusal {
    pub name: &'static str,
    /// The diagnostic has one of these.
    words: &'static [&'static str],
    /// The same step, sent straight to the API, ends in an error or a harm that has one of these.
    damage: &'static [&'static str],
    pub scope: Scope,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// At plan, and borne out each time.
    Plan,
    /// Also at apply, since the same run might have removed the obstacle.
    PlanOrApply,
    /// At plan. A rule that is wider than the failure, so it is borne out only some of the time.
    Precaution,
    /// At the apply of a saved plan, after an operator's change; likewise borne out only some of the time.
    Stale,
}

const fn refusal(
    name: &'static str,
    scope: Scope,
    words: &'static [&'static str],
    damage: &'static [&'static str],
) -> Refusal {
    Refusal {
        name,
        words,
        damage,
        scope,
    }
}

const TAKEN_AWAY: &[&str] = &["which is gone", "has other data", "found snaphost"];

pub static REFUSALS: &[Refusal] = &[
    refusal(
        "a saved plan is stale",
        Scope::Stale,
        &["lan again", "new plan", "firewall entries are in the way"],
        &[" since, was "],
    ),
    refusal(
        "a protected guest would lose a disk",
        Scope::Precaution,
        &["The container is protected", "The VM is protected"],
        &["protected since, was", "protection mode enabled"],
    ),
    refusal(
        "protected",
        Scope::Plan,
        &["is protected"],
        &["protection mode enabled"],
    ),
    refusal(
        "a volume is in use",
        Scope::PlanOrApply,
        &["uses a volume of"],
        TAKEN_AWAY,
    ),
    refusal(
        "a template has linked clones",
        Scope::PlanOrApply,
        &["is a linked clone of"],
        &["linked clone", "left behind"],
    ),
    refusal(
        "a template would borrow",
        Scope::Plan,
        &["A template cannot borrow"],
        TAKEN_AWAY,
    ),
    refusal(
        "snapshots",
        Scope::Plan,
        &["has snapshots"],
        &["with snapshots", "contains snapshots", "snapshot exists"],
    ),
    refusal(
        "a borrowed volume is local",
        Scope::Plan,
        &[" ties "],
        &["owned by other", "does not exist"],
    ),
    refusal(
        "a linked clone is local",
        Scope::Plan,
        &["is a linked clone on local storage", "A linked clone of"],
        &["clone of '"],
    ),
    refusal(
        "a storage is not on the node",
        Scope::Plan,
        &["needs storage", "No such storage", "Storage is not enabled"],
        &["is not available on node"],
    ),
    refusal(
        "a template's disk would grow",
        Scope::Precaution,
        &["cannot grow"],
        &["qemu-img resize"],
    ),
    refusal(
        "an id is taken",
        Scope::Plan,
        &["is taken", "is used twice", "its own clone"],
        &["already exists", "File exists"],
    ),
    refusal(
        "a source is missing",
        Scope::Plan,
        &["No such template", "File not found", "No such volume"],
        &["does not exist", "unable to find configuration file"],
    ),
    refusal(
        "a source cannot be cloned so",
        Scope::Plan,
        &["cannot be cloned so"],
        &["clone feature", "running container"],
    ),
    refusal(
        "a replacement names its own volume",
        Scope::Plan,
        &["destroys "],
        // A template that cannot be destroyed hides what its create would say.
        &["does not exist", "still in use by linked"],
    ),
];

impl Refusal {
    /// A title decides before any detail does.
    pub fn of(error: &Diagnostic) -> Option<&'static Self> {
        [&error.summary, &error.detail]
            .into_iter()
            .find_map(|text| {
                (REFUSALS.iter()).find(|it| it.words.iter().any(|words| text.contains(words)))
            })
    }

    /// Whether it is about a change in place, and not about a guest that is made or destroyed.
    pub fn is_of_an_edit(&self) -> bool {
        let of_edits = [
            "a volume is in use",
            "snapshots",
            "a borrowed volume is local",
            "a linked clone is local",
        ];
        of_edits.contains(&self.name)
    }

    pub fn proof<'a>(&self, damage: &'a [String]) -> Option<&'a String> {
        (damage.iter()).find(|line| self.damage.iter().any(|words| line.contains(words)))
    }
}
