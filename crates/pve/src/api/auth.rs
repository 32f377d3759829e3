//! Who the client is, and the headers that prove it.

use reqwest::header::{AUTHORIZATION, COOKIE, HeaderMap, HeaderName, HeaderValue};

use super::{Error, Result};

/// Has no `Debug`, so that it cannot reach a log.
#[derive(Clone)]
pub enum Credentials {
    /// `user@realm!name=secret`
    Token(String),
    Ticket {
        ticket: String,
        csrf: String,
    },
    Password {
        username: String,
        password: String,
        otp: Option<String>,
    },
}

impl Credentials {
    /// The user or token id, as ACLs name it.
    pub fn principal(&self) -> &str {
        match self {
            Self::Token(token) => token.split_once('=').map_or("", |(id, _)| id),
            Self::Ticket { ticket, .. } => ticket.split(':').nth(1).unwrap_or_default(),
            Self::Password { username, .. } => username,
        }
    }
}

fn secret(text: String) -> Result<HeaderValue> {
    let mut value = HeaderValue::try_from(text)
        .map_err(|_| Error::Unusable("the credentials hold a control character".into()))?;
    value.set_sensitive(true);
    Ok(value)
}

pub(super) fn token_headers(token: &str) -> Result<HeaderMap> {
    Ok(HeaderMap::from_iter([(
        AUTHORIZATION,
        secret(format!("PVEAPIToken={token}"))?,
    )]))
}

pub(super) fn ticket_headers(ticket: &str, csrf: &str) -> Result<HeaderMap> {
    Ok(HeaderMap::from_iter([
        (COOKIE, secret(format!("PVEAuthCookie={ticket}"))?),
        (
            HeaderName::from_static("csrfpreventiontoken"),
            secret(csrf.to_owned())?,
        ),
    ]))
}
