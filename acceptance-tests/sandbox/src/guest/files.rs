//! The files, users and processes inside a guest.

use serde_json::Value;
use std::collections::BTreeMap;

pub const NOT_FOUND: &str = "No such file or directory";

/// A file or a directory inside a guest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GuestFile {
    pub content: Vec<u8>,
    pub owner: String,
    pub group: String,
    pub mode: u32,
    pub is_directory: bool,
    /// The mode that the file had when content was last written to it, which is who could have read a secret.
    pub mode_when_written: Option<u32>,
}

impl GuestFile {
    /// Root's, and empty.
    pub fn new(mode: u32) -> Self {
        let root = || "root".to_owned();
        Self {
            content: Vec::new(),
            owner: root(),
            group: root(),
            mode,
            is_directory: false,
            mode_when_written: None,
        }
    }

    pub(crate) fn directory(mode: u32) -> Self {
        Self {
            is_directory: true,
            ..Self::new(mode)
        }
    }
}

/// What went wrong, as `strerror` words it.
pub type Io<T = ()> = Result<T, &'static str>;

#[derive(Clone, Debug)]
pub struct System {
    pub files: BTreeMap<String, GuestFile>,
    /// Each user has a group of the same name and number.
    pub users: BTreeMap<String, u32>,
    /// The results of commands by PID, each with whether it has been asked about yet.
    pub processes: BTreeMap<u64, (Value, bool)>,
    pub last_pid: u64,
    /// The boot during which the agent was left waiting for the rest of a command.
    pub agent_hung_in: Option<std::time::Instant>,
}

impl Default for System {
    fn default() -> Self {
        let directories = "/ /etc /home /opt /root /run /srv /tmp /usr /usr/local /usr/local/bin /var /var/lib /var/log /var/tmp";
        let users = [
            ("root", 0),
            ("daemon", 1),
            ("www-data", 33),
            ("nobody", 65_534),
        ];
        Self {
            files: directories
                .split(' ')
                .map(|path| (path.to_owned(), GuestFile::directory(0o755)))
                .collect(),
            users: users
                .into_iter()
                .map(|(name, id)| (name.to_owned(), id))
                .collect(),
            processes: BTreeMap::new(),
            last_pid: 1000,
            agent_hung_in: None,
        }
    }
}

/// The agent's working directory is `/`.
pub fn absolute(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    format!("/{}", parts.join("/"))
}

pub fn parent(path: &str) -> String {
    absolute(&format!("{path}/.."))
}

impl System {
    pub fn add_user(&mut self, name: &str) {
        let next = 1000
            + self
                .users
                .values()
                .filter(|id| (1000..60_000).contains(*id))
                .count() as u32;
        self.users.entry(name.to_owned()).or_insert(next);
    }

    pub fn entry(&mut self, path: &str) -> Io<&mut GuestFile> {
        self.files.get_mut(&absolute(path)).ok_or(NOT_FOUND)
    }

    pub fn read(&self, path: &str) -> Io<&[u8]> {
        match self.files.get(&absolute(path)) {
            Some(file) if file.is_directory => Err("Is a directory"),
            Some(file) => Ok(&file.content),
            None => Err(NOT_FOUND),
        }
    }

    /// The entry at `path`, which is `new` if there was none.
    pub fn create(&mut self, path: &str, new: GuestFile) -> Io<&mut GuestFile> {
        if !self.entry(&parent(path))?.is_directory {
            return Err("Not a directory");
        }
        Ok(self.files.entry(absolute(path)).or_insert(new))
    }

    /// Truncates and writes. An existing file keeps its owner and mode.
    pub fn write(&mut self, path: &str, content: Vec<u8>, new_mode: u32) -> Io {
        let file = self.create(path, GuestFile::new(new_mode))?;
        if file.is_directory {
            return Err("Is a directory");
        }
        (file.content, file.mode_when_written) = (content, Some(file.mode));
        Ok(())
    }

    pub fn create_directories(&mut self, path: &str) -> Io {
        if absolute(path) != "/" {
            self.create_directories(&parent(path))?;
        }
        if self.create(path, GuestFile::directory(0o755))?.is_directory {
            Ok(())
        } else {
            Err("File exists")
        }
    }

    /// Puts a file in place with whatever directories it needs.
    pub fn put(&mut self, path: &str, file: GuestFile) {
        if self.create_directories(&parent(path)).is_ok() {
            self.files.insert(absolute(path), file);
        }
    }
}
