//! `switch`: moves a project from the peers to this executable, or back.
//!
//! Whatever is to take over is first tried on the project through the CLI's `dev_overrides`, which
//! changes nothing there. Nothing here writes to a cluster or to a state.

mod additions;
mod journal;
mod obstacles;
mod project;

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value as Json;

use super::install::{self, CACHE_ADVICE, PROJECT_MIRROR, Peer, REGISTRIES};
use super::lock_file::{self, LOCK_FILE};
use crate::providers::PROVIDERS;
use journal::Journal;
use project::{Project, Trial};

const LOCK_COPY: &str = ".terraform.lock.hcl.before-switch";
/// In the data folder, laid out as `providers` is.
const KEPT_PEERS: &str = "before-switch";

#[derive(clap::Args)]
pub struct Switch {
    /// Only report whether the project can switch
    #[arg(long)]
    check: bool,

    /// Go back to bpg/proxmox, hashicorp/consul and camptocamp/puppetca
    #[arg(long)]
    back: bool,

    /// Switch only this one of the three
    #[arg(long, value_name = "SOURCE")]
    only: Option<Peer>,

    /// terraform, tofu, or the path of either [default: the one that wrote the lock file]
    #[arg(long)]
    cli: Option<PathBuf>,

    /// With --back, arguments for the `plan` that finds the lines to add, such as -var-file=prod.tfvars
    #[arg(last = true, requires = "back")]
    plan_arguments: Vec<String>,
}

/// A peer that the project names.
struct Seat {
    peer: Peer,
    /// With the host that the project's CLI assumes.
    address: String,
}

impl Switch {
    pub fn run(self) -> Result<()> {
        let lock = lock_file::read(Path::new(LOCK_FILE))?;
        let project = Project::open(self.cli.clone(), &lock)?;
        let seats = self.seats(&project)?;
        let temporary = tempfile::tempdir_in(project.data_folder())?;
        let scratch = std::path::absolute(temporary.path())?;
        let mut folders = Vec::new();
        for seat in &seats {
            let folder = match self.back {
                true => seat.original(&project, &scratch)?,
                false => seat.stand_in(&scratch)?,
            };
            folders.push((seat.address.clone(), folder));
        }
        let trial = project.trial(&folders, &scratch)?;
        let has_identities = obstacles::examine(&project, &trial, self.back)?;
        if self.back {
            additions::print(&trial, &self.plan_arguments);
        }
        let names = install::in_words(&Vec::from_iter(seats.iter().map(|it| it.peer.source)));
        let way = if self.back { "back to" } else { "from" };
        if self.check {
            say!("This project can switch {way} {names}.");
            return Ok(());
        }
        let mut journal = Journal::new(&project.data_folder())?;
        let outcome = match self.back {
            true => go_back(&project, &seats, &scratch, &mut journal),
            false => go_forth(&project, &seats, &mut journal),
        };
        if let Err(error) = outcome.and_then(|()| confirm(&project, &trial)) {
            journal.undo().context(format!("{error:#}"))?;
            return Err(error.context("the switch failed, and the folder is as it was"));
        }
        let cli = project.cli_name();
        say!("\nSwitched {way} {names}.");
        if !self.back {
            say!(
                "Run `{cli} plan`; it should show no change. Keep {LOCK_COPY}, and leave terraform.d out of version control.\n\n{CACHE_ADVICE}"
            );
        } else if has_identities {
            say!(
                "The state holds identities, with which `{cli} show` now fails. To drop them:\n\n  {cli} apply -refresh-only"
            );
        }
        Ok(())
    }

    fn seats(&self, project: &Project) -> Result<Vec<Seat>> {
        let required = project
            .output(&["providers", "-no-color"])
            .with_context(|| project.advice_on_init())?;
        let mut seats = Vec::new();
        for provider in &PROVIDERS {
            let peer = self
                .only
                .clone()
                .map_or_else(|| provider.peer.0.parse(), Ok)?;
            let mut addresses = REGISTRIES
                .iter()
                .map(|host| format!("{host}/{}", peer.source));
            if let Some(address) = addresses.find(|it| required.contains(&format!("[{it}]")))
                && peer.source == provider.peer.0
                && (!self.back || Path::new(PROJECT_MIRROR).join(&address).exists())
            {
                seats.push(Seat { peer, address });
            }
        }
        match (seats.is_empty(), self.back) {
            (true, true) => {
                bail!("nothing in {PROJECT_MIRROR} stands in for a provider of this project")
            }
            (true, false) => bail!("this project names no provider that this one stands in for"),
            _ => Ok(seats),
        }
    }
}

impl Seat {
    /// A folder that holds this executable under the peer's name.
    fn stand_in(&self, scratch: &Path) -> Result<PathBuf> {
        let name = self.peer.source.rsplit('/').next().unwrap_or_default();
        let folder = scratch.join(name);
        fs::create_dir(&folder)?;
        let file = format!("terraform-provider-{name}{}", env::consts::EXE_SUFFIX);
        fs::copy(env::current_exe()?, folder.join(file))?;
        Ok(folder)
    }

