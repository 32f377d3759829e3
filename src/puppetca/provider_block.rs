//! `provider "puppetca"`. No message here shows a value, since any of them may be a misplaced key.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use client_base::tls::{Pem, Trust};
use tfplugin::{
    Attr, Configure, Diagnostic, FromEnvironment, Query, Schema, Value, with_environment,
};
use tokio_util::sync::CancellationToken;
use url::Url;
use x509_parser::prelude::{FromDer, X509Certificate};

use super::Client;

const DEFAULT_URL: &str = "https://puppet:8140";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Block;

#[async_trait]
impl Configure<Client> for Block {
    fn schema(&self) -> Schema {
        let attributes = vec![
            Attr::string("url", "The CA's address, under a name that its certificate has. When nothing gives one, it is `https://puppet:8140`.").env(&["PUPPETCA_URL"]),
            Attr::string("ca", "The CA's certificate, as PEM text or the path of a file. No other authority is trusted.").env(&["PUPPETCA_CA"]),
            Attr::string("cert", "This client's certificate, as PEM text or the path of a file.").env(&["PUPPETCA_CERT"]),
            Attr::string("key", "The key of `cert`, unencrypted, as PEM text or the path of a file.").env(&["PUPPETCA_KEY"]).sensitive(),
        ];
        Schema::new(
            "Signs and revokes machines' certificates on a Puppet or OpenVox CA.",
            attributes,
        )
    }

    async fn configure(
        &self,
        query: &mut Query,
        stop: CancellationToken,
    ) -> Result<Option<Client>> {
        if !query.config.is_known() {
            return Ok(None);
        }
        let config = with_environment(&self.schema().attributes, &query.config);
        Ok(Some(client(&config, stop)?))
    }
}

fn invalid(argument: &str, problem: &str) -> Diagnostic {
    let variable = format!("PUPPETCA_{}", argument.to_uppercase());
    let detail = format!("`{argument}`, or else {variable}, {problem}.");
    Diagnostic::error(format!("Invalid {argument}"), detail).at(argument)
}

fn client(config: &Value, stop: CancellationToken) -> Result<Client, Diagnostic> {
    let url = base_url(config["url"].text())?;
    let certificates = |argument| {
        let pem = pem(config, argument)?;
        let found = pem.certificates();
        let found = found.ok_or_else(|| invalid(argument, "holds no certificate in PEM"))?;
        Ok::<_, Diagnostic>((pem, found))
    };
    let ((_, authorities), (own, chain)) = (certificates("ca")?, certificates("cert")?);
    if !authorities
        .iter()
        .any(|it| X509Certificate::from_der(it).is_ok())
    {
        return Err(invalid("ca", "holds a damaged certificate"));
    }
    let own_name = (chain.first().and_then(|it| common_name(it)))
        .ok_or_else(|| invalid("cert", "holds a damaged certificate"))?;
    let identity = (own.with_key(&pem(config, "key")?))
        .ok_or_else(|| invalid("key", "holds no unencrypted private key in PEM"))?;
    let builder = reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(REQUEST_TIMEOUT)
        .user_agent(client_base::USER_AGENT);
    let http = (Trust::Authorities(authorities).configure(builder, true, Some(identity)))
        .and_then(|builder| Ok(builder.build()?))
        .map_err(|error| invalid("key", &format!("cannot be used with `cert`: {error:#}")))?;
    Ok(Client::new(http, url, own_name, stop))
}

fn common_name(der: &[u8]) -> Option<String> {
    let (_, certificate) = X509Certificate::from_der(der).ok()?;
    let name = certificate.subject().iter_common_name().next();
    Some(name.and_then(|it| it.as_str().ok()).unwrap_or("").into())
}

fn pem(config: &Value, argument: &str) -> Result<Pem, Diagnostic> {
    match config[argument].text().trim() {
        "" => Err(invalid(argument, "must be set, to PEM text or a path")),
        text if text.contains("-----BEGIN") => Ok(Pem::new(text)),
        path => std::fs::read(path).map(Pem::new).map_err(|error| {
            let problem = format!("is neither PEM text nor a file that can be read: {error}");
            invalid(argument, &problem)
        }),
    }
}

fn base_url(text: &str) -> Result<Url, Diagnostic> {
    let url = match text.trim() {
        "" => Url::parse(DEFAULT_URL),
        text => Url::parse(text),
    };
    let is_plain = |url: &Url| {
        ["https", "http"].contains(&url.scheme())
            && !text.contains('@')
            && url.query().is_none()
            && url.fragment().is_none()
    };
    let problem = "must be like https://puppet.example.com:8140, with no user or query";
    (url.ok().filter(is_plain)).ok_or_else(|| invalid("url", problem))
}

#[cfg(test)]
mod tests {
    use rcgen::{KeyPair, generate_simple_self_signed};
    use serde_json::json;

    use super::*;

    #[test]
    fn a_bad_argument_is_named_and_never_shown() {
        let own = generate_simple_self_signed(["a".to_owned()]).unwrap();
        let (cert, key) = (own.cert.pem(), own.signing_key.serialize_pem());
        let good = Value::from(json!({"url": "", "ca": cert, "cert": cert, "key": key}));
        assert!(client(&good, CancellationToken::new()).is_ok());
        let secret = key.lines().nth(1).unwrap();
        let damaged = "-----BEGIN CERTIFICATE-----\nAQID\n-----END CERTIFICATE-----";
        let another_key = KeyPair::generate().unwrap().serialize_pem();
        for (argument, value, words) in [
            ("url", "puppet:8140", "must be like"),
            ("url", &format!("https://a:{secret}@b"), "no user"),
            ("ca", " ", "PUPPETCA_CA, must be set"),
            ("ca", damaged, "damaged"),
            ("cert", damaged, "damaged"),
            ("cert", &key, "no certificate"),
            ("key", secret, "neither PEM text nor a file"),
            ("key", &cert, "no unencrypted private key"),
            ("key", &another_key, "cannot be used with `cert`"),
        ] {
            let config = good.clone().with(argument, value);
            let error = client(&config, CancellationToken::new()).err().unwrap();
            assert_eq!(error.path, argument);
            let detail = error.detail;
            assert!(
                detail.contains(words) && !detail.contains(secret),
                "{detail}"
            );
        }
    }
}
