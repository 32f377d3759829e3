//! Plugin protocol 6: the handshake, mutual TLS and gRPC. The only code that sees wire types.

mod codec;
mod lifetime;
mod listener;
mod logging;
mod msgpack;
mod service;
mod tls;
mod wire;

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use tfplugin_proto as proto;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::{Engine, Provider};
use listener::Listener;

const MAGIC_COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";

/// A plan request holds each value up to three times.
const MAX_MESSAGE_BYTES: usize = 256 << 20;

/// How long interrupted work may take to wind down.
const GRACE: Duration = Duration::from_secs(20);

pub fn started_by_terraform() -> bool {
    std::env::var("TF_PLUGIN_MAGIC_COOKIE").is_ok_and(|cookie| cookie == MAGIC_COOKIE)
}

/// Serves until Terraform asks the plugin to exit, or is gone. Only this crate and
/// `logged_crates` reach the log.
pub async fn serve<C: Send + Sync + 'static>(
    provider: Provider<C>,
    logged_crates: &[&str],
) -> Result<()> {
    logging::start(logged_crates);
    let _interrupts = lifetime::ignore_interrupts()?;
    let termination = lifetime::termination()?;
    let (listener, acceptor) = handshake().await.inspect_err(|error| {
        // Terraform shows a first line that is no handshake, and hides standard error.
        let _ = writeln!(std::io::stdout(), "The provider cannot start: {error:#}");
    })?;
    let abandonment = lifetime::abandonment();
    tracing::debug!(
        "serving {} {}",
        provider.block.names.join(""),
        env!("CARGO_PKG_VERSION")
    );

    let exit = CancellationToken::new();
    let service = Arc::new(service::Service::new(Engine::new(provider)));
    let provider = proto::provider_server::ProviderServer::from_arc(service.clone())
        .max_decoding_message_size(MAX_MESSAGE_BYTES);
    let controller =
        proto::grpc_controller_server::GrpcControllerServer::new(service::Controller(exit.clone()));
    let server = tonic::transport::Server::builder()
        .add_service(provider)
        .add_service(controller)
        .serve_with_incoming_shutdown(listener.connections(acceptor), exit.cancelled());
    let after_termination = async {
        termination.await;
        service.engine.stop();
        tokio::time::sleep(GRACE).await;
        exit.cancel();
        std::future::pending::<()>().await;
    };
    tokio::select! {
        served = server => served?,
        () = abandonment => service.engine.stop(),
        () = after_termination => {}
    }
    drop(listener);
    let _ = tokio::time::timeout(GRACE, service.idle()).await;
    service.engine.close_all().await;
    Ok(())
}

/// Opens the socket, and tells Terraform where it is.
async fn handshake() -> Result<(Listener, Option<TlsAcceptor>)> {
    let versions = std::env::var("PLUGIN_PROTOCOL_VERSIONS").unwrap_or_default();
    ensure!(
        versions.split(',').any(|v| v == "6"),
        "it needs plugin protocol 6 (Terraform 1.0 or later)"
    );
    // Under TF_DISABLE_PLUGIN_TLS there is no certificate, and a Unix socket keeps other users out.
    let client = std::env::var("PLUGIN_CLIENT_CERT")
        .ok()
        .filter(|pem| !pem.is_empty());
    ensure!(
        client.is_some() || cfg!(unix),
        "without TLS, any user of this system could call it. Unset TF_DISABLE_PLUGIN_TLS"
    );
    let (acceptor, certificate) = client.as_deref().map(tls::acceptor).transpose()?.unzip();
    let (listener, address) = listener::bind().await.context(listener::FAILURE)?;
    let certificate = certificate
        .map(|der| STANDARD_NO_PAD.encode(der))
        .unwrap_or_default();
    writeln!(std::io::stdout(), "1|6|{address}|grpc|{certificate}")?;
    Ok((listener, acceptor))
}
