//! Decides what to do to a container. Pure: the plan warns and refuses from the list that apply runs.

use std::collections::BTreeSet;

use anyhow::Result;
use pve::api::Options;
use tfplugin::Value;

use super::blocks::{ATTRIBUTES, DISK};
use super::intent::size_in_mebibytes;
use super::layout::Layout;
use super::volume::{Volume, allocates_on, satisfies, storage_of};
use super::{idmap, mounts, nesting, raw};
use crate::proxmox::guest::settings::{Change, Encoder, observe};
use crate::proxmox::guest::work::{Allocation, Detached, Situation, Step, Work};

pub fn decide(situation: &Situation, prior: &Value, wanted: &Value) -> Result<Work> {
    let Situation {
        options,
        creating,
        planning,
        ..
    } = *situation;
    let mut work = Work::default();
    let mut layout = Layout::of(options);
    let (mut prior, mut declared) = (mounts::with_usual_paths(prior), situation.declared.clone());
    // The state's names for volumes may be older than the container's, which also has unlisted ones.
    for before in [
        prior.clone(),
        observe(&ATTRIBUTES, &layout.view, &Value::Null, true),
    ] {
        let renames = mounts::renames(&before, wanted, &BTreeSet::new());
        mounts::rename(&mut prior, &mut declared, &renames);
        for (from, to) in renames {
            if layout.view.get(&to).is_none() && layout.view.get(&from).is_some() {
                layout.rekey(&from, &to);
                work.renames.push((from, to));
            }
        }
    }
    let encoded = Encoder {
        current: &layout.view,
        declared: &declared,
        creating,
        planning,
    }
    .encode(&ATTRIBUTES, &prior, wanted)?;
    work.changes = encoded.changes;
    let mut target = encoded.options;
    for mount in Mount::all(&prior, wanted) {
        mount.provide(situation, &layout, &mut target, &mut work)?;
    }
    for (path, _) in layout.view.iter().filter(|(key, _)| key.starts_with('/')) {
        let old = Volume::at(&layout.view, path).map(|volume| volume.id);
        if old != Volume::at(&target, path).map(|volume| volume.id) {
            work.detached
                .extend(
                    old.filter(|id| storage_of(id).is_some())
                        .map(|volume| Detached {
                            place: path.to_owned(),
                            volume,
                        }),
                );
        }
    }
    if wanted["unprivileged"].is_empty() && options.get("unprivileged") != Some("1") {
        let features = work
            .changes
            .iter_mut()
            .filter(|change| change.attribute() == "features");
        features.for_each(|change| change.needs_root = true);
    }
    check_addresses(wanted, &target, &mut work);

    let paths: Vec<&str> = wanted["mount_point"]
        .items()
        .iter()
        .map(|mount| mount["path"].text())
        .collect();
    let keys = layout.number_mounts(&target, &paths)?;
    work.changes
        .extend(nesting::changes(&layout, &keys, &paths));
    let target = layout.realise(&target, &keys)?;
    let (set, delete) = options.changes_to(&target);
    let mut written = set
        .iter()
        .map(|(key, _)| key)
        .chain(delete.iter().map(String::as_str));
    let writes_mounts = written.any(|key| key == "rootfs" || key.starts_with("mp"));
    drop(written);
    if *options != target {
        work.steps.insert(0, Step::Configure { set, delete });
    }
    if writes_mounts {
        let detail = "Proxmox changes no mount of a protected container. Set `protection = false` for this change.";
        work.pass_protection(situation, wanted, "The container is protected", detail);
    }
    let maps = &wanted["idmap"];
    let maps_ids = *maps != prior["idmap"]
        && !(prior.is_null() && maps.is_empty())
        && *maps != idmap::read(options);
    let writes_raw = raw::is_outdated(options, &prior[raw::BLOCK], &wanted[raw::BLOCK]);
    for (is_due, step, name) in [
        (maps_ids, Step::MapIds, "idmap"),
        (writes_raw, Step::WriteRaw, raw::BLOCK),
    ] {
        if is_due {
            work.steps.push(step);
            work.changes.push(Change {
                path: name.into(),
                name: name.into(),
                restarts: true,
                privileges: &[],
                needs_root: false,
            });
        }
    }
    work.convert_if_wanted(situation, wanted);
    Ok(work)
}

