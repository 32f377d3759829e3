use acceptance_tests::{Action, Scenario, programs, sandbox};
use serde_json::{Value, json};

use super::*;

/// What Debian's cloud-init makes of an image. Mounting one needs root and a kernel driver, so
/// libarchive unpacks it.
fn read_by_cloud_init(tf: &Scenario, image: &Path) -> Value {
    let output = |program: &Path, arguments: &[&str]| {
        let output = tf.command(program, arguments).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let (image, seed) = (image.to_str().unwrap(), tempfile::tempdir().unwrap());
    let probed = output(&programs::find("blkid"), &["-p", "-o", "export", image]);
    assert!(
        probed.contains("\nLABEL=cidata\n") && probed.contains("\nTYPE=iso9660\n"),
        "{probed}"
    );
    output(
        &programs::find("bsdtar"),
        &["-xf", image, "-C", seed.path().to_str().unwrap()],
    );

    let launcher = std::fs::read_to_string(programs::find("cloud-init")).unwrap();
    let python = launcher
        .lines()
        .next()
        .unwrap()
        .trim_start_matches("#!")
        .trim();
    let script = "import json, sys
from cloudinit import helpers
from cloudinit.sources.DataSourceNoCloud import DataSourceNoCloud
source = DataSourceNoCloud({'datasource': {'NoCloud': {'fs_label': None}}}, None, helpers.Paths({}))
source.seed_dirs = [sys.argv[1]]
assert source._get_data()
print(json.dumps({'meta': source.metadata, 'user': source.userdata_raw, 'vendor': source.vendordata_raw,
                  'network': source.network_config}, default=bytes.decode))";
    serde_json::from_str(&output(
        Path::new(python),
        &["-c", script, seed.path().to_str().unwrap()],
    ))
    .unwrap()
}

pub fn seed(label: &str, body: &str) -> String {
    format!(
        "resource \"proxmox_cloud_init_seed\" \"{label}\" {{\nnode_name = \"pve1\"\ndatastore_id = \"local\"\nfile_name = \"{label}.iso\"\n{body}\n}}\n"
    )
}

#[test]
fn cloud_init_reads_a_seed_that_needed_no_ssh() {
    let pve = sandbox();
    let tf = Scenario::new().with_sandbox(&pve);
    let read = |label: &str| {
        read_by_cloud_init(
            &tf,
            &pve.storage_path("local")
                .join(format!("template/iso/{label}.iso")),
        )
    };
    let long = format!("#cloud-config\r\n# {}\r\n", "día 日本 ".repeat(500));
    tf.write("user.yaml", format!("\u{feff}{long}"));
    let full = r##"user_data      = file("user.yaml")
        meta_data      = yamlencode({ instance-id = "web-1", local-hostname = "web" })
        network_config = yamlencode({ version = 2, ethernets = { eth0 = { dhcp4 = true } } })
        vendor_data    = "#cloud-config\npackages: [curl]\n""##;
    let rest = r##"resource "terraform_data" "zone" { input = "UTC" }
        resource "terraform_data" "guest" { triggers_replace = proxmox_cloud_init_seed.plain.id }"##;
    let plain = r##"user_data = "#cloud-config\ntimezone: ${terraform_data.zone.output}\n""##;
    tf.config(seed("full", full) + &seed("twin", full) + &seed("plain", plain) + rest)
        .apply();

    let expected = json!({
        "meta": {"instance-id": "web-1", "local-hostname": "web", "dsmode": "net"},
        "user": long,
        "vendor": "#cloud-config\npackages: [curl]\n",
        "network": {"version": 2, "ethernets": {"eth0": {"dhcp4": true}}},
    });
    assert_eq!(read("full"), expected);
    assert_eq!(
        stored(&pve, "template/iso/full.iso"),
        stored(&pve, "template/iso/twin.iso")
    );
    let before = read("plain");

    plant(&pve, "template/iso/twin.iso", "overwritten");
    tf.edit("UTC", "Asia/Tokyo").apply().does(&[
        ("terraform_data.zone", Action::Update),
        ("proxmox_cloud_init_seed.plain", Action::Update),
        ("proxmox_cloud_init_seed.twin", Action::Update),
    ]);
    let after = read("plain");
    assert_eq!(
        (&after["user"], &after["network"]),
        (
            &json!("#cloud-config\ntimezone: Asia/Tokyo\n"),
            &Value::Null
        )
    );
    assert_ne!(after["meta"]["instance-id"], before["meta"]["instance-id"]);
    assert_eq!(
        stored(&pve, "template/iso/full.iso"),
        stored(&pve, "template/iso/twin.iso")
    );

    plant(&pve, "template/iso/other.iso", "an installer");
    tf.write("other.tf", seed("other", full));
    tf.apply_fails()
        .only()
        .at("file_name")
        .says("already exists");
    assert_eq!(stored(&pve, "template/iso/other.iso"), b"an installer");
    tf.import("proxmox_cloud_init_seed.other", "pve1/local:iso/other.iso");
    tf.apply();
    assert_eq!(read("other"), expected);

    tf.destroy();
    assert_eq!(listed(&pve, "template/iso"), [""; 0]);
}
