//! Mistakes that are caught before anything changes, and files that are hidden but not gone.

use acceptance_tests::{FileServer, Scenario, Sshd, sandbox};
use pve_sandbox::{Fault, When};
use serde_json::json;

use super::downloads::download;
use super::*;

#[test]
fn arguments_that_cannot_work_are_refused_by_validate() {
    let tf = Scenario::new();
    let raw = |name: &str, rest: &str| {
        format!("source_raw {{\nfile_name = {name:?}\ndata = \"abc\"\n{rest}\n}}")
    };
    tf.config(
        [
            file("path", &raw("../a.yaml", "")),
            file("resize", &raw("a.yaml", "resize = 2")),
            file(
                "mode",
                &format!("file_mode = \"0o644\"\n{}", raw("a.yaml", "")),
            ),
            file(
                "both",
                &format!("source_file {{ path = \"a.yaml\" }}\n{}", raw("a.yaml", "")),
            ),
            download(
                "digest",
                "http://127.0.0.1/a.iso",
                "checksum = \"abc\"\nchecksum_algorithm = \"md5\"",
            ),
        ]
        .concat(),
    );
    let errors = tf.validate_fails();
    errors.saying("not a path").at("file_name");
    errors.saying("has 3 bytes").at("resize");
    errors.saying("octal").at("file_mode");
    errors.saying("not both");
    errors.saying("32 hexadecimal digits").at("checksum");
}

#[test]
fn a_plan_names_each_mistake_in_the_set_up_with_its_fix() {
    let (pve, site) = (sandbox(), FileServer::start());
    let account = pve.account_without(
        "ci",
        &[
            "Datastore.AllocateTemplate",
            "Sys.AccessNetwork",
            "Sys.Modify",
        ],
    );
    let tf = Scenario::new().with_proxmox(&pve.endpoint(), &account.token);
    pve.api("PUT", "/storage/shared", json!({"content": "images,iso"}))
        .unwrap();
    tf.write("a.iso", "a");
    let image = |label: &str, rest: &str| {
        file(
            label,
            &format!("source_file {{\npath = \"a.iso\"\n{rest}\n}}"),
        )
    };
    tf.config(
        [
            snippet("ssh", ""),
            snippet("content", "").replace("\"local\"", "\"shared\""),
            snippet("storage", "").replace("\"local\"", "\"locl\""),
            snippet("node", "").replace("pve1", "pve9"),
            image("privilege", ""),
            image("name", "file_name = \"my disk.iso\""),
            file(
                "mode",
                "file_mode = \"0600\"\nsource_file { path = \"a.iso\" }",
            ),
            file("kind", "source_file { path = \"hook.sh\" }"),
            file("source", ""),
            download("network", &site.put("a.iso", "a"), ""),
        ]
        .concat(),
    );
    let errors = tf.plan_fails();
    for (label, words) in [
        ("ssh", "An API token does not log in over SSH"),
        ("content", "pvesm set shared --content images,iso,snippets"),
        ("storage", "no storage \"locl\""),
        ("node", "no node \"pve9\""),
        ("privilege", "-privs \"Datastore.AllocateTemplate\" -append"),
        ("name", "my_disk.iso"),
        ("mode", "Remove `file_mode`"),
        ("kind", "Set `content_type`"),
        ("source", "no source"),
    ] {
        errors.about(&address(label)).says(words);
    }
    errors.saying("Sys.AccessNetwork").at("url");
    assert_eq!(writes(&pve), 0);
}

#[test]
fn a_file_that_the_listing_hides_is_not_taken_for_gone() {
    let (pve, sshd) = (sandbox(), Sshd::start());
    let tf = Scenario::new().with_proxmox(&pve.endpoint(), &pve.account_without("ci", &[]).token);
    tf.config(sshd.provider_block(&["pve1"]) + &snippet("a", ""))
        .apply_only();

    pve.account_without("ci", &["Datastore.Allocate"]);
    tf.assert_settled()
        .warnings
        .only()
        .says("-privs \"Datastore.Allocate\" -append");
    pve.account_without("ci", &[]);

    pve.api("PUT", "/storage/local", json!({"content": "iso"}))
        .unwrap();
    tf.assert_settled()
        .warnings
        .only()
        .says("pvesm set local --content iso,snippets");

    pve.inject(
        When::request("GET", "*/content").always(),
        Fault::Unreachable,
    );
    tf.plan_fails().only().says("595");
    pve.clear_faults();

    tf.destroy();
    assert_eq!(listed(&pve, "snippets"), [""; 0]);
}

