//! `consul_acl_role`, as a resource and a data source.

use anyhow::Result;
use async_trait::async_trait;
use consul_api::Client;
use consul_api::acl::{Link, Policy, Role, is_uuid};
use tfplugin::{Apply, Attr, DataSource, Nesting, Plan, Query, Refresh, Resource, Schema, Value};

use super::acl_objects::{create_named, delete_named, import_by_id_or_name, named, read_named};
use super::{acl_grants, scope, succession};

pub struct AclRole;

#[async_trait]
impl Resource<Client> for AclRole {
    fn schema(&self) -> Schema {
        let mut attributes = vec![
            Attr::legacy_id("The role's UUID."),
            Attr::string("name", "The role's name.")
                .required()
                .matching(
                    "[A-Za-z0-9_-]{1,256}",
                    "1 to 256 letters, digits, `-` or `_`",
                ),
            Attr::string("description", "What the role is for."),
            Attr::string_set("policies", "The role's policies, each by UUID or name."),
            scope::namespace(),
            scope::partition(),
        ];
        attributes.extend(acl_grants::identity_blocks(Nesting::Set));
        Schema::new(
            "A named set of ACL policies and identities, for tokens to share.",
            attributes,
        )
        .legacy()
        .import_id("the role's UUID or name")
        .identified_as("{id}")
    }

    /// An import stores UUIDs. A configuration that names the same policies is no change.
    async fn plan(&self, client: Option<&Client>, plan: &mut Plan) -> Result<()> {
        succession::plan(plan);
        let (wanted, stored) = (&plan.planned["policies"], &plan.prior["policies"]);
        let may_be_respelt = wanted != stored
            && wanted.is_known()
            && !wanted.is_empty()
            && wanted.items().len() == stored.items().len();
        let Some(client) = client.filter(|_| may_be_respelt) else {
            return Ok(());
        };
        let role: Option<Role> = read_named(client, &plan.prior).await?;
        let links = role.map(|role| role.grants.policies).unwrap_or_default();
        let names_all = |set: &Value| {
            links.len() == set.items().len()
                && links
                    .iter()
                    .all(|link| set.strings().any(|text| link.is(text)))
        };
        if names_all(wanted) && names_all(stored) && stored.strings().all(is_uuid) {
            plan.planned.set("policies", stored);
        }
        Ok(())
    }

    async fn create(&self, client: &Client, apply: &mut Apply) -> Result<()> {
        let client = scope::client_for(client, &apply.planned).await?;
        let role = role(&client, &apply.planned).await?;
        create_named(&client, &role, apply).await
    }

    async fn read(&self, client: &Client, refresh: &mut Refresh) -> Result<Option<Value>> {
        let prior = &refresh.prior;
        let found = read_named(client, prior).await?;
        Ok(found.map(|role: Role| {
            state(prior, &role).with(
                "policies",
                acl_grants::spelled(&role.grants.policies, &prior["policies"], |link| &link.id),
            )
        }))
    }

    async fn update(&self, client: &Client, apply: &mut Apply) -> Result<()> {
        succession::note_partings(apply, &["policies"]);
        let client = scope::client_for(client, &apply.planned).await?;
        let role = role(&client, &apply.planned).await?;
        client.update_acl(&role.id, &role).await?;
        Ok(())
    }

    async fn delete(&self, client: &Client, apply: &mut Apply) -> Result<()> {
        delete_named::<Role>(client, apply).await
    }

    async fn import(&self, client: &Client, id: &str) -> Result<Value> {
        import_by_id_or_name::<Role>(client, id).await
    }
}

pub struct RoleLookup;

#[async_trait]
impl DataSource<Client> for RoleLookup {
    fn schema(&self) -> Schema {
        let mut attributes = vec![
            Attr::legacy_id("The role's UUID."),
            Attr::string("name", "The role's name.").required(),
            Attr::string("description", "What the role is for.").read_only(),
            acl_grants::link_results("policies", "The role's policies."),
            scope::namespace(),
            scope::partition(),
        ];
        attributes.extend(acl_grants::identity_results(Nesting::Set));
        Schema::new("Looks up an ACL role by name.", attributes).legacy()
    }

    async fn read(&self, client: &Client, query: &mut Query) -> Result<Value> {
        let config = &query.config;
        let role: Role = named(client, config, config["name"].text()).await?;
        Ok(state(config, &role).with("policies", acl_grants::link_records(&role.grants.policies)))
    }
}

async fn role(client: &Client, planned: &Value) -> Result<Role> {
    let mut grants = acl_grants::identities(planned);
    for policy in planned["policies"].strings() {
        // A name may have the form of a UUID too.
        let by_id = if is_uuid(policy) {
            client.read_acl::<Policy>(policy).await?
        } else {
            None
        };
        grants.policies.push(by_id.map_or_else(
            || Link::by_name(policy),
            |found| Link {
                id: found.id,
                name: String::new(),
            },
        ));
    }
    Ok(Role {
        id: planned["id"].text().into(),
        name: planned["name"].text().into(),
        description: planned["description"].text().into(),
        grants,
    })
}

fn state(base: &Value, role: &Role) -> Value {
    acl_grants::with_identities(base, &role.grants)
        .with("id", &role.id)
        .with("name", &role.name)
        .with("description", &role.description)
}
