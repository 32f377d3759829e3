//! One run of a CLI or of the provider's own command line.

use std::fmt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::Diagnostics;
use crate::process::{Process, poll, read, scratch};

/// A run in progress. Dropping it kills the process group.
pub struct Running {
    process: Process,
    command: String,
    files: TempDir,
}

impl Running {
    pub fn start(mut command: Command) -> Self {
        let files = scratch("run");
        let file = |name| files.path().join(name);
        let words = std::iter::once(command.get_program()).chain(command.get_args());
        let words: Vec<_> = words
            .map(|word| word.to_string_lossy().into_owned())
            .collect();
        let process = Process::spawn(
            command.env("TF_LOG_PATH", file("log")).process_group(0),
            &file("stdout"),
            &file("stderr"),
        );
        Self {
            process,
            command: words.join(" "),
            files,
        }
    }

    /// Presses Ctrl-C: the CLI and its plugins all get SIGINT.
    pub fn interrupt(&self) {
        self.process.signal_group("INT");
    }

    /// As `timeout` or systemd would end it.
    pub fn terminate(&self) {
        self.process.signal_group("TERM");
    }

    /// SIGKILL, for the CLI alone: its plugins get no signal.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        read(&self.files.path().join("stdout"))
    }

    pub fn has_ended(&mut self) -> bool {
        self.process.exit_status().is_some()
    }

    #[track_caller]
    pub fn wait(mut self) -> Run {
        let status = poll(|| self.process.exit_status());
        let run = Run {
            code: status.and_then(|status| status.code()),
            stdout: self.stdout(),
            stderr: read(&self.files.path().join("stderr")),
            log: read(&self.files.path().join("log")),
            command: self.command.clone(),
        };
        assert!(status.is_some(), "hung: {run}");
        run
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Once the child is reaped, its id may belong to somebody else.
        if !self.has_ended() {
            self.process.signal_group("KILL");
        }
    }
}

/// A finished run.
pub struct Run {
    command: String,
    /// `None` when a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// What `TF_LOG` produced: warnings and worse, unless the scenario sets that variable.
    pub log: String,
}

impl Run {
    /// Asserts that it exited with 0.
    #[track_caller]
    pub fn succeeds(self) -> Self {
        assert!(self.code == Some(0), "failed: {self}");
        self
    }

    /// Asserts that it reported an error, rather than succeeding or crashing.
    #[track_caller]
    pub fn fails(self) -> Self {
        assert!(
            self.code.is_some_and(|code| code != 0),
            "expected a failure: {self}"
        );
        let signs = ["Plugin did not respond", "plugin crashed", "panicked at"];
        let crashed = signs
            .iter()
            .any(|sign| self.stdout.contains(sign) || self.stderr.contains(sign));
        assert!(!crashed, "the provider crashed: {self}");
        self
    }

    /// Standard output as one JSON document.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("not JSON ({error}): {self}"))
    }

    /// The lines of `-json` output that have this `type`.
    pub fn messages(&self, kind: &str) -> Vec<Value> {
        let lines = self
            .stdout
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.filter(|message| message["type"] == kind).collect()
    }

    pub fn errors(&self) -> Diagnostics {
        self.diagnostics("error")
    }

    pub fn warnings(&self) -> Diagnostics {
        self.diagnostics("warning")
    }

    fn diagnostics(&self, severity: &str) -> Diagnostics {
        // `validate` prints one document; the other commands print a message a line.
        let document: Value = serde_json::from_str(&self.stdout).unwrap_or_default();
        let messages = self.messages("diagnostic");
        let listed = document["diagnostics"].as_array().into_iter().flatten();
        Diagnostics::parse(
            listed.chain(messages.iter().map(|message| &message["diagnostic"])),
            severity,
        )
    }

    /// Asserts that `secret` is nowhere in the output or the log.
    #[track_caller]
    pub fn hides(&self, secret: &str) -> &Self {
        for text in [&self.stdout, &self.stderr, &self.log] {
            let leak = text.lines().find(|line| line.contains(secret));
            assert!(
                leak.is_none(),
                "`{}` shows a secret: {leak:?}",
                self.command
            );
        }
        self
    }

    /// With `legacy_type_system`, the CLI only logs a result that contradicts the plan.
    pub fn tolerated_inconsistency(&self) -> Option<String> {
        let is_it = |line: &str| {
            line.contains("produced an unexpected new value") && line.contains("tolerating")
        };
        let mut lines = self.log.lines().skip_while(|line| !is_it(line));
        let first = lines.next()?;
        let problems: Vec<_> = lines.take_while(|line| line.starts_with(' ')).collect();
        Some(format!("{first}\n{}", problems.join("\n")))
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "`{}` exited with {:?}", self.command, self.code)?;
        let errors = self.errors();
        if errors.is_empty() {
            write!(f, "{}{}", self.stdout, self.stderr)
        } else {
            write!(f, "{errors}{}", self.stderr)
        }
    }
}
