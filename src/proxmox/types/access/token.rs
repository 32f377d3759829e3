//! `proxmox_user_token`

use anyhow::{Result, ensure};
use async_trait::async_trait;
use pve::api::{Error, Fields, Options, Phrase, Request};
use serde_json::Value as Json;
use tfplugin::{Apply, Attr, Plan, Refresh, Resource, Schema, Value};

use super::fields::{date, expiration_date, note, seconds, token_name, user_id};
use super::supply;
use crate::proxmox::Proxmox;
use crate::proxmox::checks::{Need, Needs};
use crate::proxmox::object::binding::Bind;
use crate::proxmox::object::{Create, Crud, Update, fill, parse, segments};

pub const PATH: &str = "access/users/{user_id}/token/{token_name}";
pub const ID: &str = "{user_id}!{token_name}";

pub struct Token(Crud);

pub fn token() -> Token {
    let attributes = vec![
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
    ];
    let schema = Schema::new(
        "An API token. Its secret is stored in the state.",
        attributes,
    );
    Token(Crud {
        path: |token| segments(PATH, token),
        id: |token| fill(ID, token),
        import: |id| {
            ensure!(!id.contains('='), "leave the secret out of the id");
            parse(ID, id)
        },
        create: Create::InPlace,
        update: Update::Blanks,
        gone: Some(Phrase::NoSuchToken),
        ..Crud::new(schema.import_id("`<user_id>!<token_name>`"))
    })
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

/// `outcome`, or the default if it failed only because the token went with its user.
async fn unless_orphaned<T: Default>(
    pve: &Proxmox,
    token: &Value,
    outcome: Result<T>,
) -> Result<T> {
    match outcome
        .as_ref()
        .err()
        .and_then(|error| error.downcast_ref())
    {
        Some(error) if lost_its_user(pve, token["user_id"].text(), error).await => Ok(T::default()),
        _ => outcome,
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

#[async_trait]
impl Resource<Proxmox> for Token {
    fn schema(&self) -> Schema {
        self.0.schema()
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        let Some(pve) = pve.filter(|_| plan.writes()) else {
            return Ok(());
        };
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

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let reply = self.0.post(pve, apply, Options::default()).await?;
        apply
            .state
            .set("value", credential(&apply.planned, &reply)?);
        Ok(())
    }

    async fn read(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        let read = self.0.read(pve, refresh).await;
        unless_orphaned(pve, &refresh.prior, read).await
    }

    async fn update(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        self.0.update(pve, apply).await?;
        pve.cluster.forget_lists();
        Ok(())
    }

    async fn delete(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let deleted = self.0.delete(pve, apply).await;
        unless_orphaned(pve, &apply.prior, deleted).await
    }

    async fn import(&self, pve: &Proxmox, id: &str) -> Result<Value> {
        self.0.import(pve, id).await
    }
}
