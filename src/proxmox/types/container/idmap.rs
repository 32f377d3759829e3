//! `idmap`: raw `lxc.idmap` lines, which the API shows but does not write.

use pve::api::Options;
use tfplugin::Value;

/// Proxmox lists raw lines as pairs of key and value, which reach here joined by commas.
pub fn read(options: &Options) -> Value {
    let raw = options.get("lxc").unwrap_or_default().split(',');
    let values = raw
        .clone()
        .zip(raw.skip(1))
        .filter(|(key, _)| *key == "lxc.idmap");
    Value::list(values.filter_map(|(_, value)| {
        let words: Vec<&str> = value.split_whitespace().collect();
        let [kind, inside, outside, size] = words[..] else {
            return None;
        };
        Some(Value::object([
            ("type", if kind == "g" { "gid" } else { "uid" }.into()),
            ("container_id", Value::parse_number(inside)),
            ("host_id", Value::parse_number(outside)),
            ("size", Value::parse_number(size)),
        ]))
    }))
}

/// The command that replaces the lines. Sections such as snapshots, from the first `[` on, keep theirs.
/// Its shape fits the sudoers rule that bpg documents, `sed -i * /etc/pve/lxc/*.conf`.
pub fn command(vmid: u32, maps: &Value) -> Vec<String> {
    let insertions = maps.items().iter().map(|map| {
        let kind = if map["type"].text() == "gid" {
            'g'
        } else {
            'u'
        };
        format!(
            "1i lxc.idmap: {kind} {} {} {}",
            map["container_id"], map["host_id"], map["size"]
        )
    });
    let mut argv = vec!["sed".to_owned(), "-i".into()];
    for expression in insertions.chain([r"0,/^\[/{/^lxc\.idmap *[:=]/d}".into()]) {
        argv.extend(["-e".into(), expression]);
    }
    argv.push(format!("/etc/pve/lxc/{vmid}.conf"));
    argv
}
