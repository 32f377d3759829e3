//! A recording: a file of JSON lines, of which the first describes the node and each other is one exchange.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};
use std::{fmt, fs, path::Path};

pub type Params = Map<String, Value>;

pub struct Recording {
    pub topic: String,
    /// Each with its number in the file.
    pub lines: Vec<(usize, Line)>,
}

pub enum Line {
    Exchange(Box<Exchange>),
    /// Stands for requests that were sent and not kept.
    Gap,
}

#[derive(Deserialize)]
pub struct Exchange {
    pub step: String,
    #[serde(rename = "as")]
    pub caller: String,
    pub method: String,
    pub path: String,
    pub params: Params,
    /// For an upload, what the file held.
    pub note: Option<String>,
    #[serde(flatten)]
    pub answer: Answer,
}

#[derive(Deserialize)]
pub struct Answer {
    pub status: u16,
    pub reason: String,
    pub body: Value,
    pub task: Option<Task>,
}

#[derive(Deserialize)]
pub struct Task {
    #[serde(rename = "type")]
    pub kind: String,
    pub exitstatus: String,
    pub log: Vec<String>,
}

impl Exchange {
    /// The guest in the path.
    pub fn vmid(&self) -> Option<u32> {
        self.path.split('/').nth(4)?.parse().ok()
    }
}

impl fmt::Display for Exchange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let params = Value::from(self.params.clone());
        write!(f, "{}: {} {} {params}", self.step, self.method, self.path)
    }
}

pub fn read_folder(folder: &Path) -> Result<Vec<Recording>> {
    let name = folder.display();
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| format!("reading the folder '{name}'"))? {
        files.push(entry?.path());
    }
    files.retain(|file| file.extension().is_some_and(|ending| ending == "jsonl"));
    ensure!(!files.is_empty(), "'{name}' holds no .jsonl file");
    files.sort();
    files
        .iter()
        .map(|file| read(file).with_context(|| format!("reading {}", file.display())))
        .collect()
}

fn read(file: &Path) -> Result<Recording> {
    let text = fs::read_to_string(file)?;
    let mut lines = text.lines();
    let head: Value = serde_json::from_str(lines.next().context("it is empty")?)?;
    let parse = |line: &str| -> Result<Line> {
        let line: Value = serde_json::from_str(line)?;
        Ok(match line.get("method") {
            Some(_) => Line::Exchange(serde_json::from_value(line)?),
            None => Line::Gap,
        })
    };
    let numbered = |(number, line)| {
        let line = parse(line).with_context(|| format!("line {number}"))?;
        Ok((number, line))
    };
    Ok(Recording {
        topic: head["topic"].as_str().context("no topic")?.to_owned(),
        lines: (2..).zip(lines).map(numbered).collect::<Result<_>>()?,
    })
}

#[test]
fn a_folder_without_recordings_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let problem = |path: &Path| read_folder(path).err().unwrap().to_string();
    assert!(problem(folder.path()).contains("holds no .jsonl file"));
    assert!(problem(&folder.path().join("missing")).contains("reading the folder"));
}
