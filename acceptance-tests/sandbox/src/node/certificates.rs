//! A node's own certificate, uploaded or ordered. It is listed, but the listeners do not serve it.

use super::{ADDRESS, PATH, addressed, config};
use crate::{
    cluster::Cluster,
    error::{Error, Result, die},
    guest::checks::refuse_if,
    property,
    router::{Call, Routes},
    tasks::Task,
};
use rustls::{
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use x509_parser::{extensions::GeneralName, parse_x509_certificate, public_key::PublicKey};

const END: &str = "-----END CERTIFICATE-----";

pub fn routes(routes: &mut Routes) {
    let custom = "/nodes/{node}/certificates/custom";
    routes.get("/nodes/{node}/certificates/info", list);
    routes.post(custom, upload).needs(PATH, &["Sys.Modify"]);
    routes.delete(custom, remove).needs(PATH, &["Sys.Modify"]);
    routes
        .post("/nodes/{node}/certificates/acme/certificate", order)
        .needs(PATH, &["Sys.Modify"]);
}

/// Of the first certificate alone.
fn describe(chain: &str) -> Option<Value> {
    let der = CertificateDer::from_pem_slice(chain.as_bytes()).ok()?;
    let (_, leaf) = parse_x509_certificate(&der).ok()?;
    let alternatives = leaf.subject_alternative_name().ok()?;
    let names = alternatives.iter().flat_map(|it| &it.value.general_names);
    let names = Vec::from_iter(names.filter_map(|name| match name {
        GeneralName::DNSName(name) => Some(*name),
        _ => None,
    }));
    let key = leaf.public_key().parsed().ok()?;
    let digest = Vec::from_iter(Sha256::digest(&der).iter().map(|it| format!("{it:02X}")));
    let one_line = |name: String| format!("/{}", name.replace(", ", "/"));
    Some(json!({
        "filename": "pveproxy-ssl.pem", "fingerprint": digest.join(":"), "san": names,
        "subject": one_line(leaf.subject().to_string()), "issuer": one_line(leaf.issuer().to_string()),
        "notbefore": leaf.validity().not_before.timestamp(), "notafter": leaf.validity().not_after.timestamp(),
        "public-key-type": if matches!(key, PublicKey::RSA(_)) { "rsaEncryption" } else { "id-ecPublicKey" },
        "public-key-bits": key.key_size(),
        "pem": format!("{}{END}\n", chain.split(END).next()?.replace('\r', "")),
    }))
}

fn list(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let node = addressed(cluster, call)?;
    let names = [call.node(), "localhost", ADDRESS];
    let own = json!({"filename": "pve-ssl.pem", "fingerprint": node.fingerprint, "san": names});
    let custom = node.certificate.as_deref().and_then(describe);
    Ok([own].into_iter().chain(custom).collect())
}

fn upload(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let (chain, key) = (call.required("certificates")?, call.required("key")?);
    let node = addressed(cluster, call)?;
    refuse_if(
        node.certificate.is_some() && !call.flag("force"),
        "Custom certificate file exists but force flag is not set.",
    )?;
    let invalid = |name| Error::param(name, "invalid format - not a valid PEM-formatted string.");
    let info = describe(chain).ok_or_else(|| invalid("certificates"))?;
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| invalid("key"))?;
    let certificates = CertificateDer::pem_slice_iter(chain.as_bytes()).flatten();
    refuse_if(
        CertifiedKey::from_der(certificates.collect(), key, &default_provider()).is_err(),
        "Setting certificate files failed - key does not match the certificate (chain)",
    )?;
    node.certificate = Some(chain.to_owned());
    Ok(info)
}

fn remove(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    addressed(cluster, call)?.certificate = None;
    Ok(Value::Null)
}

/// No authority is asked. A domain under `.invalid` fails its challenge.
fn order(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let node = addressed(cluster, call)?.clone();
    if node.certificate.is_some() && !call.flag("force") {
        let problem = "Custom certificate exists but 'force' is not set.";
        return Err(Error::param("force", problem));
    }
    let domains = config::acme_domains(cluster, &node.config)?;
    if domains.is_empty() {
        return die("ACME domain list in node configuration is missing!");
    }
    let acme = property::parse(node.config.get("acme").map_or("", String::as_str), None)?;
    let account = acme.get("account").cloned().unwrap_or("default".to_owned());
    let name = call.node().to_owned();
    let task = Task::new(call.node(), "acmenewcert", "").on_end(move |cluster, _| {
        refuse_if(
            !cluster.acme_accounts.contains_key(&account),
            format!("ACME account config file '{account}' does not exist."),
        )?;
        refuse_if(
            domains.iter().any(|domain| domain.ends_with(".invalid")),
            "validating challenge 'https://127.0.0.1/authz/1' failed - status: invalid",
        )?;
        let issued = rcgen::generate_simple_self_signed(domains);
        let issued = issued.map_err(|error| Error::new(error.to_string()))?;
        if let Some(node) = cluster.nodes.get_mut(&name) {
            node.certificate = Some(issued.cert.pem());
        }
        Ok(())
    });
    task.spawn(cluster, call)
}
