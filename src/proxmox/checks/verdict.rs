//! Judges each need against the cluster.

use futures::future::{BoxFuture, join_all};
use pve::api::{Fields, Result};
use pve::cluster::NodeStatus;

use super::Needs;
use super::supply::{PlannedAccess, Supply, is_supplied};
use crate::proxmox::Proxmox;
use crate::proxmox::storage::Volume;

#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    /// Met by any of the privileges on any of the paths. The advice names the first of each.
    Privilege {
        paths: Vec<String>,
        any_of: Vec<&'static str>,
    },
    Root(String),
    Node(String),
    Storage {
        node: String,
        storage: String,
        content: String,
    },
    Bridge {
        node: String,
        bridge: String,
    },
    /// The storage takes a new, empty disk in this format.
    Format {
        node: String,
        storage: String,
        format: String,
    },
    /// `kind` is `pci`, `usb` or `dir`.
    Mapping {
        kind: &'static str,
        name: String,
    },
    Pool(String),
    File(Volume),
    /// `since` is the first release that has `what`.
    Release {
        since: (u32, u32),
        what: &'static str,
    },
}

impl Need {
    pub fn privilege(path: impl Into<String>, privilege: &'static str) -> Self {
        Self::Privilege {
            paths: vec![path.into()],
            any_of: vec![privilege],
        }
    }
}

pub struct Finding {
    /// Otherwise it is a doubt.
    pub certain: bool,
    pub summary: String,
    pub detail: String,
}

enum Verdict {
    Met,
    /// A privilege, which is reported with the others on its path.
    Lacks,
    Unmet(Finding),
}

pub(super) fn finding(
    certain: bool,
    summary: impl Into<String>,
    detail: String,
) -> Option<Finding> {
    Some(Finding {
        certain,
        summary: summary.into(),
        detail,
    })
}

fn names(list: &serde_json::Value, key: &str) -> Vec<String> {
    let mut names: Vec<String> = list.rows().iter().map(|row| row.text(key)).collect();
    names.sort();
    names
}

impl Proxmox {
    /// The unmet needs, with the privileges missing on one path gathered into one finding.
    pub fn examine<'a>(&'a self, needs: &'a Needs) -> BoxFuture<'a, Vec<(String, Finding)>> {
        Box::pin(async move {
            let (mut findings, mut lacking) = (Vec::new(), Vec::new());
            let verdicts = join_all(needs.0.iter().map(|demand| self.judge(&demand.need))).await;
            for (demand, verdict) in needs.0.iter().zip(verdicts) {
                let finding = match verdict {
                    Ok(Verdict::Met) => None,
                    Ok(Verdict::Lacks) => {
                        lacking.push(demand);
                        None
                    }
                    Ok(Verdict::Unmet(finding)) => Some(finding),
                    Err(error) => {
                        let summary = format!("A check could not be made {}", demand.purpose);
                        finding(false, summary, error.to_string())
                    }
                };
                findings.extend(finding.map(|finding| (demand.at.clone(), finding)));
            }
            findings.extend(self.explain_lacks(&lacking).await);
            findings
        })
    }

    pub(super) async fn doubt_about(&self, need: &Need) -> Option<Finding> {
        match self.judge(need).await {
            Ok(Verdict::Unmet(finding)) if !finding.certain => Some(finding),
            _ => None,
        }
    }

    fn judge<'a>(&'a self, need: &'a Need) -> BoxFuture<'a, Result<Verdict>> {
        Box::pin(async move {
            let finding = match need {
                Need::Privilege { paths, any_of }
                    if !self.has_any(paths, any_of).await?
                        && !self.gains_by_pool(paths, any_of).await? =>
                {
                    return Ok(Verdict::Lacks);
                }
                Need::Privilege { .. } => None,
                Need::Root(what) => self.judge_root(what),
                Need::Node(node) => self.judge_node(node).await?,
                Need::Storage {
                    node,
                    storage,
                    content,
                } => self.judge_storage(node, storage, content).await?,
                Need::Bridge { node, bridge } => self.judge_bridge(node, bridge).await?,
                Need::Format {
                    node,
                    storage,
                    format,
                } => self.judge_format(node, storage, format).await?,
                Need::Mapping { kind, name } => self.judge_mapping(kind, name).await?,
                Need::Pool(pool) => self.judge_pool(pool).await?,
                Need::Release { since, what } => self.judge_release(*since, what).await?,
                Need::File(volume) => self.judge_file(volume).await?,
            };
            Ok(finding.map_or(Verdict::Met, Verdict::Unmet))
        })
    }

