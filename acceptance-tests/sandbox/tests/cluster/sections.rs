use crate::{client::Client, start};
use serde_json::json;

#[test]
fn an_nfs_storage_keeps_its_fixed_options_and_is_enabled_on_its_nodes() {
    const CREATE: &str = "POST /storage storage=nas&type=nfs&server=127.0.0.1&export=/e";
    let sandbox = start();
    let client = Client::admin(&sandbox);
    client.refused(
        &format!("{CREATE}&shared=1"),
        500,
        "unexpected property 'shared'",
    );
    client.refused(
        &format!("{CREATE}&create-base-path=0"),
        500,
        "directory '/mnt/pve/nas' does not exist",
    );
    client.data(&format!(
        "{CREATE}&nodes=pve2&snapshot-as-volume-chain=1&create-subdirs=0&content=iso,iso"
    ));
    assert_eq!(sandbox.storage_path("nas").read_dir().unwrap().count(), 0);
    assert_eq!(
        client.column("GET /storage?type=nfs", "storage"),
        json!(["nas", "shared"])
    );
    for (node, enabled) in [("pve1", 0), ("pve2", 1)] {
        let shown = &client.data(&format!("GET /nodes/{node}/storage?storage=nas"))[0];
        assert_eq!(
            json!([shown["enabled"], shown["shared"], shown["content"]]),
            json!([enabled, 1, "iso"])
        );
    }
    for (form, refusal) in [
        (
            "snapshot-as-volume-chain=1",
            "can't change value of fixed parameter",
        ),
        (
            "delete=snapshot-as-volume-chain",
            "unable to delete fixed option",
        ),
        ("delete=server", "unable to delete required option"),
        ("delete=shared", "no such option"),
    ] {
        client.refused(&format!("PUT /storage/nas {form}"), 500, refusal);
    }
    client.data("PUT /storage/nas delete=content,create-subdirs");
    assert_eq!(client.data("GET /storage/nas")["content"], "images");
    assert!(sandbox.storage_path("nas").join("snippets").is_dir());
}

#[test]
fn a_deleted_zone_runs_until_a_commit_which_also_reloads_the_nodes() {
    const PENDING: &str = "GET /cluster/sdn/zones?pending=1&type=vlan";
    let sandbox = start();
    let client = Client::admin(&sandbox);
    let commit = || assert_eq!(client.exit_status(&client.data("PUT /cluster/sdn")), "OK");
    client.data("POST /cluster/sdn/zones zone=lab&type=vlan&bridge=vmbr0");
    client.data("POST /cluster/sdn/zones zone=other&type=simple");
    commit();
    client.data("DELETE /cluster/sdn/zones/lab");
    client.refused(
        "GET /cluster/sdn/zones/lab",
        500,
        "sdn 'lab' does not exist",
    );
    assert_eq!(
        client.data(PENDING),
        json!([{"zone": "lab", "type": "vlan", "bridge": "vmbr0", "state": "deleted", "pending": {}, "digest": null}])
    );
    client.data("POST /nodes/pve2/network iface=vmbr1&type=bridge");
    commit();
    assert_eq!(client.data(PENDING), json!([]));
    assert_eq!(
        client.call("GET /nodes/pve2/network").body["changes"],
        json!(null)
    );
}

#[test]
fn the_node_that_a_mapping_is_checked_on_answers() {
    let sandbox = start();
    let client = Client::admin(&sandbox);
    let warning = json!([[{"severity": "warning", "message": "No mapping for node pve2."}]]);
    sandbox.set_online("pve3", false);
    for (kind, device, key) in [
        ("pci", "id%3D8086:5916,path%3D0000:00:02.0", "checks"),
        ("usb", "id%3D10c4:ea60", "errors"),
        ("dir", "path%3D/srv", "checks"),
    ] {
        client.data(&format!(
            "POST /cluster/mapping/{kind} id=one&map=node%3Dpve1,{device}"
        ));
        let check = |node| format!("GET /cluster/mapping/{kind}?check-node={node}");
        assert_eq!(client.column(&check("pve1"), key), json!([[]]));
        assert_eq!(client.column(&check("pve2"), key), warning);
        client.refused(&check("pve3"), 595, "No route to host");
    }
}

#[test]
fn ha_resources_are_listed_by_type() {
    let sandbox = start();
    let client = Client::admin(&sandbox);
    sandbox
        .api("POST", "/nodes/pve1/qemu", json!({"vmid": 100}))
        .unwrap();
    client.data("POST /cluster/ha/resources sid=100");
    assert_eq!(
        client.column("GET /cluster/ha/resources?type=vm", "sid"),
        json!(["vm:100"])
    );
    assert_eq!(client.data("GET /cluster/ha/resources?type=ct"), json!([]));
}
