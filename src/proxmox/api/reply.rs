//! Reading replies. Proxmox does not check them against its schema: any number may be a string.

use reqwest::Response;
use serde_json::Value as Json;

use super::{Error, Request, Result};

/// Several times the largest real reply, a guest file read of 16 MiB.
const MAX_REPLY_BYTES: usize = 64 << 20;
const MAX_MESSAGE_CHARS: usize = 2000;

/// Lenient access to the fields of a reply.
pub trait Fields {
    /// A string or number as text; `""` if it is absent.
    fn text(&self, key: &str) -> String;
    fn int(&self, key: &str) -> Option<i64>;
    fn float(&self, key: &str) -> Option<f64>;
    fn flag(&self, key: &str) -> bool;
    /// The items of an array; none for anything else.
    fn rows(&self) -> &[Json];
}

impl Fields for Json {
    fn text(&self, key: &str) -> String {
        flatten(&self[key])
    }

    fn int(&self, key: &str) -> Option<i64> {
        self.text(key)
            .parse()
            .ok()
            .or_else(|| Some(self.float(key)? as i64))
    }

    fn float(&self, key: &str) -> Option<f64> {
        self.text(key).parse().ok()
    }

    fn flag(&self, key: &str) -> bool {
        self.int(key).is_some_and(|number| number != 0)
    }

    fn rows(&self) -> &[Json] {
        self.as_array().map_or(&[], Vec::as_slice)
    }
}

/// A value in the text form in which Proxmox would take it.
pub(super) fn flatten(json: &Json) -> String {
    match json {
        Json::Null => String::new(),
        Json::Bool(flag) => u8::from(*flag).to_string(),
        Json::Number(number) => number.to_string(),
        Json::String(text) => text.clone(),
        Json::Array(items) => items.iter().map(flatten).collect::<Vec<_>>().join(","),
        Json::Object(fields) => fields
            .iter()
            .map(|(k, v)| format!("{k}={}", flatten(v)))
            .collect::<Vec<_>>()
            .join(","),
    }
}

pub(super) fn innermost_cause(error: &(dyn std::error::Error + 'static)) -> String {
    error
        .source()
        .map_or_else(|| error.to_string(), innermost_cause)
}

/// The whole JSON body of a successful reply.
pub(super) async fn body(request: &Request, mut response: Response) -> Result<Json> {
    let unusable = |cause: String| Error::NoReply {
        request: request.to_string(),
        cause,
    };
    let status = response.status();
    // Before 8.4 the error text is in the status line alone.
    let reason = match response.extensions().get::<hyper::ext::ReasonPhrase>() {
        Some(phrase) => String::from_utf8_lossy(phrase.as_bytes()).into_owned(),
        None => status.canonical_reason().unwrap_or_default().to_owned(),
    };
    let mut bytes = Vec::new();
    while let Some(chunk) = response
        .chunk()
        .await
        .map_err(|error| unusable(innermost_cause(&error)))?
    {
        if bytes.len() + chunk.len() > MAX_REPLY_BYTES {
            return Err(Error::Unusable(format!(
                "{request}: the reply exceeds the limit of {} MiB",
                MAX_REPLY_BYTES >> 20
            )));
        }
        bytes.extend_from_slice(&chunk);
    }
    let json = serde_json::from_slice::<Json>(&bytes).unwrap_or_default();
    if status.is_success() {
        // A login page from a proxy must not read as an empty list.
        return match json.get("data") {
            Some(_) => Ok(json),
            None => Err(unusable("it is not from the Proxmox API".into())),
        };
    }
    let mut message = json["message"]
        .as_str()
        .unwrap_or(&reason)
        .trim()
        .to_owned();
    for (parameter, problem) in json["errors"].as_object().into_iter().flatten() {
        message += &format!(" {parameter}: {};", flatten(problem).trim());
    }
    let message = request
        .redact(message.trim_end_matches(';'))
        .chars()
        .take(MAX_MESSAGE_CHARS)
        .collect();
    Err(Error::Refused {
        request: request.to_string(),
        status: status.as_u16(),
        message,
    })
}

impl Request {
    /// Proxmox quotes some values that it refuses.
    fn redact(&self, message: &str) -> String {
        let secrets = self
            .params
            .iter()
            .filter(|(name, value)| name.contains("password") && value.len() > 3);
        secrets.fold(message.to_owned(), |message, (_, secret)| {
            message.replace(secret, "(hidden)")
        })
    }
}
