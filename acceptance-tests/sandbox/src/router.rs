//! The route table, and what a handler is given.

use crate::{
    cluster::Cluster,
    error::{Error, Result},
    faults::{Fault, glob},
    params::{MISSING, Params},
};
use futures::future::BoxFuture;
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};
use std::{cell::RefCell, ops::Deref, sync::Arc, time::Duration};
use tempfile::TempPath;

/// Runs with the cluster locked, and returns the reply's `data`.
pub type Handler = fn(&mut Cluster, &Call) -> Result<Value>;

type BoxedHandler = Box<dyn Fn(&mut Cluster, &Call) -> Result<Value> + Send + Sync>;

/// One authenticated request. Dereferences to its parameters, which include those in the path.
pub struct Call {
    /// `user@realm`, or `user@realm!token`.
    pub user: String,
    pub params: Params,
    /// The route's, for a handler that serves several.
    pub template: String,
    /// The node whose listener took the request.
    pub received_by: String,
    /// Made through [`crate::Sandbox::api`]: its tasks take no time.
    pub internal: bool,
    pub fault: Option<Fault>,
    /// The file of a multipart request.
    pub upload: Option<Arc<TempPath>>,
    pub extras: RefCell<Extras>,
}

/// What a handler adds to its reply.
#[derive(Default)]
pub struct Extras {
    pub beside_data: Map<String, Value>,
    pub delay: Duration,
    pub later: Option<BoxFuture<'static, Result<Value>>>,
}

impl Call {
    /// The node in the path, which is known to exist and to be reachable.
    pub fn node(&self) -> &str {
        self.get("node").unwrap_or(&self.received_by)
    }

    pub fn vmid(&self) -> Result<u32> {
        self.number("vmid")?
            .ok_or_else(|| Error::param("vmid", MISSING))
    }

    /// No token is root, not even root's own.
    pub fn is_root(&self) -> bool {
        self.user == crate::access::ROOT
    }

    /// Adds a top-level field to the reply, such as `total`.
    pub fn attach(&self, key: &str, value: impl Into<Value>) {
        self.extras
            .borrow_mut()
            .beside_data
            .insert(key.to_owned(), value.into());
    }

    /// Holds back the reply or the error, keeping the worker busy.
    pub fn delay(&self, duration: Duration) {
        self.extras.borrow_mut().delay += duration;
    }

    /// Replies with the outcome of I/O that must not run with the cluster locked.
    pub fn reply_later(
        &self,
        reply: impl Future<Output = Result<Value>> + Send + 'static,
    ) -> Result<Value> {
        self.extras.borrow_mut().later = Some(Box::pin(reply));
        Ok(Value::Null)
    }
}

impl Deref for Call {
    type Target = Params;
    fn deref(&self) -> &Params {
        &self.params
    }
}

