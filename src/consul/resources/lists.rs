//! The list resources.

use anyhow::Result;
use async_trait::async_trait;
use consul_api::Client;
use tfplugin::{List, Listed, Query, Schema};

pub enum All {
    /// `policies`, `roles` or `tokens`.
    Acl(&'static str),
    Nodes,
    Services,
}

#[async_trait]
impl List<Client> for All {
    fn schema(&self) -> Schema {
        Schema::new(
            "All that the token may read, with Consul's own.",
            Vec::new(),
        )
    }

    async fn list(&self, client: &Client, _: &mut Query) -> Result<Vec<Listed>> {
        let mut found = Vec::new();
        match self {
            Self::Acl(plural) => {
                let all = client.list_acl(plural).await?.into_iter();
                found.extend(all.map(|(id, name)| Listed { name, id }));
            }
            Self::Nodes => found.extend(client.node_names().await?.into_iter().map(Listed::from)),
            Self::Services => {
                for node in client.node_names().await? {
                    let ids = client.service_ids(&node).await?.into_iter();
                    found.extend(ids.map(|id| Listed::from(format!("{node}/{id}"))));
                }
            }
        }
        Ok(found)
    }
}
