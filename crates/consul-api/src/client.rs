//! Sending a request: its scope, retries and cancellation, and what is learnt of the agent once.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use client_base::{Opaque, root_cause};
use futures::future::BoxFuture;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use serde_json::Value as Json;
use tokio::sync::{Mutex, MutexGuard, OnceCell, Semaphore};
use tokio_util::sync::CancellationToken;

use super::error::{Error, Need, Result};
use super::message::{Reply, Request, is_consuls_failure};
use super::settings::{Settings, SettingsError};
use super::transport::{Transport, secret_header};

/// An agent accepts 100 or 200 connections from one address, depending on its version.
const MAX_IN_FLIGHT: usize = 16;
/// How long an interrupted write may take to report what it did.
const WRITE_GRACE: Duration = Duration::from_secs(2);
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'_')
    .remove(b'.');

/// Where a request applies, and as whom. What is unset is inherited.
#[derive(Clone, Default)]
pub struct Scope {
    pub datacenter: Option<String>,
    pub namespace: Option<String>,
    pub partition: Option<String>,
    pub token: Option<String>,
}

/// Cheap to clone; clones share one connection pool and what has been learnt of the agent.
#[derive(Clone)]
pub struct Client {
    shared: Opaque<Shared>,
    pub(super) scope: Scope,
    cancel: CancellationToken,
}

struct Shared {
    transport: Transport,
    in_flight: Semaphore,
    acl_edit: Mutex<()>,
    agent: OnceCell<Option<Json>>,
    own_datacenter: OnceCell<Option<String>>,
    enterprise: OnceCell<bool>,
    only_gets: AtomicBool,
}

impl Client {
    pub fn new(settings: &Settings) -> std::result::Result<Self, SettingsError> {
        if let Some(token) = &settings.token {
            secret_header("token", token)?;
        }
        Ok(Self {
            shared: Opaque::new(Shared {
                transport: Transport::new(settings)?,
                in_flight: Semaphore::new(MAX_IN_FLIGHT),
                acl_edit: Mutex::new(()),
                agent: OnceCell::new(),
                own_datacenter: OnceCell::new(),
                enterprise: OnceCell::new(),
                only_gets: AtomicBool::new(false),
            }),
            scope: Scope {
                datacenter: settings.datacenter.clone(),
                namespace: settings.namespace.clone(),
                partition: settings.partition.clone(),
                token: settings.token.clone(),
            },
            cancel: CancellationToken::new(),
        })
    }

    /// This client, giving up when `cancel` fires.
    pub fn until(mut self, cancel: CancellationToken) -> Self {
        self.cancel = cancel;
        self
    }

    pub fn with_token(mut self, token: String) -> Self {
        self.scope.token = Some(token);
        self
    }

    fn has_token(&self) -> bool {
        self.scope.token.as_ref().is_some_and(|it| !it.is_empty())
    }

    pub(super) fn denied(&self, need: Need) -> Error {
        need.denied_to(self.has_token())
    }

    pub fn uses_tls(&self) -> bool {
        self.shared.transport.base.starts_with("https:")
    }

    /// This client with `scope` laid over its own.
    ///
    /// The community edition ignores a namespace inside a transaction and would write to its only one,
    /// so the edition is checked first.
    pub async fn within(&self, scope: Scope) -> Result<Self> {
        let own = self.scope.clone();
        let mut client = self.clone();
        client.scope = Scope {
            datacenter: scope.datacenter.or(own.datacenter),
            namespace: scope.namespace.or(own.namespace),
            partition: scope.partition.or(own.partition),
            token: scope.token.or(own.token),
        };
        if (client.scope.namespace.is_some() || client.scope.partition.is_some())
            && !client.is_enterprise().await?
        {
            let tenancy = [
                ("namespace", client.scope.namespace.take()),
                ("partition", client.scope.partition.take()),
            ];
            for (argument, name) in tenancy {
                if name.is_some_and(|name| name != "default") {
                    return Err(Error::NeedsEnterprise { argument });
                }
            }
        }
        Ok(client)
    }

    async fn is_enterprise(&self) -> Result<bool> {
        let ask = || async {
            let reply = self
                .send(
                    Request::get("catalog/services")
                        .unscoped()
                        .query("ns", "default"),
                )
                .await?;
            match reply.status {
                200 => Ok(true),
                400 if reply.says("Enterprise") => Ok(false),
                _ => Err(reply.error(None)),
            }
        };
        self.shared.enterprise.get_or_try_init(ask).await.copied()
    }

    /// What the agent says of itself, or `None` for a token without `agent` read.
    pub(super) async fn agent(&self) -> Result<Option<&Json>> {
        let ask = || async {
            let reply = self.send(Request::get("agent/self").unscoped()).await?;
            if reply.status == 403 {
                Ok(None)
            } else {
                reply.success(None).map(Some)
            }
        };
        Ok(self.shared.agent.get_or_try_init(ask).await?.as_ref())
    }

    pub async fn datacenters(&self) -> Result<Vec<String>> {
        self.send(Request::get("catalog/datacenters").unscoped())
            .await?
            .success(None)
    }

    /// The datacenter that requests go to, if the token can find out.
    pub async fn datacenter(&self) -> Result<Option<String>> {
        if self.scope.datacenter.is_some() {
            return Ok(self.scope.datacenter.clone());
        }
        let ask = || async {
            if let [only] = self.datacenters().await?.as_slice() {
                return Ok(Some(only.clone()));
            }
            let name = self
                .agent()
                .await?
                .and_then(|agent| agent.pointer("/Config/Datacenter")?.as_str());
            Ok(name.map(str::to_owned))
        };
        self.shared
            .own_datacenter
            .get_or_try_init(ask)
            .await
            .cloned()
    }

