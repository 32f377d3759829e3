//! Errors and warnings for the user.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Severity {
    Error,
    Warning,
}

/// Also an error type: returned through `anyhow`, it reaches the user as it is.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{summary}: {detail}")]
pub struct Diagnostic {
    pub severity: Severity,
    pub summary: String,
    pub detail: String,
    /// Such as `disk.0.size`; empty for the whole block.
    pub path: String,
}

impl Diagnostic {
    pub fn error(summary: impl Into<String>, detail: impl Into<String>) -> Self {
        Self {
            severity: Severity::Error,
            summary: summary.into(),
            detail: detail.into(),
            path: String::new(),
        }
    }

    pub fn warning(summary: impl Into<String>, detail: impl Into<String>) -> Self {
        Self::error(summary, detail).softened()
    }

    pub fn at(mut self, path: impl Into<String>) -> Self {
        self.path = path.into();
        self
    }

    pub fn softened(mut self) -> Self {
        self.severity = Severity::Warning;
        self
    }
}

#[derive(Clone, Debug, Default)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    pub fn push(&mut self, diagnostic: Diagnostic) {
        if !self.0.contains(&diagnostic) {
            self.0.push(diagnostic);
        }
    }

    pub fn error(&mut self, path: &str, summary: impl Into<String>, detail: impl Into<String>) {
        self.push(Diagnostic::error(summary, detail).at(path));
    }

    pub fn warn(&mut self, path: &str, summary: impl Into<String>, detail: impl Into<String>) {
        self.push(Diagnostic::warning(summary, detail).at(path));
    }

    /// Reports a failure under `summary`, unless it is a diagnostic already.
    pub fn fail(&mut self, summary: impl Into<String>, error: &anyhow::Error) {
        match error.downcast_ref::<Diagnostic>() {
            Some(diagnostic) => self.push(diagnostic.clone()),
            None => self.push(Diagnostic::error(summary, format!("{error:#}"))),
        }
    }

    /// Adds `findings`; as warnings only, if the plan `must_pass`.
    pub fn admit(&mut self, findings: impl IntoIterator<Item = Diagnostic>, must_pass: bool) {
        for finding in findings {
            self.push(if must_pass {
                finding.softened()
            } else {
                finding
            });
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Diagnostic> {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_errors(&self) -> bool {
        self.0.iter().any(|d| d.severity == Severity::Error)
    }
}

impl Extend<Diagnostic> for Diagnostics {
    fn extend<I: IntoIterator<Item = Diagnostic>>(&mut self, diagnostics: I) {
        diagnostics.into_iter().for_each(|d| self.push(d));
    }
}

impl IntoIterator for Diagnostics {
    type Item = Diagnostic;
    type IntoIter = std::vec::IntoIter<Diagnostic>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

/// Extends a dotted attribute path, which may be empty.
pub fn join_path(parent: &str, step: impl std::fmt::Display) -> String {
    if parent.is_empty() {
        step.to_string()
    } else {
        format!("{parent}.{step}")
    }
}
