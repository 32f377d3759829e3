//! A blocking client that trusts only the sandbox's authority, and sends forms exactly as written.

use pve_sandbox::Sandbox;
use reqwest::{Certificate, Method, RequestBuilder, header::HeaderMap};
use serde_json::{Value, json};
use std::time::Duration;
use tokio::runtime::Runtime;

pub struct Client {
    runtime: Runtime,
    http: reqwest::Client,
    pub endpoint: String,
    pub headers: HeaderMap,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub reason: String,
    pub body: Value,
}

impl Client {
    pub fn new(sandbox: &Sandbox, token: &str) -> Self {
        let authority = Certificate::from_pem(sandbox.ca_pem().as_bytes()).unwrap();
        Self {
            runtime: Runtime::new().unwrap(),
            http: reqwest::Client::builder()
                .no_proxy()
                .tls_certs_only([authority])
                .build()
                .unwrap(),
            endpoint: sandbox.endpoint(),
            headers: [(
                reqwest::header::AUTHORIZATION,
                format!("PVEAPIToken={token}").parse().unwrap(),
            )]
            .into_iter()
            .collect(),
        }
    }

    pub fn admin(sandbox: &Sandbox) -> Self {
        Self::new(sandbox, sandbox.token())
    }

    pub fn root(sandbox: &Sandbox) -> Self {
        let login = json!({"username": "root@pam", "password": sandbox.root_password()});
        let session = sandbox.api("POST", "/access/ticket", login).unwrap();
        let text = |key: &str| session[key].as_str().unwrap();
        let mut headers = HeaderMap::new();
        headers.insert(
            "cookie",
            format!("PVEAuthCookie={}", text("ticket")).parse().unwrap(),
        );
        headers.insert(
            "csrfpreventiontoken",
            text("CSRFPreventionToken").parse().unwrap(),
        );
        Self {
            headers,
            ..Self::admin(sandbox)
        }
    }

    /// `line` is `METHOD /path`, optionally followed by a space and a form.
    pub fn request(&self, line: &str) -> RequestBuilder {
        let mut parts = line.splitn(3, ' ');
        let method: Method = parts.next().unwrap().parse().unwrap();
        let url = format!("{}api2/json{}", self.endpoint, parts.next().unwrap());
        let request = self.http.request(method, url).headers(self.headers.clone());
        request.body(parts.next().unwrap_or_default().to_owned())
    }

    pub fn send(&self, request: RequestBuilder) -> reqwest::Result<Reply> {
        self.runtime.block_on(async {
            let response = request.send().await?;
            let reason = response.extensions().get::<hyper::ext::ReasonPhrase>();
            Ok(Reply {
                status: response.status().as_u16(),
                reason: reason
                    .map(|reason| String::from_utf8_lossy(reason.as_bytes()).into_owned())
                    .unwrap_or_default(),
                body: serde_json::from_slice(&response.bytes().await?).unwrap_or_default(),
            })
        })
    }

    pub fn call(&self, line: &str) -> Reply {
        self.send(self.request(line)).unwrap()
    }

    #[track_caller]
    pub fn data(&self, line: &str) -> Value {
        let mut reply = self.call(line);
        assert_eq!(reply.status, 200, "{line}: {reply:?}");
        reply.body["data"].take()
    }

    /// One field of each item of a list.
    #[track_caller]
    pub fn column(&self, line: &str, key: &str) -> Value {
        self.data(line)
            .as_array()
            .unwrap()
            .iter()
            .map(|item| item[key].clone())
            .collect()
    }

    /// `text` is looked for in the reason phrase and in the parameter errors.
    #[track_caller]
    pub fn refused(&self, line: &str, status: u16, text: &str) {
        let reply = self.call(line);
        let said = format!("{} {}", reply.reason, reply.body["errors"]);
        assert!(
            reply.status == status && said.contains(text),
            "{line}: {reply:?}"
        );
    }

    pub fn exit_status(&self, upid: &Value) -> String {
        let upid = upid.as_str().unwrap();
        let node = upid.split(':').nth(1).unwrap();
        for _ in 0..3000 {
            if let Some(status) =
                self.data(&format!("GET /nodes/{node}/tasks/{upid}/status"))["exitstatus"].as_str()
            {
                return status.to_owned();
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        panic!("{upid} never ended");
    }
}
