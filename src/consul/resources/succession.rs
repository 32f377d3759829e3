//! What Consul deletes along with a parent comes back with the parent that replaces it.
//!
//! Links to a policy or a role go by its id, which a new one does not share, and a node takes its
//! services along. So the destroy lists them, and the create, which the same process serves, puts
//! them back.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use consul_api::Client;
use consul_api::acl::{Link, LinkList};
use consul_api::catalog::{Node, Registration};
use serde::Serialize;
use tfplugin::{Apply, Diagnostic, Plan, Value, notify};

use super::acl_grants::add_link;
use crate::run::notes;

/// In the private state of a create's plan. Terraform hands that to the destroy, if there is one.
const HEIR: &str = "heir";

#[derive(Serialize)]
pub enum Note<'a> {
    /// A node by its name, or a token by its accessor id.
    MadeAnew(&'a str),
    /// A resource of this run has taken the second from the first on purpose.
    Parted(&'a str, &'a str),
}

impl Note<'_> {
    /// Consul looks names up without regard to case.
    fn key(&self) -> String {
        let text = serde_json::to_string(self).unwrap_or_default();
        text.to_lowercase()
    }

    pub fn leave(&self) {
        notes::leave(&self.key());
    }

    pub fn is_left(&self) -> bool {
        notes::has(&self.key())
    }
}

pub enum Heirloom {
    /// The role or token `owner` had `link` in `list`.
    Link {
        list: LinkList,
        owner: String,
        link: Link,
    },
    Service(Registration),
}

/// By the heir's kind and name.
fn ledger() -> MutexGuard<'static, BTreeMap<(&'static str, String), Vec<Heirloom>>> {
    static LEDGER: Mutex<BTreeMap<(&str, String), Vec<Heirloom>>> = Mutex::new(BTreeMap::new());
    LEDGER.lock().unwrap_or_else(PoisonError::into_inner)
}

/// For the plan of a parent.
pub fn plan(plan: &mut Plan) {
    if plan.creates() {
        plan.private.set(HEIR, plan.planned["name"].text());
    }
}

/// For a destroy: the name of what replaces it, empty if the plan did not know it.
pub fn heir_of(apply: &Apply) -> Option<String> {
    apply.private.get(HEIR)
}

/// For an update of a role or a token.
pub fn note_partings(apply: &Apply, lists: &[&str]) {
    for list in lists {
        let is_kept = |name: &&str| apply.planned[*list].strings().any(|it| it == *name);
        for name in apply.prior[*list].strings().filter(|it| !is_kept(it)) {
            Note::Parted(apply.prior["id"].text(), name).leave();
        }
    }
}

/// Call when the parent `name` has gone.
pub fn bequeath(kind: &'static str, name: &str, heir: String, heirlooms: Vec<Heirloom>) {
    if heir.is_empty() {
        let losses = heirlooms.iter().map(Heirloom::describe);
        return warn(kind, name, losses.collect());
    }
    ledger().entry((kind, heir)).or_default().extend(heirlooms);
}

/// Call when the create of a parent has ended, whatever its outcome.
pub async fn inherit(client: &Client, kind: &'static str, apply: &mut Apply) {
    apply.private.remove(HEIR);
    let name = apply.planned["name"].text();
    let heirlooms = ledger().remove(&(kind, name.to_owned()));
    let mut losses = Vec::new();
    for heirloom in heirlooms.unwrap_or_default() {
        if apply.state.is_null() {
            losses.push(heirloom.describe());
        } else if let Err(error) = heirloom.restore(client, &apply.planned).await {
            losses.push(format!("{}: {error:#}", heirloom.describe()));
        }
    }
    warn(kind, name, losses);
}

fn warn(kind: &str, name: &str, losses: Vec<String>) {
    if !losses.is_empty() {
        let detail = format!(
            "Unless another resource of this run makes them, set these up again:\n\n  {}",
            losses.join("\n  ")
        );
        let summary = format!("Not all that went with {kind} {name} came back");
        notify(Diagnostic::warning(summary, detail));
    }
}

impl Heirloom {
    fn describe(&self) -> String {
        match self {
            Self::Link { list, owner, .. } => format!("its link from {} {owner}", list.owner),
            Self::Service(registration) => registration.to_string(),
        }
    }

    async fn restore(&self, client: &Client, heir: &Value) -> Result<()> {
        let name = heir["name"].text();
        match self {
            Self::Link { list, owner, link } => {
                let relink = |links: &mut Vec<Link>| {
                    let is_parted = |old: &&String| Note::Parted(owner, old).is_left();
                    let is_wanted = ![&link.id, &link.name].iter().any(is_parted);
                    add_link(links, name) && is_wanted
                };
                client.edit_links(*list, owner, relink).await?;
            }
            Self::Service(it) if Note::Parted(name, it.service_id()).is_left() => {}
            Self::Service(registration) => {
                let host = Node {
                    address: heir["address"].text().into(),
                    ..Node::default()
                };
                client.register_again(name, &host, registration).await?;
            }
        }
        Ok(())
    }
}
