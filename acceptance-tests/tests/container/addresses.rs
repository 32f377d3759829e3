//! A gateway goes with its address.

use crate::*;

#[test]
fn a_clone_with_a_new_address_leaves_the_templates_gateway_behind() {
    let pve = cluster();
    plant(
        &pve,
        9000,
        json!({"net0": "name=eth0,bridge=vmbr0,ip=10.0.0.9/24,gw=10.0.0.1"}),
    );
    let copy = |vmid, address| {
        let address = format!("ip_config {{\nipv4 {{ address = \"{address}\" }}\n}}");
        bare(
            vmid,
            &format!("{}initialization {{\n{address}\n}}", clone_of(9000, "")),
        )
    };
    as_root(&pve)
        .config(copy(201, "10.0.5.2/24") + &copy(202, "10.0.0.9/24"))
        .apply();
    holds(&pve, 201, &["net0 ip=10.0.5.2/24"]);
    assert!(!option(&pve, 201, "net0").contains("gw="));
    holds(&pve, 202, &["net0 ip=10.0.0.9/24 gw=10.0.0.1"]);
}