/// The permission check that the schema declares. It runs before proxying and validation.
#[derive(Clone, Copy)]
pub enum Guard {
    World,
    User,
    All(&'static str, &'static [&'static str]),
    Any(&'static str, &'static [&'static str]),
    Custom(fn(&Cluster, &Call) -> Result<()>),
}

pub struct Route {
    pub method: &'static str,
    /// As in the API schema: `/nodes/{node}/qemu/{vmid}`.
    pub template: String,
    pub handler: BoxedHandler,
    pub guard: Guard,
    pub proxied: bool,
    pub needs_quorum: bool,
    pub allows_tokens: bool,
    pub takes_digest: bool,
}

impl Route {
    /// Needs every one of `privileges` on `path`, in which `{name}` stands for a parameter.
    pub fn needs(&mut self, path: &'static str, privileges: &'static [&'static str]) -> &mut Self {
        self.guard(Guard::All(path, privileges))
    }

    pub fn needs_any(
        &mut self,
        path: &'static str,
        privileges: &'static [&'static str],
    ) -> &mut Self {
        self.guard(Guard::Any(path, privileges))
    }

    pub fn guard(&mut self, guard: Guard) -> &mut Self {
        self.guard = guard;
        self
    }

    /// Served by the node that received it, although the path names a node.
    pub fn not_proxied(&mut self) -> &mut Self {
        self.proxied = false;
        self
    }

    /// A write that does not touch the cluster file system.
    pub fn without_quorum(&mut self) -> &mut Self {
        self.needs_quorum = false;
        self
    }

    pub fn without_tokens(&mut self) -> &mut Self {
        self.allows_tokens = false;
        self
    }

    pub fn authorize(&self, cluster: &Cluster, call: &Call) -> Result<()> {
        let fill = |template: &str| {
            let parts = template
                .split('/')
                .map(|part| placeholder(part).map_or(part, |key| call.get(key).unwrap_or("")));
            parts.collect::<Vec<_>>().join("/")
        };
        match self.guard {
            _ if call.is_root() => Ok(()),
            Guard::World | Guard::User => Ok(()),
            Guard::All(path, privileges) => cluster.check(call, &fill(path), privileges),
            Guard::Any(path, privileges) => cluster.check_any(call, &fill(path), privileges),
            Guard::Custom(check) => check(cluster, call),
        }
    }

    fn captures(&self, path: &str) -> Option<Params> {
        let mut found = Params::default();
        let mut rest = path.trim_matches('/');
        for part in self.template.split('/').skip(1) {
            // These two may hold slashes, escaped or not.
            let greedy = matches!(part, "{volume}" | "{cidr}");
            let (segment, tail) = rest
                .split_once('/')
                .filter(|_| !greedy)
                .unwrap_or((rest, ""));
            match placeholder(part) {
                Some(key) if !segment.is_empty() => {
                    found.0.insert(key.to_owned(), segment.to_owned())
                }
                None if part == segment => None,
                _ => return None,
            };
            rest = tail.trim_start_matches('/');
        }
        rest.is_empty().then_some(found)
    }
}

fn placeholder(part: &str) -> Option<&str> {
    part.strip_prefix('{')?.strip_suffix('}')
}

/// A route is open to any logged-in caller until it says otherwise. One with `{node}` is proxied to that
/// node, and one that writes needs quorum.
#[derive(Default)]
pub struct Routes(Vec<Route>);

impl Routes {
    pub fn get(&mut self, template: &str, handler: Handler) -> &mut Route {
        self.add("GET", template, handler)
    }

    pub fn post(&mut self, template: &str, handler: Handler) -> &mut Route {
        self.add("POST", template, handler)
    }

    pub fn put(&mut self, template: &str, handler: Handler) -> &mut Route {
        self.add("PUT", template, handler)
    }

    pub fn delete(&mut self, template: &str, handler: Handler) -> &mut Route {
        self.add("DELETE", template, handler)
    }

    pub fn add(&mut self, method: &'static str, template: &str, handler: Handler) -> &mut Route {
        self.add_boxed(method, template, Box::new(handler))
    }

    pub fn add_boxed(
        &mut self,
        method: &'static str,
        template: &str,
        handler: BoxedHandler,
    ) -> &mut Route {
        self.0.push_mut(Route {
            method,
            template: template.to_owned(),
            handler,
            guard: Guard::User,
            proxied: template.contains("{node}"),
            needs_quorum: method != "GET",
            allows_tokens: true,
            takes_digest: false,
        })
    }

    /// Lets the routes so far that match one of these `METHOD template` patterns take a `digest`. All others
    /// refuse one.
    pub fn take_digests(&mut self, patterns: &[&str]) {
        for route in &mut self.0 {
            let call = format!("{} {}", route.method, route.template);
            route.takes_digest |= patterns.iter().any(|pattern| glob(pattern, &call));
        }
    }

    /// Proxmox unescapes the path before it splits it, so `%2F` does not keep a slash inside a segment.
    pub fn find(&self, method: &str, path: &str) -> Option<(&Route, Params)> {
        let path = percent_decode_str(path).decode_utf8_lossy();
        let candidates = self.0.iter().filter(|route| route.method == method);
        candidates
            .filter_map(|route| Some((route, route.captures(&path)?)))
            .min_by_key(|(_, found)| found.0.len())
    }
}
