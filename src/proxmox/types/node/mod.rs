//! A node's own settings.

mod acme_certificate;
mod apt;
mod certificate;
mod hosts;
mod installed;
mod pci;
mod settings;

use tfplugin::Provider;

use crate::proxmox::Proxmox;
use crate::proxmox::object::{Names, Object};

pub fn objects() -> Vec<Object> {
    [settings::objects(), vec![hosts::hosts()]].concat()
}

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    let repository = Names::Both("apt_repository").all();
    let standard = Names::Both("apt_standard_repository").all();
    provider
        .resource(&Names::Long("certificate").all(), certificate::Certificate)
        .resource(
            &Names::Both("acme_certificate").all(),
            acme_certificate::AcmeCertificate,
        )
        .resource(&repository, apt::Repository::Any)
        .list(&repository, apt::Repository::Any)
        .list(&standard, apt::Repository::Standard)
        .data_source(&repository, apt::Repository::Any)
        .resource(&standard, apt::Repository::Standard)
        .data_source(&standard, apt::Repository::Standard)
        .data_source(&["proxmox_hardware_pci"], pci::Pci)
}
