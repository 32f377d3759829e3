//! ACL policies, roles and tokens.

use std::collections::BTreeMap;

use reqwest::Method;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};

use super::client::Client;
use super::error::{Error, Need, Result};
use super::message::{Reply, Request};
use super::null_as_default;

/// A kind of ACL object, served under `/v1/acl/<KIND>`.
pub trait AclObject: Serialize + DeserializeOwned + Send + Sync {
    const KIND: &'static str;
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Policy {
    #[serde(rename = "ID", skip_serializing_if = "String::is_empty")]
    pub id: String,
    pub name: String,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub rules: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub datacenters: Vec<String>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Role {
    #[serde(rename = "ID", skip_serializing_if = "String::is_empty")]
    pub id: String,
    pub name: String,
    #[serde(default)]
    pub description: String,
    #[serde(flatten)]
    pub grants: Grants,
}

/// Deliberately not `Debug`: it holds the secret.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Token {
    #[serde(rename = "AccessorID")]
    pub accessor_id: String,
    #[serde(rename = "SecretID", default, skip_serializing)]
    pub secret_id: String,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub local: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expiration_time: Option<String>,
    /// Set on a token that came from a login. Consul refuses an update that leaves it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auth_method: Option<String>,
    #[serde(flatten)]
    pub grants: Grants,
}

impl Token {
    /// Consul answers a caller with only `acl = "read"` with a placeholder.
    pub fn secret(&self) -> Result<&str> {
        match self.secret_id.as_str() {
            "" | "<hidden>" => Err(Need::acl("write").denied()),
            secret => Ok(secret),
        }
    }
}

impl AclObject for Policy {
    const KIND: &'static str = "policy";
}

impl AclObject for Role {
    const KIND: &'static str = "role";
}

impl AclObject for Token {
    const KIND: &'static str = "token";
}

/// What a role or a token confers. Empty lists are left out, since Consul rejects a field that it predates.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Grants {
    #[serde(
        deserialize_with = "null_as_default",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub policies: Vec<Link>,
    #[serde(
        deserialize_with = "null_as_default",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub roles: Vec<Link>,
    #[serde(
        deserialize_with = "null_as_default",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub service_identities: Vec<ServiceIdentity>,
    #[serde(
        deserialize_with = "null_as_default",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub node_identities: Vec<NodeIdentity>,
    #[serde(
        deserialize_with = "null_as_default",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub templated_policies: Vec<TemplatedPolicy>,
}

/// A policy or role. A request gives either field; a reply has both.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Link {
    #[serde(rename = "ID")]
    pub id: String,
    pub name: String,
}

impl Link {
    pub fn by_name(name: &str) -> Self {
        Self {
            id: String::new(),
            name: name.to_owned(),
        }
    }

