//! The CA of a scenario, and its machines: stand-ins, or the real ones if `PUPPET_TEST_URL` is set.
//!
//! `PUPPET_TEST_CA`, `_CERT` and `_KEY` then name the files of a client that may do anything. The
//! scenarios share that server, so each has names of its own.

use std::path::{Path, PathBuf};
use std::sync::{MutexGuard, OnceLock};
use std::time::Duration;
use std::{env, fs, thread};

use acceptance_tests::{Running, Scenario, programs};
use reqwest::Method;
use reqwest::blocking::Client;
use serde_json::json;
use x509_parser::pem::Pem;
use x509_parser::prelude::{CertificateRevocationList, FromDer};

use crate::stand_in::{StandIn, State};

/// What a machine's `csr_attributes.yaml` holds.
#[derive(Clone, Copy, Default)]
pub struct Attributes<'a> {
    pub uuid: Option<&'a str>,
    pub password: Option<&'a str>,
}

#[derive(Clone)]
pub struct Login {
    pub name: String,
    pub cert: String,
    pub key: String,
}

pub struct Ca {
    pub url: String,
    pub authority: String,
    pub domain: String,
    stand_in: Option<StandIn>,
    admin: Client,
}

pub fn variable(name: &str) -> Option<String> {
    env::var(format!("PUPPET_TEST_{name}")).ok()
}

impl Ca {
    pub fn start() -> Self {
        let Some(url) = variable("URL") else {
            return Self::stand_in();
        };
        let read = |name| fs::read_to_string(variable(name).unwrap()).unwrap();
        Self::new(url, read("CA"), read("CERT") + &read("KEY"), None)
    }

    /// For what the real server cannot be made to do.
    pub fn stand_in() -> Self {
        let stand_in = StandIn::start();
        let mut state = stand_in.state.lock().unwrap();
        let key = state.submit("localhost", Attributes::default());
        let (authority, identity) = (state.authority(), state.sign("localhost") + &key);
        drop(state);
        let url = format!("https://localhost:{}", stand_in.port);
        Self::new(url, authority, identity, Some(stand_in))
    }

    fn new(url: String, authority: String, identity: String, stand_in: Option<StandIn>) -> Self {
        let admin = Client::builder()
            .no_proxy()
            .tls_certs_only(reqwest::Certificate::from_pem_bundle(authority.as_bytes()).unwrap())
            .identity(reqwest::Identity::from_pem(identity.as_bytes()).unwrap());
        Self {
            url,
            authority,
            domain: format!("d{:x}.test", rand::random::<u32>()),
            stand_in,
            admin: admin.build().unwrap(),
        }
    }

