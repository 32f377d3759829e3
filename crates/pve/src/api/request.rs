//! A request as plain data.

use std::fmt;
use std::time::Duration;

use reqwest::Method;
use serde_json::Value as Json;
use url::Url;

use super::{Error, Result};

/// Proxmox gives up on a proxied call after 30 s, so a longer silence is a hang.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(45);

/// What the `data` of a successful reply must be. Anything else proves nothing.
#[derive(Clone, Copy, PartialEq)]
enum Answer {
    Anything,
    NotNull,
    Task,
}

/// Prints as method and path only: parameters may hold secrets.
#[derive(Clone)]
pub struct Request {
    pub(super) method: Method,
    pub(super) segments: Vec<String>,
    pub(super) params: Vec<(String, String)>,
    pub(super) repeatable: bool,
    pub(super) retried: bool,
    pub(super) in_json: bool,
    pub(super) timeout: Duration,
    answer: Answer,
    pub(super) locks_before_task: bool,
}

impl Request {
    fn new<S: ToString>(method: Method, path: impl IntoIterator<Item = S>) -> Self {
        Self {
            repeatable: method == Method::GET,
            answer: match method {
                Method::GET => Answer::NotNull,
                _ => Answer::Anything,
            },
            method,
            segments: path
                .into_iter()
                .map(|segment| segment.to_string())
                .collect(),
            params: Vec::new(),
            retried: true,
            in_json: false,
            locks_before_task: false,
            timeout: DEFAULT_TIMEOUT,
        }
    }

    /// Each item is one segment, whatever characters it holds.
    pub fn get<S: ToString>(path: impl IntoIterator<Item = S>) -> Self {
        Self::new(Method::GET, path)
    }

    pub fn post<S: ToString>(path: impl IntoIterator<Item = S>) -> Self {
        Self::new(Method::POST, path)
    }

    pub fn put<S: ToString>(path: impl IntoIterator<Item = S>) -> Self {
        Self::new(Method::PUT, path)
    }

    pub fn delete<S: ToString>(path: impl IntoIterator<Item = S>) -> Self {
        Self::new(Method::DELETE, path)
    }

    /// Repeat a name to send an array.
    pub fn param(mut self, name: &str, value: impl ToString) -> Self {
        self.params.push((name.to_owned(), value.to_string()));
        self
    }

    pub fn maybe(self, name: &str, value: Option<impl ToString>) -> Self {
        match value {
            Some(value) => self.param(name, value),
            None => self,
        }
    }

    pub fn flag(self, name: &str, on: bool) -> Self {
        self.param(name, u8::from(on))
    }

    pub fn params<K: ToString, V: ToString>(
        mut self,
        params: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        self.params.extend(
            params
                .into_iter()
                .map(|(k, v)| (k.to_string(), v.to_string())),
        );
        self
    }

    /// Names the options that an update removes.
    pub fn deleting(self, names: &[String]) -> Self {
        self.maybe("delete", (!names.is_empty()).then(|| names.join(",")))
    }

    /// A write that does no harm twice, and so may be repeated when its reply is lost.
    pub fn repeatable(mut self) -> Self {
        self.repeatable = true;
        self
    }

    /// A read to which null is an answer.
    pub fn may_be_null(mut self) -> Self {
        self.answer = Answer::Anything;
        self
    }

    /// A write that Proxmox always answers with a task, so that no other reply says it is done.
    pub fn starts_task(mut self) -> Self {
        self.answer = Answer::Task;
        self
    }

    /// A write that locks a guest before it starts its task. If that task fails to start, the
    /// lock stays, and sending the request again does not help.
    pub fn locks_before_task(mut self) -> Self {
        self.locks_before_task = true;
        self.starts_task()
    }

    /// The node that the path names; empty for a call to the cluster.
    pub(super) fn node(&self) -> &str {
        match self.segments.as_slice() {
            [first, node, ..] if first == "nodes" => node,
            _ => "",
        }
    }

    pub(super) fn is_answered_by(&self, data: &Json) -> bool {
        match self.answer {
            Answer::Anything => true,
            Answer::NotNull => !data.is_null(),
            Answer::Task => data.as_str().is_some_and(|text| text.starts_with("UPID:")),
        }
    }

    /// For a long value. A form triples some characters, and before 8.4 a body may be only 64 KiB.
    pub fn in_json(mut self) -> Self {
        self.in_json = true;
        self
    }

    /// Sent once, whatever happens.
    pub fn once(mut self) -> Self {
        self.retried = false;
        self
    }

    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    pub(super) fn url(&self, endpoint: &Url) -> Result<Url> {
        // A URL drops these, and the request would then address the parent object.
        if let Some(name) = self
            .segments
            .iter()
            .find(|s| matches!(s.as_str(), "" | "." | ".."))
        {
            return Err(Error::Unusable(format!("{self}: {name:?} is not a name")));
        }
        let mut url = endpoint.clone();
        url.path_segments_mut()
            .map_err(|()| Error::Unusable("the endpoint is not a base URL".into()))?
            .clear()
            .extend(["api2", "json"])
            .extend(&self.segments);
        Ok(url)
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} /{}", self.method, self.segments.join("/"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_segment_or_is_refused() {
        let endpoint = Url::parse("https://pve.test:8006/ignored/").unwrap();
        let url = Request::get(["pools", "a/b?c#d%"]).url(&endpoint).unwrap();
        assert_eq!(
            url.as_str(),
            "https://pve.test:8006/api2/json/pools/a%2Fb%3Fc%23d%25"
        );
        for name in ["", ".", ".."] {
            assert!(Request::delete(["pools", name]).url(&endpoint).is_err());
        }
    }
}
