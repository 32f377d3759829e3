//! `doctor`: the checks of a plan, made for a whole cluster.

mod access;
mod nodes;
mod report;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use pve::api::{self, Error, Fields, Trust};
use tfplugin::{Diagnostic, Value};
use tokio_util::sync::CancellationToken;

use super::connection::{Connection, without_switch};
use crate::proxmox::Proxmox;
use report::Report;

/// The first release that lists a pool by `?poolid=`.
const OLDEST_RELEASE: (u32, u32) = (8, 1);

#[derive(clap::Args)]
pub struct Args {
    /// Print the checklist as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    ssh: Ssh,
}

#[derive(clap::Args)]
#[command(next_help_heading = "SSH (each falls back to its PROXMOX_VE_SSH_* variable)")]
struct Ssh {
    /// Try SSH with no other setting: by ~/.ssh/config, or the API's user and password
    #[arg(long = "ssh")]
    unconfigured: bool,
    /// The SSH user
    #[arg(long, value_name = "USER")]
    ssh_username: Option<String>,
    /// A private key in OpenSSH, PEM or PuTTY form
    #[arg(long, value_name = "FILE", allow_hyphen_values = true)]
    ssh_private_key_file: Option<PathBuf>,
    /// Offer the SSH agent's keys
    #[arg(long)]
    ssh_agent: bool,
    /// A node's address, in place of the one that the cluster reports. Repeat it for several
    #[arg(long, value_name = "NODE=HOST[:PORT]", value_parser = node_block)]
    ssh_node: Vec<Value>,
}

fn node_block(text: &str) -> Result<Value> {
    let (name, address) = text.split_once('=').context("it has no `=`")?;
    let url = url::Url::parse(&format!("ssh://{}", address.trim()))
        .context("the address is not HOST, HOST:PORT or [IPV6]:PORT")?;
    let host = url.host_str().context("the address is empty")?;
    Ok(Value::object([
        ("name", name.into()),
        ("address", host.into()),
        ("port", url.port().map(u32::from).into()),
    ]))
}

impl Ssh {
    /// The value of the provider's `ssh` block.
    fn blocks(self) -> Result<Value> {
        let read = |path: PathBuf| {
            // The path is not repeated, nor refused by clap for its hyphens: it may be the key itself.
            std::fs::read_to_string(path)
                .context("--ssh-private-key-file takes the path of a readable file")
        };
        let block = Value::object([
            ("username", self.ssh_username.into()),
            (
                "private_key",
                self.ssh_private_key_file.map(read).transpose()?.into(),
            ),
            ("agent", self.ssh_agent.then_some(true).into()),
            ("node", self.ssh_node.into()),
        ]);
        let written = self.unconfigured || block.entries().any(|(_, value)| !value.is_empty());
        Ok(Value::list(written.then_some(block)))
    }
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let connect = || -> Result<Proxmox> {
        let arguments = args.connection.arguments().with("ssh", args.ssh.blocks()?);
        Ok(Proxmox::new(&arguments, CancellationToken::new())?)
    };
    let mut report = Report::default();
    match connect() {
        Ok(pve) => examine(&pve, &mut report).await,
        Err(error) => match error.downcast_ref::<Diagnostic>() {
            Some(problem) => report.fail("settings", &problem.summary, &problem.detail),
            None => report.fail("settings", "Invalid settings", format!("{error:#}")),
        },
    }
    let text = if args.json {
        report.to_json()
    } else {
        report.to_string()
    };
    writeln!(std::io::stdout(), "{text}")?;
    Ok(if report.failures() == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

async fn examine(pve: &Proxmox, report: &mut Report) {
    if !log_in(pve, report).await {
        return;
    }
    let outcome = version(pve, report).await;
    report.unless_made("version", outcome);
    let outcome = access::examine(pve, report).await;
    report.unless_made("privileges", outcome);
    let outcome = nodes::examine(pve, report).await;
    report.unless_made("node", outcome);
}

/// One request shows how far a connection gets: the endpoint, its certificate, the credentials.
async fn log_in(pve: &Proxmox, report: &mut Report) -> bool {
    let outcome = pve.cluster.version().await;
    let failing = match &outcome {
        Ok(_) => None,
        Err(Error::Untrusted { .. }) => Some("certificate"),
        Err(error) if error.is_unauthenticated() => Some("login"),
        Err(_) => Some("endpoint"),
    };
    let endpoints: Vec<_> = pve
        .api
        .endpoints()
        .iter()
        .map(|url| url.origin().ascii_serialization())
        .collect();
    for check in ["endpoint", "certificate", "login"] {
        if failing == Some(check)
            && let Err(problem) = pve.try_login().await
        {
            report.fail(check, problem.summary, without_switch(&problem.detail));
            return false;
        }
        match (check, pve.api.trust()) {
            ("endpoint", _) => report.pass(check, format!("{} answers", endpoints.join(" or "))),
            ("login", _) => report.pass(check, format!("Logged in as {}", pve.api.credentials().principal())),
            (_, Trust::System) => report.pass(check, "Trusted by this system"),
            (_, Trust::Authorities(_)) => report.pass(check, "Signed by the given authority"),
            (_, Trust::Fingerprints(_)) => report.pass(check, "Has the pinned fingerprint"),
            (_, Trust::Anything) => report.note(
                check,
                "Not checked, because `insecure` is set",
                "Set `ca_certificate` to the cluster's /etc/pve/pve-root-ca.pem, or `tls_fingerprint` to what this shows on the node:\n\n  pvenode cert info",
            ),
        }
    }
    true
}

async fn version(pve: &Proxmox, report: &mut Report) -> api::Result<()> {
    let summary = format!(
        "Proxmox VE {}",
        pve.cluster.version().await?.text("version")
    );
    match pve.cluster.release().await? {
        release if release < OLDEST_RELEASE => {
            report.fail("version", summary, "The provider needs 8.1 or later.")
        }
        (10.., _) => report.note("version", summary, "The provider was written for 8 and 9."),
        _ => report.pass("version", summary),
    }
    Ok(())
}
