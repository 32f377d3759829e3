//! Mistakes in cloud-config that nothing reports: the guest boots, and is not set up.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use tfplugin::Diagnostic;

/// Proxmox does not start a VM whose cloud-init snippet is larger.
pub const MAX_SNIPPET: u64 = 1 << 20;
/// The YAML parser takes time by the square of the depth.
const MAX_DEPTH: usize = 500;
const HEADER: &str = "#cloud-config";

const OWN_KEYS: [&str; 16] = [
    "apt",
    "bootcmd",
    "chpasswd",
    "disable_root",
    "fqdn",
    "growpart",
    "hostname",
    "manage_etc_hosts",
    "package_update",
    "package_upgrade",
    "packages",
    "runcmd",
    "ssh_authorized_keys",
    "ssh_pwauth",
    "users",
    "write_files",
];
/// Of meta data, Ignition, Butane, Talos, k3OS and Kubernetes, and of a part of a MIME message.
const FOREIGN_KEYS: [&str; 9] = [
    "k3os",
    "instance-id",
    "local-hostname",
    "ignition",
    "variant",
    "machine",
    "cluster",
    "apiVersion",
    "Content-Type",
];

/// What is wrong with a document that is meant as cloud-config. It never quotes the text, which may hold secrets.
pub fn flaw(name: &str, text: &str) -> Option<Diagnostic> {
    let body = text.trim_start_matches('\u{feff}');
    if text.len() as u64 > MAX_SNIPPET || depth(body) > MAX_DEPTH {
        return None;
    }
    // As cloud-init tells the kinds of user data apart.
    let first = body.trim_start().lines().next()?.trim_end().to_lowercase();
    let is_another_kind = [
        "#!",
        "## template:",
        "#cloud-config-",
        "#cloud-boothook",
        "#include",
        "#ps1",
        "#alpine-config",
    ];
    if is_another_kind.iter().any(|it| first.starts_with(it)) {
        return None;
    }
    let (summary, detail) = if !first.starts_with(HEADER) {
        let keys: BTreeMap<String, IgnoredAny> = serde_norway::from_str(body).ok()?;
        let own = OWN_KEYS.iter().find(|it| keys.contains_key(**it))?;
        // Meta data has no header, and may have nothing but a `hostname`.
        let is_meta_data = name.contains("meta") && *own == "hostname" && keys.len() == 1;
        if is_meta_data || FOREIGN_KEYS.iter().any(|it| keys.contains_key(*it)) {
            return None;
        }
        (
            format!("{name} lacks its {HEADER} line"),
            format!(
                "It has `{own}`, as cloud-config does. Cloud-init ignores user data and vendor data of that kind unless the first line is `{HEADER}`."
            ),
        )
    } else if body.len() < text.len() {
        (
            format!("{name} begins with a byte order mark"),
            format!(
                "Cloud-init does not see `{HEADER}` behind it, and ignores the document. Save the file as UTF-8 without one."
            ),
        )
    } else {
        let error = serde_norway::from_str::<IgnoredAny>(body).err()?;
        (
            format!("{name} is not valid YAML"),
            format!(
                "Cloud-init ignores a document that it cannot read: {error}. `yamlencode` writes valid YAML."
            ),
        )
    };
    Some(Diagnostic::warning(summary, detail))
}

pub fn too_large(name: &str, size: u64) -> Option<Diagnostic> {
    let detail = format!(
        "It has {size} bytes. Proxmox does not start a VM whose `initialization` names so large a snippet. \
         Have cloud-init fetch the large parts, or use a `proxmox_cloud_init_seed`, which takes 16 MiB."
    );
    (size > MAX_SNIPPET).then(|| Diagnostic::warning(format!("{name} is over 1 MiB"), detail))
}

fn depth(text: &str) -> usize {
    let levels = text.bytes().scan(0_usize, |level, byte| {
        *level = match byte {
            b'[' | b'{' => *level + 1,
            b']' | b'}' => level.saturating_sub(1),
            _ => *level,
        };
        Some(*level)
    });
    levels.max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_what_cloud_init_would_ignore_is_a_flaw() {
        for (text, summary) in [
            ("#cloud-config\npackages: [a]\n", ""),
            ("\r\n #Cloud-Config \r\npackages:\r\n- é\r\n", ""),
            ("#cloud-config\n", ""),
            (
                "#cloud-config\n---\na: &x 1\na: *x\nb: !!binary aGk=\nc: [\n1,\n]\n",
                "",
            ),
            ("#cloud-config\nusers:\n\t- a\n", "is not valid YAML"),
            (
                "#cloud-config\nruncmd:\n  - echo a: b: c\n",
                "is not valid YAML",
            ),
            ("#cloud-config\na: 1\n---\nb: 2\n", "is not valid YAML"),
            (
                "\u{feff}#cloud-config\na: 1\n",
                "begins with a byte order mark",
            ),
            ("packages: [a]\n", "lacks its #cloud-config line"),
            (
                "# cloud-config\r\nusers: []\r\n",
                "lacks its #cloud-config line",
            ),
            (
                "---\n#cloud-config\nruncmd: []\n",
                "lacks its #cloud-config line",
            ),
            ("#alpine-config\npackages: [a]\n", ""),
            ("#!/bin/sh\nusers: [\n", ""),
            ("## template: jinja\n#cloud-config\n{% if a %}\n", ""),
            ("#cloud-config-archive\n- type: text/x-shellscript\n", ""),
            (
                "Content-Type: multipart/mixed; boundary=b\n\n--b\n#cloud-config\nusers: []\n",
                "",
            ),
            (r#"{"ignition": {"version": "3.4.0"}, "users": []}"#, ""),
            (
                "version: v1alpha1\nmachine: {}\n---\napiVersion: v1alpha1\nhostname: a\n",
                "",
            ),
            (
                "apiVersion: v1alpha1\nkind: HostnameConfig\nhostname: a\n",
                "",
            ),
            ("instance-id: a\nhostname: a\n", ""),
            ("version: 2\nethernets: {}\n", ""),
            ("", ""),
        ] {
            let found = flaw("it", text).map(|it| it.summary.replacen("it ", "", 1));
            assert_eq!(found.unwrap_or_default(), summary, "{text:?}");
        }
    }

    #[test]
    fn a_name_like_that_of_meta_data_excuses_only_a_lone_hostname() {
        assert!(flaw("meta.yaml", "hostname: a").is_none());
        assert!(flaw("metal.yaml", "hostname: a\nusers: []").is_some());
        assert!(flaw("metabase.yaml", "#cloud-config\na: b: c").is_some());
    }

    #[test]
    fn deep_nesting_is_not_parsed() {
        assert!(flaw("it", &format!("{HEADER}\n{}", "[".repeat(1_000_000))).is_none());
    }

    proptest! {
        #[test]
        fn no_text_panics_or_is_quoted(parts in prop::collection::vec("[-:&*!|>%@\"'\\[\\]{},#? \t\né]{0,4}", 0..8)) {
            let text = format!("{HEADER}\n{}", parts.join("hunter2"));
            let found = flaw("it", &text);
            prop_assert!(found.is_none_or(|it| !it.detail.contains("hunter2")));
        }
    }
}
