//! Offers each route its credentials, and keeps the record that a failure reports.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use russh::MethodKind;
use russh::client::{AuthResult, KeyboardInteractiveAuthResponse as Prompted};
use russh::keys::agent::AgentIdentity;
use russh::keys::{HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKey};

use super::connection::Connection;
use super::route::{self, Hop, Route, UserConfig};
use super::transport::{self, Failure, Session};
use super::{Error, Locator, Login, Settings, keys};

/// Long enough to touch a hardware key or confirm in an agent.
const OFFER_TIMEOUT: Duration = Duration::from_secs(60);

enum Credential {
    Agent(Box<AgentIdentity>),
    Key(Arc<PrivateKey>),
    Password(String),
}

pub async fn log_in(
    settings: &Settings,
    locate: &Locator,
    node: &str,
) -> Result<Connection, Error> {
    let mut report = Vec::new();
    let file = settings
        .home
        .as_deref()
        .map(UserConfig::load)
        .transpose()
        .unwrap_or_else(|cause| {
            tracing::warn!("~/.ssh/config is ignored: {cause}");
            report.push(format!("- ~/.ssh/config is ignored: {cause}"));
            None
        });
    let located = if settings.nodes.contains_key(node) {
        None
    } else {
        Some(locate(node.to_owned()).await)
    };
    let mut transient = false;
    if let Some(Err(cause)) = &located {
        report.push(format!(
            "- the cluster gave no address for the node: {cause}"
        ));
        transient = true;
    }
    let located = located.and_then(Result::ok);
    let local_user = std::env::var("USER")
        .or_else(|_| std::env::var("USERNAME"))
        .unwrap_or_else(|_| "root".into());
    let routes = route::routes(
        settings,
        &file.unwrap_or_default(),
        node,
        located.as_deref(),
        &local_user,
    );

    let has_credential =
        settings.agent || settings.private_key.is_some() || settings.password.is_some();
    let not_configured = |missing| {
        Err(Error::NotConfigured {
            node: node.to_owned(),
            missing,
        })
    };
    if routes.is_empty() && settings.username.is_none() && (report.is_empty() || transient) {
        return not_configured("SSH user name");
    }
    if report.is_empty()
        && !has_credential
        && routes
            .iter()
            .all(|route| route.node.identity_files.is_empty())
    {
        return not_configured("SSH key, agent or password");
    }

    for (index, route) in routes.iter().enumerate() {
        let mut tried = Vec::new();
        match follow(settings, node, route, &mut tried).await {
            Ok(connection) => {
                tracing::info!(
                    "logged in to node {node} over SSH as {route} with {}",
                    connection.login.credential
                );
                return Ok(connection);
            }
            Err(failure) => {
                let origin = if index == 0 && routes.len() > 1 {
                    " (from ~/.ssh/config)"
                } else {
                    ""
                };
                report.push(format!("- {route}{origin}: {failure}"));
                report.extend(tried.iter().map(|line| format!("    {line}")));
                transient |= matches!(failure, Failure::Unreachable(_));
                // The next route may reach the same host under another name, and take it for a new one.
                if matches!(failure, Failure::Impostor(_)) {
                    break;
                }
            }
        }
    }
    Err(Error::Login {
        node: node.to_owned(),
        report: report.join("\n"),
        transient,
    })
}

async fn follow(
    settings: &Settings,
    node: &str,
    route: &Route,
    tried: &mut Vec<String>,
) -> Result<Connection, Failure> {
    let mut jumps = Vec::new();
    for jump in &route.jumps {
        let entered = enter(settings, jump, jumps.last(), false, tried).await;
        let (session, _) = entered.map_err(|failure| {
            tried.insert(0, format!("this was at the jump host {jump}"));
            match failure {
                // That says nothing of the node, to which another route may lead.
                Failure::Impostor(cause) => Failure::Refused(cause),
                other => other,
            }
        })?;
        jumps.push(session);
        tried.clear();
    }
    let (session, credential) = enter(settings, &route.node, jumps.last(), true, tried).await?;
    let login = Login {
        node: node.to_owned(),
        user: route.node.user.clone(),
        route: route.to_string(),
        credential,
    };
    Ok(Connection::new(
        session,
        jumps,
        login,
        settings.agent_forwarding,
    ))
}

