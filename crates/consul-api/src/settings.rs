//! How to reach Consul: explicit arguments, completed from the `CONSUL_*` variables.

/// Deliberately not `Debug`: it holds secrets.
#[derive(Clone, Default)]
pub struct Settings {
    pub address: Option<String>,
    pub scheme: Option<String>,
    pub datacenter: Option<String>,
    pub namespace: Option<String>,
    pub partition: Option<String>,
    pub token: Option<String>,
    pub http_auth: Option<String>,
    pub ca_file: Option<String>,
    pub ca_path: Option<String>,
    pub ca_pem: Option<String>,
    pub cert_file: Option<String>,
    pub cert_pem: Option<String>,
    pub key_file: Option<String>,
    pub key_pem: Option<String>,
    pub tls_server_name: Option<String>,
    pub insecure_https: bool,
    pub headers: Vec<(String, String)>,
}

/// A setting that cannot be used, under the name that it has in the provider block.
#[derive(Debug, thiserror::Error)]
#[error("`{argument}` {problem}")]
pub struct SettingsError {
    pub argument: &'static str,
    pub problem: String,
}

impl SettingsError {
    pub(super) fn new(argument: &'static str, problem: impl Into<String>) -> Self {
        Self {
            argument,
            problem: problem.into(),
        }
    }

    /// The path is not repeated: people give the secret itself in its place.
    pub(super) fn unreadable(argument: &'static str, kind: &str, error: &std::io::Error) -> Self {
        Self::new(
            argument,
            format!("names no {kind} that can be read: {error}. It takes a path, not the content"),
        )
    }
}

