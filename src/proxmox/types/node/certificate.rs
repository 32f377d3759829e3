//! `proxmox_virtual_environment_certificate`

use anyhow::Result;
use async_trait::async_trait;
use pve::api::{Fields, Request};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use rustls::{Error, InconsistentKeys};
use serde_json::Value as Json;
use tfplugin::{Apply, Attr, Diagnostics, Plan, Refresh, Resource, Schema, Value};

use super::installed;
use crate::proxmox::Proxmox;
use crate::proxmox::object::binding::trimmed_text;

const KEYS: [&str; 2] = ["private_key", "private_key_wo"];

pub struct Certificate;

/// Without the indentation of a heredoc, which Proxmox would refuse.
fn pem(text: &Value) -> Value {
    let text = trimmed_text(text);
    let lines = text
        .text()
        .lines()
        .map(str::trim)
        .filter(|it| !it.is_empty());
    String::from_iter(lines.map(|line| format!("{line}\n"))).into()
}

fn leaf(text: &Value) -> Option<CertificateDer<'static>> {
    CertificateDer::from_pem_slice(pem(text).text().as_bytes()).ok()
}

fn details() -> Vec<Attr> {
    let details = [
        Attr::string("file_name", "Its file on the node."),
        Attr::string("subject", "Whom it is for."),
        Attr::strings(
            "subject_alternative_names",
            "The names and addresses that it is for.",
        ),
        Attr::string("issuer", "Who signed it."),
        Attr::string("start_date", "When it becomes valid."),
        Attr::string("expiration_date", "When it expires."),
        Attr::string("public_key_type", "Such as `rsa`."),
        Attr::int("public_key_size", "The key's length in bits."),
        Attr::string("ssl_fingerprint", "Its SHA-256 fingerprint."),
    ];
    details.map(Attr::read_only).to_vec()
}

/// Proxmox gives back the first certificate alone.
fn describe(held: &Json, stored: &Value) -> Value {
    let (served, key_type) = (Value::from(held.text("pem")), held.text("public-key-type"));
    let short = ["ecdsa", "dsa", "rsa"]
        .into_iter()
        .find(|it| key_type.contains(it));
    let mut state = stored.clone();
    if leaf(&served) != leaf(&stored["certificate"]) {
        state.set("certificate", served);
    }
    state
        .with("id", format!("{}_certificate", stored["node_name"]))
        .with("file_name", held.text("filename"))
        .with("subject", held.text("subject"))
        .with("subject_alternative_names", installed::names(held))
        .with("issuer", held.text("issuer"))
        .with(
            "start_date",
            installed::date(held, "notbefore").unwrap_or_default(),
        )
        .with(
            "expiration_date",
            installed::date(held, "notafter").unwrap_or_default(),
        )
        .with("public_key_type", short.unwrap_or(&key_type))
        .with("public_key_size", held.int("public-key-bits").unwrap_or(0))
        .with("ssl_fingerprint", held.text("fingerprint"))
}

fn needs_upload(planned: &Value, prior: &Value) -> bool {
    (["certificate", "certificate_chain"].iter())
        .any(|name| planned[*name].is_unknown() || pem(&planned[*name]) != pem(&prior[*name]))
}

async fn upload(pve: &Proxmox, apply: &mut Apply) -> Result<()> {
    let (wanted, key) = (
        &apply.planned,
        apply.config[KEYS[0]].or(&apply.config[KEYS[1]]),
    );
    let chain = format!(
        "{}{}",
        pem(&wanted["certificate"]),
        pem(&wanted["certificate_chain"])
    );
    let request = Request::post([
        "nodes",
        wanted["node_name"].text(),
        "certificates",
        "custom",
    ])
    .param("certificates", chain)
    .param("key", pem(key))
    .flag("force", true)
    .flag("restart", true);
    apply.state = describe(&pve.api.send(request.repeatable()).await?, wanted);
    Ok(())
}

