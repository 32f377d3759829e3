//! Which mount point is which: by path, then by volume, never by position.

use std::collections::BTreeSet;

use tfplugin::{Diagnostics, Value};

use super::layout::usual_path;
use super::volume::{allocates_on, mebibytes, satisfies};

/// The mount point of a state, plan or configuration at this path, or null.
pub fn at<'a>(object: &'a Value, path: &str) -> &'a Value {
    let mut mounts = object["mount_point"].items().iter();
    mounts
        .find(|mount| mount["path"].text() == path)
        .unwrap_or(&Value::Null)
}

pub fn edit_each(object: &mut Value, edit: impl FnMut(&mut Value)) {
    if let Some(Value::List(mounts)) = object.at_mut("mount_point") {
        mounts
            .iter_mut()
            .filter(|mount| !mount.is_unknown())
            .for_each(edit);
    }
}

pub fn with_usual_paths(object: &Value) -> Value {
    let mut object = object.clone();
    edit_each(&mut object, |mount| {
        if let Some(path) = mount["path"].as_str() {
            mount.set("path", usual_path(path));
        }
    });
    object
}

fn unmatched<'a>(object: &'a Value, other: &Value) -> Vec<&'a Value> {
    let mounts = object["mount_point"].items().iter();
    mounts
        .filter(|mount| mount["path"].is_known() && at(other, mount["path"].text()).is_null())
        .collect()
}

/// The old and new path of each mount point that `after` has elsewhere than `before`.
///
/// A volume's id is proof. A bare storage is taken for a `declared` volume on it only if the
/// sizes agree and neither side has another candidate.
pub fn renames(
    before: &Value,
    after: &Value,
    declared: &BTreeSet<String>,
) -> Vec<(String, String)> {
    let (mut gone, mut new) = (unmatched(before, after), unmatched(after, before));
    let mut pairs = Vec::new();
    for by_id in [true, false] {
        let fits = |old: &Value, new: &Value| {
            let (id, volume) = (old["volume"].text(), new["volume"].text());
            let same_size = new["size"].is_empty()
                || mebibytes(new["size"].text()) == mebibytes(old["size"].text());
            match allocates_on(volume) {
                None => by_id && id == volume,
                Some(_) => {
                    !by_id
                        && satisfies(id, volume)
                        && same_size
                        && declared.contains(&format!("mount_point.{}", old["path"]))
                }
            }
        };
        for old in &gone {
            let candidates: Vec<_> = new.iter().filter(|new| fits(old, new)).collect();
            if let [only] = candidates[..]
                && gone.iter().filter(|other| fits(other, only)).count() == 1
            {
                pairs.push((old["path"].to_string(), only["path"].to_string()));
            }
        }
        gone.retain(|mount| pairs.iter().all(|(from, _)| from != mount["path"].text()));
        new.retain(|mount| pairs.iter().all(|(_, to)| to != mount["path"].text()));
    }
    pairs
}

/// Gives mount points their new paths, under which what was declared stays so.
pub fn rename(object: &mut Value, declared: &mut BTreeSet<String>, renames: &[(String, String)]) {
    for (from, to) in renames {
        edit_each(object, |mount| {
            if mount["path"].text() == from {
                mount.set("path", to);
            }
        });
        let prefix = format!("mount_point.{from}");
        let tails = declared
            .iter()
            .filter_map(|name| name.strip_prefix(&prefix));
        let moved: Vec<_> = tails
            .filter(|tail| tail.is_empty() || tail.starts_with('.'))
            .map(|tail| format!("mount_point.{to}{tail}"))
            .collect();
        declared.extend(moved);
    }
}

pub fn validate(config: &Value, diagnostics: &mut Diagnostics) {
    let mut seen = BTreeSet::new();
    for (index, mount) in config["mount_point"].items().iter().enumerate() {
        if let Some(path) = mount["path"].filled().filter(|path| !seen.insert(*path)) {
            diagnostics.error(
                &format!("mount_point.{index}.path"),
                "Two mount points on one path",
                format!("{path} is the `path` of an earlier `mount_point` too."),
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mounts(list: &[&str]) -> Value {
        let mount = |line: &&str| {
            Value::object(
                ["path", "volume", "size"]
                    .into_iter()
                    .zip(line.split(' ').map(Value::from)),
            )
        };
        Value::object([("mount_point", Value::list(list.iter().map(mount)))])
    }

    #[test]
    fn a_mount_point_is_followed_to_a_new_path_only_without_doubt() {
        let before = mounts(&["/a s:vm-1 1G", "/b s:vm-2 1G", "/hand t:vm-3 1G"]);
        let declared = ["mount_point./a", "mount_point./b"]
            .map(String::from)
            .into();
        let cases: [(&[&str], &[&str]); 6] = [
            (&["/b s 1G", "/a s 1G"], &[]),
            (&["/a s 1G", "/c s 1024M"], &["/b /c"]),
            (&["/a s 1G", "/c s 2G"], &[]),
            (&["/c s 1G"], &[]),
            (&["/c s 1G", "/d s:vm-1"], &["/a /d", "/b /c"]),
            (&["/c t 1G"], &[]),
        ];
        for (after, expected) in cases {
            let found = renames(&before, &mounts(after), &declared);
            assert_eq!(
                Vec::from_iter(found.iter().map(|(from, to)| format!("{from} {to}"))),
                expected,
                "{after:?}"
            );
        }
    }
}
