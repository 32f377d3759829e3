//! Root's part: running the commands that a message advises.

use crate::Sandbox;
use serde_json::json;

impl Sandbox {
    /// Runs each `qm` and `pct` command that stands indented in `message`.
    #[track_caller]
    pub fn follow_advice(&self, message: &str) {
        let lines = message.lines().filter_map(|line| line.strip_prefix("  "));
        for command in lines.flat_map(|line| line.split("&&")) {
            let destroy = |kind: &str, vmid: &str, params| {
                let node = self.node_of(vmid.parse().unwrap());
                let path = format!("/nodes/{node}/{kind}/{vmid}");
                self.api("DELETE", &path, params).unwrap();
            };
            match Vec::from_iter(command.split_whitespace())[..] {
                ["qm", "destroy", vmid, "--skiplock"] => {
                    destroy("qemu", vmid, json!({"skiplock": 1}))
                }
                ["qm", "set", vmid, "--delete", key] => {
                    let path = format!(
                        "/nodes/{}/qemu/{vmid}/config",
                        self.node_of(vmid.parse().unwrap())
                    );
                    self.api("PUT", &path, json!({"delete": key})).unwrap();
                }
                ["pct", "destroy", vmid] => destroy("lxc", vmid, json!({})),
                ["pct", "unlock", vmid] => self.shared.cluster().clear_lock(vmid.parse().unwrap()),
                ["qm" | "pct", ..] => panic!("the sandbox cannot run `{command}`"),
                _ => {}
            }
        }
    }
}
