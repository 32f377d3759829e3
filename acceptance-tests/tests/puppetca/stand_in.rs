//! A CA on loopback that answers as puppetserver 7.9.5 does, under the `auth.conf` of
//! `scripts/with-puppetserver`.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rcgen::{
    Attribute, BasicConstraints, CertificateParams, CertificateRevocationListParams,
    CertifiedIssuer, CustomExtension, DnType, IsCa, KeyIdMethod, KeyPair, RevokedCertParams,
    date_time_ymd,
};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};
use x509_parser::prelude::{FromDer, X509Certificate};

use crate::ca::Attributes;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

struct Entry {
    params: CertificateParams,
    key: KeyPair,
    request: String,
    /// With its serial number.
    certificate: Option<(u64, String)>,
    is_revoked: bool,
}

pub struct State {
    authority: CertifiedIssuer<'static, KeyPair>,
    entries: BTreeMap<String, Entry>,
    revoked: Vec<u64>,
    last_serial: u64,
    /// How far the CA's clock is ahead.
    pub lead: Duration,
    /// How many of the next calls get a 503.
    pub outage: usize,
    pub calls: Vec<String>,
    /// Runs when a signing of this name arrives, and may answer in its place.
    pub on_signing: fn(&mut State, &str) -> Option<(u16, String)>,
}

pub struct StandIn {
    pub port: u16,
    pub state: Arc<Mutex<State>>,
}

fn params(name: &str) -> CertificateParams {
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

fn der(tag: u8, content: &[u8]) -> Vec<u8> {
    [&[tag, content.len().try_into().unwrap()], content].concat()
}

impl StandIn {
    pub fn start() -> Self {
        let mut own = params("ca");
        own.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = CertifiedIssuer::self_signed(own, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let certificate = params("localhost").signed_by(&key, &authority).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(authority.der().clone()).unwrap();
        let crypto = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), crypto.clone());
        let tls = ServerConfig::builder_with_provider(crypto)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(clients.build().unwrap())
            .with_single_cert(
                vec![certificate.der().clone()],
                PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
            );
        let tls = Arc::new(tls.unwrap());
        let state = Arc::new(Mutex::new(State {
            authority,
            entries: BTreeMap::new(),
            revoked: Vec::new(),
            last_serial: 126,
            lead: Duration::ZERO,
            outage: 0,
            calls: Vec::new(),
            on_signing: |_, _| None,
        }));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, shared) = (listener.local_addr().unwrap().port(), state.clone());
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let (tls, state) = (tls.clone(), shared.clone());
                thread::spawn(move || serve(socket, tls, &state));
            }
        });
        Self { port, state }
    }
}

fn serve(socket: TcpStream, tls: Arc<ServerConfig>, state: &Mutex<State>) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut stream = StreamOwned::new(ServerConnection::new(tls).unwrap(), socket);
    let mut reader = BufReader::new(&mut stream);
    let lines = (&mut reader).lines().map_while(Result::ok);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    let Some((method, rest)) = head.first().and_then(|line| line.split_once(' ')) else {
        return Ok(());
    };
    let length = head
        .iter()
        .find_map(|it| it.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(0, |it| it.parse().unwrap())];
    reader.read_exact(&mut body)?;
    let peer = &stream.conn.peer_certificates().unwrap()[0];
    let (_, peer) = X509Certificate::from_der(peer).unwrap();
    let client = peer.subject().iter_common_name().next().unwrap();
    let path = rest.split([' ', '?']).next().unwrap();

    let mut state = state.lock().unwrap();
    let body = String::from_utf8_lossy(&body);
    let (status, text) = state.answer(client.as_str().unwrap(), method, path, &body);
    let date = httpdate::fmt_http_date(SystemTime::now() + state.lead);
    drop(state);
    let reply = format!(
        "HTTP/1.1 {status} \r\nDate: {date}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{text}",
        text.len()
    );
    stream.write_all(reply.as_bytes())?;
    stream.conn.send_close_notify();
    stream.flush()
}

impl State {
    pub fn authority(&self) -> String {
        self.authority.pem()
    }

