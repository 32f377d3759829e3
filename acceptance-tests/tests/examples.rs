//! Every example is valid, and the reference pages can be made from them.

use std::fs;
use std::path::{Path, PathBuf};

use acceptance_tests::{Cli, Scenario, on_both_clis, programs};

const REQUIRED_PROVIDERS: &str = r#"terraform {
  required_providers {
    proxmox  = { source = "terraform.local/pve/proxmox" }
    consul   = { source = "terraform.local/pve/consul" }
    puppetca = { source = "terraform.local/pve/puppetca" }
  }
}
"#;

fn children(dir: &Path) -> Vec<PathBuf> {
    let all = dir.read_dir().unwrap().map(|entry| entry.unwrap().path());
    all.filter(|path| !path.file_name().unwrap().to_string_lossy().starts_with('.'))
        .collect()
}

/// Copies `from` into the project. Returns each folder that has `.tf` files, with their text.
fn copy(tf: &Scenario, from: &Path, to: &str) -> Vec<(String, String)> {
    let (mut examples, mut hcl) = (Vec::new(), String::new());
    for path in children(from) {
        let target = format!("{to}/{}", path.file_name().unwrap().to_string_lossy());
        if path.is_dir() {
            examples.extend(copy(tf, &path, &target));
            continue;
        }
        tf.write(&target, fs::read(&path).unwrap());
        if target.ends_with(".tf") {
            hcl += &(tf.read(&target) + "\n");
        }
    }
    examples.extend((!hcl.is_empty()).then(|| (to.to_owned(), hcl)));
    examples
}

/// Calls an example as a module, with an unknown value for each of its variables.
fn module_call(index: usize, folder: &str, hcl: &str) -> String {
    let variables = hcl
        .lines()
        .filter_map(|line| line.strip_prefix("variable \"")?.split('"').next());
    let inputs: String = variables
        .map(|name| format!("  {name} = terraform_data.unknown.output\n"))
        .collect();
    format!("module \"example_{index}\" {{\n  source = \"./{folder}\"\n{inputs}}}\n")
}

#[test]
fn every_example_is_valid_and_formatted() {
    on_both_clis(|tf| {
        let examples = copy(&tf, &programs::repository().join("examples"), "examples");
        assert!(
            examples
                .iter()
                .any(|(folder, _)| folder == "examples/quickstart")
        );
        tf.run(&["fmt", "-check", "-diff", "-recursive", "examples"])
            .succeeds();

        // As modules of one root, they cost one run of the CLI rather than one each.
        let mut root =
            format!("{REQUIRED_PROVIDERS}resource \"terraform_data\" \"unknown\" {{}}\n");
        for (index, (folder, hcl)) in examples.iter().enumerate() {
            if !hcl.contains("required_providers") {
                tf.write(
                    &format!("{folder}/required_providers.tf"),
                    REQUIRED_PROVIDERS,
                );
            }
            if hcl.lines().any(|line| line.starts_with("import {")) {
                // Only a root module may import.
                tf.run(&[&format!("-chdir={folder}"), "validate", "-no-color"])
                    .succeeds();
            } else if tf.cli() == Cli::Terraform || !folder.starts_with("examples/actions") {
                root += &module_call(index, folder, hcl);
            }
        }
        tf.config(root).run(&["get"]).succeeds();
        tf.run(&["validate", "-no-color"]).succeeds();
    });
}

