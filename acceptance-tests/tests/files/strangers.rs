//! `~/.ssh/config` and the cluster disagree on where a node is.
//!
//! Each provider block has a proxy of its own, which decides what is found at each address.

use acceptance_tests::{KeyPair, Scenario, Sshd, SshdOptions, sandbox};

use super::network::socks5_proxy;
use super::*;

/// The cluster says 127.0.0.1 for every node.
const ENTRIES: &str = "Host pve1\nHostName tunnel\nPort 2222\nHost pve2\nHostName far\n\
                       Host *\nUserKnownHostsFile /dev/null\n";
const CLUSTER_SSH: &str = "127.0.0.1:22";
const CLUSTER_API: &str = "127.0.0.1:8006";

fn api_port(pve: &Sandbox, node: &str) -> u16 {
    let endpoint = pve.endpoint_of(node);
    endpoint
        .trim_end_matches('/')
        .rsplit(':')
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

fn host(options: SshdOptions, pveproxy: Option<u16>, key: &KeyPair) -> Option<Sshd> {
    let sshd = Sshd::unprivileged(options)?;
    sshd.authorize(key);
    if let Some(port) = pveproxy {
        sshd.set_pveproxy(&format!("127.0.0.1:{port}"));
    }
    Some(sshd)
}

/// A host key as the installer leaves it on a machine named pve1.
fn rsa_key() -> KeyPair {
    KeyPair::generate(&["-t", "rsa", "-b", "2048", "-C", "root@pve1"])
}

fn server_id(tf: &Scenario, key: &KeyPair) -> String {
    let file = key.path().with_extension("pub");
    let sum = tf
        .command("md5sum", &[file.to_str().unwrap()])
        .output()
        .unwrap();
    String::from_utf8_lossy(&sum.stdout[..32]).to_uppercase()
}

fn case(alias: &str, node: &str, login: &str, network: &[(&str, u16)]) -> String {
    let (proxy, _) = socks5_proxy(network);
    let ssh = format!(
        "{login}\nsocks5_server = {proxy:?}\nsocks5_username = \"me\"\nsocks5_password = \"pw\""
    );
    snippet_through(alias, &ssh).replace("node_name = \"pve1\"", &format!("node_name = {node:?}"))
}

fn by_key(sshd: &Sshd, key: &KeyPair) -> String {
    format!(
        "username = {:?}\nprivate_key = file({:?})",
        sshd.username(),
        key.path()
    )
}

fn by_password(sshd: &Sshd) -> String {
    format!(
        "username = {:?}\npassword = {:?}",
        sshd.username(),
        sshd.password()
    )
}

#[test]
fn a_namesake_in_another_cluster_gets_neither_a_write_nor_the_password() {
    let (pve, other, key, rsa) = (sandbox(), sandbox(), KeyPair::ed25519(), rsa_key());
    let options = SshdOptions {
        rsa_host_key: Some(&rsa),
        ..Default::default()
    };
    let its_api = api_port(&other, "pve2");
    let (Some(stranger), Some(mute)) = (
        host(options, Some(its_api), &key),
        host(SshdOptions::default(), None, &key),
    ) else {
        return;
    };
    open_snippets(&pve, 0o777);
    pve.set_server_id("pve1", &"0".repeat(32));
    let tf = Scenario::new().with_sandbox(&pve);
    let (there, keyed, password) = (
        stranger.port(),
        by_key(&stranger, &key),
        by_password(&stranger),
    );
    let behind_gate = format!(
        "Host pve3\nPort {there}\nProxyJump {}@gate\n",
        mute.username()
    );
    write(&tf.home().join(".ssh/config"), behind_gate + ENTRIES);

    let (by_id, by_certificate) = (
        "another machine",
        "certificate on port 8006 is not the node's",
    );
    let cases = [
        (
            "tunnel",
            "pve1",
            &keyed,
            vec![("tunnel:2222", there)],
            by_id,
        ),
        (
            "far",
            "pve2",
            &keyed,
            vec![("far:22", there)],
            by_certificate,
        ),
        (
            "tunnel_down",
            "pve1",
            &keyed,
            vec![(CLUSTER_SSH, there)],
            by_id,
        ),
        (
            "same_address",
            "pve3",
            &keyed,
            vec![("gate:22", mute.port())],
            by_certificate,
        ),
        (
            "mute",
            "pve2",
            &keyed,
            vec![("far:22", mute.port())],
            "Sys.Audit",
        ),
        (
            "password",
            "pve2",
            &password,
            vec![("far:22", there), ("far:8006", its_api)],
            by_certificate,
        ),
        // Only the tunnel's other port leads to the node.
        (
            "two_tunnels",
            "pve1",
            &password,
            vec![
                ("tunnel:2222", there),
                ("tunnel:8006", api_port(&pve, "pve1")),
            ],
            "password: not sent",
        ),
        (
            "at_both",
            "pve2",
            &password,
            vec![
                ("far:22", there),
                (CLUSTER_SSH, there),
                (CLUSTER_API, its_api),
            ],
            by_certificate,
        ),
    ];
    let config = cases
        .iter()
        .map(|(alias, node, login, network, _)| case(alias, node, login, network));
    tf.config(config.collect::<String>());

    let at_plan = tf.plan_fails();
    let at_apply = tf.env("PROXMOX_VE_PLAN_CHECKS", "false").apply_fails();
    for (alias, node, _, _, words) in cases {
        at_apply.about(&address(alias)).says(words);
        // A tunnel that is down may be up by the time of the apply, so the plan only warns.
        if alias != "tunnel_down" {
            at_plan
                .about(&address(alias))
                .says(words)
                .says(&format!("node {{ name = \"{node}\", address ="));
        }
    }
    assert_eq!(listed(&pve, "snippets"), [""; 0]);
    assert!(!stranger.log().contains("password"), "{}", stranger.log());
}

#[test]
fn the_node_proves_itself_by_whichever_mark_it_can_show() {
    let (pve, key, rsa) = (sandbox(), KeyPair::ed25519(), rsa_key());
    let (plain, api) = (SshdOptions::default(), api_port(&pve, "pve2"));
    let with_id = SshdOptions {
        rsa_host_key: Some(&rsa),
        ..plain
    };
    let hosts = [
        host(with_id, None, &key),
        host(
            SshdOptions {
                settings: "ForceCommand internal-sftp",
                ..with_id
            },
            None,
            &key,
        ),
        host(plain, Some(api), &key),
        host(plain, Some(api_port(&pve, "pve3")), &key),
    ];
    let [Some(first), Some(confined), Some(second), Some(stranger)] = hosts else {
        return;
    };
    open_snippets(&pve, 0o777);
    let tf = Scenario::new().with_sandbox(&pve);
    pve.set_server_id("pve1", &server_id(&tf, &rsa));
    write(&tf.home().join(".ssh/config"), ENTRIES);

    let keyed = by_key(&first, &key);
    let named = format!("{keyed}\nnode {{\nname = \"pve2\"\naddress = \"pve2\"\n}}");
    let (tunnel, far) = (("tunnel:2222", first.port()), ("far:22", second.port()));
    let cases = [
        case("id", "pve1", &keyed, &[tunnel]),
        case(
            "id_over_sftp",
            "pve1",
            &keyed,
            &[("tunnel:2222", confined.port())],
        ),
        case("rsa_key", "pve1", &by_password(&first), &[tunnel]),
        case("inner_certificate", "pve2", &keyed, &[far]),
        case(
            "outer_certificate",
            "pve2",
            &by_password(&second),
            &[far, ("far:8006", api)],
        ),
        case(
            "same_key",
            "pve2",
            &by_password(&second),
            &[far, (CLUSTER_SSH, second.port())],
        ),
        case(
            "second_route",
            "pve2",
            &keyed,
            &[("far:22", stranger.port()), (CLUSTER_SSH, second.port())],
        ),
        case("named", "pve2", &named, &[("far:22", first.port())]),
    ];
    assert!(tf.config(cases.concat()).apply_only().warnings.is_empty());
    assert_eq!(listed(&pve, "snippets").len(), cases.len());
    assert!(stranger.log().contains("Accepted") && !stranger.log().contains("subsystem"));
}
