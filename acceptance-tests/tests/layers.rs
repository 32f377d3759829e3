//! Who may import whom, where Cargo cannot say.

use std::collections::BTreeSet;
use std::path::Path;

use acceptance_tests::programs;

/// The first name after each `prefix` in the source below `folder`.
fn named_after(prefix: &str, folder: &Path) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for path in folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        if path.is_dir() {
            names.extend(named_after(prefix, &path));
            continue;
        }
        let source = std::fs::read_to_string(path).unwrap();
        for rest in source.split(prefix).skip(1) {
            let is_name = |c: char| c.is_alphanumeric() || c == '_';
            let items = match rest.strip_prefix('{') {
                Some(group) => group.split('}').next().unwrap(),
                None => rest.split(|c| !is_name(c)).next().unwrap(),
            };
            names.extend(
                items
                    .split(',')
                    .map(|item| item.trim().split("::").next().unwrap().to_owned()),
            );
        }
    }
    names
}

/// No folder names one that comes before it, or with `apart`, any other.
fn assert_layered(root: &str, prefix: &str, folders: &[&str], apart: bool) {
    for (index, folder) in folders.iter().enumerate() {
        let named = named_after(prefix, &programs::repository().join(root).join(folder));
        let barred = if apart { folders } else { &folders[..index] };
        let found = barred
            .iter()
            .find(|other| *other != folder && named.contains(**other));
        assert_eq!(found, None, "{root}/{folder} imports it");
    }
}

#[test]
fn no_layer_imports_one_above_it() {
    let proxmox = ["types", "guest", "object", "config", "checks", "storage"];
    assert_layered("src/proxmox", "crate::proxmox::", &proxmox, false);
    assert_layered(
        "crates/pve/src",
        "crate::",
        &["guest", "cluster", "api", "ids"],
        false,
    );
    assert_layered("src", "crate::", &["cli", "proxmox", "run"], false);
    assert_layered("src", "crate::", &["cli", "consul", "run"], false);
    assert!(
        named_after(
            "crate::proxmox::",
            &programs::repository().join("src/proxmox/types")
        )
        .contains("object")
    );
}

#[test]
fn providers_subjects_and_ssh_stand_apart() {
    assert_layered("src", "crate::", &["consul", "proxmox", "puppetca"], true);
    for other in ["api", "cluster", "guest", "ids"] {
        assert_layered("crates/pve/src", "crate::", &["ssh", other], true);
    }
    let entries = programs::repository()
        .join("src/proxmox/types")
        .read_dir()
        .unwrap()
        .flatten();
    let subjects = Vec::from_iter(
        entries
            .filter(|it| it.path().is_dir())
            .map(|it| it.file_name().into_string().unwrap()),
    );
    let subjects = Vec::from_iter(subjects.iter().map(String::as_str));
    assert_layered("src/proxmox/types", "types::", &subjects, true);
}
