//! The volumes that a guest refers to, and its snapshots.

use super::Guest;
use crate::api::{Fields, Options, Request, Result};
use crate::cluster::Cluster;
use crate::ids::{PropertyString, VolumeId};

const SLOTS: [&str; 10] = [
    "efidisk", "ide", "mp", "rootfs", "sata", "scsi", "tpmstate", "unused", "virtio", "vmstate",
];

/// An option of a VM or a container that names a volume, or a path of the node.
#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    pub slot: String,
    pub volume: String,
    /// An ISO image, the node's own drive, or a cloud-init drive.
    pub is_medium: bool,
    pub is_read_only: bool,
    /// The snapshot that has the option, unless the guest itself does.
    pub snapshot: Option<String>,
}

impl Reference {
    pub fn parse(slot: &str, value: &str) -> Option<Self> {
        let properties = PropertyString::parse(value);
        let volume = properties.head("file").or(properties.get("volume"))?;
        let is_slot = SLOTS.contains(&slot.trim_end_matches(|c: char| c.is_ascii_digit()));
        (is_slot && volume != "none").then(|| Self {
            slot: slot.to_owned(),
            volume: volume.to_owned(),
            is_medium: properties.get("media") == Some("cdrom"),
            is_read_only: properties.get("ro") == Some("1"),
            snapshot: None,
        })
    }

    /// In the order of their slots' names.
    pub fn all_in(options: &Options) -> Vec<Self> {
        Vec::from_iter((options.iter()).filter_map(|(slot, value)| Self::parse(slot, value)))
    }

    pub fn id(&self) -> VolumeId<'_> {
        VolumeId::parse(&self.volume)
    }

    pub fn is_attached(&self) -> bool {
        !self.slot.starts_with("unused")
    }

    /// The id that owns the volume, if that is another than `holder`.
    pub fn lender(&self, holder: u32) -> Option<u32> {
        self.id().owner().filter(|owner| *owner != holder)
    }

    /// Whether it is a linked clone of the volume `base`.
    pub fn rests_on(&self, base: &str) -> bool {
        let (own, base) = (self.id(), VolumeId::parse(base));
        // A base that is a linked clone itself is named by its clones without its own base.
        let steps = Vec::from_iter(base.name.split('/'));
        let inner = steps
            .iter()
            .rev()
            .skip(1)
            .position(|it| it.starts_with("base"));
        let name = steps[inner.map_or(0, |kept| steps.len() - 1 - kept)..].join("/");
        own.storage == base.storage
            && (own.name.strip_prefix(&name)).is_some_and(|rest| rest.starts_with('/'))
    }
}

/// What a guest needs of the cluster's storages and networks.
pub struct Holdings {
    /// Those of its snapshots come last.
    pub references: Vec<Reference>,
    /// Each interface, with its bridge.
    pub bridges: Vec<(String, String)>,
}

impl Holdings {
    /// From pairs of an option and its value.
    pub fn of<'a>(options: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let (mut references, mut bridges) = (Vec::new(), Vec::new());
        for (key, value) in options {
            references.extend(Reference::parse(key, value));
            let properties = PropertyString::parse(value);
            let bridge = properties.get("bridge").filter(|_| key.starts_with("net"));
            bridges.extend(bridge.map(|it| (key.to_owned(), it.to_owned())));
        }
        Self {
            references,
            bridges,
        }
    }
}

impl Cluster {
    /// With pending changes both made and unmade, since a running guest keeps what it is to let go of.
    pub async fn holdings_of(&self, guest: &Guest) -> Result<Holdings> {
        let request = Request::get(guest.path(&["pending"]));
        let rows = self.api.send(request).await?;
        let sides = |row| {
            ["value", "pending"].map(|side| (Fields::text(row, "key"), Fields::text(row, side)))
        };
        let options = Vec::from_iter(rows.rows().iter().flat_map(sides));
        let mut holdings = Holdings::of(options.iter().map(|(key, value)| (&**key, &**value)));
        if options.iter().any(|(key, _)| key == "parent") {
            for name in self.snapshots(guest).await? {
                let held = self.references_in_snapshot(guest, &name).await?;
                holdings.references.extend(held);
            }
        }
        Ok(holdings)
    }

    /// Their names, sorted.
    pub async fn snapshots(&self, guest: &Guest) -> Result<Vec<String>> {
        let request = Request::get(guest.path(&["snapshot"]));
        let rows = self.api.send(request).await?;
        let names = rows.rows().iter().map(|row| row.text("name"));
        let mut names = Vec::from_iter(names.filter(|name| name != "current"));
        names.sort();
        Ok(names)
    }

    pub async fn references_in_snapshot(
        &self,
        guest: &Guest,
        snapshot: &str,
    ) -> Result<Vec<Reference>> {
        let request = Request::get(guest.path(&["snapshot", snapshot, "config"]));
        let options = Options::from_reply(&self.api.send(request).await?);
        let references = Reference::all_in(&options).into_iter();
        let named = references.map(|reference| Reference {
            snapshot: Some(snapshot.to_owned()),
            ..reference
        });
        Ok(named.collect())
    }

    pub async fn is_replicated(&self, guest: &Guest, target: &str) -> Result<bool> {
        let request = Request::get(["cluster", "replication"]);
        let jobs = self.api.send(request).await?;
        let mut jobs = jobs.rows().iter();
        Ok(jobs
            .any(|job| job.int("guest") == Some(guest.vmid.into()) && job.text("target") == target))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_slots_that_hold_something_are_references() {
        for (slot, value, volume) in [
            ("scsi0", "a:vm-1-disk-0,size=8G", Some("a:vm-1-disk-0")),
            ("scsi1", "size=8G,file=a:b", Some("a:b")),
            ("mp0", "mp=/data,volume=a:b", Some("a:b")),
            ("rootfs", "a:b", Some("a:b")),
            ("mp1", "/srv,mp=/srv", Some("/srv")),
            ("ide2", "none,media=cdrom", None),
            ("scsihw", "lsi", None),
            ("virtiofs0", "share", None),
            ("unused0", "", None),
        ] {
            let parsed = Reference::parse(slot, value).map(|it| it.volume);
            assert_eq!(parsed.as_deref(), volume, "{slot}: {value}");
        }
    }

    #[test]
    fn a_linked_clone_rests_on_its_own_base_alone() {
        let clone = Reference::parse("scsi0", "a:base-9-disk-10/vm-7-disk-0").unwrap();
        assert!(clone.rests_on("a:base-9-disk-10"));
        assert!(!clone.rests_on("a:base-9-disk-1") && !clone.rests_on("b:base-9-disk-10"));
        assert!(clone.rests_on("a:base-8-disk-0/base-9-disk-10"));
        let file =
            Reference::parse("scsi0", "a:9/base-9-disk-0.qcow2/7/vm-7-disk-0.qcow2").unwrap();
        assert!(file.rests_on("a:8/base-8-disk-0.raw/9/base-9-disk-0.qcow2"));
        assert!(!file.rests_on("a:8/base-8-disk-0.raw"));
        assert_eq!((clone.lender(7), clone.lender(8)), (None, Some(7)));
    }

    proptest! {
        #[test]
        fn a_reference_names_a_part_of_its_option(value in "[a:/é,=1-]{0,12}") {
            let parsed = Reference::parse("scsi0", &value);
            prop_assert!(parsed.is_none_or(|it| value.contains(&it.volume)));
        }
    }
}
