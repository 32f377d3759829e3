//! Which user, address, port and jump hosts lead to a node.

use std::fmt;
use std::net::IpAddr;

use super::Settings;
use super::hop::Hop;
use super::host_options::Strictness;
use super::user_config::UserConfig;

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
    use std::path::Path;

    use super::super::NodeAddress;
    use super::super::host_options::HostOptions;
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
