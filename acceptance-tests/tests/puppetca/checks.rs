//! What is not signed, and what does not pass for the new machine's certificate.

use acceptance_tests::{Action, Scenario, wait_until};

use crate::ca::{Attributes, Ca};
use crate::{WEB, resource, start};

const PASSWORD: &str = "s3cret_pä!";
const EXPECTED: &str = "expected_extensions = { pp_uuid = \"right-uuid\" }";

#[test]
fn only_the_expected_request_is_signed_and_the_password_is_never_shown() {
    let (ca, tf) = (Ca::start(), Scenario::new());
    let login = ca.login(&tf, "terraform");
    let cases = [
        ("bare", None, None),
        ("other", Some("wrong-uuid"), Some("s3cret_wrong")),
        ("web", Some("right-uuid"), Some(PASSWORD)),
    ];
    let mut hcl = "variable \"password\" { ephemeral = true }\n".to_owned();
    for (label, uuid, password) in cases {
        ca.request(&tf, &ca.name(label), Attributes { uuid, password });
        let checks = format!("sign = true\nchallenge_password_wo = var.password\n{EXPECTED}");
        hcl += &resource(label, &ca.name(label), &checks);
    }
    tf.var("password", PASSWORD).env("TF_LOG", "trace");
    let run = tf.config(hcl).spawn_apply().wait().fails();
    run.hides("s3cret").hides(login.key.lines().nth(1).unwrap());
    let errors = run.errors();
    errors.saying("lacks pp_uuid and lacks the challenge password");
    errors.saying("has another pp_uuid and has another challenge password");
    assert!(ca.is_pending(&ca.name("bare")) && ca.is_pending(&ca.name("other")));
    assert_eq!(tf.addresses(), [WEB]);
    assert!(!tf.read("terraform.tfstate").contains("s3cret"));

    tf.env("TF_LOG", "warn");
    for (uuid, action) in [("RIGHT-UUID", Action::Update), ("next", Action::Replace)] {
        let expected = EXPECTED.replace("right-uuid", uuid);
        tf.config(resource("web", &ca.name("web"), &expected));
        tf.plan().does(&[(WEB, action)]);
    }
}

#[test]
fn a_revoked_or_left_over_certificate_does_not_pass_and_is_left_alone() {
    let (ca, tf) = start();
    let (old, revoked) = (ca.name("old"), ca.name("revoked"));
    let certificate = ca.enrol(&tf, &old);
    ca.enrol(&tf, &revoked);
    ca.revoke(&revoked);
    ca.let_time_pass();
    tf.config(resource("old", &old, "sign = true") + &resource("revoked", &revoked, ""));
    let errors = tf.apply_fails();
    let clean = |name| format!("puppetserver ca clean --certname {name}");
    errors.saying("left over").says(&clean(&old));
    errors.saying("is revoked").says(&clean(&revoked));
    assert!(tf.addresses().is_empty() && !ca.has_revoked(&certificate));

    let import = ["import", "puppetca_certificate.revoked", &revoked];
    assert!(tf.run(&import).fails().stderr.contains("revoked"));
}

#[test]
fn what_autosign_signs_is_checked_too() {
    let (ca, tf) = (Ca::stand_in(), Scenario::new());
    ca.login(&tf, "terraform");
    let with_password = "sign = true\nchallenge_password_wo = \"a\"";
    tf.config(resource("a", "a", EXPECTED) + &resource("b", "b", with_password));
    let apply = tf.spawn_apply();
    wait_until("it waits", || apply.stdout().contains("Creating..."));
    for name in ["a", "b"] {
        let mut state = ca.state().unwrap();
        state.submit(name, Attributes::default());
        state.sign(name);
    }
    let errors = apply.wait().fails().errors();
    errors.saying("of a lacks pp_uuid");
    errors.saying("before its challenge password could be checked");
}

#[test]
fn only_the_checked_key_passes_whatever_happens_at_the_signing() {
    let (ca, tf) = (Ca::stand_in(), Scenario::new());
    ca.login(&tf, "terraform");
    let (uuid, password) = (None, Some("a"));
    let blocks = ["beaten", "refused", "swapped"].map(|name| {
        ca.request(&tf, name, Attributes { uuid, password });
        resource(name, name, "sign = true\nchallenge_password_wo = \"a\"")
    });
    ca.state().unwrap().on_signing = |state, name| {
        match name {
            "beaten" => drop(state.sign(name)),
            "refused" => return Some((409, "To allow, set allow-subject-alt-names".into())),
            _ => {
                state.forget(name);
                state.submit(name, Attributes::default());
            }
        }
        None
    };
    let errors = tf.config(blocks.concat()).apply_fails();
    errors.saying("allow-subject-alt-names");
    errors.saying("took the place of the one that was checked");
    assert!(ca.has_revoked(&ca.certificate("swapped").unwrap()));
    assert!(tf.is_tainted("puppetca_certificate.swapped"));
    let beaten = tf.resource("puppetca_certificate.beaten");
    assert_eq!(beaten["cert"], ca.certificate("beaten").unwrap());
}

#[test]
fn mistakes_are_found_before_a_plan() {
    let cases = [
        ("../ca", "", "must be a certificate's name"),
        ("CA", "", "authority's own"),
        ("a", "timeout = 60", "must be a duration"),
        ("a", "expected_extensions = { uuid = 1 }", "nor an OID"),
        ("a", "expected_extensions = { pp_uuid = null }", "is null"),
        ("a", "challenge_password_wo = \"\"", "is empty"),
        ("a", "challenge_password_wo = \"a\"", "needs sign"),
    ];
    let blocks = (cases.iter().enumerate())
        .map(|(index, (name, more, _))| resource(&format!("r{index}"), name, more));
    let tf = Scenario::new();
    let errors = tf.config(String::from_iter(blocks)).validate_fails();
    for (.., words) in cases {
        errors.saying(words);
    }
}
