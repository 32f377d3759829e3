use std::process::ExitCode;

use terraform_provider_proxmox::{cli, providers};
use tfplugin::plugin;

fn main() -> ExitCode {
    match start() {
        Ok(code) => code,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn start() -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(async {
        if !plugin::started_by_terraform() {
            return cli::run().await;
        }
        // `current_exe` would follow a link to another provider's name.
        let started_as = std::env::args_os().next().unwrap_or_default();
        (providers::installed_as(started_as.as_ref()).serve)().await?;
        Ok(ExitCode::SUCCESS)
    });
    // Terraform waits for the exit, and a blocked name lookup must not hold it up.
    runtime.shutdown_background();
    outcome
}
