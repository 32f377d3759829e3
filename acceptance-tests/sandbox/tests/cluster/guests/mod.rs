//! The awkward things that Proxmox does to VMs and containers, which the provider's tests rely on meeting.

mod agent;
mod backups;
mod containers;
mod purge;
mod replaced_disks;
mod rollback;
mod shared_volumes;
mod vm_lifecycle;
mod vm_options;

use crate::client::Client;
use pve_sandbox::Sandbox;
use serde_json::{Value, json};
use std::time::Duration;

const QEMU: &str = "/nodes/pve1/qemu";
const LXC: &str = "/nodes/pve1/lxc";
const ARCHIVE: &str = "local:vztmpl/alpine-3.22.tar.xz";

struct Cluster(Sandbox);

impl Cluster {
    fn new() -> Self {
        let sandbox = crate::start();
        std::fs::write(
            sandbox
                .storage_path("local")
                .join("template/cache/alpine-3.22.tar.xz"),
            "archive",
        )
        .unwrap();
        Self(sandbox)
    }

    fn with_vm(mut options: Value) -> Self {
        let cluster = Self::new();
        options["vmid"] = 100.into();
        cluster.ok("POST", QEMU, options);
        cluster
    }

    fn with_container(mut options: Value) -> Self {
        let cluster = Self::new();
        (options["vmid"], options["ostemplate"]) = (200.into(), ARCHIVE.into());
        cluster.ok("POST", LXC, options);
        cluster
    }

    /// `vm/` and `ct/` stand for the paths of VM 100 and container 200.
    fn expand(path: &str) -> String {
        path.replace("vm/", "/nodes/pve1/qemu/100/")
            .replace("ct/", "/nodes/pve1/lxc/200/")
    }

    #[track_caller]
    fn ok(&self, method: &str, path: &str, params: Value) -> Value {
        self.0.api(method, &Self::expand(path), params).unwrap()
    }

    #[track_caller]
    fn refused(&self, method: &str, path: &str, params: Value, reason: &str) {
        let error = self
            .0
            .api(method, &Self::expand(path), params)
            .unwrap_err()
            .to_string();
        assert!(error.contains(reason), "{error}");
    }

    fn get(&self, path: &str) -> Value {
        self.ok("GET", path, Value::Null)
    }

    fn data(&self, vmid: u32, option: &str) -> u64 {
        self.0.disk(vmid, option).unwrap().data
    }

    fn post(&self, path: &str) {
        self.ok("POST", path, Value::Null);
    }

    /// Over HTTPS, without waiting for a task. Returns the whole body.
    fn as_token(&self, token: &str, method: &str, path: &str, params: Value) -> Value {
        let client = Client::new(&self.0, token);
        let request = client.request(&format!("{method} {}", Self::expand(path)));
        client.send(request.json(&params)).unwrap().body
    }

    fn exit_status(&self, reply: &Value) -> String {
        assert!(self.0.wait_for_tasks(Duration::from_secs(10)));
        let status = self.get(&format!(
            "/nodes/pve1/tasks/{}/status",
            reply["data"].as_str().unwrap()
        ));
        status["exitstatus"].as_str().unwrap().to_owned()
    }

    fn run(&self, command: &[&str]) -> Value {
        let pid = self.ok("POST", "vm/agent/exec", json!({ "command": command }));
        assert_eq!(
            self.ok("GET", "vm/agent/exec-status", pid.clone()),
            json!({ "exited": 0 })
        );
        self.ok("GET", "vm/agent/exec-status", pid)
    }
}
