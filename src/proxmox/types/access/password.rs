//! A user's password, which Proxmox takes and never gives back.

use anyhow::Result;
use pve::api::{Credentials, Request};
use tfplugin::{Apply, Attr, Plan, Value};

use crate::proxmox::Proxmox;
use crate::proxmox::checks::Finding;

pub fn attributes() -> [Attr; 3] {
    let password = |name, doc| {
        Attr::string(name, doc).validate(|password| match password.text().chars().count() {
            5..=64 => Ok(()),
            _ => Err(
                "must have 8 to 64 characters (at least 5 on early releases of Proxmox VE 8)"
                    .into(),
            ),
        })
    };
    [
        password("password", "The password. It is stored in the state.").sensitive(),
        password("password_wo", "The password, kept out of plan and state.")
            .write_only()
            .conflicts_with("password"),
        Attr::int(
            "password_wo_version",
            "Change this to set `password_wo` again.",
        ),
    ]
}

pub fn given(config: &Value) -> Option<&str> {
    config["password"]
        .filled()
        .or(config["password_wo"].filled())
}

/// The attribute whose password an update sets. Dropping a password leaves it as it is.
fn changed(config: &Value, prior: &Value, planned: &Value) -> Option<&'static str> {
    [
        ("password", "password"),
        ("password_wo", "password_wo_version"),
    ]
    .into_iter()
    .find(|(secret, trigger)| !config[*secret].is_empty() && planned[*trigger] != prior[*trigger])
    .map(|(secret, _)| secret)
}

pub async fn check(pve: &Proxmox, plan: &mut Plan) -> Result<()> {
    // A replacement is planned once more, as a create.
    if !pve.checks_enabled()
        || (!plan.creates() && plan.planned["user_id"] != plan.prior["user_id"])
    {
        return Ok(());
    }
    let attribute = match plan.creates() {
        true => ["password", "password_wo"]
            .into_iter()
            .find(|name| !plan.config[*name].is_empty()),
        false => changed(&plan.config, &plan.prior, &plan.planned),
    };
    let Some(attribute) = attribute else {
        return Ok(());
    };
    let short = given(&plan.config).is_some_and(|password| password.chars().count() < 8);
    let short = short && pve.cluster.release().await? >= (9, 0);
    let (certain, summary, detail) = if short {
        (
            true,
            "The password is too short",
            "Proxmox VE 9 wants at least 8 characters.".to_owned(),
        )
    } else if !plan.creates() && matches!(pve.api.credentials(), Credentials::Token(_)) {
        let detail = format!(
            "Proxmox lets no API token change the password of an existing user. Use a provider alias \
             with `username` and `password`, or leave the argument as it was and run as root on a node:\n\n  \
             pveum passwd '{}'",
            plan.prior["user_id"]
        );
        // An unknown password may turn out to be the old one.
        let certain =
            plan.planned["password"].is_known() && plan.planned["password_wo_version"].is_known();
        (
            certain,
            "Changing a password needs a password login",
            detail,
        )
    } else {
        return Ok(());
    };
    let finding = Finding {
        certain,
        summary: summary.into(),
        detail,
    };
    let diagnostics = &mut plan.diagnostics;
    match short {
        true => diagnostics.push(finding.into_diagnostic().at(attribute)),
        false => pve.report_on_login(attribute, finding, diagnostics).await,
    }
    Ok(())
}

pub async fn change(pve: &Proxmox, apply: &Apply) -> Result<()> {
    let Some(attribute) = changed(&apply.config, &apply.prior, &apply.planned) else {
        return Ok(());
    };
    let confirmation = match pve.api.credentials() {
        Credentials::Password { password, .. } if !pve.api.is_root() => Some(password),
        _ => None,
    };
    let request = Request::put(["access", "password"])
        .param("userid", &apply.planned["user_id"])
        .param("password", &apply.config[attribute])
        .maybe("confirmation-password", confirmation);
    pve.api.send(request).await?;
    Ok(())
}
