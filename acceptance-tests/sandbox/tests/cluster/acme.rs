use crate::{client::Client, start};
use pve_sandbox::{Fault, When};
use serde_json::json;

const LIST: &str = "GET /cluster/acme/account";
const READ: &str = "GET /cluster/acme/account/default";
const REGISTER: &str = "POST /cluster/acme/account contact=a@example.com";

#[test]
fn only_root_manages_an_account_and_each_write_is_a_task() {
    let sandbox = start();
    let (root, admin) = (Client::root(&sandbox), Client::admin(&sandbox));
    let run = |line: &str| root.exit_status(&root.data(line));
    let agreeing = format!("{REGISTER}&tos_url=terms");
    admin.refused(&agreeing, 403, "user != root@pam");
    root.refused(&format!("{agreeing}&eab-kid=k"), 400, "eab-hmac-key");
    assert!(run(REGISTER).contains("must agree to terms of service"));
    assert_eq!(admin.data(LIST), json!([]));

    assert_eq!(run(&agreeing), "OK");
    root.refused(&agreeing, 400, "'default' already exists");
    admin.refused(READ, 403, "user != root@pam");
    assert_eq!(admin.data(LIST), json!([{"name": "default"}]));
    assert_eq!(
        run("PUT /cluster/acme/account/default contact=b@example.com,c@example.com"),
        "OK"
    );
    assert_eq!(run("PUT /cluster/acme/account/default contact="), "OK");
    let shown = root.data(READ);
    assert_eq!(
        shown["account"]["contact"],
        json!(["mailto:b@example.com", "mailto:c@example.com"])
    );
    assert_eq!(
        [&shown["account"]["status"], &shown["tos"]],
        ["valid", "terms"]
    );
    let timestamp = regex_lite::Regex::new(r"^2\d{3}-[01]\d-[0-3]\dT\d\d:\d\d:\d\dZ$").unwrap();
    assert!(timestamp.is_match(shown["account"]["createdAt"].as_str().unwrap()));

    sandbox.inject(When::request("DELETE", "*"), Fault::HeldLock);
    let deactivate = "DELETE /cluster/acme/account/default";
    assert_eq!(
        run(deactivate),
        "cfs-lock 'acme-default' error: got lock request timeout"
    );
    assert_eq!(run(deactivate), "OK");
    assert_eq!(admin.data(LIST), json!([]));
    root.refused(READ, 400, "'default' does not exist");

    assert_eq!(
        run(&format!("{REGISTER}&directory=https://ca.test/directory")),
        "OK"
    );
    assert_eq!(root.data(READ)["tos"], json!(null));
}
