//! Writing the key store: one transaction where Consul's limits allow, else batches that are ordered and
//! checked so that a refusal comes before the first write.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::try_join_all;
use reqwest::Method;
use serde::de::IgnoredAny;
use serde_json::{Value as Json, json};

use super::client::Client;
use super::error::{Error, Need, Result};
use super::message::Request;
use super::txn::{MAX_OPERATIONS, Outcome};

/// The default of both `kv_max_value_size` and `txn_max_req_len`.
pub const DEFAULT_VALUE_LIMIT: usize = 512 << 10;

#[derive(Clone, PartialEq)]
#[cfg_attr(test, derive(Debug))]
pub enum Change {
    Set {
        key: String,
        value: String,
        flags: u64,
    },
    Delete {
        key: String,
    },
}

impl Change {
    pub fn key(&self) -> &str {
        match self {
            Self::Set { key, .. } | Self::Delete { key } => key,
        }
    }

    fn value_size(&self) -> Option<usize> {
        match self {
            Self::Set { value, .. } => Some(value.len()),
            Self::Delete { .. } => None,
        }
    }
}

#[derive(Debug)]
pub struct WriteError {
    pub error: Error,
    /// Some of the changes were made, or may have been.
    pub partial: bool,
}

struct Operation<'a> {
    change: &'a Change,
    json: Json,
}

impl Client {
    pub async fn write_keys(&self, changes: &[Change]) -> std::result::Result<(), WriteError> {
        self.write(changes, false).await
    }

    /// For changes that have passed [`require_writable`](Self::require_writable).
    pub async fn write_checked_keys(
        &self,
        changes: &[Change],
    ) -> std::result::Result<(), WriteError> {
        self.write(changes, true).await
    }

    async fn write(
        &self,
        changes: &[Change],
        checked: bool,
    ) -> std::result::Result<(), WriteError> {
        let mut operations: Vec<_> = changes
            .iter()
            .map(|change| self.operation(change))
            .collect();
        // If Consul takes the largest value it takes them all. Deletions come last.
        operations.sort_by_key(|operation| Reverse(operation.change.value_size()));
        let mut pending = batches(&operations, |operation| operation.json.to_string().len());
        if pending.len() > 1 && !checked {
            let unwritten = |error| WriteError {
                error,
                partial: false,
            };
            self.require_writable(changes).await.map_err(unwritten)?;
        }
        pending.reverse();
        let mut wrote = false;
        while let Some(batch) = pending.pop() {
            match self.write_batch(batch).await {
                Ok(()) => wrote = true,
                // The agent's limit is below the default.
                Err(Error::Refused { status: 413, .. }) if batch.len() > 1 => {
                    let (front, back) = batch.split_at(batch.len() / 2);
                    pending.extend([back, front]);
                }
                Err(error) => {
                    let partial = wrote || error.may_have_acted();
                    return Err(WriteError { error, partial });
                }
            }
        }
        Ok(())
    }

    pub async fn delete_prefix(&self, prefix: &str) -> Result<()> {
        match self
            .transact::<IgnoredAny>(&[self.key_operation("delete-tree", prefix)], false)
            .await?
        {
            Outcome::RolledBack(failures) => {
                match failures.into_iter().find(|failure| !failure.is_denied()) {
                    Some(failure) => Err(failure.into_error()),
                    None => Err(self.denied(Need::named("write", "key_prefix", prefix))),
                }
            }
            Outcome::Done(_) => Ok(()),
        }
    }

    /// Fails if the agent is known to refuse a value of this size. Only a token with `agent` read learns the limit.
    pub async fn check_value_size(&self, key: &str, size: usize) -> Result<()> {
        let stated = self
            .agent()
            .await?
            .and_then(|agent| agent.pointer("/DebugConfig/KVMaxValueSize")?.as_u64());
        match stated.and_then(|limit| usize::try_from(limit).ok()) {
            Some(limit) if size > limit => Err(Error::ValueTooLarge {
                key: key.to_owned(),
                size,
                limit: Some(limit),
            }),
            _ => Ok(()),
        }
    }

