//! Warnings of user data that cloud-init or Proxmox would not take.

use acceptance_tests::{Scenario, Sshd, sandbox};

use super::*;

#[test]
fn flawed_cloud_config_gets_a_warning_until_it_is_uploaded() {
    let (pve, sshd) = (sandbox(), Sshd::start());
    let tf = Scenario::new().with_sandbox(&pve);
    let mut hcl = sshd.provider_block(&["pve1"]);
    for (name, text) in [
        ("broken", "#cloud-config\npassword: hunter2: x\n".into()),
        ("bare", "packages: [nginx]\r\n".into()),
        ("large", format!("#cloud-config\n#{}", "x".repeat(1 << 20))),
        ("script", "#!/bin/sh\nusers: [\n".into()),
        ("meta", "hostname: web\n".into()),
    ] {
        tf.write(&format!("{name}.yaml"), text);
        hcl += &file(
            name,
            &format!("content_type = \"snippets\"\nsource_file {{ path = \"{name}.yaml\" }}"),
        );
    }
    hcl += &file(
        "raw",
        "source_raw {\nfile_name = \"raw.yaml\"\ndata = file(\"bare.yaml\")\n}",
    );
    hcl += &file("seed", "file_name = \"seed.iso\"\nuser_data = file(\"bare.yaml\")\nmeta_data = file(\"meta.yaml\")")
        .replace(FILE, "proxmox_cloud_init_seed");
    let warnings = tf.config(hcl).plan().warnings;
    let mut summaries = Vec::from_iter(warnings.iter().map(|it| it.summary.as_str()));
    summaries.sort();
    assert_eq!(
        summaries,
        [
            "bare.yaml lacks its #cloud-config line",
            "broken.yaml is not valid YAML",
            "large.yaml is over 1 MiB",
            "raw.yaml lacks its #cloud-config line",
            "user_data lacks its #cloud-config line",
        ]
    );
    warnings.saying("not valid YAML").says("line 2");
    assert!(!warnings.mention("hunter2"));
    tf.apply_saved_plan();
    assert!(tf.assert_settled().warnings.is_empty());
}
