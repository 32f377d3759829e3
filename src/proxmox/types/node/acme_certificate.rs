//! `proxmox_acme_certificate`
//!
//! The domains are options of the node, from which Proxmox orders the certificate and renews it.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use pve::api::{self, Fields, Options, Request};
use pve::ids::split_list;
use serde_json::Value as Json;
use tfplugin::{Apply, Attr, Diagnostics, Nesting, Plan, Refresh, Resource, Schema, Value};

use super::installed;
use crate::proxmox::Proxmox;
use crate::proxmox::checks::{Supply, is_supplied};

/// A DNS plugin may wait long for its record to spread.
const ORDER_PATIENCE: Duration = Duration::from_secs(3600);
/// The domains that have a plugin take one each.
const SLOTS: [&str; 6] = [
    "acmedomain0",
    "acmedomain1",
    "acmedomain2",
    "acmedomain3",
    "acmedomain4",
    "acmedomain5",
];

pub struct AcmeCertificate;

fn details() -> Vec<Attr> {
    let details = [
        Attr::string("certificate", "The certificate, in PEM format."),
        Attr::string("fingerprint", "Its SHA-256 fingerprint."),
        Attr::string("subject", "Whom it is for."),
        Attr::strings("subject_alternative_names", "The names that it is for."),
        Attr::string("issuer", "Who signed it."),
        Attr::string("not_before", "When it becomes valid."),
        Attr::string("not_after", "When it expires."),
    ];
    details.map(Attr::read_only).to_vec()
}

fn describe(held: &Json, stored: &Value) -> Value {
    (stored.clone().with("id", &stored["node_name"]))
        .with("certificate", held.text("pem"))
        .with("fingerprint", held.text("fingerprint"))
        .with("subject", held.text("subject"))
        .with("subject_alternative_names", installed::names(held))
        .with("issuer", held.text("issuer"))
        .with("not_before", installed::date(held, "notbefore"))
        .with("not_after", installed::date(held, "notafter"))
}

/// Each domain with its plugin and alias, in a form that has one spelling and no order.
fn meaning(domains: &Value) -> BTreeSet<[String; 3]> {
    let parts = |it: &Value| {
        let plugin = it["plugin"].filled().filter(|it| *it != "standalone");
        [
            it["domain"].text().to_lowercase(),
            plugin.unwrap_or_default().into(),
            it["alias"].text().to_lowercase(),
        ]
    };
    domains.items().iter().map(parts).collect()
}

fn domains_in(options: &Options) -> Vec<Value> {
    let entry = |domain: Option<&str>, plugin: Option<&str>, alias: Option<&str>| {
        Value::object([
            ("domain", domain.into()),
            ("plugin", plugin.into()),
            ("alias", alias.into()),
        ])
    };
    let acme = options.properties("acme");
    let plain =
        split_list(acme.get("domains").unwrap_or_default()).map(|it| entry(Some(it), None, None));
    let slots = SLOTS.into_iter().filter(|key| options.get(key).is_some());
    let slots = slots.map(|key| options.properties(key));
    plain
        .chain(slots.map(|it| entry(it.head("domain"), it.get("plugin"), it.get("alias"))))
        .collect()
}

/// The node's options for it, and no others.
fn options_for(wanted: &Value) -> api::Result<Options> {
    let (delegated, plain): (Vec<_>, Vec<_>) =
        (wanted["domains"].items().iter()).partition(|it| it["plugin"].filled().is_some());
    let plain = Vec::from_iter(plain.iter().map(|it| it["domain"].text())).join(";");
    let mut options = Options::default();
    options.edit("acme", |it| {
        it.set("account", wanted["account"].filled())?;
        it.set("domains", Some(plain.as_str()).filter(|it| !it.is_empty()))
    })?;
    for (slot, domain) in SLOTS.iter().zip(delegated) {
        let parts = ["domain", "plugin", "alias"];
        options.edit(slot, |it| {
            parts
                .iter()
                .try_for_each(|name| it.set(name, domain[*name].filled()))
        })?;
    }
    Ok(options)
}

