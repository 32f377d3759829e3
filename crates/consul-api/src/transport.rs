//! Turns [`Settings`] into an HTTP client. Nothing here touches the network.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use client_base::root_cause;
use client_base::tls::{Identity, Pem, Trust};
use reqwest::ClientBuilder;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use rustls::pki_types::CertificateDer;
use url::{Host, Url};

use super::settings::{Settings, SettingsError, read_file};

const DEFAULT_ADDRESS: &str = "localhost:8500";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

type Result<T> = std::result::Result<T, SettingsError>;

pub struct Transport {
    pub http: reqwest::Client,
    /// Scheme, host and any path prefix, with no slash at the end.
    pub base: String,
    /// The address as messages show it.
    pub address: String,
}

impl Transport {
    pub fn new(settings: &Settings) -> Result<Self> {
        let address = settings
            .address
            .as_deref()
            .unwrap_or(DEFAULT_ADDRESS)
            .trim();
        let socket = address.strip_prefix("unix://");
        let mut url = base_url(
            socket.map_or(address, |_| "localhost"),
            settings.scheme.as_deref(),
        )?;
        let shown = socket
            .map_or(url.as_str().trim_end_matches('/'), |_| address)
            .to_owned();

        // A redirect would carry the token header to wherever it points.
        let mut builder = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(REQUEST_TIMEOUT)
            .user_agent(client_base::USER_AGENT)
            .default_headers(headers(settings)?);
        if is_loopback(&url) {
            builder = builder.no_proxy();
        }
        if let Some(path) = socket {
            builder = over_socket(builder, path)?;
        }
        if url.scheme() == "https" {
            builder = with_tls(builder, settings)?;
            if let (Some(name), Some(host)) = (&settings.tls_server_name, url.host_str()) {
                let host = host.trim_matches(['[', ']']).to_owned();
                builder = builder.no_proxy().dns_resolver(Arc::new(FixedHost(host)));
                url.set_host(Some(name.trim())).map_err(|error| {
                    SettingsError::new(
                        "CONSUL_TLS_SERVER_NAME",
                        format!("is no host name: {error}"),
                    )
                })?;
            }
        } else {
            // Loading the system's authorities takes time, and fails on a machine that has none.
            builder = builder.tls_certs_only([]);
        }
        let http = builder
            .build()
            .map_err(|error| unusable_tls(settings, &error))?;
        Ok(Self {
            http,
            base: url.as_str().trim_end_matches('/').to_owned(),
            address: shown,
        })
    }
}

/// As in Consul's own client, `https` wins whether `scheme` or the address says it.
fn base_url(address: &str, scheme: Option<&str>) -> Result<Url> {
    let invalid = |problem: &str| {
        SettingsError::new(
            "address",
            format!("{problem}; write it as `host:8500`, `https://host:8501` or `unix:///path`"),
        )
    };
    let is_https = |scheme: &str| match scheme.trim().to_ascii_lowercase().as_str() {
        "https" => Some(true),
        "http" => Some(false),
        _ => None,
    };
    let (own_scheme, rest) = address.split_once("://").unwrap_or(("http", address));
    let by_address = is_https(own_scheme).ok_or_else(|| invalid("has an unknown scheme"))?;
    let by_argument = is_https(scheme.unwrap_or("http"))
        .ok_or_else(|| SettingsError::new("scheme", "must be \"http\" or \"https\""))?;
    let scheme = if by_address || by_argument {
        "https"
    } else {
        "http"
    };
    let url = Url::parse(&format!("{scheme}://{rest}"))
        .map_err(|error| invalid(&format!("is malformed ({error})")))?;
    // A `/` in the password makes a port and a path of it.
    if rest.contains('@') {
        return Err(SettingsError::new(
            "address",
            "holds a user name or password; put those in `http_auth`",
        ));
    }
    if url.query().is_some() || url.fragment().is_some() || rest.starts_with('/') {
        return Err(invalid("is not a host and port"));
    }
    Ok(url)
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        None => false,
    }
}

