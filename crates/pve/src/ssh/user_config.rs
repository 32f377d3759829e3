//! What `~/.ssh/config` says of a host.

use std::path::{Path, PathBuf};

use ssh2_config::{HostParams, ParseRule, SshConfig};

use super::config_text;
use super::hop::Hop;
use super::host_options::{HostOptions, Strictness};

/// Bounds a `ProxyJump` that leads back to itself.
const MAX_JUMP_DEPTH: usize = 4;

#[derive(Default)]
pub struct UserConfig {
    hosts: SshConfig,
    home: PathBuf,
}

impl UserConfig {
    pub fn load(home: &Path) -> Result<Self, String> {
        match std::fs::read(home.join(".ssh").join("config")) {
            Ok(bytes) => Self::parse(&String::from_utf8_lossy(&bytes), home),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(error.to_string()),
        }
    }

    pub fn parse(text: &str, home: &Path) -> Result<Self, String> {
        let text = config_text::relevant(text, home);
        let rules = ParseRule::ALLOW_UNKNOWN_FIELDS | ParseRule::ALLOW_UNSUPPORTED_FIELDS;
        let hosts = SshConfig::default()
            .home_dir(home)
            .parse(&mut text.as_bytes(), rules);
        Ok(Self {
            hosts: hosts.map_err(|error| error.to_string())?,
            home: home.to_owned(),
        })
    }

    /// One option for a host that goes by several names. An entry for any of them beats `Host *`.
    fn option<T: PartialEq>(
        &self,
        names: &[&str],
        pick: impl Fn(HostParams) -> Option<T>,
    ) -> Option<T> {
        let for_all = pick(self.hosts.query("\0"));
        let values: Vec<Option<T>> = names
            .iter()
            .map(|name| pick(self.hosts.query(name)))
            .collect();
        // `Host * !pve1` leaves the host out under all its names.
        let is_excepted = values.iter().any(Option::is_none);
        let specific = values
            .into_iter()
            .find(|value| value.is_some() && *value != for_all);
        specific.flatten().or(for_all.filter(|_| !is_excepted))
    }

    pub fn host_name(&self, name: &str) -> Option<String> {
        self.hosts
            .query(name)
            .host_name
            .map(|host| host.replace("%h", name))
    }

    pub fn host_options(&self, names: &[&str]) -> HostOptions {
        let words = |keyword: &str| {
            let words = self.option(names, |mut entry| entry.unsupported_fields.remove(keyword))?;
            Some(
                words
                    .iter()
                    .map(|word| word.replace('"', ""))
                    .collect::<Vec<_>>(),
            )
        };
        let word = |keyword: &str| words(keyword)?.into_iter().next();
        let renamed = names.iter().find(|name| self.host_name(name).is_some());
        let jumps = self.option(names, |entry| entry.proxy_jump);
        let interval = self.option(names, |entry| entry.server_alive_interval);
        HostOptions {
            name: renamed.or(names.last()).copied().unwrap_or_default().into(),
            proxy_jump: jumps.unwrap_or_default().join(","),
            strict_host_key_checking: word("stricthostkeychecking"),
            user_known_hosts: words("userknownhostsfile"),
            global_known_hosts: words("globalknownhostsfile"),
            host_key_alias: word("hostkeyalias"),
            alive_interval: interval.map(|interval| interval.as_secs()),
            alive_count: word("serveralivecountmax").and_then(|count| count.parse().ok()),
        }
    }

    /// An entry for the node's address may add to what `ssh <node>` would do, and never relax it.
    pub fn node_options(&self, names: &[&str], node: &str) -> HostOptions {
        let (own, merged) = (self.host_options(&[node]), self.host_options(names));
        let is_strict = |options: &HostOptions| options.strictness() == Ok(Strictness::OnlyKnown);
        match self.host_name(node).is_some() || (is_strict(&own) && !is_strict(&merged)) {
            true => own,
            false => merged,
        }
    }

    pub fn hop(
        &self,
        names: &[&str],
        host: String,
        user: Option<String>,
        port: Option<u16>,
    ) -> Option<Hop> {
        let user = user.or_else(|| self.option(names, |entry| entry.user))?;
        let port = port
            .or_else(|| self.option(names, |entry| entry.port))
            .unwrap_or(22);
        let mut identity_files = Vec::new();
        for file in names
            .iter()
            .flat_map(|name| self.hosts.query(name).identity_file.unwrap_or_default())
        {
            let file = file
                .to_string_lossy()
                .replace("%d", &self.home.to_string_lossy());
            let file = PathBuf::from(file.replace("%h", &host).replace("%r", &user));
            if !identity_files.contains(&file) {
                identity_files.push(file);
            }
        }
        Some(Hop {
            user,
            host,
            port,
            identity_files,
            options: self.host_options(names),
        })
    }

    /// The hosts to pass through, in order. Only the first has its own `ProxyJump` followed.
    pub fn jumps(&self, names: &[&str], default_user: &str, depth: usize) -> Vec<Hop> {
        let mut hops = Vec::new();
        for jump in self
            .option(names, |entry| entry.proxy_jump)
            .unwrap_or_default()
        {
            let Ok(url) = url::Url::parse(&format!(
                "ssh://{}",
                jump.trim().trim_start_matches("ssh://")
            )) else {
                continue;
            };
            let name = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
            // `Host *` gives the jump host its own name to jump through.
            let is_itself = names.contains(&name) && (depth > 0 || url.port().is_none());
            if name.eq_ignore_ascii_case("none") || is_itself {
                break;
            }
            if hops.is_empty() && depth < MAX_JUMP_DEPTH {
                hops = self.jumps(&[name], default_user, depth + 1);
            }
            let written = percent_encoding::percent_decode_str(url.username())
                .decode_utf8_lossy()
                .into_owned();
            let user = Some(written)
                .filter(|user| !user.is_empty())
                .or_else(|| self.hosts.query(name).user);
            let host = self.host_name(name).unwrap_or_else(|| name.to_owned());
            hops.extend(self.hop(
                &[name],
                host,
                user.or_else(|| Some(default_user.to_owned())),
                url.port(),
            ));
        }
        hops
    }
}
