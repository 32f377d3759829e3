//! What every write of a plain object has in common: a lock, and a digest or the refusal of one.

use crate::client::Client;
use pve_sandbox::{Fault, Options, Sandbox, When};
use serde_json::{Value, json};
use std::io::Write;

/// In an order in which all succeed: the call, what Proxmox puts in front of its errors, and its lock.
const WRITES: &str = "\
POST /access/users userid=u@pve | create user failed | file-user_cfg
PUT /access/users/u@pve comment=x | update user failed | file-user_cfg
POST /access/users/u@pve/token/t1 comment=x | generating token failed | file-user_cfg
PUT /access/users/u@pve/token/t1 comment=y | updating token info failed | file-user_cfg
DELETE /access/users/u@pve/token/t1 | deleting token failed | file-user_cfg
DELETE /access/users/u@pve | delete user failed | file-user_cfg
POST /access/groups groupid=g | create group failed | file-user_cfg
PUT /access/groups/g comment=x | update group failed | file-user_cfg
DELETE /access/groups/g | delete group failed | file-user_cfg
POST /access/roles roleid=r | create role failed | file-user_cfg
PUT /access/roles/r privs=VM.Audit | update role failed | file-user_cfg
DELETE /access/roles/r | delete role failed | file-user_cfg
POST /pools poolid=p | create pool failed | file-user_cfg
PUT /pools poolid=p&comment=x | update pools failed | file-user_cfg
DELETE /pools?poolid=p | delete pool failed | file-user_cfg
PUT /cluster/options keyboard=de | | file-datacenter_cfg
PUT /cluster/firewall/options enable=1 | | firewall-cluster
PUT /nodes/pve1/firewall/options enable=1 | | firewall-host-pve1
PUT /nodes/pve1/qemu/100/firewall/options enable=1 | | firewall-vm-100
POST /storage storage=nas&type=nfs&server=127.0.0.1&export=/e | create storage failed | file-storage_cfg
PUT /storage/nas content=iso | update storage failed | file-storage_cfg
DELETE /storage/nas | delete storage failed | file-storage_cfg
POST /cluster/mapping/pci id=m1&map=node%3Dpve1,id%3D8086:5916 | create hardware mapping failed | file-mapping_pci_cfg
PUT /cluster/mapping/pci/m1 map=node%3Dpve2,id%3D8086:5916 | update hardware mapping failed | file-mapping_pci_cfg
DELETE /cluster/mapping/pci/m1 | delete pci mapping failed | file-mapping_pci_cfg
DELETE /cluster/mapping/usb/m1 | delete usb mapping failed | file-mapping_usb_cfg
DELETE /cluster/mapping/dir/m1 | delete dir mapping failed | file-mapping_directory_cfg
POST /cluster/ha/resources sid=vm:100 | create resource failed | domain-ha
PUT /cluster/ha/resources/vm:100 comment=x | update resources config failed | domain-ha
POST /cluster/ha/rules rule=r1&type=node-affinity&nodes=pve1&resources=vm:100 | create ha rule failed | domain-ha
PUT /cluster/ha/rules/r1 type=node-affinity&strict=1 | update HA rules failed | domain-ha
DELETE /cluster/ha/rules/r1 | delete ha rule failed | domain-ha
DELETE /cluster/ha/resources/vm:100 | delete resource failed | domain-ha
POST /cluster/sdn/zones zone=z1&type=simple | create sdn zone object failed | domain-sdn
PUT /cluster/sdn/zones/z1 mtu=1400 | update sdn zone object failed | domain-sdn
POST /cluster/sdn/vnets vnet=v1&zone=z1 | create sdn vnet object failed | domain-sdn
PUT /cluster/sdn/vnets/v1 alias=x | update sdn vnet object failed | domain-sdn
DELETE /cluster/sdn/vnets/v1 | delete sdn vnet object failed | domain-sdn
DELETE /cluster/sdn/zones/z1 | delete sdn zone object failed | domain-sdn
PUT /cluster/sdn | could not commit SDN config | domain-sdn";

/// The sandbox's own checks, which a schema would otherwise forestall.
fn start_without_schema() -> Sandbox {
    Sandbox::start(Options {
        schema: None,
        ..Options::default()
    })
    .unwrap()
}

#[test]
fn a_held_lock_or_a_stale_digest_refuses_a_write_in_proxmoxs_words() {
    let sandbox = start_without_schema();
    let client = Client::admin(&sandbox);
    sandbox
        .api("POST", "/nodes/pve1/qemu", json!({"vmid": 100}))
        .unwrap();
    let held = |line: &str| {
        sandbox.inject(When::nth(0), Fault::HeldLock);
        client.call(line)
    };
    for row in WRITES.lines() {
        let [line, failure, lock] = Vec::from_iter(row.split('|').map(str::trim))[..] else {
            panic!("{row}");
        };
        let timeout = format!("{failure}: cfs-lock '{lock}' error: got lock request timeout");
        assert_eq!(
            held(line).reason,
            timeout.trim_start_matches(": "),
            "{line}"
        );
        if line.starts_with("PUT") && line.contains('=') {
            let stale = format!("{line}&digest=0123");
            match lock {
                "file-user_cfg" | "file-datacenter_cfg" => client.refused(&stale, 400, "digest"),
                _ => client.refused(&stale, 500, "detected modified configuration"),
            }
        }
        client.data(line);
    }
    assert_eq!(
        held("PUT /nodes/pve1/dns search=lab.test").reason,
        "can't lock file '/etc/resolv.conf.lock' - got timeout"
    );
    assert_eq!(held("PUT /nodes/pve1/time timezone=UTC").status, 200);
}

#[test]
fn exactly_the_writes_that_the_schema_gives_a_digest_take_one() {
    let Some(file) = Options::default().schema else {
        let notice = "NOT RUN in exactly_the_writes_that_the_schema_gives_a_digest_take_one: PVE_API_SCHEMA is not set";
        return writeln!(std::io::stderr(), "{notice}").unwrap();
    };
    let schema: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let sandbox = start_without_schema();
    let mut served = 0;
    for (template, methods) in schema["paths"].as_object().unwrap() {
        let path = template.replace("{node}", "pve1");
        for method in ["POST", "PUT", "DELETE"] {
            let Some(declared) = methods.get(method) else {
                continue;
            };
            let error = sandbox.api(method, &path, json!({"digest": "0123"})).err();
            if error.as_ref().is_none_or(|error| error.status != 501) {
                served += 1;
                let refused = error.is_some_and(|error| error.errors.contains_key("digest"));
                assert_eq!(
                    refused,
                    declared["parameters"]["properties"]["digest"].is_null(),
                    "{method} {template}"
                );
            }
        }
    }
    assert!(served > 100, "only {served} writes are served");
}