impl Settings {
    /// Fills what is unset from the variables that hashicorp/consul and the `consul` command read, in their order.
    pub fn with_environment(
        mut self,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, SettingsError> {
        let first = |names: &[&str]| {
            names
                .iter()
                .find_map(|name| variable(name).filter(|text| !text.trim().is_empty()))
        };
        let fill = |setting: &mut Option<String>, names: &[&str]| {
            *setting = setting
                .take()
                .filter(|text| !text.trim().is_empty())
                .or_else(|| first(names));
        };
        // A PEM given in the configuration must not lose to a file that the environment names, nor the reverse.
        let fill_either = |file: &mut Option<String>, pem: &mut Option<String>, files, pems| {
            fill(file, &[]);
            fill(pem, &[]);
            if file.is_none() && pem.is_none() {
                *pem = first(pems);
                *file = first(files).filter(|_| pem.is_none());
            }
        };
        let switch =
            |name: &'static str| first(&[name]).map(|text| boolean(name, &text)).transpose();

        fill(&mut self.address, &["CONSUL_ADDRESS", "CONSUL_HTTP_ADDR"]);
        fill(&mut self.scheme, &["CONSUL_SCHEME", "CONSUL_HTTP_SCHEME"]);
        fill(&mut self.datacenter, &[]);
        fill(&mut self.namespace, &["CONSUL_NAMESPACE"]);
        fill(&mut self.partition, &["CONSUL_PARTITION"]);
        fill(&mut self.token, &["CONSUL_TOKEN", "CONSUL_HTTP_TOKEN"]);
        fill(&mut self.http_auth, &["CONSUL_HTTP_AUTH"]);
        fill(&mut self.ca_path, &["CONSUL_CAPATH"]);
        fill(&mut self.tls_server_name, &["CONSUL_TLS_SERVER_NAME"]);
        fill_either(
            &mut self.ca_file,
            &mut self.ca_pem,
            &["CONSUL_CA_FILE", "CONSUL_CACERT"],
            &["CONSUL_CACERT_PEM"],
        );
        fill_either(
            &mut self.cert_file,
            &mut self.cert_pem,
            &["CONSUL_CERT_FILE", "CONSUL_CLIENT_CERT"],
            &["CONSUL_CLIENT_CERT_PEM"],
        );
        fill_either(
            &mut self.key_file,
            &mut self.key_pem,
            &["CONSUL_KEY_FILE", "CONSUL_CLIENT_KEY"],
            &["CONSUL_CLIENT_KEY_PEM"],
        );

        if self.scheme.is_none() && switch("CONSUL_HTTP_SSL")? == Some(true) {
            self.scheme = Some("https".into());
        }
        self.insecure_https |= switch("CONSUL_HTTP_SSL_VERIFY")? == Some(false);
        if let (None, Some(path)) = (&self.token, first(&["CONSUL_HTTP_TOKEN_FILE"])) {
            self.token = Some(read_text("CONSUL_HTTP_TOKEN_FILE", &path)?);
        }
        Ok(self)
    }
}

/// The text of a file, less the byte-order mark that Windows editors put first.
pub fn read_text(argument: &'static str, path: &str) -> Result<String, SettingsError> {
    let bytes = read_file(argument, path)?;
    Ok(String::from_utf8_lossy(&bytes)
        .trim_start_matches('\u{feff}')
        .to_owned())
}

pub fn read_file(argument: &'static str, path: &str) -> Result<Vec<u8>, SettingsError> {
    std::fs::read(path.trim()).map_err(|error| SettingsError::unreadable(argument, "file", &error))
}

fn boolean(name: &'static str, text: &str) -> Result<bool, SettingsError> {
    match text.trim().to_ascii_lowercase().as_str() {
        "1" | "t" | "true" => Ok(true),
        "0" | "f" | "false" => Ok(false),
        _ => Err(SettingsError::new(name, "must be true or false")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(settings: Settings, variables: &[(&str, &str)]) -> Result<Settings, SettingsError> {
        settings.with_environment(|name| {
            let found = variables.iter().find(|(candidate, _)| *candidate == name);
            found.map(|(_, value)| value.to_string())
        })
    }

    #[test]
    fn an_argument_wins_over_a_variable_and_an_empty_one_does_not() {
        let given = Settings {
            address: Some("given:1".into()),
            token: Some(String::new()),
            ca_pem: Some("pem".into()),
            ..Settings::default()
        };
        let variables = [
            ("CONSUL_HTTP_ADDR", "other:2"),
            ("CONSUL_TOKEN", ""),
            ("CONSUL_HTTP_TOKEN", "secret"),
            ("CONSUL_CACERT", "ca.pem"),
            ("CONSUL_CLIENT_CERT", "client.pem"),
            ("CONSUL_HTTP_SSL", "True"),
            ("CONSUL_HTTP_SSL_VERIFY", "0"),
        ];
        let settings = resolve(given, &variables).unwrap();
        assert_eq!(settings.address.as_deref(), Some("given:1"));
        assert_eq!(settings.token.as_deref(), Some("secret"));
        assert_eq!(settings.ca_file, None);
        assert_eq!(settings.cert_file.as_deref(), Some("client.pem"));
        assert_eq!(settings.scheme.as_deref(), Some("https"));
        assert!(settings.insecure_https);
    }

    #[test]
    fn a_token_file_may_start_with_a_byte_order_mark() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "\u{feff}secret").unwrap();
        let variables = [("CONSUL_HTTP_TOKEN_FILE", file.path().to_str().unwrap())];
        assert_eq!(
            resolve(Settings::default(), &variables)
                .unwrap()
                .token
                .as_deref(),
            Some("secret")
        );
    }

    #[test]
    fn a_switch_that_is_no_boolean_is_named() {
        let error = resolve(Settings::default(), &[("CONSUL_HTTP_SSL", "maybe")])
            .err()
            .unwrap();
        assert_eq!(error.argument, "CONSUL_HTTP_SSL");
    }

    #[test]
    fn a_key_given_in_place_of_its_path_is_not_echoed() {
        let error = read_text("key_file", "-----BEGIN PRIVATE KEY-----\nsecret").unwrap_err();
        assert!(!error.to_string().contains("secret"));
    }
}
