//! Identities, and `terraform query`.

use acceptance_tests::{Action, Cli, Run, Scenario};
use pve_sandbox::{Fault, When};
use serde_json::{Value, json};
use terraform_provider_proxmox::{consul, proxmox};

use crate::adoption::{as_root, assert_only_read, estate};

const LONG: &str = "proxmox_virtual_environment";

fn query(tf: &Scenario, lists: &[(&str, &str)], flags: &[&str]) -> Run {
    let list = |(index, (kind, filter)): (usize, &(&str, &str))| {
        format!(
            "list \"{kind}\" \"l{index}\" {{\nprovider = proxmox\nconfig {{\n{filter}\n}}\n}}\n"
        )
    };
    tf.write(
        "all.tfquery.hcl",
        String::from_iter(lists.iter().enumerate().map(list)),
    );
    tf.run(&[&["query", "-json"], flags].concat())
}

fn identities(run: Run) -> Value {
    let found = run.succeeds().messages("list_resource_found").into_iter();
    found
        .map(|it| it["list_resource_found"]["identity"].clone())
        .collect()
}

#[test]
fn every_importable_type_has_an_identity_that_fills_its_import_id() {
    let (proxmox, consul) = (proxmox::provider(), consul::provider());
    let of_proxmox = proxmox
        .resources
        .iter()
        .map(|it| (&it.names[0], &*it.schema));
    for (name, schema) in of_proxmox.chain(
        consul
            .resources
            .iter()
            .map(|it| (&it.names[0], &*it.schema)),
    ) {
        let identity = &schema.identity;
        assert_eq!(
            schema.import_id.is_none(),
            identity.parts.is_empty(),
            "{name}"
        );
        if let Some(template) = identity.template {
            assert_eq!(
                template.matches('{').count(),
                identity.parts.len(),
                "{name}"
            );
        }
    }
}

#[test]
fn guests_are_filtered_and_sorted_and_a_list_says_what_it_may_lack() {
    let pve = estate();
    let tf = Scenario::on(Cli::Terraform).with_sandbox(&pve);
    tf.config("provider \"proxmox\" {}");
    let vm = format!("{LONG}_vm");
    for (filter, expected) in [
        ("", &[131, 130, 121][..]),
        ("node_name = \"pve1\"", &[130, 121]),
        ("pool_id = \" prod\"", &[130]),
        ("tags = [\"A\", \"b\"]", &[121]),
        ("name = \"D*\"", &[130]),
    ] {
        let expected = Value::from_iter(expected.iter().map(|id| json!({"vm_id": id})));
        assert_eq!(
            identities(query(&tf, &[(&vm, filter)], &[])),
            expected,
            "{filter}"
        );
    }
    let typo = query(&tf, &[(&vm, "node_name = \"pve9\"")], &[]);
    typo.fails().errors().saying("no node \"pve9\"");

    let blind = pve.account_without("blind", &["VM.Audit", "Datastore.Audit"]);
    tf.env("PROXMOX_VE_API_TOKEN", &blind.token);
    let run = query(&tf, &[(&vm, ""), ("proxmox_storage_directory", "")], &[]).succeeds();
    for privilege in ["VM.Audit", "Datastore.Audit"] {
        run.warnings().saying(privilege);
    }
}

#[test]
fn what_a_query_generates_imports_by_identity_and_changes_nothing() {
    let pve = estate();
    let tf = as_root(Scenario::on(Cli::Terraform), &pve);
    tf.config("provider \"proxmox\" {}");
    let kinds = [
        "vm",
        "container",
        "acl",
        "pool_membership",
        "network_linux_bridge",
        "cluster_options",
        "cluster_firewall",
        "cluster_firewall_security_group",
        "firewall_alias",
        "firewall_ipset",
        "firewall_options",
        "firewall_rules",
        "apt_repository",
        "apt_standard_repository",
    ];
    let mut names = kinds.map(|kind| format!("{LONG}_{kind}")).to_vec();
    names.push("proxmox_snapshot".into());
    let lists = Vec::from_iter(names.iter().map(|name| (name.as_str(), "")));
    let found = identities(query(&tf, &lists, &["-generate-config-out=found.tf"]));
    assert!(!tf.read("found.tf").contains("-disk-"));
    let plan = tf.apply();
    assert!(
        plan.actions.values().all(|it| *it == Action::Import),
        "{plan:?}"
    );
    assert_eq!(plan.actions.len(), found.as_array().unwrap().len());
    assert_only_read(&pve);
    let addresses = tf.addresses();
    for name in &names {
        assert!(
            addresses
                .iter()
                .any(|it| it.starts_with(&format!("{name}."))),
            "{name}"
        );
    }

    // Each keeps the identity by which it was found.
    let state = tf.state();
    for resource in state["resources"].as_array().unwrap() {
        let stored = &resource["instances"][0]["identity"];
        assert!(found.as_array().unwrap().contains(stored), "{stored}");
    }
}

#[test]
fn an_import_by_identity_gives_that_identity_back() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (pve, engine) = (
        acceptance_tests::sandbox(),
        tfplugin::Engine::new(proxmox::provider()),
    );
    let login = json!({"endpoint": pve.endpoint(), "insecure": true, "username": "root@pam", "password": pve.root_password()});
    assert!(
        !runtime
            .block_on(engine.configure(&login.into()))
            .has_errors()
    );
    let sample = |name| match name {
        "vm_id" | "index" => json!(123),
        "content_type" => json!("iso"),
        "path" | "file_path" => json!("/etc/a"),
        _ => json!("ab"),
    };
    for of in engine
        .provider
        .resources
        .iter()
        .filter(|it| it.schema.identity.template.is_some())
    {
        let identity = Value::from_iter(
            of.schema
                .identity
                .parts
                .iter()
                .map(|it| (it.name, sample(it.name))),
        );
        let imported =
            runtime.block_on(engine.import_by_identity(&of.names[0], &identity.clone().into()));
        assert_eq!(
            imported.unwrap().identity.to_json(),
            identity,
            "{}",
            of.names[0]
        );
    }
}

#[test]
fn a_guests_firewall_is_listed_alone_and_past_refusals_and_named_by_its_kind() {
    let pve = estate();
    let tf = Scenario::on(Cli::Terraform).with_sandbox(&pve);
    tf.config("provider \"proxmox\" {}");
    let rules = format!("{LONG}_firewall_rules");
    let of_db = json!([{"container_id": null, "node_name": null, "vm_id": 130}]);
    assert_eq!(
        identities(query(&tf, &[(&rules, "name = \"db\"")], &[])),
        of_db
    );
    for path in ["/cluster/firewall/rules", "/nodes/pve2/*"] {
        pve.inject(
            When::request("GET", path).always(),
            Fault::Reply(403, "Permission check failed".into()),
        );
    }
    let run = query(&tf, &[(&rules, "")], &[]);
    assert!(run.warnings().mention("left out: 131, 200"), "{run}");
    assert_eq!(identities(run), of_db);
    pve.clear_faults();
    for (vmid, cause) in [(0, "guest's id"), (200, "`container_id`")] {
        tf.config(format!("resource \"{rules}\" \"it\" {{}}\nimport {{\nto = {rules}.it\nidentity = {{ vm_id = {vmid} }}\n}}"));
        tf.plan_fails().saying(cause);
    }
}
