//! What the provider tells of how to reach its nodes.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use russh::keys::PrivateKey;

use super::Marks;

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
