//! `PUT /v1/txn`: several operations that all happen, or none.

use reqwest::Method;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::client::Client;
use super::error::{Error, Result};
use super::message::Request;
use super::null_as_default;

/// Recent versions take 128.
pub const MAX_OPERATIONS: usize = 64;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Failure {
    pub op_index: usize,
    what: String,
}

impl Failure {
    // The text quotes the key in its middle, so only its ends can be trusted.
    pub fn is_denied(&self) -> bool {
        self.what.starts_with("Permission denied")
    }

    pub fn is_missing(&self) -> bool {
        self.what.ends_with("doesn't exist")
    }

    pub fn into_error(self) -> Error {
        Error::Refused {
            request: "PUT /v1/txn".into(),
            status: 409,
            message: self.what,
        }
    }
}

pub enum Outcome<T> {
    /// The results that the token may read; the others are left out without a word.
    Done(Vec<T>),
    /// Never empty. Permissions are checked first: if any operation is denied, only denials are listed.
    RolledBack(Vec<Failure>),
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", bound = "T: DeserializeOwned")]
struct Answer<T> {
    #[serde(deserialize_with = "null_as_default")]
    results: Vec<T>,
    #[serde(deserialize_with = "null_as_default")]
    errors: Vec<Failure>,
}

impl Client {
    /// `fields` with the namespace and partition, which a transaction takes per operation.
    pub(super) fn tenanted(&self, mut fields: Json) -> Json {
        for (field, name) in [
            ("Namespace", &self.scope.namespace),
            ("Partition", &self.scope.partition),
        ] {
            if let (Some(name), Some(fields)) = (name, fields.as_object_mut()) {
                fields.insert(field.into(), json!(name));
            }
        }
        fields
    }

    pub(super) fn key_operation(&self, verb: &str, key: &str) -> Json {
        json!({ "KV": self.tenanted(json!({ "Verb": verb, "Key": key })) })
    }

    /// What fails of a check on each key. No check changes anything, but `check-index` needs the
    /// permission to read, and `check-not-exists` that to write.
    pub(super) async fn check_keys(&self, verb: &str, keys: &[&str]) -> Result<Vec<Failure>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let operations = Vec::from_iter(keys.iter().map(|key| self.key_operation(verb, key)));
        Ok(
            match self.transact::<IgnoredAny>(&operations, true).await? {
                Outcome::Done(_) => Vec::new(),
                Outcome::RolledBack(failures) => failures,
            },
        )
    }

    pub(super) async fn transact<T: DeserializeOwned>(
        &self,
        operations: &impl Serialize,
        read_only: bool,
    ) -> Result<Outcome<T>> {
        let request = Request::new(Method::PUT, "txn")
            .json(operations)?
            .read_only(read_only);
        let reply = self.send(request).await?;
        if !matches!(reply.status, 200 | 409) {
            return Err(reply.error(None));
        }
        let answer: Answer<T> = reply.parse()?;
        match (reply.status, answer.errors.is_empty()) {
            (200, true) => Ok(Outcome::Done(answer.results)),
            (_, false) => Ok(Outcome::RolledBack(answer.errors)),
            (_, true) => Err(reply.malformed("a conflict without a cause")),
        }
    }
}
