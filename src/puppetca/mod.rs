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
