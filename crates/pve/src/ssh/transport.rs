//! From a socket to an SSH session whose host key has been checked, and where nobody is logged in.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::BoxFuture;
use russh::client::{self, ChannelOpenHandle, DisconnectReason, Handle, Msg};
use russh::keys::PublicKeyOrCertificate;
use russh::{Channel, ChannelOpenFailure, cipher};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_socks::tcp::Socks5Stream;

use super::hop::Hop;
use super::known_hosts::{Accepted, KnownHost};
use super::pulse::{CLOSED, Pulse};
use super::{Settings, keys};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Session {
    handle: Handle<Events>,
    pub pulse: Arc<Pulse>,
    pub has_changed_key: bool,
}

impl Deref for Session {
    type Target = Handle<Events>;

    fn deref(&self) -> &Self::Target {
        &self.handle
    }
}

impl DerefMut for Session {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.handle
    }
}

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

/// Why a host gave no session.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// Trying again would end the same way.
    #[error("{0}")]
    Refused(String),
    /// Its key is not the recorded one.
    #[error("{0}")]
    Impostor(String),
    /// It has not shown that it is the node.
    #[error("{0}")]
    Unproved(String),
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
    has_changed_key: Arc<AtomicBool>,
    pulse: Arc<Pulse>,
    forwards_agent: bool,
    agent_socket: Option<String>,
}

impl client::Handler for Events {
    type Error = Failure;

    async fn check_server_key(
        &mut self,
        offered: &PublicKeyOrCertificate,
    ) -> Result<bool, Failure> {
        let accepted = match offered {
            PublicKeyOrCertificate::PublicKey { key, .. } => self.known.verify(key),
            PublicKeyOrCertificate::Certificate(certificate) => {
                self.known.verify_certificate(certificate)
            }
        };
        if accepted.map_err(Failure::Impostor)? == Accepted::Changed {
            self.has_changed_key.store(true, Ordering::Relaxed);
            self.forwards_agent = false;
        }
        Ok(true)
    }

    async fn disconnected(&mut self, reason: DisconnectReason<Failure>) -> Result<(), Failure> {
        match reason {
            DisconnectReason::ReceivedDisconnect(farewell) => {
                self.pulse
                    .end(format!("{CLOSED}, saying {:?}", farewell.message));
                Ok(())
            }
            DisconnectReason::Error(error) => {
                self.pulse.end(&error);
                Err(error)
            }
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

pub fn dial<'a>(
    settings: &'a Settings,
    hop: &'a Hop,
    via: Option<&'a Session>,
    forwards_agent: bool,
) -> BoxFuture<'a, Result<Session, Failure>> {
    Box::pin(async move {
        let known = KnownHost::load(hop, settings.home.as_deref()).map_err(Failure::Refused)?;
        let config = Arc::new(config(hop, &known));
        let (pulse, has_changed_key) = (Arc::<Pulse>::default(), Arc::<AtomicBool>::default());
        let events = Events {
            known,
            has_changed_key: has_changed_key.clone(),
            pulse: pulse.clone(),
            forwards_agent,
            agent_socket: settings.agent_socket.clone(),
        };
        let handshake = async {
            let stream = pulse.watch(open(settings, &hop.host, hop.port, via).await?);
            let handle = client::connect_stream(config, stream, events).await?;
            Ok(Session {
                handle,
                pulse,
                has_changed_key: has_changed_key.load(Ordering::Relaxed),
            })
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

/// Connects through the host `via`, else through the SOCKS5 proxy, else directly.
pub async fn open(
    settings: &Settings,
    host: &str,
    port: u16,
    via: Option<&Session>,
) -> Result<Box<dyn Stream>, Failure> {
    if let Some(via) = via {
        let tunnel = via
            .channel_open_direct_tcpip(host, port.into(), "127.0.0.1", 0)
            .await?;
        return Ok(Box::new(tunnel.into_stream()));
    }
    let target = (host, port);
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
    Ok(Box::new(socket))
}

fn config(hop: &Hop, known: &KnownHost) -> client::Config {
    let mut config = client::Config {
        keepalive_interval: Some(Duration::from_secs(hop.options.keepalive_seconds())),
        // The pulse judges the silence.
        keepalive_max: 0,
        ..Default::default()
    };
    config
        .preferred
        .key
        .to_mut()
        .sort_by_key(|algorithm| !known.has_key_of(algorithm));
    if known.expects_certificate() {
        config.preferred.host_key_certificates = config.preferred.key.clone();
    }
    // Processors do AES in hardware, which makes it the fastest for large uploads.
    config
        .preferred
        .cipher
        .to_mut()
        .sort_by_key(|name| *name != cipher::AES_256_GCM);
    config
}
