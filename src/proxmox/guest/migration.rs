//! Taking a guest to its node, along its route.

use anyhow::{Context, Result};
use pve::api::Options;
use pve::cluster::lists_storage;
use pve::guest::Migration;
use pve::ids::{VolumeId, split_list};
use tfplugin::{Diagnostic, Value};

use super::job::Job;
use super::route::{Detour, Journey, subject};
use super::work::{Step, StepId, Work};
use super::{Driver, Wait};
use crate::proxmox::storage::Volume;

/// An option's key, and its value or `None` for absent.
type Setting = (String, Option<String>);

impl<D: Driver> Job<'_, D> {
    /// Whether the plan moves the guest to a node that it is not on yet.
    pub(super) fn must_migrate(&self) -> bool {
        let node = &self.wanted["node_name"];
        *node != self.prior["node_name"] && node.text() != self.found.guest.node
    }

    /// Finds the route of an update, and refuses a move that would fail, before anything is written.
    pub(super) async fn find_route(
        &mut self,
        config: &Value,
        stays_up: bool,
        under_ha: bool,
        work: &mut Work,
    ) -> Result<()> {
        let journey = Journey {
            guest: &self.found.guest,
            options: &self.found.options,
            config,
            target: self.wanted["node_name"].text(),
            stays_up,
            under_ha,
        };
        self.route = journey.survey::<D>(self.pve, work).await;
        if let Some(refusal) = work.refusals.pop().or(self.route.doubts.pop()) {
            return Err(refusal.into());
        }
        if under_ha {
            self.check_ha_needs_no_mapping().await?;
        }
        self.check_files_are_there().await
    }

    async fn check_ha_needs_no_mapping(&self) -> Result<()> {
        let pairs = self.storage_mapping().await?;
        let Some((from, _)) = pairs.first() else {
            return Ok(());
        };
        let (guest, target) = (&self.found.guest, self.wanted["node_name"].text());
        let detail = format!(
            "{target} has no storage {from}, and HA keeps every volume on its storage. Nothing was changed. \
             Move the volumes to a storage that both nodes have first, or set the HA entry's state to `ignored` for the move."
        );
        let summary = format!("HA cannot move {guest} to {target}");
        Err(Diagnostic::error(summary, detail).at("node_name").into())
    }

    async fn check_files_are_there(&self) -> Result<()> {
        let (guest, target) = (&self.found.guest, self.wanted["node_name"].text());
        let values = self.route.detours.iter().filter_map(|it| it.after.as_ref());
        for id in values.map(|value| subject(value)) {
            if let Ok(file) = Volume::parse(&format!("{target}/{id}"))
                && file.is_file()
                && matches!(file.known_size(self.pve).await, Ok(None))
                && file.why_hidden(self.pve).await?.is_none()
            {
                let detail = format!(
                    "{target} does not list {id}. Nothing was changed. Upload it there, or name another file."
                );
                let summary = format!("{} needs a file on {target}", guest.title());
                return Err(Diagnostic::error(summary, detail).at("node_name").into());
            }
        }
        Ok(())
    }

    /// A mapping takes every volume on its storage along, and not every kind of storage migrates to
    /// every other. So it is used only where the new node lacks the storage.
    async fn storage_mapping(&self) -> Result<Vec<(String, String)>> {
        let target = self.wanted["node_name"].text();
        let there = self.pve.cluster.storages(target).await?;
        let pairs = D::storage_moves(self)?.into_iter();
        Ok(Vec::from_iter(
            pairs.filter(|(from, _)| !lists_storage(&there, from)),
        ))
    }

    /// Moves the guest to its wanted node. Local volumes go to `storage` if that is given.
    pub(super) async fn migrate(&mut self, is_running: bool, storage: Option<&str>) -> Result<()> {
        let pairs = self.storage_mapping().await?.into_iter();
        let pairs = Vec::from_iter(pairs.map(|(from, to)| format!("{from}:{to}")));
        let storages = storage.map_or_else(|| pairs.join(","), str::to_owned);
        let detours = std::mem::take(&mut self.route.detours);
        if !detours.is_empty() {
            self.run_while(|step| *step == Step::Unprotect).await?;
        }
        let before = self.found.options.clone();
        let settings = |value: &dyn Fn(&Detour) -> Option<String>| -> Vec<Setting> {
            Vec::from_iter(detours.iter().map(|it| (it.key.clone(), value(it))))
        };
        let during = settings(&|it| it.during.clone());
        let after = settings(&|it| it.after.clone());
        let former = settings(&|it| before.get(&it.key).map(str::to_owned));

        let moved = async {
            self.set_options(during).await?;
            self.forget_returned().await?;
            self.send_away(is_running, storages).await
        };
        if let Err(error) = moved.await {
            return Err(self.turn_back(former, &before, error).await);
        }
        self.put_back(after, &before).await
    }

    /// A container keeps even another guest's volume as `unusedN`, which holds it just as much.
    /// Deleting that option destroys only a volume of its own.
    pub(super) async fn forget_returned(&mut self) -> Result<()> {
        let unused = self.found.options.iter().filter(|(key, value)| {
            key.starts_with("unused") && self.returned.contains(&subject(value))
        });
        let settings = Vec::from_iter(unused.map(|(key, _)| (key.to_owned(), None)));
        if settings.is_empty() || self.found.options.get("protection") != Some("1") {
            return self.set_options(settings).await;
        }
        // Only this apply can have protected it, since it has detached the volume.
        let protection = |value: Option<&str>| vec![("protection".into(), value.map(Into::into))];
        self.set_options(protection(None)).await?;
        let outcome = self.set_options(settings).await;
        outcome.and(self.set_options(protection(Some("1"))).await)
    }

    /// Asks HA to bring a running guest to its wanted node.
    pub(super) async fn relocate(&mut self) -> Result<()> {
        self.route.under_ha = true;
        self.send_away(true, String::new()).await?;
        self.start().await
    }

    async fn send_away(&mut self, is_running: bool, storages: String) -> Result<()> {
        let migration = Migration {
            target: self.wanted["node_name"].text(),
            is_running,
            storages,
            ha_managed: self.route.under_ha,
            timeout: self.limit(Wait::Migration),
        };
        let outcome = self.pve.cluster.migrate(&self.found.guest, migration).await;
        self.pve.note_write_to(&self.found.guest);
        self.found.guest = outcome?;
        self.reload().await
    }

    /// Gives a guest that has not left what was taken from it. Returns the error of its move.
    async fn turn_back(
        &mut self,
        former: Vec<Setting>,
        before: &Options,
        error: anyhow::Error,
    ) -> anyhow::Error {
        if former.is_empty() {
            return error;
        }
        let keys = Vec::from_iter(former.iter().map(|(key, _)| key.as_str())).join(", ");
        let undoing = async {
            self.reload().await?;
            anyhow::ensure!(self.must_migrate(), "it has left its node");
            anyhow::ensure!(self.found.lock.is_none(), "it is still locked");
            self.put_back(former, before).await
        };
        match undoing.await {
            Ok(()) => error,
            Err(cause) => error.context(format!(
                "{keys} may have been taken out for the move, and could not be put back ({cause:#})"
            )),
        }
    }

    /// Proxmox strikes a device that is taken out from the boot order, so that comes back too.
    async fn put_back(&mut self, mut settings: Vec<Setting>, before: &Options) -> Result<()> {
        let boot = before.properties("boot");
        let order = Vec::from_iter(split_list(boot.get("order").unwrap_or_default()));
        let is_there = |device: &str| self.found.options.get(device).is_some();
        let returns = |device: &str| {
            !is_there(device)
                && (settings.iter()).any(|(key, value)| key == device && value.is_some())
        };
        if order.iter().any(|device| returns(device)) {
            let kept = order
                .iter()
                .filter(|device| is_there(device) || returns(device));
            let order = format!("order={}", Vec::from_iter(kept.copied()).join(";"));
            settings.push(("boot".into(), Some(order)));
        }
        self.set_options(settings).await
    }

    /// Writes these options alone, apart from the decided steps.
    async fn set_options(&mut self, settings: Vec<Setting>) -> Result<()> {
        let start = self.found.options.clone();
        let next = |job: &Self| {
            let mut target = job.found.options.clone();
            // Proxmox may store a value in another form, so any change to it shows that it was taken.
            for (key, value) in &settings {
                if job.found.options.get(key) == start.get(key) {
                    target.set(key, value.as_deref().unwrap_or_default());
                }
            }
            let (set, delete) = job.found.options.changes_to(&target);
            let is_due = target != job.found.options && !job.done.contains(&StepId::Configure);
            Ok(is_due.then_some(Step::Configure { set, delete }))
        };
        self.run_apart(next).await
    }

    /// Moves a clone that Proxmox could make only on its source's node, or only on its storage.
    pub async fn bring_to_its_node(&mut self) -> Result<()> {
        if !self.must_migrate() {
            return Ok(());
        }
        let storage = self.wanted.at("clone.0.datastore_id").clone();
        self.migrate(false, storage.filled()).await?;
        match storage.filled() {
            Some(storage) => self.gather_on(storage).await,
            None => Ok(()),
        }
    }

    /// A migration leaves the volumes on shared storage where they are.
    async fn gather_on(&mut self, storage: &str) -> Result<()> {
        let next = |job: &Self| {
            let options = &job.found.options;
            let owned = D::owned_volumes(options, job.found.guest.vmid);
            let mut moves = options.iter().filter_map(|(slot, value)| {
                let volume = subject(value);
                let from = VolumeId::parse(&volume).storage?;
                (from != storage && owned.contains(&volume)).then(|| Step::Move {
                    slot: slot.to_owned(),
                    from: from.to_owned(),
                    to: storage.to_owned(),
                    format: None,
                })
            });
            Ok(moves.find(|step| !job.done.contains(&step.id())))
        };
        let outcome = self.run_apart(next).await;
        outcome.with_context(|| format!("bringing the clone to {storage}"))
    }
}
