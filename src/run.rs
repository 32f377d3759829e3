//! What a plugin can learn of the Terraform run as a whole, which the protocol does not tell.
//!
//! Each provider alias is a process of its own, and the plan and the apply are two more. They pass
//! facts on as empty files in the temporary folder, named for the run. A note may be lost or
//! forged, so none may decide what is written.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Read;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

const NOTE_PREFIX: &str = "terraform-provider-proxmox-run-";
const NOTE_LIFETIME: Duration = Duration::from_secs(6 * 3600);

/// The process that started this one.
#[derive(Default)]
struct Terraform {
    /// Its id, and when it started, since ids are reused.
    identity: (u32, u64),
    arguments: Vec<OsString>,
}

static TERRAFORM: LazyLock<Terraform> = LazyLock::new(|| find_terraform().unwrap_or_default());

fn find_terraform() -> Option<Terraform> {
    let mut system = System::new().ok()?;
    let mut inspect = |pid: Pid| {
        let wanted = ProcessRefreshKind::nothing()
            .without_tasks()
            .with_cmd(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
        system.process(pid).map(|process| {
            (
                process.parent(),
                process.start_time(),
                process.cmd().to_vec(),
            )
        })
    };
    let parent = inspect(Pid::from_u32(std::process::id()))?.0?;
    let (_, started, arguments) = inspect(parent).unwrap_or_default();
    Some(Terraform {
        identity: (parent.as_u32(), started),
        arguments,
    })
}

fn note(fact: impl Hash) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    (TERRAFORM.identity, std::env::current_dir().ok(), fact).hash(&mut hasher);
    std::env::temp_dir().join(format!("{NOTE_PREFIX}{:016x}", hasher.finish()))
}

/// Leaves a note for the later plugin processes of this run.
pub fn record(fact: impl Hash) {
    static SWEPT: LazyLock<()> = LazyLock::new(sweep);
    LazyLock::force(&SWEPT);
    if let Err(error) = std::fs::File::create_new(note(fact)) {
        tracing::trace!("no note was left: {error}");
    }
}

pub fn is_recorded(fact: impl Hash) -> bool {
    note(fact).exists()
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

/// Terraform plans an update before it destroys, and does not tell the provider why. Its command
/// line does.
pub fn is_destroy() -> bool {
    let mut words = TERRAFORM.arguments.iter().filter_map(|word| word.to_str());
    words.any(|word| matches!(word.trim_start_matches('-'), "destroy" | "destroy=true"))
}

pub fn is_apply() -> bool {
    TERRAFORM.arguments.iter().any(|word| word == "apply")
}

/// Whether the command is `apply` with a saved plan, which is a zip archive.
pub fn applies_saved_plan() -> bool {
    let is_zip = |path: &OsString| {
        let mut magic = [0; 2];
        let read = std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut magic));
        read.is_ok() && magic == *b"PK"
    };
    is_apply()
        && TERRAFORM
            .arguments
            .last()
            .is_some_and(|last| std::path::Path::new(last).is_file() && is_zip(last))
}
