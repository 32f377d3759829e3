//! Warns before a firewall is left on with nothing that lets traffic in.

use pve::api::{Fields, Request};
use tfplugin::{Diagnostic, Plan, Value};

use super::rule::rules_in;
use super::scope::Scope;
use crate::proxmox::Proxmox;

const WHAT_REMAINS: &str = "Proxmox's own rules let in only the web interface, SSH and consoles, \
    from the cluster's own network and the IP set `management`.";
const WAY_OUT: &str = "To switch the firewall off, apply `enabled = false` on its `cluster_firewall` resource first, \
    or run as root on a node:\n\n  pvesh set /cluster/firewall/options --enable 0";

/// A security group may hold such a rule.
fn lets_in(object: &Value) -> bool {
    rules_in(object.get("rule")).iter().any(|rule| {
        let kind = rule.options.get("type");
        let accepts = kind == Some("in") && rule.action() == Some("ACCEPT");
        rule.is_enabled() && (accepts || kind == Some("group"))
    })
}

/// For the plan of a list of rules.
pub async fn warn_of_lost_rules(pve: &Proxmox, plan: &mut Plan) {
    let owner = match Scope::of(&plan.prior) {
        Scope::Cluster => "the cluster".to_owned(),
        Scope::Node(node) => format!("node {node}"),
        Scope::Guest { .. } => return,
    };
    if !lets_in(&plan.prior) || lets_in(&plan.planned) || !plan.config.is_known() {
        return;
    }
    let options = Request::get(Scope::Cluster.path(&["options"]));
    let Ok(options) = pve.api.send(options).await else {
        return;
    };
    let policy = Some(options.text("policy_in")).filter(|it| !it.is_empty());
    let policy = policy.unwrap_or("DROP".into());
    if options.flag("enable") && policy != "ACCEPT" {
        let detail = format!(
            "The firewall is on with input policy {policy}, and this removes every rule of {owner} that lets traffic in. \
             {WHAT_REMAINS} {WAY_OUT}"
        );
        let summary = format!("The firewall of {owner} loses its last allow rule");
        plan.diagnostics.warn("", summary, detail);
    }
}

/// For the destroy of the cluster's options.
pub fn warn_of_kept_policy(state: &Value) -> Option<Diagnostic> {
    let policy = state["input_policy"].filled().unwrap_or("DROP");
    let detail = format!(
        "Destroying this resource leaves the options as they are, whatever becomes of the rules. {WHAT_REMAINS} {WAY_OUT}"
    );
    let summary = format!("The cluster's firewall stays on, with input policy {policy}");
    (state["enabled"].is_true() && policy != "ACCEPT").then(|| Diagnostic::warning(summary, detail))
}
