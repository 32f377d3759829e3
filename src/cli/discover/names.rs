//! The addresses of the resources.

use std::collections::{HashMap, HashSet};

use super::{Found, Origin};

fn plain(found: &Found) -> String {
    let Found {
        type_name, label, ..
    } = found;
    let name = label
        .to_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let kind = type_name
        .trim_start_matches("proxmox_")
        .trim_start_matches("virtual_environment_");
    match found.origin {
        Origin::Moved { .. } => format!("{type_name}.{label}"),
        _ if name.starts_with(|c: char| c.is_ascii_alphabetic()) => format!("{type_name}.{name}"),
        _ => format!("{type_name}.{kind}_{name}"),
    }
}

/// Guests that share a name all get their id added, so that none's name depends on their order.
pub fn addresses(found: &[Found], mut taken: HashSet<String>) -> Vec<String> {
    let mut uses = HashMap::new();
    for address in found.iter().map(plain).chain(taken.clone()) {
        *uses.entry(address).or_insert(0) += 1;
    }
    let address = |found: &Found| {
        let mut address = plain(found);
        if uses[&address] > 1 {
            address += &found.suffix;
        }
        while !taken.insert(address.clone()) {
            address += "_2";
        }
        address
    };
    found.iter().map(address).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_names_give_valid_and_distinct_addresses(labels in prop::collection::vec("[aA12_./é\"-]{0,3}", 0..12)) {
            let pool = |label: String| Found {
                type_name: "proxmox_virtual_environment_pool".into(),
                origin: Origin::Import(label.clone()),
                label,
                suffix: String::new(),
            };
            let found: Vec<_> = labels.into_iter().map(pool).collect();
            let held = "proxmox_virtual_environment_pool.a".to_owned();
            let addresses = addresses(&found, [held.clone()].into());
            let valid = regex_lite::Regex::new(r"^proxmox_virtual_environment_pool\.[a-z][a-z0-9_]*$").unwrap();
            prop_assert!(addresses.iter().all(|it| valid.is_match(it) && *it != held), "{addresses:?}");
            prop_assert_eq!(addresses.iter().collect::<HashSet<_>>().len(), found.len());
        }
    }
}
