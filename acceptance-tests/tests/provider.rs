//! The `provider "proxmox"` block: ways to log in, bad input, and unknown values.

use acceptance_tests::{Action, ClosedPort, Scenario, on_both_clis, sandbox};
use pve_sandbox::Sandbox;
use serde_json::{Value, json};

const POOL: &str = "proxmox_virtual_environment_pool.a";

/// Two resources, so that an error reported once for each would show.
fn with_pools(provider_block: &str) -> String {
    format!(
        r#"provider "proxmox" {{
          {provider_block}
        }}
        resource "proxmox_virtual_environment_pool" "a" {{ pool_id = "a" }}
        resource "proxmox_virtual_environment_pool" "b" {{ pool_id = "b" }}
        "#
    )
}

fn pools(cluster: &Sandbox) -> Vec<Value> {
    let pools = cluster.api("GET", "/pools", Value::Null).unwrap();
    pools
        .as_array()
        .unwrap()
        .iter()
        .map(|pool| pool["poolid"].clone())
        .collect()
}

/// Applies a provider block whose secret is `var.secret`, so that the CLI does not quote it. It
/// must get one error, at `attribute`, with nothing written and the secret nowhere.
#[track_caller]
fn assert_refused(cluster: &Sandbox, settings: &[&str], secret: &str, attribute: &str, says: &str) {
    let tf = Scenario::new();
    tf.var("secret", secret).env("TF_LOG", "trace");
    tf.write("secret.tf", "variable \"secret\" { sensitive = true }");
    let run = tf
        .config(with_pools(&settings.join("\n")))
        .run(&["apply", "-auto-approve", "-json"])
        .fails();
    run.errors().only().at(attribute).says(says);
    run.hides(secret.rsplit(['=', '\n']).next().unwrap());
    assert!(!cluster.requests().iter().any(|request| request.is_write()));
    assert!(tf.addresses().is_empty());
}

const INSECURE: &str = "insecure = true";
const TOKEN: &str = "api_token = var.secret";

fn endpoint_of(cluster: &Sandbox) -> String {
    format!("endpoint = {:?}", cluster.endpoint())
}

#[test]
fn bad_credentials_get_one_error_at_the_attribute() {
    let cluster = sandbox();
    let endpoint = endpoint_of(&cluster);
    let by_token = [&endpoint, INSECURE, TOKEN];
    assert_refused(
        &cluster,
        &by_token,
        "just-the-secret-half",
        "api_token",
        "user@realm!",
    );
    assert_refused(
        &cluster,
        &by_token,
        "terraform@pve!token=not-the-secret",
        "api_token",
        "token",
    );
    let by_password = [
        &endpoint,
        INSECURE,
        "username = \"root@pam\"",
        "password = var.secret",
    ];
    assert_refused(
        &cluster,
        &by_password,
        "not-the-password",
        "password",
        "root@pam",
    );
}

#[test]
fn a_bad_endpoint_gets_one_error_at_the_attribute() {
    let (cluster, closed) = (sandbox(), ClosedPort::new());
    let refused = |endpoint: &str, says| {
        let endpoint = format!("endpoint = {endpoint:?}");
        assert_refused(
            &cluster,
            &[&endpoint, TOKEN],
            cluster.token(),
            "endpoint",
            says,
        );
    };
    refused("https://127.0.0.1:port/", "https URL");
    refused(&cluster.endpoint().replace("https", "http"), "https");
    refused(&format!("https://{}/", closed.address()), "refused");
    refused(&cluster.endpoint(), "insecure");
    assert!(
        cluster.requests().is_empty(),
        "the token went to a server that is not trusted"
    );
}

#[test]
fn a_key_that_does_not_parse_gets_one_error_at_the_attribute() {
    let cluster = sandbox();
    let token = format!("api_token = {:?}", cluster.token());
    let settings = [
        &endpoint_of(&cluster),
        INSECURE,
        &token,
        "ssh {",
        "username = \"root\"",
        "private_key = var.secret",
        "}",
    ];
    let truncated =
        "-----BEGIN OPENSSH PRIVATE KEY-----\nb3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQ";
    assert_refused(&cluster, &settings, truncated, "private_key", "key");
}