async fn stored_options(pve: &Proxmox, node: &str) -> api::Result<Options> {
    let all = Options::from_reply(
        &pve.api
            .send(Request::get(["nodes", node, "config"]))
            .await?,
    );
    Ok(all
        .iter()
        .filter(|(key, _)| key.starts_with("acme"))
        .collect())
}

async fn store_options(pve: &Proxmox, node: &str, options: &Options) -> api::Result<Json> {
    let keys = SLOTS.into_iter().chain(["acme"]);
    let unused = Vec::from_iter(
        keys.filter(|key| options.get(key).is_none())
            .map(str::to_owned),
    );
    let request = Request::put(["nodes", node, "config"]).params(options.iter());
    pve.api.send(request.deleting(&unused).repeatable()).await
}

fn needs_order(planned: &Value, prior: &Value) -> bool {
    planned["account"] != prior["account"]
        || !planned["domains"].is_known()
        || meaning(&planned["domains"]) != meaning(&prior["domains"])
        || (!planned["force"].is_empty() && prior["force"].is_empty())
}

async fn order(pve: &Proxmox, apply: &mut Apply) -> Result<()> {
    let node = apply.planned["node_name"].text();
    let before = stored_options(pve, node).await.ok();
    store_options(pve, node, &options_for(&apply.planned)?).await?;
    let request = Request::post(["nodes", node, "certificates", "acme", "certificate"]);
    let ordered = pve
        .api
        .run(request.flag("force", true).starts_task(), ORDER_PATIENCE)
        .await;
    // A domain that cannot be proven would also stop the renewal of the certificate that stays.
    if let (Err(error), Some(before)) = (&ordered, before)
        && !error.is_uncertain()
        && let Err(error) = store_options(pve, node, &before).await
    {
        let summary = format!("Node {node} keeps the domains that could not be ordered");
        apply
            .diagnostics
            .warn("domains", summary, error.to_string());
    }
    ordered?;
    let held = installed::certificate(pve, node).await?;
    apply.state = describe(
        &held.context("the node has no certificate after the order")?,
        &apply.planned,
    );
    Ok(())
}

/// Only doubts, since a resource that has not been planned yet may make them.
async fn warn_of_missing(pve: &Proxmox, plan: &mut Plan) {
    let account = plan.planned["account"].filled().into_iter();
    let plugins =
        (plan.planned["domains"].items().iter()).filter_map(|it| it.get("plugin").filled());
    let wanted = (account.map(|name| (name, "account", "name", Supply::AcmeAccount(name))))
        .chain(plugins.map(|name| (name, "plugins", "plugin", Supply::AcmePlugin(name))));
    let mut missing = BTreeSet::new();
    for (name, list, column, supply) in Vec::from_iter(wanted) {
        if !is_supplied(supply)
            && let Ok(known) = pve.api.send(Request::get(["cluster", "acme", list])).await
            && !known.rows().iter().any(|it| it.text(column) == name)
        {
            missing.insert(format!(
                "There is no ACME {} {name}",
                list.trim_end_matches('s')
            ));
        }
    }
    for summary in missing {
        plan.diagnostics.warn(
            "",
            summary,
            "Unless this run makes it first, the order fails.",
        );
    }
}

