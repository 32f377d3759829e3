//! Lists that Proxmox cuts down to what the caller may see.

use tfplugin::Diagnostics;

use crate::proxmox::Proxmox;

/// For a list that came back empty. One that has entries is not doubted, or a token that is
/// confined to its own objects would be warned at every plan.
pub async fn warn_if_filtered(
    pve: &Proxmox,
    path: &str,
    privilege: &str,
    diagnostics: &mut Diagnostics,
) {
    if !pve.cluster.may(path, privilege).await.unwrap_or(true) {
        let detail = format!(
            "The list is empty, but {} lacks {privilege} on {path}, and Proxmox leaves out what a caller may not see. {}",
            pve.api.credentials().principal(),
            pve.cluster.how_to_grant(path, &[privilege]).await
        );
        let summary = format!("The list may be incomplete without {privilege} on {path}");
        diagnostics.warn("", summary, detail);
    }
}

/// For a list that is meant to be complete, however many `things` it has.
pub async fn warn_of_hidden(
    pve: &Proxmox,
    (path, privilege): (&str, &str),
    things: &str,
    diagnostics: &mut Diagnostics,
) -> pve::api::Result<()> {
    if !pve.cluster.may(path, privilege).await? {
        let summary = format!("Without {privilege} on {path}, some {things} may be missing");
        let advice = pve.cluster.how_to_grant(path, &[privilege]).await;
        diagnostics.warn("", summary, advice);
    }
    Ok(())
}

impl Proxmox {
    /// The nodes that can be asked, with a warning for each that cannot.
    pub async fn nodes_to_list(
        &self,
        diagnostics: &mut Diagnostics,
    ) -> pve::api::Result<Vec<String>> {
        let mut online = Vec::new();
        for node in self.cluster.nodes().await?.iter() {
            match node.status {
                pve::cluster::NodeStatus::Offline => {
                    let summary = format!("Node {} is offline", node.name);
                    diagnostics.warn("", summary, "What it alone knows of is left out.");
                }
                _ => online.push(node.name.clone()),
            }
        }
        Ok(online)
    }
}
