//! SSH to the nodes, for the few things that Proxmox's API cannot do.
//!
//! A [`Client`] opens nothing until it is first used, and then keeps one connection per node for
//! the life of the process. To log in it works out the [`route`]s to the node (the user's
//! `~/.ssh/config` first, then the provider's settings alone), and offers each its credentials.
//! Where the two disagree, a host must give [`proof`] that it is the node.

mod client;
mod command;
mod config_text;
mod connection;
mod credentials;
mod error;
mod hop;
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
mod settings;
mod sftp;
mod shell;
mod transport;
mod upload;
mod user_config;

pub use client::Client;
pub use command::Content;
pub use connection::Login;
pub use error::Error;
pub use keys::{KeyError, parse_private_key};
pub use marks::Marks;
pub use probe::WriteAccess;
pub use settings::{Directory, NodeAddress, Settings, Socks5};
pub use shell::{PVESM, QM, quote};
pub use upload::Destination;
