//! `proxmox_virtual_environment_user` and `_group`: a plain object, and its `acl` blocks.

use anyhow::Result;
use async_trait::async_trait;
use pve::api::{Options, Phrase};
use tfplugin::{Apply, Attr, Plan, Refresh, Resource, Schema, Value};

use super::fields::{NEVER, date, expiration_date, note, plain_name, seconds, user_id};
use super::grant::{Grant, Subject, path_attribute, role_attribute};
use super::{password, supply};
use crate::proxmox::Proxmox;
use crate::proxmox::checks::{Need, Needs};
use crate::proxmox::object::binding::Bind;
use crate::proxmox::object::text::email_address;
use crate::proxmox::object::{Create, Crud, Update, fill, parse, segments};

pub struct Account {
    pub crud: Crud,
    /// `user` or `group`.
    kind: &'static str,
}

fn acl_blocks() -> Attr {
    let propagate = Attr::bool("propagate", "Whether the role also applies below the path.");
    Attr::block_set(
        "acl",
        "A role on a path. Grants made in any other way are left alone.",
        vec![path_attribute(), role_attribute(), propagate.default(false)],
    )
    .deprecated("Use `proxmox_acl` resources; the blocks keep working.")
}

/// Proxmox puts `x` in `keys` to note that a user has enrolled a second factor.
fn marks_second_factor(keys: &str) -> bool {
    keys == "x" || keys.starts_with("x!")
}

fn user_schema() -> Schema {
    let text = |name, key, doc| note(name, doc).default("").key(key);
    let mut attributes = vec![
        Attr::legacy_id("The user's id."),
        user_id("The name and realm, such as `deploy@pve`.")
            .required()
            .replaces(),
        text("comment", "comment", "A note on the user."),
        text("email", "email", "The user's email address.").validate(email_address),
        text("first_name", "firstname", "The user's first name."),
        text("last_name", "lastname", "The user's last name."),
        Attr::bool(
            "enabled",
            "Whether the user, and the user's tokens, may log in.",
        )
        .default(true)
        .key("enable"),
        expiration_date("When the account expires, in RFC 3339; the default is never.")
            .default(NEVER)
            .key("expire")
            .codec(
                |text| date(text.parse().unwrap_or(0)),
                |date| seconds(date).unwrap_or(0).to_string(),
            ),
        plain_name(Attr::string_set(
            "groups",
            "The groups that the user is in.",
        ))
        .key("groups")
        .absent(Value::List(Vec::new())),
        Attr::string("keys", "Yubico key ids, for a realm that demands them.")
            .default("")
            .matching("[0-9a-zA-Z!=]*", "made of letters, digits, `!` and `=`")
            .normalized(|keys| match marks_second_factor(keys.text()) {
                true => "".into(),
                false => keys.clone(),
            })
            .key("keys"),
        acl_blocks(),
    ];
    attributes.extend(password::attributes());
    Schema::new("A user of Proxmox VE.", attributes)
        .legacy()
        .import_id("`<name>@<realm>`")
}

fn user_needs(user: &Value, needs: &mut Needs) {
    if let Some((_, realm)) = user["user_id"].text().rsplit_once('@')
        && user["id"].is_unknown()
    {
        needs.privilege(
            "user_id",
            format!("/access/realm/{realm}"),
            "Realm.AllocateUser",
        );
    }
    if user["groups"].is_empty() {
        needs.privilege("user_id", "/access/groups", "User.Modify");
    }
    for group in user["groups"].strings() {
        let paths = vec!["/access/groups".into(), format!("/access/groups/{group}")];
        let any_of = vec!["User.Modify"];
        needs.add("groups", Need::Privilege { paths, any_of });
    }
}

pub fn user() -> Account {
    let crud = Crud {
        path: |user| segments("access/users/{user_id}", user),
        id: |user| fill("{user_id}", user),
        import: |id| parse("{user_id}", id),
        create: Create::InParent("userid"),
        update: Update::Blanks,
        // Whoever administers only some groups is judged by this parameter.
        always: &["groups"],
        gone: Some(Phrase::NoSuchUser),
        needs: user_needs,
        options: |reply| {
            let mut options = Options::from_reply(reply);
            if options.get("keys").is_some_and(marks_second_factor) {
                options.remove("keys");
            }
            options
        },
        ..Crud::new(user_schema())
    };
    Account { crud, kind: "user" }
}

