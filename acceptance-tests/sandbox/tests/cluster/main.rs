//! The awkward behaviours that the provider's tests rely on, seen from a client's side.

mod access;
mod acme;
mod client;
mod faults;
mod guests;
mod http;
mod sections;
mod settings;
mod storage;
mod writes;

use pve_sandbox::{Options, Sandbox};

fn start() -> Sandbox {
    Sandbox::start(Options::default()).unwrap()
}