    fn operation<'a>(&self, change: &'a Change) -> Operation<'a> {
        let json = match change {
            Change::Set { key, value, flags } => {
                let fields = json!({ "Verb": "set", "Key": key, "Value": BASE64_STANDARD.encode(value), "Flags": flags });
                json!({ "KV": self.tenanted(fields) })
            }
            Change::Delete { key } => self.key_operation("delete", key),
        };
        Operation { change, json }
    }

    /// Fails unless the token may make every change. The answer also tells which of the keys exist.
    pub async fn require_writable<'a>(&self, changes: &'a [Change]) -> Result<BTreeSet<&'a str>> {
        let keys: Vec<&str> = changes.iter().map(Change::key).collect();
        let checks = keys
            .chunks(MAX_OPERATIONS)
            .map(|batch| self.check_keys("check-not-exists", batch));
        let answers = try_join_all(checks).await?;
        let mut existing = BTreeSet::new();
        for (batch, failures) in keys.chunks(MAX_OPERATIONS).zip(answers) {
            for failure in failures {
                match batch.get(failure.op_index) {
                    Some(key) if failure.is_denied() => {
                        return Err(self.denied(Need::named("write", "key", key)));
                    }
                    key => existing.extend(key.copied()),
                }
            }
        }
        Ok(existing)
    }

    async fn write_batch(&self, batch: &[Operation<'_>]) -> Result<()> {
        // Base64 makes a value a third larger, so the largest ones fit only in a plain PUT.
        if let [
            Operation {
                change: Change::Set { key, value, flags },
                ..
            },
        ] = batch
        {
            return self.put_key(key, value, *flags).await;
        }
        let operations: Vec<&Json> = batch.iter().map(|operation| &operation.json).collect();
        let Outcome::RolledBack(failures) = self.transact::<IgnoredAny>(&operations, false).await?
        else {
            return Ok(());
        };
        failures
            .into_iter()
            .try_for_each(|failure| match batch.get(failure.op_index) {
                Some(operation) if failure.is_denied() => {
                    Err(self.denied(Need::named("write", "key", operation.change.key())))
                }
                _ => Err(failure.into_error()),
            })
    }

    async fn put_key(&self, key: &str, value: &str, flags: u64) -> Result<()> {
        let too_large = |limit| Error::ValueTooLarge {
            key: key.to_owned(),
            size: value.len(),
            limit,
        };
        let request = Request::new(Method::PUT, format!("kv/{key}"))
            .query("flags", flags)
            .body(value.to_owned());
        let reply = match self.send(request).await {
            // An agent hangs up on a body that it will not take, often before its 413 can be read.
            Err(Error::NoAnswer { cause, .. })
                if value.len() > DEFAULT_VALUE_LIMIT && is_hang_up(&cause) =>
            {
                return Err(too_large(None));
            }
            other => other?,
        };
        if reply.status == 413 {
            let message = reply.message();
            let stated = message
                .split_once("max size: ")
                .and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
            return Err(too_large(stated));
        }
        match reply.success(Some(Need::named("write", "key", key)))? {
            true => Ok(()),
            false => Err(reply.error(None)),
        }
    }
}

fn is_hang_up(cause: &str) -> bool {
    cause.contains("Broken pipe") || cause.contains("reset by peer")
}

/// Cuts `items` into runs that each fit a transaction; an item too large for any stands alone.
fn batches<T>(items: &[T], size: impl Fn(&T) -> usize) -> Vec<&[T]> {
    let mut runs = Vec::new();
    let mut rest = items;
    while !rest.is_empty() {
        // The brackets, and a comma after each operation.
        let mut bytes = 2;
        let fitting = rest.iter().take(MAX_OPERATIONS).take_while(|item| {
            bytes += size(item) + 1;
            bytes <= DEFAULT_VALUE_LIMIT
        });
        let (run, later) = rest.split_at(fitting.count().max(1));
        runs.push(run);
        rest = later;
    }
    runs
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_thousand_small_keys_take_sixteen_transactions() {
        assert_eq!(batches(&[100; 1000], |size| *size).len(), 16);
    }

    proptest! {
        #[test]
        fn batches_keep_every_item_in_order_and_within_the_limits(
            sizes in prop::collection::vec(prop_oneof![9 => 0..200usize, 1 => 0..800_000usize], 0..300)
        ) {
            let runs = batches(&sizes, |size| *size);
            prop_assert_eq!(runs.concat(), sizes.clone());
            for run in runs {
                prop_assert!(run.len() <= MAX_OPERATIONS);
                prop_assert!(run.len() == 1 || run.iter().sum::<usize>() + run.len() < DEFAULT_VALUE_LIMIT);
            }
        }
    }
}
