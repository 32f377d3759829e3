//! What all types of realm share.

use anyhow::Result;
use pve::api::{Fields, Phrase, Request};
use tfplugin::Attr;

use crate::proxmox::Proxmox;
use crate::proxmox::object::binding::{Bind, trimmed_text};
use crate::proxmox::object::text::{not_zero, one_line, trimmed_line};
use crate::proxmox::object::{Names, Object, Tenant};

pub fn realm(
    names: Names,
    kind: &'static str,
    doc: &'static str,
    attributes: fn() -> Vec<Attr>,
) -> Object {
    Object {
        subtype: Some(kind),
        gone: Some(Phrase::NoSuchRealm),
        takes_digest: true,
        read_with: Some(("/access/realm", "Realm.Allocate")),
        write_with: Some(("/access/realm", "Realm.Allocate")),
        tenants: Some(|pve, realm| Box::pin(users(pve, realm["realm"].text()))),
        ..Object::new(names, "access/domains/{realm}", doc, attributes)
    }
}

/// Proxmox would keep them with their grants, for whoever next makes a realm of that name.
async fn users(pve: &Proxmox, realm: &str) -> Result<Vec<Tenant>> {
    let users = pve.api.send(Request::get(["access", "users"])).await?;
    let ids = users.rows().iter().map(|row| row.text("userid"));
    let own = ids.filter(|id| id.rsplit_once('@').is_some_and(|it| it.1 == realm));
    Ok(own.map(|id| Tenant::new(format!("user {id}"))).collect())
}

pub fn name() -> Attr {
    let name = Attr::string(
        "realm",
        "The realm's name, which follows the `@` of its users.",
    );
    name.required().replaces().matching(
        "[A-Za-z][A-Za-z0-9._-]{1,31}",
        "a letter, then 1 to 31 letters, digits, `.`, `_` or `-`",
    )
}

pub fn line(name: &'static str, key: &'static str, doc: &'static str) -> Attr {
    trimmed_line(Attr::string(name, doc)).key(key).unencoded()
}

pub fn common() -> Vec<Attr> {
    vec![
        Attr::string("id", "The same as `realm`.").read_only(),
        name(),
        Attr::string("comment", "What the login page shows for it.")
            .validate(not_zero)
            .validate(one_line)
            .normalized(trimmed_text)
            .key("comment"),
    ]
}

pub const DEFAULT: &str = "Whether the login page offers it first. Only one realm can be so.";
