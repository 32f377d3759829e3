//! The `puppetca` provider: a drop-in for camptocamp/puppetca.

mod certificate;
mod client;
mod enrolment;
mod extensions;
mod name;
mod provider_block;
mod x509;

use tfplugin::Provider;

pub use client::Client;

pub fn provider() -> Provider<Client> {
    Provider::new("puppetca", provider_block::Block)
        .resource(&["puppetca_certificate"], certificate::CertificateResource)
}

/// Without what `file()` brings along.
fn tidy(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}

fn is_meant(found: &[u8], wanted: &str) -> bool {
    found == wanted.as_bytes() || found == tidy(wanted).as_bytes()
}
