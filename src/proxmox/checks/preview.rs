//! A `plan` under a login that may only read, as in a pull request.
//!
//! Another login will apply it, so what this one lacks says nothing. An `apply` is no preview: it
//! is refused as ever, before its first write.

use anyhow::Result;
use pve::api;
use tfplugin::{Diagnostic, Diagnostics, Refresh, Value};

use super::{Demand, Finding, Need};
use crate::proxmox::Proxmox;
use crate::run;

impl Demand {
    /// What this asks of the login, if anything.
    pub(super) fn of_login(&self) -> Option<String> {
        match &self.need {
            Need::Privilege { paths, any_of } => Some(format!(
                "{} on {}, {}",
                any_of.first()?,
                paths.first()?,
                self.purpose
            )),
            Need::Root(what) => Some(format!("to be root@pam with a password, to {what}")),
            _ => None,
        }
    }
}

impl Proxmox {
    /// Costs a request, so ask only when something is about to be refused.
    pub async fn is_preview(&self) -> bool {
        run::is_plan() && !self.api.is_root() && self.cluster.may_only_read().await.unwrap_or(false)
    }

    /// All such warnings have one title, so that Terraform shows one for the whole plan.
    pub(super) fn left_to_the_apply(&self, needs: &str) -> Diagnostic {
        let detail = format!(
            "{} may only read, so it cannot apply this plan. The login that does is checked then. {needs}",
            self.api.credentials().principal()
        );
        Diagnostic::warning("This login can plan, but not apply", detail)
    }

    /// Reports a finding that another login may not meet.
    pub async fn report_on_login(&self, at: &str, finding: Finding, diagnostics: &mut Diagnostics) {
        let diagnostic = match finding.certain && self.is_preview().await {
            true => self.left_to_the_apply(&format!("{}: {}", finding.summary, finding.detail)),
            false => finding.into_diagnostic(),
        };
        diagnostics.push(diagnostic.at(at));
    }

    /// Proxmox shows some objects only to those who may change them. A preview goes by the state.
    pub async fn read_or_keep(
        &self,
        what: &str,
        read: Result<Option<Value>>,
        refresh: &mut Refresh,
    ) -> Result<Option<Value>> {
        let refusal = read.as_ref().err().and_then(|it| it.downcast_ref());
        match refusal.filter(|error: &&api::Error| error.is_forbidden() && !refresh.imported) {
            Some(error) if self.is_preview().await => {
                let detail = format!(
                    "{error}\n\nThis login may only read, and Proxmox asks for more. The plan goes by the stored state."
                );
                let summary = format!("{what} was not refreshed");
                refresh.diagnostics.warn("", summary, detail);
                Ok(Some(refresh.prior.clone()))
            }
            _ => read,
        }
    }
}
