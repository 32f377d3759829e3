//! Hints about the Terraform run as a whole, which the protocol does not give: that it is a destroy
//! or only a plan, how much it does at once, and what its other resources have planned.
//!
//! Each may be wrong or missing. So a hint only spares or causes a refusal, holds a write back, fills
//! in a forecast, or restores what a replacement took along.

mod command;
pub mod notes;
pub mod traces;

use std::path::PathBuf;
use std::sync::LazyLock;

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

#[derive(Default)]
struct Process {
    id: u32,
    /// Ids are reused.
    started: u64,
    parent: Option<u32>,
    arguments: Vec<String>,
}

impl Process {
    fn find(id: u32) -> Option<Self> {
        let (mut system, pid) = (System::new().ok()?, Pid::from_u32(id));
        let wanted = ProcessRefreshKind::nothing()
            .without_tasks()
            .with_cmd(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
        let process = system.process(pid)?;
        let arguments = process.cmd().iter().skip(1);
        Some(Self {
            id,
            started: process.start_time(),
            parent: process.parent().map(Pid::as_u32),
            arguments: arguments
                .map(|word| word.to_string_lossy().into())
                .collect(),
        })
    }
}

/// Where Terraform keeps what belongs to one working folder.
pub fn data_folder() -> PathBuf {
    let data = std::env::var_os("TF_DATA_DIR").filter(|path| !path.is_empty());
    data.unwrap_or(".terraform".into()).into()
}

/// The process that started this one.
static TERRAFORM: LazyLock<Option<Process>> =
    LazyLock::new(|| Process::find(Process::find(std::process::id())?.parent?));

/// Terraform plans an update before it destroys, and does not tell the provider why. Its command
/// line does.
pub fn is_destroy() -> bool {
    static IS_DESTROY: LazyLock<bool> = LazyLock::new(|| {
        (TERRAFORM.as_ref()).is_some_and(|cli| command::is_destroy(&cli.arguments, variable))
    });
    *IS_DESTROY
}

/// Whether the run is a `plan`, and so applies nothing.
pub fn is_plan() -> bool {
    (TERRAFORM.as_ref()).is_some_and(|cli| command::is_plan(&cli.arguments))
}

pub fn applies_saved_plan() -> bool {
    (TERRAFORM.as_ref()).is_some_and(|cli| command::applies_saved_plan(&cli.arguments, variable))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

/// How many resources Terraform works on at once.
pub fn parallelism() -> usize {
    let arguments = TERRAFORM.as_ref().map_or(&[][..], |cli| &cli.arguments);
    command::parallelism(arguments, variable)
}
