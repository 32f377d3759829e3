//! `max_disrupted_guests`: how many running guests are restarted or migrated at once.

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result};
use pve::api::{self, Options, Request};
use pve::guest::{Found, Kind};
use tfplugin::Diagnostic;
use tokio::sync::Semaphore;

use crate::proxmox::Proxmox;

pub const AGENT_PATIENCE: Duration = Duration::from_secs(900);
pub const TO_ASK_THE_AGENT: &[&str] = &[
    "VM.GuestAgent.Audit",
    "VM.GuestAgent.Unrestricted",
    "VM.Monitor",
];

#[derive(Default)]
struct Queue {
    places: OnceLock<Semaphore>,
    /// The first guest whose change failed.
    casualty: OnceLock<String>,
}

pub fn has_agent(options: &Options) -> bool {
    matches!(
        options.properties("agent").head("enabled"),
        Some("1" | "on" | "yes" | "true")
    )
}

impl Proxmox {
    /// Does `work`, which takes the guest `name` down, once it is that guest's turn. No limit
    /// on time has begun to run by then.
    pub async fn in_turn<T>(&self, name: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
        let Some(most) = self.max_disrupted_guests else {
            return work.await;
        };
        let queue = self.shared::<Queue>();
        tracing::info!("{name}: waiting for its turn under max_disrupted_guests");
        let waiting = queue.places.get_or_init(|| Semaphore::new(most)).acquire();
        let place = self.api.stop_signal().run_until_cancelled(waiting).await;
        let _place = place.ok_or(api::Error::Interrupted)??;
        if let Some(casualty) = queue.casualty.get() {
            let detail = format!(
                "The change to {casualty} failed, so under `max_disrupted_guests` no further guest is taken down. \
                 Mend that one, and apply again."
            );
            return Err(Diagnostic::error(format!("{name} was left as it is"), detail).into());
        }
        let outcome = work.await;
        if outcome.is_err() {
            queue.casualty.get_or_init(|| name.to_owned());
        }
        outcome
    }

    /// Ends a turn: a VM that has an agent is up only once that answers.
    pub async fn await_recovery(&self, found: &Found, patience: Duration) -> Result<()> {
        let guest = &found.guest;
        if self.max_disrupted_guests.is_none()
            || guest.kind != Kind::Qemu
            || !has_agent(&found.options)
        {
            return Ok(());
        }
        let request = Request::get(guest.path(&["agent", "network-get-interfaces"])).once();
        let is_over =
            |seen: &api::Result<_>| seen.as_ref().err().is_none_or(api::Error::is_forbidden);
        let asking = self
            .api
            .wait_until(patience, |_| self.api.send(request.clone()), is_over);
        let answer = asking.await.unless_interrupted()?;
        answer.map(drop).with_context(|| {
            let patience = humantime::format_duration(patience);
            format!(
                "{guest} has been changed and runs, but its agent did not answer within {patience}"
            )
        })
    }
}
