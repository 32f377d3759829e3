//! The checklist, for people and as JSON.

use std::fmt;

use pve::api;
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// Limits some feature, and does not make the run fail.
    Note,
    Fail,
}

#[derive(Serialize)]
struct Item {
    check: &'static str,
    status: Status,
    summary: String,
    detail: String,
    /// The commands in `detail`, which the provider's messages indent.
    commands: Vec<String>,
}

#[derive(Default)]
pub struct Report(Vec<Item>);

impl Report {
    fn add(&mut self, check: &'static str, status: Status, summary: String, detail: String) {
        let is_command = |line: &&str| {
            ["pve", "echo ", "chown "]
                .iter()
                .any(|start| line.starts_with(start))
        };
        let indented = detail.lines().filter_map(|line| line.strip_prefix("  "));
        let commands = indented.filter(is_command).map(str::to_owned).collect();
        self.0.push(Item {
            check,
            status,
            summary,
            detail,
            commands,
        });
    }

    pub fn pass(&mut self, check: &'static str, summary: impl Into<String>) {
        self.add(check, Status::Ok, summary.into(), String::new());
    }

    pub fn note(
        &mut self,
        check: &'static str,
        summary: impl Into<String>,
        detail: impl Into<String>,
    ) {
        self.add(check, Status::Note, summary.into(), detail.into());
    }

    pub fn fail(
        &mut self,
        check: &'static str,
        summary: impl Into<String>,
        detail: impl Into<String>,
    ) {
        self.add(check, Status::Fail, summary.into(), detail.into());
    }

    /// Records a check that an error cut short.
    pub fn unless_made(&mut self, check: &'static str, outcome: api::Result<()>) {
        if let Err(error) = outcome {
            self.fail(check, "The check could not be made", error.to_string());
        }
    }

    pub fn append(&mut self, mut other: Report) {
        self.0.append(&mut other.0);
    }

    pub fn failures(&self) -> usize {
        self.0
            .iter()
            .filter(|item| item.status == Status::Fail)
            .count()
    }

    pub fn to_json(&self) -> String {
        format!(
            "{:#}",
            serde_json::json!({ "ok": self.failures() == 0, "checks": self.0 })
        )
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for item in &self.0 {
            let mark = match item.status {
                Status::Ok => "ok",
                Status::Note => "note",
                Status::Fail => "FAIL",
            };
            writeln!(f, "{mark:<5} {:<12} {}", item.check, item.summary)?;
            for line in item.detail.lines().filter(|line| !line.is_empty()) {
                writeln!(f, "        {line}")?;
            }
        }
        match self.failures() {
            0 => write!(f, "\nNothing is wrong."),
            1 => write!(f, "\n1 check failed."),
            failures => write!(f, "\n{failures} checks failed."),
        }
    }
}
