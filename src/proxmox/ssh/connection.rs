//! One logged-in connection, and the channels that share it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use futures::future::BoxFuture;
use russh::client::Msg;
use russh::{Channel, ChannelMsg};
use russh_sftp::client::RawSftpSession;
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};

use super::transport::Session;
use super::{Error, Login};

/// sshd allows ten sessions on a connection by default. One is SFTP's, and one is left spare
/// because sshd frees a session a moment after we have seen it close.
const MAX_COMMANDS: usize = 8;

/// The size of write that every SFTP server must take.
const PORTABLE_WRITE: usize = 32 * 1024;
const LARGEST_WRITE: usize = 255 * 1024;

pub struct Connection {
    pub login: Login,
    session: Session,
    /// The session runs through these, and ends if they are dropped.
    _jumps: Vec<Session>,
    forwards_agent: bool,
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

/// The one SFTP session that all of a node's uploads share.
pub struct Sftp {
    pub session: RawSftpSession,
    pub write_size: usize,
}

impl Connection {
    pub fn new(session: Session, jumps: Vec<Session>, login: Login, forwards_agent: bool) -> Self {
        let commands = Semaphore::new(MAX_COMMANDS);
        Self {
            login,
            session,
            _jumps: jumps,
            forwards_agent,
            commands,
            sftp: Mutex::new(SftpState::Unopened),
            open_directories: Mutex::default(),
        }
    }

    pub fn is_closed(&self) -> bool {
        self.session.is_closed()
    }

    pub fn broken(&self, cause: impl ToString) -> Error {
        Error::Connection {
            node: self.login.node.clone(),
            cause: cause.to_string(),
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
            if matches!(*state, SftpState::Unopened) {
                let started = start_sftp(self.open_channel().await?).await;
                *state = started.map_or(SftpState::Unavailable, |sftp| {
                    SftpState::Open(Arc::new(sftp))
                });
            }
            match &*state {
                SftpState::Open(sftp) => Ok(Some(sftp.clone())),
                _ if self.is_closed() => Err(self.broken("the node closed it")),
                _ => Ok(None),
            }
        })
    }

    /// Lets the next upload start a new SFTP session, in case this one has died.
    pub async fn forget_sftp(&self) {
        *self.sftp.lock().await = SftpState::Unopened;
    }
}

async fn start_sftp(mut channel: Channel<Msg>) -> Option<Sftp> {
    channel.request_subsystem(true, "sftp").await.ok()?;
    let granted = loop {
        match channel.wait().await? {
            ChannelMsg::Success => break true,
            ChannelMsg::Failure | ChannelMsg::Close => break false,
            _ => {}
        }
    };
    // From here on, dropping the stream closes the channel.
    let stream = channel.into_stream();
    let session = granted.then(|| RawSftpSession::new(stream))?;
    let extensions = session.init().await.ok()?.extensions;
    extensions.get(super::upload::ATOMIC_RENAME)?;
    // A write to busy network storage can take far longer than the library's ten seconds.
    session.set_timeout(300);
    let limit = session
        .limits()
        .await
        .ok()
        .and_then(|limits| usize::try_from(limits.max_write_len).ok());
    let write_size = limit.map_or(PORTABLE_WRITE, |limit| {
        limit.clamp(PORTABLE_WRITE, LARGEST_WRITE)
    });
    Some(Sftp {
        session,
        write_size,
    })
}
