//! One executable: a plugin when Terraform or OpenTofu starts it, else a command-line tool.

mod cli;
mod consul;
mod proxmox;
mod run;

use std::process::ExitCode;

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
        if installed_as_consul() {
            plugin::serve(consul::provider()).await?;
        } else {
            plugin::serve(proxmox::provider()).await?;
        }
        Ok(ExitCode::SUCCESS)
    });
    // Terraform waits for the exit, and a blocked name lookup must not hold it up.
    runtime.shutdown_background();
    outcome
}

/// By the name that it was started under: `current_exe` would follow a link to the other name.
fn installed_as_consul() -> bool {
    let path = std::path::PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("terraform-provider-consul")
}