fn check_addresses(wanted: &Value, target: &Options, work: &mut Work) {
    for index in 0..wanted.at("initialization.0.ip_config").items().len() {
        let has = |prefix: &str| target.get(&format!("{prefix}{index}")).is_some();
        if has("ipconfig") && !has("net") && wanted["network_interface"][index].is_null() {
            let detail = "Each `ip_config` belongs to the `network_interface` at the same position. Add one, or remove the `ip_config`.";
            work.refuse(
                format!("initialization.0.ip_config.{index}"),
                "Addresses without an interface",
                detail,
            );
        }
    }
}

/// The root volume or a mount point, as it is wanted.
struct Mount<'a> {
    /// Its key in the layout's view.
    slot: &'a str,
    /// The block by position, and by identity.
    path: String,
    name: String,
    /// The field that names its storage or volume.
    source: &'static str,
    block: &'a Value,
    prior: &'a Value,
}

impl<'a> Mount<'a> {
    fn all(prior: &'a Value, wanted: &'a Value) -> Vec<Self> {
        let root = wanted["disk"].items().iter().map(|block| Self {
            slot: "rootfs",
            path: "disk.0".into(),
            name: "disk".into(),
            source: "datastore_id",
            block,
            prior: &prior["disk"][0],
        });
        let others = wanted["mount_point"]
            .items()
            .iter()
            .enumerate()
            .map(|(index, block)| Self {
                slot: block["path"].text(),
                path: format!("mount_point.{index}"),
                name: format!("mount_point.{}", block["path"]),
                source: "volume",
                block,
                prior: mounts::at(prior, block["path"].text()),
            });
        root.chain(others).collect()
    }

    fn at(&self, field: &str) -> String {
        format!("{}.{field}", self.path)
    }

    fn change(&self, field: &str, restarts: bool, needs_root: bool) -> Change {
        Change {
            path: self.at(field),
            name: format!("{}.{field}", self.name),
            restarts,
            privileges: DISK,
            needs_root,
        }
    }

    fn allocation(&self, field: &str, storage: &str) -> Allocation {
        Allocation {
            at: self.at(field),
            storage: storage.to_owned(),
            needs_privilege: true,
            is_growth: field == "size",
        }
    }

    fn edits(&self, field: &str) -> bool {
        self.block[field] != self.prior[field]
    }

    /// Puts its volume into `target`, and adds the steps that the one it has needs.
    fn provide(
        &self,
        situation: &Situation,
        layout: &Layout,
        target: &mut Options,
        work: &mut Work,
    ) -> Result<()> {
        let present = Volume::at(&layout.view, self.slot);
        let Some(volume) = self.block[self.source].filled() else {
            work.changes
                .push(self.change(self.source, present.is_some(), false));
            return Ok(());
        };
        let renamed = work.renames.iter().any(|(_, to)| to == self.slot);
        if renamed {
            work.changes.push(self.change("path", true, false));
        }
        let key = layout.key(self.slot);
        match present {
            Some(present) if !self.edits(self.source) || satisfies(&present.id, volume) => {
                self.resize(situation, key, &present, target, work)?
            }
            Some(present) if present.storage().is_some() && allocates_on(volume).is_some() => {
                let (from, to) = (
                    present.storage().unwrap_or_default().to_owned(),
                    storage_of(volume).unwrap_or_default().to_owned(),
                );
                self.check_owner(&present, situation.vmid, work);
                work.allocations.push(self.allocation(self.source, &to));
                work.changes.push(self.change(self.source, true, false));
                work.steps.push(Step::Move {
                    slot: key.to_owned(),
                    from,
                    to,
                    format: None,
                });
                self.resize(situation, key, &present, target, work)?;
            }
            Some(present) if self.slot == "rootfs" && present.storage().is_none() => {
                work.refuse(
                    self.at(self.source),
                    "The root is a folder of the host",
                    "Proxmox cannot move it to a storage. Remove the `disk` block.",
                );
            }
            // Removed by hand since the plan, which did not say that it would be made.
            None if self.block == self.prior => {}
            present => self.attach(volume, present.is_some(), target, work)?,
        }
        if storage_of(volume).is_none()
            && (renamed || target.get(self.slot) != layout.view.get(self.slot))
        {
            work.changes.push(self.change(self.source, false, true));
        }
        Ok(())
    }

