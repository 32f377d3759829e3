//! `proxmox_storage_pbs`

use anyhow::Result;
use async_trait::async_trait;
use pve::api::{Fields, Options};
use serde_json::Value as Json;
use tfplugin::{Apply, Attr, Diagnostic, Diagnostics, Plan, Value};

use super::definition::{self, backups, common, definition, fixed};
use crate::proxmox::Proxmox;
use crate::proxmox::checks::PlannedStorage;
use crate::proxmox::object::binding::Bind;
use crate::proxmox::object::secret::{require_password, with_twin};
use crate::proxmox::object::text::trimmed_line;
use crate::proxmox::object::{Hooks, Names, Object};

const KEY: &str = "encryption-key";
const FINGERPRINT: &str = "encryption_key_fingerprint";

pub fn pbs() -> Object {
    let doc = "A datastore of Proxmox Backup Server as a storage. Destroying this leaves the backups, and deletes the cluster's copy of their key.";
    Object {
        validate,
        warn_at_destroy: |state| key_goes(state, "is deleted with the storage"),
        hooks: &Pbs,
        ..definition(Names::Both("storage_pbs"), "pbs", doc, attributes)
    }
}

fn attributes() -> Vec<Attr> {
    let key = Attr::string(
        "encryption_key",
        "The key that encrypts the backups, as JSON.",
    );
    let key = key.sensitive().key(KEY).unreadable();
    let own = vec![
        definition::server(),
        trimmed_line(fixed(
            "datastore",
            "datastore",
            "The datastore on the server.",
        )),
        trimmed_line(Attr::string(
            "username",
            "The user or the token, such as `backup@pbs`.",
        ))
        .required()
        .key("username"),
        trimmed_line(Attr::string("namespace", "The namespace in the datastore.")).key("namespace"),
        Attr::string(
            "fingerprint",
            "The SHA-256 fingerprint of the server's certificate.",
        )
        .matching(
            "(([A-Fa-f0-9]{2}:){31}[A-Fa-f0-9]{2})?",
            "32 pairs of hex digits, joined by `:`",
        )
        .key("fingerprint"),
        Attr::bool(
            "generate_encryption_key",
            "Whether Proxmox makes a key. Changing it replaces the storage.",
        ),
        Attr::string(
            "generated_encryption_key",
            "That key. Keep a copy outside the cluster.",
        )
        .read_only()
        .sensitive(),
        Attr::string(FINGERPRINT, "The fingerprint of the key in use.")
            .read_only()
            .key(KEY),
        backups(),
    ];
    let key = with_twin(key, "encryption_key_wo", "encryption_key_wo_version");
    [common(&["backup"]), definition::password(), key, own].concat()
}

fn validate(config: &Value, diagnostics: &mut Diagnostics) {
    definition::validate(config, diagnostics);
    require_password(config, diagnostics);
    for name in ["encryption_key", "encryption_key_wo"] {
        let Some(key) = config[name].filled() else {
            continue;
        };
        if config["generate_encryption_key"].is_true() {
            diagnostics.error(
                name,
                "Two encryption keys",
                "Give a key, or set `generate_encryption_key`, but not both.",
            );
        } else if !serde_json::from_str::<Json>(key).is_ok_and(|it| it.get("data").is_some()) {
            let detail =
                "It must be the JSON that `proxmox-backup-client key create --kdf none` writes.";
            diagnostics.error(name, "Invalid encryption key", detail);
        }
    }
}

fn key_goes(state: &Value, fate: &str) -> Option<Diagnostic> {
    let id = state["id"].text();
    let detail = format!(
        "The backups that it encrypted cannot be restored without it. Unless you have a copy, first save /etc/pve/priv/storage/{id}.enc from a node."
    );
    let warning = Diagnostic::warning(format!("The encryption key of {id} {fate}"), detail);
    state[FINGERPRINT].filled().map(|_| warning)
}

struct Pbs;

#[async_trait]
impl Hooks for Pbs {
    async fn plan(&self, _: &Proxmox, plan: &mut Plan) -> Result<()> {
        PlannedStorage::announce(&plan.planned);
        if plan.creates() {
            return Ok(());
        }
        let (before, after) = (
            &plan.prior["generate_encryption_key"],
            &plan.planned["generate_encryption_key"],
        );
        // An import cannot know where the key came from.
        let was_imported = before.is_null()
            && plan.prior["encryption_key"].is_null()
            && !plan.prior[FINGERPRINT].is_null();
        let changed = |name: &str| plan.planned[name] != plan.prior[name];
        if before.is_true() != after.is_true() && !was_imported {
            plan.replace.push("generate_encryption_key".into());
        } else if changed("encryption_key") || changed("encryption_key_wo_version") {
            plan.planned.set(FINGERPRINT, Value::Unknown);
            plan.diagnostics
                .extend(key_goes(&plan.prior, "is overwritten or removed"));
        }
        Ok(())
    }

    fn secrets(&self, config: &Value) -> Options {
        let generates = config["generate_encryption_key"].is_true();
        Options::from_iter(generates.then_some((KEY, "autogen")))
    }

    async fn created(&self, _: &Proxmox, apply: &mut Apply, reply: &Json) -> Result<()> {
        let key = Some(reply["config"].text(KEY))
            .filter(|_| apply.planned["generate_encryption_key"].is_true());
        apply.state.set("generated_encryption_key", key);
        Ok(())
    }
}
