//! Several resources for one file.

use acceptance_tests::{FileServer, Scenario, on_both_clis, sandbox};

use super::*;

fn on_nodes(nodes: &str, url: &str) -> String {
    format!(
        r#"resource "proxmox_download_file" "image" {{
          for_each            = toset({nodes})
          node_name           = each.key
          datastore_id        = "shared"
          content_type        = "iso"
          url                 = "{url}"
          overwrite_unmanaged = true
        }}
        resource "{FILE}" "tools" {{
          for_each     = toset({nodes})
          node_name    = each.key
          datastore_id = "shared"
          source_file {{ path = "tools.iso" }}
        }}
        "#
    )
}

#[test]
fn a_file_on_shared_storage_goes_with_the_last_resource_that_has_it() {
    on_both_clis(|tf| {
        let (pve, site) = (sandbox(), FileServer::start());
        let (tf, url) = (tf.with_sandbox(&pve), site.put("os.iso", "one"));
        let images = pve.storage_path("shared").join("template/iso");
        let there = || ["os.iso", "tools.iso"].map(|name| images.join(name).exists());
        tf.write("tools.iso", "tools");
        tf.config(on_nodes(r#"["pve1", "pve2", "pve3"]"#, &url));
        tf.apply_only();

        pve.clear_requests();
        let applied = tf.config(on_nodes(r#"["pve1", "pve2"]"#, &url)).apply();
        applied.warnings.saying("shared:iso/os.iso stays");
        tf.config(on_nodes(r#"["pve2"]"#, &url)).plan();
        tf.apply_saved_plan();
        assert_eq!((there(), writes(&pve)), ([true; 2], 0));

        // Several that go at once take it along.
        tf.config(on_nodes(r#"["pve2", "pve3"]"#, &url))
            .apply_only();
        tf.config(on_nodes("[]", &url)).plan();
        tf.apply_saved_plan();
        assert_eq!(there(), [false; 2]);
    });
}

#[test]
fn a_twin_keeps_the_file_through_a_rename_but_not_from_a_replacement_or_a_destroy() {
    let (pve, site) = (sandbox(), FileServer::start());
    let tf = Scenario::new().with_sandbox(&pve);
    let url = site.put("os.iso", "one");
    let download = |label, rest| downloads::download(label, &url, rest);
    let twin = download("twin", "overwrite_unmanaged = true");
    tf.config(download("first", "")).apply_only();
    tf.config(download("first", "") + &twin).apply_only();

    site.put("os.iso", "two");
    let replace = "-replace=proxmox_download_file.first";
    tf.run(&["apply", "-auto-approve", replace]).succeeds();
    assert_eq!(stored(&pve, "template/iso/os.iso"), b"two");

    tf.config(download("first", "file_name = \"new.iso\"") + &twin);
    tf.apply();
    assert_eq!(listed(&pve, "template/iso"), ["new.iso", "os.iso"]);

    tf.config(
        download(
            "first",
            "overwrite_unmanaged = true\nfile_name = \"os.iso\"",
        ) + &twin,
    );
    tf.apply_only();
    tf.destroy();
    assert_eq!(listed(&pve, "template/iso"), [""; 0]);
}