    fn attach(
        &self,
        volume: &str,
        replaces: bool,
        target: &mut Options,
        work: &mut Work,
    ) -> Result<()> {
        let size = &self.block["size"];
        let mut id = volume.to_owned();
        if let Some(storage) = allocates_on(volume) {
            // A size without a unit is in bytes, which nobody means.
            let mebibytes = size_in_mebibytes(size).filter(|mebibytes| *mebibytes != 1);
            if mebibytes.is_none() && size.is_known() {
                work.refuse(
                    self.at("size"),
                    "A new volume needs a size",
                    format!(
                        "Give {} a `size` with its unit, such as \"10G\".",
                        self.slot
                    ),
                );
            }
            id = format!("{storage}:{}", mebibytes.unwrap_or(0) as f64 / 1024.0);
            work.allocations.push(self.allocation(self.source, storage));
        }
        work.changes.push(self.change(self.source, replaces, false));
        target.edit(self.slot, |mount| mount.set_head("volume", Some(&id)))?;
        self.note_size(
            size_in_mebibytes(size).filter(|_| storage_of(volume).is_none()),
            target,
        )
    }

    /// Proxmox measures a volume itself. Of a path of the node, the size is just a note.
    fn note_size(&self, mebibytes: Option<i64>, target: &mut Options) -> Result<()> {
        let size = mebibytes.map(|size| format!("{size}M"));
        Ok(target.edit(self.slot, |mount| mount.set("size", size.as_deref()))?)
    }

    fn resize(
        &self,
        situation: &Situation,
        key: &str,
        present: &Volume,
        target: &mut Options,
        work: &mut Work,
    ) -> Result<()> {
        let Some(size) = size_in_mebibytes(&self.block["size"])
            .filter(|size| self.edits("size") && *size != present.mebibytes)
        else {
            return Ok(());
        };
        let Some(storage) = present.storage() else {
            return self.note_size(Some(size), target);
        };
        // `disk.size` reads rounded down to whole GiB.
        let tolerance = if self.slot == "rootfs" { 1024 } else { 1 };
        if size > present.mebibytes && !present.belongs_to(situation.vmid) {
            // Its owner grows it.
            work.changes.push(self.change("size", false, false));
            self.note_size(Some(size), target)?;
        } else if size > present.mebibytes {
            work.allocations.push(self.allocation("size", storage));
            work.changes.push(self.change("size", false, false));
            work.steps.push(Step::Grow {
                slot: key.to_owned(),
                size: format!("{size}M"),
            });
        } else if situation.planning
            && self.prior.is_null()
            && present.mebibytes - size >= tolerance
        {
            let detail = format!(
                "{} has {} MiB, and Proxmox cannot shrink a volume. Set `size` to at least that, or omit it.",
                present.id, present.mebibytes
            );
            work.refuse(self.at("size"), "A volume cannot shrink", detail);
        }
        Ok(())
    }

