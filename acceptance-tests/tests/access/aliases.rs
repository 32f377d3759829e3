//! Access that one provider alias gives to another in the same run.

use acceptance_tests::{Scenario, sandbox};
use serde_json::json;

use crate::{call, get};

/// A pool that `weak@pve` makes once `before`, which is called `it`, has been applied.
fn pool_after(before: &str, pool: &str, token: &str) -> String {
    let kind = before.split(' ').next().unwrap();
    let body = before[kind.len()..].replace("; ", "\n").replace('\'', "\"");
    format!(
        "provider \"proxmox\" {{\nalias = \"weak\"\napi_token = \"{token}\"\n}}
        resource \"proxmox_virtual_environment_{kind}\" \"it\" {{\n{body}\n}}
        resource \"proxmox_virtual_environment_pool\" \"lab\" {{
          provider   = proxmox.weak
          pool_id    = \"{pool}\"
          depends_on = [proxmox_virtual_environment_{kind}.it]
        }}"
    )
}

#[test]
fn only_the_grant_that_is_missing_excuses_its_lack_and_no_note_is_left_lying_about() {
    let cluster = sandbox();
    let token = cluster.account("weak", &["Sys.Audit"]).token;
    let group = json!({"groupid": "ops"});
    call(&cluster, "POST", "/access/groups", group);
    let member = json!({"groups": "ops"});
    call(&cluster, "PUT", "/access/users/weak@pve", member);
    let tf = Scenario::new().with_sandbox(&cluster);
    for unrelated in [
        "user user_id = 'other@pve'",
        "acl path = '/pool'; role_id = 'PVEPoolAdmin'; user_id = 'terraform@pve'",
        "acl path = '/pool/other'; role_id = 'PVEPoolAdmin'; user_id = 'weak@pve'",
        "acl path = '/pool'; role_id = 'PVEAuditor'; user_id = 'weak@pve'",
    ] {
        let errors = tf.config(pool_after(unrelated, "lab", &token)).plan_fails();
        errors.only().says("lacks Pool.Allocate on /pool/lab");
    }

    let import = "\nimport {\nto = proxmox_virtual_environment_role.it\nid = \"weak\"\n}";
    let role = "role role_id = 'weak'; privileges = ['Sys.Audit', 'Pool.Allocate', 'Pool.Audit']";
    let planned = tf.config(pool_after(role, "lab", &token) + import).plan();
    planned.warnings.saying("lacks Pool.Allocate");
    let grant = "acl path = '/pool'; role_id = 'PVEPoolAdmin'; group_id = 'ops'";
    tf.config(pool_after(grant, "lab", &token)).apply();
    assert_eq!(get(&cluster, "/pools")[0]["poolid"], "lab");

    let count = |folder| tf.dir().join(folder).read_dir().unwrap().count();
    assert_eq!(
        (count("../tmp"), count(".terraform/proxmox-planned")),
        (0, 1)
    );
}
