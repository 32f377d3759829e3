//! Takes a request through Proxmox's stages in their order: authentication, routing, the declared permissions,
//! the proxy, validation and the handler. Recording and faults wrap around them.

use crate::{
    access::{Credentials, ROOT},
    cluster::{Cluster, NO_QUORUM},
    error::{Error, Result, die},
    faults::{Fault, When, glob},
    params::Params,
    router::{Call, Extras, Guard, Routes},
    schema::{Schema, UNKNOWN},
};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};
use tempfile::TempPath;
use tokio::{
    sync::{Notify, Semaphore},
    time::sleep,
};

pub const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// A request that arrived over HTTPS.
#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// Unescaped, without `/api2/json` and the query.
    pub path: String,
    /// From the query and the body. The values of a repeated key are joined by NUL.
    pub params: BTreeMap<String, String>,
    /// The node whose listener took it.
    pub received_by: String,
    /// `None` until it is answered, and for good if it never is.
    pub status: Option<u16>,
    /// The text of the error that it was answered with.
    pub error: Option<String>,
    pub fault: Option<Fault>,
}

impl Request {
    /// In both arguments `*` stands for any text.
    pub fn is(&self, method: &str, path: &str) -> bool {
        glob(method, &self.method) && glob(path, &self.path)
    }

    /// Whether it asks for a change. A login does not.
    pub fn is_write(&self) -> bool {
        self.method != "GET" && self.path != "/access/ticket"
    }
}

pub struct Incoming {
    pub method: String,
    /// Still escaped.
    pub path: String,
    pub params: Params,
    pub received_by: String,
    /// `None` for a call from inside the process, which is root's and ignores outages.
    pub credentials: Option<Credentials>,
    pub upload: Option<Arc<TempPath>>,
}

#[derive(Default)]
pub struct Traffic {
    /// By order of arrival.
    pub requests: BTreeMap<u64, Request>,
    arrived: u64,
    pub faults: Vec<(When, Fault)>,
    /// Since the faults were last cleared.
    pub faults_fired: usize,
}

pub struct Shared {
    cluster: Mutex<Cluster>,
    traffic: Mutex<Traffic>,
    pub faults_cleared: Notify,
    routes: Routes,
    schema: Option<Schema>,
    workers: BTreeMap<String, Semaphore>,
}

impl Shared {
    pub fn new(cluster: Cluster, schema: Option<Schema>) -> Self {
        let permits = cluster.options.workers.unwrap_or(Semaphore::MAX_PERMITS);
        Self {
            workers: cluster
                .nodes
                .keys()
                .map(|node| (node.clone(), Semaphore::new(permits)))
                .collect(),
            cluster: Mutex::new(cluster),
            traffic: Mutex::default(),
            faults_cleared: Notify::new(),
            routes: crate::routes(),
            schema,
        }
    }

