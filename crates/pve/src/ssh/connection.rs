//! One logged-in connection, and the channels that share it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use futures::future::BoxFuture;
use russh::Channel;
use russh::client::Msg;
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};

use super::Error;
use super::sftp::Sftp;
use super::transport::Session;

/// sshd allows ten sessions on a connection by default. One is SFTP's, and one is left spare
/// because sshd frees a session a moment after we have seen it close.
const MAX_COMMANDS: usize = 8;

/// Who is logged in where, and with what.
#[derive(Clone, Debug)]
pub struct Login {
    pub node: String,
    pub user: String,
    /// `user@host:port`, and the jump hosts before it.
    pub route: String,
    /// The key or method that was accepted.
    pub credential: String,
}

pub struct Connection {
    pub login: Login,
    pub session: Session,
    /// The session runs through these, and ends if they are dropped.
    pub jumps: Vec<Session>,
    pub forwards_agent: bool,
    commands: Semaphore,
    sftp: Mutex<SftpState>,
    /// For each directory probed, whether the user may write any file there.
    pub open_directories: Mutex<HashMap<String, bool>>,
}

enum SftpState {
    Unopened,
    Open(Arc<Sftp>),
    Unavailable,
}

impl Connection {
    pub fn new(session: Session, jumps: Vec<Session>, login: Login) -> Self {
        let commands = Semaphore::new(MAX_COMMANDS);
        Self {
            login,
            session,
            jumps,
            forwards_agent: false,
            commands,
            sftp: Mutex::new(SftpState::Unopened),
            open_directories: Mutex::default(),
        }
    }

    pub fn is_closed(&self) -> bool {
        self.loss().is_some() || self.session.is_closed()
    }

    /// Says that the connection was lost, and how, if it was.
    pub fn loss(&self) -> Option<String> {
        let cause = self.session.pulse.cause()?;
        Some(format!("the SSH connection was lost: {cause}"))
    }

    pub fn broken(&self, cause: impl ToString) -> Error {
        Error::Connection {
            node: self.login.node.clone(),
            cause: match self.session.pulse.cause() {
                Some(first) => first.to_owned(),
                None => cause.to_string(),
            },
        }
    }

    /// A channel for a command, and its place under the session limit.
    pub async fn command_channel(&self) -> Result<(Channel<Msg>, SemaphorePermit<'_>), Error> {
        let place = self
            .commands
            .acquire()
            .await
            .map_err(|error| self.broken(error))?;
        let channel = self.open_channel().await?;
        if self.forwards_agent {
            channel
                .agent_forward(false)
                .await
                .map_err(|error| self.broken(error))?;
        }
        Ok((channel, place))
    }

    /// Waits its turn on a server whose `MaxSessions` is below the default.
    fn open_channel(&self) -> BoxFuture<'_, Result<Channel<Msg>, Error>> {
        Box::pin(async move {
            let patience = ExponentialBuilder::new()
                .with_min_delay(Duration::from_millis(10))
                .with_max_delay(Duration::from_millis(500))
                .with_total_delay(Some(Duration::from_secs(120)))
                .without_max_times();
            let give_up_sftp = |_: &russh::Error, _| {
                if let Ok(mut sftp) = self.sftp.try_lock() {
                    *sftp = SftpState::Unopened;
                }
            };
            (|| self.session.channel_open_session())
                .retry(patience)
                .when(|error| matches!(error, russh::Error::ChannelOpenFailure(_)))
                .notify(give_up_sftp)
                .await
                .map_err(|error| self.broken(error))
        })
    }

    /// `None` if the server offers no SFTP that can replace a file in one step.
    pub fn sftp(&self) -> BoxFuture<'_, Result<Option<Arc<Sftp>>, Error>> {
        Box::pin(async move {
            let mut state = self.sftp.lock().await;
            let has_ended =
                matches!(&*state, SftpState::Open(sftp) if sftp.pulse.cause().is_some());
            if has_ended || matches!(*state, SftpState::Unopened) {
                let started = Sftp::start(self.open_channel().await?).await;
                *state = started.map_or(SftpState::Unavailable, |sftp| {
                    SftpState::Open(Arc::new(sftp))
                });
            }
            match &*state {
                SftpState::Open(sftp) => Ok(Some(sftp.clone())),
                _ if self.is_closed() => Err(self.broken(super::pulse::CLOSED)),
                _ => Ok(None),
            }
        })
    }

    /// Lets the next upload start a new SFTP session, in case this one has died.
    pub async fn forget_sftp(&self) {
        *self.sftp.lock().await = SftpState::Unopened;
    }
}
