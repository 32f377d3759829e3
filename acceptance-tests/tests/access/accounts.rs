//! Users, groups, roles and grants.

use acceptance_tests::{Action, Scenario, on_both_clis, sandbox};
use pve_sandbox::{Fault, Sandbox, Version, When};
use serde_json::{Value, json};

use crate::{PVE9, assert_no_write, call, cluster, get, grants};

const USER: &str = "proxmox_virtual_environment_user.ci";

fn logs_in(cluster: &Sandbox, password: &str) -> bool {
    let login = json!({ "username": "ci@pve", "password": password });
    cluster.api("POST", "/access/ticket", login).is_ok()
}

#[test]
fn a_user_leaves_alone_the_grants_and_the_second_factor_that_it_does_not_declare() {
    let cluster = sandbox();
    let tf = Scenario::new().with_sandbox(&cluster);
    tf.config(
        r#"resource "proxmox_virtual_environment_user" "ci" {
          user_id         = "ci@pve"
          comment         = " first\r\n"
          expiration_date = "2035-01-01T02:00:00+02:00"
          # blocks
        }
        resource "proxmox_acl" "ci" {
          user_id = proxmox_virtual_environment_user.ci.user_id
          role_id = "PVEAuditor"
          path    = "vms/"
        }
        resource "proxmox_acl" "root" {
          user_id = "root@pam"
          role_id = "PVEAuditor"
          path    = "/"
        }"#,
    )
    .apply();
    call(
        &cluster,
        "PUT",
        "/access/users/ci@pve",
        json!({ "keys": "x" }),
    );
    tf.edit("first", "second")
        .apply()
        .does(&[(USER, Action::Update)]);
    assert_eq!(grants(&cluster, "ci@pve"), ["/vms PVEAuditor 1"]);
    let user = get(&cluster, "/access/users/ci@pve");
    assert_eq!(
        json!([user["comment"], user["keys"], user["expire"]]),
        json!(["second", "x", 2051222400])
    );

    let block = |path| format!("acl {{\n path = \"{path}\"\n role_id = \"PVEAuditor\"\n}}\n");
    tf.edit("# blocks", &(block("/pool/") + &block("/nodes")))
        .apply();
    assert_eq!(grants(&cluster, "ci@pve").len(), 3);

    // A grant that stays is never revoked, even for a moment.
    cluster.clear_requests();
    tf.edit("\"/pool/\"", "\"/pool/\"\n propagate = true")
        .edit("\"/nodes\"", "\"/storage\"");
    tf.edit("\"vms/\"", "\"/vms\"\n propagate = false").apply();
    let revoked = cluster
        .requests()
        .into_iter()
        .filter(|request| request.params.contains_key("delete"));
    assert_eq!(
        revoked
            .map(|request| request.params["path"].clone())
            .collect::<Vec<_>>(),
        ["/nodes"]
    );
    assert_eq!(
        grants(&cluster, "ci@pve"),
        [
            "/pool PVEAuditor 1",
            "/storage PVEAuditor 0",
            "/vms PVEAuditor 0"
        ]
    );
    tf.destroy();
    assert_eq!(grants(&cluster, "ci@pve"), [""; 0]);
}

#[test]
fn a_write_only_password_is_set_stored_nowhere_and_changed_only_with_a_password_login() {
    on_both_clis(|tf| {
        let cluster = sandbox();
        let tf = tf.with_sandbox(&cluster);
        tf.var("password", "the-first-secret").config(
            r#"variable "password" { ephemeral = true }
            resource "proxmox_virtual_environment_user" "ci" {
              user_id             = "ci@pve"
              password_wo         = var.password
              password_wo_version = 1
            }"#,
        );
        tf.env("TF_LOG", "debug")
            .run(&["apply", "-auto-approve"])
            .succeeds()
            .hides("the-first-secret");
        assert!(
            logs_in(&cluster, "the-first-secret")
                && !tf.state().to_string().contains("first-secret")
        );
        tf.env("TF_LOG", "warn")
            .var("password", "the-second-secret")
            .assert_settled();

        let refused = tf.edit("version = 1", "version = 2").plan_fails();
        refused
            .only()
            .at("password_wo")
            .says("pveum passwd 'ci@pve'");

        let admin = cluster.account_without("admin", &[]);
        tf.unset_env("PROXMOX_VE_API_TOKEN")
            .env("PROXMOX_VE_USERNAME", admin.user);
        tf.env("PROXMOX_VE_PASSWORD", admin.password).apply();
        assert!(logs_in(&cluster, "the-second-secret") && !logs_in(&cluster, "the-first-secret"));

        tf.edit(
            "password_wo         = var.password",
            "password = \"the-stored-secret\"",
        )
        .apply_only();
        tf.edit("password = \"the-stored-secret\"", "").apply();
        assert!(logs_in(&cluster, "the-stored-secret"));
        tf.destroy();
    });
}

