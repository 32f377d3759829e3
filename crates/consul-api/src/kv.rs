//! Reading the key store, in few requests and without mistaking a hidden key for a missing one.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::try_join_all;
use serde::de::{Error as _, IgnoredAny};
use serde::{Deserialize, Deserializer};

use super::client::Client;
use super::error::{Error, Need, Result};
use super::message::Request;
use super::null_as_default;
use super::txn::{MAX_OPERATIONS, Outcome};

/// A folder that is read only as a short cut may hold large values that are not wanted; past this it is abandoned.
const SHORT_CUT_BYTES: usize = 8 << 20;
/// A short cut takes two requests, so without transactions it pays from this many keys on.
const FEWEST_FOR_A_SHORT_CUT: usize = 4;

type Found = BTreeMap<String, Entry>;

#[derive(Clone, Default, Deserialize, PartialEq)]
#[serde(rename_all = "PascalCase")]
pub struct Entry {
    pub key: String,
    #[serde(deserialize_with = "base64_or_null")]
    pub value: Vec<u8>,
    pub flags: u64,
    pub modify_index: u64,
}

impl Entry {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.value).into_owned()
    }
}

fn base64_or_null<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> std::result::Result<Vec<u8>, D::Error> {
    let encoded: String = null_as_default(deserializer)?;
    BASE64_STANDARD.decode(encoded).map_err(D::Error::custom)
}

#[derive(Deserialize)]
pub(super) struct KeyResult {
    #[serde(rename = "KV")]
    entry: Entry,
}

#[derive(Default)]
pub struct Listing {
    pub entries: Vec<Entry>,
    /// Consul said that it left keys out. Versions before 1.11 never say so.
    pub filtered: bool,
}

/// Why `path` cannot be a key or the start of one. A transaction would store it, but no URL could reach it.
pub fn path_problem(path: &str) -> Option<&'static str> {
    if path.starts_with('/') {
        Some("must not begin with `/`")
    } else if path.contains("//") {
        Some("must not hold `//`")
    } else if path.split('/').any(|segment| matches!(segment, "." | "..")) {
        Some("must not have `.` or `..` as a segment")
    } else {
        None
    }
}

/// The key that Consul's own clients read when given `path`: they drop a leading slash, and follow
/// the redirect that removes a doubled one.
pub fn as_read(path: &str) -> String {
    let segments: Vec<_> = path
        .split('/')
        .filter(|segment| !segment.is_empty())
        .collect();
    let is_folder = path.ends_with('/') && !segments.is_empty();
    segments.join("/") + if is_folder { "/" } else { "" }
}

impl Client {
    /// Those of `keys` that exist. It is an error if the token may not read one, whether or not it exists.
    pub async fn read_keys(&self, keys: impl IntoIterator<Item = &str>) -> Result<Found> {
        let wanted: BTreeSet<&str> = keys.into_iter().collect();
        let mut wanted = Vec::from_iter(wanted);
        let mut found = self.read_folders(crowded_folders(&wanted)).await?;
        wanted.retain(|key| !found.contains_key(*key));
        if wanted.is_empty() {
            return Ok(found);
        }
        match self.unless_only_gets(self.read_batches(&wanted)).await? {
            Some(rest) => found.extend(rest),
            None => found.extend(self.read_by_get(wanted).await?),
        }
        Ok(found)
    }

    /// The keys that start with `prefix`, in one request. An empty answer is checked with a second.
    pub async fn list_keys(&self, prefix: &str) -> Result<Listing> {
        let listing = self
            .list(prefix, Request::get(format!("kv/{prefix}")))
            .await?;
        if listing.entries.is_empty() {
            if listing.filtered {
                return Err(self.denied(Need::named("read", "key_prefix", prefix)));
            }
            self.require_readable(&[prefix.to_owned()]).await?;
        }
        Ok(listing)
    }

    /// Fails unless the token may read keys that start with each of `prefixes`.
    pub async fn require_readable(&self, prefixes: &[String]) -> Result<()> {
        // A rule for the folder key alone must not pass for a rule for what lies below it.
        let below: Vec<String> = prefixes.iter().map(|prefix| format!("{prefix}-")).collect();
        let below: Vec<&str> = below.iter().map(String::as_str).collect();
        for batch in below.chunks(MAX_OPERATIONS) {
            let denial =
                |key: &str| Need::named("read", "key_prefix", key.strip_suffix('-').unwrap_or(key));
            match self.unless_only_gets(self.first_unreadable(batch)).await? {
                Some(Some(key)) => return Err(self.denied(denial(key))),
                Some(None) => {}
                None => drop(
                    try_join_all(batch.iter().map(|key| self.get_key(key, denial(key)))).await?,
                ),
            }
        }
        Ok(())
    }

