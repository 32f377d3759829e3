//! The provider guesses from the command line that a plan belongs to a destroy.

use std::os::unix::fs::PermissionsExt;

use acceptance_tests::{on_both_clis, programs};

use crate::*;

/// Shows the plugin, and not the CLI, a `-destroy`.
fn mislead_the_plugin(tf: &Scenario) {
    let plugin = "../plugins/terraform.local/pve/proxmox/terraform-provider-proxmox";
    std::fs::remove_file(tf.dir().join(plugin)).unwrap();
    let script = format!(
        "#!/bin/sh\nTF_CLI_ARGS_apply=-destroy exec {:?}\n",
        programs::provider()
    );
    let permissions = std::fs::Permissions::from_mode(0o755);
    std::fs::set_permissions(tf.write(plugin, script), permissions).unwrap();
}

#[test]
fn only_a_destroy_is_spared_a_refusal_and_a_wrong_guess_loses_nothing() {
    on_both_clis(|tf| {
        let pve = sandbox();
        let tf = tf.with_sandbox(&pve);
        let web = |vmid, volume| {
            vm(
                "web",
                &format!("vm_id = {vmid}\nstarted = false\n{}", disk("scsi0", volume)),
            )
        };
        tf.write("variables.tf", "variable \"destroy\" { default = false }");
        tf.config(web(100, "")).apply_only();
        let volumes = pve.volumes();

        // The replacement would destroy the volume that the new VM is to attach.
        tf.config(web(101, "path_in_datastore = \"vm-100-disk-0\""));
        let apply = ["apply", "-json", "-auto-approve", "-var", "destroy=true"];
        for command in [&apply[..], &["plan", "-json", "-out", "destroy"]] {
            let errors = tf.run(command).fails().errors();
            errors.saying("The volume goes with the old VM");
        }
        tf.env("TF_CLI_ARGS_plan", "-destroy").plan();
        tf.unset_env("TF_CLI_ARGS_plan");

        mislead_the_plugin(&tf);
        tf.apply_fails().only().says("planned without its checks");
        tf.run(&["taint", &address("web")]).succeeds();
        tf.apply_fails().only().says("planned without its checks");
        assert_eq!(
            (pve.vmids(), pve.volumes().len()),
            (vec![100], volumes.len())
        );
        tf.edit("started = false", "started = false\ndescription = \"0\"");
        tf.destroy().warnings.saying("Invalid description");
        assert!(pve.vmids().is_empty());
    });
}
