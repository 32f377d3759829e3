//! Explains missing privileges: which, what each is needed for, and how to grant them.

use std::collections::BTreeMap;

use super::{Demand, Finding, Need, PlannedAccess};
use crate::proxmox::Proxmox;

/// The privileges that are missing on one path.
#[derive(Default)]
struct Lack<'a> {
    at: &'a str,
    purposes: BTreeMap<&'static str, Vec<&'a str>>,
    is_certain: bool,
}

/// "for `a`" and "for `b`" read "for `a`, `b`".
fn join(purposes: &[&str]) -> String {
    let names = Vec::from_iter(purposes.iter().filter_map(|it| it.strip_prefix("for ")));
    let listed = (!names.is_empty()).then(|| format!("for {}", names.join(", ")));
    let others = purposes.iter().filter(|it| !it.starts_with("for "));
    Vec::from_iter(others.map(|it| it.to_string()).chain(listed)).join(", and ")
}

impl Proxmox {
    /// One finding for each path, with the attribute at which to report it.
    pub(super) async fn explain_lacks(&self, lacking: &[&Demand]) -> Vec<(String, Finding)> {
        let mut lacks: BTreeMap<&str, Lack> = BTreeMap::new();
        for Demand { at, purpose, need } in lacking {
            if let Need::Privilege { paths, any_of } = need
                && let (Some(path), Some(privilege)) = (paths.first(), any_of.first())
            {
                let lack = lacks.entry(path).or_insert_with(|| Lack {
                    at,
                    ..Lack::default()
                });
                lack.purposes.entry(privilege).or_default().push(purpose);
                lack.is_certain |= !self.is_granted_in_this_run(paths, any_of).await;
            }
        }
        let mut findings = Vec::new();
        for (path, lack) in lacks {
            let privileges = Vec::from_iter(lack.purposes.keys().copied());
            let uses = (lack.purposes.iter())
                .map(|(privilege, purposes)| format!("{privilege} is needed {}.", join(purposes)));
            let advice = match lack.is_certain {
                true => self.cluster.how_to_grant(path, &privileges).await,
                false => "This run also changes access in a way that may grant it first.".into(),
            };
            let finding = Finding {
                certain: lack.is_certain,
                summary: format!("Missing privileges on {path}"),
                detail: format!(
                    "{} lacks {} on {path}.\n\n{}\n\n{advice}",
                    self.api.credentials().principal(),
                    privileges.join(", "),
                    Vec::from_iter(uses).join("\n")
                ),
            };
            findings.push((lack.at.to_owned(), finding));
        }
        findings
    }

    async fn is_granted_in_this_run(&self, paths: &[String], privileges: &[&str]) -> bool {
        let (planned, principal) = (PlannedAccess::so_far(), self.api.credentials().principal());
        if planned.pools_of(paths).any(Option::is_none) {
            return true;
        }
        if !planned.has_grants() {
            return false;
        }
        let roles = self.cluster.access_list("roles").await.unwrap_or_default();
        let is_given_on = |path: &String| {
            (privileges.iter()).any(|privilege| planned.gives(principal, path, privilege, &roles))
        };
        paths.iter().any(is_given_on)
    }
}
