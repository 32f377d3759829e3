//! A node's outgoing HTTP requests. They reach loopback only, also when redirected.

use crate::{
    error::{Error, Result, die},
    router::Call,
};
use reqwest::{Client, Method, Response, redirect::Policy};
use serde_json::{Value, json};
use std::{fs::File, io::Write, path::Path};
use url::{Host, Url};

pub struct Source {
    url: Url,
    verify: bool,
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

impl Source {
    pub fn of(call: &Call) -> Result<Self> {
        let url = Url::parse(call.required("url")?)
            .map_err(|_| Error::param("url", "value does not match the regex pattern"))?;
        Ok(Self {
            url,
            verify: call.flag_or("verify-certificates", true),
        })
    }

    async fn request(&self, method: Method) -> Result<Response> {
        let host = self.url.host_str().unwrap_or_default();
        if !is_loopback(&self.url) {
            return die(format!(
                "Can't connect to {host} (the sandbox reaches loopback only)"
            ));
        }
        let redirects = Policy::custom(|next| {
            if is_loopback(next.url()) && next.previous().len() < 10 {
                next.follow()
            } else {
                next.stop()
            }
        });
        // No public authority vouches for a loopback server, so there are no roots to load.
        let builder = Client::builder()
            .no_proxy()
            .redirect(redirects)
            .tls_certs_only([])
            .tls_danger_accept_invalid_certs(!self.verify);
        let sent = async {
            builder
                .build()?
                .request(method, self.url.clone())
                .send()
                .await
        };
        sent.await.map_err(|error| {
            Error::new(format!(
                "Can't connect to {host} ({})",
                anyhow::Error::from(error).root_cause()
            ))
        })
    }

    /// Fails with the exit codes of `wget`.
    pub async fn save(&self, path: &Path) -> Result<()> {
        let failed = |code| Error::new(format!("download failed: exit code {code}"));
        let mut response = self.request(Method::GET).await.map_err(|error| {
            failed(if error.message.contains("certificate") {
                5
            } else {
                4
            })
        })?;
        if !response.status().is_success() {
            return Err(failed(8));
        }
        let mut file = File::create(path)?;
        while let Some(chunk) = response.chunk().await.map_err(|_| failed(4))? {
            file.write_all(&chunk)?;
        }
        Ok(())
    }

    pub async fn metadata(self) -> Result<Value> {
        let invalid = |status: String| Error::new(format!("invalid server response: '{status}'"));
        let response = self
            .request(Method::HEAD)
            .await
            .map_err(|error| invalid(format!("500 {error}")))?;
        if response.status() != 200 {
            return Err(invalid(response.status().to_string()));
        }
        let header = |name| response.headers().get(name)?.to_str().ok();
        let offered = header("content-disposition")
            .and_then(|value| value.split_once("filename=")?.1.split(';').next());
        let name =
            offered
                .map(|name| name.trim_matches('"'))
                .or(self.url.path().rsplit('/').next());
        let size = header("content-length").and_then(|length| length.parse::<u64>().ok());
        let mut reply = json!({
            "filename": name.filter(|name| !name.is_empty()),
            "size": size.filter(|size| *size > 0),
            "mimetype": header("content-type").and_then(|kind| kind.split(';').next()),
        });
        if let Some(fields) = reply.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        Ok(reply)
    }
}
