//! `discover` writes every declared object, with every attribute set, so that it only imports.

use acceptance_tests::{Action, Plan, Scenario};
use pve_sandbox::Sandbox;

use crate::sample::{self, Sample};
use crate::workspace::{InProcess, Workspace};

#[test]
fn one_of_every_object_is_discovered_and_plans_no_change() {
    // Samples share names, so they take several clusters.
    let mut clusters: Vec<(Sandbox, Vec<Sample>)> = Vec::new();
    for sample in sample::all() {
        match clusters.iter_mut().find(|(pve, _)| sample.joins(pve)) {
            Some((_, held)) => held.push(sample),
            None => {
                let pve = sample.cluster();
                (InProcess::new(&sample.name, &pve).apply(&sample.second())).unwrap();
                clusters.push((pve, vec![sample]));
            }
        }
    }
    let mut faults = Vec::new();
    for (pve, samples) in &clusters {
        let tf = Scenario::new().with_sandbox(pve);
        tf.log_in_as_root(pve);
        let found = tf.tool(&["discover", "--all", "--resources"]).succeeds();
        for variable in found
            .stdout
            .lines()
            .filter_map(|it| it.strip_prefix("variable \""))
        {
            let name = variable.trim_end_matches("\" {");
            let held = samples
                .iter()
                .find(|it| name.starts_with(&it.name["proxmox_".len()..]));
            let second = held.map(Sample::second).unwrap_or_default();
            match name.ends_with("_data") {
                true => tf.var(name, second["data"].to_string()),
                false => tf.var(name, second["http_proxy"].as_str().unwrap_or("secret")),
            };
        }
        // Proxmox cannot say how a fixed object was made.
        for sample in samples.iter().filter(|it| !it.is_fixed) {
            if !found
                .stdout
                .contains(&format!("resource \"{}\"", sample.name))
            {
                faults.push(format!("no {}: {}", sample.name, found.stderr));
            }
        }
        let run = tf.config(&found.stdout).run(&["plan", "-json"]);
        faults.extend((run.code != Some(0)).then(|| run.to_string()));
        let changes = Plan::of(&run)
            .actions
            .into_iter()
            .filter(|it| it.1 != Action::Import);
        faults.extend(changes.map(|it| format!("{it:?}")));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
