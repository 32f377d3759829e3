//! `proxmox_virtual_environment_firewall_rules`

use anyhow::Result;
use async_trait::async_trait;
use tfplugin::{Apply, Attr, Diagnostic, Diagnostics, Plan, Refresh, Resource, Schema, Value};

use super::rule::{self, Owner, blocks_from, rules_in};
use super::rule_list::RuleList;
use super::scope::{self, Scope};
use super::{Origin, conclude_create, in_the_way, lockout};
use crate::proxmox::Proxmox;

const NEEDS: &str = "`Sys.Audit` and `Sys.Modify` on `/` for the cluster, the same on `/nodes/<node_name>` for a node, or `VM.Audit` and `VM.Config.Network` on `/vms/<vm_id>` for a guest";

pub struct Rules;

/// The resource owns the whole list, so a create must not find rules that it would remove.
fn conflict(scope: &Scope, list: &RuleList, planned: &Value) -> Option<Diagnostic> {
    let others = list.besides(&planned["rule"]).len();
    let what =
        format!("The firewall of {scope} has {others} rule(s) that this resource does not list.");
    (others > 0).then(|| in_the_way(&what, &scope.to_string()))
}

#[async_trait]
impl Resource<Proxmox> for Rules {
    fn schema(&self) -> Schema {
        let own = vec![Attr::legacy_id("An opaque id."), rule::blocks()];
        Schema::new("All the firewall rules of the cluster, a node or a guest, in order.", scope::with_selector(own))
            .legacy()
            .import_id("`cluster`, `node/<node_name>`, `vm/<node_name>/<vm_id>` or `container/<node_name>/<container_id>`").with_identity(scope::identity(&["node_name"])).needs(NEEDS)
    }

    fn validate(&self, config: &Value, diagnostics: &mut Diagnostics) {
        scope::validate(config, diagnostics);
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        let of_guest = matches!(Scope::of(&plan.planned), Scope::Guest { .. });
        rule::plan(plan, if of_guest { Owner::Guest } else { Owner::Host });
        if let Some(pve) = pve {
            lockout::warn_of_lost_rules(pve, plan).await;
        }
        if let (Some(scope), Some(pve)) = (scope::plan(pve, plan).await, pve)
            && plan.creates()
            && plan.planned["rule"].is_known()
            && let Ok(list) = RuleList::fetch(pve, scope.path(&["rules"])).await
        {
            // Only a doubt: the same run may destroy the resource or the guest that has them.
            plan.diagnostics
                .extend(conflict(&scope, &list, &plan.planned).map(Diagnostic::softened));
        }
        Ok(())
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let scope = Scope::of(&apply.planned);
        scope.ensure_exists(pve).await?;
        let mut list = RuleList::fetch(pve, scope.path(&["rules"])).await?;
        if let Some(conflict) = conflict(&scope, &list, &apply.planned) {
            return Err(conflict.into());
        }
        if apply.planned["id"].is_unknown() {
            apply.planned.set("id", scope.hashed_id("rule", "rules"));
        }
        let was_there = !list.is_empty();
        let outcome = list.turn_into(pve, &rules_in(&apply.planned["rule"])).await;
        conclude_create(apply, Origin::of(was_there, list.is_edited), outcome)
    }

    async fn read(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        let rows = Scope::of(&refresh.prior).read(pve, &["rules"]).await?;
        Ok(rows.map(|rows| refresh.prior.clone().with("rule", blocks_from(&rows))))
    }

    async fn update(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let scope = Scope::of(&apply.planned);
        scope.ensure_exists(pve).await?;
        let mut list = RuleList::fetch(pve, scope.path(&["rules"])).await?;
        list.check_unchanged(&format!("The firewall of {scope}"), apply)?;
        list.turn_into(pve, &rules_in(&apply.planned["rule"])).await
    }

    async fn delete(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let scope = Scope::of(&apply.prior);
        let Some(rows) = scope.read(pve, &["rules"]).await? else {
            return Ok(());
        };
        let mut list = RuleList::new(scope.path(&["rules"]), &rows);
        let not_in_the_plan = list.besides(&apply.prior["rule"]);
        list.turn_into(pve, &not_in_the_plan).await
    }

    async fn import_by_identity(&self, pve: &Proxmox, identity: &Value) -> Result<Value> {
        self.import(pve, &scope::import_id(pve, identity).await?)
            .await
    }

    async fn import(&self, _: &Proxmox, id: &str) -> Result<Value> {
        let scope = Scope::parse(id)?;
        Ok(scope
            .attributes()
            .with("id", scope.hashed_id("rule", "rules")))
    }
}
