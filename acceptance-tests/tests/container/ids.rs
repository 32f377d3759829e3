//! Choosing ids, which containers and VMs draw from one range.

use super::*;

#[test]
fn random_ids_fill_their_range_around_a_taken_one_and_never_leave_it() {
    let pve = cluster();
    plant(&pve, 5001, json!({}));
    let tf = Scenario::new().with_sandbox(&pve);
    let provider = "provider \"proxmox\" {\nrandom_vm_ids = true\nrandom_vm_id_start = 5000\nrandom_vm_id_end = 5004\n}\n";
    let containers = container(0, "started = false").replace("vm_id = 0", "count = 2");
    let vms = "resource \"proxmox_virtual_environment_vm\" \"any\" {\nnode_name = \"pve1\"\nstarted = false\ncount = 3\n}";
    let errors = tf
        .config([provider, &containers, vms].concat())
        .apply_fails();
    errors.only().says("no free id between 5000 and 5004");
    assert_eq!(pve.vmids(), [5000, 5001, 5002, 5003, 5004]);
    assert_eq!(tf.addresses().len(), 4);
}