pub fn group() -> Account {
    let attributes = vec![
        Attr::legacy_id("The group's name."),
        plain_name(Attr::string("group_id", "The group's name."))
            .required()
            .replaces(),
        note("comment", "A note on the group.")
            .default("")
            .key("comment"),
        Attr::string_set("members", "The users in the group.")
            .read_only()
            .key("members")
            .absent(Value::List(Vec::new())),
        acl_blocks(),
    ];
    let schema = Schema::new("A group of users.", attributes);
    let crud = Crud {
        path: |group| segments("access/groups/{group_id}", group),
        id: |group| fill("{group_id}", group),
        import: |id| parse("{group_id}", id),
        create: Create::InParent("groupid"),
        update: Update::Blanks,
        gone: Some(Phrase::NoSuchGroupOrRole),
        needs: |_, needs| needs.privilege("group_id", "/access/groups", "Group.Allocate"),
        ..Crud::new(schema.legacy().import_id("`<group_id>`"))
    };
    Account {
        crud,
        kind: "group",
    }
}

impl Account {
    pub fn subject<'a>(&self, account: &'a Value) -> Subject<'a> {
        Subject {
            kind: self.kind,
            id: account[format!("{}_id", self.kind).as_str()].text(),
        }
    }

    /// Gives before it revokes: the provider itself may live on these grants.
    async fn write_grants(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let subject = self.subject(&apply.planned);
        let (held, wanted) = (apply.prior["acl"].items(), apply.planned["acl"].items());
        for block in wanted.iter().filter(|block| !held.contains(block)) {
            Grant::new(subject, block).give(pve).await?;
            // Should a later step fail, the state must know of this grant to revoke it one day.
            if !apply.state["acl"].items().contains(block) {
                let known = apply.state["acl"].items().iter().chain([block]);
                apply.state.set("acl", Value::list(known));
            }
        }
        for grant in held.iter().map(|block| Grant::new(subject, block)) {
            if !wanted
                .iter()
                .any(|block| grant.is_same_entry(&Grant::new(subject, block)))
            {
                grant.revoke(pve).await?;
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Resource<Proxmox> for Account {
    fn schema(&self) -> Schema {
        self.crud.schema()
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        if plan.creates() && !self.subject(&plan.planned).id.is_ascii() {
            let detail = "Proxmox keeps its users in a file without an encoding, and cannot be \
                relied on to find a name again that is not ASCII. Put that in `first_name` and `last_name`.";
            plan.diagnostics.error("user_id", "Invalid user_id", detail);
        }
        self.crud.plan(pve, plan).await?;
        let Some(pve) = pve.filter(|_| plan.writes()) else {
            return Ok(());
        };
        password::check(pve, plan).await?;
        let planned = plan.planned.clone();
        for block in planned["acl"].items() {
            if block["path"].is_known() && !plan.prior["acl"].items().contains(block) {
                Grant::new(self.subject(&planned), block)
                    .check(pve, plan, |_| "acl")
                    .await?;
            }
        }
        supply::of_account(pve, plan, self.kind).await;
        Ok(())
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let secrets = password::given(&apply.config).map(|password| ("password", password));
        let secrets = secrets.into_iter().collect();
        self.crud.post(pve, apply, secrets).await?;
        pve.cluster.forget_lists();
        self.write_grants(pve, apply).await
    }

    async fn read(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        let Some(account) = self.crud.read(pve, refresh).await? else {
            return Ok(None);
        };
        let mut blocks = Vec::new();
        for block in account["acl"].items() {
            let propagate = Grant::new(self.subject(&account), block)
                .read(pve, refresh)
                .await?;
            blocks.extend(propagate.map(|propagate| block.clone().with("propagate", propagate)));
        }
        Ok(Some(account.with("acl", blocks)))
    }

    async fn update(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        self.crud.update(pve, apply).await?;
        pve.cluster.forget_lists();
        self.write_grants(pve, apply).await?;
        password::change(pve, apply).await
    }

    async fn delete(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        self.crud.delete(pve, apply).await?;
        pve.cluster.forget_lists();
        Ok(())
    }

    async fn import(&self, pve: &Proxmox, id: &str) -> Result<Value> {
        self.crud.import(pve, id).await
    }
}
