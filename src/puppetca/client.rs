//! The calls to Puppet's CA.
//!
//! Reading goes through the endpoints that are open to all, since the rules that people have
//! written for camptocamp/puppetca do not allow a GET of a certificate's status.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use backon::{ExponentialBuilder, Retryable};
use client_base::Opaque;
use futures::FutureExt;
use reqwest::{Method, StatusCode, header};
use serde_json::json;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::name::Certname;
use super::x509::{Certificate, Request, Revocations};

const STATUS: &str = "certificate_status";
const LARGEST_REPLY: usize = 64 << 20;
const LONGEST_MESSAGE: usize = 600;

type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot reach the Puppet CA at {url}: {cause}{}", advice(cause))]
    Unreachable { url: String, cause: String },
    #[error("the Puppet CA does not let this client {call}.\n\n{grant}")]
    Forbidden { call: String, grant: String },
    #[error("the Puppet CA answered {call} with {status}: {message}")]
    Refused {
        call: String,
        status: StatusCode,
        message: String,
    },
    #[error("the answer to {call} is not what a Puppet CA sends; check `url`")]
    Garbled { call: String },
    #[error("interrupted")]
    Interrupted,
}

fn advice(cause: &str) -> &'static str {
    if cause.contains("not valid for name") {
        ". `url` must have a name that the server's certificate has"
    } else if cause.contains("invalid peer certificate") {
        ". Check that `ca` is this server's authority"
    } else if cause.contains("fatal alert") {
        ". Check that this authority signed `cert`, and has not revoked it"
    } else {
        ""
    }
}

impl Error {
    /// Whether a restart of the server would explain it.
    pub fn may_pass(&self) -> bool {
        match self {
            Self::Unreachable { cause, .. } => advice(cause).is_empty(),
            Self::Refused { status, .. } => matches!(status.as_u16(), 502..=504),
            _ => false,
        }
    }

    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Refused { status, .. } if *status == StatusCode::CONFLICT)
    }

    /// A wrong path is a 404 too, so absence takes the CA's own words.
    fn is_absence(&self) -> bool {
        let phrases = [
            "Could not find certificate",
            "Resource not found",
            "Invalid certificate subject",
        ];
        matches!(self, Self::Refused { status, message, .. }
            if *status == StatusCode::NOT_FOUND && phrases.iter().any(|it| message.starts_with(it)))
    }
}

pub struct Client {
    http: Opaque<reqwest::Client>,
    base: Url,
    /// The name in this client's certificate, by which `auth.conf` knows it.
    own_name: String,
    started: Instant,
    stop: CancellationToken,
    revocations: OnceCell<Revocations>,
}

/// A certificate's place on the CA.
pub struct Subject {
    pub name: Certname,
    pub environment: Option<String>,
}

struct Call {
    method: Method,
    kind: &'static str,
    url: Url,
    desired_state: Option<&'static str>,
}

struct Reply {
    text: String,
    date: Option<SystemTime>,
}

impl std::fmt::Display for Call {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.method, self.url.path())
    }
}

impl Call {
    fn garbled(&self) -> Error {
        Error::Garbled {
            call: self.to_string(),
        }
    }

    /// The first rule that matches decides for everyone, so this one repeats whom the stock rule allows.
    fn grant(&self, client: &str) -> String {
        let (client, tool) = (json!(client), r#"{ extensions: { pp_cli_auth: "true" } }"#);
        let (methods, allow) = match self.kind {
            STATUS => ("[put, delete]", format!("allow: [{client}, {tool}]")),
            _ => ("get", "allow-unauthenticated: true".into()),
        };
        format!(
            "Add this to `rules` in the server's conf.d/auth.conf, and reload it. Remove any rule for that path that sorts earlier.\n\n  \
             {{\n    name: \"terraform {kind}\"\n    sort-order: 400\n    \
             match-request: {{ path: \"/puppet-ca/v1/{kind}/\", type: path, method: {methods} }}\n    \
             {allow}\n  }}",
            kind = self.kind
        )
    }
}

/// The server's words, on one line and of a length that a message can hold.
fn message(text: &str) -> String {
    if text.trim_start().starts_with('<') {
        return "a web page; check `url`".into();
    }
    let letters = text.trim().chars().take(LONGEST_MESSAGE);
    (letters.map(|it| if it.is_control() { ' ' } else { it })).collect()
}

impl Client {
    pub(super) fn new(
        http: reqwest::Client,
        base: Url,
        own_name: String,
        stop: CancellationToken,
    ) -> Self {
        Self {
            http: Opaque::new(http),
            base,
            own_name,
            started: Instant::now(),
            stop,
            revocations: OnceCell::new(),
        }
    }

    /// Signed or revoked: the CA serves both alike.
    pub(super) async fn certificate(&self, subject: &Subject) -> Result<Option<Certificate>> {
        self.fetch("certificate", subject, Certificate::parse).await
    }

    pub(super) async fn request(&self, subject: &Subject) -> Result<Option<Request>> {
        self.fetch("certificate_request", subject, Request::parse)
            .await
    }

    pub(super) async fn revocations(&self) -> Result<Revocations> {
        let call = self.call(Method::GET, "certificate_revocation_list", "ca");
        Revocations::parse(&self.send(&call).await?.text).ok_or_else(|| call.garbled())
    }

    /// One fetch serves a whole refresh.
    pub(super) async fn revocations_once(&self) -> Result<&Revocations> {
        let fetch = || self.revocations();
        self.revocations.get_or_try_init(fetch).await
    }

