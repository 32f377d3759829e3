//! The ephemeral `proxmox_user_token`: made when Terraform needs it, revoked when it is done.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use async_trait::async_trait;
use pve::api::{Error, Phrase, Request};
use tfplugin::{Attr, Diagnostic, Ephemeral, Private, Query, Schema, Value};

use super::fields::{date, note, token_name, user_id};
use super::token::{ID, PATH, credential, lost_its_user};
use crate::proxmox::Proxmox;
use crate::proxmox::object::{fill, segments};

const OPEN_TOKEN: &str = "token";
const LIFETIMES: std::ops::RangeInclusive<Duration> =
    Duration::from_secs(60)..=Duration::from_secs(7 * 86400);

pub struct EphemeralToken;

fn lifetime(written: &Value) -> Option<Duration> {
    let lifetime = humantime::parse_duration(written.text().trim()).ok();
    lifetime.filter(|lifetime| LIFETIMES.contains(lifetime))
}

#[async_trait]
impl Ephemeral<Proxmox> for EphemeralToken {
    fn schema(&self) -> Schema {
        Schema::new(
            "An API token with all of its user's privileges, revoked when the run ends and stored nowhere.",
            vec![
                user_id("The user whom the token acts for.").required(),
                token_name(Attr::string(
                    "name_prefix",
                    "The start of the token's name; the rest is random.",
                ))
                .computed()
                .default("terraform"),
                note("comment", "A note on the token."),
                Attr::string(
                    "lifetime",
                    "When the token expires, should the run be killed before it can revoke it.",
                )
                .computed()
                .default("12h")
                .validate(|written| match lifetime(written) {
                    Some(_) => Ok(()),
                    None => Err("must be a duration from `1m` to `7d`".into()),
                }),
                Attr::string("id", "`<user_id>!<token_name>`").read_only(),
                Attr::string("token_name", "The token's name.").read_only(),
                Attr::string("expiration_date", "When the token expires, in RFC 3339.").read_only(),
                Attr::string("value", "`<id>=<secret>`, as `api_token` takes it.")
                    .read_only()
                    .sensitive(),
            ],
        )
    }

    async fn open(&self, pve: &Proxmox, query: &mut Query) -> Result<Value> {
        let name = format!(
            "{}-{:012x}",
            query.config["name_prefix"],
            rand::random::<u64>() >> 16
        );
        let token = query.config.clone().with("token_name", name);
        let lifetime = lifetime(&token["lifetime"]).context("`lifetime` is not a duration")?;
        let expires = i64::try_from(
            (SystemTime::now() + lifetime)
                .duration_since(UNIX_EPOCH)?
                .as_secs(),
        )?;
        let user = token["user_id"].text();
        let request = Request::post(segments(PATH, &token))
            .flag("privsep", false)
            .param("expire", expires)
            .maybe("comment", token["comment"].filled());
        let reply = pve.api.send(request).await;
        if reply.as_ref().err().is_none_or(Error::is_uncertain) {
            query.private.set(OPEN_TOKEN, token.to_json());
        }
        let reply = match reply {
            Err(error)
                if error.is(Phrase::NoSuchUser) || lost_its_user(pve, user, &error).await =>
            {
                let detail = format!(
                    "{error}\n\nIf this configuration creates the user, refer to the resource's `id` \
                     rather than its `user_id`: the token then waits for it."
                );
                return Err(Diagnostic::error("No such user", detail)
                    .at("user_id")
                    .into());
            }
            Err(error) if error.is_forbidden() => {
                let advice = pve
                    .cluster
                    .how_to_grant("/access/groups", &["User.Modify"])
                    .await;
                let detail = format!("{error}\n\nMaking a token needs User.Modify. {advice}");
                return Err(Diagnostic::error("Missing privileges", detail)
                    .at("user_id")
                    .into());
            }
            reply => reply?,
        };
        Ok(token
            .clone()
            .with("id", fill(ID, &token))
            .with("expiration_date", date(expires))
            .with("value", credential(&token, &reply)?))
    }

    async fn close(&self, pve: &Proxmox, private: &Private) -> Result<()> {
        let Some(token) = private
            .get::<serde_json::Value>(OPEN_TOKEN)
            .map(Value::from)
        else {
            return Ok(());
        };
        let request = Request::delete(segments(PATH, &token)).repeatable();
        let Err(error) = pve.api.send(request).await else {
            return Ok(());
        };
        if error.is(Phrase::NoSuchToken)
            || lost_its_user(pve, token["user_id"].text(), &error).await
        {
            return Ok(());
        }
        Err(error.into())
    }
}
