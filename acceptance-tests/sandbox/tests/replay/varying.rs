//! What differs by nature between two runs of Proxmox itself, and so is taken out before a comparison.

use regex_lite::Regex;
use std::sync::LazyLock;

/// Clocks, load, hardware, checksums and secrets. Of such a field, only the presence and the type are compared.
const FIELDS: &str = "CSRFPreventionToken avail cpu ctime digest disk diskread diskwrite endtime free idle localtime \
                      mem memhost netin netout next-run pid pstart repoid snaptime ssl_fingerprint starttime ticket time total \
                      uptime used used_fraction wait";

/// The same, for names that elsewhere hold a setting: a request's path, and the fields of its reply.
const FIELDS_BY_PATH: [(&str, &str); 5] = [
    ("/nodes", "maxcpu maxdisk maxmem"),
    (
        "/nodes/pve1/status",
        "available cores cpus family flags hvm kversion loadavg mhz mode model release sockets vendor version",
    ),
    ("/nodes/*/lxc/*/status/current", "cpus"),
    ("/cluster/status", "ip"),
    ("/access/users/*/token/*", "value"),
];

/// Comma-separated lists that Proxmox prints in the order of a Perl hash.
const UNORDERED: &str = "content groups nodes privs resources users";

/// Parts of a text, each with what it becomes.
const PARTS: [(&str, &str); 7] = [
    (r" at /usr/share/perl5/\S+ line \d+\.", ""),
    (r"(UPID:[^:]+)(:[0-9A-F]{8}){3}", "$1"),
    (r"ctime=\d+", "ctime"),
    (r"[^ ']*/pveupload-\w+", "pveupload"),
    (r"\.tmp_dwnl\.\w+", ".tmp_dwnl"),
    (r"(pve-manager/[\d.]+)/\w+", "$1"),
    (r"^[0-9a-f]{40}$", "digest"),
];

/// Values that Proxmox draws at random. The recordings hide some UUIDs as if they were secrets.
pub static DRAWN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|<token-secret>|BC:24:11(:[0-9A-F]{2}){3}",
    )
    .unwrap()
});

fn has_word(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|known| known == word)
}

/// `field` is the whole way to `key` in the reply to a request for `path`.
pub fn is_varying(path: &str, field: &str, key: &str) -> bool {
    if field.starts_with(".errors") {
        return false;
    }
    if field.contains("[storage/") && key == "maxdisk" {
        return true;
    }
    // A guest's options are settings, whatever their names.
    if path.ends_with("/config") {
        return matches!(key, "digest" | "snaptime");
    }
    has_word(FIELDS, key)
        || FIELDS_BY_PATH
            .iter()
            .any(|(route, fields)| crate::known::glob(route, path) && has_word(fields, key))
}

/// The text of the field `key`, without what varies in it.
pub fn steady(key: &str, text: &str) -> String {
    static COMPILED: LazyLock<[(Regex, &str); PARTS.len()]> =
        LazyLock::new(|| PARTS.map(|(pattern, steady)| (Regex::new(pattern).unwrap(), steady)));
    if has_word(UNORDERED, key) {
        let mut items: Vec<&str> = text.split(',').collect();
        items.sort_unstable();
        return items.join(",");
    }
    COMPILED
        .iter()
        .fold(text.to_owned(), |text, (part, steady)| {
            part.replace_all(&text, *steady).into_owned()
        })
}
