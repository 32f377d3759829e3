//! API tokens: stored, ephemeral, and as the provider's own login.

use acceptance_tests::{Action, Scenario, on_both_clis, programs, sandbox};
use serde_json::json;

use crate::get;

#[test]
fn an_updated_token_keeps_its_secret() {
    let cluster = sandbox();
    let tf = Scenario::new().with_sandbox(&cluster);
    tf.config(
        r#"resource "proxmox_virtual_environment_user" "csi" { user_id = "csi@pve" }
        resource "proxmox_user_token" "t1" {
          user_id               = proxmox_virtual_environment_user.csi.user_id
          token_name            = "t1"
          privileges_separation = true
          comment               = "Storage"
          expiration_date       = "2035-01-01T02:00:00+02:00"
        }
        output "token" {
          value     = proxmox_user_token.t1.value
          sensitive = true
        }"#,
    )
    .apply();
    let token = tf.output("token");
    tf.edit("separation = true", "separation = false")
        .edit("\"Storage\"", "\"\"");
    tf.edit("\"2035-01-01T02:00:00+02:00\"", "null")
        .apply()
        .does(&[("proxmox_user_token.t1", Action::Update)]);
    assert_eq!(tf.output("token"), token);
    assert_eq!(
        get(&cluster, "/access/users/csi@pve/token/t1"),
        json!({ "expire": 0, "privsep": 0 })
    );

    let holder = Scenario::new().with_proxmox(&cluster.endpoint(), token.as_str().unwrap());
    holder
        .config(r#"data "proxmox_virtual_environment_roles" "all" {}"#)
        .plan();
    tf.destroy();
    holder.plan_fails().saying("refused the API token");
}

#[test]
fn the_bootstrap_example_makes_a_token_and_uses_it_in_the_same_run() {
    on_both_clis(|tf| {
        let cluster = sandbox();
        let example =
            std::fs::read_to_string(programs::repository().join("examples/bootstrap/main.tf"))
                .unwrap();
        let tf = tf.with_sandbox(&cluster);
        tf.log_in_as_root(&cluster);

        // Without the privilege the pool is refused, so it is the new token that makes it.
        let refused = tf
            .config(example.replace("\"Pool.Allocate\",", ""))
            .apply_fails();
        refused
            .about("proxmox_virtual_environment_pool.guests")
            .says("Pool.Allocate");

        // A lack that the same plan makes good is only a warning.
        let applied = tf.config(&example).apply();
        applied
            .warnings
            .saying("provisioner@pve!terraform lacks Pool.Allocate");
        assert_eq!(get(&cluster, "/pools")[0]["poolid"], "guests");
        tf.destroy();
        assert_eq!(get(&cluster, "/pools"), json!([]));

        tf.apply();
        tf.destroy();
    });
}

#[test]
fn an_ephemeral_token_serves_a_provider_and_is_revoked_even_after_a_failure() {
    on_both_clis(|tf| {
        let cluster = sandbox();
        cluster.account("deploy", &["Pool.Allocate", "Pool.Audit"]);
        let tokens = || get(&cluster, "/access/users/deploy@pve/token");
        let before = tokens();
        let tf = tf.with_sandbox(&cluster);
        tf.config(
            r#"ephemeral "proxmox_user_token" "run" { user_id = "deploy@pve" }
            provider "proxmox" {
              alias     = "deploy"
              api_token = ephemeral.proxmox_user_token.run.value
            }
            resource "proxmox_virtual_environment_pool" "a" {
              provider = proxmox.deploy
              pool_id  = "a"
            }"#,
        )
        .apply();
        assert_eq!(get(&cluster, "/pools")[0]["poolid"], "a");
        let requests = cluster.requests();
        let made = requests
            .iter()
            .find(|request| request.is("POST", "/access/users/*/token/terraform-*"));
        assert_ne!(made.unwrap().params["expire"], "0");
        assert!(tokens() == before && !tf.state().to_string().contains("terraform-"));

        cluster.account("deploy", &["Pool.Audit"]);
        let refused = tf.edit("pool_id  = \"a\"", "pool_id = \"b\"").plan_fails();
        refused.saying("deploy@pve!terraform-");
        assert_eq!(tokens(), before);
        cluster.account("deploy", &["Pool.Allocate", "Pool.Audit"]);
        tf.destroy();
        assert_eq!(tokens(), before);
        tf.edit("deploy@pve", "nobody@pve")
            .plan_fails()
            .saying("No such user");
    });
}
