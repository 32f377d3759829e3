//! What makes a rule valid.

use super::{
    Scope,
    addresses::{Network, find_alias, is_name, referenced_name},
};
use crate::{
    cluster::Cluster,
    error::{Error, Result, die},
    property::Properties,
    router::Call,
    schema::matches_perl,
};

const MIXED: &str = "detected mixed ipv4/ipv6 addresses in rule";
const MACROS: &str = "Amanda Auth BGP BitTorrent BitTorrent32 Ceph CVS Citrix DAAP DCC DHCPfwd DHCPv6 DNS Distcc FTP Finger GNUnet \
    GRE Git HKP HTTP HTTPS ICPV2 ICQ IMAP IMAPS IPIP IPsec IPsecah IPsecnat IRC Jetdirect L2TP LDAP LDAPS MSNP MSSQL Mail \
    MDNS Munin MySQL NeighborDiscovery NNTP NNTPS NTP OSPF OpenVPN PCA PMG POP3 POP3S PPtP Ping PostgreSQL Printer RDP RIP \
    RNDC Razor Rdate Rsync SANE SMB SMBswat SMTP SMTPS SNMP SPAMD SSH SVN SixXS SPICEproxy Squid Submission Syslog TFTP \
    Telnet Telnets Time Trcrt VNC VNCL Web Webcache Webmin Whois";
const WITH_PORTS: [&str; 10] = [
    "tcp", "udp", "udplite", "sctp", "dccp", "6", "17", "33", "132", "136",
];

/// Also spells the macro as Proxmox does.
pub fn rule(cluster: &Cluster, call: &Call, rule: &mut Properties) -> Result<()> {
    check_direction(call, rule)?;
    check_ports(rule)?;
    if let Some(name) = rule.get_mut("macro") {
        let known = MACROS
            .split_whitespace()
            .find(|known| known.eq_ignore_ascii_case(name));
        *name = known
            .ok_or_else(|| Error::param("macro", format!("unknown macro '{name}'")))?
            .to_owned();
    }
    // The source is checked first.
    match addresses(cluster, call, rule).1.pop_last() {
        Some((key, problem)) if problem == MIXED && is_alias(field(rule, &key)) => die(problem),
        Some((key, problem)) => Err(Error::param(&key, problem)),
        None => Ok(()),
    }
}

/// The rule's IP version, and what is wrong with its source and destination. Both are worked out anew whenever
/// the file is read, since aliases and sets come and go.
pub fn addresses(cluster: &Cluster, call: &Call, rule: &Properties) -> (Option<u8>, Properties) {
    let mut version = match field(rule, "proto") {
        "icmp" => Some(4),
        "icmpv6" | "ipv6-icmp" => Some(6),
        _ => None,
    };
    let mut problems = Properties::new();
    for key in ["source", "dest"] {
        let Some(text) = rule.get(key) else { continue };
        let problem = match address_versions(cluster, call, text) {
            Ok(found) if found.iter().all(|it| version.get_or_insert(*it) == it) => continue,
            Ok(_) => MIXED.to_owned(),
            Err(problem) => problem,
        };
        problems.insert(key.to_owned(), problem);
    }
    (version, problems)
}

fn is_alias(text: &str) -> bool {
    referenced_name(text).is_some()
}

fn field<'a>(rule: &'a Properties, key: &str) -> &'a str {
    rule.get(key).map_or("", String::as_str)
}

