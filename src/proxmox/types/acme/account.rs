//! `proxmox_acme_account`

use pve::api::{Fields, Options, Phrase};
use pve::ids::split_list;
use tfplugin::Attr;

use crate::proxmox::checks::Supply;
use crate::proxmox::object::binding::Bind;
use crate::proxmox::object::section::section_name;
use crate::proxmox::object::{Names, Object, Plural};

pub fn account() -> Object {
    let doc = "An account with an ACME authority. Destroying this deactivates it there for good.";
    let path = "cluster/acme/account/{name}";
    Object {
        supplies: Some(|name| Supply::AcmeAccount(name)),
        gone: Some(Phrase::NoSuchAcmeAccount),
        writes_in_tasks: true,
        plural: Some(Plural {
            name: "acme_accounts",
            doc: "The names of the ACME accounts.",
            attribute: "accounts",
            filter: None,
        }),
        needs: |_, needs| needs.root("name", "manage an ACME account"),
        options: |reply| {
            let (account, mut options) = (&reply["account"], Options::from_reply(reply));
            options.set("contact", account.text("contact").replace("mailto:", ""));
            options.set("created", account.text("createdAt"));
            options.set("tos_url", reply.text("tos"));
            options
        },
        // Some authorities, Let's Encrypt among them, keep no contact.
        reconcile: |fresh, old| fresh.set("contact", fresh["contact"].or(&old["contact"]).clone()),
        ..Object::new(Names::Both("acme_account"), path, doc, attributes)
    }
}

fn attributes() -> Vec<Attr> {
    let text = |name, key, doc| Attr::string(name, doc).key(key);
    let url = |name, key, doc| text(name, key, doc).matching(r"https?://\S+", "a URL");
    let secret = |name, key, doc| text(name, key, doc).sensitive().creation_secret();
    vec![
        section_name("name", "The account's name in Proxmox.")
            .computed()
            .default("default")
            .replaces(),
        text("contact", "contact", "Email addresses, joined by commas.")
            .required()
            .matching(r"\s*([^\s@,;]+@[^\s@,;]+[\s,;]*)+", "email addresses")
            .normalized(|all| Vec::from_iter(split_list(all.text())).join(",").into()),
        url("directory", "directory", "By default, Let's Encrypt's.")
            .computed()
            .replaces(),
        url("tos", "tos_url", "The terms that its registration accepts.")
            .computed()
            .at_creation(),
        secret(
            "eab_kid",
            "eab-kid",
            "An external key's id. Another one replaces the account.",
        )
        .requires("eab_hmac_key"),
        secret(
            "eab_hmac_key",
            "eab-hmac-key",
            "That key. Another one replaces the account.",
        )
        .requires("eab_kid"),
        text("location", "location", "The account's URL.").read_only(),
        text("created_at", "created", "When it was registered.").read_only(),
    ]
}
