//! Checks over SSH. Call them only for a change that will use it: each may open a connection.

use pve::ssh::Error;
use tfplugin::{Diagnostics, Plan};

use super::Finding;
use crate::proxmox::Proxmox;

/// A guest's id for the arguments of a probe. Any will do for one that is chosen at apply.
pub fn likely_vmid(plan: &Plan) -> u32 {
    let planned = plan.planned["vm_id"].as_int();
    planned.and_then(|id| u32::try_from(id).ok()).unwrap_or(100)
}

impl Proxmox {
    /// Checks that SSH logs in to `node` and may run `argv` as root.
    pub async fn check_ssh_command(
        &self,
        at: &str,
        node: &str,
        argv: &[&str],
        diagnostics: &mut Diagnostics,
    ) {
        self.check_ssh(at, self.ssh.may_run(node, argv), diagnostics)
            .await;
    }

    /// Awaits `probe` only if checks are on and have found nothing yet: a mistyped node name must
    /// not be looked up as a host.
    pub async fn check_ssh<T>(
        &self,
        at: &str,
        probe: impl Future<Output = Result<T, Error>>,
        diagnostics: &mut Diagnostics,
    ) {
        if !self.checks_enabled() || diagnostics.has_errors() {
            return;
        }
        match self.api.stop_signal().run_until_cancelled(probe).await {
            None | Some(Ok(_) | Err(Error::Pending)) => {}
            Some(Err(error)) => self.report_on_login(at, error.into(), diagnostics).await,
        }
    }
}

impl From<Error> for Finding {
    fn from(error: Error) -> Self {
        let summary = match error {
            Error::Pending | Error::NotConfigured { .. } => "This change needs SSH",
            Error::Login { .. } => "SSH cannot log in",
            Error::Unproved { .. } => "SSH may lead to another machine",
            Error::NotWritable { .. } => "The SSH user may not write there",
            Error::Sudo { .. } => "The SSH user lacks sudo",
            Error::Command { .. }
            | Error::Unfinished { .. }
            | Error::Input(_)
            | Error::Upload { .. }
            | Error::Connection { .. } => "SSH failed",
        };
        Finding {
            certain: !error.is_transient(),
            summary: summary.into(),
            detail: error.to_string(),
        }
    }
}
