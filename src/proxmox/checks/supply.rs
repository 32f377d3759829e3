//! What other resources of this run, under any provider alias, will provide. A lack that one of them
//! makes good is a doubt, and no error.

use pve::api::Fields;
use pve::ids::split_list;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use tfplugin::Value;

use crate::proxmox::Proxmox;
use crate::run::notes;

#[derive(Clone, Copy, Serialize)]
pub enum Supply<'a> {
    /// `node` is empty while it is unknown.
    Bridge {
        node: &'a str,
        name: &'a str,
    },
    Pool(&'a str),
    Mapping(&'a str),
    AcmeAccount(&'a str),
    AcmePlugin(&'a str),
    /// By its volume id.
    File(&'a str),
    /// Made under this id, be it in place of another.
    Guest(u32),
}

pub fn is_supplied(supply: Supply) -> bool {
    notes::has(&supply)
}

/// A name, or `None` while it is unknown and so may turn out to be any.
type Name = Option<String>;

fn may_be(name: &Name, wanted: &str) -> bool {
    name.as_ref().is_none_or(|name| name == wanted)
}

/// A part of somebody's access that this run makes, changes, or brings to bear on someone new.
#[derive(Clone, Serialize, Deserialize)]
pub enum Access {
    /// A user or a token.
    Login(Name),
    Grant {
        /// `user`, `group` or `token`.
        kind: String,
        holder: Name,
        path: Name,
        propagate: bool,
        role: Name,
    },
    Member {
        user: Name,
        group: Name,
    },
    Role {
        id: String,
        privileges: Option<Vec<String>>,
    },
    /// The guest or storage at `path` comes under the grants on a pool.
    InPool {
        path: String,
        pool: Name,
    },
}

/// Notes that this run puts the guest or storage at `path` into `pool`.
pub fn joins_pool(path: String, pool: &Value) {
    if pool.is_unknown() || pool.filled().is_some() {
        let pool = pool.as_str().map(str::to_owned);
        notes::leave(&Access::InPool { path, pool });
    }
}

impl Access {
    /// From a row of the cluster's ACL.
    pub fn of_entry(entry: &Json) -> Self {
        Self::Grant {
            kind: entry.text("type"),
            holder: Some(entry.text("ugid")),
            path: Some(entry.text("path")),
            propagate: entry.int("propagate") != Some(0),
            role: Some(entry.text("roleid")),
        }
    }
}

/// The changes to access that have been planned so far.
pub struct PlannedAccess(Vec<Access>);

fn user_of(principal: &str) -> &str {
    principal.split('!').next().unwrap_or_default()
}

/// A pool's grants reach its members, and who those will be is not known here.
fn reaches(granted: &str, propagate: bool, path: &str) -> bool {
    let is_below = path.starts_with(&format!("{}/", granted.trim_end_matches('/')));
    let is_on_pools = granted == "/pool" || granted.starts_with("/pool/");
    let may_be_member = path.starts_with("/vms/") || path.starts_with("/storage/");
    granted == path || (propagate && is_below) || (is_on_pools && may_be_member)
}

impl PlannedAccess {
    pub fn so_far() -> Self {
        Self(notes::all())
    }

    pub fn has_grants(&self) -> bool {
        self.0.iter().any(|it| matches!(it, Access::Grant { .. }))
    }

    /// The pools that what is at `paths` will be in.
    pub(super) fn pools_of<'a>(&'a self, paths: &'a [String]) -> impl Iterator<Item = &'a Name> {
        self.0.iter().filter_map(|access| match access {
            Access::InPool { path, pool } if paths.contains(path) => Some(pool),
            _ => None,
        })
    }

    pub fn makes_login(&self, principal: &str) -> bool {
        self.0.iter().any(|access| {
            matches!(access, Access::Login(id) if may_be(id, principal) || may_be(id, user_of(principal)))
        })
    }

    /// `roles` is the cluster's list, as it is before this run.
    pub fn gives(&self, principal: &str, path: &str, privilege: &str, roles: &Json) -> bool {
        self.0.iter().any(|access| match access {
            Access::Grant {
                kind,
                holder,
                path: granted,
                propagate,
                role,
            } => {
                self.counts_for(principal, kind, holder)
                    && granted
                        .as_ref()
                        .is_none_or(|it| reaches(it, *propagate, path))
                    && role
                        .as_ref()
                        .is_none_or(|it| self.allows(it, privilege, roles))
            }
            _ => false,
        })
    }

    fn counts_for(&self, principal: &str, kind: &str, holder: &Name) -> bool {
        match kind {
            "token" => principal.contains('!') && may_be(holder, principal),
            "user" => may_be(holder, user_of(principal)),
            _ => holder.as_ref().is_none_or(|holder| {
                self.0.iter().any(|access| {
                    matches!(access, Access::Member { user, group } if may_be(user, user_of(principal)) && may_be(group, holder))
                })
            }),
        }
    }

    fn allows(&self, role: &str, privilege: &str, roles: &Json) -> bool {
        let mut planned = self
            .0
            .iter()
            .filter_map(|access| match access {
                Access::Role { id, privileges } if id == role => Some(privileges),
                _ => None,
            })
            .peekable();
        if planned.peek().is_some() {
            return planned.any(|list| {
                list.as_ref()
                    .is_none_or(|list| list.iter().any(|it| it == privilege))
            });
        }
        let listed = roles.rows().iter().find(|row| row.text("roleid") == role);
        listed.is_none_or(|row| split_list(&row.text("privs")).any(|it| it == privilege))
    }
}

impl Proxmox {
    pub fn supplies(&self, supply: Supply) {
        notes::leave(&supply);
    }

    pub fn supplies_access(&self, access: Access) {
        notes::leave(&access);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn name(text: &str) -> Name {
        (text != "?").then(|| text.to_owned())
    }

    /// From `kind holder path role`, where `?` is unknown and a `!` after the path stops it there.
    fn grant(words: &str) -> Access {
        let [kind, holder, path, role] = Vec::from_iter(words.split(' '))[..] else {
            panic!("{words}")
        };
        Access::Grant {
            kind: kind.into(),
            holder: name(holder),
            path: name(path.trim_end_matches('!')),
            propagate: !path.ends_with('!'),
            role: name(role),
        }
    }

    #[test]
    fn only_a_grant_of_that_privilege_there_to_that_caller_supplies_it() {
        let roles = json!([{"roleid": "Clone", "privs": "VM.Audit,VM.Clone"}, {"roleid": "Look", "privs": "VM.Audit"}]);
        let member = |user| Access::Member {
            user: name(user),
            group: name("ops"),
        };
        let look = |privilege: &str| Access::Role {
            id: "Look".into(),
            privileges: Some(vec![privilege.into()]),
        };
        for (index, (planned, expected)) in [
            (vec![Access::Login(name("a@pve")), member("a@pve")], false),
            (vec![grant("user a@pve / Clone")], true),
            (vec![grant("token a@pve!t /vms/100! Clone")], true),
            (vec![grant("user a@pve /pool/lab Clone")], true),
            (vec![grant("user ? ? ?")], true),
            (vec![grant("user a@pve / NotMadeYet")], true),
            (vec![grant("user b@pve / Clone")], false),
            (vec![grant("token a@pve!other / Clone")], false),
            (vec![grant("user a@pve /vms! Clone")], false),
            (vec![grant("user a@pve /vms/10 Clone")], false),
            (vec![grant("user a@pve / Look")], false),
            (vec![grant("user a@pve / Look"), look("VM.Clone")], true),
            (vec![grant("user a@pve / Look"), look("Sys.Audit")], false),
            (vec![grant("group ops / Clone"), member("a@pve")], true),
            (vec![grant("group ops / Clone"), member("b@pve")], false),
        ]
        .into_iter()
        .enumerate()
        {
            let gives = PlannedAccess(planned).gives("a@pve!t", "/vms/100", "VM.Clone", &roles);
            assert_eq!(gives, expected, "case {index}");
        }
    }
}
