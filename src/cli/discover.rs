//! `discover`: `import` blocks for what a cluster already has.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::Write;

use anyhow::{Result, anyhow, bail, ensure};
use pve::api::{Fields, Request};
use pve::cluster::GuestRow;
use serde_json::Value as Json;
use tokio_util::sync::CancellationToken;

use super::connection::{Connection, without_switch};
use crate::proxmox::Proxmox;

#[derive(clap::Args)]
pub struct Args {
    /// Only this pool and its guests. Repeat it for several
    #[arg(long, value_name = "POOL")]
    pool: Vec<String>,
    /// Only the guests on this node, and their pools. Repeat it for several
    #[arg(long, value_name = "NODE")]
    node: Vec<String>,
    /// Only the guests with this tag, and their pools. Repeat it for guests that have them all
    #[arg(long, value_name = "TAG")]
    tag: Vec<String>,
    #[command(flatten)]
    connection: Connection,
}

struct Import {
    /// The resource type, without its prefix.
    kind: &'static str,
    label: String,
    /// Tells it from others with the same label.
    suffix: String,
    id: String,
}

pub async fn run(args: Args) -> Result<()> {
    let pve = Proxmox::new(&args.connection.arguments(), CancellationToken::new())?;
    pve.try_login()
        .await
        .map_err(|problem| anyhow!("{}: {}", problem.summary, without_switch(&problem.detail)))?;
    let trimmed = |names: &[String]| {
        names
            .iter()
            .map(|name| name.trim().to_owned())
            .collect::<Vec<_>>()
    };
    let (only_pools, only_nodes, tags) =
        (trimmed(&args.pool), trimmed(&args.node), trimmed(&args.tag));

    let nodes = pve.cluster.nodes().await?;
    let nodes = BTreeSet::from_iter(nodes.iter().map(|node| &node.name));
    for node in &only_nodes {
        ensure!(
            nodes.contains(node),
            "the cluster has no node {node:?}; it has {nodes:?}"
        );
    }
    let listed = pve.api.send(Request::get(["pools"])).await?;
    let mut pools: BTreeSet<_> = listed.rows().iter().map(|row| row.text("poolid")).collect();
    if let Some(pool) = only_pools.iter().find(|pool| !pools.contains(*pool)) {
        if pve.cluster.hides_pool(pool).await? {
            bail!("{}", pve.cluster.explain_hidden_pool(pool).await);
        }
        bail!("the cluster has no pool {pool:?}; it has {pools:?}");
    }
    for (path, privilege, what) in [
        ("/vms", "VM.Audit", "guests"),
        ("/pool", "Pool.Audit", "pools"),
    ] {
        if !pve.cluster.may(path, privilege).await? {
            let advice = pve.cluster.how_to_grant(path, &[privilege]).await;
            eprintln!(
                "warning: without {privilege} on {path}, some {what} may be missing. {advice}\n"
            );
        }
    }

    let allows = |only: &[String], name: &String| only.is_empty() || only.contains(name);
    let listed = pve.cluster.guests().await?;
    let guests = Vec::from_iter(listed.values().filter(|guest| {
        allows(&only_pools, &guest.pool)
            && !guest.has_tag(crate::proxmox::HOLDER_TAG)
            && allows(&only_nodes, &guest.node)
            && tags.iter().all(|tag| guest.has_tag(tag))
    }));
    let by_guest = !only_nodes.is_empty() || !tags.is_empty();
    pools.retain(|pool| {
        allows(&only_pools, pool) && (!by_guest || guests.iter().any(|guest| guest.pool == *pool))
    });

    let mut imports: Vec<_> = pools.into_iter().map(pool_import).collect();
    for guest in &guests {
        imports.push(guest_import(&pve, guest).await);
    }
    if imports.is_empty() {
        eprintln!("Nothing was found.");
    }
    write!(std::io::stdout(), "{}", blocks(&imports))?;
    Ok(())
}

fn pool_import(id: String) -> Import {
    Import {
        kind: "pool",
        label: id.clone(),
        suffix: String::new(),
        id,
    }
}

async fn guest_import(pve: &Proxmox, guest: &GuestRow) -> Import {
    let (node, vmid, api_kind) = (
        guest.node.clone(),
        guest.vmid.to_string(),
        guest.kind.clone(),
    );
    let (kind, name_key) = if api_kind == "lxc" {
        ("container", "hostname")
    } else {
        ("vm", "name")
    };
    let mut label = guest.name.clone();
    // The cluster's list learns a new guest's name only with its next sample.
    if label.is_empty()
        && let Ok(config) = pve
            .api
            .send(Request::get(["nodes", &node, &api_kind, &vmid, "config"]).once())
            .await
    {
        label = config.text(name_key);
    }
    if label.is_empty() {
        label = vmid.clone();
    }
    Import {
        kind,
        label,
        suffix: format!("_{vmid}"),
        id: format!("{node}/{vmid}"),
    }
}

fn identifier(import: &Import) -> String {
    let name = import
        .label
        .to_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    match name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        true => name,
        false => format!("{}_{name}", import.kind),
    }
}

/// Guests that share a name all get their id added, so that none's name depends on their order.
fn addresses(imports: &[Import]) -> Vec<String> {
    let plain = |import: &Import| {
        format!(
            "proxmox_virtual_environment_{}.{}",
            import.kind,
            identifier(import)
        )
    };
    let mut uses = HashMap::new();
    for import in imports {
        *uses.entry(plain(import)).or_insert(0) += 1;
    }
    let mut taken = HashSet::new();
    let address = |import: &Import| {
        let mut address = plain(import);
        if uses[&address] > 1 {
            address += &import.suffix;
        }
        while !taken.insert(address.clone()) {
            address += "_2";
        }
        address
    };
    imports.iter().map(address).collect()
}

fn blocks(imports: &[Import]) -> String {
    let block = |(import, address): (&Import, String)| {
        let id = Json::from(import.id.as_str())
            .to_string()
            .replace("${", "$${")
            .replace("%{", "%%{");
        format!("import {{\n  to = {address}\n  id = {id}\n}}\n")
    };
    imports
        .iter()
        .zip(addresses(imports))
        .map(block)
        .collect::<Vec<_>>()
        .join("\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_names_give_valid_and_distinct_addresses(labels in prop::collection::vec("[aA12_./é\"-]{0,3}", 0..12)) {
            let imports: Vec<_> = labels.into_iter().map(pool_import).collect();
            let addresses = addresses(&imports);
            let valid = regex_lite::Regex::new(r"^proxmox_virtual_environment_pool\.[a-z][a-z0-9_]*$").unwrap();
            prop_assert!(addresses.iter().all(|address| valid.is_match(address)), "{addresses:?}");
            prop_assert_eq!(addresses.iter().collect::<HashSet<_>>().len(), imports.len());
        }
    }
}
