//! Changes to a folder that can be taken back.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

enum Entry {
    Renamed {
        from: PathBuf,
        to: PathBuf,
    },
    /// Whatever is there now is new.
    Cleared(PathBuf),
}

pub struct Journal {
    data_folder: PathBuf,
    /// They take what is cleared away from the project and from its data folder, which may be on another file system.
    attics: [TempDir; 2],
    entries: Vec<Entry>,
}

/// Removes the folders at and below `folder` that hold no file.
pub fn prune(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            prune(&entry.path());
        }
    }
    // This fails for one that holds something.
    let _ = fs::remove_dir(folder);
}

fn rename(from: &Path, to: &Path) -> Result<()> {
    let moved =
        (to.parent().map_or(Ok(()), fs::create_dir_all)).and_then(|()| fs::rename(from, to));
    moved.with_context(|| format!("cannot move {} to {}", from.display(), to.display()))
}

impl Journal {
    pub fn new(data_folder: &Path) -> Result<Self> {
        Ok(Self {
            data_folder: data_folder.into(),
            attics: [
                tempfile::tempdir_in(".")?,
                tempfile::tempdir_in(data_folder)?,
            ],
            entries: Vec::new(),
        })
    }

    fn move_if_there(&mut self, from: &Path, to: &Path) -> Result<()> {
        if from.symlink_metadata().is_ok() {
            rename(from, to)?;
            let (from, to) = (from.into(), to.into());
            self.entries.push(Entry::Renamed { from, to });
        }
        Ok(())
    }

    pub fn clear(&mut self, path: &Path) -> Result<()> {
        self.move_if_there(
            path,
            &self.attics[usize::from(path.starts_with(&self.data_folder))]
                .path()
                .join(format!("cleared-{}", self.entries.len())),
        )?;
        self.entries.push(Entry::Cleared(path.into()));
        Ok(())
    }

    pub fn rename(&mut self, from: &Path, to: &Path) -> Result<()> {
        self.clear(to)?;
        self.move_if_there(from, to)
    }

    pub fn write(&mut self, path: &Path, text: &str) -> Result<()> {
        self.clear(path)?;
        fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn undo(self) -> Result<()> {
        for entry in self.entries.into_iter().rev() {
            match entry {
                Entry::Renamed { from, to } => rename(&to, &from)?,
                Entry::Cleared(path) => {
                    match path.symlink_metadata() {
                        Ok(kind) if kind.is_dir() => fs::remove_dir_all(&path)?,
                        Ok(_) => fs::remove_file(&path)?,
                        Err(_) => {}
                    }
                    for parent in path.ancestors().skip(1) {
                        let _ = fs::remove_dir(parent);
                    }
                }
            }
        }
        Ok(())
    }
}