    fn check_owner(&self, present: &Volume, vmid: u32, work: &mut Work) {
        if !present.belongs_to(vmid) {
            work.refuse(
                self.at(self.source),
                "The volume belongs to another guest",
                format!("Move {} through the guest that owns it.", present.id),
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_map, vec};
    use proptest::option;
    use proptest::prelude::*;
    use serde_json::{Value as Json, json};

    use super::super::Container;
    use crate::proxmox::guest::trial::Trial;

    const BY_HAND: &str = "a:vm-100-data,mp=/hand,size=1G";

    fn with_a_mount_by_hand() -> Trial<Container> {
        Trial::of(&[
            ("rootfs", "a:vm-100-root,size=4G"),
            ("mp3", BY_HAND),
            ("timezone", "UTC"),
        ])
    }

    fn mount(path: &str, volume: &str, size: &str) -> Json {
        json!({"path": path, "volume": volume, "size": size})
    }

    #[test]
    fn each_edit_takes_its_steps_in_a_safe_order_or_is_refused() {
        let (a, b) = (mount("/a", "a", "1G"), mount("/b", "a", "2G"));
        let only = |volume, size| json!({"mount_point": [mount("/a", volume, size)]});
        let protected = json!({"mount_point": [a], "protection": true});
        let map = json!({"type": "uid", "container_id": 0, "host_id": 100_000, "size": 10});
        let address = json!({"ip_config": [{"ipv4": [{"address": "dhcp"}]}]});
        // The last applied configuration, the next one, and what that takes.
        let cases = [
            (
                json!({"mount_point": [a, b]}),
                json!({"mount_point": [b, a]}),
                "",
            ),
            (only("a", "2G"), only("a", "1G"), ""),
            (only("a", "1G"), json!({}), "writing options"),
            (only("a", "1G"), only("b", "2G"), "moving mp4, growing mp4"),
            (
                json!({}),
                json!({"disk": [{"size": 5}], "description": "new", "idmap": [map], "template": true}),
                "writing options, growing rootfs, writing the id map, converting to a template",
            ),
            (
                protected.clone(),
                json!({}),
                "lifting protection, writing options",
            ),
            (
                protected,
                json!({"protection": true}),
                "The container is protected",
            ),
            (json!({}), only("a", ""), "A new volume needs a size"),
            (
                only("a:vm-200-disk-0", ""),
                only("b", ""),
                "The volume belongs to another guest",
            ),
            (
                json!({}),
                json!({"initialization": [address]}),
                "Addresses without an interface",
            ),
        ];
        for (before, config, expected) in cases {
            let mut trial = with_a_mount_by_hand();
            trial.apply(&before);
            assert_eq!(
                trial.outlook(&config),
                expected,
                "from {before} to {config}"
            );
        }
    }

    #[test]
    fn protection_that_was_set_since_the_plan_is_not_lifted() {
        let mut trial = with_a_mount_by_hand();
        trial.apply(&json!({"mount_point": [mount("/a", "a", "1G")]}));
        trial.tamper("protection", "1");
        assert_eq!(trial.outlook(&json!({})), "The container is protected");
    }

    fn any_config() -> impl Strategy<Value = Json> {
        let fields = ("a|b", "[12]G", option::of(any::<bool>()));
        let mounts = btree_map("/[abc]", fields, 0..4).prop_map(Vec::from_iter);
        let root = vec(("a|b", 4..7), 0..2);
        (mounts.prop_shuffle(), root, vec(1..3, 0..2)).prop_map(|(mounts, root, cores)| {
            let mounts = mounts.iter().map(|(path, (storage, size, backup))| {
                json!({"path": path, "volume": storage, "size": size, "backup": backup})
            });
            let root = root.iter().map(|(storage, size)| json!({"datastore_id": storage, "size": size}));
            let cpu = cores.iter().map(|cores| json!({"cores": cores}));
            json!({"mount_point": Vec::from_iter(mounts), "disk": Vec::from_iter(root), "cpu": Vec::from_iter(cpu)})
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(48))]

        #[test]
        fn any_edits_settle_lose_no_volume_and_leave_the_undeclared_alone(configs in vec(any_config(), 1..5)) {
            let mut trial = with_a_mount_by_hand();
            configs.iter().for_each(|config| trial.apply(config));
            prop_assert_eq!((trial.option("mp3"), trial.option("timezone")), (Some(BY_HAND), Some("UTC")));
        }
    }
}
