//! From a socket to an SSH session whose host key has been checked, and where nobody is logged in.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use russh::client::{self, ChannelOpenHandle, Handle, Msg};
use russh::keys::PublicKeyOrCertificate;
use russh::{Channel, ChannelOpenFailure, cipher};
use tokio::net::TcpStream;
use tokio_socks::tcp::Socks5Stream;

use super::known_hosts::KnownHost;
use super::route::Hop;
use super::{Settings, keys};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(15);

pub type Session = Handle<Events>;

/// Why a host gave no session.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// Trying again would end the same way.
    #[error("{0}")]
    Refused(String),
    /// Its key is not the recorded one.
    #[error("{0}")]
    Impostor(String),
    #[error("{0}")]
    Unreachable(String),
}

impl From<russh::Error> for Failure {
    fn from(error: russh::Error) -> Self {
        Self::Unreachable(error.to_string())
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::ConnectionRefused => Self::Refused(error.to_string()),
            _ => Self::Unreachable(error.to_string()),
        }
    }
}

/// Answers what the server asks of us.
pub struct Events {
    known: KnownHost,
    forwards_agent: bool,
    agent_socket: Option<String>,
}

impl client::Handler for Events {
    type Error = Failure;

    async fn check_server_key(
        &mut self,
        offered: &PublicKeyOrCertificate,
    ) -> Result<bool, Failure> {
        match offered {
            PublicKeyOrCertificate::PublicKey { key, .. } => self
                .known
                .verify(key)
                .map(|()| true)
                .map_err(Failure::Impostor),
            PublicKeyOrCertificate::Certificate(_) => Ok(false),
        }
    }

    async fn server_channel_open_agent_forward(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut client::Session,
    ) -> Result<(), Failure> {
        if !self.forwards_agent {
            reply
                .reject(ChannelOpenFailure::AdministrativelyProhibited)
                .await;
            return Ok(());
        }
        match keys::connect_agent(self.agent_socket.as_deref()).await {
            Ok(agent) => {
                reply.accept().await;
                let (mut agent, mut remote) = (agent.into_inner(), channel.into_stream());
                tokio::spawn(async move {
                    tokio::io::copy_bidirectional(&mut agent, &mut remote).await
                });
            }
            Err(cause) => {
                tracing::warn!("cannot forward the SSH agent: {cause}");
                reply.reject(ChannelOpenFailure::ConnectFailed).await;
            }
        }
        Ok(())
    }
}

/// Connects to `hop`: through the jump host `via`, else through the SOCKS5 proxy, else directly.
pub fn dial<'a>(
    settings: &'a Settings,
    hop: &'a Hop,
    via: Option<&'a Session>,
    forwards_agent: bool,
) -> BoxFuture<'a, Result<Session, Failure>> {
    Box::pin(async move {
        let file = settings
            .home
            .as_ref()
            .map(|home| home.join(".ssh").join("known_hosts"));
        let known = KnownHost::load(file, &hop.host, hop.port).map_err(Failure::Refused)?;
        let config = Arc::new(config(&known));
        let events = Events {
            known,
            forwards_agent,
            agent_socket: settings.agent_socket.clone(),
        };
        let handshake = async {
            match via {
                Some(jump) => {
                    let tunnel = jump
                        .channel_open_direct_tcpip(&hop.host, hop.port.into(), "127.0.0.1", 0)
                        .await?;
                    client::connect_stream(config, tunnel.into_stream(), events).await
                }
                None => client::connect_stream(config, socket(settings, hop).await?, events).await,
            }
        };
        let silence = |_| {
            Failure::Unreachable(format!(
                "no answer in {} seconds",
                HANDSHAKE_TIMEOUT.as_secs()
            ))
        };
        tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake)
            .await
            .map_err(silence)?
    })
}

async fn socket(settings: &Settings, hop: &Hop) -> Result<TcpStream, Failure> {
    let target = (hop.host.as_str(), hop.port);
    let socket = match &settings.socks5 {
        None => TcpStream::connect(target).await?,
        Some(proxy) => {
            let server = proxy.server.as_str();
            let stream = match &proxy.login {
                Some((user, password)) => {
                    Socks5Stream::connect_with_password(server, target, user, password).await
                }
                None => Socks5Stream::connect(server, target).await,
            };
            stream
                .map_err(|error| Failure::Unreachable(format!("SOCKS5 proxy {server}: {error}")))?
                .into_inner()
        }
    };
    socket.set_nodelay(true)?;
    Ok(socket)
}

fn config(known: &KnownHost) -> client::Config {
    // With no answer to three keep-alives, a dead node ends the commands that wait on it.
    let mut config = client::Config {
        keepalive_interval: Some(Duration::from_secs(15)),
        ..Default::default()
    };
    config
        .preferred
        .key
        .to_mut()
        .sort_by_key(|algorithm| !known.has_key_of(algorithm));
    // Processors do AES in hardware, which makes it the fastest for large uploads.
    config
        .preferred
        .cipher
        .to_mut()
        .sort_by_key(|name| *name != cipher::AES_256_GCM);
    config
}
