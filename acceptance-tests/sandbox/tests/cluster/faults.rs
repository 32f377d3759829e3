use crate::{client::Client, start};
use pve_sandbox::{Fault, When};
use serde_json::json;
use std::time::Duration;

#[test]
fn each_fault_says_whether_the_request_took_effect() {
    let sandbox = start();
    let client = Client::admin(&sandbox);
    let cases = [
        (Fault::ServerError, Some(500), false),
        (Fault::Unreachable, Some(595), false),
        (Fault::ProxyTimeout, Some(596), true),
        (Fault::ResetBefore, None, false),
        (Fault::ResetAfter, None, true),
        (Fault::HeldLock, Some(500), false),
        (Fault::LostQuorum, Some(500), false),
        (Fault::ExpiredTicket, Some(200), true),
    ];
    for (fault, status, took_effect) in cases {
        sandbox.clear_requests();
        sandbox.inject(When::nth(1), fault.clone());
        client.data("GET /version");
        let reply = client.send(client.request("POST /pools poolid=lab"));
        assert_eq!(reply.ok().map(|reply| reply.status), status, "{fault:?}");
        assert_eq!(
            sandbox.api("DELETE", "/pools/lab", json!({})).is_ok(),
            took_effect,
            "{fault:?}"
        );
        let seen: Vec<_> = sandbox
            .requests()
            .into_iter()
            .map(|request| (request.status, request.fault))
            .collect();
        assert_eq!(seen, [(Some(200), None), (status, Some(fault))]);
    }
}

#[test]
fn clearing_the_faults_resumes_a_pause_and_resets_a_hang() {
    let sandbox = start();
    let client = Client::admin(&sandbox);
    for (fault, goes_on) in [(Fault::Hang, false), (Fault::Pause, true)] {
        sandbox.inject(When::request("POST", "/pool*"), fault);
        std::thread::scope(|scope| {
            let waiting = scope.spawn(|| client.send(client.request("POST /pools poolid=lab")));
            assert!(sandbox.wait_for_fault(Duration::from_secs(30)));
            assert_eq!(client.data("GET /pools"), json!([]));
            sandbox.clear_faults();
            assert_eq!(waiting.join().unwrap().is_ok(), goes_on);
        });
    }
    assert_eq!(client.column("GET /pools", "poolid"), json!(["lab"]));
}

#[test]
fn a_task_that_fails_or_is_stopped_changes_nothing() {
    const DELETE: &str = "DELETE /nodes/pve1/storage/local/content/snippets/a.yaml";
    let sandbox = start();
    let client = Client::admin(&sandbox);
    let file = sandbox.storage_path("local").join("snippets/a.yaml");
    std::fs::write(&file, "a").unwrap();

    sandbox.inject(When::nth(0), Fault::FailedTask);
    assert!(
        client
            .exit_status(&client.data(DELETE))
            .contains("Input/output error")
    );

    sandbox.set_task_duration_of("imgdel", Duration::from_secs(600));
    sandbox.inject(When::nth(0), Fault::UnknownTask { polls: 1 });
    let upid = client.data(DELETE);
    let task = |node| format!("/nodes/{node}/tasks/{}", upid.as_str().unwrap());
    client.refused(&format!("GET {}/status", task("pve1")), 400, "no such task");
    assert_eq!(
        client.data(&format!("GET {}/status", task("pve1")))["status"],
        "running"
    );
    client.refused(&format!("GET {}/status", task("pve2")), 400, "no such task");
    client.data(&format!("DELETE {}", task("pve1")));
    assert_eq!(
        client.column(&format!("GET {}/log", task("pve1")), "t"),
        json!(["TASK ERROR: received interrupt"])
    );
    assert!(file.exists());

    sandbox
        .api(
            "DELETE",
            "/nodes/pve1/storage/local/content/local:snippets/a.yaml",
            json!({}),
        )
        .unwrap();
    assert!(!file.exists());
}

#[test]
fn an_offline_node_refuses_connections_and_comes_back_on_its_port() {
    let sandbox = start();
    let (first, mut second) = (Client::admin(&sandbox), Client::admin(&sandbox));
    second.endpoint = sandbox.endpoint_of("pve2");
    second.data("GET /version");
    sandbox.set_online("pve2", false);
    assert!(second.send(second.request("GET /version")).is_err());
    assert_eq!(
        first.column("GET /nodes", "status"),
        json!(["online", "offline", "online"])
    );
    sandbox.set_online("pve2", true);
    second.data("GET /nodes/pve2/status");

    sandbox.set_quorum(false);
    assert_eq!(first.data("GET /cluster/status")[0]["quorate"], 0);
    first.refused("POST /pools poolid=lab", 500, "no quorum");
}

#[test]
fn a_create_whose_worker_does_not_start_leaves_a_lock_that_only_root_can_pass() {
    let sandbox = start();
    let client = Client::admin(&sandbox);
    sandbox.inject(When::nth(0), Fault::NoWorker);
    let create = "POST /nodes/pve1/qemu vmid=100&scsi0=local-lvm:1";
    client.refused(create, 500, "got no worker upid - start worker failed");
    assert_eq!(
        sandbox.guest_config(100),
        [("lock".to_owned(), "create".to_owned())].into()
    );
    assert!(sandbox.volumes().is_empty());
    client.refused(create, 500, "VM 100 already exists");
    let destroy = client.data("DELETE /nodes/pve1/qemu/100");
    assert!(client.exit_status(&destroy).contains("is locked (create)"));
    sandbox
        .api("DELETE", "/nodes/pve1/qemu/100", json!({"skiplock": 1}))
        .unwrap();
    assert!(sandbox.vmids().is_empty());
}
