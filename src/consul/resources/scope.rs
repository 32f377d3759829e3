//! The arguments that say where an object lives: datacenter, namespace, partition, and the old `token`.

use anyhow::Result;
use consul_api::{Client, Scope};
use tfplugin::{Attr, Value};

use super::owned;

pub fn datacenter() -> Attr {
    Attr::string(
        "datacenter",
        "The datacenter. Defaults to the provider's, then the agent's.",
    )
    .computed()
    .replaces()
}

pub fn namespace() -> Attr {
    tenant("namespace", "The namespace (Consul Enterprise).")
}

pub fn partition() -> Attr {
    tenant("partition", "The admin partition (Consul Enterprise).")
}

pub fn token() -> Attr {
    Attr::string("token", "An ACL token to use in place of the provider's.")
        .sensitive()
        .deprecated("Set `token` in the provider block, which keeps it out of the state.")
}

fn tenant(name: &'static str, doc: &'static str) -> Attr {
    let unless_default = |name: &Value| {
        if name.text() == "default" {
            "".into()
        } else {
            name.clone()
        }
    };
    Attr::string(name, doc)
        .replaces()
        .normalized(unless_default)
}

/// The client for the place that `object`, a state or a configuration, names.
pub async fn client_for(client: &Client, object: &Value) -> Result<Client> {
    let scope = Scope {
        datacenter: owned(object.get("datacenter")),
        namespace: owned(object.get("namespace")),
        partition: owned(object.get("partition")),
        token: owned(object.get("token")),
    };
    Ok(client.within(scope).await?)
}

/// `object` with its datacenter filled in, so that it stays there if the provider's changes.
/// It is `""` if the token cannot find out.
pub async fn located(client: &Client, object: &Value) -> Result<Value> {
    if object["datacenter"].as_str().is_some() {
        return Ok(object.clone());
    }
    Ok(object
        .clone()
        .with("datacenter", client.datacenter().await?.unwrap_or_default()))
}
