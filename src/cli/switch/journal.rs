//! Changes to a folder that can be taken back.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

enum Entry {
    Renamed {
        from: PathBuf,
        to: PathBuf,
    },
    /// Whatever is there now is new.
    Cleared(PathBuf),
}

pub struct Journal {
    /// Takes what is cleared away.
    attic: PathBuf,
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
    pub fn new(attic: &Path) -> Self {
        let (attic, entries) = (attic.into(), Vec::new());
        Self { attic, entries }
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
            &self.attic.join(format!("cleared-{}", self.entries.len())),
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
