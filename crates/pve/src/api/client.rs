//! Sends requests: logs in, moves on to another endpoint, and repeats what is safe to repeat.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use backon::{ExponentialBuilder, Retryable};
use client_base::{Opaque, root_cause};
use futures::future::BoxFuture;
use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder, multipart};
use serde_json::Value as Json;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::auth::{ticket_headers, token_headers};
use super::lull::Lulls;
use super::reply::{self, Fields};
use super::root_ticket::RootTicket;
use super::task::Pace;
use super::{Credentials, Error, Request, Result, TaskWarnings, Trust};

/// A ticket lasts two hours.
pub(super) const TICKET_RENEWAL: Duration = Duration::from_secs(3600);
/// After Ctrl-C a request still gets this long, since its reply may name something to record.
const INTERRUPT_GRACE: Duration = Duration::from_secs(3);
const RETRIES: usize = 3;
/// For an obstacle that is sure to pass; about half a minute in all.
const PATIENT_RETRIES: usize = 10;

pub struct Settings {
    /// Nodes of one cluster, tried in order.
    pub endpoints: Vec<Url>,
    pub credentials: Credentials,
    pub trust: Trust,
    pub allow_tls12: bool,
    /// Caps the wait for each reply.
    pub request_timeout: Option<Duration>,
    /// Hears of each task that succeeds with warnings.
    pub on_task_warnings: fn(TaskWarnings),
}

#[derive(Clone)]
pub struct Client(Opaque<Shared>);

struct Shared {
    http: reqwest::Client,
    settings: Settings,
    endpoint: AtomicUsize,
    ticket: Mutex<Option<(Instant, HeaderMap)>>,
    root_ticket: OnceLock<RootTicket>,
    stop: CancellationToken,
    pace: Pace,
    lulls: Lulls,
}

