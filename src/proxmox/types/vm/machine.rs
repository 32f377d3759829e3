//! The machine version that Proxmox pins for Windows, which minds its hardware changing.
//!
//! `q35` and `pc` name a family, and a version of it that a Windows VM is pinned at satisfies them.

use pve::api::Options;
use pve::ids::PropertyString;
use tfplugin::Value;

/// `None` while the system is unknown.
fn runs_windows(options: &Options, wanted: &Value) -> Option<bool> {
    let system = wanted.at("operating_system.0.type");
    let present = options.get("ostype").unwrap_or_default();
    (system.is_known()).then(|| system.filled().unwrap_or(present).starts_with('w'))
}

/// What is `asked` for, at the version that the VM is pinned at if that is of its family.
fn at_pinned_version(options: &Options, asked: &str) -> Option<PropertyString> {
    let (present, mut asked) = (options.properties("machine"), PropertyString::parse(asked));
    let pinned = present.head("type")?;
    let family = match pinned.rsplit_once('-')?.0 {
        "pc-q35" => "q35",
        "pc-i440fx" | "pc" => "pc",
        "virt" => "virt",
        _ => return None,
    };
    if asked.head("type").unwrap_or("pc") != family {
        return None;
    }
    asked.set_head("type", Some(pinned)).ok()?;
    Some(asked)
}

fn is_pinned_form(options: &Options, asked: &str) -> bool {
    let properties = |machine: &PropertyString| {
        let named = machine.parts().filter_map(|(name, value)| {
            let name = name.filter(|name| *name != "type")?;
            Some(format!("{name}={value}"))
        });
        std::collections::BTreeSet::from_iter(named)
    };
    at_pinned_version(options, asked)
        .is_some_and(|pinned| properties(&pinned) == properties(&options.properties("machine")))
}

/// Keeps the spelling that `prior` has, for as long as the VM satisfies it.
pub fn keep_stored(state: &mut Value, prior: &Value, options: &Options) {
    if let Some(asked) = prior["machine"].filled()
        && runs_windows(options, state) == Some(true)
        && is_pinned_form(options, asked)
    {
        state.set("machine", asked);
    }
}

/// Plans no change where the VM satisfies what is asked for.
pub fn plan(planned: &mut Value, prior: &Value, options: &Options) {
    let is_satisfied = (planned["machine"].as_str()).is_some_and(|asked| {
        planned["machine"] != prior["machine"] && is_pinned_form(options, asked)
    });
    match runs_windows(options, planned) {
        Some(true) if is_satisfied => planned.set("machine", &prior["machine"]),
        None if is_satisfied => planned.set("machine", Value::Unknown),
        _ => {}
    }
}

/// Proxmox pins a version when it makes the template, or when a clone becomes a Windows VM.
pub fn doubt_pin(foreseen: &mut Value, options: &Options) {
    let either = [&*foreseen, &Value::Null].map(|it| runs_windows(options, it));
    if either != [Some(false); 2] {
        foreseen.set("machine", Value::Unknown);
    }
}

/// `wanted` with a machine that may be written without losing the pin.
pub fn keeping_the_pin(wanted: &Value, prior: &Value, options: &Options) -> Value {
    let written = match wanted["machine"].as_str() {
        _ if wanted["machine"] == prior["machine"] => None,
        _ if runs_windows(options, wanted) != Some(true) => None,
        Some(asked) if is_pinned_form(options, asked) => options.get("machine").map(str::to_owned),
        Some(asked) => at_pinned_version(options, asked).map(|pinned| pinned.to_string()),
        None => None,
    };
    match written {
        Some(machine) => wanted.clone().with("machine", machine),
        None => wanted.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_windows_vm_keeps_its_version_within_its_family() {
        // The system, the VM's machine, the configured one, and what is written.
        for (system, present, asked, written) in [
            ("win11", "pc-q35-8.1", "q35", "pc-q35-8.1"),
            ("win11", "pc-q35-9.2+pve1", "type=q35", "pc-q35-9.2+pve1"),
            (
                "win11",
                "pc-q35-8.1",
                "q35,viommu=intel",
                "pc-q35-8.1,viommu=intel",
            ),
            ("win11", "pc-q35-8.1,viommu=intel", "q35", "pc-q35-8.1"),
            ("win10", "pc-i440fx-8.1", "", "pc-i440fx-8.1"),
            ("win10", "pc-i440fx-8.1", "q35", "q35"),
            ("win11", "pc-q35-8.1", "pc-q35-9.0", "pc-q35-9.0"),
            ("l26", "pc-q35-8.1", "q35", "q35"),
        ] {
            let options = Options::from_iter([("ostype", system), ("machine", present)]);
            let wanted = Value::object([("machine", asked.into())]);
            let kept = keeping_the_pin(&wanted, &Value::Null, &options);
            assert_eq!(kept["machine"].text(), written, "{asked} on {present}");
        }
    }
}
