//! What there is to offer a host.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use russh::keys::PrivateKey;
use russh::keys::agent::AgentIdentity;

use super::hop::Hop;
use super::{Settings, keys};

/// Long enough to touch a hardware key or confirm in an agent.
pub const OFFER_TIMEOUT: Duration = Duration::from_secs(60);

pub enum Credential {
    Agent(Box<AgentIdentity>),
    Key(Arc<PrivateKey>),
    Password(String),
}

/// In the order in which they are offered, each with its name. What is unusable is noted in `tried`.
pub async fn gather(
    settings: &Settings,
    hop: &Hop,
    is_node: bool,
    tried: &mut Vec<String>,
) -> Vec<(String, Credential)> {
    let mut found = Vec::new();
    if settings.agent {
        let list = async {
            let mut agent = keys::connect_agent(settings.agent_socket.as_deref()).await?;
            agent
                .request_identities()
                .await
                .map_err(|error| error.to_string())
        };
        match tokio::time::timeout(OFFER_TIMEOUT, list)
            .await
            .unwrap_or(Err("it does not answer".into()))
        {
            Ok(identities) if identities.is_empty() => {
                tried.push("agent: it holds no key; run ssh-add".into())
            }
            Ok(identities) => found.extend(identities.into_iter().map(|identity| {
                (
                    format!("agent key {}", keys::describe(&identity.public_key())),
                    Credential::Agent(Box::new(identity)),
                )
            })),
            Err(cause) => tried.push(format!("agent: {cause}")),
        }
    }
    if let Some(key) = &settings.private_key {
        found.push((
            format!("private_key {}", keys::describe(key.public_key())),
            Credential::Key(key.clone()),
        ));
    }
    let names_key = !found.is_empty() || !hop.identity_files.is_empty();
    for file in &hop.identity_files {
        found.extend(key_in(file, "IdentityFile", settings, tried).await);
    }
    // The password is the node's: a jump host has no business seeing it.
    let password = settings.password.as_ref().filter(|_| is_node);
    if let Some(password) = password {
        found.push(("password".into(), Credential::Password(password.clone())));
    }
    if !names_key && (password.is_none() || settings.is_api_password) {
        for file in default_key_files(settings) {
            found.extend(key_in(&file, "default key", settings, tried).await);
        }
    }
    found
}

/// Those that exist, in the order in which `ssh` tries them.
pub fn default_key_files(settings: &Settings) -> Vec<PathBuf> {
    let in_home = |name| Some(settings.home.as_ref()?.join(".ssh").join(name));
    let names = ["id_rsa", "id_ecdsa", "id_ed25519"].into_iter();
    names
        .filter_map(in_home)
        .filter(|file| file.exists())
        .collect()
}

async fn key_in(
    file: &Path,
    kind: &str,
    settings: &Settings,
    tried: &mut Vec<String>,
) -> Option<(String, Credential)> {
    let name = format!("{kind} {}", file.display());
    let text = tokio::fs::read_to_string(file)
        .await
        .map_err(|error| error.to_string());
    let key = text.and_then(|text| {
        keys::parse_private_key(&text, settings.passphrase.as_deref()).map_err(|e| e.to_string())
    });
    let key = key
        .map_err(|cause| tried.push(format!("{name}: {cause}")))
        .ok()?;
    let name = format!("{name} {}", keys::describe(key.public_key()));
    Some((name, Credential::Key(Arc::new(key))))
}
