//! Tickets and tokens.

use super::{Access, owner};
use crate::{
    cluster::{Cluster, now},
    error::{Error, Result},
    router::{Call, Guard, Routes},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

const TICKET_LIFETIME: u64 = 2 * 60 * 60;

#[derive(Clone)]
pub struct Ticket {
    user: String,
    csrf: String,
    issued: u64,
}

/// What a request's headers claim.
#[derive(Clone, Default)]
pub struct Credentials {
    pub ticket: Option<String>,
    pub csrf: Option<String>,
    pub token: Option<String>,
}

pub fn routes(routes: &mut Routes) {
    routes
        .get("/access/ticket", |_, _| Ok(Value::Null))
        .guard(Guard::World);
    routes
        .post("/access/ticket", log_in)
        .guard(Guard::World)
        .without_quorum();
}

fn expired(expire: u64) -> bool {
    expire != 0 && expire < now()
}

impl Access {
    /// Returns the user's or the token's id.
    pub fn authenticate(&self, credentials: &Credentials, needs_csrf: bool) -> Result<String> {
        let refuse = |reason| Error::with_status(401, reason);
        let id = match (&credentials.ticket, &credentials.token) {
            (Some(ticket), _) => {
                let ticket = self
                    .live_ticket(ticket)
                    .ok_or_else(|| refuse("Authentication failed!"))?;
                // A CSRF token is tied to the user, not to the ticket that it came with.
                let fits = |other: &Ticket| {
                    other.user == ticket.user && Some(&other.csrf) == credentials.csrf.as_ref()
                };
                if needs_csrf && !self.tickets.values().any(fits) {
                    return Err(refuse("Permission denied - invalid csrf token"));
                }
                Some(ticket.user.as_str())
            }
            (None, Some(token)) => token.rsplit_once('=').and_then(|(id, secret)| {
                self.token(id)
                    .filter(|token| token.secret == secret && !expired(token.expire))
                    .map(|_| id)
            }),
            (None, None) => return Err(refuse("No ticket")),
        };
        id.filter(|id| self.is_enabled(owner(id)))
            .map(str::to_owned)
            .ok_or_else(|| refuse("Authentication failed!"))
    }

    fn live_ticket(&self, ticket: &str) -> Option<&Ticket> {
        self.tickets
            .get(ticket)
            .filter(|ticket| now() < ticket.issued + TICKET_LIFETIME)
    }

    fn is_enabled(&self, user: &str) -> bool {
        self.users
            .get(user)
            .is_some_and(|user| !user.disabled && !expired(user.expire))
    }
}

fn log_in(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let (name, password) = (call.required("username")?, call.required("password")?);
    let user = match call.get("realm") {
        Some(realm) if !name.contains('@') => format!("{name}@{realm}"),
        _ => name.to_owned(),
    };
    let access = &mut cluster.access;
    let known = access
        .users
        .get(&user)
        .is_some_and(|user| user.password.as_deref() == Some(password));
    let renewal = access
        .live_ticket(password)
        .is_some_and(|ticket| ticket.user == user);
    if !(known || renewal) || !access.is_enabled(&user) {
        return Err(Error::with_status(401, "authentication failure"));
    }
    let issued = now();
    let signature = || BASE64_STANDARD.encode(rand::random::<[u8; 32]>());
    let ticket = format!("PVE:{user}:{issued:08X}::{}", signature());
    let csrf = format!("{issued:08X}:{}", signature().trim_end_matches('='));
    let mut reply = json!({"username": user, "ticket": ticket, "CSRFPreventionToken": csrf});
    access.tickets.insert(
        ticket,
        Ticket {
            user: user.clone(),
            csrf,
            issued,
        },
    );
    reply["cap"] = cluster.capabilities(&user);
    if !cluster.is_standalone() {
        reply["clustername"] = "sandbox".into();
    }
    Ok(reply)
}
