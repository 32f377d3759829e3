//! Terraform shows only the first of the warnings that share a title.

use acceptance_tests::{FileServer, Scenario, sandbox};

use super::*;

#[test]
fn no_warning_is_folded_behind_one_about_something_else() {
    let (pve, site) = (sandbox(), FileServer::start());
    let tf = Scenario::new().with_sandbox(&pve);
    let names = ["red", "blue"];
    let kept = names.map(|name| {
        let image = format!("{name}-upload.iso");
        tf.write(&image, name);
        downloads::download(name, &site.put(&format!("{name}.iso"), name), "")
            + &file(name, &format!("source_file {{ path = {image:?} }}"))
    });
    tf.config(kept.concat()).apply_only();
    let guests = names.map(|name| {
        site.put(&format!("{name}.iso"), "another size");
        plant(&pve, &format!("template/iso/{name}-upload.iso"), "");
        format!(
            r#"resource "proxmox_virtual_environment_vm" "{name}" {{
              node_name = "pve1"
              pool_id   = "{name}"
              cdrom {{ file_id = "local:iso/{name}-typo.iso" }}
              network_device {{ bridge = "{name}0" }}
            }}
            "#
        )
    });
    tf.config(kept.concat() + &guests.concat());
    let shown = tf.run(&["plan", "-no-color"]).succeeds().stdout;
    for name in names {
        for title in [
            format!("local:iso/{name}.iso is downloaded again"),
            format!("local:iso/{name}-upload.iso was changed outside Terraform"),
            format!("Pool not found: {name}"),
            format!("File not found: local:iso/{name}-typo.iso"),
            format!("Bridge not found: {name}0 on pve1"),
        ] {
            assert!(
                shown.contains(&format!("Warning: {title}")),
                "{title}: {shown}"
            );
        }
    }
}
