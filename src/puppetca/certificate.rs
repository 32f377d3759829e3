//! `puppetca_certificate`: one machine's certificate, for as long as the machine lives.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use async_trait::async_trait;
use tfplugin::{Apply, Attr, Diagnostics, Plan, Refresh, Resource, Schema, Value};

use super::client::{Client, Error, Subject};
use super::enrolment::Enrolment;
use super::extensions::{departures, oid};
use super::name::Certname;
use super::tidy;
use super::x509::Certificate;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const EXTENSIONS: &str = "expected_extensions";
const PASSWORD: &str = "challenge_password_wo";
/// In the private state, from an import until `usedby` gets its first value.
const ADOPTED: &str = "adopted";

const ANOTHERS: &str = "Another certificate has the name";
const NOT_REVOKED: &str = "The certificate was deleted, but not revoked";

pub struct CertificateResource;

#[async_trait]
impl Resource<Client> for CertificateResource {
    fn schema(&self) -> Schema {
        let attributes = vec![
            Attr::string("name", "The agent's `certname`. Letter case and surrounding spaces do not count.")
                .required()
                .replaces()
                .normalized(|name| tidy(name.text()).to_ascii_lowercase().into())
                .validate(|name| name.text().parse::<Certname>().map(drop).map_err(|error| error.to_string())),
            Attr::string("usedby", "Any value that tells one machine of this name from the next, such as a VM's `smbios_uuid`. A change replaces the certificate, except for the first value after an import. Letter case and surrounding spaces do not count.")
                .normalized(|machine| tidy(machine.text()).to_ascii_lowercase().into()),
            Attr::bool("sign", "Sign the machine's request. Otherwise wait until somebody else, such as autosign, does."),
            Attr::string("env", "Sent as the environment of each call. The CA ignores it."),
            Attr::string("timeout", "How long to wait for the certificate, such as `90s`. Without it, 15 minutes.")
                .validate(|text| humantime::parse_duration(text.text()).map(drop).map_err(|_| "must be a duration such as 90s or 15m".into())),
            Attr::string_map(EXTENSIONS, "The `extension_requests` that the machine must send, by short name, such as `pp_uuid`, or by OID. A change replaces the certificate, unless it has them already."),
            Attr::string(PASSWORD, "The `challengePassword` that the request must have. Anyone can read a pending request, so use a password for one machine only. Needs `sign`, and Terraform or OpenTofu 1.11.")
                .write_only(),
            Attr::string("cert", "The certificate, in PEM.").read_only(),
        ];
        Schema::new("A machine's certificate. Creating it waits for the machine's request; destroying it revokes the certificate and frees its name.", attributes)
            // Version 0 has only an `id` more, which the engine drops.
            .version(1)
            .import_id("`name` or `name,env`")
            .identified_by(["name"])
    }

    fn validate(&self, config: &Value, diagnostics: &mut Diagnostics) {
        for (key, value) in config[EXTENSIONS].entries() {
            let detail = if oid(key).is_none() {
                format!(
                    "{key:?} is neither one of Puppet's short names, such as pp_uuid, nor an OID."
                )
            } else if value.is_null() {
                format!("{key:?} is null. Give it a value, or leave it out.")
            } else {
                continue;
            };
            diagnostics.error(EXTENSIONS, "Invalid extension", detail);
        }
        let (password, sign) = (&config[PASSWORD], &config["sign"]);
        if password.as_str().map(tidy) == Some("") {
            let detail = "Give a password, or null for no check.";
            diagnostics.error(PASSWORD, "The challenge password is empty", detail);
        } else if password.as_str().is_some() && sign.is_known() && !sign.is_true() {
            let detail = "Only the request holds it, so only the one who signs can check it. Set `sign = true`.";
            diagnostics.error(PASSWORD, "The challenge password needs sign", detail);
        }
    }

    async fn plan(&self, _: Option<&Client>, plan: &mut Plan) -> Result<()> {
        if plan.creates() || plan.destroys() {
            return Ok(());
        }
        let (planned, prior) = (&plan.planned, &plan.prior);
        let is_first_told = plan.private.get(ADOPTED) == Some(true) && planned["usedby"].is_known();
        if planned["usedby"] != prior["usedby"] && !is_first_told {
            plan.replace.push("usedby".into());
        }
        let expected = &planned[EXTENSIONS];
        let falls_short = |held: Certificate| !departures(expected, &held.extensions).is_empty();
        if *expected != prior[EXTENSIONS]
            && (!expected.is_known()
                || Certificate::parse(prior["cert"].text()).is_some_and(falls_short))
        {
            plan.replace.push(EXTENSIONS.into());
        }
        Ok(())
    }

