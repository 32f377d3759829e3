//! A ticket of root@pam, for the options of a guest that Proxmox lets no token set.

use std::time::Instant;

use futures::future::BoxFuture;
use reqwest::Method;
use reqwest::header::HeaderMap;
use tokio::sync::Mutex;

use super::auth::ticket_headers;
use super::client::TICKET_RENEWAL;
use super::{Error, Request, Result};

/// Prints a ticket and its CSRF token, when root runs it on a node.
pub const MINT: [&str; 5] = [
    "perl",
    "-MPVE::AccessControl",
    "-MPVE::Cluster",
    "-E",
    "PVE::Cluster::cfs_update(); say PVE::AccessControl::assemble_ticket(q(root@pam)); \
     say PVE::AccessControl::assemble_csrf_prevention_token(q(root@pam))",
];

/// Runs [`MINT`] on a node.
type Mint = dyn Fn(String) -> BoxFuture<'static, Result<String>> + Send + Sync;

/// It is only ever held in memory, and has no `Debug`.
pub struct RootTicket {
    mint: Box<Mint>,
    held: Mutex<Option<(Instant, HeaderMap)>>,
}

impl RootTicket {
    pub fn new(mint: Box<Mint>) -> Self {
        let held = Mutex::default();
        Self { mint, held }
    }

    /// The node of a request that goes as root: a write to a guest, or a call about the task of one.
    pub(super) fn node_for(request: &Request) -> Option<&str> {
        match &Vec::from_iter(request.segments.iter().map(String::as_str))[..] {
            ["nodes", node, "qemu" | "lxc", ..] if request.method != Method::GET => Some(node),
            ["nodes", node, "tasks", id, ..] if id.ends_with(":root@pam:") => Some(node),
            _ => None,
        }
    }

    /// Any node's ticket holds on all.
    pub async fn headers(&self, node: &str) -> Result<HeaderMap> {
        let mut held = self.held.lock().await;
        if let Some((_, headers)) = held.as_ref().filter(|it| it.0.elapsed() < TICKET_RENEWAL) {
            return Ok(headers.clone());
        }
        let printed = (self.mint)(node.to_owned()).await?;
        let mut lines = printed
            .lines()
            .skip_while(|it| !it.starts_with("PVE:root@pam:"));
        let (ticket, csrf) = lines.next().zip(lines.next()).ok_or_else(|| {
            Error::Unusable(format!("node {node} printed no ticket for `root_ticket`"))
        })?;
        let headers = ticket_headers(ticket, csrf)?;
        *held = Some((Instant::now(), headers.clone()));
        Ok(headers)
    }
}
