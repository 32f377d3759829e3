//! What ends the plugin besides Terraform's call to shut down, and what must not.

use std::io::{self, Write};
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::oneshot;

const HEARTBEAT: Duration = Duration::from_millis(200);

/// Ctrl-C and a closed terminal signal the whole process group. Dying of that would lose what is
/// being created, so it is swallowed: Terraform either calls StopProvider, or dies and is missed.
pub fn ignore_interrupts() -> io::Result<impl Sized> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        Ok((
            signal(SignalKind::interrupt())?,
            signal(SignalKind::hangup())?,
        ))
    }
    #[cfg(windows)]
    {
        use tokio::signal::windows::{ctrl_break, ctrl_c};
        Ok((ctrl_c()?, ctrl_break()?))
    }
}

/// SIGTERM, as `timeout` and systemd send it, to Terraform and its plugins alike.
pub fn termination() -> io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let mut terminations = signal(SignalKind::terminate())?;
        Ok(async move {
            terminations.recv().await;
        })
    }
    #[cfg(windows)]
    Ok(std::future::pending())
}

/// Ready once Terraform is gone, however it ended. Call it after the handshake.
///
/// Terraform discards every later line of standard output, and a write fails once nobody reads.
/// Unlike the parent's id, that holds on every system and through a wrapper script. A closed
/// connection is no sign, since gRPC closes an idle one.
pub fn abandonment() -> impl Future<Output = ()> {
    let (alive, gone) = oneshot::channel::<()>();
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(HEARTBEAT);
            if writeln!(io::stdout()).is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
            {
                return drop(alive);
            }
        }
    });
    gone.map(drop)
}
