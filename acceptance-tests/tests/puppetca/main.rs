//! The `puppetca` provider. `make test` runs this on stand-ins, and `make test-puppet` on the real
//! server and agent.

mod ca;
mod checks;
mod connection;
mod lifecycle;
mod peer;
mod replies;
mod stand_in;

use std::fs;

use acceptance_tests::{Scenario, programs};

use ca::Ca;

const WEB: &str = "puppetca_certificate.web";

/// A scenario whose client has the advised rule.
fn start() -> (Ca, Scenario) {
    let (ca, tf) = (Ca::start(), Scenario::new());
    ca.login(&tf, "terraform");
    (ca, tf)
}

fn resource(label: &str, name: &str, more: &str) -> String {
    format!("resource \"puppetca_certificate\" \"{label}\" {{\nname = {name:?}\n{more}\n}}\n")
}

fn repository_file(path: &str) -> String {
    fs::read_to_string(programs::repository().join(path)).unwrap()
}