#[async_trait]
impl Resource<Proxmox> for AcmeCertificate {
    fn schema(&self) -> Schema {
        let name = |name, doc| {
            Attr::string(name, doc).matching(r"[A-Za-z0-9*._-]*", "a name in ASCII, without spaces")
        };
        let domain = vec![
            name("domain", "A name that the certificate is for.").required(),
            name(
                "plugin",
                "The DNS plugin that proves it; else the node answers on port 80.",
            ),
            name(
                "alias",
                "The domain in which the plugin puts its record instead.",
            )
            .requires("plugin"),
        ];
        let own = vec![
            Attr::string("id", "The node's name.").read_only(),
            Attr::string("node_name", "The node.").required().replaces(),
            name("account", "The ACME account.").required(),
            Attr::nested("domains", Nesting::List, "The domains. Their order does not count.", domain).required(),
            Attr::bool("force", "Whether it may take the place of a certificate that the node has. Switching it on orders a new one.")
                .computed()
                .default(false),
        ];
        let doc = "A certificate for a node's API, which Proxmox orders through ACME and renews. Destroying this brings Proxmox's own back.";
        Schema::new(doc, [own, details()].concat())
            .import_id("`<node_name>`")
            .identified_as("{node_name}")
            .needs("`Sys.Modify` on `/` and on `/nodes/<node_name>`")
    }

    fn validate(&self, config: &Value, diagnostics: &mut Diagnostics) {
        let domains = &config["domains"];
        let names = BTreeSet::from_iter(meaning(domains).into_iter().map(|[name, ..]| name));
        let delegated = domains
            .items()
            .iter()
            .filter(|it| it.get("plugin").filled().is_some());
        let problem = match domains.items().len() {
            _ if !domains.is_known() => return,
            0 => "A certificate needs a domain.",
            count if count > names.len() => "Each domain may stand only once.",
            _ if delegated.count() > SLOTS.len() => {
                "Proxmox takes at most six domains that have a plugin."
            }
            _ => return,
        };
        diagnostics.error("domains", "Invalid domains", problem);
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        if !plan.writes() || !needs_order(&plan.planned, &plan.prior) {
            return Ok(());
        }
        for detail in details() {
            plan.planned.set(detail.name, Value::Unknown);
        }
        let pve = pve.filter(|pve| pve.checks_enabled());
        if let (Some(pve), Some(node)) = (pve, plan.planned["node_name"].filled()) {
            let mut needs = installed::needs(node);
            needs.privilege("domains", "/", "Sys.Modify");
            pve.check(needs, &mut plan.diagnostics).await;
            warn_of_missing(pve, plan).await;
            installed::warn_of_obstacle(pve, plan, "force").await;
        }
        Ok(())
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        match installed::obstacle(pve, &apply.planned, "force").await? {
            Some(obstacle) => Err(obstacle.into()),
            None => order(pve, apply).await,
        }
    }

    async fn read(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        let node = refresh.prior["node_name"].text();
        let Some(held) = installed::certificate(pve, node).await? else {
            return Ok(None);
        };
        let mut state = describe(&held, &refresh.prior);
        let options = match stored_options(pve, node).await {
            Err(error) if error.is_forbidden() && !refresh.imported => return Ok(Some(state)),
            options => options?,
        };
        // A domain that the certificate lacks is still to be ordered.
        let (mut domains, covered) = (domains_in(&options), installed::names(&held));
        domains.retain(|it| {
            covered
                .strings()
                .any(|name| name.eq_ignore_ascii_case(it["domain"].text()))
        });
        let domains = Value::List(domains);
        if refresh.imported || meaning(&domains) != meaning(&state["domains"]) {
            state.set("domains", domains);
        }
        state.set(
            "account",
            options
                .properties("acme")
                .get("account")
                .unwrap_or("default"),
        );
        Ok(Some(state))
    }

    async fn update(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        match apply.planned["fingerprint"].is_unknown() {
            true => order(pve, apply).await,
            false => Ok(()),
        }
    }

    async fn delete(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let node = apply.prior["node_name"].text();
        if !installed::remove(pve, node, &apply.prior["fingerprint"]).await? {
            store_options(pve, node, &Options::default()).await?;
        }
        Ok(())
    }

    async fn import(&self, _: &Proxmox, id: &str) -> Result<Value> {
        Ok(Value::object([("node_name", id.trim().into())]))
    }
}
