//! `idmap`: raw `lxc.idmap` lines, which the API shows but does not write.

use pve::api::Options;
use tfplugin::Value;

use super::raw;

const KEY: &str = "lxc.idmap";

pub fn read(options: &Options) -> Value {
    let values = raw::lines(options)
        .into_iter()
        .filter(|(key, _)| key == KEY);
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

pub fn command(vmid: u32, maps: &Value) -> Vec<String> {
    let insertions = maps.items().iter().map(|map| {
        let kind = if map["type"].text() == "gid" {
            'g'
        } else {
            'u'
        };
        format!(
            "{KEY}: {kind} {} {} {}",
            map["container_id"], map["host_id"], map["size"]
        )
    });
    raw::rewrite(vmid, [KEY], insertions)
}
