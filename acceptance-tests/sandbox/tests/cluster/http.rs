use crate::{client::Client, start};
use pve_sandbox::{Options, Sandbox, Version};
use serde_json::json;
use std::time::{Duration, Instant};

#[test]
fn refusals_come_in_the_order_of_the_real_stages() {
    let sandbox = start();
    sandbox.set_online("pve2", false);
    Client::new(&sandbox, "terraform@pve!token=wrong").refused(
        "GET /nowhere",
        401,
        "Authentication failed!",
    );
    let nobody = Client::new(&sandbox, &sandbox.account("nobody", &[]).token);
    nobody.refused("GET /nowhere", 501, "Method 'GET /nowhere' not implemented");
    nobody.refused(
        "GET /nodes/pve2/status",
        403,
        "Permission check failed (/nodes/pve2, Sys.Audit)",
    );
    let admin = Client::admin(&sandbox);
    admin.refused("GET /nodes/pve2/status?bogus=1", 595, "No route to host");
    admin.refused("GET /pools/lab", 500, "pool 'lab' does not exist");
    admin.refused("DELETE /pools poolid=lab", 501, "Unexpected content");
}

#[test]
fn a_ticket_needs_its_csrf_token_to_write_and_can_expire() {
    let sandbox = start();
    let mut client = Client::admin(&sandbox);
    client.refused(
        "POST /access/ticket username=root@pam&password=wrong",
        401,
        "authentication failure",
    );
    let login = client.data(&format!(
        "POST /access/ticket username=root@pam&password={}",
        sandbox.root_password()
    ));
    let text = |key: &str| login[key].as_str().unwrap();
    client.headers.insert(
        "cookie",
        format!("PVEAuthCookie={}", text("ticket")).parse().unwrap(),
    );
    client.refused("POST /pools poolid=lab", 401, "invalid csrf token");
    client.headers.insert(
        "csrfpreventiontoken",
        text("CSRFPreventionToken").parse().unwrap(),
    );
    client.data("POST /pools poolid=lab");
    sandbox.expire_tickets();
    client.refused("GET /version", 401, "Authentication failed!");
}

#[test]
fn proxmox_8_puts_the_error_only_in_the_status_line() {
    let sandbox = Sandbox::start(Options {
        version: Version::Pve8,
        ..Options::default()
    })
    .unwrap();
    let client = Client::admin(&sandbox);
    let reply = client.call("GET /pools/lab");
    assert_eq!(
        (reply.reason.as_str(), reply.body),
        ("pool 'lab' does not exist", json!({"data": null}))
    );
    client.refused(
        &format!("POST /pools poolid=lab&comment={}", "x".repeat(70_000)),
        501,
        "too large",
    );
    client.data("POST /access/roles roleid=Old&privs=VM.Monitor");
    client.refused(
        "POST /access/roles roleid=New&privs=VM.GuestAgent.Audit",
        400,
        "invalid privilege",
    );
}

#[test]
fn a_schema_refuses_what_it_does_not_describe() {
    let schema = json!({"paths": {"/cluster/options": {"PUT": {"parameters": {"properties": {
        "keyboard": {"type": "string", "enum": ["de", "fr"]},
        "on": {"type": "boolean", "optional": 1},
        "count": {"type": "integer", "minimum": 1, "optional": 1},
        "word": {"type": "string", "pattern": "(?^i:[a-z]{,3})", "optional": 1},
        "hosts": {"type": "string", "format": "ip-list", "optional": 1},
        "ide[n]": {"type": "string", "optional": 1, "format": {
            "file": {"type": "string", "default_key": 1},
            "volume": {"alias": "file"},
            "ssd": {"type": "boolean", "optional": 1},
        }},
    }}}}}});
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, schema.to_string()).unwrap();
    let sandbox = Sandbox::start(Options {
        schema: Some(file.path().to_owned()),
        ..Options::default()
    })
    .unwrap();
    let client = Client::admin(&sandbox);
    client.data("PUT /cluster/options keyboard=de&on=1&count=1&word=Abc&hosts=::1,127.0.0.1&ide3=volume%3Dx,ssd%3Don");
    client.refused("PUT /cluster/options", 400, "property is missing");
    client.refused(
        "PUT /cluster/options keyboard=xx",
        400,
        "enumeration 'de, fr'",
    );
    for (form, problem) in [
        ("other=1", "not defined in schema"),
        ("ide4=x", "not defined in schema"),
        ("on=true", "type check ('boolean') failed"),
        ("count=0", "minimum value of 1"),
        ("word=long", "regex pattern"),
        ("hosts=::1,nope", "valid IP address"),
        ("ide0=ssd%3D1", "ide0.file: property is missing"),
        ("ide0=x,fast%3D1", "ide0.fast: property is not defined"),
    ] {
        client.refused(
            &format!("PUT /cluster/options keyboard=de&{form}"),
            400,
            problem,
        );
    }
}

#[test]
fn a_node_serves_only_as_many_requests_as_it_has_workers() {
    let latency = Duration::from_millis(50);
    let sandbox = Sandbox::start(Options {
        workers: Some(1),
        latency,
        ..Options::default()
    })
    .unwrap();
    let client = Client::admin(&sandbox);
    let began = Instant::now();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| client.data("GET /version"));
        }
    });
    assert!(began.elapsed() >= latency * 4);
    assert_eq!(
        sandbox
            .requests()
            .iter()
            .filter(|request| request.status == Some(200))
            .count(),
        4
    );
}
