//! The cloud-init password, which Proxmox takes and never shows again.

use tfplugin::Value;

use super::blocks::MASKED_PASSWORD;

const ACCOUNT: &str = "initialization.0.user_account.0";

/// Keeps what the state knows of a password that the server only says is there.
pub fn keep_stored(fresh: &mut Value, prior: &Value) {
    let (Some(account), stored) = (fresh.at_mut(ACCOUNT), prior.at(ACCOUNT)) else {
        return;
    };
    if account["password"].is_empty() {
        // So that a write-only password that was removed by hand is sent again.
        account.set("password_wo_version", Value::Null);
    } else if !stored["password"].is_empty() || !stored["password_wo_version"].is_null() {
        account.set("password", &stored["password"]);
    } else {
        account.set("password", MASKED_PASSWORD);
    }
}

/// After an import, or under bpg, the state does not know the password. Sending it again would
/// make cloud-init run again, so that waits until something else in the block changes.
pub fn plan(planned: &mut Value, prior: &Value, config: &Value) {
    let written = config.at(ACCOUNT);
    let Some(account) = planned.at_mut(ACCOUNT) else {
        return;
    };
    if !written["password_wo_version"].is_null() {
        account.set(
            "password",
            prior.at(ACCOUNT)["password"].as_str().map(|_| ""),
        );
        return;
    }
    if prior.at(ACCOUNT)["password"].text() != MASKED_PASSWORD || written["password"].is_empty() {
        return;
    }
    account.set("password", MASKED_PASSWORD);
    let changes_anyway = planned["initialization"] != prior["initialization"];
    let password = if config["initialization"].is_known() {
        written["password"].clone()
    } else {
        Value::Unknown
    };
    if let Some(account) = planned.at_mut(ACCOUNT).filter(|_| changes_anyway) {
        account.set("password", password);
    }
}

/// `planned` with the write-only password in the place of the plain one, if it is due. For
/// deciding only: the result must reach neither plan nor state.
pub fn with_secret(planned: &Value, prior: &Value, config: &Value) -> Value {
    let mut wanted = planned.clone();
    let written = config.at(ACCOUNT);
    let due = !written["password_wo_version"].is_null()
        && written["password_wo_version"] != prior.at(ACCOUNT)["password_wo_version"];
    if let Some(account) = wanted.at_mut(ACCOUNT).filter(|_| due) {
        account.set("password", &written["password_wo"]);
    }
    wanted
}
