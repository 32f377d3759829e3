//! Which user, address, port and jump hosts lead to a node.

use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use ssh2_config::{HostParams, ParseRule, SshConfig};

use super::hop::Hop;
use super::host_options::{HostOptions, Strictness};
use super::{Settings, config_text};

/// Bounds a `ProxyJump` that leads back to itself.
const MAX_JUMP_DEPTH: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    pub jumps: Vec<Hop>,
    pub node: Hop,
    /// Why the host at its end may be another machine than the node.
    pub doubt: Option<Doubt>,
}

/// A node's name is often just `pve`, so the file's entry may be meant for another cluster's. And
/// where the entry is right, the cluster's private address may be another machine's from here.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Doubt {
    /// The file and the cluster give different addresses.
    Address,
    /// They agree, but the file looks for the address behind a jump host.
    Network,
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.node)?;
        self.jumps
            .iter()
            .rev()
            .try_for_each(|jump| write!(f, " through {jump}"))
    }
}

/// The user's `~/.ssh/config`.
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

    fn parse(text: &str, home: &Path) -> Result<Self, String> {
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

    fn host_name(&self, name: &str) -> Option<String> {
        self.hosts
            .query(name)
            .host_name
            .map(|host| host.replace("%h", name))
    }

    fn host_options(&self, names: &[&str]) -> HostOptions {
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
    fn node_options(&self, names: &[&str], node: &str) -> HostOptions {
        let (own, merged) = (self.host_options(&[node]), self.host_options(names));
        let is_strict = |options: &HostOptions| options.strictness() == Ok(Strictness::OnlyKnown);
        match self.host_name(node).is_some() || (is_strict(&own) && !is_strict(&merged)) {
            true => own,
            false => merged,
        }
    }

    fn hop(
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
    fn jumps(&self, names: &[&str], default_user: &str, depth: usize) -> Vec<Hop> {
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

/// The routes to try, in order: the settings completed by the user's file, then the settings
/// alone, so that an entry meant for other hosts cannot break a set-up that needs no file.
///
/// `located` is the address that the cluster reports, for a node that the settings do not list.
pub fn routes(
    settings: &Settings,
    file: &UserConfig,
    node: &str,
    located: Option<&str>,
    local_user: &str,
) -> Vec<Route> {
    let listed = settings.nodes.get(node);
    let address = listed.map(|listed| listed.address.as_str()).or(located);
    let port = listed.and_then(|listed| listed.port);
    let names: Vec<&str> = address.into_iter().chain([node]).collect();

    let renamed = match listed {
        Some(listed) if listed.address.parse::<IpAddr>().is_ok() => None,
        Some(listed) => file.host_name(&listed.address),
        None => file.host_name(node).or_else(|| file.host_name(located?)),
    };
    let jumps = file.jumps(&names, local_user, 0);
    let is_moved = renamed
        .as_ref()
        .is_some_and(|host| !address.is_some_and(|address| same_address(host, address)));
    // The entry under the node's name may be another cluster's, although the address is trusted.
    let has_foreign_entry = listed.is_some_and(|listed| {
        let host = renamed.as_deref().unwrap_or(&listed.address);
        file.host_name(node)
            .is_some_and(|entry| !same_address(&entry, host))
    });
    let doubt = match listed {
        Some(_) if has_foreign_entry && jumps != file.jumps(&names[..1], local_user, 0) => {
            Some(Doubt::Network)
        }
        Some(_) => None,
        None if is_moved => Some(Doubt::Address),
        None => (!jumps.is_empty()).then_some(Doubt::Network),
    };
    let options = match address {
        Some(address) if has_foreign_entry || (listed.is_some() && renamed.is_some()) => {
            file.host_options(&[address])
        }
        _ => file.node_options(&names, node),
    };
    let with_file = renamed
        .or(address.map(str::to_owned))
        .and_then(|host| file.hop(&names, host, settings.username.clone(), port))
        .map(|hop| Route {
            jumps,
            node: Hop {
                options: options.clone(),
                ..hop
            },
            doubt,
        });
    let without_file = address.and_then(|address| {
        let mut node =
            UserConfig::default().hop(&[], address.to_owned(), settings.username.clone(), port)?;
        // This route is no way around a strict entry, and takes no licence from another machine's.
        node.options = options;
        if doubt == Some(Doubt::Address) && node.options.strictness() != Ok(Strictness::OnlyKnown) {
            node.options = file.host_options(&[address]);
        }
        Some(Route {
            jumps: vec![],
            node,
            doubt: doubt.filter(|_| listed.is_none()),
        })
    });

    let mut routes: Vec<Route> = with_file.into_iter().chain(without_file).collect();
    // The first route offers every credential that the second would.
    routes.dedup_by(|second, first| second.to_string() == first.to_string());
    routes
}

pub fn same_address(one: &str, other: &str) -> bool {
    match (one.parse::<IpAddr>(), other.parse::<IpAddr>()) {
        (Ok(one), Ok(other)) => one == other,
        _ => one.eq_ignore_ascii_case(other),
    }
}

#[cfg(test)]
mod tests {
    use super::super::NodeAddress;
    use super::*;

    fn routes_for(
        file: &str,
        user: Option<&str>,
        listed: Option<(&str, Option<u16>)>,
    ) -> Vec<Route> {
        let listed = listed.map(|(address, port)| {
            (
                "pve1".to_owned(),
                NodeAddress {
                    address: address.into(),
                    port,
                },
            )
        });
        let settings = Settings {
            username: user.map(Into::into),
            nodes: listed.into_iter().collect(),
            ..Settings::default()
        };
        routes(
            &settings,
            &UserConfig::parse(file, Path::new("/home/me")).unwrap(),
            "pve1",
            Some("192.0.2.1"),
            "me",
        )
    }

    #[test]
    fn the_file_fills_what_the_settings_leave_open_and_the_settings_alone_come_second() {
        let entry = "\u{feff}Host pve1\r\n  hostname %h.lan\r\n  User deploy\r\n  Port=2222\r\nHost *\r\n  User other\r\n";
        let cases: [(&str, Option<&str>, _, &[&str]); 12] = [
            (
                "AddKeysToAgent confirm\nHost pve1\nForwardAgent $SOCK\nUser a",
                None,
                None,
                &["a@192.0.2.1:22"],
            ),
            (
                "Host * !pve1\nProxyJump gate",
                Some("root"),
                None,
                &["root@192.0.2.1:22"],
            ),
            ("", None, None, &[]),
            ("", Some("root"), None, &["root@192.0.2.1:22"]),
            (
                "Host *\nIdentityFile ~/k",
                Some("root"),
                Some(("::1", None)),
                &["root@[::1]:22"],
            ),
            (entry, None, None, &["deploy@pve1.lan:2222"]),
            (
                entry,
                Some("root"),
                None,
                &["root@pve1.lan:2222", "root@192.0.2.1:22"],
            ),
            (
                entry,
                Some("root"),
                Some(("192.0.2.9", Some(22))),
                &["root@192.0.2.9:22"],
            ),
            (entry, None, Some(("pve1", None)), &["deploy@pve1.lan:2222"]),
            (
                "Host 192.0.2.*\nUser a\nMatch host x\nPort 9",
                None,
                None,
                &["a@192.0.2.1:22"],
            ),
            (
                "Host gate\nHostName 192.0.2.7\nUser g\nHost *\nProxyJump gate",
                Some("root"),
                None,
                &[
                    "root@192.0.2.1:22 through g@192.0.2.7:22",
                    "root@192.0.2.1:22",
                ],
            ),
            (
                "Host pve1\nUser u\nProxyJump a,x@b:23\nHost a\nProxyJump none",
                None,
                None,
                &["u@192.0.2.1:22 through x@b:23 through me@a:22"],
            ),
        ];
        for (file, user, listed, expected) in cases {
            let found: Vec<String> = routes_for(file, user, listed)
                .iter()
                .map(Route::to_string)
                .collect();
            assert_eq!(found, expected, "{file}");
        }
    }

    #[test]
    fn both_routes_are_in_doubt_where_the_file_and_the_cluster_disagree() {
        let (address, network) = (Some(Doubt::Address), Some(Doubt::Network));
        for (entry, listed, expected) in [
            ("HostName 192.0.2.2", None, vec![address; 2]),
            ("HostName localhost\nProxyJump gate", None, vec![address; 2]),
            ("HostName 192.0.2.1\nProxyJump gate", None, vec![network; 2]),
            ("HostName 192.0.2.1\nPort 2222", None, vec![None; 2]),
            (
                "HostName 192.0.2.2\nProxyJump gate",
                Some(("pve1", None)),
                vec![None; 2],
            ),
            (
                "HostName other\nProxyJump gate",
                Some(("192.0.2.9", None)),
                vec![network, None],
            ),
            ("ProxyJump gate", Some(("192.0.2.9", None)), vec![None; 2]),
        ] {
            let routes = routes_for(&format!("Host pve1\n{entry}"), Some("root"), listed);
            let doubts: Vec<_> = routes.iter().map(|route| route.doubt).collect();
            assert_eq!(doubts, expected, "{entry}");
        }
    }

    #[test]
    fn each_hop_has_its_own_options_and_the_second_route_is_never_the_laxer() {
        let strictness = |file: &str| -> Vec<String> {
            let routes = routes_for(file, Some("root"), None).into_iter();
            let hops = routes.flat_map(|route| route.jumps.into_iter().chain([route.node]));
            hops.map(|hop| hop.options.strict_host_key_checking.unwrap_or_default())
                .collect()
        };
        let moved = "Host pve1\nHostName far\nStrictHostKeyChecking";
        assert_eq!(
            strictness(&format!("{moved}=yes\nStrictHostKeyChecking no")),
            ["yes", "yes"]
        );
        assert_eq!(strictness(&format!("{moved} no")), ["no", ""]);
        assert_eq!(
            strictness(
                "Host gate\nstricthostkeychecking \"off\"\nHost *\nProxyJump gate\nStrictHostKeyChecking ask"
            ),
            ["off", "ask", "ask"]
        );

        let file =
            "UserKnownHostsFile \"~/my hosts\" /b\nServerAliveInterval 1m\nServerAliveCountMax 9";
        let options = &routes_for(file, Some("root"), None)[0].node.options;
        assert_eq!(
            options.user_known_hosts,
            Some(vec!["~/my hosts".into(), "/b".into()])
        );
        assert_eq!(
            (
                options.silence_seconds(),
                HostOptions::default().silence_seconds()
            ),
            (50, 20)
        );
    }

    #[test]
    fn no_other_entry_relaxes_the_nodes_or_lends_a_listed_address_its_key() {
        let lax = "Host 192.*\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null";
        for own in ["HostName 192.0.2.1", "User root"] {
            let file = format!("Host pve1\n{own}\nStrictHostKeyChecking yes\n{lax}");
            for route in routes_for(&file, Some("root"), None) {
                let options = route.node.options;
                assert_eq!(
                    (options.strictness(), options.user_known_hosts),
                    (Ok(Strictness::OnlyKnown), None)
                );
            }
        }
        let file = "Host pve1\nHostName other\nHostKeyAlias pve\nUser deploy";
        for (address, alias) in [("192.0.2.9", None), ("pve1", Some("pve"))] {
            let hop = &routes_for(file, None, Some((address, None)))[0].node;
            assert_eq!(
                (hop.user.as_str(), hop.options.host_key_alias.as_deref()),
                ("deploy", alias)
            );
        }
    }

    #[test]
    fn identity_files_add_up_and_are_expanded() {
        let routes = routes_for(
            "Host pve1\nIdentityFile ~/.ssh/pve\nHost *\nIdentityFile %d/%r",
            Some("root"),
            None,
        );
        let mut files = routes[0].node.identity_files.clone();
        files.sort();
        assert_eq!(
            files,
            [Path::new("/home/me/.ssh/pve"), Path::new("/home/me/root")]
        );
    }
}
