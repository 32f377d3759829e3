//! What policies, roles and tokens do alike.

use anyhow::{Context, Result};
use consul_api::Client;
use consul_api::acl::{AclObject, Link, LinkList, Policy, Role, is_uuid};
use tfplugin::{Apply, Value};

use super::succession::{self, Heirloom};
use super::{must_store, scope};

/// A policy or a role: it has a unique name, and Consul chooses its id.
pub trait Named: AclObject {
    /// The lists that may link to one.
    const LINKED_FROM: &[LinkList];

    fn id(&self) -> &str;

    /// Whether it is what a create of `planned` would have made.
    fn came_from(&self, planned: &Value) -> bool;
}

impl Named for Policy {
    const LINKED_FROM: &[LinkList] = &[LinkList::ROLE_POLICIES, LinkList::TOKEN_POLICIES];

    fn id(&self) -> &str {
        &self.id
    }

    fn came_from(&self, planned: &Value) -> bool {
        self.description == planned["description"].text() && self.rules == planned["rules"].text()
    }
}

impl Named for Role {
    const LINKED_FROM: &[LinkList] = &[LinkList::TOKEN_ROLES];

    fn id(&self) -> &str {
        &self.id
    }

    fn came_from(&self, planned: &Value) -> bool {
        let is_planned = |link: &Link| planned["policies"].strings().any(|policy| link.is(policy));
        self.description == planned["description"].text()
            && self.grants.policies.iter().all(is_planned)
    }
}

/// If the reply is lost, so is the id: the state then has the name alone, for [`read_named`].
pub async fn create_named<T: Named>(client: &Client, object: &T, apply: &mut Apply) -> Result<()> {
    let is_new = client.is_free::<T>(apply.planned["name"].text()).await;
    let outcome = client.create_acl(object).await;
    if must_store(&outcome, is_new) {
        apply.state = apply
            .planned
            .clone()
            .with("id", outcome.as_ref().map_or("", Named::id));
    }
    succession::inherit(client, T::KIND, apply).await;
    Ok(outcome.map(drop)?)
}

pub async fn read_named<T: Named>(client: &Client, state: &Value) -> Result<Option<T>> {
    if !state["id"].is_empty() {
        return read_stored(client, state).await;
    }
    let client = scope::client_for(client, state).await?;
    let found: Option<T> = client.read_acl_by_name(state["name"].text()).await?;
    Ok(found.filter(|object| object.came_from(state)))
}

pub async fn delete_named<T: Named>(client: &Client, apply: &Apply) -> Result<()> {
    let (state, id) = (&apply.prior, apply.prior["id"].text());
    let Some(heir) = succession::heir_of(apply).filter(|_| !id.is_empty()) else {
        return remove_named::<T>(client, state).await;
    };
    let (scoped, name) = (
        scope::client_for(client, state).await?,
        state["name"].text(),
    );
    let mut heirlooms = Vec::new();
    for list in T::LINKED_FROM.iter().copied() {
        for owner in scoped.owners_of_link::<T>(list, id).await? {
            let link = Link {
                id: id.into(),
                name: name.into(),
            };
            heirlooms.push(Heirloom::Link { list, owner, link });
        }
    }
    remove_named::<T>(client, state).await?;
    succession::bequeath(T::KIND, name, heir, heirlooms);
    Ok(())
}

async fn remove_named<T: Named>(client: &Client, state: &Value) -> Result<()> {
    if !state["id"].is_empty() {
        return delete_stored::<T>(client, state).await;
    }
    match read_named::<T>(client, state).await? {
        Some(found) => delete_stored::<T>(client, &state.clone().with("id", found.id())).await,
        None => Ok(()),
    }
}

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

pub async fn import_by_id_or_name<T: Named>(client: &Client, id: &str) -> Result<Value> {
    let id = if is_uuid(id) {
        id.to_owned()
    } else {
        named::<T>(client, &Value::Null, id).await?.id().to_owned()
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
