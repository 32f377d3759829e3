//! Errors and warnings, as the CLI's `-json` output gives them: whole, and not wrapped.

use std::fmt;
use std::ops::Deref;

use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub summary: String,
    pub detail: String,
    /// The resource instance, or the provider, that it is about; empty when the CLI names none.
    pub address: String,
    /// The name of the attribute whose value the CLI points at; `None` when it points at a block.
    pub attribute: Option<String>,
    /// The source line that the CLI points at.
    pub code: String,
}

impl Diagnostic {
    fn parse(json: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or("").to_owned();
        let code = text(&json["snippet"]["code"]);
        let start = json["snippet"]["highlight_start_offset"]
            .as_u64()
            .unwrap_or(0);
        Self {
            summary: text(&json["summary"]),
            detail: text(&json["detail"]),
            address: text(&json["address"]),
            attribute: code.get(..start as usize).and_then(assigned_name),
            code,
        }
    }

    /// The summary and the detail.
    pub fn text(&self) -> String {
        format!("{}: {}", self.summary, self.detail)
    }

    /// Asserts that the diagnostic points at the attribute with this name.
    #[track_caller]
    pub fn at(&self, attribute: &str) -> &Self {
        assert_eq!(self.attribute.as_deref(), Some(attribute), "{self:#?}");
        self
    }

    /// Asserts that the summary or the detail holds `words`.
    #[track_caller]
    pub fn says(&self, words: &str) -> &Self {
        assert!(self.text().contains(words), "{words:?} is not in {self:#?}");
        self
    }
}

/// `cores` from `cpu { cores = `.
fn assigned_name(before_value: &str) -> Option<String> {
    let left = before_value.trim_end().strip_suffix('=')?.trim_end();
    left.rsplit(|c: char| !c.is_alphanumeric() && c != '_')
        .next()
        .map(str::to_owned)
}

/// A run's diagnostics of one severity.
#[derive(Clone, Debug, Default)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    pub(crate) fn parse<'a>(all: impl Iterator<Item = &'a Value>, severity: &str) -> Self {
        let wanted = all
            .filter(|json| json["severity"] == severity)
            .map(Diagnostic::parse);
        // The harness itself causes this warning.
        Self(
            wanted
                .filter(|d| !d.summary.contains("development overrides"))
                .collect(),
        )
    }

    /// The first that holds `words` in its summary or detail, which must exist.
    #[track_caller]
    pub fn saying(&self, words: &str) -> &Diagnostic {
        let found = self
            .iter()
            .find(|diagnostic| diagnostic.text().contains(words));
        found.unwrap_or_else(|| panic!("no diagnostic says {words:?} among:\n{self}"))
    }

    /// The first about the resource at `address`, which must exist.
    #[track_caller]
    pub fn about(&self, address: &str) -> &Diagnostic {
        let found = self.iter().find(|diagnostic| diagnostic.address == address);
        found.unwrap_or_else(|| panic!("no diagnostic is about {address} among:\n{self}"))
    }

    /// The diagnostic, of which there must be exactly one.
    #[track_caller]
    pub fn only(&self) -> &Diagnostic {
        assert_eq!(self.len(), 1, "expected one diagnostic:\n{self}");
        &self.0[0]
    }

    pub fn mention(&self, words: &str) -> bool {
        self.iter()
            .any(|diagnostic| diagnostic.text().contains(words))
    }
}

impl Deref for Diagnostics {
    type Target = [Diagnostic];

    fn deref(&self) -> &[Diagnostic] {
        &self.0
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter()
            .try_for_each(|d| writeln!(f, "- {} [{}] {}", d.address, d.code.trim(), d.text()))
    }
}
