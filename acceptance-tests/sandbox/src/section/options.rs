//! Which options a type of section takes: `check_config` and `delete_from_config`.

use crate::{
    error::{Result, die},
    guest::checks::refuse_if,
    property::Properties,
};

/// One value of a section's `type`. Each list of options is separated by spaces.
pub struct Kind {
    pub name: &'static str,
    required: &'static str,
    optional: &'static str,
    /// Those of the other two lists that only a create can set.
    fixed: &'static str,
}

fn has(options: &str, key: &str) -> bool {
    options.split_whitespace().any(|option| option == key)
}

impl Kind {
    pub const fn new(name: &'static str, required: &'static str, optional: &'static str) -> Self {
        Self {
            name,
            required,
            optional,
            fixed: "",
        }
    }

    pub const fn fixing(self, fixed: &'static str) -> Self {
        Self { fixed, ..self }
    }

    pub(super) fn check_sent(&self, sent: &Properties, as_create: bool) -> Result<()> {
        for (key, value) in sent {
            if !as_create && has(self.fixed, key) {
                return die(format!("can't change value of fixed parameter '{key}'"));
            }
            let known = has(self.required, key)
                || has(self.optional, key)
                || key == "type" && value == self.name;
            refuse_if(!known, format!("unexpected property '{key}'"))?;
            refuse_if(
                value.contains(['\n', '\r']),
                "property contains a line feed",
            )?;
        }
        if as_create {
            self.check_complete(sent)
        } else {
            Ok(())
        }
    }

    pub(super) fn check_complete(&self, section: &Properties) -> Result<()> {
        let mut required = self.required.split_whitespace();
        match required.find(|key| !section.contains_key(*key)) {
            Some(key) => die(format!("missing value for required option '{key}'")),
            None => Ok(()),
        }
    }

    pub(super) fn check_deletable(&self, key: &str) -> Result<()> {
        refuse_if(
            has(self.required, key),
            format!("unable to delete required option '{key}'"),
        )?;
        refuse_if(!has(self.optional, key), format!("no such option '{key}'"))?;
        refuse_if(
            has(self.fixed, key),
            format!("unable to delete fixed option '{key}'"),
        )
    }
}
