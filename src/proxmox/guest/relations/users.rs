//! Refuses to take a volume from under another guest, unless this run has that guest let go first.

use std::time::{Duration, Instant};

use anyhow::Result;
use pve::guest::{Found, Guest, Kind, Reference};
use tfplugin::{Diagnostic, notify};

use super::survey::Users;
use crate::proxmox::Proxmox;
use crate::proxmox::guest::roll::{Fate, Turn};
use crate::run;

/// For Terraform to begin on a user that it does not know to depend on the owner.
const GRACE: Duration = Duration::from_secs(3);
/// For a user that this run is changing, which may have to shut down first.
const PATIENCE: Duration = Duration::from_secs(600);

/// A guest that borrows a volume, or that is a linked clone of it.
#[derive(Clone)]
pub struct User {
    pub guest: Guest,
    pub reference: Reference,
    pub volume: String,
}

/// What is to be done to the owner of the volume.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Destroy,
    Erase,
    Move,
    Migrate,
    Convert,
}

impl User {
    pub fn is_linked_clone(&self) -> bool {
        self.reference.volume != self.volume
    }

    /// Whether this run has been seen to destroy it, or to detach the volume.
    pub fn lets_go(&self) -> bool {
        let vmid = self.guest.vmid;
        Fate::Goes(vmid).is_noted()
            || (self.reference.snapshot.is_none() && Fate::Releases(vmid, &self.volume).is_noted())
    }

    /// The error for doing that to `owner` while this guest uses the volume.
    pub fn objection(&self, owner: &Guest, purpose: Purpose) -> Diagnostic {
        let Self { guest, volume, .. } = self;
        let (title, slot) = (guest.title(), &self.reference.slot);
        let deed = match purpose {
            Purpose::Destroy => format!("Destroying {owner} would delete"),
            Purpose::Erase => "`delete_on_removal` would delete".into(),
            Purpose::Move => "A move has to delete".into(),
            Purpose::Migrate => format!("Migrating {owner} would take away"),
            Purpose::Convert => format!("Making {owner} a template would rename"),
        };
        let (tool, move_command) = match guest.kind {
            Kind::Qemu => ("qm", "disk move"),
            Kind::Lxc => ("pct", "move-volume"),
        };
        if let Some(snapshot) = &self.reference.snapshot {
            let detail = format!(
                "{deed} {volume}, which the snapshot {snapshot} of {guest} needs. If that is no longer wanted, \
                 run as root on {}:\n\n  {tool} delsnapshot {} {snapshot}",
                guest.node, guest.vmid
            );
            return Diagnostic::error(
                format!("A snapshot of {guest} uses a volume of {owner}"),
                detail,
            );
        }
        if self.is_linked_clone() {
            let detail = format!(
                "{deed} {volume}, and {slot} of {guest} is a linked clone of it. Destroy that guest first, \
                 or give it a copy of its own. As root on {}:\n\n  {tool} {move_command} {} {slot} <storage> --delete 1",
                guest.node, guest.vmid
            );
            return Diagnostic::error(format!("{title} is a linked clone of {owner}"), detail);
        }
        let detail = format!(
            "{deed} {volume}, which is {slot} of {guest}. Detach it there first, in an apply of its own. \
             If both are to go, name the owner in the other's `depends_on`. \
             If Terraform does not manage it, run as root on {}:\n\n  {tool} set {} --delete {slot}",
            guest.node, guest.vmid
        );
        Diagnostic::error(format!("{title} uses a volume of {owner}"), detail)
    }
}

impl Proxmox {
    /// A destroy of everything may come to the owner first. Proxmox frees no volume that is open, or has clones.
    async fn without_the_condemned(&self, users: Vec<User>) -> Result<Vec<User>> {
        let mut lasting = Vec::new();
        for user in users {
            let goes = run::is_destroy() && Fate::Goes(user.guest.vmid).is_noted();
            if !goes || user.is_linked_clone() || self.cluster.still_runs(&user.guest).await? {
                lasting.push(user);
            }
        }
        Ok(lasting)
    }

    /// At apply: the users of `volumes` that remain once this run has had its chance to remove them.
    pub async fn lasting_users(&self, owner: &Found, volumes: &[String]) -> Result<Vec<User>> {
        let references = Reference::all_in(&owner.options).into_iter();
        // Two guests that borrow from each other would each wait for the other.
        let lenders = Vec::from_iter(references.filter_map(|it| it.lender(owner.guest.vmid)));
        let look = || self.users_of(&owner.guest, volumes);
        self.without_the_condemned(self.outwait(look, &lenders).await?)
            .await
    }

    /// The users that `look` still finds after that wait. It is never long for one of `unawaited`.
    pub(super) async fn outwait<L: Future<Output = Result<Users>>>(
        &self,
        look: impl Fn() -> L,
        unawaited: &[u32],
    ) -> Result<Vec<User>> {
        let started = Instant::now();
        let is_busy = |user: &User| {
            Turn::is_under_way(user.guest.vmid) && !unawaited.contains(&user.guest.vmid)
        };
        let mut is_last_look = false;
        loop {
            let users = look().await?;
            if users.known.is_empty() || is_last_look {
                users.doubt.into_iter().for_each(notify);
                return Ok(users.known);
            }
            let waited = started.elapsed();
            is_last_look =
                waited > PATIENCE || (waited > GRACE && !users.known.iter().any(is_busy));
            self.api.pause_since(started).await?;
            for user in &users.known {
                self.survey_anew(user.guest.vmid, Some(&user.guest));
            }
        }
    }
}
