//! Offers each route its credentials, and keeps the record that a failure reports.

use futures::future::BoxFuture;
use russh::MethodKind;
use russh::client::{AuthResult, Handle, Handler, KeyboardInteractiveAuthResponse as Prompted};
use russh::keys::agent::AgentIdentity;
use russh::keys::{HashAlg, PrivateKeyWithHashAlg, PublicKey};

use super::connection::Connection;
use super::credentials::{self, Credential, OFFER_TIMEOUT};
use super::hop::{self, Hop};
use super::proof::Inquiry;
use super::route::{self, Route};
use super::transport::{self, Failure, Session};
use super::user_config::UserConfig;
use super::{Directory, Error, Login, Settings, keys};

pub async fn log_in(
    settings: &Settings,
    directory: &dyn Directory,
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
        Some(directory.address(node).await)
    };
    let mut transient = false;
    if let Some(Err(cause)) = &located {
        report.push(format!(
            "- the cluster gave no address for the node: {cause}"
        ));
        transient = true;
    }
    let located = located.and_then(Result::ok);
    let routes = route::routes(
        settings,
        &file.unwrap_or_default(),
        node,
        located.as_deref(),
        &hop::local_user(),
    );

    let has_credential = settings.agent
        || settings.private_key.is_some()
        || settings.password.is_some()
        || !credentials::default_key_files(settings).is_empty();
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

    let mut is_unproved = false;
    for (index, route) in routes.iter().enumerate() {
        let mut tried = Vec::new();
        let inquiry = route.doubt.map(|doubt| {
            Inquiry::new(
                settings,
                directory,
                node,
                located.as_deref(),
                &route.node,
                doubt,
            )
        });
        match follow(settings, node, route, inquiry.as_ref(), &mut tried).await {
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
                is_unproved |= !transient && matches!(failure, Failure::Unproved(_));
                transient |= matches!(failure, Failure::Unreachable(_));
                // The next route may reach the same host under another name, and take it for a new one.
                if matches!(failure, Failure::Impostor(_)) {
                    break;
                }
            }
        }
    }
    let (node, report) = (node.to_owned(), report.join("\n"));
    Err(match is_unproved {
        true => Error::Unproved { node, report },
        false => Error::Login {
            node,
            report,
            transient,
        },
    })
}

async fn follow(
    settings: &Settings,
    node: &str,
    route: &Route,
    inquiry: Option<&Inquiry<'_>>,
    tried: &mut Vec<String>,
) -> Result<Connection, Failure> {
    let mut jumps = Vec::new();
    for jump in &route.jumps {
        let entered = enter(settings, jump, jumps.last(), false, None, tried).await;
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
    let (session, credential) =
        enter(settings, &route.node, jumps.last(), true, inquiry, tried).await?;
    session
        .pulse
        .end_after_silence(route.node.options.silence_seconds());
    let login = Login {
        node: node.to_owned(),
        user: route.node.user.clone(),
        route: route.to_string(),
        credential,
    };
    let mut connection = Connection::new(session, jumps, login);
    if let Some(inquiry) = inquiry {
        inquiry.before_use(&connection).await?;
    }
    connection.forwards_agent = settings.agent_forwarding && !connection.session.has_changed_key;
    Ok(connection)
}

/// Logs in to one host, and names the credential that it accepted.
fn enter<'a>(
    settings: &'a Settings,
    hop: &'a Hop,
    via: Option<&'a Session>,
    is_node: bool,
    inquiry: Option<&'a Inquiry<'a>>,
    tried: &'a mut Vec<String>,
) -> BoxFuture<'a, Result<(Session, String), Failure>> {
    Box::pin(async move {
        let credentials = credentials::gather(settings, hop, is_node, tried).await;
        if credentials.is_empty() {
            return Err(Failure::Refused(
                "there is no key or password to offer".into(),
            ));
        }
        let dial = || transport::dial(settings, hop, via, is_node && settings.agent_forwarding);
        let mut session = dial().await?;
        let mut methods = String::new();
        let mut is_stuck = false;
        let mut withheld = None;
        for (position, (name, credential)) in credentials.into_iter().enumerate() {
            if let (Credential::Password(_), Some(inquiry)) = (&credential, inquiry)
                && let Err(failure) = inquiry.before_password(via).await
            {
                tried.push(format!("{name}: not sent"));
                withheld = Some(failure);
                continue;
            }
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
        if let Some(failure) = withheld {
            return Err(failure);
        }
        Err(match methods.as_str() {
            "" if session.has_changed_key => Failure::Refused("the login was refused".into()),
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
            Credential::Password(_) if session.has_changed_key => Err(
                "not sent, because the host key has changed; remove the old one with ssh-keygen -R"
                    .into(),
            ),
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
    session: &mut Handle<impl Handler>,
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

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use russh::keys::PublicKeyOrCertificate;
    use russh::keys::ssh_key::private::Ed25519Keypair;
    use russh::server::{self, Auth, Response};

    use super::*;

    /// Asks as PAM does: each round's prompts in turn, and takes "secret" for an answer.
    struct Asker(std::vec::IntoIter<&'static [&'static str]>);

    impl server::Handler for Asker {
        type Error = russh::Error;

        async fn auth_keyboard_interactive<'a>(
            &'a mut self,
            _: &str,
            _: &str,
            response: Option<Response<'a>>,
        ) -> Result<Auth, Self::Error> {
            if response
                .into_iter()
                .flatten()
                .any(|answer| answer != "secret")
            {
                return Ok(Auth::reject());
            }
            Ok(self.0.next().map_or(Auth::Accept, |prompts| Auth::Partial {
                name: "".into(),
                instructions: "".into(),
                prompts: prompts
                    .iter()
                    .map(|prompt| ((*prompt).into(), false))
                    .collect(),
            }))
        }
    }

    struct Trusting;

    impl Handler for Trusting {
        type Error = russh::Error;

        async fn check_server_key(
            &mut self,
            _: &PublicKeyOrCertificate,
        ) -> Result<bool, Self::Error> {
            Ok(true)
        }
    }

    #[tokio::test]
    async fn the_password_answers_one_prompt_and_never_a_second() {
        let cases: [(Vec<&[&str]>, _, _); 4] = [
            (vec![&["Password:"], &[]], "secret", true),
            (vec![&["Password:"], &[]], "wrong", false),
            (vec![&["Password:"], &["Code:"]], "secret", false),
            (vec![&["Password:", "Code:"]], "secret", false),
        ];
        for (rounds, password, is_accepted) in cases {
            let config = server::Config {
                methods: [MethodKind::KeyboardInteractive][..].into(),
                keys: vec![Ed25519Keypair::from_seed(&[1; 32]).into()],
                auth_rejection_time: std::time::Duration::ZERO,
                ..Default::default()
            };
            let (near, far) = tokio::io::duplex(1 << 16);
            tokio::spawn(server::run_stream(
                Arc::new(config),
                far,
                Asker(rounds.clone().into_iter()),
            ));
            let mut session = russh::client::connect_stream(Arc::default(), near, Trusting)
                .await
                .unwrap();
            let outcome = offer_password(&mut session, "me", password).await.unwrap();
            assert_eq!(outcome.success(), is_accepted, "{rounds:?} {password}");
        }
    }
}
