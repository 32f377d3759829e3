//! `replies.txt` holds what Debian's puppetserver 7.9.5 answers to each call that the provider makes,
//! in each state of a name. `make test` holds the stand-in to it, and `make test-puppet` the server.

use acceptance_tests::Scenario;
use reqwest::Method;

use crate::ca::{Attributes, Ca};

#[test]
fn the_ca_answers_as_recorded() {
    let (ca, tf) = (Ca::start(), Scenario::new());
    let name = ca.name("web1");
    let mut heard = String::new();
    let mut hear = |method: Method, kind: &str, state: &str| {
        let (status, text) = ca.call(method.clone(), &format!("{kind}/{name}"), state);
        let text = text
            .lines()
            .next()
            .unwrap_or_default()
            .replace(&name, "NAME");
        let line = format!("{method} {kind} {state} -> {status} {text}");
        heard += &(Vec::from_iter(line.split_whitespace()).join(" ") + "\n");
    };
    // From no entry, through a request, a certificate and a revoked one, to no entry.
    for changes in [
        "signed revoked delete",
        "revoked signed",
        "signed revoked",
        "revoked delete",
        "",
    ] {
        if changes == "revoked signed" {
            ca.request(&tf, &name, Attributes::default());
        }
        hear(Method::GET, "certificate", "");
        hear(Method::GET, "certificate_request", "");
        for change in changes.split_whitespace() {
            match change {
                "delete" => hear(Method::DELETE, "certificate_status", ""),
                state => hear(Method::PUT, "certificate_status", state),
            }
        }
    }
    assert!(heard == include_str!("replies.txt"), "{heard}");
}
