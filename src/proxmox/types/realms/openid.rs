//! `proxmox_realm_openid`

use tfplugin::Attr;

use super::realm::{DEFAULT, common, line, realm};
use crate::proxmox::object::binding::Bind;
use crate::proxmox::object::secret::with_twin;
use crate::proxmox::object::{Names, Object, ResetOnRemoval};

pub fn openid() -> Object {
    let doc = "An OpenID Connect provider whose users can log in.";
    realm(Names::Both("realm_openid"), "openid", doc, attributes)
}

fn attributes() -> Vec<Attr> {
    let flag = |name, key, doc| {
        let flag = Attr::bool(name, doc)
            .computed()
            .key(key)
            .extend(ResetOnRemoval);
        // Proxmox takes this one alone to be on where it is missing.
        if name == "query_userinfo" {
            flag
        } else {
            flag.absent(false)
        }
    };
    let key = Attr::string(
        "client_key",
        "The client's secret. It is stored in the state.",
    );
    let key = key.sensitive().key("client-key").unreadable();
    let own = vec![
        flag("default", "default", DEFAULT),
        line("issuer_url", "issuer-url", "The provider's URL.").required(),
        line("client_id", "client-id", "The client's id there.").required(),
        line(
            "username_claim",
            "username-claim",
            "The claim that names a user.",
        )
        .replaces(),
        flag(
            "autocreate",
            "autocreate",
            "Whether a first login makes the user.",
        ),
        line(
            "groups_claim",
            "groups-claim",
            "The claim that lists a user's groups.",
        ),
        flag(
            "groups_autocreate",
            "groups-autocreate",
            "Whether a login makes those groups.",
        ),
        flag(
            "groups_overwrite",
            "groups-overwrite",
            "Whether it takes the user out of all others.",
        ),
        line(
            "scopes",
            "scopes",
            "The scopes to ask for; at first `email profile`.",
        )
        .computed(),
        line("prompt", "prompt", "Such as `login` or `consent`."),
        line(
            "acr_values",
            "acr-values",
            "The classes of authentication to ask for.",
        ),
        line(
            "audiences",
            "audiences",
            "Further audiences that a token may have.",
        ),
        flag(
            "query_userinfo",
            "query-userinfo",
            "Whether claims are also read from the userinfo endpoint.",
        ),
    ];
    [
        common(),
        own,
        with_twin(key, "client_key_wo", "client_key_wo_version"),
    ]
    .concat()
}
