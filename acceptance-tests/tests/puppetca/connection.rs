//! Missing rights, wrong addresses and outages.

use acceptance_tests::{ClosedPort, Scenario, wait_until};

use crate::ca::{Attributes, Ca};
use crate::{WEB, repository_file, resource, start};

#[test]
fn a_missing_right_is_named_with_the_guides_rule() {
    let (ca, tf) = (Ca::start(), Scenario::new());
    let (login, name) = (ca.login(&tf, "deleter"), ca.name("web1"));
    ca.request(&tf, &name, Attributes::default());
    let errors = tf
        .config(resource("web", &name, "sign = true"))
        .apply_fails();
    let error = errors.only().says("PUT /puppet-ca/v1/certificate_status/");
    let guide = repository_file("docs/guides/puppet-ca.md");
    let rule = guide.split("```").find_map(|it| it.strip_prefix("hocon"));
    for line in rule.unwrap().lines() {
        error.says(&line.replace("\"terraform\"", &format!("{:?}", login.name)));
    }

    let certificate = ca.sign(&name);
    tf.import(WEB, &name);
    ca.login(&tf, "stranger");
    tf.destroy_fails().only().says("DELETE /puppet-ca/v1/");
    tf.env("PUPPETCA_CERT", login.cert)
        .env("PUPPETCA_KEY", login.key);
    let destroyed = tf.destroy();
    let warning = destroyed.warnings.saying("deleted, but not revoked");
    warning.says("serial number 0x").says("auth.conf");
    assert!(ca.certificate(&name).is_none() && !ca.has_revoked(&certificate));
}

#[test]
fn a_wrong_address_is_never_taken_for_absence() {
    let (ca, tf) = start();
    let (name, closed) = (ca.name("web1"), ClosedPort::new());
    ca.enrol(&tf, &name);
    tf.config(resource("web", &name, "")).import(WEB, &name);
    for (url, words) in [
        (format!("{}/wrong", ca.url), "check `url`"),
        (ca.url.replace("localhost", "127.0.0.1"), "must have a name"),
        (format!("https://{}", closed.address()), "cannot reach"),
    ] {
        tf.env("PUPPETCA_URL", url).plan_fails().saying(words);
    }
}

#[test]
fn a_wait_outlasts_an_outage_and_ends_on_ctrl_c() {
    let (ca, tf) = (Ca::stand_in(), Scenario::new());
    ca.login(&tf, "terraform");
    tf.config(resource("web", "web", "sign = true") + &resource("db", "db", "timeout = \"9999y\""));
    let apply = tf.spawn_apply();
    let looks = |path: &str| {
        let state = ca.state().unwrap();
        state.calls.iter().filter(|it| it.ends_with(path)).count()
    };
    wait_until("both wait", || {
        looks("certificate/web") > 1 && looks("certificate/db") > 1
    });
    let mut state = ca.state().unwrap();
    state.outage = 6;
    state.submit("web", Attributes::default());
    drop(state);
    wait_until("it signs", || apply.stdout().contains("Creation complete"));
    apply.interrupt();
    apply.wait().fails();
    assert_eq!(tf.addresses(), [WEB]);
}
