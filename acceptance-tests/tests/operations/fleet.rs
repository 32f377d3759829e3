//! `examples/fleet`: placement, and `max_disrupted_guests`.

use std::collections::BTreeSet;
use std::time::Duration;

use acceptance_tests::{KeyPair, on_both_clis};
use pve_sandbox::Agent;

use crate::*;

fn fleet(tf: Scenario, pve: &Sandbox) -> Scenario {
    let template = json!({"vmid": 9000, "scsi0": "shared:2", "ide2": "shared:cloudinit", "net0": "virtio,bridge=vmbr0"});
    by_hand(pve, "POST", "qemu", template);
    by_hand(pve, "POST", "qemu/9000/template", Value::Null);
    let tf = tf.with_sandbox(pve);
    tf.config(example("fleet/main.tf"))
        .var("ssh_key", KeyPair::ed25519().public());
    tf
}

fn members(pve: &Sandbox) -> Vec<u32> {
    pve.vmids().into_iter().filter(|it| *it != 9000).collect()
}

/// The most guests that were at once between their shutdown and an answer of their agent.
fn most_down(pve: &Sandbox) -> usize {
    let (mut down, mut most) = (BTreeSet::new(), 0);
    for request in pve.requests() {
        let vmid = request
            .path
            .split('/')
            .nth(4)
            .unwrap_or_default()
            .to_owned();
        if request.is("POST", "*/status/shutdown") {
            down.insert(vmid);
        } else if request.is("GET", "*/agent/*") && request.status == Some(200) {
            down.remove(&vmid);
        }
        most = most.max(down.len());
    }
    most
}

#[test]
fn six_vms_are_spread_and_get_a_new_key_one_at_a_time() {
    on_both_clis(|tf| {
        let pve = cluster();
        let tf = fleet(tf, &pve);
        tf.apply();
        let placed = members(&pve);
        let before = Vec::from_iter(placed.iter().map(|it| pve.node_of(*it)));
        assert!(
            pve.nodes()
                .iter()
                .all(|node| before.iter().filter(|it| *it == node).count() == 2),
            "{before:?}"
        );
        assert!(tf.output("addresses")["web5"].is_string());

        pve.clear_requests();
        tf.var("ssh_key", KeyPair::ed25519().public()).apply();
        assert!(members(&pve).iter().all(|it| pve.boots(*it) == 2));
        assert_eq!(most_down(&pve), 1);

        tf.var("size", "7").apply().does(&[
            ("proxmox_placement.web", Action::Update),
            (
                "proxmox_virtual_environment_vm.web[\"web6\"]",
                Action::Create,
            ),
        ]);
        assert_eq!(
            Vec::from_iter(placed.iter().map(|it| pve.node_of(*it))),
            before
        );
    });
}

#[test]
fn after_a_guest_that_does_not_come_back_no_other_is_taken_down() {
    let pve = cluster();
    let tf = fleet(Scenario::new(), &pve);
    tf.var("size", "3")
        .edit("enabled = true", "enabled = true\ntimeout = \"1s\"")
        .apply_only();
    members(&pve)
        .into_iter()
        .for_each(|it| pve.set_agent(it, Agent::Late(Duration::from_secs(600))));
    let errors = tf.var("ssh_key", KeyPair::ed25519().public()).apply_fails();
    errors.saying("did not answer within 1s");
    assert_eq!(
        errors
            .iter()
            .filter(|it| it.summary.contains("was left as it is"))
            .count(),
        2
    );
    assert_eq!(
        members(&pve).iter().map(|it| pve.boots(*it)).sum::<u32>(),
        4
    );
}

#[test]
fn waiting_for_a_turn_takes_nothing_from_a_timeout() {
    let pve = cluster();
    let tf = fleet(Scenario::new(), &pve);
    let limits = "migrate   = true\ntimeout_reboot = 2\ntimeout_start_vm = 2";
    tf.var("size", "4")
        .edit("migrate   = true", limits)
        .apply_only();
    pve.set_task_duration_of("qmshutdown", Duration::from_millis(800));
    tf.var("ssh_key", KeyPair::ed25519().public()).apply_only();
    assert!(members(&pve).iter().all(|it| pve.boots(*it) == 2));
}

#[test]
fn a_group_that_does_not_fit_is_refused_with_a_cause_for_each_node() {
    let (pve, tf) = start();
    pve.set_node_memory("pve2", 4 << 30);
    pve.set_online("pve3", false);
    by_hand(&pve, "POST", "qemu", json!({"vmid": 500, "memory": 1024}));
    tf.config(example("resources/proxmox_placement/resource.tf").replace("1024", "8192"));
    let errors = tf.plan_fails();
    for cause in [
        "room for ns2",
        "pve1: it has ns1",
        "pve2: 4096 MiB",
        "pve3: it is offline",
    ] {
        errors.only().says(cause);
    }
    tf.edit("\"required\"", "\"required\"\novercommit = 2")
        .apply();
    pve.set_online("pve3", true);
    let plan = tf
        .edit("overcommit = 2", "nodes = [\"pve1\", \"pve3\"]")
        .apply();
    plan.warnings.saying("another node").says("ns2, from pve2");
    assert_eq!(
        tf.resource("proxmox_placement.dns")["node_names"],
        json!({"ns1": "pve1", "ns2": "pve3"})
    );
}