#[test]
fn the_reference_needs_an_example_of_every_type_and_notices_stale_pages() {
    let tf = Scenario::new();
    let missing = tf.tool(&["docs"]).fails().stderr;
    assert!(
        missing.contains("examples/resources/proxmox_virtual_environment_pool/resource.tf"),
        "{missing}"
    );

    copy(&tf, &programs::repository().join("examples"), "examples");
    tf.tool(&["docs"]).succeeds();
    tf.tool(&["docs", "--check"]).succeeds();
    let page = "docs/resources/virtual_environment_pool.md";
    assert!(
        tf.read(page)
            .contains("terraform import proxmox_virtual_environment_pool.production 'production'")
    );
    let vm = tf.read("docs/resources/virtual_environment_vm.md");
    for (attribute, words) in [
        (
            "bios",
            "restarts a running guest, and needs `VM.Config.Options`.",
        ),
        ("vlan_id", "is made live, and needs `VM.Config.Network`."),
        ("hugepages", "needs root@pam."),
        ("reimage", "Not in bpg/proxmox 0.111.1."),
    ] {
        let line = vm
            .lines()
            .find(|it| it.starts_with(&format!("- `{attribute}`")));
        assert!(line.is_some_and(|it| it.ends_with(words)), "{line:?}");
    }
    assert!(
        tf.read(page)
            .contains("`Pool.Allocate` on `/pool/<pool_id>`")
    );

    tf.write(page, "edited");
    let of_no_type = tf.write("docs/resources/gone.md", "");
    let stale = tf.tool(&["docs", "--check"]).fails().stderr;
    assert!(stale.contains(page) && stale.contains("gone.md"), "{stale}");
    tf.tool(&["docs"]).succeeds();
    assert!(!of_no_type.exists() && tf.read(page) != "edited");
}

