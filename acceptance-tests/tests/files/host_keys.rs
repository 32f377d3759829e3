//! What `~/.ssh/config` says of host keys, and the default key files.

use std::fs;

use acceptance_tests::{KeyPair, Scenario, Sshd, SshdOptions, programs, sandbox};

use super::*;

#[test]
fn each_host_is_checked_as_its_entry_says_and_takes_the_default_key() {
    let pve = sandbox();
    let tf = Scenario::new().with_sandbox(&pve);
    let [key, host_key, authority, other] = [(); 4].map(|()| KeyPair::ed25519());
    let (signer, signed) = (authority.path(), host_key.path());
    let sign = [
        "-q",
        "-h",
        "-I",
        "pve1",
        "-n",
        "127.0.0.1",
        "-s",
        signer.to_str().unwrap(),
        signed.to_str().unwrap(),
    ];
    assert!(
        tf.command(programs::find("ssh-keygen"), &sign)
            .status()
            .unwrap()
            .success()
    );
    let sshd = Sshd::start_with(SshdOptions {
        settings: &format!(
            "HostKey {0}\nHostCertificate {0}-cert.pub",
            signed.display()
        ),
        ..Default::default()
    });
    sshd.authorize(&key);

    let (ssh, name) = (
        tf.home().join(".ssh"),
        format!("[127.0.0.1]:{}", sshd.port()),
    );
    let changed = format!("{name} {}\n", other.public());
    write(&ssh.join("id_ed25519"), key.private());
    write(&ssh.join("known_hosts"), &changed);
    write(
        &ssh.join("my hosts"),
        format!("{name} {}\n", host_key.public()),
    );
    write(
        &ssh.join("signed"),
        format!("@cert-authority * {}\n", authority.public()),
    );
    write(
        &ssh.join("forged"),
        format!("@cert-authority * {}\n", other.public()),
    );
    let entries = format!(
        "Host listed\nUserKnownHostsFile ~/absent \"%d/.ssh/my hosts\"\n\
         Host signed forged\nUserKnownHostsFile ~/.ssh/%n\n\
         Host misnamed\nUserKnownHostsFile ~/.ssh/signed\nHostKeyAlias pve9\n\
         Host new\nStrictHostKeyChecking accept-new\nUserKnownHostsFile ~/learnt\n\
         Host forgetful\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n\
         Host lax lax_password\nStrictHostKeyChecking no\n\
         Host unknown\nUserKnownHostsFile ~/absent\n\
         Host jumped\nProxyJump lax\nUserKnownHostsFile ~/.ssh/signed\n\
         Host gated\nProxyJump unknown\nUserKnownHostsFile ~/.ssh/signed\n\
         Host *\nHostName 127.0.0.1\nPort {}\nUser {}\nStrictHostKeyChecking yes\n",
        sshd.port(),
        sshd.username()
    );
    write(&ssh.join("config"), entries);
    let through = |hosts: &[&str]| {
        let block = |host: &&str| {
            let password = if host.ends_with("password") {
                "password = \"secret\""
            } else {
                ""
            };
            snippet_through(
                host,
                &format!("{password}\nnode {{\nname = \"pve1\"\naddress = {host:?}\n}}"),
            )
        };
        tf.config(hosts.iter().map(block).collect::<String>())
    };

    let refused = [
        ("unknown", "is not on record"),
        ("forged", "is not on record"),
        ("misnamed", "is not on record"),
        ("gated", "this was at the jump host"),
        ("changed", "host key has changed"),
        ("lax_password", "password: not sent"),
    ];
    let errors = through(&refused.map(|(host, _)| host)).plan_fails();
    for (host, words) in refused {
        errors.about(&address(host)).says(words);
    }
    assert!(!sshd.log().contains("Accepted") && !tf.home().join("absent").exists());

    let accepted = ["forgetful", "jumped", "lax", "listed", "new", "signed"];
    through(&accepted).apply_only();
    assert_eq!(
        listed(&pve, "snippets"),
        accepted.map(|host| format!("{host}.yaml"))
    );
    assert_eq!(
        fs::read_to_string(ssh.join("known_hosts")).unwrap(),
        changed
    );
    assert!(
        fs::read_to_string(tf.home().join("learnt"))
            .unwrap()
            .contains(&name)
    );
}
