//! `consul_acl_token_secret_id`, as an ephemeral resource and a data source.

use anyhow::Result;
use async_trait::async_trait;
use consul_api::Client;
use tfplugin::{Attr, DataSource, Ephemeral, Query, Schema, Value};

use super::{acl_token, scope};

pub struct TokenSecret;

fn attributes() -> Vec<Attr> {
    vec![
        acl_token::accessor_id().required(),
        Attr::string(
            "secret_id",
            "The token's secret. Reading it needs `acl = \"write\"`.",
        )
        .read_only()
        .sensitive(),
        scope::namespace(),
        scope::partition(),
    ]
}

async fn secret(client: &Client, config: &Value) -> Result<Value> {
    Ok(Value::Null.with(
        "secret_id",
        acl_token::existing(client, config).await?.secret()?,
    ))
}

#[async_trait]
impl Ephemeral<Client> for TokenSecret {
    fn schema(&self) -> Schema {
        Schema::new(
            "Reads an ACL token's secret without storing it in the plan or the state.",
            attributes(),
        )
    }

    async fn open(&self, client: &Client, query: &mut Query) -> Result<Value> {
        secret(client, &query.config).await
    }
}

#[async_trait]
impl DataSource<Client> for TokenSecret {
    fn schema(&self) -> Schema {
        let mut attributes = attributes();
        attributes.extend([
            Attr::legacy_id("The accessor id."),
            Attr::string("pgp_key", "A PGP key to encrypt the secret with.")
                .unsupported("To keep the secret out of the state, use `ephemeral \"consul_acl_token_secret_id\"`."),
            Attr::string("encrypted_secret_id", "Always empty, since `pgp_key` is not supported.").read_only().sensitive(),
        ]);
        Schema::new("Reads an ACL token's secret into the state. The ephemeral resource of this name does not store it.", attributes).legacy()
    }

    async fn read(&self, client: &Client, query: &mut Query) -> Result<Value> {
        let config = &query.config;
        Ok(secret(client, config)
            .await?
            .with("id", &config["accessor_id"])
            .with("pgp_key", "")
            .with("encrypted_secret_id", ""))
    }
}
