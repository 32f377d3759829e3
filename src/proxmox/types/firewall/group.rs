//! `proxmox_virtual_environment_cluster_firewall_security_group`

use anyhow::Result;
use async_trait::async_trait;
use pve::api::{self, Phrase, Request};
use serde_json::Value as Json;
use tfplugin::{Apply, Attr, Diagnostics, Plan, Refresh, Resource, Schema, Value};

use super::rule::{self, Owner, blocks_from, rules_in};
use super::rule_list::RuleList;
use super::scope::{Indexes, Scope};
use super::{
    LOCK_PATIENCE, Origin, comment_attribute, conclude_create, in_the_way, lower_case,
    may_have_happened, name_attribute, plan_id_from_name,
};
use crate::proxmox::Proxmox;
use crate::proxmox::checks::Needs;
use crate::proxmox::object::binding::trimmed_text;

const NO_EFFECT: &str = "Has no effect: a security group belongs to the cluster.";

pub struct SecurityGroup;

fn path(group: &Value) -> Vec<String> {
    Scope::Cluster.path(&["groups", lower_case(&group["name"]).text()])
}

/// With the name that it has, this renames the group or changes its comment.
async fn create_or_rename(pve: &Proxmox, group: &Value, name: Option<&Value>) -> api::Result<()> {
    let request = Request::post(Scope::Cluster.path(&["groups"]))
        .param("group", lower_case(&group["name"]))
        .param("comment", trimmed_text(&group["comment"]))
        .maybe("rename", name.map(lower_case));
    let outcome = pve.api.run(request, LOCK_PATIENCE).await;
    pve.shared::<Indexes>().0.forget();
    outcome
}

/// `None` on proof that there is no such group.
async fn rows(pve: &Proxmox, group: &Value) -> api::Result<Option<Json>> {
    match pve.api.send(Request::get(path(group))).await {
        Err(error) if error.is(Phrase::NoSuchSecurityGroup) => Ok(None),
        rows => rows.map(Some),
    }
}

async fn rules(pve: &Proxmox, group: &Value) -> api::Result<Option<RuleList>> {
    let rows = rows(pve, group).await?;
    Ok(rows.map(|rows| RuleList::new(path(group), &rows)))
}

async fn write_rules(pve: &Proxmox, group: &Value) -> Result<()> {
    let mut list = RuleList::fetch(pve, path(group)).await?;
    list.turn_into(pve, &rules_in(&group["rule"])).await
}

#[async_trait]
impl Resource<Proxmox> for SecurityGroup {
    fn schema(&self) -> Schema {
        let attributes = vec![
            Attr::legacy_id("The group's name."),
            name_attribute(
                "The group's name. Renaming it updates the rules that use it.",
                18,
            ),
            comment_attribute("A note on the group."),
            rule::blocks(),
            Attr::string("node_name", NO_EFFECT),
            Attr::int("vm_id", NO_EFFECT),
            Attr::int("container_id", NO_EFFECT),
        ];
        Schema::new("A named list of firewall rules, which the rules of the cluster, nodes and guests can include.", attributes)
            .legacy()
            .import_id("`<name>`").identified_as("{name}").needs("`Sys.Audit` and `Sys.Modify` on `/`")
    }

    fn validate(&self, config: &Value, diagnostics: &mut Diagnostics) {
        for name in ["node_name", "vm_id", "container_id"] {
            if !config[name].is_empty() && config[name].is_known() {
                let detail = "A security group belongs to the cluster. To apply it to a node or a guest, name it as `security_group` in their firewall rules.";
                diagnostics.warn(name, format!("{name} has no effect"), detail);
            }
        }
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        plan_id_from_name(plan);
        rule::plan(plan, Owner::Group);
        if let Some(pve) = pve.filter(|_| plan.writes()) {
            let mut needs = Needs::default();
            Scope::Cluster.needs(&mut needs);
            pve.check(needs, &mut plan.diagnostics).await;
        }
        Ok(())
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let (planned, name) = (&apply.planned, apply.planned["name"].text());
        let held = rules(pve, planned).await?;
        let was_there = held.is_some();
        if held.is_some_and(|list| !list.besides(&planned["rule"]).is_empty()) {
            let what = format!(
                "Security group {name} exists, with rules that this resource does not list."
            );
            return Err(in_the_way(&what, name).into());
        }
        let named = create_or_rename(pve, planned, was_there.then_some(&planned["name"])).await;
        let origin = Origin::of(was_there, may_have_happened(&named));
        let outcome = match named {
            Ok(()) => write_rules(pve, planned).await,
            Err(error) => Err(error.into()),
        };
        conclude_create(apply, origin, outcome)
    }

    async fn read(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        let Some(rows) = rows(pve, &refresh.prior).await? else {
            return Ok(None);
        };
        let name = lower_case(&refresh.prior["name"]);
        let comment = Scope::Cluster
            .comment_of(pve, ("groups", "group"), name.text())
            .await?;
        let group = refresh.prior.clone().with("comment", comment);
        Ok(Some(group.with("rule", blocks_from(&rows))))
    }

    async fn update(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let (prior, planned) = (&apply.prior, &apply.planned);
        if let Some(list) = rules(pve, prior).await? {
            list.check_unchanged(&format!("Security group {}", prior["name"]), apply)?;
        }
        if prior["name"] != planned["name"] || prior["comment"] != planned["comment"] {
            create_or_rename(pve, planned, Some(&prior["name"])).await?;
            apply.state = planned.clone().with("rule", &prior["rule"]);
        }
        write_rules(pve, planned).await
    }

    async fn delete(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        if let Some(mut list) = rules(pve, &apply.prior).await? {
            list.check_unchanged(&format!("Security group {}", apply.prior["name"]), apply)?;
            list.turn_into(pve, &[]).await?;
            pve.api
                .run(Request::delete(path(&apply.prior)), LOCK_PATIENCE)
                .await?;
        }
        Ok(())
    }

    async fn import(&self, _: &Proxmox, id: &str) -> Result<Value> {
        Ok(Value::object([("id", id.into()), ("name", id.into())]))
    }
}
