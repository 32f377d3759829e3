//! The data sources for one account, one plugin, and all plugins.

use anyhow::Result;
use async_trait::async_trait;
use pve::api::{Fields, Request};
use tfplugin::{Attr, DataSource, Nesting, Query, Schema, Value};

use super::plugin;
use crate::proxmox::Proxmox;
use crate::proxmox::object::binding::{self, Bind};
use crate::proxmox::object::output;
use crate::proxmox::object::rows::{Rows, picked};
use crate::proxmox::object::section::section_name;

pub struct Account;

#[async_trait]
impl DataSource<Proxmox> for Account {
    fn schema(&self) -> Schema {
        let text = |name, doc| Attr::string(name, doc).read_only();
        let account = vec![
            Attr::strings("contact", "Its contacts, as URLs.").read_only(),
            text("created_at", "When it was registered."),
            text("status", "Such as `valid`."),
        ];
        let attributes = vec![
            section_name("name", "The account's name; by default `default`."),
            Attr::nested(
                "account",
                Nesting::Single,
                "What the authority says of it.",
                account,
            )
            .read_only(),
            text("directory", "The authority's directory."),
            text("location", "The account's URL."),
            text("tos", "The terms that it accepted."),
        ];
        Schema::new("An ACME account. Only `root@pam` may read one.", attributes)
    }

    async fn read(&self, pve: &Proxmox, query: &mut Query) -> Result<Value> {
        let name = query.config["name"].filled().unwrap_or("default");
        let reply = pve
            .api
            .send(Request::get(["cluster", "acme", "account", name]))
            .await?;
        let account = &reply["account"];
        let contacts = account["contact"]
            .rows()
            .iter()
            .filter_map(|it| it.as_str());
        let account = Value::object([
            ("contact", Value::list(contacts)),
            ("created_at", account.text("createdAt").into()),
            ("status", account.text("status").into()),
        ]);
        let found = query.config.clone().with("account", account);
        let names = ["directory", "location", "tos"].into_iter();
        Ok(names.fold(found, |found, name| found.with(name, reply.text(name))))
    }
}

fn plugin_fields() -> Vec<Attr> {
    let own = vec![
        section_name("plugin", "The plugin's name.")
            .required()
            .key("plugin"),
        Attr::string("type", "`dns` or `standalone`.").key("type"),
    ];
    [
        own,
        picked(&plugin::attributes(), "api data digest validation_delay"),
    ]
    .concat()
}

pub fn plugins() -> Rows {
    Rows {
        is_nested: true,
        options: plugin::options,
        ..Rows::new(
            "cluster/acme/plugins",
            "plugins",
            "The ACME plugins, with their secrets.",
            plugin_fields,
        )
    }
}

pub struct Plugin;

#[async_trait]
impl DataSource<Proxmox> for Plugin {
    fn schema(&self) -> Schema {
        let fields = plugin_fields().into_iter();
        let fields = fields.map(|it| if it.name == "plugin" { it } else { output(&it) });
        Schema::new("An ACME plugin, with its secrets.", fields.collect())
    }

    async fn read(&self, pve: &Proxmox, query: &mut Query) -> Result<Value> {
        let request = Request::get(["cluster", "acme", "plugins", query.config["plugin"].text()]);
        let options = plugin::options(&pve.api.send(request).await?);
        Ok(Value::declared(&plugin_fields(), |it| {
            binding::read(it, &options, "").into()
        }))
    }
}