/// Each stage refers by name to what the ones before it make.
const APPLIED: [&str; 4] = [
    "acme_dns_plugin backup_job metrics_server realm_ldap realm_openid replication \
     sdn_controller_evpn sdn_zone_simple sdn_zone_qinq sdn_zone_vlan sdn_zone_vxlan \
     storage_cifs storage_directory storage_lvm storage_lvmthin storage_nfs storage_pbs storage_zfspool \
     apt_repository apt_standard_repository ceph_pool node_config node_disk_zfs oci_image vm \
     network_applier network_linux_bond sdn_fabric_openfabric sdn_fabric_ospf virtual_environment_hosts",
    "snapshot realm_sync sdn_vnet sdn_zone_evpn acme_certificate cloned_vm storage_cephfs storage_rbd \
     sdn_fabric_node_openfabric sdn_fabric_node_ospf",
    "sdn_subnet guest_backup",
    "sdn_applier guest_reboot",
];
/// Each data source, and its example's outputs.
const READ: [(&str, &str); 31] = [
    ("snapshots", r#"{"names":["clean"]}"#),
    ("backups", r#"{"count":1}"#),
    ("apt_repository", r#"{"enabled":false}"#),
    ("apt_standard_repository", r#"{"status":1}"#),
    ("ceph_status", r#"{"health":"HEALTH_OK"}"#),
    ("files", r#"{"templates":["local:vztmpl/alpine_3.tar"]}"#),
    ("hardware_pci", r#"{"graphics_cards":["0000:01:00.0"]}"#),
    ("node_config", r#"{"notes":"Rack 4, unit 12"}"#),
    ("sdn_fabric_node_openfabric", r#"{"ip":"10.20.0.1"}"#),
    ("sdn_fabric_node_ospf", r#"{"interfaces":["eno3"]}"#),
    ("sdn_fabric_openfabric", r#"{"prefix":"10.20.0.0/24"}"#),
    ("sdn_fabric_ospf", r#"{"area":"0"}"#),
    (
        "virtual_environment_hosts",
        r#"{"addresses":["127.0.0.1","192.0.2.10"]}"#,
    ),
    ("vm", r#"{"cores":2}"#),
    ("acme_account", r#"{"status":"valid"}"#),
    ("acme_accounts", r#"{"accounts":["default"]}"#),
    ("acme_plugin", r#"{"api":"cf"}"#),
    ("acme_plugins", r#"{"plugins":["cloudflare","standalone"]}"#),
    ("metrics_server", r#"{"port":2003}"#),
    ("backup_jobs", r#"{"schedules":{"nightly":"02:00"}}"#),
    ("replication", r#"{"target":"pve2"}"#),
    ("replications", r#"{"replicated_guests":[120]}"#),
    ("sdn_controller_evpn", r#"{"asn":65000}"#),
    ("sdn_subnet", r#"{"gateway":"10.10.0.1"}"#),
    ("sdn_vnet", r#"{"zone":"lab"}"#),
    ("sdn_vnets", r#"{"vnets":["test0","web"]}"#),
    ("sdn_zone_evpn", r#"{"exit_nodes":["pve1"]}"#),
    ("sdn_zone_qinq", r#"{"service_vlan":100}"#),
    ("sdn_zone_simple", r#"{"dhcp":"dnsmasq"}"#),
    (
        "sdn_zone_vxlan",
        r#"{"peers":["192.0.2.1","192.0.2.2","192.0.2.3"]}"#,
    ),
    ("sdn_zones", r#"{"zones":["overlay"]}"#),
];

#[test]
fn the_examples_of_the_cluster_wide_types_apply_and_settle() {
    on_both_clis(|tf| {
        let pve = acceptance_tests::sandbox();
        let tf = tf.with_sandbox(&pve);
        tf.log_in_as_root(&pve);
        let account =
            serde_json::json!({"contact": "a@example.com", "tos_url": "https://example.com/tos"});
        pve.api("POST", "/cluster/acme/account", account).unwrap();
        let module = |kind: &str, name: &str, after: &[String]| {
            let folder = format!("examples/{kind}s/proxmox_{name}");
            let (_, hcl) = &copy(&tf, &programs::repository().join(&folder), &folder)[0];
            tf.write(&format!("{folder}/providers.tf"), REQUIRED_PROVIDERS);
            let input = hcl
                .strip_prefix("variable \"")
                .and_then(|it| it.split('"').next());
            let input = input.map(|name| format!("{name} = \"hidden-{name}\""));
            format!(
                "module \"{kind}-{name}\" {{\nsource = \"./{folder}\"\ndepends_on = [{}]\n{}\n}}\n",
                after.join(", "),
                input.unwrap_or_default()
            )
        };
        let (mut root, mut before) = (REQUIRED_PROVIDERS.to_owned(), Vec::new());
        for stage in APPLIED.map(|it| Vec::from_iter(it.split_whitespace())) {
            root.extend(stage.iter().map(|name| module("resource", name, &before)));
            before.extend(stage.iter().map(|name| format!("module.resource-{name}")));
        }
        for (name, _) in READ {
            root += &module("data-source", name, &before);
            root += &format!("output {name:?} {{ value = module.data-source-{name} }}\n");
        }
        tf.config(root).run(&["get"]).succeeds();
        tf.apply();
        let outputs = tf.run(&["output", "-json"]).succeeds().json();
        for (name, expected) in READ {
            assert_eq!(outputs[name]["value"].to_string(), expected);
        }
        // The plugin's token is there, since its data source gives it.
        let state = tf.read("terraform.tfstate");
        assert!(!state.contains("hidden-password") && !state.contains("hidden-secret"));
        assert_import_ids_find_them(&tf);
        tf.destroy();
    });
}

/// Imports each applied example a second time, by the id that its reference page gives.
fn assert_import_ids_find_them(tf: &Scenario) {
    let applied = Vec::from_iter(APPLIED.iter().flat_map(|it| it.split_whitespace()));
    let ids = fs::read_to_string(programs::repository().join("examples/import-ids.txt")).unwrap();
    let imports = Vec::from_iter(ids.lines().filter_map(|line| {
        let (kind, id) = line.split_once(' ')?;
        let block = format!("import {{\nto = {kind}.again\nid = {id:?}\nprovider = proxmox\n}}\n");
        applied
            .contains(&kind.strip_prefix("proxmox_")?)
            .then_some(block)
    }));
    let file = tf.write("imports.tf", imports.concat());
    // A generated configuration may lack a secret or a source, so only the reads count.
    tf.run(&[
        "plan",
        "-json",
        "-refresh=false",
        "-generate-config-out=generated.tf",
    ]);
    let generated = tf.read("generated.tf").matches("\nresource \"").count();
    assert!(
        generated > 30 && generated == imports.len(),
        "{generated} of {}",
        imports.len()
    );
    fs::remove_file(file).unwrap();
    fs::remove_file(tf.dir().join("generated.tf")).unwrap();
}
