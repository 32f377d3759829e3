//! The three attachments: one link from a token or role that is managed elsewhere.

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use consul_api::Client;
use consul_api::acl::{Link, LinkList};
use tfplugin::{Apply, Attr, Plan, Refresh, Resource, Schema, Value};

use super::acl_grants::add_link;
use super::succession::Note;
use super::{must_store, scope};

pub struct Attachment {
    doc: &'static str,
    list: LinkList,
    /// The attribute that holds the UUID of the token or role.
    owner: &'static str,
    /// The attribute that holds the name of the policy or role.
    target: &'static str,
    import_id: &'static str,
}

pub const TOKEN_POLICY: Attachment = Attachment {
    doc: "Gives a policy to a token whose other policies are managed elsewhere.",
    list: LinkList::TOKEN_POLICIES,
    owner: "token_id",
    target: "policy",
    import_id: "`token_id:policy`",
};

pub const TOKEN_ROLE: Attachment = Attachment {
    doc: "Gives a role to a token whose other roles are managed elsewhere.",
    list: LinkList::TOKEN_ROLES,
    owner: "token_id",
    target: "role",
    import_id: "`token_id:role`",
};

pub const ROLE_POLICY: Attachment = Attachment {
    doc: "Gives a policy to a role whose other policies are managed elsewhere.",
    list: LinkList::ROLE_POLICIES,
    owner: "role_id",
    target: "policy",
    import_id: "`role_id:policy`",
};

impl Attachment {
    fn ends<'a>(&self, object: &'a Value) -> (&'a str, &'a str) {
        (object[self.owner].text(), object[self.target].text())
    }
}

#[async_trait]
impl Resource<Client> for Attachment {
    fn schema(&self) -> Schema {
        let attributes = vec![
            Attr::legacy_id("The UUID and the name, joined by `:`."),
            Attr::string(
                self.owner,
                "The UUID (for a token, the accessor id) of what to attach to.",
            )
            .required()
            .replaces(),
            Attr::string(self.target, "The name of what to attach.")
                .required()
                .replaces(),
        ];
        Schema::new(self.doc, attributes)
            .legacy()
            .import_id(self.import_id)
            .identified_by([self.owner, self.target])
    }

    /// A token that is replaced under the same accessor id has lost the link.
    async fn plan(&self, _: Option<&Client>, plan: &mut Plan) -> Result<()> {
        let stays = !plan.destroys() && (plan.planned == plan.prior || !plan.config.is_known());
        if stays && Note::MadeAnew(plan.planned[self.owner].text()).is_left() {
            plan.planned.set("id", Value::Unknown);
        }
        Ok(())
    }

    async fn create(&self, client: &Client, apply: &mut Apply) -> Result<()> {
        let (owner, name) = self.ends(&apply.planned);
        let mut is_new = false;
        let attach = |links: &mut Vec<Link>| {
            is_new = add_link(links, name);
            is_new
        };
        let outcome = scope::client_for(client, &Value::Null)
            .await?
            .edit_links(self.list, owner, attach)
            .await;
        let id = format!("{owner}:{name}");
        if is_new && must_store(&outcome, is_new) {
            apply.state = apply.planned.clone().with("id", &id);
        }
        if !outcome?.with_context(|| {
            format!(
                "Consul has no {} with this `{}`",
                self.list.owner, self.owner
            )
        })? {
            bail!(
                "the {} already has the {} {name:?}; import the attachment with the id {id:?}",
                self.list.owner,
                self.target
            );
        }
        Ok(())
    }

    async fn read(&self, client: &Client, refresh: &mut Refresh) -> Result<Option<Value>> {
        let (owner, name) = self.ends(&refresh.prior);
        let links = scope::client_for(client, &Value::Null)
            .await?
            .read_links(self.list, owner)
            .await?;
        Ok(links
            .iter()
            .flatten()
            .any(|link| link.is(name))
            .then(|| refresh.prior.clone()))
    }

    /// Any edit replaces it, so this is for a new token.
    async fn update(&self, client: &Client, apply: &mut Apply) -> Result<()> {
        let (owner, name) = self.ends(&apply.planned);
        let attach = |links: &mut Vec<Link>| add_link(links, name);
        let client = scope::client_for(client, &Value::Null).await?;
        let outcome = client.edit_links(self.list, owner, attach).await?;
        outcome.context("its token is not there any more; plan again")?;
        apply.planned.set("id", &apply.prior["id"]);
        Ok(())
    }

    async fn delete(&self, client: &Client, apply: &mut Apply) -> Result<()> {
        let (owner, name) = self.ends(&apply.prior);
        Note::Parted(owner, name).leave();
        let detach = |links: &mut Vec<Link>| links.extract_if(.., |link| link.is(name)).count() > 0;
        scope::client_for(client, &Value::Null)
            .await?
            .edit_links(self.list, owner, detach)
            .await?;
        Ok(())
    }

    async fn import_by_identity(&self, client: &Client, identity: &Value) -> Result<Value> {
        let id = format!("{}:{}", identity[self.owner], identity[self.target]);
        self.import(client, &id).await
    }

    async fn import(&self, _: &Client, id: &str) -> Result<Value> {
        let (owner, name) = id.split_once(':').context("the id has no `:`")?;
        Ok(Value::Null
            .with("id", id)
            .with(self.owner, owner.trim())
            .with(self.target, name.trim()))
    }
}