/// Logs in to one host, and names the credential that it accepted.
fn enter<'a>(
    settings: &'a Settings,
    hop: &'a Hop,
    via: Option<&'a Session>,
    is_node: bool,
    tried: &'a mut Vec<String>,
) -> BoxFuture<'a, Result<(Session, String), Failure>> {
    Box::pin(async move {
        let credentials = credentials(settings, hop, is_node, tried).await;
        if credentials.is_empty() {
            return Err(Failure::Refused(
                "there is no key or password to offer".into(),
            ));
        }
        let dial = || transport::dial(settings, hop, via, is_node && settings.agent_forwarding);
        let mut session = dial().await?;
        let mut methods = String::new();
        let mut is_stuck = false;
        for (position, (name, credential)) in credentials.into_iter().enumerate() {
            // A session whose offer was abandoned, as when an agent never signs, takes no other.
            if is_stuck {
                session = dial().await?;
            }
            let mut outcome = offer(settings, &mut session, &hop.user, &credential).await;
            // sshd hangs up after `MaxAuthTries`, which a well-stocked agent uses up on its own.
            if position > 0 && hung_up(&outcome, &session) {
                session = dial().await?;
                outcome = offer(settings, &mut session, &hop.user, &credential).await;
            }
            is_stuck = outcome.is_err();
            match outcome {
                Ok(AuthResult::Success) => return Ok((session, name)),
                Ok(AuthResult::Failure {
                    remaining_methods,
                    partial_success,
                }) => {
                    tried.push(format!(
                        "{name}: {}",
                        if partial_success {
                            "accepted, but not enough"
                        } else {
                            "refused"
                        }
                    ));
                    if !remaining_methods.is_empty() {
                        methods = remaining_methods
                            .iter()
                            .map(<&str>::from)
                            .collect::<Vec<_>>()
                            .join(", ");
                    }
                }
                Err(cause) => tried.push(format!("{name}: {cause}")),
            }
        }
        Err(match methods.as_str() {
            "" => Failure::Unreachable("the server ended the login".into()),
            _ => Failure::Refused(format!(
                "the login was refused (the server takes: {methods})"
            )),
        })
    })
}

fn hung_up(outcome: &Result<AuthResult, String>, session: &Session) -> bool {
    match outcome {
        Ok(AuthResult::Success) => false,
        Ok(AuthResult::Failure {
            remaining_methods, ..
        }) => remaining_methods.is_empty(),
        Err(_) => session.is_closed(),
    }
}

/// In the order in which they are offered, each with its name. What is unusable is noted in `tried`.
async fn credentials(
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
    for file in &hop.identity_files {
        let name = format!("IdentityFile {}", file.display());
        let text = tokio::fs::read_to_string(file)
            .await
            .map_err(|error| error.to_string());
        match text.and_then(|text| {
            keys::parse_private_key(&text, settings.passphrase.as_deref())
                .map_err(|e| e.to_string())
        }) {
            Ok(key) => found.push((
                format!("{name} {}", keys::describe(key.public_key())),
                Credential::Key(Arc::new(key)),
            )),
            Err(cause) => tried.push(format!("{name}: {cause}")),
        }
    }
    // The password is the node's: a jump host has no business seeing it.
    if let Some(password) = settings.password.as_ref().filter(|_| is_node) {
        found.push(("password".into(), Credential::Password(password.clone())));
    }
    found
}

async fn offer(
    settings: &Settings,
    session: &mut Session,
    user: &str,
    credential: &Credential,
) -> Result<AuthResult, String> {
    let exchange = async {
        match credential {
            Credential::Key(key) => {
                let key = PrivateKeyWithHashAlg::new(
                    key.clone(),
                    rsa_hash(session, key.public_key()).await,
                );
                session
                    .authenticate_publickey(user, key)
                    .await
                    .map_err(|error| error.to_string())
            }
            Credential::Agent(identity) => {
                let mut agent = keys::connect_agent(settings.agent_socket.as_deref()).await?;
                let hash = rsa_hash(session, &identity.public_key()).await;
                let outcome = match AgentIdentity::clone(identity) {
                    AgentIdentity::PublicKey { key, .. } => {
                        session
                            .authenticate_publickey_with(user, key, hash, &mut agent)
                            .await
                    }
                    AgentIdentity::Certificate { certificate, .. } => {
                        session
                            .authenticate_certificate_with(user, certificate, hash, &mut agent)
                            .await
                    }
                };
                outcome.map_err(|error| error.to_string())
            }
            Credential::Password(password) => offer_password(session, user, password)
                .await
                .map_err(|error| error.to_string()),
        }
    };
    tokio::time::timeout(OFFER_TIMEOUT, exchange)
        .await
        .unwrap_or(Err("no answer".into()))
}

async fn rsa_hash(session: &Session, key: &PublicKey) -> Option<HashAlg> {
    if !key.algorithm().is_rsa() {
        return None;
    }
    session
        .best_supported_rsa_hash()
        .await
        .ok()
        .flatten()
        .unwrap_or(Some(HashAlg::Sha256))
}

/// Sends the password only to a server that takes one, outright or at PAM's single prompt.
async fn offer_password(
    session: &mut Session,
    user: &str,
    password: &str,
) -> Result<AuthResult, russh::Error> {
    let refusal = session.authenticate_none(user).await?;
    let AuthResult::Failure {
        remaining_methods, ..
    } = &refusal
    else {
        return Ok(refusal);
    };
    if remaining_methods.contains(&MethodKind::Password) {
        return session.authenticate_password(user, password).await;
    }
    if !remaining_methods.contains(&MethodKind::KeyboardInteractive) {
        return Ok(refusal);
    }
    let mut password = Some(password.to_owned());
    let mut reply = session
        .authenticate_keyboard_interactive_start(user, None)
        .await?;
    loop {
        let answers = match reply {
            Prompted::Success => return Ok(AuthResult::Success),
            Prompted::InfoRequest { prompts, .. } if prompts.is_empty() => vec![],
            Prompted::InfoRequest { prompts, .. } if prompts.len() == 1 && password.is_some() => {
                password.take().into_iter().collect()
            }
            _ => return Ok(refusal),
        };
        reply = session
            .authenticate_keyboard_interactive_respond(answers)
            .await?;
    }
}
