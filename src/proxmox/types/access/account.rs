//! `proxmox_virtual_environment_user` and `_group`: a plain object, and its `acl` blocks.

use anyhow::Result;
use async_trait::async_trait;
use pve::api::{Options, Phrase};
use serde_json::Value as Json;
use tfplugin::{Apply, Attr, Plan, Refresh, Value};

use super::fields::{NEVER, date, expiration_date, note, plain_name, seconds, user_id};
use super::grant::{Grant, Subject, path_attribute, role_attribute};
use super::{password, supply};
use crate::proxmox::Proxmox;
use crate::proxmox::checks::{Need, Needs};
use crate::proxmox::object::binding::Bind;
use crate::proxmox::object::succession::{Link, Parent};
use crate::proxmox::object::text::email_address;
use crate::proxmox::object::{Hooks, Managed, Names, Object, Outdates, Update};

struct Account {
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

fn user_attributes() -> Vec<Attr> {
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
    attributes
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

pub fn user() -> Object {
    let doc = "A user of Proxmox VE.";
    Object {
        legacy: true,
        import_id: Some("`<name>@<realm>`"),
        update: Update::Blanks,
        // Whoever administers only some groups is judged by this parameter.
        always: &["groups"],
        gone: Some(Phrase::NoSuchUser),
        outdates: Outdates::Lists,
        needs: user_needs,
        options: |reply| {
            let mut options = Options::from_reply(reply);
            if options.get("keys").is_some_and(marks_second_factor) {
                options.remove("keys");
            }
            options
        },
        as_parent: |id| Some(Parent::User(id)),
        links: |user| Account { kind: "user" }.links(user),
        hooks: &Account { kind: "user" },
        ..Object::new(
            Names::Long("user"),
            "access/users/{user_id=userid}",
            doc,
            user_attributes,
        )
    }
}

fn group_attributes() -> Vec<Attr> {
    vec![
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
    ]
}

pub fn group() -> Object {
    let doc = "A group of users.";
    Object {
        legacy: true,
        update: Update::Blanks,
        gone: Some(Phrase::NoSuchGroupOrRole),
        outdates: Outdates::Lists,
        write_with: Some(("/access/groups", "Group.Allocate")),
        as_parent: |id| Some(Parent::Group(id)),
        links: |group| Account { kind: "group" }.links(group),
        hooks: &Account { kind: "group" },
        ..Object::new(
            Names::Long("group"),
            "access/groups/{group_id=groupid}",
            doc,
            group_attributes,
        )
    }
}

impl Account {
    fn subject<'a>(&self, account: &'a Value) -> Subject<'a> {
        Subject {
            kind: self.kind,
            id: account[format!("{}_id", self.kind).as_str()].text(),
        }
    }

    fn links(&self, account: &Value) -> Vec<Link> {
        let subject = self.subject(account);
        let grants = (account["acl"].items().iter()).map(|it| Grant::new(subject, it).link());
        let places = account.get("groups").strings().map(|group| Link::InGroup {
            group: group.into(),
            user: subject.id.into(),
        });
        grants.chain(places).collect()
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
impl Hooks for Account {
    async fn plan(&self, pve: &Proxmox, plan: &mut Plan) -> Result<()> {
        if plan.creates() && !self.subject(&plan.planned).id.is_ascii() {
            let detail = "Proxmox keeps its users in a file without an encoding, and cannot be \
                relied on to find a name again that is not ASCII. Put that in `first_name` and `last_name`.";
            plan.diagnostics.error("user_id", "Invalid user_id", detail);
        }
        if self.kind == "user" {
            password::check(pve, plan).await?;
        }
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

    fn secrets(&self, config: &Value) -> Options {
        let password = (self.kind == "user")
            .then(|| password::given(config))
            .flatten();
        Options::from_iter(password.map(|password| ("password", password)))
    }

    async fn created(&self, pve: &Proxmox, apply: &mut Apply, _: &Json) -> Result<()> {
        self.write_grants(pve, apply).await
    }

    async fn read(
        &self,
        object: &Managed,
        pve: &Proxmox,
        refresh: &mut Refresh,
    ) -> Result<Option<Value>> {
        let Some(account) = object.read(pve, &refresh.prior, refresh.imported).await? else {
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

    async fn updated(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        self.write_grants(pve, apply).await?;
        match self.kind {
            "user" => password::change(pve, apply).await,
            _ => Ok(()),
        }
    }
}
