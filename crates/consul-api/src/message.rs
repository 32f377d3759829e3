//! A request to Consul and its reply, as plain data, and the wording of a refusal.

use bytes::Bytes;
use reqwest::Method;
use reqwest::header::{CONTENT_TYPE, HeaderMap, VARY};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::{Error, Need, Result};

const MAX_REPLY_BYTES: usize = 128 << 20;

pub struct Request {
    pub method: Method,
    pub path: String,
    pub query: Vec<(&'static str, String)>,
    pub body: Option<Bytes>,
    pub read_only: bool,
    pub scoped: bool,
    pub reply_limit: usize,
}

impl Request {
    /// `path` is below `/v1/`, unescaped.
    pub fn new(method: Method, path: impl Into<String>) -> Self {
        Self {
            read_only: method == Method::GET,
            method,
            path: path.into(),
            query: Vec::new(),
            body: None,
            scoped: true,
            reply_limit: MAX_REPLY_BYTES,
        }
    }

    pub fn get(path: impl Into<String>) -> Self {
        Self::new(Method::GET, path)
    }

    pub fn query(mut self, name: &'static str, value: impl ToString) -> Self {
        self.query.push((name, value.to_string()));
        self
    }

    pub fn body(mut self, body: impl Into<Bytes>) -> Self {
        self.body = Some(body.into());
        self
    }

    pub fn json(self, body: &impl Serialize) -> Result<Self> {
        let encoded =
            serde_json::to_vec(body).map_err(|error| Error::Invalid(error.to_string()))?;
        Ok(self.body(encoded))
    }

    /// Changes nothing although it is no GET, so it may be repeated or abandoned.
    pub fn read_only(mut self, read_only: bool) -> Self {
        self.read_only = read_only;
        self
    }

    /// About the agent itself rather than a datacenter or namespace.
    pub fn unscoped(mut self) -> Self {
        self.scoped = false;
        self
    }

    pub fn reply_limit(mut self, bytes: usize) -> Self {
        self.reply_limit = bytes;
        self
    }

    pub fn label(&self) -> String {
        format!("{} /v1/{}", self.method, self.path)
    }
}

pub struct Reply {
    pub status: u16,
    /// Consul 1.11 and later admit to an authenticated caller that ACLs removed part of a list.
    pub filtered: bool,
    /// Of a failure: that Consul wrote it, and no gateway in front of it.
    pub from_consul: bool,
    pub request: String,
    pub has_token: bool,
    pub body: Vec<u8>,
}

/// Consul words a failure in plain text. Every version adds `Vary`, and later ones headers of their own.
pub fn is_consuls_failure(headers: &HeaderMap) -> bool {
    let is_marked = headers.contains_key(VARY)
        || headers
            .keys()
            .any(|name| name.as_str().starts_with("x-consul-"));
    let kind = headers.get(CONTENT_TYPE);
    is_marked && kind.is_none_or(|kind| kind == "text/plain; charset=utf-8")
}

impl Reply {
    pub fn says(&self, phrase: &str) -> bool {
        self.message().contains(phrase)
    }

    pub fn message(&self) -> String {
        String::from_utf8_lossy(&self.body)
            .trim()
            .chars()
            .take(600)
            .collect()
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        // serde's own message may quote the reply, which may hold a secret.
        serde_json::from_slice(&self.body).map_err(|error| {
            self.malformed(&format!(
                "{:?} error at byte {}",
                error.classify(),
                error.column()
            ))
        })
    }

    pub fn malformed(&self, problem: &str) -> Error {
        Error::Malformed {
            request: self.request.clone(),
            problem: problem.to_owned(),
        }
    }

    /// The body of a success, or the error that the status stands for.
    pub fn success<T: DeserializeOwned>(&self, need: Option<Need>) -> Result<T> {
        if self.status == 200 {
            self.parse()
        } else {
            Err(self.error(need))
        }
    }

    /// For a path that Consul refuses to a token without `need`, whether or not anything is there.
    pub fn exists(&self, need: Need) -> Result<bool> {
        match self.status {
            200 => Ok(true),
            404 if self.from_consul => Ok(false),
            _ => Err(self.error(Some(need))),
        }
    }

    /// By `allow_write_http_from`, which fails outright on a Unix socket.
    fn restricts_writes(&self) -> bool {
        match self.status {
            403 => self.says("Access is restricted"),
            500 => self.says("unable to parse remote addr"),
            _ => false,
        }
    }

    pub fn error(&self, need: Option<Need>) -> Error {
        match need {
            _ if self.status == 403 && self.says("ACL not found") => Error::UnknownToken,
            _ if self.restricts_writes() => Error::WritesRestricted {
                request: self.request.clone(),
            },
            Some(need) if self.status == 403 && self.says("Permission denied") => {
                need.denied_to(self.has_token)
            }
            _ if self.status >= 500 && !self.from_consul => Error::Gateway {
                request: self.request.clone(),
                status: self.status,
                message: self.message(),
            },
            _ => Error::Refused {
                request: self.request.clone(),
                status: self.status,
                message: self.message(),
            },
        }
    }
}
