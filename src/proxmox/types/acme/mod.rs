//! Certificates from an ACME authority, such as Let's Encrypt.

mod account;

use crate::proxmox::object::Object;

pub fn objects() -> Vec<Object> {
    vec![account::account()]
}
