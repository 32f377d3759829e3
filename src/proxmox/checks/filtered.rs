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
