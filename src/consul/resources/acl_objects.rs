//! What policies, roles and tokens do alike.

use anyhow::{Context, Result};

use super::scope;
use crate::consul::api::Client;
use crate::consul::api::acl::{AclObject, is_uuid};
use crate::framework::Value;

/// The policy or role of this name, in the place that `place` names.
pub async fn named<T: AclObject>(client: &Client, place: &Value, name: &str) -> Result<T> {
    let found = scope::client_for(client, place)
        .await?
        .read_acl_by_name(name)
        .await?;
    found.with_context(|| {
        format!(
            "Consul has no {kind} named {name:?}; see `consul acl {kind} list`",
            kind = T::KIND
        )
    })
}

pub async fn import_by_id_or_name<T: AclObject>(
    client: &Client,
    id: &str,
    id_of: fn(T) -> String,
) -> Result<Value> {
    let id = if is_uuid(id) {
        id.to_owned()
    } else {
        id_of(named(client, &Value::Null, id).await?)
    };
    Ok(Value::Null.with("id", id))
}

/// The policy, role or token that a state names.
pub async fn read_stored<T: AclObject>(client: &Client, state: &Value) -> Result<Option<T>> {
    Ok(scope::client_for(client, state)
        .await?
        .read_acl(state["id"].text())
        .await?)
}

pub async fn delete_stored<T: AclObject>(client: &Client, state: &Value) -> Result<()> {
    Ok(scope::client_for(client, state)
        .await?
        .delete_acl::<T>(state["id"].text())
        .await?)
}