#[test]
fn only_proof_takes_an_object_out_of_the_state() {
    let cluster = cluster(Version::Pve9);
    let tf = Scenario::new().with_sandbox(&cluster);
    tf.config(PVE9).apply_only();
    let all = tf.addresses();

    // This caller is refused users, mappings and HA, and is shown no grants and almost no options.
    cluster.clear_requests();
    tf.env(
        "PROXMOX_VE_API_TOKEN",
        cluster.account("blind", &["Group.Allocate"]).token,
    );
    let refresh = tf
        .run(&["apply", "-refresh-only", "-auto-approve", "-json"])
        .fails();
    let errors = refresh.errors();
    errors
        .about("proxmox_virtual_environment_user.bare")
        .says("403");
    errors
        .about("proxmox_virtual_environment_hardware_mapping_pci.gpu")
        .says("403");
    errors.about("proxmox_haresource.full").says("403");
    errors
        .about("proxmox_virtual_environment_cluster_options.this")
        .says("-privs \"Sys.Audit\" -append");
    assert_eq!(tf.addresses(), all);
    let targets = [
        "-target=proxmox_acl.group",
        "-target=proxmox_virtual_environment_group.inline",
    ];
    let plan = tf
        .run(&[&["plan", "-json", "-detailed-exitcode"], &targets[..]].concat())
        .succeeds();
    plan.warnings()
        .about("proxmox_acl.group")
        .says("hidden without Sys.Audit");
    assert_no_write(&cluster);

    tf.env("PROXMOX_VE_API_TOKEN", cluster.token());
    for path in [
        "/access/users/bare@pam",
        "/access/groups/ops",
        "/access/roles/Power",
        "/cluster/ha/resources/vm:100",
        "/cluster/ha/rules/apart",
        "/cluster/mapping/pci/gpu",
        "/cluster/mapping/usb/radio",
        "/cluster/mapping/dir/media",
    ] {
        call(&cluster, "DELETE", path, Value::Null);
    }
    let repaired = tf.apply().actions;
    let created = repaired
        .values()
        .filter(|action| **action == Action::Create);
    // Those eight, the user's two tokens, three grants, and the rule that had no other guest.
    assert_eq!(created.count(), 14, "{repaired:#?}");
    assert_eq!(grants(&cluster, "inline"), ["/storage Power 0"]);
    tf.destroy();
}

#[test]
fn a_lost_reply_keeps_a_new_object_in_the_state_and_never_adopts_an_old_one() {
    let cluster = sandbox();
    call(
        &cluster,
        "POST",
        "/access/groups",
        json!({ "groupid": "old" }),
    );
    let tf = Scenario::new().with_sandbox(&cluster);
    tf.config(
        r#"resource "proxmox_virtual_environment_user" "ci" { user_id = "ci@pve" }
        resource "proxmox_virtual_environment_group" "ci" { group_id = "old" }"#,
    );
    cluster.inject(
        When::request("POST", "/access/*s").always(),
        Fault::ResetAfter,
    );
    tf.apply_fails();
    assert_eq!(tf.addresses(), [USER]);
    cluster.clear_faults();
    tf.apply_fails()
        .only()
        .says("already exists")
        .says("terraform import");
    tf.edit("\"old\"", "\"new\"").apply();
    tf.destroy();
    assert_eq!(
        get(&cluster, "/access/groups"),
        json!([{ "groupid": "old", "users": "" }])
    );
}

#[test]
fn lists_name_each_users_groups_and_warn_when_they_are_filtered() {
    let cluster = sandbox();
    call(
        &cluster,
        "POST",
        "/access/groups",
        json!({ "groupid": "ops" }),
    );
    call(
        &cluster,
        "POST",
        "/access/users",
        json!({ "userid": "a@pve", "groups": "ops" }),
    );
    let tf = Scenario::new().with_sandbox(&cluster);
    let lists = r#"data "proxmox_virtual_environment_users" "all" {}
        data "proxmox_virtual_environment_groups" "all" {}"#;
    assert!(tf.config(lists).apply_only().warnings.is_empty());
    assert_eq!(
        tf.resource("data.proxmox_virtual_environment_users.all")["groups"][0],
        json!(["ops"])
    );
    let warnings = tf
        .env("PROXMOX_VE_API_TOKEN", cluster.account("blind", &[]).token)
        .plan()
        .warnings;
    assert!(
        warnings.mention("Some users may be hidden")
            && warnings.mention("Some groups may be hidden")
    );
}