    /// Where the peer's releases are, and its block for the lock file: those that the switch has
    /// kept, or else those that [`Self::original`] has fetched.
    fn former(&self, project: &Project, scratch: &Path) -> Result<(PathBuf, String)> {
        let kept = project.data_folder().join(KEPT_PEERS).join(&self.address);
        let copy = lock_file::read(Path::new(LOCK_COPY))?;
        let (releases, lock) = match lock_file::block(&copy, &self.address) {
            block if kept.exists() && !block.is_empty() => (kept, copy),
            _ => {
                let fetched = scratch.join(self.peer.source);
                let releases = fetched.join(".terraform/providers").join(&self.address);
                (releases, lock_file::read(&fetched.join(LOCK_FILE))?)
            }
        };
        Ok((releases, lock_file::block(&lock, &self.address).into()))
    }

    /// The folder of the peer's executable.
    fn original(&self, project: &Project, scratch: &Path) -> Result<PathBuf> {
        if !self.former(project, scratch)?.0.exists() {
            let copy = lock_file::read(Path::new(LOCK_COPY))?;
            let lock = lock_file::read(Path::new(LOCK_FILE))?;
            let version = [&copy, &lock]
                .into_iter()
                .find_map(|it| lock_file::locked_version(it, &self.address));
            let block = lock_file::block(&copy, &self.address);
            project.fetch(
                &self.address,
                version,
                block,
                &scratch.join(self.peer.source),
            )?;
        }
        let (releases, block) = self.former(project, scratch)?;
        let version = lock_file::locked_version(&block, &self.address)
            .context("the original has no version")?;
        Ok(std::path::absolute(
            releases.join(version).join(install::platform()),
        )?)
    }
}

fn go_forth(project: &Project, seats: &[Seat], journal: &mut Journal) -> Result<()> {
    let (data, before) = (
        project.data_folder(),
        lock_file::read(Path::new(LOCK_FILE))?,
    );
    let (mut lock, mut packages) = (before.clone(), Vec::new());
    let mut copy = Some(lock_file::read(Path::new(LOCK_COPY))?)
        .filter(|it| !it.is_empty())
        .unwrap_or(before.clone());
    for Seat { peer, address } in seats {
        let installed = data.join("providers").join(address);
        // Otherwise this is a newer build of ours, and the original has been kept already.
        if !Path::new(PROJECT_MIRROR).join(address).exists() {
            copy = lock_file::with_block(&copy, address, lock_file::block(&before, address));
            journal.rename(&installed, &data.join(KEPT_PEERS).join(address))?;
        } else if lock_file::block(&copy, address) == lock_file::block(&before, address) {
            // After `install --as`, these are checksums of ours.
            copy = lock_file::with_block(&copy, address, "");
        }
        journal.clear(&installed)?;
        journal.clear(&project.own_cache().join(address))?;
        for host in REGISTRIES {
            journal.clear(&Path::new(PROJECT_MIRROR).join(host).join(peer.source))?;
        }
        lock = lock_file::with_block(&lock, address, "");
        packages.extend(peer.packages(&before));
    }
    journal.write(Path::new(LOCK_COPY), &copy)?;
    journal.write(Path::new(LOCK_FILE), &lock)?;
    install::lay_out(Path::new(PROJECT_MIRROR), &packages)?;
    project.init_from(Path::new(PROJECT_MIRROR))
}

fn go_back(project: &Project, seats: &[Seat], scratch: &Path, journal: &mut Journal) -> Result<()> {
    let mut lock = lock_file::read(Path::new(LOCK_FILE))?;
    for seat in seats {
        let (releases, block) = seat.former(project, scratch)?;
        journal.rename(
            &releases,
            &project.data_folder().join("providers").join(&seat.address),
        )?;
        for host in REGISTRIES {
            journal.clear(&Path::new(PROJECT_MIRROR).join(host).join(seat.peer.source))?;
        }
        journal.clear(&project.own_cache().join(&seat.address))?;
        lock = lock_file::with_block(&lock, &seat.address, &block);
    }
    journal.write(Path::new(LOCK_FILE), &lock)?;
    journal::prune(Path::new("terraform.d"));
    journal::prune(&project.own_cache());
    if !Path::new(PROJECT_MIRROR).exists() {
        journal.clear(Path::new(LOCK_COPY))?;
    }
    Ok(())
}

/// Asks the CLI which provider it runs now, since its own configuration may override the project's.
fn confirm(project: &Project, trial: &Trial) -> Result<()> {
    let in_use: Json = serde_json::from_str(&project.output(&["providers", "schema", "-json"])?)?;
    for (address, schema) in &trial.schemas {
        ensure!(
            in_use["provider_schemas"][address] == *schema,
            "{} still runs another {address}. See `dev_overrides` in its configuration file",
            project.cli_name()
        );
    }
    Ok(())
}