    async fn create(&self, client: &Client, apply: &mut Apply) -> Result<()> {
        let timeout = apply.planned["timeout"].as_str();
        let timeout = timeout.map_or(Ok(DEFAULT_TIMEOUT), humantime::parse_duration)?;
        let mut enrolment = Enrolment {
            client,
            subject: &subject(&apply.planned)?,
            signs: apply.planned["sign"].is_true(),
            extensions: &apply.planned[EXTENSIONS],
            password: apply.config[PASSWORD].as_str(),
            signed_key: None,
            has_signed: false,
        };
        let outcome = enrolment.run(timeout).await;
        if enrolment.has_signed {
            apply.state = apply.planned.clone();
        }
        apply.state = apply.planned.clone().with("cert", outcome?.pem);
        Ok(())
    }

    async fn read(&self, client: &Client, refresh: &mut Refresh) -> Result<Option<Value>> {
        let subject = subject(&refresh.prior)?;
        let Some(certificate) = client.certificate(&subject).await? else {
            if let Some(held) = Certificate::parse(refresh.prior["cert"].text())
                && (client.revocations_once().await).is_ok_and(|list| !list.contains(&held))
            {
                let detail = format!(
                    "The certificate of {}, with the serial number 0x{}, still logs in until it expires.",
                    subject.name, held.serial
                );
                refresh.diagnostics.warn("", NOT_REVOKED, detail);
            }
            return Ok(None);
        };
        let name = &subject.name;
        if is_anothers(&certificate, &refresh.prior) {
            let detail = format!(
                "The CA has a certificate for {name} with another key than this resource's. A destroy leaves that one alone. \
                 If this machine holds it, remove the resource from the state, and import it."
            );
            refresh.diagnostics.warn("", ANOTHERS, detail);
            return Ok(Some(refresh.prior.clone()));
        }
        let revocations = client.revocations_once().await;
        match revocations.map(|list| list.contains(&certificate)) {
            Ok(false) => {}
            Ok(true) if refresh.imported => bail!(
                "the certificate of {name} is revoked. To free the name, run `{}` on the CA",
                name.clean_command()
            ),
            // It stays in the state: a plan must not undo somebody's revocation, and a rebuild must free the name.
            Ok(true) => refresh.diagnostics.warn(
                "",
                "The certificate is revoked",
                format!("{name} can no longer reach Puppet. Rebuild the machine; or run `puppet ssl clean` on it, and apply with -replace for this resource."),
            ),
            Err(error) if refresh.imported => bail!(error),
            Err(error) => {
                let summary = "Could not tell whether the certificate is revoked";
                refresh.diagnostics.warn("", summary, error.to_string());
            }
        }
        if refresh.imported {
            refresh.private.set(ADOPTED, true);
        }
        Ok(Some(refresh.prior.clone().with("cert", certificate.pem)))
    }

    async fn update(&self, _: &Client, apply: &mut Apply) -> Result<()> {
        if !apply.planned["usedby"].is_null() {
            apply.private.remove(ADOPTED);
        }
        Ok(())
    }

    async fn delete(&self, client: &Client, apply: &mut Apply) -> Result<()> {
        let subject = subject(&apply.prior)?;
        if (client.certificate(&subject).await?).is_some_and(|it| is_anothers(&it, &apply.prior)) {
            let detail = format!(
                "The one that the CA has for {} was left alone.",
                subject.name
            );
            apply.diagnostics.warn("", ANOTHERS, detail);
            return Ok(());
        }
        let denial = match client.revoke(&subject).await {
            Ok(_) => None,
            // The name holds only a request.
            Err(error) if error.is_conflict() => None,
            // The rule that camptocamp/puppetca needs allows no more than the deletion.
            Err(error @ Error::Forbidden { .. }) => Some(error),
            Err(error) => bail!(error),
        };
        if client.delete(&subject).await?
            && let Some(denial) = denial
        {
            let serial = Certificate::parse(apply.prior["cert"].text())
                .map(|it| format!(", with the serial number 0x{},", it.serial));
            let detail = format!(
                "The certificate of {}{} still logs in until it expires, because {denial}",
                subject.name,
                serial.unwrap_or_default()
            );
            apply.diagnostics.warn("", NOT_REVOKED, detail);
        }
        Ok(())
    }

    async fn import(&self, _: &Client, id: &str) -> Result<Value> {
        let (name, environment) = id.split_once(',').unwrap_or((id, ""));
        let environment = Some(environment.trim()).filter(|it| !it.is_empty());
        let state = Value::Null.with("name", certname(name)?.as_str());
        Ok(state.with("env", environment))
    }
}

/// By the key, which a renewal keeps.
fn is_anothers(found: &Certificate, state: &Value) -> bool {
    Certificate::parse(state["cert"].text()).is_some_and(|held| held.key != found.key)
}

fn certname(text: &str) -> Result<Certname> {
    text.parse().map_err(|error| anyhow!("the name {error}"))
}

fn subject(state: &Value) -> Result<Subject> {
    Ok(Subject {
        name: certname(state["name"].text())?,
        environment: state["env"].filled().map(str::to_owned),
    })
}
