//! What a plan proposes.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{Diagnostics, Run};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Create,
    /// A data source whose read waits for the apply.
    Read,
    Update,
    Replace,
    Delete,
    /// An import that changes nothing. One that also updates is an `Update`.
    Import,
    /// A `moved` block that changes nothing.
    Move,
    /// A `removed` block.
    Forget,
}

#[derive(Debug)]
pub struct Plan {
    /// By address; unchanged resources are left out.
    pub actions: BTreeMap<String, Action>,
    pub warnings: Diagnostics,
}

impl Plan {
    pub fn of(run: &Run) -> Self {
        let planned = run.messages("planned_change");
        Self {
            actions: planned
                .iter()
                .filter_map(|message| action(&message["change"]))
                .collect(),
            warnings: run.warnings(),
        }
    }

    pub fn action(&self, address: &str) -> Option<Action> {
        self.actions.get(address).copied()
    }

    pub fn is_empty(&self) -> bool {
        self.actions.is_empty()
    }

    /// Asserts that the plan does exactly this, and nothing else.
    #[track_caller]
    pub fn does(self, expected: &[(&str, Action)]) -> Self {
        let expected = expected
            .iter()
            .map(|&(address, action)| (address.to_owned(), action));
        assert_eq!(self.actions, expected.collect());
        self
    }
}

fn action(change: &Value) -> Option<(String, Action)> {
    let action = match change["action"].as_str()? {
        // OpenTofu lists the opening of an ephemeral resource as a change.
        "noop" | "open" => return None,
        "create" => Action::Create,
        "read" => Action::Read,
        "update" => Action::Update,
        "replace" => Action::Replace,
        "delete" => Action::Delete,
        "import" => Action::Import,
        "move" => Action::Move,
        "remove" | "forget" => Action::Forget,
        other => panic!("the CLI planned an unknown action, {other}"),
    };
    Some((change["resource"]["addr"].as_str()?.to_owned(), action))
}
