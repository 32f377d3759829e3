//! The cluster and the machine that the guides assume, on loopback.

use std::fs;
use std::time::Duration;

use acceptance_tests::{Consul, FileServer, KeyPair, Scenario, Sshd, sandbox};
use pve_sandbox::{Sandbox, qcow2_image};
use serde_json::{Value, json};

const ENDPOINT: &str = "https://pve.example.com:8006/";
const IMAGE_HOST: &str = "https://cloud.debian.org/";
const NODES: [&str; 3] = ["pve1", "pve2", "pve3"];

pub struct Stage {
    pub pve: Sandbox,
    pub tf: Scenario,
    web: FileServer,
    sshd: Option<Sshd>,
    consul: Option<Consul>,
}

impl Stage {
    /// With no guest and no file.
    pub fn empty(tf: Scenario) -> Self {
        let pve = sandbox();
        let tf = tf.with_sandbox(&pve);
        tf.write("pve-root-ca.pem", pve.ca_pem());
        tf.unset_env("PROXMOX_VE_INSECURE")
            .env("PROXMOX_VE_CA_CERTIFICATE", pve.ca_pem());
        let stage = Self {
            pve,
            tf,
            web: FileServer::start(),
            sshd: None,
            consul: None,
        };
        stage.new_ssh_key();
        stage
    }

    /// With images, an archive for containers, an ACME account, VM 100, and the templates 9000 and
    /// 9001, of which only the first has a cloud-init drive.
    pub fn furnished(tf: Scenario) -> Self {
        let stage = Self::empty(tf);
        let local = stage.pve.storage_path("local");
        for name in ["debian-13.qcow2", "debian-14.qcow2"] {
            fs::write(local.join("import").join(name), qcow2_image(3 << 30)).unwrap();
        }
        let archive = "template/cache/debian-13-standard_13.1-2_amd64.tar.zst";
        fs::write(local.join(archive), "archive").unwrap();
        let account = json!({"contact": "a@example.com", "tos_url": "https://example.com/tos"});
        stage.by_hand("POST", "/cluster/acme/account", account);
        for (vmid, name) in [(100, "web"), (9000, "debian-13"), (9001, "debian-13-bare")] {
            let mut vm = json!({
                "vmid": vmid, "name": name, "memory": "2048", "agent": "1", "boot": "order=scsi0",
                "scsi0": "local-lvm:8", "net0": "virtio,bridge=vmbr0",
            });
            if vmid == 9000 {
                vm["ide2"] = json!("local-lvm:cloudinit");
            }
            stage.by_hand("POST", "/nodes/pve1/qemu", vm);
            if vmid != 100 {
                let path = format!("/nodes/pve1/qemu/{vmid}/template");
                stage.by_hand("POST", &path, Value::Null);
            }
        }
        stage
    }

    pub fn with_consul(mut self) -> Self {
        let consul = Consul::start();
        self.tf = self.tf.with_consul(&consul);
        self.consul = Some(consul);
        self
    }

    pub fn with_ssh(mut self) -> Self {
        self.sshd = Some(Sshd::start());
        self
    }

    pub fn with_root(self) -> Self {
        self.tf.log_in_as_root(&self.pve);
        self
    }

    pub fn by_hand(&self, method: &str, path: &str, params: Value) -> Value {
        let reply = self.pve.api(method, path, params).unwrap();
        assert!(self.pve.wait_for_tasks(Duration::from_secs(10)));
        reply
    }

    /// Puts another public key in `~/.ssh/id_ed25519.pub`, and returns it.
    pub fn new_ssh_key(&self) -> String {
        let (folder, key) = (self.tf.home().join(".ssh"), KeyPair::ed25519().public());
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("id_ed25519.pub"), format!("{}\n", key.trim())).unwrap();
        key
    }

    /// Writes the configuration, with the addresses of this stage for the guide's.
    pub fn config(&self, hcl: &str) -> &Scenario {
        let urls = hcl.split('"').filter_map(|it| it.strip_prefix(IMAGE_HOST));
        for path in urls {
            self.web.put(path, qcow2_image(3 << 30));
        }
        let hcl = hcl
            .replace(IMAGE_HOST, &self.web.url(""))
            .replace(ENDPOINT, &self.pve.endpoint());
        if let Some(sshd) = &self.sshd {
            let file = match hcl.contains("provider \"proxmox\"") {
                true => "ssh_override.tf",
                false => "ssh.tf",
            };
            self.tf.write(file, sshd.provider_block(&NODES));
        }
        self.tf.config(hcl)
    }
}