    /// Takes a request as the agent encodes it, and returns its key.
    pub fn submit(&mut self, name: &str, attributes: Attributes) -> String {
        assert!(!self.entries.contains_key(name), "{name} is in use");
        let (mut params, key) = (params(name), KeyPair::generate().unwrap());
        params.custom_extensions.extend(attributes.uuid.map(|uuid| {
            let oid = [1, 3, 6, 1, 4, 1, 34380, 1, 1, 1];
            CustomExtension::from_oid_content(&oid, der(0x0c, uuid.as_bytes()))
        }));
        let password = attributes.password.map(|password| Attribute {
            oid: &[1, 2, 840, 113549, 1, 9, 7],
            values: der(0x31, &der(0x13, password.as_bytes())),
        });
        let request = params.serialize_request_with_attributes(&key, Vec::from_iter(password));
        let pem = key.serialize_pem();
        let entry = Entry {
            request: request.unwrap().pem().unwrap(),
            params,
            key,
            certificate: None,
            is_revoked: false,
        };
        self.entries.insert(name.into(), entry);
        pem
    }

    pub fn forget(&mut self, name: &str) {
        self.entries.remove(name);
    }

    pub fn sign(&mut self, name: &str) -> String {
        let entry = self.entries.get_mut(name).unwrap();
        self.last_serial += 1;
        entry.params.serial_number = Some(self.last_serial.into());
        let now = UNIX_EPOCH.elapsed().unwrap() + self.lead;
        entry.params.not_before = date_time_ymd(1970, 1, 1) + (now - DAY);
        let signed = entry.params.signed_by(&entry.key, &self.authority);
        let pem = signed.unwrap().pem();
        entry.certificate = Some((self.last_serial, pem.clone()));
        pem
    }

    fn revocation_list(&self) -> String {
        let revoked = self.revoked.iter().map(|serial| RevokedCertParams {
            serial_number: (*serial).into(),
            revocation_time: date_time_ymd(2020, 1, 1),
            reason_code: None,
            invalidity_date: None,
        });
        let list = CertificateRevocationListParams {
            this_update: date_time_ymd(2020, 1, 1),
            next_update: date_time_ymd(2040, 1, 1),
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: revoked.collect(),
            key_identifier_method: KeyIdMethod::Sha256,
        };
        list.signed_by(&self.authority).unwrap().pem().unwrap()
    }

    fn answer(&mut self, client: &str, method: &str, path: &str, body: &str) -> (u16, String) {
        self.calls.push(format!("{method} {path}"));
        if self.outage > 0 {
            self.outage -= 1;
            return (503, String::new());
        }
        let call = path.strip_prefix("/puppet-ca/v1/");
        let Some((kind, name)) = call.and_then(|it| it.split_once('/')) else {
            return (404, "<html>\n<title>Error 404 Not Found</title>".into());
        };
        let entry = self.entries.get(name);
        let absent = || (404, format!("Could not find {kind} {name}"));
        match (kind, entry, entry.and_then(|it| it.certificate.as_ref())) {
            ("certificate", ..) if name == "ca" => (200, self.authority()),
            ("certificate", _, Some((_, pem))) => (200, pem.clone()),
            ("certificate_request", Some(entry), None) => (200, entry.request.clone()),
            ("certificate" | "certificate_request", ..) => absent(),
            ("certificate_revocation_list", ..) => (200, self.revocation_list()),
            _ => match (client.split('-').next(), method) {
                (Some("localhost"), _)
                | (Some("terraform"), "PUT" | "DELETE")
                | (Some("deleter"), "DELETE") => self.status(method, name, body),
                _ => {
                    let method = method.to_lowercase();
                    let text = format!(
                        "Forbidden request: {path} (method :{method}). Please see the server logs for details."
                    );
                    (403, text)
                }
            },
        }
    }

    fn status(&mut self, method: &str, name: &str, body: &str) -> (u16, String) {
        if body.contains("signed")
            && let Some(reply) = (self.on_signing)(self, name)
        {
            return reply;
        }
        let Some(entry) = self.entries.get_mut(name) else {
            return match method {
                "PUT" => (404, "Invalid certificate subject.".into()),
                _ => (404, "Resource not found.".into()),
            };
        };
        let conflict = |verb: &str, lack: &str| {
            let text = format!("Cannot {verb} certificate for host {name} without a {lack}");
            (409, text)
        };
        match (method, body.contains("revoked"), &entry.certificate) {
            ("DELETE", ..) => self.forget(name),
            ("PUT", true, None) => return conflict("revoke", "signed certificate"),
            ("PUT", true, Some(_)) if entry.is_revoked => {}
            ("PUT", true, Some((serial, _))) => {
                self.revoked.push(*serial);
                entry.is_revoked = true;
            }
            ("PUT", false, None) => drop(self.sign(name)),
            ("PUT", false, Some(_)) => return conflict("sign", "certificate request"),
            _ => return (405, "Method not allowed.".into()),
        }
        (204, String::new())
    }
}
