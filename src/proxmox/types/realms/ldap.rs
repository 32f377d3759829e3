//! `proxmox_realm_ldap`

use tfplugin::{Attr, Value};

use super::realm::{DEFAULT, common, line, realm};
use crate::proxmox::object::binding::Bind;
use crate::proxmox::object::secret::with_twin;
use crate::proxmox::object::{Names, Object};

pub fn ldap() -> Object {
    let doc = "An LDAP directory whose users can log in.";
    realm(Names::Both("realm_ldap"), "ldap", doc, attributes)
}

/// As Proxmox prints them.
fn sorted_options(text: &Value) -> Value {
    let options = text
        .text()
        .split(',')
        .map(str::trim)
        .filter(|it| !it.is_empty());
    let mut options =
        Vec::from_iter(options.map(|it| it.replace("=true", "=1").replace("=false", "=0")));
    options.sort();
    options.join(",").into()
}

fn attributes() -> Vec<Attr> {
    let flag =
        |name, key, default: bool, doc| Attr::bool(name, doc).computed().default(default).key(key);
    let server = |name, doc| {
        Attr::string(name, doc)
            .matching(r"[A-Za-z0-9.:-]*", "a host's name or address")
            .key(name)
    };
    let password = Attr::string(
        "bind_password",
        "The password of `bind_dn`. It is stored in the state.",
    );
    let password = password
        .sensitive()
        .requires("bind_dn")
        .key("password")
        .unreadable();
    let own = vec![
        flag("default", "default", false, DEFAULT),
        server("server1", "The server.").required(),
        server("server2", "The server to fall back on."),
        Attr::int("port", "By default 389, or 636 for `ldaps`.")
            .between(1, 65535)
            .key("port"),
        Attr::string("mode", "How the connection is secured.")
            .one_of(&["ldap", "ldaps", "ldap+starttls"])
            .conflicts_with("secure")
            .key("mode"),
        flag("secure", "secure", false, "Whether it uses `ldaps`.").deprecated("Use `mode`."),
        Attr::string("ssl_version", "The version of TLS.")
            .one_of(&["tlsv1", "tlsv1_1", "tlsv1_2", "tlsv1_3"])
            .key("sslversion"),
        flag(
            "verify",
            "verify",
            false,
            "Whether the server's certificate is checked.",
        ),
        line(
            "ca_path",
            "capath",
            "The trusted certificates, on the nodes.",
        ),
        line("cert_path", "cert", "A client certificate, on the nodes.").requires("cert_key_path"),
        line("cert_key_path", "certkey", "Its key.").requires("cert_path"),
        line("base_dn", "base_dn", "Where the users are.").required(),
        line("bind_dn", "bind_dn", "Who searches the directory."),
        line(
            "user_attr",
            "user_attr",
            "The attribute that holds a user's name.",
        )
        .computed()
        .default("uid"),
        flag(
            "case_sensitive",
            "case-sensitive",
            true,
            "Whether the letter case of a name counts.",
        ),
        line("filter", "filter", "Narrows the users of a sync."),
        line(
            "user_classes",
            "user_classes",
            "The object classes of users, joined by commas.",
        ),
        line("group_dn", "group_dn", "Where the groups are."),
        line(
            "group_filter",
            "group_filter",
            "Narrows the groups of a sync.",
        ),
        line(
            "group_classes",
            "group_classes",
            "The object classes of groups, joined by commas.",
        ),
        line(
            "group_name_attr",
            "group_name_attr",
            "The attribute that holds a group's name.",
        ),
        line(
            "sync_attributes",
            "sync_attributes",
            "What a sync copies, such as `email=mail`.",
        ),
        Attr::string(
            "sync_defaults_options",
            "The defaults of a sync, such as `scope=both,enable-new=1`.",
        )
        .matching(
            r"(\s*(scope|enable-new|remove-vanished)=[a-z01;]+\s*(,|$))*",
            "`scope`, `enable-new` and `remove-vanished`, as in `scope=both,enable-new=1`",
        )
        .normalized(sorted_options)
        .key("sync-defaults-options"),
    ];
    let password = with_twin(password, "bind_password_wo", "bind_password_wo_version");
    [common(), own, password].concat()
}
