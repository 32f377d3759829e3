//! The one certificate that a node can have beside Proxmox's own, be it uploaded or ordered.

use anyhow::Result;
use chrono::{DateTime, SecondsFormat};
use pve::api::{Fields, Request};
use serde_json::Value as Json;
use tfplugin::{Diagnostic, Plan, Value};

use crate::proxmox::Proxmox;
use crate::proxmox::checks::Needs;

pub async fn certificate(pve: &Proxmox, node: &str) -> Result<Option<Json>> {
    let all = pve
        .api
        .send(Request::get(["nodes", node, "certificates", "info"]))
        .await?;
    Ok((all
        .rows()
        .iter()
        .find(|it| it.text("filename") == "pveproxy-ssl.pem"))
    .cloned())
}

pub fn date(certificate: &Json, key: &str) -> Option<String> {
    let time = DateTime::from_timestamp(certificate.int(key)?, 0)?;
    Some(time.to_rfc3339_opts(SecondsFormat::Secs, true))
}

pub fn names(certificate: &Json) -> Value {
    Value::list(certificate["san"].rows().iter().filter_map(Json::as_str))
}

pub fn needs(node: &str) -> Needs {
    let mut needs = Needs::default();
    needs.node("node_name", node);
    needs.privilege("node_name", format!("/nodes/{node}"), "Sys.Modify");
    needs
}

/// Refuses a create where the node has one, unless the attribute `switch` allows that.
pub async fn obstacle(pve: &Proxmox, wanted: &Value, switch: &str) -> Result<Option<Diagnostic>> {
    let node = wanted["node_name"]
        .filled()
        .filter(|_| wanted[switch].is_empty());
    let Some(node) = node else { return Ok(None) };
    Ok(certificate(pve, node).await?.map(|held| {
        let detail = format!(
            "It is for {}. To replace it, set `{switch} = true`. To manage it, import it:\n\n  terraform import <address> {node}",
            held.text("subject")
        );
        Diagnostic::error(format!("Node {node} has a certificate already"), detail).at("node_name")
    }))
}

/// Only a doubt, since the create may be half of a replacement.
pub async fn warn_of_obstacle(pve: &Proxmox, plan: &mut Plan, switch: &str) {
    if plan.creates()
        && pve.checks_enabled()
        && let Ok(Some(mut problem)) = obstacle(pve, &plan.planned, switch).await
    {
        problem.detail += "\n\nUnless this run removes it first, the apply stops here.";
        plan.diagnostics.push(problem.softened());
    }
}

/// Leaves one that has taken its place since the refresh, and says whether there is such a one.
pub async fn remove(pve: &Proxmox, node: &str, fingerprint: &Value) -> Result<bool> {
    let Some(held) = certificate(pve, node).await? else {
        return Ok(false);
    };
    if fingerprint
        .filled()
        .is_some_and(|own| own != held.text("fingerprint"))
    {
        return Ok(true);
    }
    let request = Request::delete(["nodes", node, "certificates", "custom"]);
    pve.api
        .send(request.flag("restart", true).repeatable())
        .await?;
    Ok(false)
}
