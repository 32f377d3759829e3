//! What was last uploaded, and whether the source still is that.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tfplugin::{Private, Value};

use super::super::meter::Receipt;
use super::super::source::{Label, Source};
use super::schema;

const KEY: &str = "uploaded";

/// A source up to this size is hashed at each plan unless its server vouches for it. A larger one
/// is hashed only when its stamp has changed.
const CHEAP_TO_HASH: u64 = 16 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    pub size: u64,
    /// Missing for a file that was imported, or that bpg/proxmox took from a URL.
    pub sha256: Option<String>,
    stamp: Option<String>,
    /// The size that the last refresh found on the storage; `None` after a write that failed.
    pub stored: Option<u64>,
}

impl Record {
    pub fn load(private: &Private) -> Option<Self> {
        private.get(KEY)
    }

    pub fn save(&self, private: &mut Private) {
        private.set(KEY, self);
    }

    pub fn of(receipt: &Receipt) -> Self {
        Self {
            size: receipt.size,
            sha256: Some(receipt.sha256.clone()),
            stamp: receipt.label.stamp.clone(),
            stored: Some(receipt.size),
        }
    }

    /// For a state without a record. Nothing says what was uploaded, so the source is taken at
    /// its word if it has the stored file's size.
    pub async fn adopt(state: &Value, stored: u64) -> Self {
        let mut record = Self {
            size: stored,
            stored: Some(stored),
            ..Self::default()
        };
        match schema::source(state) {
            Ok(Some(Source::Remote { .. })) => {
                record.sha256 = schema::checksum(state);
                record.stamp = state["file_tag"]
                    .filled()
                    .or(state["file_modification_date"].filled())
                    .map(str::to_owned);
            }
            Ok(Some(source)) => {
                if let Ok(label) = source.label().await
                    && label.size == Some(stored)
                {
                    (record.sha256, record.stamp) = (source.sha256().await.ok(), label.stamp);
                }
            }
            _ => {}
        }
        record
    }

    pub fn is_intact(&self) -> bool {
        self.stored == Some(self.size)
    }

    /// Whether `source` has other content than was uploaded. `is_same_source` says that the
    /// configuration names it as it did then.
    pub async fn differs_from(
        &self,
        source: &Source,
        checksum: Option<&str>,
        is_same_source: bool,
    ) -> Result<bool> {
        let is_remote = matches!(source, Source::Remote { .. });
        if let (Some(wanted), Some(held)) = (checksum, &self.sha256)
            && (is_remote || wanted != held)
        {
            return Ok(wanted != held);
        }
        let label = source.label().await?;
        Ok(match self.judge(&label, is_remote, is_same_source) {
            Some(differs) => differs,
            None => Some(source.sha256().await?) != self.sha256,
        })
    }

    /// `None` if only the hash can tell.
    fn judge(&self, label: &Label, is_remote: bool, is_same_source: bool) -> Option<bool> {
        let is_cheap = self.size <= CHEAP_TO_HASH;
        let is_same_stamp = is_same_source && label.stamp.is_some() && label.stamp == self.stamp;
        match () {
            _ if label.size.is_some_and(|size| size != self.size) => Some(true),
            _ if is_same_stamp && (is_remote || !is_cheap) => Some(false),
            _ if self.sha256.is_none() => {
                Some(!is_same_source || (label.stamp.is_some() && self.stamp.is_some()))
            }
            // A server that gives no stamp must not cost a large download at every plan.
            _ if is_remote && is_same_source && label.stamp.is_none() && !is_cheap => Some(false),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_stamp_alone_is_no_change_while_there_is_a_hash_to_ask() {
        const LARGE: u64 = CHEAP_TO_HASH + 1;
        for (case, size, hashed, label_size, stamp, is_remote, is_same_source, expected) in [
            (
                "another size",
                5,
                true,
                6,
                Some("a"),
                false,
                true,
                Some(true),
            ),
            (
                "a small local file is always hashed",
                5,
                true,
                5,
                Some("a"),
                false,
                true,
                None,
            ),
            (
                "a large one that was not touched",
                LARGE,
                true,
                LARGE,
                Some("a"),
                false,
                true,
                Some(false),
            ),
            (
                "a large one that was touched",
                LARGE,
                true,
                LARGE,
                Some("b"),
                false,
                true,
                None,
            ),
            (
                "the same ETag",
                5,
                true,
                5,
                Some("a"),
                true,
                true,
                Some(false),
            ),
            (
                "the same ETag from another URL",
                5,
                true,
                5,
                Some("a"),
                true,
                false,
                None,
            ),
            ("a new ETag", 5, true, 5, Some("b"), true, true, None),
            (
                "a new ETag and no hash",
                5,
                false,
                5,
                Some("b"),
                true,
                true,
                Some(true),
            ),
            ("no ETag, small", 5, true, 5, None, true, true, None),
            (
                "no ETag, large",
                LARGE,
                true,
                LARGE,
                None,
                true,
                true,
                Some(false),
            ),
            (
                "a source given to an imported file",
                5,
                false,
                5,
                Some("a"),
                false,
                false,
                Some(true),
            ),
        ] {
            let record = Record {
                size,
                sha256: hashed.then(String::new),
                stamp: Some("a".into()),
                stored: Some(size),
            };
            let label = Label {
                size: Some(label_size),
                modified: None,
                stamp: stamp.map(Into::into),
            };
            assert_eq!(
                record.judge(&label, is_remote, is_same_source),
                expected,
                "{case}"
            );
        }
    }
}
