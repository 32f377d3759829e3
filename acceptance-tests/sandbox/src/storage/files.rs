//! The real files of a directory storage, and the rules for volume names.

use super::{Storage, Volume};
use crate::error::{Result, die};
use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

/// A content type, its directory, and the endings that make a file count as one.
const CONTENTS: [(&str, &str, &[&str]); 5] = [
    ("iso", "template/iso", &[".iso", ".img"]),
    (
        "vztmpl",
        "template/cache",
        &[".tar", ".tar.gz", ".tar.xz", ".tar.zst", ".tar.bz2"],
    ),
    (
        "backup",
        "dump",
        &[
            ".tgz", ".tar", ".tar.gz", ".tar.lzo", ".tar.zst", ".vma", ".vma.gz", ".vma.lzo",
            ".vma.zst",
        ],
    ),
    ("snippets", "snippets", &[""]),
    (
        "import",
        "import",
        &[".ova", ".ovf", ".qcow2", ".raw", ".vmdk"],
    ),
];

pub fn is_valid_name(content: &str, file: &str) -> bool {
    let folded = if matches!(content, "iso" | "vztmpl") {
        file.to_ascii_lowercase()
    } else {
        file.to_owned()
    };
    let mut endings = CONTENTS
        .iter()
        .filter(|(name, ..)| *name == content)
        .flat_map(|(.., endings)| *endings);
    let safe = content != "import"
        || file
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || " -.+=_".contains(c));
    safe && !file.contains('/')
        && !matches!(file, "" | "." | "..")
        && endings.any(|ending| folded.ends_with(ending))
}

impl Storage {
    pub(super) fn content_directory(&self, content: &str) -> Option<PathBuf> {
        let (_, standard, _) = CONTENTS.iter().find(|(name, ..)| *name == content)?;
        let custom = self
            .setting("content-dirs")
            .split(',')
            .find_map(|entry| entry.strip_prefix(content)?.strip_prefix('='));
        let inner = custom
            .filter(|custom| !custom.contains(".."))
            .unwrap_or(standard);
        Some(Path::new(self.config.get("path")?).join(inner.trim_start_matches('/')))
    }

    pub(super) fn create_directories(&self) -> std::io::Result<()> {
        if self.setting("create-subdirs") == "0" || self.setting("mkdir") == "0" {
            return self.config.get("path").map_or(Ok(()), fs::create_dir_all);
        }
        CONTENTS
            .iter()
            .filter_map(|(content, ..)| self.content_directory(content))
            .try_for_each(fs::create_dir_all)
    }

    /// The content type and the owner that a volume's name implies.
    pub fn parse_name(&self, name: &str) -> Result<(&'static str, Option<u32>)> {
        let (first, rest) = name.split_once('/').unwrap_or((name, ""));
        let last = name.rsplit('/').next().unwrap_or(name);
        let number = |index| {
            last.split('-')
                .nth(index)
                .and_then(|vmid| vmid.parse().ok())
        };
        if !self.is_file_based() {
            return match (last.split('-').next(), number(1)) {
                (Some("vm" | "base" | "subvol" | "basevol"), Some(vmid)) => {
                    Ok(("images", Some(vmid)))
                }
                _ if self.kind() == "zfspool" => {
                    die(format!("unable to parse zfs volume name '{name}'"))
                }
                _ => die(format!("unable to parse lvm volume name '{name}'")),
            };
        }
        if let Some((content, ..)) = CONTENTS
            .iter()
            .find(|(content, ..)| *content == first && is_valid_name(first, rest))
        {
            return Ok((content, number(2).filter(|_| *content == "backup")));
        }
        match name.rsplit('/').nth(1).and_then(|vmid| vmid.parse().ok()) {
            Some(vmid) => Ok(("images", Some(vmid))),
            None => die(format!("unable to parse directory volume name '{name}'")),
        }
    }

    /// Where `iso/x.iso` or the like is on the real disk.
    pub fn file_path(&self, name: &str) -> Option<PathBuf> {
        let (content, file) = name
            .split_once('/')
            .filter(|(content, file)| is_valid_name(content, file))?;
        Some(self.content_directory(content)?.join(file))
    }

    pub(super) fn file(&self, node: &str, name: &str) -> Option<Volume> {
        if self
            .placed_on
            .get(name)
            .is_some_and(|nodes| !nodes.contains(node))
        {
            return None;
        }
        let (content, owner) = self.parse_name(name).ok()?;
        let path = self.file_path(name)?;
        let metadata = fs::metadata(&path).ok().filter(fs::Metadata::is_file)?;
        let ending = name.rsplit('.').next().unwrap_or_default();
        let format = match content {
            "iso" => "iso".to_owned(),
            "snippets" => "snippet".to_owned(),
            "vztmpl" if ending != "tar" => format!("t{ending}"),
            "backup" => name
                .rfind(".vma")
                .or(name.rfind(".tar"))
                .map_or(ending, |dot| &name[dot + 1..])
                .to_owned(),
            _ => ending.to_owned(),
        };
        Some(Volume {
            volid: format!("{}:{name}", self.id),
            node: (!self.is_shared()).then(|| node.to_owned()),
            content,
            format,
            size: metadata.len(),
            owner,
            parent: None,
            created: metadata
                .modified()
                .ok()?
                .duration_since(UNIX_EPOCH)
                .ok()?
                .as_secs(),
            data: 0,
            origin: None,
            path: Some(path),
        })
    }

    pub(super) fn files(&self, node: &str) -> Vec<Volume> {
        let mut files = Vec::new();
        for (content, ..) in CONTENTS {
            let entries = self
                .content_directory(content)
                .and_then(|directory| fs::read_dir(directory).ok());
            let names = entries
                .into_iter()
                .flatten()
                .flatten()
                .filter_map(|entry| entry.file_name().into_string().ok());
            // Proxmox lists with a shell glob, which leaves out hidden files.
            files.extend(
                names
                    .filter(|name| !name.starts_with('.'))
                    .filter_map(|name| self.file(node, &format!("{content}/{name}"))),
            );
        }
        files
    }

    pub(super) fn remove_file(&mut self, node: &str, name: &str) -> Result<()> {
        let Some(path) = self.file(node, name).and_then(|file| file.path) else {
            return Ok(());
        };
        if let Some(nodes) = self.placed_on.get_mut(name).filter(|nodes| nodes.len() > 1) {
            nodes.remove(node);
            return Ok(());
        }
        self.placed_on.remove(name);
        Ok(fs::remove_file(path)?)
    }
}

/// The size of the disk inside a qcow2 file.
pub fn qcow2_size(path: &Path) -> Option<u64> {
    let mut header = [0; 32];
    fs::File::open(path).ok()?.read_exact(&mut header).ok()?;
    header
        .starts_with(b"QFI\xfb")
        .then_some(u64::from_be_bytes(*header.last_chunk()?))
}

/// The least that passes here for a qcow2 image of a disk of `size` bytes.
pub fn qcow2_image(size: u64) -> Vec<u8> {
    [
        b"QFI\xfb\0\0\0\x03".as_slice(),
        &[0; 16],
        &size.to_be_bytes(),
    ]
    .concat()
}
