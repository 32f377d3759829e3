//! The data sources for one, and for all, of the users, groups and roles.

use anyhow::Result;
use async_trait::async_trait;
use pve::api::{Fields, Options, Request};
use pve::ids::split_list;
use serde_json::Value as Json;
use tfplugin::{Attr, DataSource, Nesting, Provider, Query, Schema, Type, Value};

use super::fields::date;
use super::grant::{Subject, hidden_grants};
use crate::proxmox::Proxmox;

/// A fact about an object: an attribute of the source for one, a list in the source for all.
struct Column {
    one: Option<&'static str>,
    all: Option<&'static str>,
    of: Type,
    doc: &'static str,
    read: Box<dyn Fn(&Json) -> Value + Send + Sync>,
}

/// An empty name leaves the column out of that source.
fn column(
    [one, all]: [&'static str; 2],
    of: Type,
    doc: &'static str,
    read: impl Fn(&Json) -> Value + Send + Sync + 'static,
) -> Column {
    let [one, all] = [one, all].map(|name| Some(name).filter(|name| !name.is_empty()));
    Column {
        one,
        all,
        of,
        doc,
        read: Box::new(read),
    }
}

fn text(names: [&'static str; 2], key: &'static str, doc: &'static str) -> Column {
    column(names, Type::String, doc, move |row| row.text(key).into())
}

fn sorted(list: &str) -> Value {
    let mut items: Vec<_> = split_list(list).collect();
    items.sort_unstable();
    Value::list(items)
}

struct Kind {
    /// `user`, `group` or `role`.
    name: &'static str,
    id: &'static str,
    docs: [&'static str; 2],
    /// Without any of these on `/access/groups`, Proxmox leaves objects out of the list.
    listed_with: &'static [&'static str],
    columns: Vec<Column>,
}

fn users() -> Kind {
    Kind {
        name: "user",
        id: "user_id",
        docs: [
            "One user.",
            "All users, as parallel lists in the order of `user_ids`.",
        ],
        listed_with: &["Sys.Audit", "User.Modify"],
        columns: vec![
            text(["", "user_ids"], "userid", "The name and realm."),
            text(["comment", "comments"], "comment", "The note on the user."),
            text(["email", "emails"], "email", "The email address."),
            text(
                ["first_name", "first_names"],
                "firstname",
                "The first name.",
            ),
            text(["last_name", "last_names"], "lastname", "The last name."),
            text(["keys", "keys"], "keys", "The Yubico key ids."),
            column(
                ["enabled", "enabled"],
                Type::Bool,
                "Whether the user may log in.",
                |row| (row.int("enable") != Some(0)).into(),
            ),
            column(
                ["expiration_date", "expiration_dates"],
                Type::String,
                "When the account expires; the start of 1970 is never.",
                |row| date(row.int("expire").unwrap_or(0)),
            ),
            column(
                ["groups", "groups"],
                Type::String.list(),
                "The groups that the user is in.",
                |row| sorted(&row.text("groups")),
            ),
        ],
    }
}

fn groups() -> Kind {
    Kind {
        name: "group",
        id: "group_id",
        docs: [
            "One group of users.",
            "All groups, as parallel lists in the order of `group_ids`.",
        ],
        listed_with: &["Sys.Audit", "User.Modify", "Group.Allocate"],
        columns: vec![
            text(["", "group_ids"], "groupid", "The name."),
            text(["comment", "comments"], "comment", "The note on the group."),
            column(
                ["members", ""],
                Type::String.set(),
                "The users in the group.",
                |row| sorted(&row.text("members")),
            ),
        ],
    }
}

fn roles() -> Kind {
    let (set, doc) = (Type::String.set(), "What the role allows.");
    Kind {
        name: "role",
        id: "role_id",
        docs: [
            "One role.",
            "All roles, as parallel lists in the order of `role_ids`.",
        ],
        listed_with: &[],
        columns: vec![
            text(["", "role_ids"], "roleid", "The name."),
            column(
                ["", "special"],
                Type::Bool,
                "Whether the role is built in.",
                |row| row.flag("special").into(),
            ),
            column(["", "privileges"], set.clone(), doc, |row| {
                sorted(&row.text("privs"))
            }),
            column(["privileges", ""], set, doc, |role| {
                Value::list(Options::from_reply(role).iter().map(|(name, _)| name))
            }),
        ],
    }
}

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    provider
        .data_source(&["proxmox_virtual_environment_user"], One(users()))
        .data_source(&["proxmox_virtual_environment_users"], All(users()))
        .data_source(&["proxmox_virtual_environment_group"], One(groups()))
        .data_source(&["proxmox_virtual_environment_groups"], All(groups()))
        .data_source(&["proxmox_virtual_environment_role"], One(roles()))
        .data_source(&["proxmox_virtual_environment_roles"], All(roles()))
}

struct One(Kind);

impl One {
    fn holds_grants(&self) -> bool {
        self.0.name != "role"
    }
}

#[async_trait]
impl DataSource<Proxmox> for One {
    fn schema(&self) -> Schema {
        let mut attributes = vec![
            Attr::legacy_id("The id that was asked for."),
            Attr::string(self.0.id, "The id to look up.").required(),
        ];
        let columns = self.0.columns.iter();
        attributes.extend(
            columns.filter_map(|c| Some(Attr::typed(c.one?, c.of.clone(), c.doc).read_only())),
        );
        if self.holds_grants() {
            let fields = vec![
                Attr::string("path", "Where the role applies."),
                Attr::bool("propagate", "Whether it also applies below the path."),
                Attr::string("role_id", "The role."),
            ];
            attributes.push(
                Attr::records("acl", Nesting::Set, "The roles granted to it.", fields).read_only(),
            );
        }
        Schema::new(self.0.docs[0], attributes).legacy()
    }

    async fn read(&self, pve: &Proxmox, query: &mut Query) -> Result<Value> {
        let (kind, id) = (self.0.name, query.config[self.0.id].text());
        let reply = pve
            .api
            .send(Request::get(["access", &format!("{kind}s"), id]))
            .await?;
        let columns = self
            .0
            .columns
            .iter()
            .filter_map(|c| Some((c.one?, (c.read)(&reply))));
        let object = Value::object(columns).with("id", id);
        if !self.holds_grants() {
            return Ok(object);
        }
        if !pve.cluster.may("/access", "Sys.Audit").await? {
            query.diagnostics.push(hidden_grants(pve).await.softened());
        }
        let acl = pve.cluster.access_list("acl").await?;
        let grants = acl
            .rows()
            .iter()
            .filter(|row| Subject { kind, id }.holds(row));
        let grants = grants.map(|row| {
            Value::object([
                ("path", row.text("path").into()),
                ("propagate", (row.int("propagate") != Some(0)).into()),
                ("role_id", row.text("roleid").into()),
            ])
        });
        Ok(object.with("acl", Value::list(grants)))
    }
}

struct All(Kind);

#[async_trait]
impl DataSource<Proxmox> for All {
    fn schema(&self) -> Schema {
        let columns = self.0.columns.iter();
        let lists = columns
            .filter_map(|c| Some(Attr::typed(c.all?, c.of.clone().list(), c.doc).read_only()));
        let id = Attr::legacy_id("A constant.");
        Schema::new(self.0.docs[1], std::iter::once(id).chain(lists).collect()).legacy()
    }

    async fn read(&self, pve: &Proxmox, query: &mut Query) -> Result<Value> {
        let Kind {
            name,
            listed_with,
            columns,
            ..
        } = &self.0;
        let plural = format!("{name}s");
        let mut whole = listed_with.is_empty();
        for privilege in *listed_with {
            whole = whole || pve.cluster.may("/access/groups", privilege).await?;
        }
        if !whole {
            let advice = pve
                .cluster
                .how_to_grant("/access/groups", &["Sys.Audit"])
                .await;
            let detail = format!(
                "Without Sys.Audit on /access/groups, Proxmox leaves {plural} out of the list. {advice}"
            );
            query
                .diagnostics
                .warn("", format!("Some {plural} may be hidden"), detail);
        }
        // A user's groups come only with `full`.
        let request =
            Request::get(["access", &plural]).maybe("full", (*name == "user").then_some(1));
        let reply = pve.api.send(request).await?;
        let mut rows: Vec<_> = reply.rows().iter().collect();
        rows.sort_by_cached_key(|row| row.text(&format!("{name}id")));
        let lists = columns
            .iter()
            .filter_map(|c| Some((c.all?, Value::list(rows.iter().map(|row| (c.read)(row))))));
        Ok(Value::object(lists).with("id", plural))
    }
}
