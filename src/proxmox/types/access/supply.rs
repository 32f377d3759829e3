//! Notes what a planned change to access will give, and to whom.
//!
//! The alias that is to gain a privilege may not see the ACL or the groups. So the alias that plans
//! the change also notes the existing grants and members through which it takes effect. Each note
//! follows the change's own checks, which it must not excuse.

use pve::api::Fields;
use pve::ids::split_list;
use serde_json::Value as Json;
use tfplugin::{Plan, Value};

use crate::proxmox::Proxmox;
use crate::proxmox::checks::Access;

fn name(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

fn will_apply(plan: &Plan) -> bool {
    plan.writes() && !plan.diagnostics.has_errors()
}

async fn note_members(pve: &Proxmox, group: &str) {
    let groups = pve.cluster.access_list("groups").await.unwrap_or_default();
    for row in groups
        .rows()
        .iter()
        .filter(|it| it.text("groupid") == group)
    {
        for user in split_list(&row.text("users")) {
            pve.supplies_access(Access::Member {
                user: Some(user.into()),
                group: Some(group.into()),
            });
        }
    }
}

/// `false` if the caller may not see them all.
async fn note_entries(pve: &Proxmox, is_concerned: impl Fn(&Json) -> bool) -> bool {
    let acl = pve.cluster.access_list("acl").await.unwrap_or_default();
    for entry in acl.rows().iter().filter(|entry| is_concerned(entry)) {
        pve.supplies_access(Access::of_entry(entry));
        if entry.text("type") == "group" {
            note_members(pve, &entry.text("ugid")).await;
        }
    }
    pve.api.is_root()
        || pve
            .cluster
            .may("/access", "Sys.Audit")
            .await
            .unwrap_or(false)
}

/// A grant of which only the holder or the role is known.
fn note_unseen_grant(pve: &Proxmox, kind: &str, holder: Option<String>, role: Option<String>) {
    pve.supplies_access(Access::Grant {
        kind: kind.into(),
        holder,
        path: None,
        propagate: true,
        role,
    });
}

/// `grant` has `path`, `role_id` and `propagate`.
pub async fn of_grant(pve: &Proxmox, plan: &Plan, kind: &str, holder: &Value, grant: &Value) {
    if !will_apply(plan) {
        return;
    }
    pve.supplies_access(Access::Grant {
        kind: kind.into(),
        holder: name(holder),
        path: grant["path"].as_str().map(super::grant::normal_path),
        propagate: grant["propagate"] != false.into(),
        role: name(&grant["role_id"]),
    });
    if let ("group", Some(group)) = (kind, holder.as_str()) {
        note_members(pve, group).await;
    }
}

pub async fn of_role(pve: &Proxmox, plan: &Plan) {
    let (role, privileges) = (&plan.planned["role_id"], &plan.planned["privileges"]);
    let Some(id) = role.as_str().filter(|_| will_apply(plan)) else {
        return;
    };
    pve.supplies_access(Access::Role {
        id: id.into(),
        privileges: (privileges.is_known()).then(|| privileges.strings().map(Into::into).collect()),
    });
    if !plan.creates() && !note_entries(pve, |entry| entry.text("roleid") == id).await {
        note_unseen_grant(pve, "user", None, name(role));
    }
}

/// For a user or a group.
pub async fn of_account(pve: &Proxmox, plan: &Plan, kind: &str) {
    let (planned, prior) = (&plan.planned, &plan.prior);
    let id = &planned[format!("{kind}_id").as_str()];
    if planned["acl"].is_unknown() {
        of_grant(pve, plan, kind, id, &Value::Unknown).await;
    }
    for block in planned["acl"].items() {
        if !prior["acl"].items().contains(block) {
            of_grant(pve, plan, kind, id, block).await;
        }
    }
    if kind != "user" || !will_apply(plan) {
        return;
    }
    pve.supplies_access(Access::Login(name(id)));
    if !planned["groups"].is_known() {
        return note_unseen_grant(pve, kind, name(id), None);
    }
    for group in planned["groups"].strings() {
        pve.supplies_access(Access::Member {
            user: name(id),
            group: Some(group.into()),
        });
        let is_held = |entry: &Json| entry.text("type") == "group" && entry.text("ugid") == group;
        if !prior["groups"].strings().any(|it| it == group) && !note_entries(pve, is_held).await {
            note_unseen_grant(pve, kind, name(id), None);
        }
    }
}

pub fn of_token(pve: &Proxmox, plan: &Plan) {
    if !will_apply(plan) {
        return;
    }
    let parts = name(&plan.planned["user_id"]).zip(name(&plan.planned["token_name"]));
    let id = parts.map(|(user, token)| format!("{user}!{token}"));
    // It comes to have whatever its user has.
    let separation = "privileges_separation";
    if plan.prior[separation].is_true() && !plan.planned[separation].is_true() {
        note_unseen_grant(pve, "token", id.clone(), None);
    }
    pve.supplies_access(Access::Login(id));
}