    /// When the provider was configured, in Unix time by the CA's clock. It errs early, by up to two seconds.
    pub(super) async fn start_of_run(&self) -> Result<i64> {
        let call = self.call(Method::GET, "certificate", "ca");
        let now = self.send(&call).await?.date.unwrap_or_else(SystemTime::now);
        let now = now.duration_since(UNIX_EPOCH).unwrap_or_default();
        let start = now.saturating_sub(self.started.elapsed());
        Ok(start.as_secs().try_into().unwrap_or(i64::MAX))
    }

    /// Whether the CA knew the name.
    pub(super) async fn sign(&self, subject: &Subject) -> Result<bool> {
        self.change(Method::PUT, subject, Some("signed")).await
    }

    /// `clean` would revoke and delete in one call, but parallel ones lose revocations.
    pub(super) async fn revoke(&self, subject: &Subject) -> Result<bool> {
        self.change(Method::PUT, subject, Some("revoked")).await
    }

    /// Frees the name. It revokes nothing.
    pub(super) async fn delete(&self, subject: &Subject) -> Result<bool> {
        self.change(Method::DELETE, subject, None).await
    }

    pub(super) async fn pause(&self, time: Duration) -> Result<()> {
        let sleep = self.stop.run_until_cancelled(tokio::time::sleep(time));
        sleep.await.ok_or(Error::Interrupted)
    }

    async fn fetch<T>(
        &self,
        kind: &'static str,
        subject: &Subject,
        parse: fn(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let call = self.call_about(Method::GET, kind, subject);
        match self.send(&call).await {
            Ok(reply) => parse(&reply.text).map(Some).ok_or_else(|| call.garbled()),
            Err(error) if error.is_absence() => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn change(
        &self,
        method: Method,
        subject: &Subject,
        desired_state: Option<&'static str>,
    ) -> Result<bool> {
        let call = Call {
            desired_state,
            ..self.call_about(method, STATUS, subject)
        };
        match self.send(&call).await {
            Ok(reply) if reply.text.trim_start().starts_with('<') => Err(call.garbled()),
            Ok(_) => Ok(true),
            Err(error) if error.is_absence() => Ok(false),
            Err(error) => Err(error),
        }
    }

    fn call(&self, method: Method, kind: &'static str, name: &str) -> Call {
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(["puppet-ca", "v1", kind, name]);
        }
        Call {
            method,
            kind,
            url,
            desired_state: None,
        }
    }

    fn call_about(&self, method: Method, kind: &'static str, subject: &Subject) -> Call {
        let mut call = self.call(method, kind, subject.name.as_str());
        if let Some(environment) = &subject.environment {
            (call.url.query_pairs_mut()).append_pair("environment", environment);
        }
        call
    }

    /// Every call may be repeated: a second signing is a conflict, which the caller looks into.
    async fn send(&self, call: &Call) -> Result<Reply> {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(200))
            .with_max_times(2);
        let attempts = (|| self.send_once(call).boxed())
            .retry(backoff)
            .when(Error::may_pass)
            .boxed();
        // Ctrl-C lets a write finish, so that the state can tell of it.
        if call.method != Method::GET {
            return attempts.await;
        }
        let outcome = self.stop.run_until_cancelled(attempts).await;
        outcome.unwrap_or(Err(Error::Interrupted))
    }

    async fn send_once(&self, call: &Call) -> Result<Reply> {
        let unreachable = |error: reqwest::Error| Error::Unreachable {
            url: self.base.as_str().trim_end_matches('/').to_owned(),
            cause: client_base::root_cause(&error),
        };
        let mut request = self.http.request(call.method.clone(), call.url.clone());
        if let Some(state) = call.desired_state {
            request = request.json(&json!({ "desired_state": state }));
        }
        let mut response = request.send().await.map_err(unreachable)?;
        let status = response.status();
        tracing::debug!("{call}: {status}");
        let date = (response.headers().get(header::DATE))
            .and_then(|it| httpdate::parse_http_date(it.to_str().ok()?).ok());
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            body.extend_from_slice(&chunk);
            if body.len() > LARGEST_REPLY {
                return Err(call.garbled());
            }
        }
        let text = String::from_utf8_lossy(&body).into_owned();
        match status {
            _ if status.is_success() => Ok(Reply { text, date }),
            StatusCode::FORBIDDEN => Err(Error::Forbidden {
                call: call.to_string(),
                grant: call.grant(&self.own_name),
            }),
            _ => Err(Error::Refused {
                call: call.to_string(),
                status,
                message: message(&text),
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_and_an_environment_stay_text() {
        let http = reqwest::Client::builder().tls_certs_only([]).build();
        let base = "https://ca.test/proxy/".parse().unwrap();
        let client = Client::new(http.unwrap(), base, String::new(), CancellationToken::new());
        let subject = Subject {
            name: "%2e%2e?a#b".parse().unwrap(),
            environment: Some("a&b=#".into()),
        };
        assert_eq!(
            client
                .call_about(Method::GET, STATUS, &subject)
                .url
                .as_str(),
            "https://ca.test/proxy/puppet-ca/v1/certificate_status/%252e%252e%3Fa%23b?environment=a%26b%3D%23"
        );
    }

    #[test]
    fn only_the_cas_own_404_is_absence() {
        for (status, text, expected) in [
            (404, "Could not find certificate a", true),
            (404, "Not Found", false),
            (404, "<p>Resource not found.</p>", false),
            (500, "Resource not found.", false),
        ] {
            let error = Error::Refused {
                call: String::new(),
                status: StatusCode::from_u16(status).unwrap(),
                message: message(text),
            };
            assert_eq!(error.is_absence(), expected, "{text}");
        }
    }
}
