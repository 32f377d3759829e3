//! `discover`

use acceptance_tests::{Action, Scenario};
use serde_json::json;

use crate::{add_vm, with_guests, writes};

/// Each block as `address=id`.
fn found(tf: &Scenario, filters: &[&str]) -> Vec<String> {
    let hcl = tf
        .tool(&[&["discover"], filters].concat())
        .succeeds()
        .stdout;
    let values = |name| hcl.lines().filter_map(move |line| line.strip_prefix(name));
    let blocks = values("  to = proxmox_virtual_environment_").zip(values("  id = "));
    blocks
        .map(|(address, id)| format!("{address}={}", id.trim_matches('"')))
        .collect()
}

#[test]
fn pools_and_guests_get_distinct_names_and_can_be_filtered() {
    let pve = with_guests();
    for pool in ["prod", "prod/web", "empty"] {
        pve.api("POST", "/pools", json!({"poolid": pool})).unwrap();
    }
    add_vm(
        &pve,
        "pve2",
        json!({"vmid": 122, "name": "Web", "pool": "prod/web", "tags": "a"}),
    );
    add_vm(
        &pve,
        "pve3",
        json!({"vmid": 123, "name": "1st.example.com", "pool": "prod"}),
    );
    let tf = Scenario::new().with_sandbox(&pve);
    assert_eq!(
        found(&tf, &[]),
        [
            "pool.empty=empty",
            "pool.prod=prod",
            "pool.prod_web=prod/web",
            "vm.web_121=pve1/121",
            "vm.web_122=pve2/122",
            "vm.vm_1st_example_com=pve3/123",
            "container.dns=pve2/200",
        ]
    );
    assert_eq!(
        found(&tf, &["--pool", "prod"]),
        ["pool.prod=prod", "vm.vm_1st_example_com=pve3/123"]
    );
    assert_eq!(
        found(&tf, &["--node", "pve2"]),
        [
            "pool.prod_web=prod/web",
            "vm.web=pve2/122",
            "container.dns=pve2/200"
        ]
    );
    assert_eq!(
        found(&tf, &["--tag", "A", "--tag", "b"]),
        ["vm.web=pve1/121"]
    );
    assert!(
        tf.tool(&["discover", "--node", "pve9"])
            .fails()
            .stderr
            .contains("pve3")
    );
    tf.config(
        tf.tool(&["discover", "--node", "pve1", "--node", "pve3"])
            .succeeds()
            .stdout,
    );
    tf.generate_config().0.does(&[
        ("proxmox_virtual_environment_pool.prod", Action::Import),
        ("proxmox_virtual_environment_vm.web", Action::Import),
        (
            "proxmox_virtual_environment_vm.vm_1st_example_com",
            Action::Import,
        ),
    ]);
    assert_eq!(writes(&pve), [""; 0]);

    let blind = pve.account_without("blind", &["Pool.Audit", "VM.Audit"]);
    let run = tf
        .tool(&["discover", "--api-token", &blind.token])
        .succeeds();
    assert!(
        run.stdout.is_empty() && run.stderr.contains("without VM.Audit"),
        "{run}"
    );
    let run = tf
        .tool(&["discover", "--api-token", &blind.token, "--pool", "prod"])
        .fails();
    assert!(run.stderr.contains("lacks Pool.Audit"), "{run}");
}
