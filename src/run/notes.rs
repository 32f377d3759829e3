//! Notes between the plugin processes of one run: each provider alias is one, at plan and again at
//! apply.
//!
//! They are lines in one file in Terraform's data folder, named for the CLI's process: a cluster, a
//! tab, and JSON. The first note of a run removes the files of runs that have ended.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::{Process, TERRAFORM, data_folder};

const FOLDER: &str = "proxmox-planned";

/// What this process has noted or read. It suffices for one alias where no file can be written.
#[derive(Default)]
struct Notes {
    lines: BTreeSet<String>,
    /// Empty while it is not known, and then any cluster may be meant.
    cluster: String,
    bytes_read: u64,
    has_swept: bool,
}

static NOTES: LazyLock<Mutex<Notes>> = LazyLock::new(Mutex::default);

fn notes() -> MutexGuard<'static, Notes> {
    NOTES.lock().unwrap_or_else(PoisonError::into_inner)
}

fn folder() -> PathBuf {
    data_folder().join(FOLDER)
}

fn file_name(cli: &Process) -> String {
    format!("{}-{}", cli.id, cli.started)
}

fn file() -> io::Result<PathBuf> {
    let cli = TERRAFORM.as_ref().ok_or(io::ErrorKind::NotFound)?;
    Ok(folder().join(file_name(cli)))
}

fn sweep(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)?.flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let id = name.split('-').next().and_then(|id| id.parse().ok());
        if id.and_then(Process::find).map(|cli| file_name(&cli)) != Some(name) {
            // Another alias may be sweeping too.
            let _ = fs::remove_file(entry.path());
        }
    }
    Ok(())
}

impl Notes {
    fn append(&mut self, line: &str) -> io::Result<()> {
        let path = file()?;
        if !std::mem::replace(&mut self.has_swept, true) {
            fs::create_dir_all(folder())?;
            sweep(&folder())?;
        }
        let mut file = File::options().create(true).append(true).open(path)?;
        file.write_all(format!("{}\t{line}\n", self.cluster).as_bytes())
    }

    fn catch_up(&mut self) -> io::Result<()> {
        let mut file = File::open(file()?)?;
        file.seek(SeekFrom::Start(self.bytes_read))?;
        let mut text = String::new();
        file.read_to_string(&mut text)?;
        for line in text.split_inclusive('\n').filter(|it| it.ends_with('\n')) {
            self.bytes_read += line.len() as u64;
            if let Some((cluster, note)) = line.trim_end().split_once('\t')
                && (cluster == self.cluster || cluster.is_empty() || self.cluster.is_empty())
            {
                self.lines.insert(note.to_owned());
            }
        }
        Ok(())
    }
}

fn current() -> MutexGuard<'static, Notes> {
    let mut notes = notes();
    // Most runs leave no note, and so no file.
    let _ = notes.catch_up();
    notes
}

/// Keeps this process's notes from those about other clusters, where the same ids mean other things.
pub fn confine_to(cluster: &str) {
    notes().cluster = cluster.replace(char::is_whitespace, "");
}

pub fn leave(note: &impl Serialize) {
    let (mut notes, line) = (notes(), serde_json::to_string(note).unwrap_or_default());
    if notes.lines.insert(line.clone())
        && let Err(error) = notes.append(&line)
    {
        tracing::debug!("other provider aliases will not learn of {line}: {error}");
    }
}

pub fn has(note: &impl Serialize) -> bool {
    serde_json::to_string(note).is_ok_and(|line| current().lines.contains(&line))
}

/// The notes of one type.
pub fn all<T: DeserializeOwned>() -> Vec<T> {
    beginning_with(String::new())
}

/// Those whose first field has this name and value. A note for each guest would make [`all`] quadratic.
pub fn about<T: DeserializeOwned>(first_field: &str, value: impl Into<Json>) -> Vec<T> {
    beginning_with(format!("{{{}:{},", Json::from(first_field), value.into()))
}

fn beginning_with<T: DeserializeOwned>(prefix: String) -> Vec<T> {
    let notes = current();
    let lines = (notes.lines.range(prefix.clone()..)).take_while(|it| it.starts_with(&prefix));
    lines
        .filter_map(|it| serde_json::from_str(it).ok())
        .collect()
}
