//! SSH to the nodes, for the few things that Proxmox's API cannot do.
//!
//! A [`Client`] opens nothing until it is first used, and then keeps one connection per node for
//! the life of the process. To log in it works out the [`route`]s to the node (the user's
//! `~/.ssh/config` first, then the provider's settings alone), and offers each its credentials.
//! Where the two disagree, a host must give [`proof`] that it is the node.

mod command;
mod config_text;
mod connection;
mod credentials;
mod error;
mod host_options;
mod keys;
mod known_hosts;
mod leftovers;
mod login;
mod marks;
mod peek;
mod probe;
mod proof;
mod pulse;
mod route;
mod sftp;
mod transport;
mod upload;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use russh::keys::PrivateKey;

pub use command::quote;
use connection::Connection;
pub use error::Error;
pub use keys::{KeyError, parse_private_key};
pub use marks::Marks;
pub use probe::WriteAccess;
pub use upload::{Content, Destination};

/// How long a failed login answers for later callers. Fifty resources must not make fifty
/// attempts with a wrong password: that gets the user's address banned.
const FAILURE_MEMORY: Duration = Duration::from_secs(5);

/// What the provider block and its variables say. Holds secrets, so it has no `Debug`.
#[derive(Clone, Default)]
pub struct Settings {
    /// Some settings are not known yet, so nothing may be tried.
    pub pending: bool,
    /// The user has said something about SSH; the rest may be the API's login.
    pub requested: bool,
    pub username: Option<String>,
    pub password: Option<String>,
    /// The password was not given for SSH, so it does not stand in the way of the default keys.
    pub is_api_password: bool,
    pub private_key: Option<Arc<PrivateKey>>,
    /// Opens the `IdentityFile`s of `~/.ssh/config`.
    pub passphrase: Option<String>,
    pub agent: bool,
    pub agent_socket: Option<String>,
    pub agent_forwarding: bool,
    pub socks5: Option<Socks5>,
    pub nodes: HashMap<String, NodeAddress>,
    /// The directory that holds `.ssh`.
    pub home: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Socks5 {
    pub server: String,
    /// User name and password.
    pub login: Option<(String, String)>,
}

#[derive(Clone)]
pub struct NodeAddress {
    pub address: String,
    pub port: Option<u16>,
}

/// What the cluster tells of a node that [`Settings::nodes`] does not list, or why it cannot.
#[async_trait::async_trait]
pub trait Directory: Send + Sync {
    async fn address(&self, node: &str) -> Result<String, String>;
    async fn marks(&self, node: &str) -> Result<Marks, String>;
}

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

#[derive(Default)]
enum Link {
    #[default]
    Unopened,
    Open(Arc<Connection>),
    Failed(Error, Instant),
}

pub struct Client {
    settings: Settings,
    directory: Box<dyn Directory>,
    links: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Link>>>>,
}

impl Client {
    pub fn new(settings: Settings, directory: impl Directory + 'static) -> Self {
        Self {
            settings,
            directory: Box::new(directory),
            links: Mutex::default(),
        }
    }

    /// Whether the provider block or a variable mentions SSH at all.
    pub fn is_requested(&self) -> bool {
        self.settings.requested
    }

    /// Logs in unless already logged in. The error lists everything that was tried; it is
    /// [`Error::NotConfigured`], with no connection made, when there is nothing to try.
    pub async fn login(&self, node: &str) -> Result<Login, Error> {
        Ok(self.connection(node).await?.login.clone())
    }

    fn connection<'a>(&'a self, node: &'a str) -> BoxFuture<'a, Result<Arc<Connection>, Error>> {
        Box::pin(async move {
            if self.settings.pending {
                return Err(Error::Pending);
            }
            let link = {
                let mut links = self.links.lock().unwrap_or_else(PoisonError::into_inner);
                links.entry(node.to_owned()).or_default().clone()
            };
            let mut link = link.lock().await;
            match &*link {
                Link::Open(connection) if !connection.is_closed() => return Ok(connection.clone()),
                Link::Failed(error, at) if at.elapsed() < FAILURE_MEMORY => {
                    return Err(error.clone());
                }
                _ => {}
            }
            let outcome = Box::pin(login::log_in(&self.settings, &*self.directory, node))
                .await
                .map(Arc::new);
            *link = match &outcome {
                Ok(connection) => Link::Open(connection.clone()),
                Err(error) => Link::Failed(error.clone(), Instant::now()),
            };
            outcome
        })
    }
}
