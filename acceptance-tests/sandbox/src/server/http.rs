//! Reads requests and writes replies as Proxmox's HTTP server does.

use crate::{
    access::Credentials,
    dispatch::{Incoming, Shared},
    error::{Error, Result},
    params::Params,
};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{HeaderMap, Request, Response, body, ext::ReasonPhrase};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use std::{io, path::Path, sync::Arc};

type Reply = Response<Full<Bytes>>;

/// An error resets the connection.
pub async fn respond(
    shared: Arc<Shared>,
    node: String,
    request: Request<body::Incoming>,
    last: bool,
) -> io::Result<Reply> {
    let (is_pve8, directory) = {
        let cluster = shared.cluster();
        (cluster.is_pve8(), cluster.directory.clone())
    };
    let incoming = match read(node, request, is_pve8, &directory).await {
        Ok(incoming) => incoming,
        Err(error) if error.message == super::upload::IDLE => {
            return Err(io::ErrorKind::TimedOut.into());
        }
        Err(error) => return build(Some(&error), "text/plain", error.message.clone(), true),
    };
    let json = "application/json;charset=UTF-8";
    match shared
        .serve(&incoming)
        .await
        .ok_or(io::ErrorKind::ConnectionReset)?
    {
        Ok(body) => build(
            None,
            json,
            body.to_string(),
            last || incoming.upload.is_some(),
        ),
        Err(error) if error.from_gateway => Response::builder()
            .status(error.status)
            .header("server", "gateway")
            .header("content-type", "text/html")
            .body(Full::from(format!("<h1>{}</h1>", error.status)))
            .map_err(io::Error::other),
        Err(error) => build(Some(&error), json, error_body(&error, is_pve8), true),
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn credentials(headers: &HeaderMap) -> Credentials {
    let value = |header_name, key: &str| {
        let found = header(headers, header_name)?
            .split([';', ' '])
            .find_map(|part| part.strip_prefix(key))?;
        Some(percent_decode_str(found).decode_utf8_lossy().into_owned())
    };
    Credentials {
        ticket: value("cookie", "PVEAuthCookie="),
        token: value("authorization", "PVEAPIToken="),
        csrf: header(headers, "csrfpreventiontoken").map(str::to_owned),
    }
}

async fn read(
    node: String,
    request: Request<body::Incoming>,
    is_pve8: bool,
    directory: &Path,
) -> Result<Incoming> {
    let (head, body) = request.into_parts();
    let refuse = |message: String| Err(Error::with_status(501, message));
    let method = head.method.to_string();
    let Some(path) = head.uri.path().strip_prefix("/api2/json") else {
        return refuse(format!("no such file '{}'", head.uri.path()));
    };
    if head.headers.contains_key("transfer-encoding") {
        return refuse("chunked transfer encoding not supported".to_owned());
    }
    let length: u64 = header(&head.headers, "content-length")
        .and_then(|length| length.parse().ok())
        .unwrap_or(0);
    let content_type =
        header(&head.headers, "content-type").unwrap_or("application/x-www-form-urlencoded");
    let mut params = Params::default();
    params.add_form(head.uri.query().unwrap_or_default().as_bytes());
    let mut upload = None;
    if method == "POST" && content_type.starts_with("multipart/form-data") {
        upload = Some(Arc::new(
            super::upload::receive(body, content_type, directory, &mut params).await?,
        ));
    } else if length > 0 {
        if !matches!(method.as_str(), "POST" | "PUT") {
            return refuse(format!("Unexpected content for method '{method}'"));
        }
        if length > if is_pve8 { 64 << 10 } else { 512 << 10 } {
            // A client that is still writing would get a broken pipe instead of the refusal.
            let _ = body.collect().await;
            return refuse("for data too large".to_owned());
        }
        let bytes = body
            .collect()
            .await
            .map_err(|error| Error::new(error.to_string()))?
            .to_bytes();
        match content_type.split(';').next().unwrap_or_default().trim() {
            "application/x-www-form-urlencoded" => params.add_form(&bytes),
            "application/json" => params.add_json(
                &serde_json::from_slice(&bytes)
                    .map_err(|error| Error::new(format!("malformed JSON string: {error}")))?,
            ),
            other => {
                return Err(Error::with_status(
                    506,
                    format!("upload 'Content-Type '{other}' not implemented"),
                ));
            }
        }
    }
    Ok(Incoming {
        method,
        path: path.to_owned(),
        params,
        received_by: node,
        upload,
        credentials: Some(credentials(&head.headers)),
    })
}

fn error_body(error: &Error, is_pve8: bool) -> String {
    // The proxy and the authentication layer answer before there is any JSON to send.
    if error.status >= 595 || (error.status == 401 && error.message != "authentication failure") {
        return String::new();
    }
    let mut body = json!({"data": Value::Null});
    if !is_pve8 {
        body["message"] = format!("{}\n", error.message.trim_end()).into();
    }
    if !error.errors.is_empty() {
        body["errors"] = json!(error.errors);
    }
    body.to_string()
}

fn build(
    error: Option<&Error>,
    content_type: &str,
    body: String,
    close: bool,
) -> io::Result<Reply> {
    let mut reply = Response::builder()
        .status(error.map_or(200, |error| error.status))
        .header("server", "pve-api-daemon/3.0")
        .header("connection", if close { "close" } else { "Keep-Alive" });
    if !body.is_empty() {
        reply = reply.header("content-type", content_type);
    }
    let first_line = error.and_then(|error| error.message.lines().next());
    if let Some(reason) = first_line.and_then(|line| ReasonPhrase::try_from(line.as_bytes()).ok()) {
        reply = reply.extension(reason);
    }
    reply.body(Full::from(body)).map_err(io::Error::other)
}