fn check_direction(call: &Call, rule: &Properties) -> Result<()> {
    let (kind, action) = (field(rule, "type"), field(rule, "action"));
    let in_guest = matches!(Scope::of(call), Scope::Guest(_));
    let wrong_place = |place| {
        Err(Error::param(
            "type",
            format!("invalid rule type '{kind}' for rule_env '{place}'"),
        ))
    };
    match kind {
        "" => return Err(Error::param("type", "missing property")),
        _ if action.is_empty() => return Err(Error::param("action", "missing property")),
        "group" if call.has("group") => return wrong_place("group"),
        "forward" if in_guest => {
            return wrong_place(if call.template.contains("/lxc/") {
                "ct"
            } else {
                "vm"
            });
        }
        "forward" if action == "REJECT" => {
            return Err(Error::param(
                "action",
                "cannot define REJECT rules on forward chain",
            ));
        }
        "group" => {}
        _ if !matches!(action, "ACCEPT" | "DROP" | "REJECT") => {
            return Err(Error::param("action", format!("unknown action '{action}'")));
        }
        _ => {}
    }
    match rule.get("iface") {
        Some(_) if call.has("group") => Err(Error::param(
            "type",
            "parameter -i not allowed for this rule type",
        )),
        Some(name) if in_guest && matches_perl(r"net\d+", name) != Some(true) => Err(Error::param(
            "iface",
            r"value does not match the regex pattern 'net\d+'",
        )),
        _ => Ok(()),
    }
}

fn check_ports(rule: &Properties) -> Result<()> {
    let protocol = field(rule, "proto");
    let is_icmp = matches!(protocol, "icmp" | "icmpv6" | "ipv6-icmp");
    let needs_protocol = |key| {
        Err(Error::param(
            "proto",
            format!("missing property - '{key}' requires this property"),
        ))
    };
    for key in ["dport", "sport"]
        .into_iter()
        .filter(|key| rule.contains_key(*key))
    {
        let is_port = |port: &&str| {
            port.parse::<u16>().is_ok() || port.starts_with(|c: char| c.is_ascii_alphabetic())
        };
        if let Some(port) = field(rule, key)
            .split([',', ':'])
            .find(|port| !is_port(port))
        {
            return Err(Error::param(
                key,
                format!("invalid format - invalid port '{port}'\n"),
            ));
        }
        if protocol.is_empty() {
            return needs_protocol(key);
        }
        if !(WITH_PORTS.contains(&protocol) || is_icmp && key == "dport") {
            return Err(Error::param(
                key,
                format!("protocol '{protocol}' does not support ports"),
            ));
        }
    }
    match (rule.contains_key("icmp-type"), is_icmp) {
        (true, false) => needs_protocol("icmp-type"),
        (true, true) if rule.contains_key("dport") => Err(Error::param(
            "icmp-type",
            "'icmp-type' cannot be specified together with 'dport'",
        )),
        _ => Ok(()),
    }
}

/// The IP versions in an IP set's name, an alias, a range, or a list of addresses.
fn address_versions(cluster: &Cluster, call: &Call, text: &str) -> Result<Vec<u8>, String> {
    if let Some(set) = text.strip_prefix('+') {
        let name = referenced_name(set)
            .or(set.strip_prefix("sdn/").filter(|name| is_name(name)))
            .ok_or_else(|| format!("invalid ipset name '{text}'"))?;
        let exists = [Scope::of(call), Scope::Cluster]
            .iter()
            .filter_map(|scope| cluster.firewalls.get(scope))
            .any(|firewall| firewall.ipsets.contains_key(name));
        return if exists {
            Ok(Vec::new())
        } else {
            Err(format!("no such ipset '{name}'"))
        };
    }
    if let Some(name) = referenced_name(text) {
        let alias =
            find_alias(cluster, call, name).ok_or_else(|| format!("no such alias '{text}'"))?;
        return Ok(field(alias, "ipversion").parse().into_iter().collect());
    }
    if text.contains('-') && text.contains(',') {
        return Err("invalid format - you can't use a range in a list\n".to_owned());
    }
    let version = |address: &str| {
        let network = Network::parse(address.trim())
            .filter(|network| *network == network.without_host_bits());
        network
            .map(Network::version)
            .ok_or_else(|| format!("invalid format - invalid IP address: {address}\n"))
    };
    text.split([',', '-']).map(version).collect()
}