impl Client {
    pub fn new(settings: Settings, stop: CancellationToken) -> Result<Self> {
        let builder = reqwest::Client::builder()
            .user_agent(client_base::USER_AGENT)
            .http1_only()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(5))
            // Proxmox closes a connection after 5 idle seconds; a write must not race with that.
            .pool_idle_timeout(Duration::from_secs(3));
        let http = settings
            .trust
            .configure(builder, settings.allow_tls12, None)
            .map_err(|error| Error::Unusable(error.to_string()))?
            .build();
        let http = http.map_err(|error| Error::Unusable(root_cause(&error)))?;
        Ok(Self(Opaque::new(Shared {
            http,
            settings,
            endpoint: AtomicUsize::new(0),
            ticket: Mutex::default(),
            root_ticket: OnceLock::new(),
            pace: Pace::default(),
            lulls: Lulls::default(),
            stop,
        })))
    }

    pub fn credentials(&self) -> &Credentials {
        &self.0.settings.credentials
    }

    /// Root-only options compare the caller's name with this one, so no token passes.
    pub fn is_root(&self) -> bool {
        self.credentials().principal() == "root@pam"
    }

    /// From now on, guests are changed as root@pam.
    pub fn use_root_ticket(&self, ticket: RootTicket) {
        self.0.root_ticket.get_or_init(|| ticket);
    }

    pub fn root_ticket(&self) -> Option<&RootTicket> {
        self.0.root_ticket.get()
    }

    pub fn endpoints(&self) -> &[Url] {
        &self.0.settings.endpoints
    }

    pub fn trust(&self) -> &Trust {
        &self.0.settings.trust
    }

    pub(super) fn pace(&self) -> &Pace {
        &self.0.pace
    }

    pub(super) fn lulls(&self) -> &Lulls {
        &self.0.lulls
    }

    pub(super) fn report(&self, warnings: TaskWarnings) {
        (self.0.settings.on_task_warnings)(warnings);
    }

    /// Fires on Ctrl-C.
    pub fn stop_signal(&self) -> &CancellationToken {
        &self.0.stop
    }

    /// Call before each step that need not begin after Ctrl-C.
    pub fn ensure_running(&self) -> Result<()> {
        if self.0.stop.is_cancelled() {
            Err(Error::Interrupted)
        } else {
            Ok(())
        }
    }

    /// Sleeps, unless Ctrl-C comes first.
    pub async fn pause(&self, duration: Duration) -> Result<()> {
        self.0
            .stop
            .run_until_cancelled(tokio::time::sleep(duration))
            .await
            .ok_or(Error::Interrupted)
    }

    /// The reply's `data`.
    ///
    /// This and other much-used futures are boxed. Otherwise rustc proves each `Send` anew along
    /// every path that reaches it, which multiplies the build time.
    pub fn send(&self, request: Request) -> BoxFuture<'_, Result<Json>> {
        Box::pin(async move {
            let mut body = self.send_for_body(request).await?;
            Ok(body.get_mut("data").map(Json::take).unwrap_or_default())
        })
    }

    /// The whole reply, for the few calls that put something beside `data`.
    pub fn send_for_body(&self, request: Request) -> BoxFuture<'_, Result<Json>> {
        Box::pin(async move {
            let backoff = ExponentialBuilder::new()
                .with_min_delay(Duration::from_millis(50))
                .with_factor(3.0)
                .with_max_delay(Duration::from_secs(3))
                .with_jitter()
                .with_max_times(PATIENT_RETRIES);
            let mut failures = 0;
            (|| self.through_any_endpoint(&request))
                .retry(backoff)
                .when(|error| {
                    let will_pass = error.is_throttled()
                        || (error.is_without_worker() && !request.locks_before_task);
                    failures += usize::from(!will_pass);
                    let safe = error.never_arrived()
                        || (request.repeatable && (error.is_uncertain() || error.is_locked()));
                    (will_pass || (safe && failures <= RETRIES))
                        && request.retried
                        && !self.0.stop.is_cancelled()
                })
                .notify(|error, delay| tracing::warn!("{error}; trying again in {delay:.0?}"))
                .await
        })
    }

    /// Posts a streamed form, once. Proxmox needs the length of every part, and the file last.
    pub async fn upload(&self, request: Request, form: multipart::Form) -> Result<Json> {
        let endpoint = self.endpoint(self.0.endpoint.load(Ordering::Relaxed))?;
        let builder = self
            .0
            .http
            .post(request.url(endpoint)?)
            .headers(self.authorization(endpoint).await?);
        let body = self
            .exchange(
                &request,
                endpoint,
                builder.multipart(form).timeout(request.timeout),
            )
            .await?;
        Ok(body["data"].clone())
    }

    fn endpoint(&self, turn: usize) -> Result<&Url> {
        let endpoints = self.endpoints();
        let endpoint = turn
            .checked_rem(endpoints.len())
            .and_then(|index| endpoints.get(index));
        endpoint.ok_or_else(|| Error::Unusable("there is no endpoint".into()))
    }

    async fn through_any_endpoint(&self, request: &Request) -> Result<Json> {
        let first = self.0.endpoint.load(Ordering::Relaxed);
        let mut turn = first;
        loop {
            let outcome = self.authenticated(request, self.endpoint(turn)?).await;
            let unreachable = matches!(outcome, Err(Error::Unreachable { .. }));
            if unreachable || matches!(outcome, Err(Error::NoReply { .. })) && request.retried {
                self.0.endpoint.fetch_max(turn + 1, Ordering::Relaxed);
            }
            turn += 1;
            if !unreachable || turn - first >= self.endpoints().len() {
                return outcome;
            }
        }
    }

    async fn authenticated(&self, request: &Request, endpoint: &Url) -> Result<Json> {
        if let Some((ticket, node)) = self.root_ticket().zip(RootTicket::node_for(request)) {
            return self
                .call(request, endpoint, ticket.headers(node).await?)
                .await;
        }
        let headers = self.authorization(endpoint).await?;
        let outcome = self.call(request, endpoint, headers.clone()).await;
        let expired = outcome.as_ref().is_err_and(Error::is_unauthenticated);
        if !expired || !matches!(self.credentials(), Credentials::Password { .. }) {
            return outcome;
        }
        self.0
            .ticket
            .lock()
            .await
            .take_if(|(_, held)| *held == headers);
        self.call(request, endpoint, self.authorization(endpoint).await?)
            .await
    }

    async fn authorization(&self, endpoint: &Url) -> Result<HeaderMap> {
        let (username, password, otp) = match self.credentials() {
            Credentials::Token(token) => return token_headers(token),
            Credentials::Ticket { ticket, csrf } => return ticket_headers(ticket, csrf),
            Credentials::Password {
                username,
                password,
                otp,
            } => (username, password, otp),
        };
        let mut held = self.0.ticket.lock().await;
        // A one-time code works once, so its ticket is used to the end.
        if let Some((_, headers)) = held
            .as_ref()
            .filter(|(since, _)| otp.is_some() || since.elapsed() < TICKET_RENEWAL)
        {
            return Ok(headers.clone());
        }
        let login = Request::post(["access", "ticket"])
            .param("username", username)
            .param("password", password);
        let reply = self
            .call(
                &login.maybe("otp", otp.as_ref()),
                endpoint,
                HeaderMap::new(),
            )
            .await?;
        let reply = &reply["data"];
        if reply.flag("NeedTFA") {
            let message = "this user needs a second factor; use an API token".into();
            return Err(Error::Refused {
                request: "POST /access/ticket".into(),
                status: 401,
                message,
            });
        }
        let headers = ticket_headers(&reply.text("ticket"), &reply.text("CSRFPreventionToken"))?;
        *held = Some((Instant::now(), headers.clone()));
        Ok(headers)
    }

    fn call<'a>(
        &'a self,
        request: &'a Request,
        endpoint: &'a Url,
        headers: HeaderMap,
    ) -> BoxFuture<'a, Result<Json>> {
        Box::pin(async move {
            let timeout = self
                .0
                .settings
                .request_timeout
                .map_or(request.timeout, |cap| cap.min(request.timeout));
            let builder = self
                .0
                .http
                .request(request.method.clone(), request.url(endpoint)?)
                .headers(headers)
                .timeout(timeout);
            let builder = match request.method {
                _ if request.in_json => {
                    builder.json(&Json::from_iter(request.params.iter().cloned()))
                }
                Method::POST | Method::PUT => builder.form(&request.params),
                _ => builder.query(&request.params),
            };
            self.exchange(request, endpoint, builder).await
        })
    }

    async fn exchange(
        &self,
        request: &Request,
        endpoint: &Url,
        builder: RequestBuilder,
    ) -> Result<Json> {
        let started = Instant::now();
        let exchange = async {
            let response = builder
                .send()
                .await
                .map_err(|error| transport_error(request, endpoint, &error))?;
            tracing::debug!(
                "{request}: {} in {:.0?}",
                response.status().as_u16(),
                started.elapsed()
            );
            reply::body(request, response).await
        };
        let abandoned = async {
            self.0.stop.cancelled().await;
            tokio::time::sleep(INTERRUPT_GRACE).await;
        };
        tokio::select! {
            outcome = exchange => outcome,
            () = abandoned => Err(Error::NoReply { request: request.to_string(), cause: "interrupted".into() }),
        }
    }
}

fn transport_error(request: &Request, endpoint: &Url, error: &reqwest::Error) -> Error {
    let (endpoint, cause) = (endpoint.origin().ascii_serialization(), root_cause(error));
    match error.is_connect() {
        true if cause.contains("certificate") => Error::Untrusted { endpoint, cause },
        true => Error::Unreachable { endpoint, cause },
        false => Error::NoReply {
            request: request.to_string(),
            cause,
        },
    }
}
