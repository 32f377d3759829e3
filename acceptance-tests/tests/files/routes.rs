//! `~/.ssh/config`, jump hosts and proxies.

use acceptance_tests::{ClosedPort, KeyPair, Scenario, Sshd, sandbox};

use super::network::socks5_proxy;
use super::*;

fn entry(host: &str, sshd: &Sshd) -> String {
    format!(
        "Host {host}\r\n  User {}\r\n  Port {}\r\n  IdentityFile {}\r\n",
        sshd.username(),
        sshd.port(),
        sshd.key().path().display()
    )
}

#[test]
fn the_users_ssh_config_is_enough_to_log_in_directly_or_through_a_jump_host() {
    let (pve, node, jump) = (sandbox(), Sshd::start(), Sshd::start());
    let tf = Scenario::new().with_sandbox(&pve);
    // The address of pve1 comes from the cluster, that of pve2 from the file.
    let config = [
        entry("pve1", &node),
        entry("pve2", &node),
        "  HostName 127.0.0.1\n  ProxyJump gate\n".into(),
        entry("gate", &jump),
        "  HostName 127.0.0.1\n".into(),
    ];
    write(&tf.home().join(".ssh/config"), config.concat());
    tf.config(snippet("b", "") + &snippet("jumped", "").replace("pve1", "pve2"))
        .apply();
    assert_eq!(listed(&pve, "snippets"), ["b.yaml", "jumped.yaml"]);
    assert_eq!((node.connections(), jump.connections()), (4, 2));
    tf.destroy();
}

#[test]
fn the_provider_block_beats_the_file_and_survives_an_entry_meant_for_other_hosts() {
    let (pve, sshd, closed) = (sandbox(), Sshd::start(), ClosedPort::new());
    let tf = Scenario::new().with_sandbox(&pve);
    let for_all = format!(
        "Host *\n  User nobody\n  Port {}\n  ProxyJump me@{}\n",
        closed.port(),
        closed.address()
    );
    write(&tf.home().join(".ssh/config"), for_all);

    let (block, stranger) = (sshd.provider_block(&["pve1"]), KeyPair::ed25519());
    tf.config(
        block.replace(
            sshd.key().path().to_str().unwrap(),
            stranger.path().to_str().unwrap(),
        ) + &snippet("a", ""),
    );
    let node = format!("{}@127.0.0.1:{}", sshd.username(), sshd.port());
    let errors = tf.plan_fails();
    errors
        .only()
        .says(&format!(
            "{node} through me@{} (from ~/.ssh/config)",
            closed.address()
        ))
        .says(&format!("{node}: the login was refused"));

    tf.config(block + &snippet("a", "")).apply();
    assert_eq!(stored(&pve, "snippets/a.yaml"), b"a");
    tf.destroy();
}

#[test]
fn a_socks5_proxy_carries_the_connection_and_resolves_the_name() {
    let (pve, sshd) = (sandbox(), Sshd::start());
    let (proxy, reports) = socks5_proxy(&[(&format!("pve1:{}", sshd.port()), sshd.port())]);
    let tf = Scenario::new().with_sandbox(&pve);
    write(&tf.home().join(".ssh/config"), entry("pve1", &sshd));
    let ssh = format!(
        "node_address_source = \"dns\"\nsocks5_server = {proxy:?}\nsocks5_username = \"me\"\nsocks5_password = \"pw\""
    );
    tf.config(snippet_through("a", &ssh)).apply();
    assert_eq!(stored(&pve, "snippets/a.yaml"), b"a");
    assert_eq!(reports.try_iter().collect::<Vec<_>>(), ["me:pw@pve1"; 2]);
    tf.destroy();
}

#[test]
fn a_changed_key_ends_the_login_at_the_node_but_not_at_a_jump_host() {
    let (pve, node, jump) = (sandbox(), Sshd::start(), Sshd::start());
    let tf = Scenario::new().with_sandbox(&pve);
    let stranger = KeyPair::ed25519().public();
    let record = |sshd: &Sshd| {
        write(
            &tf.home().join(".ssh/known_hosts"),
            format!("[127.0.0.1]:{} {stranger}\n", sshd.port()),
        )
    };
    jump.authorize(node.key());
    let gate = format!(
        "Host *\nProxyJump {}@localhost:{}\nHost localhost\nHostName 127.0.0.1\n",
        jump.username(),
        jump.port()
    );
    write(&tf.home().join(".ssh/config"), gate);
    tf.config(node.provider_block(&["pve1"]) + &snippet("a", ""));

    record(&node);
    tf.plan_fails().only().says("host key has changed");
    assert_eq!(node.connections(), 1, "the direct route was tried too");
    record(&jump);
    tf.apply();
}
