//! What is refused before anything is written.

use acceptance_tests::{Scenario, sandbox};
use pve_sandbox::Version;

use crate::{PVE8, assert_no_write, cluster};

/// A type, its arguments separated by `; `, and words from the error.
type Case = (&'static str, &'static str, &'static str);

fn address(index: usize, kind: &str) -> String {
    format!("proxmox_virtual_environment_{kind}.case{index}")
}

fn config(cases: &[Case]) -> String {
    let blocks = cases.iter().enumerate().map(|(index, (kind, body, _))| {
        let body = body.replace("; ", "\n").replace('\'', "\"");
        format!("resource \"proxmox_virtual_environment_{kind}\" \"case{index}\" {{\n{body}\n}}\n")
    });
    blocks.collect()
}

fn assert_plan_refuses(tf: &Scenario, cases: &[Case]) {
    let errors = tf.config(config(cases)).plan_fails();
    for (index, (kind, _, words)) in cases.iter().enumerate() {
        errors.about(&address(index, kind)).says(words);
    }
}

#[test]
fn bad_values_are_refused_by_name() {
    let cases = [
        ("user", "user_id = 'norealm'", "such as `deploy@pve`"),
        (
            "user",
            "user_id = 'a@pve'; expiration_date = '2035-01-01'",
            "RFC 3339",
        ),
        (
            "user",
            "user_id = 'a@pve'; password = 'long-enough'; password_wo = 'long-enough'",
            "not both",
        ),
        ("group", "group_id = 'a'; comment = '0'", "takes for empty"),
        (
            "role",
            "role_id = 'a'; privileges = ['VM.Audit,Sys.Modify']",
            "one privilege in each item",
        ),
        ("acl", "path = '/'; role_id = 'a'", "exactly one of"),
        (
            "acl",
            "path = '/'; role_id = 'a'; token_id = 'a@pve!t1=hush'",
            "without its secret",
        ),
        (
            "harule",
            "rule = 'aa'; type = 'node-affinity'; resources = ['vm:100']",
            "needs `nodes`",
        ),
        (
            "hagroup",
            "group = 'aa'; nodes = { 'a,b' = 1 }",
            "node name",
        ),
        (
            "haresource",
            "resource_id = 'vm:100'; type = 'ct'",
            "not of type ct",
        ),
        (
            "hardware_mapping_usb",
            "name = 'aa'; map = []",
            "at least one entry",
        ),
        (
            "hardware_mapping_dir",
            "name = 'aa'; map = [{ node = 'a', path = '/a,node=b' }]",
            "absolute path",
        ),
        (
            "dns",
            "node_name = 'a'; domain = 'a'; servers = ['192.0.2.1', '192.0.2.1']",
            "each once",
        ),
        (
            "cluster_options",
            "next_id = { lower = 2000000 }",
            "above `upper`",
        ),
    ];
    let errors = Scenario::new().config(config(&cases)).validate_fails();
    for (_, _, words) in cases {
        errors.saying(words);
    }
    assert_eq!(errors.len(), cases.len(), "{errors}");
}

#[test]
fn missing_privileges_fail_the_plan_with_the_command_that_grants_them() {
    let cluster = sandbox();
    let tf = Scenario::new().with_proxmox(
        &cluster.endpoint(),
        &cluster.account("weak", &["Sys.Audit"]).token,
    );
    assert_plan_refuses(
        &tf,
        &[
            (
                "user",
                "user_id = 'a@pve'",
                "pveum role modify weak -privs \"User.Modify\" -append",
            ),
            (
                "group",
                "group_id = 'a'",
                "Group.Allocate on /access/groups",
            ),
            (
                "role",
                "role_id = 'a'; privileges = []",
                "Sys.Modify on /access",
            ),
            (
                "user_token",
                "user_id = 'root@pam'; token_name = 'aa'",
                "User.Modify",
            ),
            (
                "acl",
                "path = '/vms'; role_id = 'a'; group_id = 'a'",
                "Permissions.Modify on /vms",
            ),
            ("haresource", "resource_id = 'vm:100'", "Sys.Console"),
            (
                "hardware_mapping_usb",
                "name = 'aa'; map = [{ node = 'pve1', id = '0000:0000' }]",
                "Mapping.Modify on /mapping/usb",
            ),
            (
                "time",
                "node_name = 'pve1'; time_zone = 'UTC'",
                "Sys.Modify on /nodes/pve1",
            ),
            ("cluster_options", "keyboard = 'de'", "Sys.Modify on /"),
        ],
    );
    assert_no_write(&cluster);
}

#[test]
fn what_this_cluster_lacks_fails_the_plan() {
    let (nine, eight) = (cluster(Version::Pve9), cluster(Version::Pve8));
    let tf = Scenario::new().with_sandbox(&nine);
    assert_plan_refuses(
        &tf,
        &[
            (
                "role",
                "role_id = 'a'; privileges = ['VM.Monitor']",
                "VM.GuestAgent.Audit",
            ),
            (
                "acl",
                "path = '/'; role_id = 'PVEAdministrator'; group_id = 'a'",
                "PVEAdmin, ",
            ),
            (
                "acl",
                "path = '/pools/a'; role_id = 'PVEAdmin'; group_id = 'a'",
                "/pool /sdn",
            ),
            (
                "user",
                "user_id = 'a@pve'; password = 'seven77'",
                "at least 8",
            ),
            (
                "hagroup",
                "group = 'aa'; nodes = { pve1 = 1 }",
                "proxmox_harule",
            ),
            (
                "haresource",
                "resource_id = 'vm:100'; group = 'aa'",
                "proxmox_harule",
            ),
            (
                "harule",
                "rule = 'aa'; type = 'node-affinity'; resources = ['vm:100']; nodes = { pve7 = 1 }",
                "no node \"pve7\"",
            ),
            (
                "dns",
                "node_name = 'pve7'; domain = 'a'",
                "no node \"pve7\"",
            ),
        ],
    );
    let tf = tf.with_sandbox(&eight);
    assert_plan_refuses(
        &tf,
        &[
            (
                "harule",
                "rule = 'aa'; type = 'node-affinity'; resources = ['vm:100']; nodes = { pve1 = 1 }",
                "proxmox_hagroup",
            ),
            (
                "haresource",
                "resource_id = 'vm:100'; failback = true",
                "no_failback",
            ),
            ("cluster_options", "crs_ha = 'dynamic'", "Proxmox VE 9.2"),
        ],
    );
    assert_no_write(&eight);

    // After an upgrade the groups are gone, and their state must not block the way to rules.
    tf.config(PVE8).apply_only();
    let tf = tf.with_sandbox(&nine);
    tf.config("provider \"proxmox\" {}").apply();
    assert_eq!(tf.addresses(), [""; 0]);
    assert_no_write(&nine);
}
