//! Against bpg/proxmox 0.111.1: what it left on a server, and in its state, for the same configuration.

use std::path::Path;

use acceptance_tests::{Action, Cli, Provider, Scenario, programs};
use pve_sandbox::{Sandbox, Version};
use serde_json::{Value, json};

use crate::{PVE8, PVE9, assert_no_write, cluster, get};

const LOOKUPS: &str = include_str!("fixtures/lookups.tf");
const LONG: &str = "proxmox_virtual_environment_";
const WITHOUT_SHORT_NAME: [&str; 5] = ["user", "group", "role", "time", "dns"];

struct Case {
    name: &'static str,
    version: Version,
    resources: &'static str,
    lookups: &'static str,
    paths: &'static [&'static str],
}

const NINE: Case = Case {
    name: "pve9",
    version: Version::Pve9,
    resources: PVE9,
    lookups: LOOKUPS,
    paths: &[
        "/access/acl",
        "/access/groups",
        "/access/roles/Nothing",
        "/access/roles/Power",
        "/access/users/bare@pam",
        "/access/users/full@pve",
        "/cluster/ha/resources",
        "/cluster/ha/rules",
        "/cluster/mapping/dir/media",
        "/cluster/mapping/pci/gpu",
        "/cluster/mapping/usb/radio",
        "/cluster/options",
        "/nodes/pve1/dns",
        "/nodes/pve1/time",
    ],
};
const EIGHT: Case = Case {
    name: "pve8",
    version: Version::Pve8,
    resources: PVE8,
    lookups: "",
    paths: &["/cluster/ha/groups", "/cluster/ha/resources"],
};

/// Without what Proxmox gives no meaning: order, digests, clocks, and a flag that is 0 by default.
fn meaning(reply: &Value) -> Value {
    match reply {
        Value::Object(fields) => {
            let means = |(key, value): &(&String, &Value)| match key.as_str() {
                "digest" | "order" | "time" | "localtime" => false,
                "mdev" | "nofailback" | "restricted" => **value != 0,
                _ => true,
            };
            fields
                .iter()
                .filter(means)
                .map(|(key, value)| (key.clone(), meaning(value)))
                .collect()
        }
        Value::Array(items) => {
            let mut items: Vec<_> = items.iter().map(meaning).collect();
            items.sort_by_key(Value::to_string);
            items.into()
        }
        Value::String(text) => {
            let mut parts: Vec<_> = text.split(',').collect();
            parts.sort_unstable();
            parts.join(",").into()
        }
        other => other.clone(),
    }
}

impl Case {
    fn recording(&self) -> std::path::PathBuf {
        programs::repository().join(format!(
            "acceptance-tests/tests/access/fixtures/{}-peer.json",
            self.name
        ))
    }

    fn contents(&self, cluster: &Sandbox) -> Value {
        self.paths
            .iter()
            .map(|path| (*path, meaning(&get(cluster, path))))
            .collect()
    }

    fn record(&self, peer: &Path) {
        let cluster = cluster(self.version);
        let tf = Scenario::on(Cli::Terraform).with_sandbox(&cluster);
        tf.use_peer(Provider::Proxmox, peer);
        tf.config(self.resources).apply_only();
        tf.write("lookups.tf", self.lookups);
        tf.apply();
        let mut state = tf.state();
        state["resources"]
            .as_array_mut()
            .unwrap()
            .retain(|resource| resource["mode"] == "managed");
        let recording = json!({ "server": self.contents(&cluster), "state": state });
        std::fs::write(self.recording(), format!("{recording:#}\n")).unwrap();
    }

