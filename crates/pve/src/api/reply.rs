//! Reading replies. Proxmox does not check them against its schema: any number may be a string.

use client_base::root_cause;
use reqwest::Response;
use reqwest::header::SERVER;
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
    let is_signed = (response.headers().get(SERVER))
        .is_some_and(|server| server.as_bytes().starts_with(b"pve-api-daemon"));
    let mut bytes = Vec::new();
    loop {
        let chunk = match response.chunk().await {
            Ok(Some(chunk)) => chunk,
            Err(error) if status.is_success() => return Err(unusable(root_cause(&error))),
            // Before 8.4 a refusal without a body ends in a connection that is not closed cleanly.
            Ok(None) | Err(_) => break,
        };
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
            Some(data) if request.is_answered_by(data) => Ok(json),
            Some(_) => Err(unusable("it lacks the data that Proxmox sends".into())),
            None => Err(unusable("it is not from the Proxmox API".into())),
        };
    }
    // A gateway renames the server, but passes on the body. Proxmox writes no JSON when its proxy
    // fails, or when it turns a request away unread.
    let is_from_proxmox = json.get("data").is_some_and(Json::is_null)
        || (595..=599).contains(&status.as_u16())
        || (is_signed && status.as_u16() != 500);
    if status.is_server_error() && !is_from_proxmox {
        let reason = request.redact(&reason);
        return Err(unusable(format!(
            "HTTP {} {reason}, which the Proxmox API did not write",
            status.as_u16()
        )));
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

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    /// Reads a reply that begins with `head`, and goes on for ever if `endless`.
    async fn read(head: &'static str, endless: bool) -> Result<Json> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        tokio::spawn(async move {
            let (mut stream, _) = listener.accept().await.unwrap();
            let _ = stream.read(&mut [0; 4096]).await;
            stream.write_all(head.as_bytes()).await.unwrap();
            let filler = vec![b' '; 1 << 20];
            while endless && stream.write_all(&filler).await.is_ok() {}
        });
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        body(
            &Request::get(["version"]),
            client.get(url).send().await.unwrap(),
        )
        .await
    }

    #[tokio::test]
    async fn an_endless_reply_is_refused_at_the_limit() {
        let error = read("HTTP/1.1 200 OK\r\n\r\n", true).await.unwrap_err();
        assert!(error.to_string().contains("limit of 64 MiB"), "{error}");
    }

    #[tokio::test]
    async fn only_an_error_that_proxmox_wrote_is_a_refusal() {
        for (reply, is_refusal) in [
            (
                "500 no such pool\r\nServer: nginx\r\n\r\n{\"data\":null}",
                true,
            ),
            (
                "501 for data too large\r\nServer: pve-api-daemon/3.0\r\n\r\n",
                true,
            ),
            ("595 No route to host\r\nServer: nginx\r\n\r\n", true),
            (
                "500 Internal Server Error\r\n\r\n<h1>does not exist</h1>",
                false,
            ),
            ("500 Oops\r\n\r\n{\"message\":\"does not exist\"}", false),
            ("501 Not Implemented\r\nServer: nginx\r\n\r\n", false),
            ("524 \r\nServer: cloudflare\r\n\r\nerror code: 524", false),
            ("200 OK\r\n\r\n{\"data\":null}", false),
        ] {
            let head = format!("HTTP/1.1 {reply}").leak();
            let error = read(head, false).await.unwrap_err();
            assert_eq!(!error.is_uncertain(), is_refusal, "{reply}: {error}");
            assert!(is_refusal || !error.is(crate::api::Phrase::NoSuchGuest));
        }
    }

    #[tokio::test]
    async fn a_reply_that_breaks_off_keeps_its_refusal_and_is_never_a_success() {
        let refusal = read(
            "HTTP/1.1 401 invalid token\r\nContent-Length: 9\r\n\r\n",
            false,
        )
        .await;
        assert!(refusal.unwrap_err().is_unauthenticated());
        let cut = read(
            "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{\"data\":[]}",
            false,
        )
        .await;
        assert!(cut.unwrap_err().is_uncertain());
    }
}
