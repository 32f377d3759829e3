//! The guest agent.

use super::Cluster;
use pve_sandbox::Agent;
use serde_json::json;
use std::time::{Duration, Instant};

#[test]
fn the_agent_lists_loopback_first_and_creates_files_open_to_all() {
    let cluster =
        Cluster::with_vm(json!({ "agent": "1", "net0": "virtio,bridge=vmbr0", "start": 1 }));
    let interfaces = cluster.get("vm/agent/network-get-interfaces")["result"].take();
    assert_eq!(
        (
            &interfaces[0]["name"],
            &interfaces[1]["ip-addresses"][0]["ip-address"]
        ),
        (&json!("lo"), &json!("192.0.2.102"))
    );

    let write = |file: &str, content: &str| json!({ "file": file, "content": content });
    cluster.refused(
        "POST",
        "vm/agent/file-write",
        write("/etc/app/key", "x"),
        "No such file or directory",
    );
    cluster.refused(
        "POST",
        "vm/agent/file-write",
        write("/etc/key", "€"),
        "Wide character",
    );
    cluster.ok("POST", "vm/agent/file-write", write("/etc/open", "x"));
    assert_eq!(
        cluster.run(&[
            "install",
            "-Dm",
            "0640",
            "--owner=nobody",
            "--",
            "/dev/null",
            "/etc/app/new"
        ])["exitcode"],
        0
    );
    cluster.ok(
        "POST",
        "vm/agent/file-write",
        write("/etc/app/new", "secret"),
    );
    assert_eq!(
        cluster.run(&["mv", "-fT", "/etc/app/new", "/etc/app/key"])["exitcode"],
        0
    );
    let listing = cluster.run(&["stat", "-c", "%a %U:%G %s", "/etc/open", "/etc/app/key"]);
    assert_eq!(listing["out-data"], "666 root:root 1\n640 nobody:root 6\n");
    assert_eq!(cluster.run(&["test", "-e", "/etc/app/new"])["exitcode"], 1);
    assert_eq!(
        cluster.run(&["chown", "stranger", "/etc/open"])["err-data"],
        "chown: invalid user: 'stranger'\n"
    );

    cluster.0.set_agent(100, Agent::Silent);
    let began = Instant::now();
    let reply = cluster.as_token(cluster.0.token(), "POST", "vm/agent/ping", json!({}));
    assert!(
        reply
            .to_string()
            .contains("QEMU guest agent is not running")
            && began.elapsed() >= Duration::from_secs(3)
    );
}