#[async_trait]
impl Resource<Proxmox> for Certificate {
    fn schema(&self) -> Schema {
        let certificates = |name, doc| {
            Attr::string(name, doc)
                .normalized(pem)
                .validate(|text| match leaf(text) {
                    None if !text.is_empty() => {
                        Err("must be a certificate in PEM format, and not a path".into())
                    }
                    _ => Ok(()),
                })
        };
        let own = vec![
            Attr::legacy_id("The node's name, with a suffix."),
            Attr::string("node_name", "The node.").required().replaces(),
            certificates("certificate", "The certificate, in PEM format.").required(),
            certificates("certificate_chain", "The intermediate certificates.").default(""),
            Attr::string(KEYS[0], "Its key, in PEM format and not encrypted. It is stored in the state.")
                .sensitive()
                .normalized(pem),
            Attr::string(KEYS[1], "The same, kept out of the plan and the state. It is sent with each new certificate.")
                .write_only()
                .conflicts_with(KEYS[0]),
            Attr::bool("overwrite", "Whether it may take the place of one that the node has.").default(false),
        ];
        let doc = "The certificate with which a node serves its API. Destroying this brings Proxmox's own back.";
        Schema::new(doc, [own, details()].concat())
            .legacy()
            .import_id("`<node_name>`")
            .identified_as("{node_name}")
            .needs("`Sys.Modify` on `/nodes/<node_name>`")
    }

    fn validate(&self, config: &Value, diagnostics: &mut Diagnostics) {
        let Some(name) = KEYS.into_iter().find(|name| !config[*name].is_null()) else {
            return diagnostics.error("", "Missing key", "Set `private_key` or `private_key_wo`.");
        };
        if config[name].is_unknown() {
            return;
        }
        let Ok(key) = PrivateKeyDer::from_pem_slice(pem(&config[name]).text().as_bytes()) else {
            let detail = "It must be a private key in PEM format, and not encrypted.";
            return diagnostics.error(name, "Invalid key", detail);
        };
        // Proxmox takes kinds of key that cannot be checked here.
        let paired = |leaf| CertifiedKey::from_der(vec![leaf], key, &default_provider()).err();
        let mismatch = Error::InconsistentKeys(InconsistentKeys::KeyMismatch);
        if leaf(&config["certificate"]).and_then(paired) == Some(mismatch) {
            let detail = "The key is not that of the first certificate in `certificate`.";
            diagnostics.error(name, "The key does not match", detail);
        }
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        if !plan.writes() || !needs_upload(&plan.planned, &plan.prior) {
            return Ok(());
        }
        for detail in details() {
            plan.planned.set(detail.name, Value::Unknown);
        }
        if let (Some(pve), Some(node)) = (pve, plan.planned["node_name"].filled()) {
            pve.check(installed::needs(node), &mut plan.diagnostics)
                .await;
            installed::warn_of_obstacle(pve, plan, "overwrite").await;
        }
        Ok(())
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        match installed::obstacle(pve, &apply.planned, "overwrite").await? {
            Some(obstacle) => Err(obstacle.into()),
            None => upload(pve, apply).await,
        }
    }

    async fn read(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        let held = installed::certificate(pve, refresh.prior["node_name"].text()).await?;
        Ok(held.map(|held| describe(&held, &refresh.prior)))
    }

    async fn update(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        match needs_upload(&apply.planned, &apply.prior) {
            true => upload(pve, apply).await,
            false => Ok(()),
        }
    }

    async fn delete(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let (node, own) = (
            apply.prior["node_name"].text(),
            &apply.prior["ssl_fingerprint"],
        );
        installed::remove(pve, node, own).await.map(drop)
    }

    async fn import(&self, _: &Proxmox, id: &str) -> Result<Value> {
        let node = id.trim().trim_end_matches("_certificate");
        Ok(Value::object([("node_name", node.into())]))
    }
}