    /// The result of a read by transaction, or `None` where only GETs are let through: a transaction
    /// is a PUT, which `allow_write_http_from` or a read-only gateway refuses whatever it holds.
    pub(super) async fn unless_only_gets<T>(
        &self,
        read: impl Future<Output = Result<T>>,
    ) -> Result<Option<T>> {
        if self.shared.only_gets.load(Ordering::Relaxed) {
            return Ok(None);
        }
        match read.await {
            Err(
                Error::WritesRestricted { .. }
                | Error::Refused {
                    status: 403 | 405, ..
                },
            ) => {
                self.shared.only_gets.store(true, Ordering::Relaxed);
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    /// Consul has no check-and-set for ACL objects, so this process edits them one at a time.
    pub(super) async fn acl_edit_turn(&self) -> MutexGuard<'_, ()> {
        self.shared.acl_edit.lock().await
    }

    /// Sends the request, again if that is known to be harmless. Most statuses are left to the caller.
    pub(super) fn send(&self, request: Request) -> BoxFuture<'_, Result<Reply>> {
        Box::pin(async move {
            let backoff = ExponentialBuilder::new()
                .with_min_delay(Duration::from_millis(100))
                .with_max_times(4);
            let attempts = (|| self.attempt(&request))
                .retry(backoff)
                .when(|error| may_repeat(error, request.read_only));
            let interrupted = async {
                self.cancel.cancelled().await;
                if request.read_only {
                    return Error::Cancelled;
                }
                tokio::time::sleep(WRITE_GRACE).await;
                self.no_answer(&request, "interrupted".into())
            };
            tokio::select! {
                reply = attempts => reply,
                error = interrupted => Err(error),
            }
        })
    }

    async fn attempt(&self, request: &Request) -> Result<Reply> {
        let _slot = self.shared.in_flight.acquire().await;
        if self.cancel.is_cancelled() {
            return Err(Error::Cancelled);
        }
        let failed = |error: reqwest::Error| self.transport_error(request, &error);
        let mut response = self.build(request)?.send().await.map_err(failed)?;
        let mut reply = Reply {
            status: response.status().as_u16(),
            filtered: response
                .headers()
                .contains_key("x-consul-results-filtered-by-acls"),
            from_consul: is_consuls_failure(response.headers()),
            request: request.label(),
            has_token: self.has_token(),
            body: Vec::new(),
        };
        tracing::debug!("consul: {} -> {}", reply.request, reply.status);
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            if reply.body.len() + chunk.len() > request.reply_limit {
                return Err(Error::ReplyTooLarge {
                    request: reply.request,
                    limit: request.reply_limit,
                });
            }
            reply.body.extend_from_slice(&chunk);
        }
        if reply.status == 429 || reply.status >= 500 {
            Err(reply.error(None))
        } else {
            Ok(reply)
        }
    }

    fn build(&self, request: &Request) -> Result<reqwest::RequestBuilder> {
        // A URL parser would resolve these, and the request would reach another object.
        if request
            .path
            .split('/')
            .any(|segment| matches!(segment, "." | ".."))
        {
            return Err(Error::Invalid(format!(
                "{:?} has a `.` or `..` segment, which Consul cannot address",
                request.path
            )));
        }
        let transport = &self.shared.transport;
        let url = format!(
            "{}/v1/{}",
            transport.base,
            utf8_percent_encode(&request.path, ESCAPED)
        );
        let mut builder = transport
            .http
            .request(request.method.clone(), url)
            .query(&request.query);
        if request.scoped {
            let Scope {
                datacenter,
                namespace,
                partition,
                ..
            } = &self.scope;
            builder = builder.query(&[
                ("dc", datacenter),
                ("ns", namespace),
                ("partition", partition),
            ]);
        }
        if let Some(token) = &self.scope.token {
            let token =
                secret_header("token", token).map_err(|error| Error::Invalid(error.to_string()))?;
            builder = builder.header("x-consul-token", token);
        }
        if let Some(body) = &request.body {
            let kind = if request.path.starts_with("kv/") {
                "application/octet-stream"
            } else {
                "application/json"
            };
            builder = builder
                .header(CONTENT_TYPE, HeaderValue::from_static(kind))
                .body(body.clone());
        }
        Ok(builder)
    }

    fn transport_error(&self, request: &Request, error: &reqwest::Error) -> Error {
        let address = self.shared.transport.address.clone();
        let cause = root_cause(error);
        if ["BadCertificate", "CertificateRequired", "UnknownCA"]
            .iter()
            .any(|alert| cause.ends_with(&format!("alert: {alert}")))
        {
            Error::CertificateRefused { address, cause }
        } else if !error.is_connect() {
            self.no_answer(request, cause)
        } else if cause.contains("invalid peer certificate") {
            Error::Untrusted { address, cause }
        } else {
            Error::Unreachable { address, cause }
        }
    }

    fn no_answer(&self, request: &Request, cause: String) -> Error {
        Error::NoAnswer {
            address: self.shared.transport.address.clone(),
            request: request.label(),
            cause,
        }
    }
}

/// A write is repeated only when it is known not to have happened. A time-out has waited long enough.
fn may_repeat(error: &Error, read_only: bool) -> bool {
    let timed_out = |cause: &str| cause.contains("timed out") || cause.contains("deadline");
    match error {
        Error::Unreachable { cause, .. } => !timed_out(cause),
        Error::NoAnswer { cause, .. } => read_only && !timed_out(cause),
        Error::Refused { status: 429, .. } => true,
        Error::Refused { message, .. } | Error::Gateway { message, .. }
            if message.contains("No cluster leader") =>
        {
            true
        }
        Error::Gateway { .. }
        | Error::Refused {
            status: 502..=504, ..
        } => read_only,
        _ => false,
    }
}
