//! The flags of the commands that talk to Proxmox. They stand for the provider block's arguments,
//! and so fall back to the same variables.

use tfplugin::Value;

#[derive(clap::Args)]
#[command(next_help_heading = "Connection (each falls back to its PROXMOX_VE_* variable)")]
pub struct Connection {
    /// The API's address, such as https://pve.example.com:8006/
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,
    /// user@realm!name=secret. Other users can see a flag, so prefer the variable
    #[arg(long, value_name = "TOKEN")]
    api_token: Option<String>,
    /// The user to log in as, with the password in PROXMOX_VE_PASSWORD
    #[arg(long, value_name = "USER@REALM", conflicts_with = "api_token")]
    username: Option<String>,
    /// A PEM file with the certificate authority to trust
    #[arg(long, value_name = "FILE", allow_hyphen_values = true)]
    ca_certificate: Option<String>,
    /// The SHA-256 fingerprint of the certificate to accept
    #[arg(long, value_name = "FINGERPRINT")]
    tls_fingerprint: Option<String>,
    /// Accept any certificate
    #[arg(long)]
    insecure: bool,
}

impl Connection {
    pub fn arguments(self) -> Value {
        // A token in the environment would win over the user that was asked for.
        let api_token = self
            .api_token
            .or(self.username.as_ref().map(|_| String::new()));
        Value::object([
            ("endpoint", self.endpoint.into()),
            ("api_token", api_token.into()),
            ("username", self.username.into()),
            ("ca_certificate", self.ca_certificate.into()),
            ("tls_fingerprint", self.tls_fingerprint.into()),
            ("insecure", self.insecure.then_some(true).into()),
        ])
    }
}

/// A diagnostic's detail without the advice that only a provider block can follow.
pub fn without_switch(detail: &str) -> &str {
    detail
        .trim_end_matches(crate::proxmox::checks::SWITCH)
        .trim_end()
}
