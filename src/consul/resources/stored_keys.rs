//! What the types that write keys have in common.

use std::collections::BTreeMap;

use anyhow::Result;
use consul_api::{Change, Client, DEFAULT_VALUE_LIMIT, Error, kv};
use tfplugin::{Apply, Attr, Diagnostic, Diagnostics, Value};

use super::scope;

/// The flags of a `consul_secret_key`, by which a `consul_key_prefix` around it leaves it alone.
pub const SECRET_FLAGS: u64 = u32::from_be_bytes(*b"SECR") as u64;

/// How many keys are named to the user at once.
const SHOWN: usize = 10;

/// What a key holds.
#[derive(Clone, Copy, PartialEq)]
pub struct Content<'a> {
    pub value: &'a str,
    pub flags: u64,
}

/// By full path.
pub type Contents<'a> = BTreeMap<String, Content<'a>>;

impl<'a> Content<'a> {
    /// Of a block with `value` and `flags`.
    pub fn of(block: &'a Value) -> Self {
        Self {
            value: block["value"].text(),
            flags: block["flags"]
                .as_int()
                .and_then(|flags| flags.try_into().ok())
                .unwrap_or(0),
        }
    }
}

pub fn flags() -> Attr {
    Attr::int(
        "flags",
        "A number that Consul stores beside the value, for applications to interpret.",
    )
    .at_least(0)
    .default(0)
}

/// Checks each key: its attribute, its full path, and its content if that is known.
pub fn validate<'a>(
    keys: impl IntoIterator<Item = (&'static str, String, Option<Content<'a>>)>,
    diagnostics: &mut Diagnostics,
) {
    let mut seen = BTreeMap::new();
    let problems = keys.into_iter().filter_map(|(attribute, path, content)| {
        let problem = if path.is_empty() {
            Some("must not be empty")
        } else {
            kv::path_problem(&path)
        };
        let diagnostic = if let Some(problem) = problem {
            Diagnostic::error(
                "Invalid key path",
                format!("The path {path:?} {problem}: Consul's API could not reach it."),
            )
        } else if seen.insert(path.clone(), content?)? != content? {
            Diagnostic::error(
                "Duplicate key",
                format!("The key {path:?} is given two different values. Keep one."),
            )
        } else {
            return None;
        };
        Some(diagnostic.at(attribute))
    });
    // One slip in a `for` expression spoils every key.
    diagnostics.extend(problems.take(SHOWN));
}

/// The writes that turn `before` into `after`; deletions are the caller's.
pub fn writes(before: &Contents, after: &Contents) -> Vec<Change> {
    let changed = after
        .iter()
        .filter(|(key, content)| before.get(*key) != Some(content));
    changed
        .map(|(key, content)| Change::Set {
            key: key.clone(),
            value: content.value.to_owned(),
            flags: content.flags,
        })
        .collect()
}

/// Refuses at plan a value that the agent will not take. The limit can be raised, so the agent is asked.
pub async fn check_sizes(
    client: Option<&Client>,
    config: &Value,
    contents: &Contents<'_>,
    attribute: &str,
) -> Result<()> {
    let oversized = contents
        .iter()
        .filter(|(_, content)| content.value.len() > DEFAULT_VALUE_LIMIT);
    for (key, content) in oversized {
        let Some(client) = client else { break };
        match scope::client_for(client, config)
            .await?
            .check_value_size(key, content.value.len())
            .await
        {
            Err(error @ Error::ValueTooLarge { .. }) => {
                return Err(Diagnostic::error("Value too large", error.to_string())
                    .at(attribute)
                    .into());
            }
            other => other?,
        }
    }
    Ok(())
}

/// Makes the changes and records `state`. A create that fails midway records it too, so that the keys
/// written so far have an owner; an update keeps its old state, and the next one finishes the job.
pub async fn commit(
    client: &Client,
    changes: &[Change],
    state: Value,
    apply: &mut Apply,
) -> Result<()> {
    let outcome = client.write_keys(changes).await;
    if outcome
        .as_ref()
        .err()
        .is_none_or(|failure| failure.partial && apply.prior.is_null())
    {
        apply.state = state;
    }
    Ok(outcome.map_err(|failure| failure.error)?)
}

/// A few of `paths`, for a message.
pub fn sample(paths: &[&str]) -> String {
    let shown: Vec<_> = paths
        .iter()
        .take(SHOWN)
        .map(|path| format!("{path:?}"))
        .collect();
    match paths.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
