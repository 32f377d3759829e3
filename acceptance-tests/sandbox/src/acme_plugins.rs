//! `/cluster/acme/plugins`.

use crate::{
    property,
    router::Guard,
    section::{Guards, Hooks, Kind, Table, Update, Wording},
};
use base64::prelude::{BASE64_STANDARD, Engine};

const MODIFY: Guard = Guard::All("/", &["Sys.Modify"]);

pub static TABLE: Table = Table {
    path: "/cluster/acme/plugins",
    id: "id",
    kinds: &[
        Kind::new("dns", "api", "data disable nodes validation-delay"),
        Kind::new("standalone", "", "disable nodes"),
    ],
    numbers: "disable validation-delay",
    guards: Guards {
        list: MODIFY,
        read: MODIFY,
        create: MODIFY,
        update: MODIFY,
        delete: MODIFY,
    },
    lock: "file-priv_acme_plugins_cfg",
    update: Update::Usual,
    wording: Wording {
        taken: "ACME plugin ID '{}' already exists",
        missing: "ACME plugin '{}' not defined",
        missing_on_update: "ACME plugin ID '{}' does not exist",
        missing_on_delete: None,
        create_failed: "",
        update_failed: "",
        delete_failed: "",
    },
    read: |cluster, _| {
        let mut all = cluster.acme_plugins.clone();
        (all.entry("standalone".to_owned()))
            .or_insert_with(|| property::from_pairs(&[("type", "standalone")]));
        all
    },
    write: |cluster, _, all| {
        cluster.acme_plugins = all;
        Ok(())
    },
    hooks: Hooks {
        show: |_, _, id, entry| {
            entry["plugin"] = id.into();
            entry.as_object_mut().map(|it| it.remove("id"));
            // The bytes are taken for Latin-1.
            if let Some(Ok(bytes)) = entry["data"].as_str().map(|it| BASE64_STANDARD.decode(it)) {
                entry["data"] = String::from_iter(bytes.into_iter().map(char::from)).into();
            }
        },
        ..Hooks::NONE
    },
};
