//! A client for the Proxmox VE API: authentication, errors, retries and tasks. No Terraform.

mod auth;
mod client;
mod error;
mod lull;
mod options;
mod phrase;
mod reply;
mod request;
pub mod root_ticket;
mod task;
mod wait;

pub use auth::Credentials;
pub use client::{Client, Settings};
pub use client_base::tls::Trust;
pub use error::{Error, Result};
pub use options::Options;
pub use phrase::Phrase;
pub use reply::Fields;
pub use request::Request;
pub use task::{Task, TaskWarnings};
pub use wait::Waited;
