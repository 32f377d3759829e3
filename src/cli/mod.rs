//! The subcommands for people.

/// `println!` that goes on with the work when the reader has gone, as `head` does.
macro_rules! say {
    ($($line:tt)*) => {{
        use std::io::Write;
        let _ = writeln!(std::io::stdout(), $($line)*);
    }};
}

mod connection;
mod discover;
mod docs;
mod doctor;
mod enc;
mod fleet;
mod install;
mod inventory;
mod lock_file;
mod switch;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A Terraform and OpenTofu provider for Proxmox VE, Consul and Puppet's CA.
///
/// Terraform starts this program itself. The commands below are for you.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Install the proxmox, consul and puppetca providers where Terraform and OpenTofu find them
    Install(install::Install),
    /// Put this provider in the place of bpg/proxmox, hashicorp/consul and camptocamp/puppetca in the current project, or go back
    Switch(switch::Switch),
    /// Check the connection, privileges, storages and SSH of a whole cluster, changing nothing on it
    Doctor(doctor::Args),
    /// Print import blocks, and resources, for what a cluster has
    Discover(discover::Args),
    /// Print the hosts kept in Consul, as an Ansible dynamic inventory
    Inventory(inventory::Args),
    /// Print a host kept in Consul, as a Puppet external node classifier
    Enc(enc::Args),
    /// Write the reference pages, at the root of the repository
    #[command(hide = true)]
    Docs(docs::Docs),
}

pub async fn run() -> anyhow::Result<ExitCode> {
    let Some(command) = Arguments::parse().command else {
        <Arguments as clap::CommandFactory>::command().print_long_help()?;
        return Ok(ExitCode::SUCCESS);
    };
    match command {
        Command::Install(install) => install.run()?,
        Command::Switch(switch) => switch.run()?,
        Command::Doctor(args) => return doctor::run(args).await,
        Command::Discover(args) => discover::run(args).await?,
        Command::Inventory(args) => inventory::run(args).await?,
        Command::Enc(args) => enc::run(args).await?,
        Command::Docs(docs) => docs.run()?,
    }
    Ok(ExitCode::SUCCESS)
}
