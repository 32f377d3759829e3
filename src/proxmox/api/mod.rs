//! A client for the Proxmox VE API: authentication, errors, retries and tasks. No Terraform.

mod auth;
mod client;
mod error;
mod lull;
mod options;
mod property;
mod reply;
mod request;
mod task;

pub use crate::tls::Trust;
pub use auth::Credentials;
pub use client::{Client, Settings};
pub use error::{Error, Result};
pub use options::Options;
pub use property::PropertyString;
pub use reply::Fields;
pub use request::Request;
pub use task::{Task, TaskWarnings};