    /// Consul looks both up without regard to case.
    pub fn is(&self, id_or_name: &str) -> bool {
        self.id.eq_ignore_ascii_case(id_or_name) || self.name.eq_ignore_ascii_case(id_or_name)
    }
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct ServiceIdentity {
    pub service_name: String,
    #[serde(deserialize_with = "null_as_default")]
    pub datacenters: Vec<String>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct NodeIdentity {
    pub node_name: String,
    pub datacenter: String,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct TemplatedPolicy {
    pub template_name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template_variables: Option<TemplateVariables>,
    #[serde(deserialize_with = "null_as_default")]
    pub datacenters: Vec<String>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct TemplateVariables {
    #[serde(alias = "Name")]
    pub name: String,
}

/// A list of links on a role or token, such as a token's `Roles`.
#[derive(Clone, Copy)]
pub struct LinkList {
    pub owner: &'static str,
    pub field: &'static str,
}

impl LinkList {
    pub const ROLE_POLICIES: Self = Self::of("role", "Policies");
    pub const TOKEN_POLICIES: Self = Self::of("token", "Policies");
    pub const TOKEN_ROLES: Self = Self::of("token", "Roles");

    const fn of(owner: &'static str, field: &'static str) -> Self {
        Self { owner, field }
    }
}

pub fn is_uuid(text: &str) -> bool {
    text.len() == 36 && uuid::Uuid::try_parse(text).is_ok()
}

/// The id is not echoed: people mistake a token's secret for it.
fn by_id(kind: &str, id: &str) -> Result<String> {
    if is_uuid(id) {
        Ok(format!("acl/{kind}/{id}"))
    } else {
        Err(Error::Invalid(format!(
            "the id of a {kind} is a UUID, as `consul acl {kind} list` shows it"
        )))
    }
}

impl Client {
    pub async fn read_acl<T: AclObject>(&self, id: &str) -> Result<Option<T>> {
        self.acl_lookup(by_id(T::KIND, id)?).await
    }

    /// For policies and roles.
    pub async fn read_acl_by_name<T: AclObject>(&self, name: &str) -> Result<Option<T>> {
        self.acl_lookup(format!("acl/{}/name/{name}", T::KIND))
            .await
    }

    /// Whether an object that turns up under this name, or a token under this accessor id, is new.
    /// A doubt is a no; the create that follows reports its cause.
    pub async fn is_free<T: AclObject>(&self, name: &str) -> bool {
        let path = match T::KIND {
            Token::KIND => format!("acl/token/{name}"),
            kind => format!("acl/{kind}/name/{name}"),
        };
        let reply = self.send(Request::get(path)).await;
        reply.is_ok_and(|reply| says_not_found(&reply))
    }

    pub async fn create_acl<T: AclObject>(&self, object: &T) -> Result<T> {
        self.acl_put(format!("acl/{}", T::KIND), object).await
    }

    pub async fn update_acl<T: AclObject>(&self, id: &str, object: &T) -> Result<T> {
        let _turn = self.acl_edit_turn().await;
        self.acl_put(by_id(T::KIND, id)?, object).await
    }

    pub async fn delete_acl<T: AclObject>(&self, id: &str) -> Result<()> {
        let reply = self
            .send(Request::new(Method::DELETE, by_id(T::KIND, id)?))
            .await?;
        if !self.proves_absence(&reply).await? {
            reply.success::<IgnoredAny>(Some(Need::acl("write")))?;
        }
        Ok(())
    }

    /// `None` if the owner does not exist.
    pub async fn read_links(&self, list: LinkList, id: &str) -> Result<Option<Vec<Link>>> {
        let owner: Option<Map<String, Json>> = self.acl_lookup(by_id(list.owner, id)?).await?;
        owner.map(|owner| links_of(&owner, list)).transpose()
    }

    /// The id and the name of each of the `policies`, `roles` or `tokens`. A token has its description.
    pub async fn list_acl(&self, plural: &str) -> Result<Vec<(String, String)>> {
        let reply = self.send(Request::get(format!("acl/{plural}"))).await?;
        let rows: Option<Vec<Json>> = reply.success(Some(Need::acl("read")))?;
        let named = rows.iter().flatten().filter_map(|row| {
            let id = row.get("AccessorID").or(row.get("ID"))?.as_str()?;
            let name = row.get("Name").or(row.get("Description"))?.as_str()?;
            Some((id.to_owned(), name.to_owned()))
        });
        Ok(named.collect())
    }

    /// The ids of the roles or tokens whose `list` links to the `T` with this id.
    pub async fn owners_of_link<T: AclObject>(
        &self,
        list: LinkList,
        id: &str,
    ) -> Result<Vec<String>> {
        let request = Request::get(format!("acl/{}s", list.owner)).query(T::KIND, id);
        let reply = self.send(request).await?;
        let owners: Option<Vec<Json>> = reply.success(Some(Need::acl("read")))?;
        let ids = owners.iter().flatten().filter_map(|owner| {
            let id = owner.get("AccessorID").or(owner.get("ID"))?;
            id.as_str().map(str::to_owned)
        });
        Ok(ids.collect())
    }

    /// Rewrites one list and sends every other field back as it came, known to this client or not.
    /// `edit` says whether it changed anything; so does the result, which is `None` if the owner does not exist.
    pub async fn edit_links(
        &self,
        list: LinkList,
        id: &str,
        edit: impl FnOnce(&mut Vec<Link>) -> bool,
    ) -> Result<Option<bool>> {
        let _turn = self.acl_edit_turn().await;
        let path = by_id(list.owner, id)?;
        let Some(mut owner) = self.acl_lookup::<Map<String, Json>>(path.clone()).await? else {
            return Ok(None);
        };
        let mut links = links_of(&owner, list)?;
        let changed = edit(&mut links);
        if changed {
            owner.insert(list.field.into(), json!(links));
            self.acl_put::<IgnoredAny>(path, &owner).await?;
        }
        Ok(Some(changed))
    }

    /// Trades a bearer token for the secret of a Consul token.
    pub async fn login(
        &self,
        method: &str,
        bearer_token: &str,
        meta: &BTreeMap<String, String>,
    ) -> Result<String> {
        let body =
            json!({ "AuthMethod": method, "BearerToken": bearer_token.trim(), "Meta": meta });
        let reply = self
            .send(Request::new(Method::POST, "acl/login").json(&body)?)
            .await?;
        if reply.says("ACL not found") {
            return Err(Error::Invalid(format!(
                "Consul has no auth method {method:?}; see `consul acl auth-method list`"
            )));
        }
        Ok(reply.success::<Token>(None)?.secret_id)
    }

    async fn acl_put<T: DeserializeOwned>(&self, path: String, body: &impl Serialize) -> Result<T> {
        let reply = self
            .send(Request::new(Method::PUT, path).json(body)?)
            .await?;
        for (field, version) in [("NodeIdentities", "1.8.1"), ("TemplatedPolicies", "1.17")] {
            if reply.status == 400 && reply.says(&format!("unknown field \"{field}\"")) {
                return Err(Error::Invalid(format!(
                    "this Consul does not know {field}, which came with version {version}"
                )));
            }
        }
        reply.success(Some(Need::acl("write")))
    }

    async fn acl_lookup<T: DeserializeOwned>(&self, path: String) -> Result<Option<T>> {
        let reply = self.send(Request::get(path)).await?;
        if self.proves_absence(&reply).await? {
            return Ok(None);
        }
        reply.success(Some(Need::acl("read"))).map(Some)
    }

    /// Old versions answer "403 ACL not found" both for a missing object and for a bad token. New ones
    /// answer 404 for a missing object, but also to a DELETE with a bad token; and so does a misrouted proxy.
    /// Either counts only if the same token can list policies.
    async fn proves_absence(&self, reply: &Reply) -> Result<bool> {
        if !says_not_found(reply) {
            return Ok(false);
        }
        let policies = self.send(Request::get("acl/policies")).await?;
        policies.success::<Vec<IgnoredAny>>(Some(Need::acl("read")))?;
        Ok(true)
    }
}

fn says_not_found(reply: &Reply) -> bool {
    reply.status == 404 || (reply.status == 403 && reply.says("ACL not found"))
}

fn links_of(owner: &Map<String, Json>, list: LinkList) -> Result<Vec<Link>> {
    null_as_default(owner.get(list.field).unwrap_or(&Json::Null)).map_err(|_| Error::Malformed {
        request: format!("GET /v1/acl/{}", list.owner),
        problem: format!("{} is no list of links", list.field),
    })
}
