//! `lxc_option`: raw `lxc.*` lines, which the API shows but does not write.

use std::collections::BTreeSet;

use pve::api::Options;
use tfplugin::{Attr, Value};

use crate::proxmox::guest::settings::Declare;
use crate::proxmox::object::binding::trimmed_text;
use crate::proxmox::object::text::from_bytes;

pub const BLOCK: &str = "lxc_option";

/// Proxmox drops any other key when it reads the file.
const KEYS: &str = concat!(
    r"lxc\.(",
    r"(cgroup2?|prlimit|net)\.[a-z0-9_.-]+",
    r"|apparmor\.(profile|allow_incomplete|allow_nesting|raw)|selinux\.context|seccomp\.(profile|notify\.(proxy|cookie))",
    r"|cap\.(drop|keep)|signal\.(halt|reboot|stop)|init\.(cmd|cwd|uid|gid|groups)|console\.(logfile|path)",
    r"|mount\.(fstab|entry|auto)|rootfs\.mount|log\.(level|file)|start\.(auto|delay|order)|environment(\.(runtime|hooks))?",
    r"|hook\.(autodev|pre-start|pre-mount|mount|start|stop|post-stop|clone|destroy|version)",
    r"|sysctl\.(fs\.mqueue|kernel\.(msgmax|msgmnb|msgmni|sem|shmall|shmmax|shmmni|shm_rmid_forced))",
    r"|include|arch|uts\.name|[pt]ty\.max|devtty\.dir|autodev|kmsg|group)",
);

pub fn block() -> Attr {
    let fields = vec![
        Attr::string("key", "Such as `lxc.mount.entry`. A key may stand several times.")
            .required()
            .matching(KEYS, "a key that Proxmox passes on to LXC, such as lxc.cgroup2.devices.allow. For lxc.idmap, write `idmap` blocks"),
        Attr::string("value", "One line, which may be empty.")
            .required()
            .normalized(trimmed_text)
            .validate(|value| match trimmed_text(value).text() {
                line if line.contains(char::is_control) => Err("must be one line".into()),
                line if line.contains(",lxc.") || line.starts_with("lxc.") => Err("cannot hold another `lxc.` key".into()),
                _ => Ok(()),
            }),
    ];
    let doc = "A raw option of LXC, written over SSH. The blocks are all the lines of their keys, in order; the lines of other keys stay.";
    Attr::blocks(BLOCK, doc, fields).costs("restarts a running guest")
}

/// Each key with its value. Proxmox lists them as pairs, which reach here joined by commas.
pub fn lines(options: &Options) -> Vec<(String, String)> {
    let joined = format!(",{}", options.get("lxc").unwrap_or_default());
    let line = |text: &str| {
        let (key, value) = text.split_once(',').unwrap_or((text, ""));
        (format!("lxc.{key}"), from_bytes(value))
    };
    joined.split(",lxc.").skip(1).map(line).collect()
}

fn keys<'a>(lists: &[&'a Value]) -> BTreeSet<&'a str> {
    let blocks = lists.iter().flat_map(|it| it.items());
    blocks.filter_map(|it| it["key"].filled()).collect()
}

/// The lines of the keys that any of `lists` has.
pub fn read(options: &Options, lists: &[&Value]) -> Value {
    let keys = keys(lists);
    let own = lines(options)
        .into_iter()
        .filter(|(key, _)| keys.contains(key.as_str()));
    Value::list(
        own.map(|(key, value)| Value::object([("key", key.into()), ("value", value.into())])),
    )
}

pub fn is_outdated(options: &Options, prior: &Value, wanted: &Value) -> bool {
    let trimmed = wanted
        .items()
        .iter()
        .map(|it| it.clone().with("value", trimmed_text(it.get("value"))));
    !wanted.is_known()
        || (wanted != prior && read(options, &[prior, wanted]) != Value::list(trimmed))
}

pub fn command(vmid: u32, prior: &Value, wanted: &Value) -> Vec<String> {
    let line = |it: &Value| format!("{}: {}", it["key"], trimmed_text(&it["value"]));
    rewrite(
        vmid,
        keys(&[prior, wanted]),
        wanted.items().iter().map(line),
    )
}

/// The command that puts `lines` in the place of those with these `keys`. Sections such as snapshots, from the first `[` on, keep theirs.
/// Its shape fits the sudoers rule that bpg documents, `sed -i * /etc/pve/lxc/*.conf`.
pub fn rewrite<'a>(
    vmid: u32,
    keys: impl IntoIterator<Item = &'a str>,
    lines: impl Iterator<Item = String>,
) -> Vec<String> {
    let insertions = lines.map(|line| format!("1i {}", line.replace('\\', r"\\")));
    let deletion = |key: &str| format!(r"0,/^\[/{{/^{} *[:=]/d}}", key.replace('.', r"\."));
    let mut argv = vec!["sed".to_owned(), "-i".into()];
    for expression in insertions.chain(keys.into_iter().map(deletion)) {
        argv.extend(["-e".into(), expression]);
    }
    argv.push(format!("/etc/pve/lxc/{vmid}.conf"));
    argv
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #[test]
        fn values_keep_their_commas(pairs in vec(("lxc\\.[ab]", "[a,= ]{0,6}"), 0..4)) {
            prop_assert_eq!(lines(&Options::from_reply(&json!({"lxc": pairs}))), pairs);
        }
    }
}