/// A header value that is kept out of debug output.
pub fn secret_header(argument: &'static str, text: &str) -> Result<HeaderValue> {
    let mut value = HeaderValue::from_str(text.trim()).map_err(|_| {
        SettingsError::new(argument, "holds a line break or another control character")
    })?;
    value.set_sensitive(true);
    Ok(value)
}

fn headers(settings: &Settings) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (name, value) in &settings.headers {
        let name = HeaderName::try_from(name.trim())
            .map_err(|_| SettingsError::new("header", "has a name that HTTP does not allow"))?;
        let value = secret_header("header", value)?;
        // reqwest keeps only the last default header of a name; HTTP lets repeats be joined.
        let joined = match headers.get(&name) {
            Some(earlier) => secret_header(
                "header",
                &String::from_utf8_lossy(&[earlier.as_bytes(), b", ", value.as_bytes()].concat()),
            )?,
            None => value,
        };
        headers.insert(name, joined);
    }
    if let Some(credentials) = &settings.http_auth {
        let credentials = credentials.trim_end_matches(['\r', '\n']);
        let separator = if credentials.contains(':') { "" } else { ":" };
        let encoded = BASE64_STANDARD.encode(format!("{credentials}{separator}"));
        headers.insert(
            AUTHORIZATION,
            secret_header("http_auth", &format!("Basic {encoded}"))?,
        );
    }
    Ok(headers)
}

#[cfg(unix)]
fn over_socket(builder: ClientBuilder, path: &str) -> Result<ClientBuilder> {
    Ok(builder.unix_socket(std::path::PathBuf::from(path)))
}

#[cfg(not(unix))]
fn over_socket(_: ClientBuilder, _: &str) -> Result<ClientBuilder> {
    Err(SettingsError::new(
        "address",
        "names a Unix socket, which this system lacks",
    ))
}

/// PEM text and the argument that supplied it.
type Given = (&'static str, Pem);

fn pem(
    file: (&'static str, &Option<String>),
    inline: (&'static str, &Option<String>),
) -> Result<Option<Given>> {
    Ok(match (file.1, inline.1) {
        (_, Some(text)) => Some((inline.0, Pem::new(text))),
        (Some(path), None) => Some((file.0, Pem::new(read_file(file.0, path)?))),
        (None, None) => None,
    })
}

fn certificates((argument, pem): &Given) -> Result<Vec<CertificateDer<'static>>> {
    pem.certificates().ok_or_else(|| {
        SettingsError::new(
            argument,
            "holds no PEM certificate (-----BEGIN CERTIFICATE-----)",
        )
    })
}

fn authorities(settings: &Settings) -> Result<Option<Vec<CertificateDer<'static>>>> {
    if let Some(bundle) = pem(("ca_file", &settings.ca_file), ("ca_pem", &settings.ca_pem))? {
        return certificates(&bundle).map(Some);
    }
    let Some(folder) = &settings.ca_path else {
        return Ok(None);
    };
    let entries = std::fs::read_dir(folder)
        .map_err(|error| SettingsError::unreadable("ca_path", "folder", &error))?;
    let mut joined = Vec::new();
    for path in entries
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.is_file())
    {
        let unreadable = |error| {
            SettingsError::new(
                "ca_path",
                format!("holds {path:?}, which cannot be read: {error}"),
            )
        };
        joined.extend(std::fs::read(&path).map_err(unreadable)?);
        joined.push(b'\n');
    }
    certificates(&("ca_path", Pem::new(joined))).map(Some)
}

fn identity(settings: &Settings) -> Result<Option<Identity>> {
    let certificate = pem(
        ("cert_file", &settings.cert_file),
        ("cert_pem", &settings.cert_pem),
    )?;
    let key = pem(
        ("key_file", &settings.key_file),
        ("key_pem", &settings.key_pem),
    )?;
    match (certificate, key) {
        (None, None) => Ok(None),
        (Some((argument, _)), None) => Err(SettingsError::new(
            argument,
            "needs its key in `key_file` or `key_pem`",
        )),
        (None, Some((argument, _))) => Err(SettingsError::new(
            argument,
            "needs its certificate in `cert_file` or `cert_pem`",
        )),
        (Some(certificate), Some((argument, key))) => {
            certificates(&certificate)?;
            let identity = certificate.1.with_key(&key).map(Some);
            identity
                .ok_or_else(|| SettingsError::new(argument, "holds no unencrypted PEM private key"))
        }
    }
}

