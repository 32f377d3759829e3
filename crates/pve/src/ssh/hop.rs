//! One host on the way to a node, and the files that its entry names.

use super::host_options::HostOptions;
use aws_lc_rs::digest;
use regex_lite::{Captures, Regex};
use std::fmt;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq)]
pub struct Hop {
    pub user: String,
    pub host: String,
    pub port: u16,
    pub identity_files: Vec<PathBuf>,
    pub options: HostOptions,
}

impl fmt::Display for Hop {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            user, host, port, ..
        } = self;
        if host.contains(':') {
            write!(f, "{user}@[{host}]:{port}")
        } else {
            write!(f, "{user}@{host}:{port}")
        }
    }
}

pub fn local_user() -> String {
    std::env::var("USER")
        .or_else(|_| std::env::var("USERNAME"))
        .unwrap_or_else(|_| "root".into())
}

impl Hop {
    /// A new key goes into the first.
    pub fn user_known_hosts(&self, home: Option<&Path>) -> Result<Vec<PathBuf>, String> {
        let Some(written) = &self.options.user_known_hosts else {
            let usual = [".ssh/known_hosts", ".ssh/known_hosts2"];
            return Ok(usual.iter().filter_map(|f| Some(home?.join(f))).collect());
        };
        let expand = |file: &String| {
            self.expand(file, home).map_err(|token| {
                format!("`UserKnownHostsFile {file}` in ~/.ssh/config: {token} has no value")
            })
        };
        unless_none(written).map(expand).collect()
    }

    pub fn global_known_hosts(&self) -> Vec<PathBuf> {
        match &self.options.global_known_hosts {
            Some(written) => unless_none(written).map(PathBuf::from).collect(),
            None => vec![
                "/etc/ssh/ssh_known_hosts".into(),
                "/etc/ssh/ssh_known_hosts2".into(),
            ],
        }
    }

    /// Fills in `~`, `${VARIABLE}` and the tokens of ssh_config(5), or returns one that has no value.
    fn expand(&self, path: &str, home: Option<&Path>) -> Result<PathBuf, String> {
        let tokens = Regex::new(r"^~[^/\\]*|%.?|\$\{([^}]*)\}").expect("the pattern is valid");
        let mut unknown = None;
        let expanded = tokens.replace_all(path, |found: &Captures| {
            let value = match found.get(1) {
                Some(variable) => std::env::var(variable.as_str()).ok(),
                None => self.token(&found[0], home),
            };
            value.unwrap_or_else(|| unknown.insert(found[0].to_owned()).clone())
        });
        unknown.map_or(Ok(expanded.into_owned().into()), Err)
    }

    fn token(&self, token: &str, home: Option<&Path>) -> Option<String> {
        let options = &self.options;
        Some(match token {
            "%%" => "%".into(),
            "~" | "%d" => home?.to_string_lossy().into_owned(),
            "%h" => self.host.clone(),
            "%p" => self.port.to_string(),
            "%r" => self.user.clone(),
            "%n" => options.name.clone(),
            "%k" => options
                .host_key_alias
                .as_ref()
                .unwrap_or(&options.name)
                .clone(),
            "%j" => options.proxy_jump.clone(),
            "%u" => local_user(),
            "%i" => local_user_id()?,
            "%l" => sysinfo::System::host_name().ok()?,
            "%L" => self.token("%l", home)?.split('.').next()?.to_owned(),
            "%C" => {
                let parts = ["%l", "%h", "%p", "%r", "%j"].map(|part| self.token(part, home));
                let text = parts.into_iter().collect::<Option<String>>()?;
                let sha1 = &digest::SHA1_FOR_LEGACY_USE_ONLY;
                hex::encode(digest::digest(sha1, text.as_bytes()))
            }
            _ if token.strip_prefix('~') == Some(&local_user()) => self.token("~", home)?,
            _ => return None,
        })
    }
}

fn unless_none(files: &[String]) -> impl Iterator<Item = &String> {
    files
        .iter()
        .filter(|file| !file.eq_ignore_ascii_case("none"))
}

fn local_user_id() -> Option<String> {
    use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};
    let (mut system, pid) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    let wanted = ProcessRefreshKind::nothing().with_user(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
    Some(system.process(pid)?.user_id()?.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(written: &str) -> Result<Vec<PathBuf>, String> {
        let hop = Hop {
            user: "deploy".into(),
            host: "192.0.2.1".into(),
            port: 2222,
            identity_files: vec![],
            options: HostOptions {
                name: "pve1".into(),
                user_known_hosts: Some(written.split(' ').map(Into::into).collect()),
                ..HostOptions::default()
            },
        };
        hop.user_known_hosts(Some(Path::new("/home/me")))
    }

    #[test]
    fn file_names_are_expanded_as_ssh_expands_them() {
        let written = "/%%/%h_%p_%r/%n-%k /%i/%l/%L/%C~";
        let shown = std::process::Command::new("ssh")
            .args(["-G", "-F", "none", "-p", "2222", "-oHostName=192.0.2.1"])
            .args([&format!("-oUserKnownHostsFile={written}"), "deploy@pve1"])
            .output()
            .unwrap();
        let shown = String::from_utf8(shown.stdout).unwrap();
        let mut lines = shown.lines();
        let expected = lines.find_map(|line| line.strip_prefix("userknownhostsfile "));
        let expected: Vec<PathBuf> = expected.unwrap().split(' ').map(Into::into).collect();
        assert_eq!(files(written), Ok(expected));

        let path = std::env::var("PATH").unwrap();
        let expected = ["/home/me/a", "/home/me/b", &path].map(PathBuf::from);
        assert_eq!(files("~/a %d/b ${PATH}"), Ok(expected.into()));
        assert_eq!(files("None"), Ok(vec![]));
        for token in ["%z", "%", "${NO_SUCH_VARIABLE}", "${}"] {
            let error = files(&format!("/a{token}")).unwrap_err();
            assert!(error.ends_with(&format!("{token} has no value")), "{error}");
        }
    }
}
