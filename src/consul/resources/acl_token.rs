//! `consul_acl_token`, as a resource and a data source. Neither holds the token's secret.

use anyhow::{Context, Result};
use async_trait::async_trait;
use chrono::{DateTime, SecondsFormat};
use consul_api::Client;
use consul_api::acl::{Grants, Link, Token, is_uuid};
use tfplugin::{Apply, Attr, DataSource, Nesting, Plan, Query, Refresh, Resource, Schema, Value};

use super::acl_objects::{delete_stored, read_stored};
use super::succession::{self, Note};
use super::{acl_grants, must_store, owned, scope};

pub struct AclToken;

#[async_trait]
impl Resource<Client> for AclToken {
    fn schema(&self) -> Schema {
        let mut attributes = vec![
            Attr::legacy_id("The accessor id."),
            accessor_id().computed().replaces(),
            Attr::string("description", "What the token is for."),
            Attr::string_set("policies", "The names of the token's policies."),
            Attr::string_set("roles", "The names of the token's roles."),
            Attr::bool(
                "local",
                "Keep the token in this datacenter, and do not replicate it.",
            )
            .replaces(),
            Attr::string(
                "expiration_time",
                "When Consul deletes the token, in RFC 3339 form.",
            )
            .replaces()
            .validate(|time| match DateTime::parse_from_rfc3339(time.text()) {
                Ok(_) => Ok(()),
                Err(_) => Err("must be an RFC 3339 time, such as 2030-01-31T12:00:00Z".into()),
            })
            .normalized(|time| {
                DateTime::parse_from_rfc3339(time.text())
                    .map_or(time.clone(), |time| time.timestamp().into())
            }),
            scope::namespace(),
            scope::partition(),
        ];
        attributes.extend(acl_grants::identity_blocks(Nesting::List));
        Schema::new(
            "An ACL token. Its secret is not stored; `consul_acl_token_secret_id` reads it.",
            attributes,
        )
        .legacy()
        .import_id("the token's accessor id")
        .identified_as("{id}")
    }

    async fn plan(&self, _: Option<&Client>, plan: &mut Plan) -> Result<()> {
        if let Some(id) = plan.planned["accessor_id"]
            .filled()
            .filter(|_| plan.creates())
        {
            Note::MadeAnew(id).leave();
        }
        Ok(())
    }

    async fn create(&self, client: &Client, apply: &mut Apply) -> Result<()> {
        let client = scope::client_for(client, &apply.planned).await?;
        // Chosen here, so that a lost reply cannot leave a live token that nobody knows of.
        let chosen = owned(&apply.planned["accessor_id"]);
        let id = chosen
            .clone()
            .unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        let state = apply
            .planned
            .clone()
            .with("id", &id)
            .with("accessor_id", &id);
        let is_new = chosen.is_none() || client.is_free::<Token>(&id).await;
        let outcome = client.create_acl(&token(&state)).await;
        if must_store(&outcome, is_new) {
            apply.state = state;
        }
        Ok(outcome.map(drop)?)
    }

    async fn read(&self, client: &Client, refresh: &mut Refresh) -> Result<Option<Value>> {
        let prior = &refresh.prior;
        let found = read_stored(client, prior).await?;
        Ok(found.map(|token: Token| {
            state(prior, &token)
                .with(
                    "policies",
                    acl_grants::spelled(&token.grants.policies, &prior["policies"], |link| {
                        &link.name
                    }),
                )
                .with(
                    "roles",
                    acl_grants::spelled(&token.grants.roles, &prior["roles"], |link| &link.name),
                )
        }))
    }

    async fn update(&self, client: &Client, apply: &mut Apply) -> Result<()> {
        succession::note_partings(apply, &["policies", "roles"]);
        let client = scope::client_for(client, &apply.planned).await?;
        // Consul refuses an update that differs in these, down to the nanosecond.
        let Token {
            expiration_time,
            auth_method,
            ..
        } = existing(&client, &apply.prior).await?;
        let token = Token {
            expiration_time,
            auth_method,
            ..token(&apply.planned)
        };
        client.update_acl(&token.accessor_id, &token).await?;
        Ok(())
    }

    async fn delete(&self, client: &Client, apply: &mut Apply) -> Result<()> {
        delete_stored::<Token>(client, &apply.prior).await
    }

    async fn import(&self, _: &Client, id: &str) -> Result<Value> {
        Ok(Value::Null.with("id", id))
    }
}

pub struct TokenLookup;

#[async_trait]
impl DataSource<Client> for TokenLookup {
    fn schema(&self) -> Schema {
        let mut attributes = vec![
            Attr::legacy_id("The accessor id."),
            accessor_id().required(),
            Attr::string("description", "What the token is for.").read_only(),
            acl_grants::link_results("policies", "The token's policies."),
            acl_grants::link_results("roles", "The token's roles."),
            Attr::bool("local", "Whether the token is confined to one datacenter.").read_only(),
            Attr::string(
                "expiration_time",
                "When the token expires; empty for never.",
            )
            .read_only(),
            scope::namespace(),
            scope::partition(),
        ];
        attributes.extend(acl_grants::identity_results(Nesting::List));
        Schema::new("Looks up an ACL token, without its secret.", attributes).legacy()
    }

    async fn read(&self, client: &Client, query: &mut Query) -> Result<Value> {
        let token = existing(client, &query.config).await?;
        Ok(state(&query.config, &token)
            .with("policies", acl_grants::link_records(&token.grants.policies))
            .with("roles", acl_grants::link_records(&token.grants.roles)))
    }
}

pub fn accessor_id() -> Attr {
    Attr::string("accessor_id", "The token's public UUID.")
        .validate(|id| {
            if is_uuid(id.text()) {
                Ok(())
            } else {
                Err("must be a UUID".into())
            }
        })
        .normalized(|id| id.text().to_ascii_lowercase().into())
}

/// The token that `object` names by `accessor_id`. The id is not echoed, in case it is the secret.
pub async fn existing(client: &Client, object: &Value) -> Result<Token> {
    let found = scope::client_for(client, object)
        .await?
        .read_acl(object["accessor_id"].text())
        .await?;
    found.context("Consul has no token with this `accessor_id`; see `consul acl token list`")
}

fn token(planned: &Value) -> Token {
    let links = |attribute: &str| planned[attribute].strings().map(Link::by_name).collect();
    Token {
        accessor_id: planned["id"].text().into(),
        description: planned["description"].text().into(),
        local: planned["local"].is_true(),
        expiration_time: owned(&planned["expiration_time"]),
        grants: Grants {
            policies: links("policies"),
            roles: links("roles"),
            ..acl_grants::identities(planned)
        },
        ..Token::default()
    }
}

fn state(base: &Value, token: &Token) -> Value {
    let expiry = token
        .expiration_time
        .as_deref()
        .and_then(|time| DateTime::parse_from_rfc3339(time).ok());
    acl_grants::with_identities(base, &token.grants)
        .with("id", &token.accessor_id)
        .with("accessor_id", &token.accessor_id)
        .with("description", &token.description)
        .with("local", token.local)
        .with(
            "expiration_time",
            expiry
                .map(|time| time.to_rfc3339_opts(SecondsFormat::Secs, true))
                .unwrap_or_default(),
        )
}
