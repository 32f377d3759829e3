//! `proxmox_virtual_environment_role`

use anyhow::Result;
use async_trait::async_trait;
use pve::api::{Fields, Options, Phrase};
use pve::ids::split_list;
use serde_json::Value as Json;
use tfplugin::{Attr, Plan, Value};

use super::fields::plain_name;
use super::supply;
use crate::proxmox::Proxmox;
use crate::proxmox::checks::Finding;
use crate::proxmox::object::binding::Bind;
use crate::proxmox::object::succession::Parent;
use crate::proxmox::object::{Hooks, Names, Object, Outdates, Update};

fn attributes() -> Vec<Attr> {
    vec![
        Attr::legacy_id("The role's name."),
        plain_name(Attr::string(
            "role_id",
            "The role's name; it may not begin with `PVE`.",
        ))
        .required()
        .replaces(),
        Attr::string_set("privileges", "What the role allows, such as `VM.Audit`.")
            .required()
            .matching(
                r"[A-Za-z.]+",
                "a list with one privilege in each item, such as `VM.Audit`",
            )
            .key("privs")
            .absent(Value::List(Vec::new())),
    ]
}

pub fn role() -> Object {
    let doc = "A named set of privileges.";
    Object {
        legacy: true,
        update: Update::Whole,
        gone: Some(Phrase::NoSuchGroupOrRole),
        outdates: Outdates::Lists,
        write_with: Some(("/access", "Sys.Modify")),
        options: |reply| {
            let granted = Options::from_reply(reply);
            let names: Vec<_> = granted.iter().map(|(name, _)| name).collect();
            Options::from_iter([("privs", names.join(","))])
        },
        is_listed: |row| !row.flag("special"),
        as_parent: |id| Some(Parent::Role(id)),
        hooks: &Role,
        ..Object::new(
            Names::Long("role"),
            "access/roles/{role_id=roleid}",
            doc,
            attributes,
        )
    }
}

/// Why the cluster whose roles are `roles` would refuse this one: the attribute and the cause.
fn refusal(role: &Value, roles: &Json) -> Option<(&'static str, String)> {
    let id = role["role_id"].text();
    let named = |name: &str| roles.rows().iter().find(|row| row.text("roleid") == name);
    if named(id).map_or(id.to_uppercase().starts_with("PVE"), |row| {
        row.flag("special")
    }) {
        let cause = "Built-in roles are fixed, and names that begin with PVE are kept for them. Choose another name.";
        return Some(("role_id", cause.into()));
    }
    let all = named("Administrator")?.text("privs");
    let unknown = role["privileges"]
        .strings()
        .filter(|name| !split_list(&all).any(|known| known == *name));
    let causes = unknown.map(|name| match split_list(&all).find(|known| known.eq_ignore_ascii_case(name)) {
        Some(known) => format!("{name} is spelt {known}."),
        None if name == "VM.Monitor" => "Proxmox VE 9 dropped VM.Monitor; VM.GuestAgent.Audit reads a guest's addresses.".into(),
        None => format!("This cluster has no privilege {name}; `pveum role list` shows them all under Administrator."),
    });
    let causes: Vec<_> = causes.collect();
    (!causes.is_empty()).then(|| ("privileges", causes.join("\n")))
}

struct Role;

#[async_trait]
impl Hooks for Role {
    async fn plan(&self, pve: &Proxmox, plan: &mut Plan) -> Result<()> {
        if pve.checks_enabled()
            && let Some((at, detail)) =
                refusal(&plan.planned, &*pve.cluster.access_list("roles").await?)
        {
            let summary = "Proxmox would refuse this role".into();
            let finding = Finding {
                certain: true,
                summary,
                detail,
            };
            plan.diagnostics.push(finding.into_diagnostic().at(at));
        }
        supply::of_role(pve, plan).await;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_role_is_refused_for_a_reserved_name_or_an_unknown_privilege() {
        let roles = json!([
            {"roleid": "Administrator", "privs": "Sys.Audit,VM.Audit", "special": 1},
            {"roleid": "PVEFromBefore", "privs": "", "special": 0},
        ]);
        for (id, privilege, cause) in [
            ("Mine", "VM.Audit", None),
            ("PVEFromBefore", "VM.Audit", None),
            ("pveMine", "VM.Audit", Some("another name")),
            ("Administrator", "VM.Audit", Some("are fixed")),
            ("Mine", "vm.audit", Some("is spelt VM.Audit")),
            ("Mine", "VM.Monitor", Some("VM.GuestAgent.Audit")),
            ("Mine", "VM.Fly", Some("no privilege VM.Fly")),
        ] {
            let found = refusal(
                &json!({"role_id": id, "privileges": [privilege]}).into(),
                &roles,
            );
            assert_eq!(found.is_some(), cause.is_some(), "{id} {privilege}");
            assert!(
                found
                    .unwrap_or_default()
                    .1
                    .contains(cause.unwrap_or_default())
            );
        }
    }
}
