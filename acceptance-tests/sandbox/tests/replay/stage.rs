//! Puts the sandbox in the circumstances of the recorded node: how it began, and what went on outside the API.

use crate::{
    recording::{Exchange, Line, Params, Recording},
    web,
};
use pve_sandbox::{Agent, Fault, Options, Sandbox, When};
use serde_json::{Value, json};
use std::time::Duration;
use url::{Position, Url};

/// How often the recording with a gap resized each VM.
const RESIZES: usize = 30;

pub struct Stage {
    pub sandbox: Sandbox,
}

impl Stage {
    pub fn new() -> Self {
        let sandbox = Sandbox::start(Options {
            nodes: 1,
            task_duration: Duration::ZERO,
            status_interval: Duration::MAX,
            ..Options::default()
        })
        .unwrap();
        // No reply names this task, so a request can come while it runs.
        sandbox.set_task_duration_of("vztemplate", Duration::from_secs(2));
        let bridge = json!({"type": "bridge", "cidr": "192.0.2.10/24", "gateway": "192.0.2.1"});
        let dns = json!({"search": "example.com", "dns1": "127.0.0.1"});
        let root = json!({"email": "root@example.com"});
        for (method, path, params) in [
            ("DELETE", "/storage/local-lvm", Value::Null),
            ("DELETE", "/storage/local-zfs", Value::Null),
            ("DELETE", "/storage/shared", Value::Null),
            ("DELETE", "/access/users/terraform@pve", Value::Null),
            ("PUT", "/access/users/root@pam", root),
            ("PUT", "/nodes/pve1/dns", dns),
            ("PUT", "/nodes/pve1/network/vmbr0", bridge),
            ("PUT", "/nodes/pve1/network", Value::Null),
        ] {
            sandbox.api(method, path, params).unwrap();
        }
        Self { sandbox }
    }

    /// Arranges what chance and timing decided for the recorded request, and returns its parameters.
    pub fn prepare(&self, exchange: &Exchange) -> Params {
        let (sandbox, step) = (&self.sandbox, exchange.step.as_str());
        if !step.ends_with("at once") {
            assert!(sandbox.wait_for_tasks(Duration::from_secs(30)));
        }
        // The status daemon has seen every guest, unless the reply calls one "unknown".
        let lists_guests = matches!(exchange.path.as_str(), "/pools" | "/cluster/resources")
            || exchange.path.starts_with("/pools/");
        if lists_guests && !exchange.answer.body.to_string().contains(r#""unknown""#) {
            sandbox.sample_status();
        }
        sandbox.set_default_agent(match step {
            "agent before it is up" => Agent::Silent,
            _ => Agent::Answering,
        });
        if let Some(vmid) = exchange.vmid() {
            sandbox.set_ignores_shutdown(vmid, step == "shutdown times out");
        }
        if exchange.answer.reason.starts_with("got no worker upid") {
            sandbox.inject(When::nth(0), Fault::NoWorker);
        }
        // Later requests name the archive, which is dated when its task started.
        if exchange.path.ends_with("/vzdump")
            && let Some(upid) = exchange.answer.body["data"].as_str()
            && let Some(started) = upid.split(':').nth(4)
        {
            sandbox.set_next_backup_time(u64::from_str_radix(started, 16).unwrap());
        }
        let mut params = exchange.params.clone();
        if let Some(url) = params.get_mut("url")
            && let Some(recorded) = url.as_str().and_then(|url| Url::parse(url).ok())
        {
            let path = &recorded[Position::BeforePath..];
            *url = format!("http://{}{path}", *web::ADDRESS).into();
        }
        params
    }

    /// Of many resizes only a few were kept. This sends the others, all of which succeeded.
    pub fn send_omitted(&self, recording: &Recording) {
        let resizes = recording.lines.iter().filter_map(|(_, line)| match line {
            Line::Exchange(exchange) if exchange.path.ends_with("/resize") => Some(exchange),
            _ => None,
        });
        let resizes: Vec<_> = resizes.collect();
        let sample = resizes.first().expect("a gap stands for resizes");
        for vmid in self.sandbox.vmids() {
            let kept = resizes.iter().filter(|kept| kept.vmid() == Some(vmid));
            let path = format!("/nodes/pve1/qemu/{vmid}/resize");
            for _ in kept.count()..RESIZES {
                let params = sample.params.clone().into();
                self.sandbox.api("PUT", &path, params).unwrap();
            }
        }
    }
}