#[test]
fn missing_settings_name_their_variables() {
    let cluster = sandbox();
    let tf = Scenario::new();
    tf.config(with_pools(""))
        .plan_fails()
        .saying("PROXMOX_VE_ENDPOINT");
    tf.env("PROXMOX_VE_ENDPOINT", cluster.endpoint())
        .plan_fails()
        .only()
        .says("PROXMOX_VE_API_TOKEN");
}

#[test]
fn a_password_from_the_environment_logs_in_and_no_secret_is_logged() {
    let cluster = sandbox();
    let tf = Scenario::new();
    tf.env("PROXMOX_VE_ENDPOINT", cluster.endpoint())
        .env("PROXMOX_VE_INSECURE", "true");
    tf.env("PROXMOX_VE_USERNAME", "root@pam")
        .env("PROXMOX_VE_PASSWORD", cluster.root_password());
    let run = tf
        .env("TF_LOG", "trace")
        .config(with_pools(""))
        .run(&["apply", "-auto-approve"])
        .succeeds();
    run.hides(cluster.root_password()).hides("PVE:root@pam:");
    assert_eq!(pools(&cluster), ["a", "b"]);
    // The plan and the apply are a plugin process each.
    let logins = cluster
        .requests()
        .iter()
        .filter(|request| request.path == "/access/ticket")
        .count();
    assert!((1..=2).contains(&logins), "{logins} logins");
    tf.assert_settled();
    tf.destroy();
    assert!(pools(&cluster).is_empty());
}

#[test]
fn the_block_wins_over_the_environment_and_stray_whitespace_is_harmless() {
    let (cluster, closed) = (sandbox(), ClosedPort::new());
    let tf = Scenario::new().with_proxmox(
        &format!("https://{}/", closed.address()),
        "wrong@pve!token=wrong",
    );
    let endpoint = format!(" {}api2/json ", cluster.endpoint());
    tf.write("token.txt", format!("\u{feff}{}\r\n", cluster.token()));
    tf.config(with_pools(&format!(
        "endpoint = {endpoint:?}\napi_token = file(\"token.txt\")"
    )))
    .apply();
    assert_eq!(pools(&cluster), ["a", "b"]);

    // An empty token cancels the variable, so that the password is used.
    let password = format!(
        "endpoint = {endpoint:?}\napi_token = \"\"\nusername = \"root@pam\"\npassword = {:?}",
        cluster.root_password()
    );
    tf.config(with_pools(&password)).destroy();
    assert!(pools(&cluster).is_empty());
}

#[test]
fn a_block_that_is_unknown_at_plan_is_applied_once_known() {
    on_both_clis(|tf| {
        let (cluster, bystander) = (sandbox(), sandbox());
        // An unknown value must not be taken for an absent one, which would fall back to these.
        let tf = tf.with_sandbox(&bystander);
        let login = json!({ "endpoint": cluster.endpoint(), "token": cluster.token(), "insecure": true, "nodes": ["pve1"] });
        tf.write(
            "login.tf",
            format!("resource \"terraform_data\" \"login\" {{ input = {login} }}"),
        );
        tf.config(with_pools(
            r#"endpoint  = terraform_data.login.output.endpoint
            api_token = terraform_data.login.output.token
            insecure  = terraform_data.login.output.insecure
            ssh {
              dynamic "node" {
                for_each = terraform_data.login.output.nodes
                content {
                  name    = node.value
                  address = "127.0.0.1"
                }
              }
            }"#,
        ));
        assert_eq!(tf.plan().action(POOL), Some(Action::Create));
        assert!(cluster.requests().is_empty());
        tf.apply_saved_plan();
        assert_eq!(pools(&cluster), ["a", "b"]);
        tf.assert_settled();

        // Unknown again, now with resources in the state: they are neither lost nor changed.
        tf.write("login.tf", tf.read("login.tf").replace("pve1", "pve2"));
        tf.apply_only()
            .does(&[("terraform_data.login", Action::Update)]);
        tf.destroy();
        assert!(pools(&cluster).is_empty() && bystander.requests().is_empty());
    });
}
