//! `proxmox_user_token`

use anyhow::{Result, ensure};
use async_trait::async_trait;
use pve::api::{Error, Fields, Phrase, Request};
use serde_json::Value as Json;
use tfplugin::{Apply, Attr, Plan, Value};

use super::fields::{date, expiration_date, note, seconds, token_name, user_id};
use super::supply;
use crate::proxmox::Proxmox;
use crate::proxmox::checks::{Need, Needs};
use crate::proxmox::object::binding::Bind;
use crate::proxmox::object::succession::{Link, Parent};
use crate::proxmox::object::{Create, Hooks, Names, Object, Outdates, Update, fill};

pub const PATH: &str = "access/users/{user_id=userid}/token/{token_name=tokenid}";
pub const ID: &str = "{user_id}!{token_name}";

fn attributes() -> Vec<Attr> {
    vec![
        Attr::string("id", "`<user_id>!<token_name>`").read_only(),
        user_id("The user whom the token acts for.").required().replaces(),
        token_name(Attr::string("token_name", "The token's name.")).required().replaces(),
        note("comment", "A note on the token.").key("comment"),
        expiration_date("When the token expires, in RFC 3339; the default is never.")
            .key("expire")
            .custom(
                |options, key| {
                    let seconds = options.get(key).and_then(|text| text.parse().ok());
                    seconds.filter(|seconds| *seconds > 0).map(date).into()
                },
                |options, key, date| {
                    options.set(key, seconds(date).unwrap_or(0));
                    Ok(())
                },
            ),
        Attr::bool(
            "privileges_separation",
            "Whether the token has only what is granted both to it and to its user, rather than all that the user has.",
        )
        .computed()
        .default(true)
        .key("privsep"),
        Attr::string("value", "`<id>=<secret>`, as `api_token` takes it. Null after an import.")
            .read_only()
            .sensitive(),
    ]
}

pub fn token() -> Object {
    let doc = "An API token. Its secret is stored in the state.";
    Object {
        id: Some(ID),
        check_import_id: |id| {
            ensure!(!id.contains('='), "leave the secret out of the id");
            Ok(())
        },
        create: Create::InPlace,
        update: Update::Blanks,
        gone: Some(Phrase::NoSuchToken),
        outdates: Outdates::Lists,
        as_parent: |id| Some(Parent::Token(id)),
        links: |token| vec![Link::Token(fill(ID, token))],
        renewed: &["value"],
        hooks: &Token,
        needs_in_words: "`User.Modify` on `/access/groups` or on one of the user's groups, unless the login is that user's password",
        ..Object::new(Names::Both("user_token"), PATH, doc, attributes)
    }
}

/// The whole credential, from the reply to the token's creation.
pub fn credential(token: &Value, reply: &Json) -> Result<String> {
    let secret = reply.text("value");
    ensure!(!secret.is_empty(), "Proxmox's reply holds no secret");
    Ok(format!("{}={secret}", fill(ID, token)))
}

/// Proxmox refuses, even to an administrator, every request about a token of a user who is gone.
pub async fn lost_its_user(pve: &Proxmox, user: &str, error: &Error) -> bool {
    error.is_forbidden() && {
        let reply = pve.api.send(Request::get(["access", "users", user])).await;
        reply.is_err_and(|error| error.is(Phrase::NoSuchUser))
    }
}

/// A user manages their own tokens; anybody else must administer one of the user's groups.
async fn needs(pve: &Proxmox, user: &str) -> Needs {
    let mut needs = Needs::default();
    if user != pve.api.credentials().principal() {
        let groups = pve.cluster.access_list("groups").await.unwrap_or_default();
        let groups = groups
            .rows()
            .iter()
            .map(|row| format!("/access/groups/{}", row.text("groupid")));
        let paths = std::iter::once("/access/groups".into())
            .chain(groups)
            .collect();
        let any_of = vec!["User.Modify"];
        needs.add("user_id", Need::Privilege { paths, any_of });
    }
    needs
}

struct Token;

#[async_trait]
impl Hooks for Token {
    async fn plan(&self, pve: &Proxmox, plan: &mut Plan) -> Result<()> {
        if let Some(user) = plan.planned["user_id"]
            .filled()
            .filter(|_| pve.checks_enabled())
        {
            pve.check(needs(pve, user).await, &mut plan.diagnostics)
                .await;
        }
        supply::of_token(pve, plan);
        Ok(())
    }

    async fn created(&self, _: &Proxmox, apply: &mut Apply, reply: &Json) -> Result<()> {
        apply.state.set("value", credential(&apply.planned, reply)?);
        Ok(())
    }

    async fn proves_absence(&self, pve: &Proxmox, token: &Value, error: &Error) -> bool {
        lost_its_user(pve, token["user_id"].text(), error).await
    }
}
