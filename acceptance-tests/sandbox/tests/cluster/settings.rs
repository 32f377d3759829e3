use crate::{client::Client, start};
use pve_sandbox::{Options, Sandbox, Version};
use serde_json::json;

#[test]
fn network_changes_are_staged_until_a_reload() {
    const LIST: &str = "GET /nodes/pve1/network?type=any_bridge";
    let sandbox = start();
    let client = Client::admin(&sandbox);
    client.refused(
        "POST /nodes/pve1/network iface=vmbr1&type=bridge&bridge_ports=eno1",
        400,
        "already used on interface 'vmbr0'",
    );
    client.refused(
        "POST /nodes/pve1/network iface=eno9.5&type=vlan",
        500,
        "unable to find parent 'eno9'",
    );
    client.data("POST /nodes/pve1/network iface=vmbr1&type=bridge&cidr=127.1.0.1/24&comments=lab");
    assert!(
        client.call(LIST).body["changes"]
            .as_str()
            .unwrap()
            .contains("+iface vmbr1 inet static")
    );
    assert_eq!(
        client.exit_status(&client.data("PUT /nodes/pve1/network")),
        "OK"
    );
    assert_eq!(client.call(LIST).body["changes"], json!(null));

    client.data("PUT /nodes/pve1/network/vmbr1 type=bridge&mtu=1400");
    let bridge = client.data("GET /nodes/pve1/network/vmbr1");
    assert_eq!(
        [&bridge["method"], &bridge["mtu"], &bridge["comments"]],
        ["manual", "1400", "lab\n"]
    );
    client.data("DELETE /nodes/pve1/network");
    assert_eq!(client.column(LIST, "method"), json!(["static", "static"]));
    client.refused(
        "GET /nodes/pve2/network/vmbr1",
        400,
        "interface does not exist",
    );
}

#[test]
fn a_new_rule_goes_first_and_disabled_and_moveto_counts_the_old_positions() {
    const RULES: &str = "/cluster/firewall/rules";
    let sandbox = start();
    let client = Client::admin(&sandbox);
    let column = |key| client.column(&format!("GET {RULES}"), key);
    for name in ["c", "b", "a"] {
        client.data(&format!(
            "POST {RULES} type=in&action=ACCEPT&pos=9&comment={name}"
        ));
    }
    assert_eq!(column("enable"), json!([0, 0, 0]));
    let stale = column("digest")[0].as_str().unwrap().to_owned();
    client.data(&format!("PUT {RULES}/0 moveto=2&comment=ignored"));
    assert_eq!(column("comment"), json!(["b", "a", "c"]));
    client.refused(
        &format!("DELETE {RULES}/0?digest={stale}"),
        500,
        "detected modified configuration",
    );
    client.refused(&format!("GET {RULES}/3"), 500, "no rule at position 3");
    client.refused(
        &format!("PUT {RULES}/0 dport=22"),
        400,
        "'dport' requires this property",
    );
    client.refused(
        &format!("PUT {RULES}/0 source=office"),
        400,
        "no such alias 'office'",
    );
}

#[test]
fn ip_sets_normalise_their_names_and_entries() {
    const SETS: &str = "/nodes/pve1/qemu/100/firewall/ipset";
    let sandbox = start();
    let client = Client::admin(&sandbox);
    client.data(&format!("POST {SETS} name=Office"));
    client.refused(&format!("GET {SETS}/Office"), 500, "no such IPSet 'Office'");
    for cidr in ["127.2.0.9/24", "127.1.0.1/32"] {
        client.data(&format!("POST {SETS}/office cidr={cidr}"));
    }
    assert_eq!(
        client.column(&format!("GET {SETS}/office"), "cidr"),
        json!(["127.1.0.1", "127.2.0.0/24"])
    );
    client.data(&format!("GET {SETS}/office/127.2.0.0%2F24"));
    client.refused(&format!("DELETE {SETS}/office"), 500, "is not empty");
    client.data(&format!("DELETE {SETS}/office?force=1"));
}

#[test]
fn ha_groups_belong_to_proxmox_8_and_rules_to_9() {
    const GROUP: &str = "POST /cluster/ha/groups group=edge&nodes=pve2:1,pve1";
    const RULE: &str =
        "POST /cluster/ha/rules rule=edge&type=node-affinity&nodes=pve1&resources=vm:100";
    let old = Sandbox::start(Options {
        version: Version::Pve8,
        ..Options::default()
    })
    .unwrap();
    let client = Client::admin(&old);
    client.data(GROUP);
    assert_eq!(
        client.data("GET /cluster/ha/groups/edge")["nodes"],
        "pve1,pve2:1"
    );
    client.refused(RULE, 501, "not implemented");
    let new = start();
    let client = Client::admin(&new);
    client.refused(GROUP, 500, "migrated to rules");
    client.refused(RULE, 500, "cannot use unmanaged resource(s) vm:100.");
}

#[test]
fn cluster_options_read_back_parsed_and_bound_the_next_id() {
    let sandbox = start();
    let client = Client::admin(&sandbox);
    client.data("PUT /cluster/options next-id=lower%3D500&migration=insecure");
    let options = client.data("GET /cluster/options");
    assert_eq!(
        [&options["next-id"], &options["migration"]],
        [&json!({"lower": "500"}), &json!({"type": "insecure"})]
    );
    assert_eq!(client.data("GET /cluster/nextid"), "500");
}

#[test]
fn the_resources_give_the_capacity_of_nodes_guests_and_storages() {
    let sandbox = crate::start();
    sandbox.set_node_memory("pve2", 8 << 30);
    let vm = json!({"vmid": 100, "memory": 2048, "scsi0": "shared:1"});
    sandbox.api("POST", "/nodes/pve1/qemu", vm).unwrap();
    sandbox.sample_status();
    let all = sandbox.api("GET", "/cluster/resources", json!({})).unwrap();
    for (id, key, expected) in [
        ("node/pve1", "maxmem", 256_u64 << 30),
        ("node/pve2", "maxmem", 8 << 30),
        ("qemu/100", "maxmem", 2 << 30),
        ("storage/pve2/shared", "disk", 1 << 30),
        ("storage/pve2/shared", "maxdisk", 64 << 40),
        ("storage/pve2/shared", "shared", 1),
        ("storage/pve2/local", "shared", 0),
    ] {
        let entry = all.as_array().unwrap().iter().find(|it| it["id"] == id);
        assert_eq!(entry.unwrap()[key], expected, "{id} {key}");
    }
}
