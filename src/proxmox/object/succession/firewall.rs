//! A guest's firewall as heirlooms: each alias, each IP set, the rules and the options.

use anyhow::{Result, ensure};
use pve::api::{self, Fields, Request};
use pve::guest::Guest;
use serde_json::{Value as Json, json};

use super::restoration::parameters;
use super::{Heirloom, Link};
use crate::proxmox::Proxmox;

/// What Proxmox works out for itself.
const DERIVED: &[&str] = &["ipversion", "pos", "errors"];

fn path(guest: &Guest, part: &str) -> Vec<String> {
    let steps = Vec::from_iter(["firewall"].into_iter().chain(part.split('/')));
    guest.path(&steps)
}

async fn read(pve: &Proxmox, guest: &Guest, part: &str) -> api::Result<Json> {
    Ok(pve.visible(path(guest, part)).await?.unwrap_or_default())
}

/// Each comes after those that it may refer to, and the switch comes last.
pub(super) async fn parts_of(pve: &Proxmox, guest: &Guest) -> api::Result<Vec<Heirloom>> {
    let mut parts = Vec::new();
    for alias in read(pve, guest, "aliases").await?.rows() {
        parts.push((format!("aliases/{}", alias.text("name")), alias.clone()));
    }
    for set in read(pve, guest, "ipset").await?.rows() {
        let part = format!("ipset/{}", set.text("name"));
        let entries = read(pve, guest, &part).await?;
        parts.push((part, json!({ "set": set, "entries": entries })));
    }
    let rules = read(pve, guest, "rules").await?;
    parts.extend((!rules.rows().is_empty()).then(|| ("rules".into(), rules)));
    let options = read(pve, guest, "options").await?;
    parts.extend((!parameters(&options, &[]).is_empty()).then(|| ("options".into(), options)));
    let vmid = guest.vmid;
    let heirloom = |(part, detail): (String, Json)| {
        let part = part.to_lowercase();
        Heirloom::new(Link::Firewall { vmid, part }, &detail)
    };
    Ok(parts.into_iter().map(heirloom).collect())
}

/// Proxmox keeps, and ignores, a row that names an alias which has gone, but takes no new one. That must not cost
/// the other rows.
async fn add_each<'a>(
    pve: &Proxmox,
    rows: impl Iterator<Item = &'a Json>,
    post: impl Fn(&Json) -> Request,
) -> Result<()> {
    let mut failures = Vec::new();
    for row in rows {
        if let Err(error) = pve.write_back(post(row)).await {
            let settings = parameters(row, DERIVED).into_iter();
            let settings = Vec::from_iter(settings.map(|(key, value)| format!("{key}={value}")));
            failures.push(format!("{} ({error:#})", settings.join(" ")));
        }
    }
    ensure!(
        failures.is_empty(),
        "all is back but {}",
        failures.join("; ")
    );
    Ok(())
}

/// A clone comes with its template's firewall, and keeps whatever part of it that has.
pub(super) async fn restore(pve: &Proxmox, heir: &Guest, part: &str, old: &Json) -> Result<()> {
    let post =
        |to: &str, row: &Json| Request::post(path(heir, to)).params(parameters(row, DERIVED));
    let settings =
        |rows: &Json| Vec::from_iter(rows.rows().iter().map(|it| parameters(it, DERIVED)));
    let (list, name) = part.split_once('/').unwrap_or((part, ""));
    let present = read(pve, heir, list).await?;
    let is_named = |row: &&Json| row.text("name").eq_ignore_ascii_case(name);
    let namesake = present.rows().iter().find(is_named);
    let is_same = match (list, namesake) {
        ("aliases", Some(alias)) => alias["cidr"] == old["cidr"],
        ("aliases", None) => return pve.write_back(post(list, old)).await,
        ("ipset", Some(_)) => settings(&read(pve, heir, part).await?) == settings(&old["entries"]),
        ("ipset", None) => {
            pve.write_back(post(list, &old["set"])).await?;
            add_each(pve, old["entries"].rows().iter(), |it| post(part, it)).await?;
            true
        }
        ("rules", _) if present.rows().is_empty() => {
            // A new rule goes to the top.
            add_each(pve, old.rows().iter().rev(), |it| post(part, it)).await?;
            true
        }
        ("rules", _) => settings(&present) == settings(old),
        // A template's options must not leave a guest open that was behind its firewall.
        _ if parameters(&present, &[]).is_empty()
            || (old.flag("enable") && !present.flag("enable")) =>
        {
            let request = Request::put(path(heir, part)).repeatable();
            return pve.write_back(request.params(parameters(old, &[]))).await;
        }
        _ => parameters(&present, &[]) == parameters(old, &[]),
    };
    ensure!(is_same, "the new guest has its template's instead");
    Ok(())
}
