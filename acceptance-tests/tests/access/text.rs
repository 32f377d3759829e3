//! Free text settles wherever Proxmox can keep it, and is refused at plan where it cannot.

use acceptance_tests::Scenario;
use pve_sandbox::{Sandbox, Version};
use serde_json::json;

use crate::{call, cluster, get};

const TEXTS: &str = include_str!("fixtures/texts.tf");
const MAPPING: &str = "/cluster/mapping/usb/radio";

fn as_root(cluster: &Sandbox) -> Scenario {
    let cache = cluster.storage_path("local").join("template/cache");
    std::fs::create_dir_all(&cache).unwrap();
    std::fs::write(cache.join("debian.tar.zst"), "archive").unwrap();
    let tf = Scenario::new().with_sandbox(cluster);
    tf.log_in_as_root(cluster);
    tf.config(TEXTS);
    tf
}

#[test]
fn text_that_proxmox_can_keep_settles() {
    let cluster = cluster(Version::Pve9);
    let tf = as_root(&cluster);
    tf.var("line", "Büro %41 5%")
        .var("lines", " Büro %41 5%\r\n\tb\r\n");
    tf.apply();
    assert_eq!(
        get(&cluster, MAPPING)["description"],
        "B%C3%BCro %2541 5%25%0A%09b"
    );
    assert_eq!(
        get(&cluster, "/cluster/ha/rules/pinned")["comment"],
        "Büro %41 5%\n\tb"
    );
    assert_eq!(
        get(&cluster, "/cluster/ha/resources/vm:100")["comment"],
        "Büro %41 5%"
    );

    tf.var("line", "Офис ✓ 😀 мех")
        .var("lines", "a,b=c;d #x ✓\nОфис");
    tf.apply();
    assert_eq!(
        get(&cluster, "/cluster/ha/resources/vm:101")["comment"],
        "Grüße"
    );
    // The file holds it as UTF-8, which the API gives a byte to a character.
    let in_file: String = "Офис ✓ 😀 мех".bytes().map(char::from).collect();
    assert_eq!(
        get(&cluster, "/nodes/pve1/qemu/102/config")["ciuser"],
        in_file
    );
}

#[test]
fn a_mappings_comment_that_was_written_bare_reads_rightly() {
    let cluster = cluster(Version::Pve9);
    let tf = Scenario::new().with_sandbox(&cluster);
    tf.config(
        r#"resource "proxmox_hardware_mapping_usb" "it" {
          for_each = { aa = "Офис", bb = "Büro ✓", cc = "100% of %41", dd = "a%20b", ee = "Büro" }
          name     = each.key
          comment  = each.value
          map      = [{ node = "pve1", id = "10c4:ea60" }]
        }"#,
    )
    .apply_only();
    for (name, comment) in [
        ("aa", "Офис"),
        ("bb", "Büro ✓"),
        ("cc", "100% of %41"),
        ("dd", "a%20b"),
        ("ee", "Büro"),
    ] {
        let bare = json!({"description": comment, "map": ["node=pve1,id=10c4:ea60"]});
        call(
            &cluster,
            "PUT",
            &format!("/cluster/mapping/usb/{name}"),
            bare,
        );
    }
    tf.assert_settled();
}

#[test]
fn text_that_proxmox_cannot_keep_is_refused_with_the_cause() {
    let cluster = cluster(Version::Pve9);
    let tf = as_root(&cluster);
    for (line, lines, cause, attributes) in [
        (
            "0",
            "0",
            "takes for empty",
            "comment comment comment comment comment comment comment description description description domain",
        ),
        (
            "a\nb",
            "a",
            "one line",
            "comment comment domain domain entrypoint kvm_arguments username",
        ),
        ("voilà", "мех\na", "cuts it in half", "comment comment"),
    ] {
        let errors = tf.var("line", line).var("lines", lines).plan_fails();
        let mut refused: Vec<_> = errors
            .iter()
            .filter(|error| error.text().contains(cause))
            .map(|error| error.summary.trim_start_matches("Invalid "))
            .collect();
        refused.sort_unstable();
        assert_eq!(refused.join(" "), attributes, "{errors}");
    }

    tf.var("line", "a ").var("lines", "a");
    tf.edit("text@pve", "büro@pve")
        .edit("text@example.com", "офис@example.com");
    let errors = tf.edit("\"example.com\"", "\"büro.example\"").plan_fails();
    errors.saying("must be an email address").at("email");
    errors.saying("must hold DNS names").at("domain");
    let errors = tf.config(TEXTS).edit("text@pve", "büro@pve").plan_fails();
    errors.saying("not ASCII").at("user_id");
    errors.saying("ends in a space");
}