    async fn list(&self, prefix: &str, request: Request) -> Result<Listing> {
        let reply = self.send(request.query("recurse", "true")).await?;
        let entries = match reply.status {
            404 => Vec::new(),
            // Only `enable_key_list_policy` makes Consul refuse a list rather than filter it.
            _ => reply.success(Some(Need::named("list", "key_prefix", prefix)))?,
        };
        Ok(Listing {
            entries,
            filtered: reply.filtered,
        })
    }

    /// The wanted keys that the folders' lists show. Nothing follows for the others.
    async fn read_folders(&self, folders: Vec<Folder<'_>>) -> Result<Found> {
        let mut found = Found::new();
        let lists = folders.iter().map(|folder| self.short_cut(folder));
        for entries in try_join_all(lists).await? {
            found.extend(by_key(entries));
        }
        Ok(found)
    }

    /// Looks at the names first, so as not to fetch a folder that mostly holds the values of others.
    async fn short_cut(&self, folder: &Folder<'_>) -> Result<Vec<Entry>> {
        let read = async {
            let request = || Request::get(format!("kv/{}", folder.path));
            // Ample for twice the wanted names, however Consul indents and escapes them.
            let room = folder.wanted.iter().map(|key| 8 * (key.len() + 16)).sum();
            let names = self
                .send(request().query("keys", "true").reply_limit(room))
                .await?;
            if names.status != 200
                || names.parse::<Vec<IgnoredAny>>()?.len() > 2 * folder.wanted.len()
            {
                return Ok(Vec::new());
            }
            let mut entries = self
                .list(folder.path, request().reply_limit(SHORT_CUT_BYTES))
                .await?
                .entries;
            entries.retain(|entry| folder.wanted.binary_search(&entry.key.as_str()).is_ok());
            Ok(entries)
        };
        match read.await {
            Err(Error::ReplyTooLarge { .. }) => Ok(Vec::new()),
            other => other,
        }
    }

    async fn read_by_get(&self, mut keys: Vec<&str>) -> Result<Found> {
        let mut found = self.read_folders(parent_folders(&keys)).await?;
        keys.retain(|key| !found.contains_key(*key));
        let reads = keys
            .iter()
            .map(|key| self.get_key(key, Need::named("read", "key", key)));
        found.extend(by_key(try_join_all(reads).await?.into_iter().flatten()));
        Ok(found)
    }

    async fn get_key(&self, key: &str, need: Need) -> Result<Option<Entry>> {
        let reply = self.send(Request::get(format!("kv/{key}"))).await?;
        if !reply.exists(need)? {
            return Ok(None);
        }
        let [entry]: [Entry; 1] = reply.parse()?;
        Ok(Some(entry))
    }

    /// The first batch goes alone: if it is refused for being a PUT, so would the others be.
    async fn read_batches(&self, keys: &[&str]) -> Result<Found> {
        let mut batches = keys.chunks(MAX_OPERATIONS);
        let mut entries = self.read_batch(batches.next().unwrap_or_default()).await?;
        let later = batches.map(|batch| self.read_batch(batch));
        entries.extend(try_join_all(later).await?.into_iter().flatten());
        Ok(by_key(entries).collect())
    }

    /// One missing key fails a whole transaction, so it is sent again without those.
    async fn read_batch(&self, keys: &[&str]) -> Result<Vec<Entry>> {
        let denied = |key: &str| self.denied(Need::named("read", "key", key));
        let mut present = keys.to_vec();
        let mut missing = Vec::new();
        let mut entries = Vec::new();
        while !present.is_empty() {
            let operations: Vec<_> = present
                .iter()
                .map(|key| self.key_operation("get", key))
                .collect();
            match self.transact::<KeyResult>(&operations, true).await? {
                Outcome::Done(results) => {
                    entries = results.into_iter().map(|result| result.entry).collect();
                    break;
                }
                Outcome::RolledBack(failures) => {
                    for failure in failures {
                        match present.get(failure.op_index) {
                            Some(key) if failure.is_denied() => return Err(denied(key)),
                            Some(key) if failure.is_missing() => missing.push(*key),
                            _ => return Err(failure.into_error()),
                        }
                    }
                    present.retain(|key| !missing.contains(key));
                }
            }
        }
        if let Some(hidden) = present
            .iter()
            .find(|key| !entries.iter().any(|entry: &Entry| entry.key == **key))
        {
            return Err(denied(hidden));
        }
        match self.first_unreadable(&missing).await? {
            Some(key) => Err(denied(key)),
            None => Ok(entries),
        }
    }

