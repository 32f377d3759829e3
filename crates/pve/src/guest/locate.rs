//! Finding a guest. Proxmox says "does not exist" of one that moved and 403 of one that was
//! deleted, so only a free id proves that it is gone.

use anyhow::{Result, anyhow, bail};
use futures::future::BoxFuture;

use super::Guest;
use crate::api::{self, Fields, Options, Phrase, Request};
use crate::cluster::{Cluster, NodeStatus};

/// A guest and its options, with pending changes merged in.
#[derive(Clone)]
pub struct Found {
    pub guest: Guest,
    pub options: Options,
    pub digest: Option<String>,
    pub lock: Option<String>,
}

impl Found {
    /// A VM's identity, in lower case; empty if it has none.
    pub fn smbios_uuid(&self) -> String {
        let smbios = self.options.properties("smbios1");
        smbios.get("uuid").unwrap_or_default().to_lowercase()
    }

    pub fn is_template(&self) -> bool {
        self.options.is_template()
    }
}

pub enum Lookup {
    Here(Found),
    Gone,
    /// A container has the id of a VM, or the reverse.
    OtherKind(Guest),
}

impl Cluster {
    pub async fn read_guest(&self, guest: &Guest) -> api::Result<Found> {
        let mut options =
            Options::from_reply(&self.api.send(Request::get(guest.path(&["config"]))).await?);
        Ok(Found {
            guest: guest.clone(),
            digest: options.remove("digest"),
            lock: options.remove("lock"),
            options,
        })
    }

    /// Looks on the node where the guest is believed to be, if any, and then everywhere.
    pub fn find_guest<'a>(&'a self, believed: &'a Guest) -> BoxFuture<'a, Result<Lookup>> {
        Box::pin(async move {
            let mut failure = None;
            if !believed.node.is_empty() {
                match self.read_guest(believed).await {
                    Ok(found) => return Ok(Lookup::Here(found)),
                    Err(error) => failure = Some(error),
                }
            }
            for fresh in [false, true] {
                if fresh {
                    if self.is_vmid_free(believed.vmid).await? {
                        self.ensure_quorum(believed).await?;
                        return Ok(Lookup::Gone);
                    }
                    self.forget_guests();
                }
                let Some(listed) = self.listed_guest(believed.vmid).await? else {
                    continue;
                };
                if listed.kind != believed.kind {
                    if fresh {
                        return Ok(Lookup::OtherKind(listed));
                    }
                } else if listed.node != believed.node || fresh {
                    match self.read_guest(&listed).await {
                        Ok(found) => return Ok(Lookup::Here(found)),
                        Err(error) => failure = Some(error),
                    }
                }
            }
            Err(match failure {
                Some(error) if !error.is_forbidden() && !error.is(Phrase::NoSuchGuest) => {
                    anyhow!(
                        "{error}\n\n{believed} still exists, but its node did not answer. Nothing was changed."
                    )
                }
                _ => {
                    let advice = self
                        .how_to_grant(&format!("/vms/{}", believed.vmid), &["VM.Audit"])
                        .await;
                    let cause = failure
                        .map(|error| format!("{error}\n\n"))
                        .unwrap_or_default();
                    anyhow!(
                        "{cause}A guest with id {} exists, but cannot be read without VM.Audit. {advice}",
                        believed.vmid
                    )
                }
            })
        })
    }

    /// Needs no privilege, and sees guests that the caller cannot.
    pub async fn is_vmid_free(&self, vmid: u32) -> api::Result<bool> {
        match self
            .api
            .send(Request::get(["cluster", "nextid"]).param("vmid", vmid))
            .await
        {
            Ok(_) => Ok(true),
            Err(error) if error.is(Phrase::AlreadyExists) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Where the cluster's list has the guest with this id.
    pub async fn listed_guest(&self, vmid: u32) -> api::Result<Option<Guest>> {
        let guests = self.guests().await?;
        Ok(guests.get(&vmid).map(Guest::from))
    }

    /// A node that is cut off does not see the guests that the others have made since.
    async fn ensure_quorum(&self, guest: &Guest) -> Result<()> {
        let status = match self.status().await {
            Err(error) if error.is_forbidden() => return self.ensure_majority(guest).await,
            status => status?,
        };
        if status
            .rows()
            .iter()
            .any(|row| row.int("quorate") == Some(0))
        {
            bail!(
                "{guest} was not found, but the node that answered has no quorum, so that proves nothing. See `pvecm status`."
            );
        }
        Ok(())
    }

    /// For a caller that may not ask about quorum. Anyone may list the nodes, and a node calls
    /// those offline that it is cut off from. Votes are not listed, so each node counts as one.
    async fn ensure_majority(&self, guest: &Guest) -> Result<()> {
        let nodes = self.nodes().await?;
        let in_touch = nodes.iter().filter(|it| it.status != NodeStatus::Offline);
        let (in_touch, all) = (in_touch.count(), nodes.len());
        if in_touch * 2 <= all {
            bail!(
                "{guest} was not found, but the node that answered is in touch with {in_touch} of {all} nodes. \
                 It may have no quorum, so that proves nothing. See `pvecm status`.\n\n\
                 If it has quorum, as through a QDevice, it takes Sys.Audit on / to see that. {}",
                self.how_to_grant("/", &["Sys.Audit"]).await
            );
        }
        Ok(())
    }
}
