//! The release's Proxmox states, each on a sandbox that is rebuilt from the writes that it sent.

use acceptance_tests::{Cli, FileServer, Scenario, Sshd};
use pve_sandbox::{Options, Sandbox, Version, qcow2_image};
use serde_json::{Value, json};

use crate::{entries, items, recording, storage};

// These stand for the file server and for the storage's folder, which differ from run to run.
const SITE: &str = "http://site.test/";
const STORAGE: &str = "/var/lib/vz";

struct Project {
    name: &'static str,
    tf: Scenario,
    pve: Sandbox,
    site: FileServer,
    _sshd: Sshd,
}

impl Project {
    /// The configuration and its sources, before an empty cluster.
    fn new(version: Version, tf: Scenario) -> Self {
        let name = match version {
            Version::Pve8 => "pve8",
            Version::Pve9 => "pve9",
        };
        let pve = Sandbox::start(Options {
            version,
            ..Options::default()
        })
        .unwrap();
        let (site, sshd) = (FileServer::start(), Sshd::start());
        site.put("cloud.qcow2", qcow2_image(3 << 30));
        site.put("debian.tar.zst", "archive");
        site.put("install.iso", "abc");
        let tf = tf.with_sandbox(&pve);
        // Some options of a guest are for root alone.
        tf.log_in_as_root(&pve);
        tf.write(
            "provider.tf",
            sshd.provider_block(&["pve1", "pve2", "pve3"]),
        );
        tf.write("hook.sh", "#!/bin/sh\n");
        tf.write("cloud.img", qcow2_image(1 << 30));
        tf.config(recording::configuration(name).replace(SITE, &site.url("")));
        Self {
            name,
            tf,
            pve,
            site,
            _sshd: sshd,
        }
    }

    fn record(&self) {
        // One at a time, so that the order of arrival is the order of effect.
        self.tf
            .run(&["apply", "-auto-approve", "-json", "-parallelism=1"])
            .succeeds();
        let mut writes = sent_writes(&self.pve);
        let guests = self
            .pve
            .api("GET", "/cluster/resources?type=vm", Value::Null);
        for guest in items(&guests.unwrap()) {
            writes.extend(writes_of_random_options(&self.pve, guest));
        }
        let root = self.pve.storage_path("local");
        let recorded = json!({ "files": storage::record(&root, &root), "writes": writes, "state": self.tf.state() });
        let recorded = recording::replace(&recorded, &self.site.url(""), SITE);
        let recorded = recording::replace(&recorded, root.to_str().unwrap(), STORAGE);
        self.tf.assert_settled();
        recording::save(self.name, &recorded);
    }

    fn check(&self) {
        let recorded = recording::replace(&recording::load(self.name), SITE, &self.site.url(""));
        let root = self.pve.storage_path("local");
        let recorded = recording::replace(&recorded, STORAGE, root.to_str().unwrap());
        for (name, file) in entries(&recorded["files"]) {
            storage::restore(&root.join(name), file);
        }
        for write in items(&recorded["writes"]) {
            let (method, path) = write[0].as_str().unwrap().split_once(' ').unwrap();
            if let Err(error) = self.pve.api(method, path, write[1].clone()) {
                panic!("replaying {write}: {error}");
            }
        }
        recording::assert_plans_nothing(&self.tf, &recorded["state"]);
    }
}

/// Without transfers, since the files are recorded, and without digests, which cover random values.
fn sent_writes(pve: &Sandbox) -> Vec<Value> {
    let sent = pve.requests().into_iter().filter(|request| {
        let is_transfer = request.is("POST", "*/upload") || request.is("POST", "*/download-url");
        request.is_write() && request.status == Some(200) && !is_transfer
    });
    sent.map(|mut request| {
        request.params.remove("digest");
        json!([
            format!("{} {}", request.method, request.path),
            request.params
        ])
    })
    .collect()
}

/// The writes that give a rebuilt guest the UUID and the MAC addresses that it drew the first time.
fn writes_of_random_options(pve: &Sandbox, guest: &Value) -> Vec<Value> {
    let vmid = u32::try_from(guest["vmid"].as_u64().unwrap()).unwrap();
    let path = format!(
        "/nodes/{}/{}",
        pve.node_of(vmid),
        guest["id"].as_str().unwrap()
    );
    let mut options = pve.guest_config(vmid);
    options.retain(|key, _| key == "smbios1" || key == "vmgenid" || key.starts_with("net"));
    if options.is_empty() {
        return Vec::new();
    }
    let set = json!([format!("PUT {path}/config"), options]);
    let power = |verb| json!([format!("POST {path}/status/{verb}"), {}]);
    if pve.is_running(vmid) {
        // Otherwise they would stay pending.
        vec![power("stop"), set, power("start")]
    } else {
        vec![set]
    }
}

#[test]
fn the_state_of_a_pve9_cluster_plans_nothing() {
    Project::new(Version::Pve9, Scenario::new()).check();
}

#[test]
fn the_state_of_a_pve8_cluster_plans_nothing() {
    Project::new(Version::Pve8, Scenario::new()).check();
}

#[test]
#[ignore = "needs the release's executable in PROVIDER_BINARY"]
fn record_the_states() {
    for version in [Version::Pve8, Version::Pve9] {
        Project::new(version, Scenario::on(Cli::Terraform)).record();
    }
}
