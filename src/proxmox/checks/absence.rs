//! Tells the doubts about what is surely not there from those about what could not be seen.

use tfplugin::Diagnostic;

use super::{Demand, Need, Needs};
use crate::proxmox::Proxmox;

impl Proxmox {
    /// The warnings for what is not there now, and that this run has not been seen to supply.
    pub async fn absences(&self, needs: &Needs) -> Vec<Diagnostic> {
        let mut absences = Vec::new();
        for Demand { at, need, .. } in &needs.0 {
            let is_visible = match need {
                Need::Node(_) | Need::File(_) | Need::Mapping { .. } => Ok(true),
                Need::Pool(pool) => self.cluster.hides_pool(pool).await.map(|hides| !hides),
                Need::Bridge { bridge, .. } => {
                    let path = format!("/sdn/zones/localnetwork/{bridge}");
                    self.has_any(&[path], &["SDN.Use"]).await
                }
                _ => continue,
            };
            if let (Ok(true), Some(doubt)) = (is_visible, self.doubt_about(need).await) {
                absences.push(doubt.into_diagnostic().at(at));
            }
        }
        absences
    }
}