    pub fn cluster(&self) -> MutexGuard<'_, Cluster> {
        let mut cluster = self.cluster.lock().unwrap_or_else(PoisonError::into_inner);
        cluster.advance();
        cluster
    }

    pub fn traffic(&self) -> MutexGuard<'_, Traffic> {
        self.traffic.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the reply's body, or `None` to reset the connection.
    pub async fn serve(&self, incoming: &Incoming) -> Option<Result<Value>> {
        let cleared = self.faults_cleared.notified();
        let (number, fault) = self.record(incoming);
        match &fault {
            Some(Fault::Hang | Fault::Pause) => cleared.await,
            Some(Fault::Delay(duration)) => sleep(*duration).await,
            Some(Fault::ExpiredTicket) => self.cluster().access.tickets.clear(),
            _ => {}
        }
        let reply = match &fault {
            Some(Fault::ResetBefore | Fault::Hang) => return None,
            Some(Fault::ServerError) => die("internal error"),
            Some(Fault::Unreachable) => Err(unreachable()),
            Some(Fault::Reply(status, message)) => Err(Error::with_status(*status, message)),
            Some(Fault::GatewayBefore(status)) => Err(Error::of_gateway(*status)),
            Some(Fault::NullReply) => Ok(json!({"data": null})),
            _ => self.work(incoming, &fault).await,
        };
        let reply = match fault {
            Some(Fault::ResetAfter) => return None,
            Some(Fault::ProxyTimeout) => Err(Error::with_status(596, "Connection timed out")),
            Some(Fault::GatewayAfter(status)) => Err(Error::of_gateway(status)),
            _ => reply,
        };
        let error = reply.as_ref().err();
        if error.is_some_and(|error| error.status == 401)
            && self.cluster().options.delay_unauthorized
        {
            sleep(Duration::from_secs(3)).await;
        }
        if let Some(request) = self.traffic().requests.get_mut(&number) {
            request.status = Some(error.map_or(200, |error| error.status));
            request.error = error.map(Error::to_string);
        }
        Some(reply)
    }

    fn record(&self, incoming: &Incoming) -> (u64, Option<Fault>) {
        let mut request = Request {
            method: incoming.method.clone(),
            path: percent_decode_str(&incoming.path)
                .decode_utf8_lossy()
                .into_owned(),
            params: incoming.params.0.clone(),
            received_by: incoming.received_by.clone(),
            status: None,
            error: None,
            fault: None,
        };
        let mut traffic = self.traffic();
        let hits: Vec<Fault> = traffic
            .faults
            .iter_mut()
            .filter_map(|(when, fault)| when.hits(&request).then(|| fault.clone()))
            .collect();
        let fault = hits.into_iter().next();
        request.fault.clone_from(&fault);
        traffic.faults_fired += usize::from(fault.is_some());
        traffic.arrived += 1;
        let number = traffic.arrived;
        traffic.requests.insert(number, request);
        (number, fault)
    }

    async fn work(&self, incoming: &Incoming, fault: &Option<Fault>) -> Result<Value> {
        let _worker = self.workers[&incoming.received_by].acquire().await;
        let latency = self.cluster().options.latency;
        if !latency.is_zero() {
            sleep(latency).await;
        }
        self.answer(incoming, fault).await
    }

    pub async fn answer(&self, incoming: &Incoming, fault: &Option<Fault>) -> Result<Value> {
        let give_up = Instant::now() + self.cluster().options.lock_timeout;
        let (data, extras) = loop {
            match self.attempt(incoming, fault)? {
                (Err(error), _) if error.blocked && Instant::now() < give_up => {
                    sleep(POLL_INTERVAL).await
                }
                outcome => break outcome,
            }
        };
        if !extras.delay.is_zero() && incoming.credentials.is_some() {
            sleep(extras.delay).await;
        }
        let mut body = extras.beside_data;
        let data = match extras.later {
            Some(later) => later.await,
            None => data,
        };
        body.insert("data".to_owned(), data?);
        Ok(body.into())
    }

    /// The outer error is a refusal before the handler ran.
    fn attempt(
        &self,
        incoming: &Incoming,
        fault: &Option<Fault>,
    ) -> Result<(Result<Value>, Extras)> {
        let Incoming {
            method,
            path,
            credentials,
            ..
        } = incoming;
        let mut cluster = self.cluster();
        let found = self.routes.find(method, path);
        let user = match credentials {
            None => ROOT.to_owned(),
            Some(_)
                if found
                    .as_ref()
                    .is_some_and(|(route, _)| matches!(route.guard, Guard::World)) =>
            {
                String::new()
            }
            Some(credentials) => cluster
                .access
                .authenticate(credentials, method != "GET" && !path.ends_with("/upload"))?,
        };
        let (route, in_path) = found.ok_or_else(|| {
            Error::with_status(501, format!("Method '{method} {path}' not implemented"))
        })?;
        let mut params = incoming.params.clone();
        for (key, value) in in_path.0 {
            if params
                .0
                .insert(key.clone(), value.clone())
                .is_some_and(|sent| sent != value)
            {
                return Err(Error::param(
                    &key,
                    "duplicate parameter (already defined in URI) with conflicting values!",
                ));
            }
        }
        if route.template.contains("{node}") && params.get("node") == Some("localhost") {
            params
                .0
                .insert("node".to_owned(), incoming.received_by.clone());
        }
        let (received_by, internal) = (incoming.received_by.clone(), credentials.is_none());
        let call = Call {
            user,
            params,
            received_by,
            internal,
            fault: fault.clone(),
            template: route.template.clone(),
            upload: incoming.upload.clone(),
            extras: Default::default(),
        };
        if !route.allows_tokens && call.user.contains('!') {
            return Err(Error::forbidden(format!(
                "URI '{path}' not available with API token, need proper ticket.\n"
            )));
        }
        route.authorize(&cluster, &call)?;
        if route.proxied {
            reach(&cluster, &call, call.node())?;
        }
        if let Some(schema) = &self.schema {
            schema.validate(
                method,
                &route.template,
                &call.params,
                cluster.options.version,
            )?;
        }
        if call.has("digest") && !route.takes_digest {
            return Err(Error::param("digest", UNKNOWN));
        }
        if route.needs_quorum
            && !internal
            && (!cluster.quorate || *fault == Some(Fault::LostQuorum))
        {
            return die(NO_QUORUM);
        }
        let data = (route.handler)(&mut cluster, &call);
        cluster.advance_tasks();
        Ok((data, call.extras.into_inner()))
    }
}

/// Whether the proxy can pass the call on to this node.
pub fn reach(cluster: &Cluster, call: &Call, name: &str) -> Result<()> {
    match cluster.nodes.get(name) {
        None => die(format!(
            "hostname lookup '{name}' failed - failed to get address info for: {name}: Name or service not known"
        )),
        Some(node) if !node.online && !call.internal => Err(unreachable()),
        Some(_) => Ok(()),
    }
}

fn unreachable() -> Error {
    Error::with_status(595, "No route to host")
}
