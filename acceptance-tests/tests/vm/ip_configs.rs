//! Cloud-init's addresses follow their blocks and their devices.

use crate::*;

fn networked(devices: usize, addresses: &[&str]) -> String {
    let block = |address: &&str| match *address {
        "" => "ip_config {}\n".to_owned(),
        _ => format!("ip_config {{\nipv4 {{ address = \"{address}\" }}\n}}\n"),
    };
    let blocks: String = addresses.iter().map(block).collect();
    let devices = "network_device {}\n".repeat(devices);
    format!("started = false\n{devices}initialization {{\n{blocks}}}\n")
}

fn addresses(pve: &Sandbox, vmid: u32) -> [String; 3] {
    [0, 1, 2].map(|index| option(pve, vmid, &format!("ipconfig{index}")))
}

#[test]
fn addresses_go_with_their_block_or_device_and_a_gateway_with_its_address() {
    let (pve, tf) = start();
    for vmid in [9000, 159] {
        let options = json!({
            "vmid": vmid, "ide2": "local-lvm:cloudinit", "net0": "virtio,bridge=vmbr0", "net1": "virtio,bridge=vmbr0",
            "ipconfig0": "ip=10.0.0.9/24,gw=10.0.0.1", "ipconfig1": "ip=10.0.1.9/24,gw=10.0.1.1,ip6=fd00::9/64,gw6=fd00::1",
        });
        by_hand(&pve, "POST", "", options);
    }
    by_hand(&pve, "POST", "/9000/template", Value::Null);
    let apply = |new: String, copy: String, old: String| {
        tf.config(
            vm("new", &format!("vm_id = 145\n{new}"))
                + &vm(
                    "copy",
                    &format!("vm_id = 158\nclone {{ vm_id = 9000 }}\n{copy}"),
                )
                + &vm("old", &old)
                + &format!("import {{\nto = {}\nid = \"159\"\n}}\n", address("old")),
        );
        tf.apply();
    };
    let three = ["10.0.0.2/24", "10.0.1.2/24", "10.0.2.2/24"];
    apply(
        networked(3, &three),
        networked(1, &["10.0.0.3/24"]),
        networked(1, &["10.0.0.4/24"]),
    );
    assert_eq!(addresses(&pve, 158), ["ip=10.0.0.3/24", "", ""]);
    assert_has(
        &pve,
        159,
        &[
            ("ipconfig0", "ip=10.0.0.4/24,gw=10.0.0.1"),
            ("ipconfig1", ""),
        ],
    );

    let (copy, old) = (
        networked(2, &["10.0.0.3/24", "10.0.1.3/24"]),
        networked(1, &["10.9.0.4/24"]),
    );
    apply(networked(2, &three[..2]), copy.clone(), old.clone());
    assert_eq!(
        addresses(&pve, 145),
        ["ip=10.0.0.2/24", "ip=10.0.1.2/24", ""]
    );
    assert_eq!(
        addresses(&pve, 158),
        ["ip=10.0.0.3/24", "ip=10.0.1.3/24", ""]
    );
    assert_eq!(addresses(&pve, 159), ["ip=10.9.0.4/24", "", ""]);

    apply(networked(2, &["", three[1]]), copy, old);
    assert_eq!(addresses(&pve, 145), ["", "ip=10.0.1.2/24", ""]);
}
