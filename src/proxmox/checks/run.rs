//! What the checks know about the Terraform run as a whole.
//!
//! Each provider alias is a process of its own, and one that plans a grant may have exited before
//! the next plans to use it. So a supply is noted as an empty file in the temporary folder, named
//! for the run. A lost or forged note only turns an error into a warning or back.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

const NOTE_PREFIX: &str = "terraform-provider-proxmox-run-";
const NOTE_LIFETIME: Duration = Duration::from_secs(6 * 3600);

#[derive(Clone, Copy, Hash)]
pub enum Supply<'a> {
    /// A user, group, role, token or ACL.
    Access,
    Bridge(&'a str),
    Pool(&'a str),
}

fn terraform_pid() -> u32 {
    #[cfg(unix)]
    return std::os::unix::process::parent_id();
    #[cfg(not(unix))]
    0
}

fn note(supply: Supply) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    (terraform_pid(), std::env::current_dir().ok(), supply).hash(&mut hasher);
    std::env::temp_dir().join(format!("{NOTE_PREFIX}{:016x}", hasher.finish()))
}

pub fn record(supply: Supply) {
    static SWEPT: LazyLock<()> = LazyLock::new(sweep);
    LazyLock::force(&SWEPT);
    if let Err(error) = std::fs::File::create_new(note(supply)) {
        tracing::trace!("no note of a supply: {error}");
    }
}

pub fn is_recorded(supply: Supply) -> bool {
    note(supply).exists()
}

/// Removes the notes of runs that are long over.
fn sweep() {
    for entry in std::fs::read_dir(std::env::temp_dir())
        .into_iter()
        .flatten()
        .flatten()
    {
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        if entry.file_name().to_string_lossy().starts_with(NOTE_PREFIX)
            && age() > Some(NOTE_LIFETIME)
        {
            let _ = std::fs::remove_file(entry.path());
        }
    }
}

/// Terraform plans an update before it destroys, and does not tell the provider why. Where the
/// system shows its command line, that tells.
pub fn is_destroy() -> bool {
    static DESTROYS: LazyLock<bool> = LazyLock::new(|| {
        let line = std::fs::read_to_string(format!("/proc/{}/cmdline", terraform_pid()))
            .unwrap_or_default();
        line.split('\0')
            .any(|word| matches!(word.trim_start_matches('-'), "destroy" | "destroy=true"))
    });
    *DESTROYS
}
