//! Each node: whether it answers, its storages, and SSH and sudo on it.

use futures::future::join_all;
use pve::api::Result;
use pve::cluster::{Node, NodeStatus, Storage};
use pve::ssh::{Destination, QM, WriteAccess};

use super::report::Report;
use crate::proxmox::Proxmox;
use crate::proxmox::checks::Need;
use crate::proxmox::storage::Volume;

/// Each type of content, and what a node cannot hold without it.
const CONTENTS: [(&str, &str); 6] = [
    ("images", "VM disks"),
    ("rootdir", "container disks"),
    ("iso", "ISO images or cloud-init seeds"),
    ("vztmpl", "container templates"),
    ("import", "disk images to import"),
    ("snippets", "snippets"),
];

pub async fn examine(pve: &Proxmox, report: &mut Report) -> Result<()> {
    let nodes = pve.cluster.nodes().await?;
    for findings in join_all(nodes.iter().map(|node| examine_node(pve, node))).await {
        report.append(findings);
    }
    if !pve.ssh.is_requested() {
        let detail = "Snippets and a few options of guests need it; all else works without. \
                      To check it, give --ssh-username with --ssh-private-key-file or --ssh-agent, or --ssh alone.";
        report.note("ssh", "Not configured", detail);
    }
    Ok(())
}

async fn examine_node(pve: &Proxmox, row: &Node) -> Report {
    let (node, mut report) = (row.name.clone(), Report::default());
    if row.status == NodeStatus::Offline {
        report.fail(
            "node",
            format!("{node} is offline"),
            "On another node, see:\n\n  pvecm status",
        );
        return report;
    }
    let listed = match pve.cluster.storages(&node).await {
        Ok(listed) => listed,
        Err(error) => {
            report.fail("node", format!("{node} does not answer"), error.to_string());
            return report;
        }
    };
    report.pass("node", format!("{node} is online"));
    let enabled = Vec::from_iter(listed.iter().filter(|storage| storage.is_enabled));
    storages(pve, &node, &enabled, &mut report).await;
    if pve.ssh.is_requested() {
        ssh(pve, &node, &enabled, &mut report).await;
    }
    report
}

async fn storages(pve: &Proxmox, node: &str, enabled: &[&Storage], report: &mut Report) {
    if enabled.is_empty() {
        let detail = "The list leaves out storages on which the caller has neither Datastore.Audit nor Datastore.AllocateSpace.";
        return report.fail("storage", format!("{node} lists no storage"), detail);
    }
    let (active, inactive): (Vec<&Storage>, Vec<&Storage>) =
        enabled.iter().partition(|storage| storage.is_active);
    if !active.is_empty() {
        let names: Vec<_> = active.iter().map(|storage| storage.id.clone()).collect();
        report.pass("storage", format!("{node} has {}", names.join(", ")));
    }
    for storage in inactive.iter().map(|storage| storage.id.clone()) {
        let detail = format!("On {node}, see:\n\n  pvesm status --storage {storage}");
        report.fail("storage", format!("{node} cannot reach {storage}"), detail);
    }
    let directory = enabled
        .iter()
        .find(|storage| storage.kind == "dir")
        .or(enabled.first());
    for (content, what) in CONTENTS {
        let Some(candidate) =
            directory.filter(|_| !enabled.iter().any(|storage| storage.takes(content)))
        else {
            continue;
        };
        let need = Need::Storage {
            node: node.into(),
            storage: candidate.id.clone(),
            content: content.into(),
        };
        for (_, finding) in pve.examine(&need.into()).await {
            report.note(
                "storage",
                format!("{node} has no storage for {what}"),
                finding.detail,
            );
        }
    }
}

async fn ssh(pve: &Proxmox, node: &str, storages: &[&Storage], report: &mut Report) {
    match pve.ssh.login(node).await {
        Ok(login) => report.pass(
            "ssh",
            format!(
                "{node}: logged in as {} with {}",
                login.route, login.credential
            ),
        ),
        Err(error) => {
            return report.fail("ssh", format!("{node}: cannot log in"), error.to_string());
        }
    }
    // Its lack is the safer set-up, and the plan of a disk that needs it says so.
    if pve.ssh.may_run(node, &[QM]).await.is_ok() {
        report.pass("sudo", format!("{node}: may run qm, which amounts to root"));
    }
    for storage in storages.iter().filter(|storage| storage.takes("snippets")) {
        let storage = storage.id.clone();
        let summary = |verdict: &str| format!("{node}: {verdict} snippets to {storage}");
        match snippet_access(pve, node, &storage).await {
            Ok(WriteAccess::Direct) => report.pass("ssh", summary("may write")),
            Ok(WriteAccess::Sudo) => report.pass("ssh", summary("may write") + " through sudo"),
            Ok(WriteAccess::Unknown) => report.note(
                "ssh",
                summary("may or may not write"),
                "The account runs no commands, so only an upload can tell.",
            ),
            Err(error) => report.fail("ssh", summary("may not write"), format!("{error:#}")),
        }
    }
}

async fn snippet_access(pve: &Proxmox, node: &str, storage: &str) -> anyhow::Result<WriteAccess> {
    let volume = Volume {
        node: node.into(),
        storage: storage.into(),
        content: "snippets".into(),
        name: "user-data.yaml".into(),
    };
    let destination = Destination {
        directory: volume.directory(pve).await?,
        name: volume.name,
        mode: None,
        sftp_only: false,
    };
    Ok(pve.ssh.write_access(node, &destination).await?)
}