    fn replay(&self) {
        let recording = std::fs::read_to_string(self.recording()).unwrap();
        let recording = recording.replace(
            &Provider::Proxmox.peer_address(),
            &Provider::Proxmox.address(),
        );
        let peer: Value = serde_json::from_str(&recording).unwrap();
        let cluster = cluster(self.version);
        let tf = Scenario::new().with_sandbox(&cluster);
        tf.config(self.resources).apply();
        assert_eq!(self.contents(&cluster), peer["server"]);
        let ids = |tf: &Scenario| -> Vec<_> {
            tf.addresses()
                .iter()
                .map(|a| tf.resource(a)["id"].clone())
                .collect()
        };
        let our_ids = ids(&tf);

        // The output holds what the peer's data sources read, so an empty plan means that ours read the same.
        cluster.clear_requests();
        tf.set_state(&peer["state"]);
        assert_eq!(ids(&tf), our_ids);
        tf.write("lookups.tf", self.lookups);
        tf.assert_settled();
        tf.write("lookups.tf", "");

        let resources = peer["state"]["resources"].as_array().unwrap();
        self.move_to_short_names(&tf, resources);
        self.import_all(&cluster, resources);
        assert_no_write(&cluster);

        tf.destroy();
        assert_eq!(get(&cluster, "/cluster/ha/resources"), json!([]));
        for path in self
            .paths
            .iter()
            .filter(|path| path.matches('/').count() > 2 && path.starts_with("/access"))
        {
            assert!(cluster.api("GET", path, Value::Null).is_err(), "{path}");
        }
    }

    fn move_to_short_names(&self, tf: &Scenario, resources: &[Value]) {
        let (mut config, mut moves) = (self.resources.to_owned(), 0);
        let mut blocks = String::new();
        for resource in resources {
            let (long, name) = (
                resource["type"].as_str().unwrap(),
                resource["name"].as_str().unwrap(),
            );
            if let Some(kind) = long
                .strip_prefix(LONG)
                .filter(|kind| !WITHOUT_SHORT_NAME.contains(kind))
            {
                config = config.replace(long, &format!("proxmox_{kind}"));
                blocks +=
                    &format!("moved {{\n from = {long}.{name}\n to = proxmox_{kind}.{name}\n}}\n");
                moves += 1;
            }
        }
        let moved = tf.config(config + &blocks).apply_only();
        assert_eq!(
            moved.actions.into_values().collect::<Vec<_>>(),
            vec![Action::Move; moves]
        );
    }

    fn import_all(&self, cluster: &Sandbox, resources: &[Value]) {
        let imports = resources.iter().map(|resource| {
            let (kind, name) = (
                resource["type"].as_str().unwrap(),
                resource["name"].as_str().unwrap(),
            );
            let stored = &resource["instances"][0]["attributes"];
            let id = stored.get("node_name").unwrap_or(&stored["id"]);
            format!("import {{\n to = {kind}.{name}\n id = {id}\n provider = proxmox\n}}\n")
        });
        let tf = Scenario::new().with_sandbox(cluster);
        let (plan, generated) = tf.config(imports.collect::<String>()).generate_config();
        assert_eq!(
            plan.actions.into_values().collect::<Vec<_>>(),
            vec![Action::Import; resources.len()]
        );
        // `provider` is for generating only.
        tf.edit("provider = proxmox", "").write(
            "generated.tf",
            generated
                .lines()
                .filter(|line| !line.trim().starts_with("provider "))
                .collect::<Vec<_>>()
                .join("\n"),
        );
        tf.apply();

        // The password aside, `acl` blocks are all that the original configuration adds.
        tf.write("generated.tf", "");
        let planned = tf
            .config(self.resources.replace("\"first-password\"", "null"))
            .plan()
            .actions;
        let unreadable = [
            "proxmox_virtual_environment_group.inline",
            "proxmox_virtual_environment_user.full",
        ];
        assert!(
            planned
                .iter()
                .all(|(address, action)| *action == Action::Update
                    && unreadable.contains(&address.as_str())),
            "{planned:?}"
        );
    }
}

#[test]
fn on_proxmox_9_each_type_writes_what_the_peer_does_opens_its_state_moves_and_imports() {
    NINE.replay();
}

#[test]
fn on_proxmox_8_ha_groups_write_what_the_peer_does_open_its_state_move_and_import() {
    EIGHT.replay();
}

#[test]
#[ignore = "rewrites the fixtures; BPG_PROVIDER names the peer's executable"]
fn record_the_peer() {
    let peer = std::env::var_os("BPG_PROVIDER").expect("BPG_PROVIDER is set");
    NINE.record(peer.as_ref());
    EIGHT.record(peer.as_ref());
}