fn with_tls(builder: ClientBuilder, settings: &Settings) -> Result<ClientBuilder> {
    let trust = match authorities(settings)? {
        _ if settings.insecure_https => Trust::Anything,
        Some(authorities) => Trust::Authorities(authorities),
        None => Trust::System,
    };
    trust
        .configure(builder, true, identity(settings)?)
        .map_err(|error| unusable_tls(settings, &*error))
}

fn unusable_tls(settings: &Settings, error: &dyn std::error::Error) -> SettingsError {
    let argument = if settings.key_file.is_some() {
        "key_file"
    } else if settings.key_pem.is_some() {
        "key_pem"
    } else {
        "ca_file"
    };
    SettingsError::new(
        argument,
        format!("does not give a usable TLS setup: {}", root_cause(error)),
    )
}

/// Connects to one host whatever name the URL bears, so that TLS can verify another.
struct FixedHost(String);

impl Resolve for FixedHost {
    fn resolve(&self, _: Name) -> Resolving {
        let host = self.0.clone();
        Box::pin(async move { Ok(Box::new(tokio::net::lookup_host((host, 0)).await?) as Addrs) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn addresses_are_read_as_people_write_them() {
        for (address, scheme, expected) in [
            ("consul.test:8500", None, "http://consul.test:8500/"),
            (
                "consul.test:8501",
                Some("HTTPS"),
                "https://consul.test:8501/",
            ),
            ("HTTPS://Consul.test/", Some("http"), "https://consul.test/"),
            ("http://consul.test", Some("https"), "https://consul.test/"),
            ("[::1]:8500", None, "http://[::1]:8500/"),
            (
                "https://gateway.test/consul",
                None,
                "https://gateway.test/consul",
            ),
        ] {
            assert_eq!(base_url(address, scheme).unwrap().as_str(), expected);
        }
    }

    #[test]
    fn a_bad_address_is_refused_without_being_echoed() {
        for address in [
            "ftp://host",
            "host:port",
            "me:secret@host",
            "me:123/secret@host",
            "host?token=secret",
            "/run/consul.sock",
            "",
        ] {
            let error = base_url(address, None).unwrap_err();
            assert_eq!(error.argument, "address");
            assert!(!error.to_string().contains("secret"));
        }
    }

    #[test]
    fn a_bad_certificate_or_key_is_reported_at_its_argument() {
        let issued = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        let (good_cert, good_key) = (issued.cert.pem(), issued.signing_key.serialize_pem());
        let indented = format!("\u{feff}  {}", good_cert.replace('\n', "\r\n  "));
        let other_key = rcgen::KeyPair::generate().unwrap().serialize_pem();
        for (ca, cert, key, blamed) in [
            (&indented, Some(&indented), Some(&good_key), None),
            (&good_key, None, None, Some("ca_pem")),
            (&good_cert, Some(&good_cert), None, Some("cert_pem")),
            (
                &good_cert,
                Some(&good_key),
                Some(&good_key),
                Some("cert_pem"),
            ),
            (
                &good_cert,
                Some(&good_cert),
                Some(&good_cert),
                Some("key_pem"),
            ),
            (
                &good_cert,
                Some(&good_cert),
                Some(&other_key),
                Some("key_pem"),
            ),
        ] {
            let settings = Settings {
                address: Some("https://127.0.0.1:1".into()),
                ca_pem: Some(ca.clone()),
                cert_pem: cert.cloned(),
                key_pem: key.cloned(),
                ..Settings::default()
            };
            assert_eq!(
                Transport::new(&settings).err().map(|error| error.argument),
                blamed
            );
        }
    }

    proptest! {
        #[test]
        fn an_accepted_address_has_a_host_and_no_credentials(address in "(https?://)?[a-z0-9:@/\\[\\]?#. é]{0,16}") {
            if let Ok(url) = base_url(&address, None) {
                prop_assert!(url.host().is_some() && url.username().is_empty() && url.query().is_none());
            }
        }
    }
}
