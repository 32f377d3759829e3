//! The provider block.

mod connection;
mod ssh;

use anyhow::Result;
use async_trait::async_trait;
use client_base::Opaque;
use pve::api::{Client, Credentials, Error};
use pve::cluster::Cluster;
use tfplugin::{
    Attr, Configure, Diagnostic, FromEnvironment, Query, Schema, Value, with_environment,
};
use tokio_util::sync::CancellationToken;

use super::Proxmox;
use super::checks::{self, PlannedAccess};
use crate::run::notes;

pub struct ProviderBlock;

fn schema() -> Schema {
    let mut attributes = connection::attributes();
    attributes.extend([
        Attr::bool("plan_checks", "Whether a plan checks the login, privileges, nodes, storages and SSH that its changes need. On unless set to false.")
            .env(&["PROXMOX_VE_PLAN_CHECKS"]),
        Attr::int("max_disrupted_guests", "How many running guests are restarted or migrated at once; no limit if omitted. After one fails, no further guest is taken down.").between(1, 1_000_000),
        Attr::bool("random_vm_ids", "Whether a guest without `vm_id` gets a random id, not the next free one."),
        Attr::int("random_vm_id_start", "The lowest random id.").default(10000).between(100, 999_999_999),
        Attr::int("random_vm_id_end", "The highest random id.").default(99999).between(100, 999_999_999),
        Attr::string("tmp_dir", "Where a file from a URL waits for its upload, if its server does not tell its length. Without it, such a file is fetched twice.")
            .env(&["PROXMOX_VE_TMPDIR", "PM_VE_TMPDIR"]),
        ssh::block(),
    ]);
    Schema::new(
        "Manages Proxmox VE: VMs, containers, files, pools, access, firewall, network and HA.",
        attributes,
    )
    .legacy()
}

#[async_trait]
impl Configure<Proxmox> for ProviderBlock {
    fn schema(&self) -> Schema {
        schema()
    }

    async fn configure(
        &self,
        query: &mut Query,
        stop: CancellationToken,
    ) -> Result<Option<Proxmox>> {
        // An SSH key that another resource generates must not keep the API from being read.
        if query
            .config
            .entries()
            .any(|(name, value)| name != "ssh" && !value.is_known())
        {
            return Ok(None);
        }
        let proxmox = Proxmox::new(&query.config, stop)?;
        if proxmox.plan_checks
            && let Err(problem) = proxmox.try_login().await
        {
            if PlannedAccess::so_far().makes_login(proxmox.api.credentials().principal()) {
                query.diagnostics.push(problem.softened());
            } else {
                return Err(problem.into());
            }
        }
        Ok(Some(proxmox))
    }
}

impl Proxmox {
    /// From the arguments of a provider block, and the environment for those that it leaves out.
    pub fn new(arguments: &Value, stop: CancellationToken) -> Result<Self, Diagnostic> {
        let schema = schema();
        let config = with_environment(&schema.attributes, arguments);
        let mut problems = tfplugin::Diagnostics::default();
        schema.validate(&config, &mut problems);
        if let Some(problem) = problems
            .into_iter()
            .find(|d| d.severity == tfplugin::Severity::Error)
        {
            return Err(problem);
        }
        let api = Client::new(connection::settings(&config)?, stop)
            .map_err(|error| Diagnostic::error("Cannot set up TLS", error.to_string()))?;
        let bound = |name: &str| {
            config[name]
                .as_int()
                .and_then(|id| u32::try_from(id).ok())
                .unwrap_or(0)
        };
        let ids = bound("random_vm_id_start")..=bound("random_vm_id_end");
        if ids.is_empty() {
            let detail = "`random_vm_id_end` is below `random_vm_id_start`.";
            return Err(
                Diagnostic::error("Invalid random_vm_id_end", detail).at("random_vm_id_end")
            );
        }
        let ssh = Opaque::new(ssh::client(&config["ssh"], &api)?);
        if config["ssh"][0]["root_ticket"].is_true() && !api.is_root() {
            api.use_root_ticket(ssh::root_ticket(ssh.clone()));
        }
        Ok(Self {
            cluster: Opaque::new(Cluster::new(api.clone())),
            ssh,
            api,
            tmp_dir: config["tmp_dir"].filled().map(Into::into),
            memory: Default::default(),
            plan_checks: config["plan_checks"].as_bool().unwrap_or(true),
            max_disrupted_guests: (config["max_disrupted_guests"].as_int())
                .and_then(|it| it.try_into().ok()),
            random_vm_ids: config["random_vm_ids"].is_true().then_some(ids),
        })
    }

    /// One request that proves the endpoint, its certificate and the credentials.
    pub async fn try_login(&self) -> Result<(), Diagnostic> {
        let error = match self.cluster.nodes().await {
            Ok(nodes) => {
                // Aliases may reach one cluster through different nodes.
                notes::confine_to(nodes.first().map_or("", |node| &node.fingerprint));
                return Ok(());
            }
            Err(error) => error,
        };
        let credentials = self.api.credentials();
        let (at, summary, advice) = match (&error, credentials) {
            (Error::Untrusted { .. }, _) => (
                "endpoint",
                "Untrusted certificate",
                "Set `ca_certificate` to the cluster's /etc/pve/pve-root-ca.pem, or `tls_fingerprint` to what \
                 `pvenode cert info` shows. `insecure = true` accepts any certificate."
                    .to_owned(),
            ),
            (error, Credentials::Token(_)) if error.is_unauthenticated() => (
                "api_token",
                "Proxmox refused the API token",
                format!("Check the secret of {}, and with `pveum user token list <user>` that it exists and has not expired.", credentials.principal()),
            ),
            (error, Credentials::Password { username, .. }) if error.is_unauthenticated() => {
                ("password", "Proxmox refused the login", format!("Check the password and the realm of {username}."))
            }
            (error, _) if error.is_unauthenticated() => ("auth_ticket", "Proxmox refused the ticket", "A ticket lasts two hours.".into()),
            _ => ("endpoint", "Cannot reach Proxmox", "Check the address and the port, which is usually 8006.".into()),
        };
        Err(Diagnostic::error(
            summary,
            format!("{error}\n\n{advice}\n\n{}", checks::SWITCH),
        )
        .at(at))
    }
}
