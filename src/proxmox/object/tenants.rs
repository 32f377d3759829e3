//! Proxmox deletes a storage, a realm or a vnet that is in use. Here the plan warns, and the apply refuses.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::BoxFuture;
use tfplugin::{Diagnostic, Plan, Value};

use super::Managed;
use crate::proxmox::Proxmox;

/// For Terraform to begin on a tenant that it does not know to depend on the object.
const GRACE: Duration = Duration::from_secs(3);
/// For a guest that this run is changing, which may have to shut down first.
const PATIENCE: Duration = Duration::from_secs(600);
const MOST_NAMED: usize = 20;

/// Something that uses an object.
pub struct Tenant {
    pub name: String,
    /// This run has been seen to destroy or to change it.
    pub may_leave: bool,
    /// It is doing so now.
    pub is_busy: bool,
}

impl Tenant {
    pub fn new(name: String) -> Self {
        Self {
            name,
            may_leave: false,
            is_busy: false,
        }
    }
}

pub type FindTenants = for<'a> fn(&'a Proxmox, &'a Value) -> BoxFuture<'a, Result<Vec<Tenant>>>;

impl Managed {
    fn in_use(&self, object: &Value, tenants: &[Tenant], consequence: &str) -> Diagnostic {
        let mut names = Vec::from_iter(tenants.iter().take(MOST_NAMED).map(|it| it.name.clone()));
        names.extend(
            (tenants.len() > MOST_NAMED).then(|| format!("{} more", tenants.len() - MOST_NAMED)),
        );
        let detail = format!("These use it:\n\n  {}\n\n{consequence}", names.join("\n  "));
        Diagnostic::error(format!("{} is in use", self.import_id_of(object)), detail)
    }

    /// For the plan of a destroy, or of a replacement.
    pub(super) async fn warn_of_tenants(&self, pve: &Proxmox, plan: &mut Plan) {
        let Some(find) = self.tenants else { return };
        let name = self.import_id_of(&plan.prior);
        let stops_it =
            plan.destroys() || self.holds_data || self.import_id_of(&plan.planned) != name;
        let consequence = match stops_it {
            true => "Unless this run removes each of them first, the apply stops here.",
            false => "They then refer to what is made in its place.",
        };
        let warning = match find(pve, &plan.prior).await {
            Ok(mut tenants) => {
                tenants.retain(|it| !it.may_leave);
                (!tenants.is_empty())
                    .then(|| self.in_use(&plan.prior, &tenants, consequence).softened())
            }
            Err(error) => {
                let summary = format!("What uses {name} could not be listed");
                Some(Diagnostic::warning(summary, format!("{error:#}")))
            }
        };
        plan.diagnostics.extend(warning);
    }

    /// For a destroy that makes nothing under the same name, or that takes data along.
    pub(super) async fn await_vacancy(&self, pve: &Proxmox, prior: &Value) -> Result<()> {
        let Some(find) = self.tenants else {
            return Ok(());
        };
        let started = Instant::now();
        loop {
            let waited = started.elapsed();
            let tenants = find(pve, prior).await?;
            if tenants.is_empty() {
                return Ok(());
            }
            if waited > PATIENCE || (waited > GRACE && !tenants.iter().any(|it| it.is_busy)) {
                let consequence = "It was not destroyed. Remove those first. To keep it, and only stop managing it:\n\n  terraform state rm <address>";
                return match self.fetch(pve, prior).await? {
                    Some(_) => Err(self.in_use(prior, &tenants, consequence).into()),
                    None => Ok(()),
                };
            }
            pve.api.pause_since(started).await?;
        }
    }
}
