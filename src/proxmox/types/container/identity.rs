//! Recognising the container that a state means. Containers have no UUID.
//!
//! A stranger under the same id usually gets the same root volume name, so that counts only for a
//! container that had no MAC address.

use pve::api::Options;
use pve::guest::Found;
use tfplugin::Value;

use super::layout::MOST_INTERFACES;
use super::volume::Volume;

/// The root volume, then each MAC address, separated by commas.
pub fn fingerprint(options: &Options) -> String {
    let root = Volume::at(options, "rootfs")
        .map(|volume| volume.id)
        .unwrap_or_default();
    let macs = (0..MOST_INTERFACES).filter_map(|number| {
        options
            .properties(&format!("net{number}"))
            .get("hwaddr")
            .map(str::to_uppercase)
    });
    Vec::from_iter(std::iter::once(root).chain(macs)).join(",")
}

/// The MAC addresses in a state or plan, as they follow the root volume in a fingerprint.
pub fn listed_macs(state: &Value) -> String {
    let macs = state["network_interface"]
        .items()
        .iter()
        .filter_map(|device| device["mac_address"].filled());
    macs.map(|mac| format!(",{}", mac.trim().to_uppercase().replace('-', ":")))
        .collect()
}

fn matches(recorded: &str, actual: &str) -> bool {
    match recorded.split_once(',') {
        Some((_, macs)) => macs
            .split(',')
            .any(|mac| actual.split(',').skip(1).any(|other| other == mac)),
        None => recorded.is_empty() || actual.split(',').next() == Some(recorded),
    }
}

/// bpg's state has no fingerprint, but its parts.
pub fn recorded(state: &Value) -> String {
    match state["fingerprint"].filled() {
        Some(recorded) => recorded.to_owned(),
        None => format!(
            "{}{}",
            state.at("disk.0.path_in_datastore"),
            listed_macs(state)
        ),
    }
}

pub fn evidence_of_stranger(recorded: &str, found: &Found) -> Option<String> {
    let actual = fingerprint(&found.options);
    (!matches(recorded, &actual)).then(|| format!(
        "The state is of a container with the root volume and MAC addresses {recorded}, but {} (named {:?}) has {actual}. \
         Changing every MAC address outside Terraform looks the same.",
        found.guest,
        found.options.get("hostname").unwrap_or_default()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mac_address_decides_and_else_the_root_volume() {
        for (recorded, actual, same) in [
            ("s:root,A,B", "moved:root,B,C", true),
            ("s:root,A", "s:root,B", false),
            ("s:root,A", "s:root", false),
            ("s:root", "s:root,A", true),
            ("s:root", "t:root", false),
            ("", "s:root,A", true),
        ] {
            assert_eq!(matches(recorded, actual), same, "{recorded} and {actual}");
        }
    }
}