    pub(super) async fn has_any(&self, paths: &[String], privileges: &[&str]) -> Result<bool> {
        if self.api.is_root() {
            return Ok(true);
        }
        for path in paths {
            for privilege in privileges {
                if self.cluster.inherits_from_all_guests(path, privilege).await
                    || self.cluster.may(path, privilege).await?
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Whether this run puts what is at `paths` into a pool on which the caller has a privilege.
    async fn gains_by_pool(&self, paths: &[String], privileges: &[&str]) -> Result<bool> {
        let planned = PlannedAccess::so_far();
        let pools = planned.pools_of(paths).flatten();
        let pools = Vec::from_iter(pools.map(|pool| format!("/pool/{pool}")));
        self.has_any(&pools, privileges).await
    }

    fn judge_root(&self, what: &str) -> Option<Finding> {
        if self.api.is_root() {
            return None;
        }
        let detail = format!(
            "Only root@pam may {what}, and only with a password login: no API token passes, not even root's. \
             Remove the setting, or use a provider alias with `username = \"root@pam\"` and `password`. \
             For a guest, `root_ticket = true` in the `ssh` block does too."
        );
        finding(true, "Needs a root@pam password login", detail)
    }

    async fn judge_node(&self, node: &str) -> Result<Option<Finding>> {
        let nodes = self.cluster.nodes().await?;
        Ok(match nodes.iter().find(|row| row.name == node) {
            None => finding(
                true,
                "No such node",
                format!(
                    "The cluster has no node {node:?}. It has: {}.",
                    Vec::from_iter(nodes.iter().map(|row| row.name.as_str())).join(", ")
                ),
            ),
            Some(row) if row.status == NodeStatus::Offline => finding(
                false,
                format!("Node {node} is offline"),
                format!("The cluster reports {node} as offline."),
            ),
            Some(_) => None,
        })
    }

    pub(super) async fn is_online(&self, node: &str) -> Result<bool> {
        Ok(self.judge_node(node).await?.is_none())
    }

    async fn judge_bridge(&self, node: &str, bridge: &str) -> Result<Option<Finding>> {
        let is_made_on = |node| is_supplied(Supply::Bridge { node, name: bridge });
        if is_made_on(node) || is_made_on("") || !self.is_online(node).await? {
            return Ok(None);
        }
        let bridges = self.cluster.bridges(node).await?;
        let Some(found) = bridges
            .rows()
            .iter()
            .find(|row| row.text("iface") == bridge)
        else {
            let detail = format!(
                "When this was planned, node {node} listed no bridge {bridge:?}. It listed: {}. The list leaves out bridges without SDN.Use, \
                 and something else may make the bridge. Without it the guest cannot start.",
                names(&bridges, "iface").join(", ")
            );
            return Ok(finding(
                false,
                format!("Bridge not found: {bridge} on {node}"),
                detail,
            ));
        };
        // A bridge listed without its `method` is an SDN network, whose zone is not known here.
        let path = format!("/sdn/zones/localnetwork/{bridge}");
        if found.get("method").is_none()
            || self
                .has_any(std::slice::from_ref(&path), &["SDN.Use"])
                .await?
        {
            return Ok(None);
        }
        // The privilege may be held on one VLAN of the bridge alone.
        let advice = self.cluster.how_to_grant(&path, &["SDN.Use"]).await;
        Ok(finding(
            false,
            format!("Missing privileges on {path}"),
            format!("Using bridge {bridge} needs SDN.Use on {path}. {advice}"),
        ))
    }

    /// The list has the mappings that the caller may use, and lacking that is reported apart.
    async fn judge_mapping(&self, kind: &str, name: &str) -> Result<Option<Finding>> {
        let path = [format!("/mapping/{kind}/{name}")];
        if is_supplied(Supply::Mapping(name)) || !self.has_any(&path, &["Mapping.Use"]).await? {
            return Ok(None);
        }
        let listed = names(&*self.cluster.mappings(kind).await?, "id");
        let detail = format!(
            "When this was planned, the cluster listed no {kind} mapping {name:?}, without which the guest cannot start. It listed: {}. \
             If a resource makes it, take the name from that.",
            listed.join(", ")
        );
        let is_absent = !listed.iter().any(|it| it == name);
        Ok(finding(false, format!("Mapping not found: {name}"), detail).filter(|_| is_absent))
    }

    async fn judge_release(&self, since: (u32, u32), what: &str) -> Result<Option<Finding>> {
        let (actual, (major, minor)) = (self.cluster.release().await?, since);
        let detail = format!(
            "{what} needs Proxmox {major}.{minor}, and this is {}.{}. Upgrade it.",
            actual.0, actual.1
        );
        // Packages arrive one by one, so the release before may have it already.
        let certain = actual < (major, minor.saturating_sub(1));
        Ok(finding(
            certain,
            format!("Proxmox is too old: this needs {major}.{minor}"),
            detail,
        )
        .filter(|_| actual < since))
    }

    /// Only ever a doubt, since a provisioner may yet put it there.
    async fn judge_file(&self, volume: &Volume) -> Result<Option<Finding>> {
        let Volume {
            node,
            storage,
            content,
            ..
        } = volume;
        // Where the list cannot be had or trusted, it shows nothing.
        let is_absent = !is_supplied(Supply::File(&volume.to_string()))
            && matches!(volume.known_size(self).await, Ok(None))
            && volume.why_hidden(self).await?.is_none();
        let detail = format!(
            "Node {node} does not list {volume}, so the guest cannot use it. Refer to the resource that \
             uploads it, or see what is there:\n\n  pvesm list {storage} --content {content}"
        );
        Ok(finding(false, format!("File not found: {volume}"), detail).filter(|_| is_absent))
    }

    async fn judge_pool(&self, pool: &str) -> Result<Option<Finding>> {
        if is_supplied(Supply::Pool(pool)) || self.cluster.lists_pool(pool).await? {
            return Ok(None);
        }
        if self.cluster.hides_pool(pool).await? {
            return Ok(finding(
                false,
                format!("Pool {pool} is hidden without Pool.Audit"),
                self.cluster.explain_hidden_pool(pool).await,
            ));
        }
        let detail = format!(
            "There was no pool {pool:?} when this was planned. Refer to the resource that creates it, or run as root on a node:\n\n  pveum pool add {pool}"
        );
        Ok(finding(false, format!("Pool not found: {pool}"), detail))
    }
}
