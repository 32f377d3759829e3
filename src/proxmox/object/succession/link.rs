//! The parents, and the links that last only as long as their parents do.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::run::notes;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Parent {
    Guest(u32),
    /// By its guest's id.
    HaEntry(u32),
    User(String),
    Group(String),
    Role(String),
    Token(String),
    Pool(String),
    Storage(String),
    Fabric(String),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Link {
    Grant {
        path: String,
        holder: Parent,
        role: String,
    },
    InGroup {
        group: String,
        user: String,
    },
    InPool {
        pool: String,
        member: Parent,
    },
    InFabric {
        fabric: String,
        node: String,
    },
    Token(String),
    SecondFactor(String),
    HaEntry(u32),
    InRule {
        rule: String,
        vmid: u32,
    },
    /// A job's list of guests, or of exceptions, has the id.
    InBackup {
        job: String,
        vmid: u32,
    },
    Replication {
        vmid: u32,
        number: String,
    },
    /// `part` is its path below the guest's `firewall`.
    Firewall {
        vmid: u32,
        part: String,
    },
    /// The jobs and the HA entry that a caller without Sys.Audit cannot list.
    Unseen(u32),
}

#[derive(Serialize)]
enum Note<'a> {
    MadeAnew(&'a Parent),
    /// A resource of this run will write the link.
    Tended(&'a Link),
    /// A resource of this run is to remove the link.
    Leaving(&'a Link),
    /// It has removed it, on purpose.
    Disowned(&'a Link),
    /// A resource has it in its state.
    Managed(&'a Link),
}

/// The note that a grant has been copied to its guest's new id.
#[derive(Serialize, Deserialize)]
struct Followed {
    grant: String,
    to_path: String,
}

/// The number in a name such as `vm:100`.
pub fn vmid_in(sid: &str) -> Option<u32> {
    sid.rsplit(':').next()?.trim().parse().ok()
}

fn user_of(token: &str) -> Parent {
    Parent::User(token.split('!').next().unwrap_or_default().into())
}

impl Parent {
    /// `kind` is `user`, `group` or `token`.
    pub fn holder(kind: &str, id: &str) -> Self {
        match kind {
            "group" => Self::Group(id.into()),
            "token" => Self::Token(id.into()),
            _ => Self::User(id.into()),
        }
    }

    /// Its kind and its name, as Proxmox's parameters have them.
    pub(super) fn parts(&self) -> (&'static str, String) {
        match self {
            Self::Guest(vmid) => ("guest", vmid.to_string()),
            Self::HaEntry(vmid) => ("the HA entry of guest", vmid.to_string()),
            Self::User(id) => ("user", id.clone()),
            Self::Group(id) => ("group", id.clone()),
            Self::Role(id) => ("role", id.clone()),
            Self::Token(id) => ("token", id.clone()),
            Self::Pool(id) => ("pool", id.clone()),
            Self::Storage(id) => ("storage", id.clone()),
            Self::Fabric(id) => ("fabric", id.clone()),
        }
    }

    fn at(path: &str) -> Option<Self> {
        match path.strip_prefix('/')?.split_once('/')? {
            ("vms", vmid) => vmid.parse().ok().map(Self::Guest),
            ("pool", id) => Some(Self::Pool(id.into())),
            ("storage", id) => Some(Self::Storage(id.into())),
            _ => None,
        }
    }

    /// Call from the plan of its create.
    pub fn note_made_anew(&self) {
        notes::leave(&Note::MadeAnew(self));
    }

    pub fn is_made_anew(&self) -> bool {
        notes::has(&Note::MadeAnew(self))
    }
}

impl fmt::Display for Parent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, name) = self.parts();
        write!(f, "{kind} {name}")
    }
}

impl Link {
    pub fn parents(&self) -> Vec<Parent> {
        match self {
            Self::Grant { path, holder, role } => {
                let mut parents = vec![holder.clone(), Parent::Role(role.clone())];
                if let Parent::Token(id) = holder {
                    parents.push(user_of(id));
                }
                parents.extend(Parent::at(path));
                parents
            }
            Self::InGroup { group, user } => {
                vec![Parent::Group(group.clone()), Parent::User(user.clone())]
            }
            Self::InPool { pool, member } => vec![Parent::Pool(pool.clone()), member.clone()],
            Self::InFabric { fabric, .. } => vec![Parent::Fabric(fabric.clone())],
            Self::Token(id) | Self::SecondFactor(id) => vec![user_of(id)],
            Self::InRule { vmid, .. } => {
                vec![Parent::Guest(*vmid), Parent::HaEntry(*vmid)]
            }
            Self::HaEntry(vmid)
            | Self::InBackup { vmid, .. }
            | Self::Replication { vmid, .. }
            | Self::Firewall { vmid, .. }
            | Self::Unseen(vmid) => vec![Parent::Guest(*vmid)],
        }
    }

    /// Whether this run makes one of its parents, and so has deleted it or will.
    pub fn is_orphaned(&self) -> bool {
        self.parents().iter().any(Parent::is_made_anew)
    }

    pub(super) fn tend(&self) {
        notes::leave(&Note::Tended(self));
    }

    pub(super) fn is_tended(&self) -> bool {
        notes::has(&Note::Tended(self))
    }

    /// Only a grant on a guest could be carried elsewhere.
    pub(super) fn note_managed(&self) {
        if matches!(self, Self::Grant { path, .. } if path.starts_with("/vms/")) {
            notes::leave(&Note::Managed(self));
        }
    }

    pub(super) fn is_managed(&self) -> bool {
        notes::has(&Note::Managed(self))
    }

    pub(super) fn note_followed(&self, path: &str) {
        notes::leave(&Followed {
            grant: self.to_string(),
            to_path: path.into(),
        });
    }

    /// The copy of this grant on its guest's new id.
    pub(super) fn follower(&self) -> Option<Self> {
        let Self::Grant { holder, role, .. } = self.clone() else {
            return None;
        };
        let mut notes = notes::all::<Followed>().into_iter();
        let path = notes.find(|it| it.grant == self.to_string())?.to_path;
        Some(Self::Grant { path, holder, role })
    }

    pub(super) fn note_leaving(&self) {
        notes::leave(&Note::Leaving(self));
    }

    pub fn is_leaving(&self) -> bool {
        notes::has(&Note::Leaving(self)) || self.is_disowned()
    }

    /// Keeps a parent that is replaced at the same time from putting it back.
    pub(super) fn disown(&self) {
        notes::leave(&Note::Disowned(self));
    }

    pub(super) fn is_disowned(&self) -> bool {
        notes::has(&Note::Disowned(self))
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Grant { path, holder, role } => {
                write!(f, "the grant of {role} on {path} to {holder}")
            }
            Self::InGroup { group, user } => write!(f, "the place of {user} in group {group}"),
            Self::InPool { pool, member } => write!(f, "the place of {member} in pool {pool}"),
            Self::InFabric { fabric, node } => {
                write!(f, "the place of node {node} in fabric {fabric}")
            }
            Self::Token(id) => write!(f, "the API token {id}, with its grants"),
            Self::SecondFactor(user) => write!(f, "the second factors of {user}"),
            Self::HaEntry(vmid) => write!(f, "the HA entry of guest {vmid}"),
            Self::InRule { rule, vmid } => write!(f, "the place of guest {vmid} in HA rule {rule}"),
            Self::InBackup { job, vmid } => {
                write!(f, "the mention of guest {vmid} in backup job {job}")
            }
            Self::Replication { vmid, number } => write!(f, "replication job {vmid}-{number}"),
            Self::Firewall { vmid, part } => write!(f, "the firewall {part} of guest {vmid}"),
            Self::Unseen(vmid) => {
                write!(f, "any backup job or HA entry that guest {vmid} was in")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_goes_with_its_holder_its_role_and_what_it_is_on() {
        for (path, kind, id, expected) in [
            ("/vms/100", "user", "a@pve", "user a@pve, role R, guest 100"),
            ("/vms", "group", "ops", "group ops, role R"),
            ("/pool/a/b", "group", "ops", "group ops, role R, pool a/b"),
            ("/", "token", "a@pve!t", "token a@pve!t, role R, user a@pve"),
        ] {
            let grant = Link::Grant {
                path: path.into(),
                holder: Parent::holder(kind, id),
                role: "R".into(),
            };
            let parents = Vec::from_iter(grant.parents().iter().map(Parent::to_string));
            assert_eq!(parents.join(", "), expected);
        }
    }
}
