use crate::{client::Client, start};
use serde_json::json;

#[test]
fn without_pool_audit_the_list_is_silently_empty() {
    let sandbox = start();
    sandbox
        .api("POST", "/pools", json!({"poolid": "lab"}))
        .unwrap();
    let blind = Client::new(
        &sandbox,
        &sandbox.account_without("blind", &["Pool.Audit"]).token,
    );
    assert_eq!(blind.data("GET /pools"), json!([]));
    assert_eq!(
        blind.data("GET /pools?poolid=lab"),
        json!([{"poolid": "lab", "members": []}])
    );
    blind.refused("GET /pools/lab", 403, "(/pool/lab, Pool.Audit)");
}

#[test]
fn a_pool_update_is_all_or_nothing() {
    let sandbox = start();
    let client = Client::admin(&sandbox);
    for line in [
        "POST /pools poolid=one",
        "POST /pools poolid=two",
        "PUT /pools poolid=one&vms=100",
    ] {
        client.data(line);
    }
    client.refused(
        "PUT /pools poolid=one&vms=101,100",
        500,
        "update pools failed: VM 100 is already a pool member",
    );
    client.refused(
        "PUT /pools poolid=one&vms=101&delete=1",
        500,
        "VM 101 is not a pool member",
    );
    client.refused(
        "PUT /pools poolid=two&vms=100",
        500,
        "belongs already to pool 'one'",
    );
    client.data("PUT /pools poolid=two&vms=100&allow-move=1");
    client.refused(
        "PUT /pools poolid=one&vms=100&delete=1",
        500,
        "VM 100 is not a pool member",
    );
    client.data("POST /pools poolid=one/inner");
    client.refused("DELETE /pools?poolid=one", 500, "contains pool 'one/inner'");
    client.refused("GET /pools/one%2Finner", 501, "not implemented");
}

#[test]
fn deeper_entries_replace_inherited_ones_and_a_separated_token_gets_the_intersection() {
    let sandbox = start();
    let admin = Client::admin(&sandbox);
    let account = sandbox.account("alice", &["VM.Audit", "VM.Clone", "Sys.Audit"]);
    let held = |client: &Client, path: &str| {
        client.data(&format!("GET /access/permissions?path={path}"))[path].take()
    };
    let alice = Client::new(&sandbox, &account.token);
    admin.data("PUT /access/acl path=/vms&users=alice@pve&roles=PVETemplateUser&propagate=0");
    admin.data("PUT /access/acl path=/vms/101&users=alice@pve&roles=NoAccess,PVEAdmin");
    assert_eq!(held(&alice, "/vms"), json!({"VM.Audit": 0, "VM.Clone": 0}));
    assert_eq!(
        held(&alice, "/vms/100"),
        json!({"VM.Audit": 1, "VM.Clone": 1, "Sys.Audit": 1})
    );
    assert_eq!(held(&alice, "/vms/101"), json!({}));

    let created = admin.data("POST /access/users/alice@pve/token/narrow");
    let narrow = Client::new(
        &sandbox,
        &format!("alice@pve!narrow={}", created["value"].as_str().unwrap()),
    );
    assert_eq!(held(&narrow, "/"), json!({}));
    admin.data("PUT /access/acl path=/&tokens=alice@pve!narrow&roles=PVEAuditor");
    assert_eq!(held(&narrow, "/"), json!({"VM.Audit": 1, "Sys.Audit": 1}));

    admin.refused(
        "POST /access/users/alice@pve/token/narrow",
        400,
        "Token already exists.",
    );
    admin.refused(
        "PUT /access/password userid=alice@pve&password=long-enough",
        403,
        "API token",
    );
    admin.data("DELETE /access/users/alice@pve");
    admin.refused(
        "GET /access/users/alice@pve",
        500,
        "no such user ('alice@pve')",
    );
    narrow.refused("GET /version", 401, "Authentication failed!");
    assert_eq!(
        admin.column("GET /access/acl", "ugid"),
        json!(["terraform@pve"])
    );
}
