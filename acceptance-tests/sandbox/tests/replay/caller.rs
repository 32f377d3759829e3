//! Sends a recorded request over HTTPS as the caller that it names, and follows the task that it starts.

use crate::recording::{Answer, Exchange, Params, Task};
use pve_sandbox::{Sandbox, qcow2_image};
use reqwest::{
    Certificate, Client, RequestBuilder,
    multipart::{Form, Part},
};
use serde_json::{Value, json};
use std::{collections::BTreeMap, time::Duration};
use tokio::runtime::{Builder, Runtime};

type Headers = Vec<(&'static str, String)>;

pub struct Caller<'a> {
    sandbox: &'a Sandbox,
    runtime: Runtime,
    http: Client,
    /// By the name that the recording gives a login or a token.
    identities: BTreeMap<String, Headers>,
}

impl<'a> Caller<'a> {
    pub fn new(sandbox: &'a Sandbox) -> Self {
        let login = json!({"username": "root@pam", "password": sandbox.root_password()});
        let root = ticket(&sandbox.api("POST", "/access/ticket", login).unwrap());
        let unknown = json!({"full-tokenid": "root@pam!unknown", "value": "0"});
        let identities = [
            ("nobody", Headers::new()),
            ("badtoken", token(&unknown)),
            ("nocsrf", root[..1].to_vec()),
            ("root", root),
        ];
        let authority = Certificate::from_pem(sandbox.ca_pem().as_bytes()).unwrap();
        let http = Client::builder().no_proxy().tls_certs_only([authority]);
        Self {
            sandbox,
            runtime: Builder::new_current_thread().enable_all().build().unwrap(),
            http: http.build().unwrap(),
            identities: identities
                .map(|(name, headers)| (name.to_owned(), headers))
                .into(),
        }
    }

    pub fn send(&mut self, exchange: &Exchange, params: &Params) -> Answer {
        let mut answer = self.ask(self.request(exchange, params));
        // How soon a program in a guest ends is a matter of chance.
        if answer.body["data"]["exited"] == 0 && exchange.answer.body["data"]["exited"] == 1 {
            answer = self.ask(self.request(exchange, params));
        }
        let data = &answer.body["data"];
        if let Some(name) = exchange.step.strip_prefix("log in as ") {
            self.identities.insert(name.to_owned(), ticket(data));
        } else if let Some(name) = exchange.step.strip_prefix("make token ") {
            self.identities.insert(name.to_owned(), token(data));
        }
        let upid = data.as_str().filter(|text| text.starts_with("UPID:"));
        answer.task = upid.map(|upid| self.follow(upid));
        answer
    }

    fn request(&self, exchange: &Exchange, params: &Params) -> RequestBuilder {
        let url = format!("{}api2/json{}", self.sandbox.endpoint(), exchange.path);
        let mut request = self.http.request(exchange.method.parse().unwrap(), url);
        let headers = self.identities.get(&exchange.caller);
        for (name, value) in headers.unwrap_or_else(|| panic!("unknown caller in {exchange}")) {
            request = request.header(*name, value);
        }
        let pairs = self.pairs(params);
        match exchange.method.as_str() {
            _ if exchange.path.ends_with("/upload") => request.multipart(upload(exchange, &pairs)),
            "GET" | "DELETE" => request.query(&pairs),
            _ => request.form(&pairs),
        }
    }

    /// An array is a repeated key.
    fn pairs<'p>(&self, params: &'p Params) -> Vec<(&'p str, String)> {
        let text = |value: &Value| match value {
            Value::String(text) => text.replace("<root-password>", self.sandbox.root_password()),
            Value::Bool(flag) => u8::from(*flag).to_string(),
            other => other.to_string(),
        };
        let mut pairs = Vec::new();
        for (key, value) in params {
            let items = value
                .as_array()
                .map_or(std::slice::from_ref(value), Vec::as_slice);
            pairs.extend(items.iter().map(|item| (key.as_str(), text(item))));
        }
        pairs
    }

    fn ask(&self, request: RequestBuilder) -> Answer {
        self.runtime.block_on(async {
            let response = request.send().await.unwrap();
            let status = response.status();
            let reason = match response.extensions().get::<hyper::ext::ReasonPhrase>() {
                Some(reason) => String::from_utf8_lossy(reason.as_bytes()).into_owned(),
                None => status.canonical_reason().unwrap_or_default().to_owned(),
            };
            let body = response.text().await.unwrap();
            Answer {
                status: status.as_u16(),
                reason,
                body: serde_json::from_str(&body).unwrap_or_else(|_| body.into()),
                task: None,
            }
        })
    }

    fn follow(&self, upid: &str) -> Task {
        assert!(self.sandbox.wait_for_tasks(Duration::from_secs(30)));
        let read = |what: &str, params: Value| {
            let path = format!("/nodes/pve1/tasks/{upid}/{what}");
            self.sandbox.api("GET", &path, params).unwrap()
        };
        let (status, log) = (
            read("status", Value::Null),
            read("log", json!({"limit": 0})),
        );
        let lines = log.as_array().unwrap().iter();
        Task {
            kind: field(&status, "type"),
            exitstatus: field(&status, "exitstatus"),
            log: lines.map(|line| field(line, "t")).collect(),
        }
    }
}

fn field(object: &Value, key: &str) -> String {
    object[key].as_str().unwrap_or_default().to_owned()
}

fn ticket(login: &Value) -> Headers {
    vec![
        (
            "cookie",
            format!("PVEAuthCookie={}", field(login, "ticket")),
        ),
        ("csrfpreventiontoken", field(login, "CSRFPreventionToken")),
    ]
}

fn token(created: &Value) -> Headers {
    let (id, secret) = (field(created, "full-tokenid"), field(created, "value"));
    vec![("authorization", format!("PVEAPIToken={id}={secret}"))]
}

/// The recording's note gives the file: a number of bytes of `x`, an image of a 1 GiB disk, or an archive.
fn upload(exchange: &Exchange, pairs: &[(&str, String)]) -> Form {
    let note = exchange.note.as_deref().unwrap_or_default();
    let content = match note.split(' ').find_map(|word| word.parse().ok()) {
        Some(length) => vec![b'x'; length],
        None if note.ends_with(".qcow2") => qcow2_image(1 << 30),
        None => b"an archive".to_vec(),
    };
    let value = |name: &str| Some(pairs.iter().find(|(key, _)| *key == name)?.1.clone());
    let mut form = Form::new();
    for name in ["content", "checksum-algorithm", "checksum"] {
        if let Some(value) = value(name) {
            form = form.text(name, value);
        }
    }
    let file = Part::bytes(content).file_name(value("filename").unwrap_or_default());
    form.part("filename", file)
}
