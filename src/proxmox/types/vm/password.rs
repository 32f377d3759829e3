//! The cloud-init password, which Proxmox takes and never shows again.
//!
//! The state holds a mask, as under bpg. A salted hash in the private state shows an edit.

use std::num::NonZeroU32;

use aws_lc_rs::pbkdf2;
use serde::{Deserialize, Serialize};
use tfplugin::{Apply, Plan, Private, Value};

use super::blocks::MASKED_PASSWORD;

const ACCOUNT: &str = "initialization.0.user_account.0";

const SEAL: &str = "password";
/// Each plan pays this for each VM, which is about 3 ms.
const ROUNDS: NonZeroU32 = NonZeroU32::new(10_000).unwrap();

#[derive(Serialize, Deserialize)]
struct Seal {
    salt: String,
    hash: String,
    /// It is of the configured password, which was never sent.
    is_assumed: bool,
}

impl Seal {
    fn of(password: &str, salt: String) -> Self {
        let (algorithm, mut hash) = (pbkdf2::PBKDF2_HMAC_SHA256, [0; 32]);
        pbkdf2::derive(
            algorithm,
            ROUNDS,
            salt.as_bytes(),
            password.as_bytes(),
            &mut hash,
        );
        let hash = hex::encode(hash);
        Self {
            salt,
            hash,
            is_assumed: false,
        }
    }
}

/// Plans a password as unknown, so that the mask that the apply leaves contradicts nothing.
pub fn veil(plan: &mut Plan) {
    let password = plan.planned.at(ACCOUNT)["password"].filled();
    if plan.writes()
        && password.is_some_and(|it| it != MASKED_PASSWORD)
        && let Some(account) = plan.planned.at_mut(ACCOUNT)
    {
        account.set("password", Value::Unknown);
    }
}

pub fn unveil(apply: &mut Apply) {
    let account = apply.planned.at_mut(ACCOUNT);
    if let Some(account) = account.filter(|it| it["password"].is_unknown()) {
        account.set("password", &apply.config.at(ACCOUNT)["password"]);
    }
}

pub fn conceal(config: &Value, state: &mut Value, private: &mut Private) {
    let Some(account) = state.at_mut(ACCOUNT) else {
        return;
    };
    let password = match account["password"].filled() {
        None => {
            private.remove(SEAL);
            return;
        }
        Some(MASKED_PASSWORD) if private.get::<Seal>(SEAL).is_some() => None,
        // The configured one is taken for the VM's, as in `plan`, so that its next edit shows.
        Some(MASKED_PASSWORD) => config.at(ACCOUNT)["password"].filled(),
        sent => sent,
    };
    if let Some(password) = password.filter(|it| *it != MASKED_PASSWORD) {
        let salt = hex::encode(rand::random::<[u8; 16]>());
        let is_assumed = account["password"].text() == MASKED_PASSWORD;
        private.set(
            SEAL,
            Seal {
                is_assumed,
                ..Seal::of(password, salt)
            },
        );
    }
    account.set("password", MASKED_PASSWORD);
}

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

/// After an import, or under bpg, there is no hash of the password. Sending it again would
/// make cloud-init run again, so that waits until something else in the block changes.
pub fn plan(planned: &mut Value, prior: &Value, config: &Value, private: &Private) {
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
    if let Some(seal) = private.get::<Seal>(SEAL) {
        let password = written["password"].as_str();
        if password.is_none_or(|it| Seal::of(it, seal.salt.clone()).hash != seal.hash) {
            return;
        }
        if !seal.is_assumed {
            return account.set("password", MASKED_PASSWORD);
        }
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