fn vm_with(body: &str) -> String {
    format!(
        "resource \"proxmox_virtual_environment_vm\" \"a\" {{\nnode_name = \"pve1\"\nvm_id = 100\nstarted = false\n{body}\n}}\n"
    )
}

#[test]
fn what_may_be_hidden_or_yet_to_come_is_a_warning_and_the_switch_ends_all_checks() {
    let pve = sandbox();
    let account = pve.account_without("ci", &[]);
    let hide = json!({"path": "/storage/shared", "users": "ci@pve", "roles": "NoAccess"});
    pve.api("PUT", "/access/acl", hide).unwrap();
    let tf = Scenario::new().with_proxmox(&pve.endpoint(), &account.token);
    tf.write("made.iso", "image");
    tf.config(vm_with("network_device { bridge = \"vmbr7\" }\ncdrom { file_id = \"local:iso/typo.iso\" }\ninitialization { user_data_file_id = \"shared:snippets/a.yaml\" }"));
    let warnings = tf.plan().warnings;
    warnings
        .saying("no bridge \"vmbr7\"")
        .says("It listed: vmbr0");
    warnings
        .saying("absent or hidden")
        .says("-privs \"Datastore.Audit\" -append");
    warnings
        .saying("does not list local:iso/typo.iso")
        .says("pvesm list local --content iso");

    let supplied = vm_with(&format!("cdrom {{ file_id = {FILE}.made.id }}"));
    tf.config(supplied + &file("made", "source_file { path = \"made.iso\" }"));
    assert!(tf.plan().warnings.is_empty());

    tf.config(
        "provider \"proxmox\" { plan_checks = false }\n".to_owned()
            + &vm_with("").replace("pve1", "pve9"),
    );
    pve.clear_requests();
    assert!(tf.plan().warnings.is_empty() && pve.requests().is_empty());
}

#[test]
fn a_check_reads_again_before_it_fails_and_minds_an_entry_on_the_guest() {
    let pve = sandbox();
    let tf = Scenario::new().with_proxmox(&pve.endpoint(), &pve.account_without("ci", &[]).token);
    pve.api("PUT", "/storage/local", json!({"content": "snippets"}))
        .unwrap();
    tf.write("a.iso", "image");
    pve.inject(
        When::request("GET", "/nodes/pve1/storage").skip(1),
        Fault::Pause,
    );
    let plan = tf
        .config(file("a", "source_file { path = \"a.iso\" }"))
        .spawn(&["plan"]);
    assert!(pve.wait_for_fault(std::time::Duration::from_secs(60)));
    pve.api("PUT", "/storage/local", json!({"content": "iso"}))
        .unwrap();
    pve.clear_faults();
    plan.wait().succeeds();

    let narrow = json!({"path": "/vms/100", "users": "ci@pve", "roles": "PVEAuditor"});
    pve.api("PUT", "/access/acl", narrow).unwrap();
    tf.config(vm_with(""))
        .plan_fails()
        .only()
        .says("VM.Allocate")
        .says("on /vms/100");
}

#[test]
fn a_rename_needs_leave_to_remove_and_a_release_to_know_the_content() {
    let options = pve_sandbox::Options {
        version: pve_sandbox::Version::Pve8,
        ..Default::default()
    };
    let pve = Sandbox::start(options).unwrap();
    let tf = Scenario::new().with_proxmox(
        &pve.endpoint(),
        &pve.account_without("ci", &["Datastore.Allocate"]).token,
    );
    tf.write("a", "image");
    tf.config(file(
        "a",
        "content_type = \"iso\"\nsource_file {\npath = \"a\"\nfile_name = \"a.iso\"\n}",
    ))
    .apply_only();
    tf.edit("a.iso", "b.tar").edit("\"iso\"", "\"vztmpl\"");
    let errors = tf.plan_fails();
    errors.saying("-privs \"Datastore.Allocate\" -append");
    errors.saying("needs Proxmox 9.1");
}
