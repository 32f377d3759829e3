//! The socket that Terraform connects to: a Unix socket, or loopback TCP on Windows.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures::{Stream, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
#[cfg(windows)]
use tokio::net::{TcpListener as Socket, TcpStream as Peer};
#[cfg(unix)]
use tokio::net::{UnixListener as Socket, UnixStream as Peer};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

const HANDSHAKES_AT_ONCE: usize = 8;

#[cfg(unix)]
pub const FAILURE: &str = "set PLUGIN_UNIX_SOCKET_DIR to a folder with a short path, where it can make a socket that only you can open";
#[cfg(windows)]
pub const FAILURE: &str = "no port from PLUGIN_MIN_PORT to PLUGIN_MAX_PORT can be opened";

pub struct Listener {
    socket: Socket,
    /// Removes the socket file when dropped.
    #[cfg(unix)]
    _folder: tempfile::TempDir,
}

/// The listener, and its `network|address` for the handshake line.
#[cfg(unix)]
pub async fn bind() -> io::Result<(Listener, String)> {
    use std::fs::Permissions;
    use std::os::unix::fs::PermissionsExt;

    let parent =
        std::env::var_os("PLUGIN_UNIX_SOCKET_DIR").map_or_else(std::env::temp_dir, Into::into);
    // Short names, since a socket's whole path is limited to about 100 bytes.
    let folder = tempfile::Builder::new()
        .prefix("pve")
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(parent)?;
    let path = folder.path().join("s");
    Ok((
        Listener {
            socket: Socket::bind(&path)?,
            _folder: folder,
        },
        format!("unix|{}", path.display()),
    ))
}

#[cfg(windows)]
pub async fn bind() -> io::Result<(Listener, String)> {
    let port = |name| {
        std::env::var(name)
            .ok()
            .and_then(|port| port.parse().ok())
            .unwrap_or(0u16)
    };
    let ports = port("PLUGIN_MIN_PORT")..=port("PLUGIN_MAX_PORT");
    let addresses: Vec<std::net::SocketAddr> =
        ports.map(|port| ([127, 0, 0, 1], port).into()).collect();
    let socket = Socket::bind(addresses.as_slice()).await?;
    let address = format!("tcp|{}", socket.local_addr()?);
    Ok((Listener { socket }, address))
}

impl Listener {
    pub fn connections(
        &self,
        acceptor: Option<TlsAcceptor>,
    ) -> impl Stream<Item = io::Result<Connection>> + '_ {
        futures::stream::poll_fn(|context| self.socket.poll_accept(context).map(Some))
            .map(move |accepted| {
                let acceptor = acceptor.clone();
                async move {
                    let (peer, _) = accepted?;
                    // Some file systems keep no modes.
                    #[cfg(unix)]
                    if acceptor.is_none()
                        && peer.peer_cred()?.uid() != Peer::pair()?.0.peer_cred()?.uid()
                    {
                        return Err(io::Error::other("it came from another user"));
                    }
                    #[cfg(windows)]
                    peer.set_nodelay(true)?;
                    io::Result::Ok(Connection(match acceptor {
                        Some(acceptor) => Either::Left(acceptor.accept(peer).await?),
                        None => Either::Right(peer),
                    }))
                }
            })
            .buffer_unordered(HANDSHAKES_AT_ONCE)
            .filter(|connection| {
                // Terraform would report only "Plugin did not respond".
                if let Err(error) = connection {
                    tracing::error!("refused a connection: {error}");
                }
                std::future::ready(connection.is_ok())
            })
    }
}

pub struct Connection(Either<TlsStream<Peer>, Peer>);

impl tonic::transport::server::Connected for Connection {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}
