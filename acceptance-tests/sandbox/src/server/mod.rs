//! One HTTPS listener per node.

mod http;
mod tls;
mod upload;

pub use tls::Authority;

use crate::dispatch::Shared;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};
use tokio::{
    net::{TcpSocket, TcpStream},
    sync::oneshot,
    task::{JoinHandle, JoinSet},
};
use tokio_rustls::TlsAcceptor;

const IDLE_TIMEOUT: Duration = Duration::from_secs(5);
const REQUESTS_PER_CONNECTION: usize = 100;

pub struct Listener {
    node: String,
    pub address: SocketAddr,
    tls: TlsAcceptor,
    /// While the node is down: a socket that keeps the port, and refuses connections.
    parked: Option<TcpSocket>,
    accepting: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Listener {
    pub fn bind(node: &str, tls: TlsAcceptor) -> io::Result<Self> {
        let socket = reserve((Ipv4Addr::LOCALHOST, 0).into())?;
        Ok(Self {
            node: node.to_owned(),
            address: socket.local_addr()?,
            tls,
            parked: Some(socket),
            accepting: None,
        })
    }

    pub fn open(&mut self, shared: &Arc<Shared>) -> io::Result<()> {
        let Some(socket) = self.parked.take() else {
            return Ok(());
        };
        let listener = socket.listen(1024)?;
        let (shared, node, tls) = (shared.clone(), self.node.clone(), self.tls.clone());
        let (stop, mut stopped) = oneshot::channel();
        let accepting = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let accepted = tokio::select! {
                    accepted = listener.accept() => accepted,
                    _ = &mut stopped => break,
                };
                if let Ok((stream, _)) = accepted {
                    connections.spawn(converse(shared.clone(), node.clone(), tls.clone(), stream));
                }
                while connections.try_join_next().is_some() {}
            }
            connections.shutdown().await;
        });
        self.accepting = Some((stop, accepting));
        Ok(())
    }

    /// Drops the open connections too.
    pub async fn close(&mut self) -> io::Result<()> {
        if let Some((stop, accepting)) = self.accepting.take() {
            drop(stop);
            accepting.await?;
            // A child that another thread has just forked holds the listener until it execs.
            for _ in 0..500 {
                if reserve(self.address).is_ok() {
                    break;
                }
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            self.parked = Some(reserve(self.address)?);
        }
        Ok(())
    }
}

fn reserve(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}

async fn converse(
    shared: Arc<Shared>,
    node: String,
    tls: TlsAcceptor,
    stream: TcpStream,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut stream = tls.accept(stream).await?;
    let served = AtomicUsize::new(0);
    let service = service_fn(|request| {
        let last = served.fetch_add(1, Ordering::Relaxed) + 1 >= REQUESTS_PER_CONNECTION;
        http::respond(shared.clone(), node.clone(), request, last)
    });
    let outcome = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .max_headers(64)
        .serve_connection(TokioIo::new(&mut stream), service)
        .await;
    if outcome.is_err_and(|error| error.is_user()) {
        stream.get_ref().0.set_zero_linger()?;
    }
    Ok(())
}