    /// Tests the permission to read without using it.
    async fn first_unreadable<'a>(&self, keys: &[&'a str]) -> Result<Option<&'a str>> {
        let failures = self.check_keys("check-index", keys).await?;
        let denial = failures.iter().find(|failure| failure.is_denied());
        Ok(denial.and_then(|failure| keys.get(failure.op_index).copied()))
    }
}

fn by_key(entries: impl IntoIterator<Item = Entry>) -> impl Iterator<Item = (String, Entry)> {
    entries.into_iter().map(|entry| (entry.key.clone(), entry))
}

/// A folder that may be quicker to list than its wanted keys are to ask for.
struct Folder<'a> {
    path: &'a str,
    /// Sorted.
    wanted: Vec<&'a str>,
}

/// For each top-level folder with more of the sorted `keys` than a transaction takes, the deepest folder that holds them all.
fn crowded_folders<'a>(keys: &[&'a str]) -> Vec<Folder<'a>> {
    let top = |key: &'a str| key.split_once('/').map(|(top, _)| top);
    keys.chunk_by(|a, b| top(a) == top(b))
        .filter(|group| group.len() > MAX_OPERATIONS)
        .filter_map(|group| {
            let (first, last) = (group.first()?, group.last()?);
            let mut folders = first
                .rmatch_indices('/')
                .filter_map(|(slash, _)| first.get(..=slash));
            let path = folders.find(|folder| last.starts_with(folder))?;
            Some(Folder {
                path,
                wanted: group.to_vec(),
            })
        })
        .filter(|folder| path_problem(folder.path).is_none())
        .collect()
}

/// The folders that directly hold several of the sorted `keys`.
fn parent_folders<'a>(keys: &[&'a str]) -> Vec<Folder<'a>> {
    let mut parents: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for &key in keys {
        if let Some(slash) = key.rfind('/') {
            parents.entry(&key[..=slash]).or_default().push(key);
        }
    }
    parents
        .into_iter()
        .filter(|(path, wanted)| {
            wanted.len() >= FEWEST_FOR_A_SHORT_CUT && path_problem(path).is_none()
        })
        .map(|(path, wanted)| Folder { path, wanted })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn only_a_crowded_folder_is_listed_and_never_the_root() {
        let many = |pattern: &str| {
            (0..70)
                .map(|n| pattern.replace('*', &n.to_string()))
                .collect::<Vec<_>>()
        };
        let keys = [
            many("app/é/*/x"),
            many("top*"),
            many("db/*"),
            vec!["few/a".into()],
        ]
        .concat();
        let mut keys = Vec::from_iter(keys.iter().map(String::as_str));
        keys.sort_unstable();
        let paths = |folders: Vec<Folder>| {
            Vec::from_iter(folders.iter().map(|folder| folder.path.to_owned()))
        };
        assert_eq!(paths(crowded_folders(&keys)), ["app/é/", "db/"]);
        assert_eq!(paths(parent_folders(&keys)), ["db/"]);
    }

    #[test]
    fn paths_that_no_url_reaches_are_refused() {
        for path in ["/a", "a//b", "a/../b", "./a", "a/."] {
            assert!(path_problem(path).is_some(), "{path}");
        }
        for path in ["a", "a/", "a b/%2F?#é", "a/.hidden", "a/..."] {
            assert_eq!(path_problem(path), None, "{path}");
        }
    }

    proptest! {
        #[test]
        fn reading_repairs_slashes_and_leaves_a_good_path_alone(path in "[a/é %]{0,10}") {
            prop_assert_eq!(path_problem(&as_read(&path)), None);
            if path_problem(&path).is_none() {
                prop_assert_eq!(as_read(&path), path);
            }
        }
    }
}
