//! Cuts `~/.ssh/config` down to what the parser reads correctly. It refuses a whole file over one
//! valid option, such as `AddKeysToAgent confirm`, and gives a `Match` block's lines to the `Host`
//! above it.

use std::collections::HashSet;
use std::path::Path;

const USED: [&str; 5] = ["hostname", "user", "port", "identityfile", "proxyjump"];
/// Of these, the parser would keep a block's last line, where `ssh` keeps the first.
const USED_ONCE: [&str; 5] = [
    "stricthostkeychecking",
    "userknownhostsfile",
    "globalknownhostsfile",
    "hostkeyalias",
    "serveralivecountmax",
];
const EVERY_HOST: &str = "Host *";
/// Bounds a file that includes itself.
const MAX_INCLUDE_DEPTH: usize = 4;

pub fn relevant(text: &str, home: &Path) -> String {
    let mut kept = Vec::new();
    keep(text, home, 0, &mut kept);
    kept.join("\n")
}

fn keep(text: &str, home: &Path, depth: usize, kept: &mut Vec<String>) {
    let mut is_for_all = true;
    let mut given = HashSet::new();
    for line in text.trim_start_matches('\u{feff}').lines().map(str::trim) {
        let is_separator = |c: char| c == '=' || c.is_whitespace();
        let (keyword, rest) = line.split_once(is_separator).unwrap_or((line, ""));
        let rest = rest.trim_start_matches(is_separator);
        match keyword.to_ascii_lowercase().as_str() {
            "host" => {
                is_for_all = rest == "*";
                given.clear();
                kept.push(line.to_owned());
            }
            "match" => {
                is_for_all = false;
                given.clear();
                kept.push("Host !*".into());
            }
            "include" if is_for_all && !rest.contains('"') => {
                let patterns = rest
                    .split_whitespace()
                    .filter(|_| depth < MAX_INCLUDE_DEPTH);
                for included in patterns.flat_map(|pattern| read_all(pattern, home)) {
                    keep(&included, home, depth + 1, kept);
                    kept.push(EVERY_HOST.into());
                }
            }
            keyword if keyword == "include" || USED.contains(&keyword) => {
                kept.push(line.to_owned())
            }
            keyword if USED_ONCE.contains(&keyword) && given.insert(keyword.to_owned()) => {
                kept.push(line.to_owned())
            }
            "serveraliveinterval" if rest.parse::<u32>().is_ok() => kept.push(line.to_owned()),
            _ => {}
        }
    }
}

fn read_all(pattern: &str, home: &Path) -> Vec<String> {
    let home = glob::Pattern::escape(&home.to_string_lossy());
    let pattern = match pattern.strip_prefix("~/") {
        Some(below) => Path::new(&home).join(below),
        None => Path::new(&home).join(".ssh").join(pattern),
    };
    let paths = glob::glob(&pattern.to_string_lossy())
        .into_iter()
        .flatten()
        .flatten();
    paths
        .filter_map(|path| Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_included_file_is_cut_down_too_and_ends_its_last_block() {
        let home = tempfile::tempdir().unwrap();
        std::fs::create_dir(home.path().join(".ssh")).unwrap();
        let included = "Host a\r\n  AddKeysToAgent 1h\r\nMatch user x\r\n  Port=9\r\n";
        std::fs::write(home.path().join(".ssh/work.conf"), included).unwrap();
        assert_eq!(
            relevant("Include *.conf ~/absent\nUser me", home.path()),
            "Host a\nHost !*\nPort=9\nHost *\nUser me"
        );
    }
}
