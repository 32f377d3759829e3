//! A typed client for the parts of Consul's HTTP API that the provider uses. It knows nothing of Terraform.
//!
//! Consul hides what a token may not see, and older versions answer a missing object and a bad token alike.
//! So every `None` that this crate returns rests on positive evidence; anything less is an [`Error`].

pub mod acl;
pub mod catalog;
mod client;
mod error;
pub mod fleet;
pub mod kv;
mod kv_write;
mod message;
#[cfg(test)]
mod scripted_tests;
mod settings;
mod transport;
mod txn;

pub use client::{Client, Scope};
pub use error::Error;
pub use kv_write::{Change, DEFAULT_VALUE_LIMIT};
pub use settings::{Settings, SettingsError, read_text};

use serde::{Deserialize, Deserializer};

/// Go writes an empty slice or map as `null`.
fn null_as_default<'de, D, T>(deserializer: D) -> std::result::Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}
