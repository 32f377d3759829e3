//! Plugin protocol 6: the handshake, mutual TLS and gRPC. The only code that sees wire types.

mod listener;
mod logging;
mod msgpack;
mod service;
mod tls;
mod wire;

use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use tokio_util::sync::CancellationToken;

use crate::framework::{Engine, Provider};

mod proto {
    tonic::include_proto!("tfplugin6");
    tonic::include_proto!("plugin");
}

const MAGIC_COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";

/// A plan request holds each value up to three times.
const MAX_MESSAGE_BYTES: usize = 256 << 20;

#[cfg(unix)]
const TERMINATION_GRACE: std::time::Duration = std::time::Duration::from_secs(20);

pub fn started_by_terraform() -> bool {
    std::env::var("TF_PLUGIN_MAGIC_COOKIE").is_ok_and(|cookie| cookie == MAGIC_COOKIE)
}

/// Serves until Terraform asks the plugin to exit.
pub async fn serve<C: Send + Sync + 'static>(provider: Provider<C>) -> Result<()> {
    logging::start();
    let versions = std::env::var("PLUGIN_PROTOCOL_VERSIONS").unwrap_or_default();
    ensure!(
        versions.split(',').any(|v| v == "6"),
        "this provider needs plugin protocol 6 (Terraform 1.0 or later)"
    );
    let client = std::env::var("PLUGIN_CLIENT_CERT")
        .context("Terraform sent no client certificate; this provider needs mutual TLS, so unset TF_DISABLE_PLUGIN_TLS")?;
    let (acceptor, certificate) = tls::acceptor(&client)?;
    let (listener, address) = listener::bind().await?;

    // Ctrl-C reaches the whole process group. Dying of it would lose what is being created, so
    // it is swallowed here, and Terraform's StopProvider call does the cancelling.
    #[cfg(unix)]
    let _interrupts = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt())?;
    #[cfg(windows)]
    let _interrupts = (
        tokio::signal::windows::ctrl_c()?,
        tokio::signal::windows::ctrl_break()?,
    );

    writeln!(
        std::io::stdout(),
        "1|6|{address}|grpc|{}",
        STANDARD_NO_PAD.encode(certificate)
    )?;
    tracing::debug!(
        "serving {} {}",
        provider.block.names.join(""),
        env!("CARGO_PKG_VERSION")
    );

    let exit = CancellationToken::new();
    let service = Arc::new(service::Service(Engine::new(provider)));
    #[cfg(unix)]
    {
        // As `timeout` and systemd send it, to Terraform and its plugins alike.
        let mut terminations =
            tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
        let (service, exit) = (service.clone(), exit.clone());
        tokio::spawn(async move {
            terminations.recv().await;
            service.0.stop();
            tokio::time::sleep(TERMINATION_GRACE).await;
            exit.cancel();
        });
    }
    let provider = proto::provider_server::ProviderServer::from_arc(service.clone())
        .max_decoding_message_size(MAX_MESSAGE_BYTES);
    let controller =
        proto::grpc_controller_server::GrpcControllerServer::new(service::Controller(exit.clone()));
    tonic::transport::Server::builder()
        .add_service(provider)
        .add_service(controller)
        .serve_with_incoming_shutdown(listener.connections(acceptor), exit.cancelled())
        .await?;
    service.0.close_all().await;
    Ok(())
}
