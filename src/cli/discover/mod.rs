//! `discover`: `import` blocks, and resources, for what a cluster already has.

mod describe;
pub(super) mod hcl;
mod names;
mod references;
mod search;
mod state;
mod telmate;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use tfplugin::{Diagnostics, Engine, Value};
use tokio_util::sync::CancellationToken;

use super::connection::{Connection, without_switch};
use crate::proxmox::{self, GuestFilter, Proxmox};
use state::State;

#[derive(clap::Args)]
pub struct Args {
    /// Only this pool and its guests. Repeat it for several
    #[arg(long, value_name = "POOL")]
    pool: Vec<String>,
    /// Only the guests on this node, and their pools. Repeat it for several
    #[arg(long, value_name = "NODE")]
    node: Vec<String>,
    /// Only the guests with this tag, and their pools. Repeat it for guests that have them all
    #[arg(long, value_name = "TAG")]
    tag: Vec<String>,
    /// Every type that can be listed, and not only pools and guests
    #[arg(long, conflicts_with_all = ["pool", "node", "tag"])]
    all: bool,
    /// Each guest's firewall and snapshots too, at five more requests for each guest
    #[arg(long, requires = "all")]
    per_guest: bool,
    /// Write each resource beside its import block, with references between them
    #[arg(long)]
    resources: bool,
    /// Leave out what this state file has. Repeat it for several
    #[arg(long, value_name = "STATE")]
    skip_state: Vec<PathBuf>,
    /// Write resources and `moved` blocks for the guests and pools in a state of Telmate/proxmox
    #[arg(long, value_name = "STATE", conflicts_with_all = ["pool", "node", "tag", "all", "skip_state"])]
    from_telmate: Option<PathBuf>,
    #[command(flatten)]
    connection: Connection,
}

/// An object that is to become a resource.
struct Found {
    type_name: String,
    /// What the resource's name is made from.
    label: String,
    /// Tells it from others with the same label.
    suffix: String,
    origin: Origin,
}

enum Origin {
    Import(String),
    Moved {
        address: String,
        type_name: String,
        state: Value,
    },
}

impl Origin {
    fn title(&self) -> &str {
        match self {
            Self::Import(title) | Self::Moved { address: title, .. } => title,
        }
    }

    fn block(&self, to: &str) -> String {
        match self {
            Self::Import(id) => format!("import {{\n  to = {to}\n  id = {}\n}}\n", hcl::quoted(id)),
            Self::Moved { address, .. } => {
                format!("moved {{\n  from = {address}\n  to   = {to}\n}}\n")
            }
        }
    }
}

pub async fn run(args: Args) -> Result<()> {
    let skipped =
        (args.skip_state.iter().map(|path| State::load(path))).collect::<Result<Vec<_>>>()?;
    let of_telmate = args.from_telmate.as_deref().map(State::load).transpose()?;
    let pve = Proxmox::new(&args.connection.arguments(), CancellationToken::new())?;
    pve.try_login()
        .await
        .map_err(|problem| anyhow!("{}: {}", problem.summary, without_switch(&problem.detail)))?;
    let engine = Engine::with_client(proxmox::provider(), pve);

    let mut warnings = Diagnostics::default();
    let filter = GuestFilter {
        nodes: args.node,
        pools: args.pool,
        tags: args.tag,
        name: String::new(),
        holders: Some(false),
    };
    let mut found = match &of_telmate {
        Some(state) => telmate::find(state, &mut warnings),
        None => search::pools_and_guests(&engine, &filter, &mut warnings).await?,
    };
    if args.all {
        found.extend(search::the_rest(&engine, args.per_guest, &mut warnings).await);
    }
    let found = state::without_known(&engine, found, &skipped).await;

    let taken = skipped.iter().chain(&of_telmate).flat_map(State::addresses);
    let addresses = names::addresses(&found, taken.collect());
    let blocks = match args.resources || of_telmate.is_some() {
        true => describe::blocks(&engine, &found, &addresses, &mut warnings).await,
        false => Vec::from_iter((found.iter().zip(&addresses)).map(|(it, to)| it.origin.block(to))),
    };
    report(&warnings);
    if blocks.is_empty() {
        eprintln!("Nothing was found.");
    }
    write!(std::io::stdout(), "{}", blocks.join("\n"))?;
    Ok(())
}

/// Many lists meet the same obstacle, which is told once.
fn report(warnings: &Diagnostics) {
    let mut told = std::collections::HashSet::new();
    for warning in warnings.iter().filter(|it| told.insert(&it.summary)) {
        let mut letters = warning.summary.chars();
        let first = letters.next().unwrap_or_default().to_lowercase();
        eprintln!(
            "warning: {first}{}. {}\n",
            letters.as_str(),
            without_switch(&warning.detail)
        );
    }
}