    pub fn state(&self) -> Option<MutexGuard<'_, State>> {
        Some(self.stand_in.as_ref()?.state.lock().unwrap())
    }

    pub fn name(&self, host: &str) -> String {
        format!("{host}.{}", self.domain)
    }

    /// A client of the kind `terraform`, which has the advised rule; `deleter`, which may only
    /// delete; or any other, which has no right.
    pub fn login(&self, tf: &Scenario, kind: &str) -> Login {
        let enrol = || {
            let name = self.name(&format!("{kind}-1"));
            let key = self.request(tf, &name, Attributes::default());
            let cert = self.sign(&name);
            Login { name, cert, key }
        };
        static SHARED: OnceLock<Login> = OnceLock::new();
        let login = match (&self.stand_in, kind) {
            (None, "terraform") => SHARED.get_or_init(enrol).clone(),
            _ => enrol(),
        };
        tf.env("PUPPETCA_URL", &self.url)
            .env("PUPPETCA_CA", &self.authority)
            .env("PUPPETCA_CERT", &login.cert)
            .env("PUPPETCA_KEY", &login.key);
        login
    }

    /// A new machine asks for a certificate. Returns its key.
    pub fn request(&self, tf: &Scenario, name: &str, attributes: Attributes) -> String {
        if let Some(mut state) = self.state() {
            return state.submit(name, attributes);
        }
        let home = machine(tf, name);
        let _ = fs::remove_dir_all(&home);
        let section =
            |key: &str, value: Option<&str>| value.map_or(json!({}), |it| json!({key: it}));
        let yaml = json!({
            "extension_requests": section("pp_uuid", attributes.uuid),
            "custom_attributes": section("challengePassword", attributes.password),
        });
        write(&home.join("confdir/csr_attributes.yaml"), &yaml.to_string());
        self.puppet(tf, name, &["ssl", "submit_request"]);
        fs::read_to_string(home.join(format!("ssldir/private_keys/{name}.pem"))).unwrap()
    }

    /// Runs the real agent's program as the machine `name`.
    pub fn puppet(&self, tf: &Scenario, name: &str, arguments: &[&str]) {
        let home = machine(tf, name);
        // Stored facts, because gathering them probes the machine and asks for cloud metadata.
        let facts = format!(
            "--- !ruby/object:Puppet::Node::Facts\nname: {name}\nvalues:\n  stored: true\n"
        );
        write(
            &home.join(format!("clientyamldir/facts/{name}.yaml")),
            &facts,
        );
        let url = reqwest::Url::parse(&self.url).unwrap();
        let mut command = tf.command(programs::find("puppet"), arguments);
        command.args(["--certname", name, "--keylength", "2048"]);
        command.args(["--facts_terminus", "yaml"]);
        // The request after an upload stalls for 30 s on the same connection.
        command.args(["--http_keepalive_timeout", "0"]);
        command.args(["--server", url.host_str().unwrap()]);
        command.args(["--serverport", &url.port().unwrap().to_string()]);
        for folder in "conf code var log run ssl public clientyaml".split(' ') {
            let setting = format!("{folder}dir");
            command.arg(format!("--{setting}")).arg(home.join(setting));
        }
        Running::start(command).wait().succeeds();
    }

    fn get(&self, path: &str) -> Option<String> {
        let reply = self.admin.get(format!("{}/puppet-ca/v1/{path}", self.url));
        let reply = reply.send().unwrap();
        (reply.status() != 404).then(|| reply.error_for_status().unwrap().text().unwrap())
    }

    /// The status and the body of any call.
    pub fn call(&self, method: Method, path: &str, state: &str) -> (u16, String) {
        let mut request = (self.admin).request(method, format!("{}/puppet-ca/v1/{path}", self.url));
        if !state.is_empty() {
            request = request.json(&json!({ "desired_state": state }));
        }
        let reply = request.send().unwrap();
        (reply.status().as_u16(), reply.text().unwrap())
    }

    fn change(&self, method: Method, name: &str, state: &str) {
        let reply = self.call(method, &format!("certificate_status/{name}"), state);
        assert_eq!(reply.0, 204);
    }

    pub fn certificate(&self, name: &str) -> Option<String> {
        self.get(&format!("certificate/{name}"))
    }

    pub fn is_pending(&self, name: &str) -> bool {
        self.get(&format!("certificate_request/{name}")).is_some()
    }

    pub fn sign(&self, name: &str) -> String {
        self.change(Method::PUT, name, "signed");
        self.certificate(name).unwrap()
    }

    pub fn revoke(&self, name: &str) {
        self.change(Method::PUT, name, "revoked");
    }

    pub fn delete(&self, name: &str) {
        self.change(Method::DELETE, name, "");
    }

    /// A machine that somebody else has enrolled. Returns its certificate.
    pub fn enrol(&self, tf: &Scenario, name: &str) -> String {
        self.request(tf, name, Attributes::default());
        self.sign(name)
    }

    pub fn has_revoked(&self, certificate: &str) -> bool {
        let first = |text: &str| {
            Pem::iter_from_buffer(text.as_bytes())
                .next()
                .unwrap()
                .unwrap()
        };
        let certificate = first(certificate);
        let certificate = certificate.parse_x509().unwrap();
        let list = first(&self.get("certificate_revocation_list/ca").unwrap());
        let (_, list) = CertificateRevocationList::from_der(&list.contents).unwrap();
        let mut revoked = list.iter_revoked_certificates();
        revoked.any(|it| *it.serial() == certificate.serial)
    }

    /// Makes all that has been signed older than the next run, by more than dates are rounded.
    pub fn let_time_pass(&self) {
        match self.state() {
            Some(mut state) => state.lead += Duration::from_secs(3600),
            None => thread::sleep(Duration::from_secs(3)),
        }
    }
}

fn machine(tf: &Scenario, name: &str) -> PathBuf {
    tf.home().join("machines").join(name)
}

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}
