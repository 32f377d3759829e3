//! The subcommands for people.

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A Terraform and OpenTofu provider for Proxmox VE and Consul.
///
/// Terraform starts this program itself. The commands below are for you.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {}

pub async fn run() -> anyhow::Result<ExitCode> {
    let Some(command) = Arguments::parse().command else {
        <Arguments as clap::CommandFactory>::command().print_long_help()?;
        return Ok(ExitCode::SUCCESS);
    };
    match command {}
}
