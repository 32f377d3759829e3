//! Each setting reaches the container, at the announced cost.

use acceptance_tests::{Action, Sshd, SshdOptions};

use super::*;

const EVERYTHING: &str = r#"
unprivileged = true
pool_id      = "red"
tags         = ["web", "Db"]
description  = <<-TEXT
  Two lines,
  with a final newline.
TEXT
environment_variables = { GREETING = "a=b, c", EMPTY = "" }
cpu {
  cores = 2
  limit = 1.5
  units = 50
}
memory {
  dedicated = 1024
  swap      = 256
}
console { tty_count = 0 }
startup { order = 3 }
features {
  nesting = true
  keyctl  = true
  mount   = ["nfs", "cifs"]
}
disk {
  datastore_id  = "local-zfs"
  size          = 8
  replicate     = false
  mount_options = ["noatime", "discard"]
}
device_passthrough {
  path = "/dev/net/tun"
  gid  = 44
}
mount_point {
  path      = "media/"
  volume    = "/srv/media"
  read_only = true
}
network_interface { name = "eth0" }
network_interface {
  name        = "eth1"
  mac_address = "bc-24-11-00-00-0a"
  vlan_id     = 20
  rate_limit  = 2.5
}
initialization {
  hostname = "web"
  dns {
    domain  = "b.example a.example"
    servers = ["192.0.2.53", "192.0.2.1"]
  }
  ip_config {
    ipv4 { address = "dhcp" }
  }
  ip_config {
    ipv4 {
      address = "198.51.100.7/24"
      gateway = "198.51.100.1"
    }
    ipv6 { address = "2001:db8::7/64" }
  }
  user_account {
    password = "correct horse"
    keys     = ["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl me\r\n"]
  }
}
wait_for_ip { ipv4 = true }
"#;

#[test]
fn settings_take_effect_and_only_announced_changes_restart() {
    let pve = cluster();
    let tf = as_root(&pve);
    let plain = "description = \"plain\"\nstarted = false\ninitialization {\ndns { server = \"192.0.2.9\" }\n}";
    tf.config(container(205, EVERYTHING) + &container(206, plain))
        .apply();
    holds(
        &pve,
        205,
        &[
            "unprivileged 1",
            "cores 2",
            "cpulimit 1.5",
            "cpuunits 50",
            "memory 1024",
            "swap 256",
            "tty 0",
            "onboot 1",
            "hostname web",
            "ostype debian",
            "startup order=3",
            "tags db;web",
            "features nesting=1 keyctl=1 mount=nfs;cifs",
            "dev0 /dev/net/tun gid=44",
            "rootfs local-zfs:subvol-205-disk-0 size=8G replicate=0 mountoptions=noatime;discard",
            "mp0 /srv/media mp=/media ro=1",
            "net0 name=eth0 ip=dhcp",
            "net1 hwaddr=bc:24:11:00:00:0a tag=20 rate=2.5 ip=198.51.100.7/24 gw=198.51.100.1 ip6=2001:db8::7/64",
        ],
    );
    holds(
        &pve,
        206,
        &[
            "cores 1",
            "memory 512",
            "swap 0",
            "nameserver 192.0.2.9",
            "description plain\n",
        ],
    );
    assert_eq!(option(&pve, 205, "searchdomain"), "b.example a.example");
    assert_eq!(option(&pve, 205, "env"), "EMPTY=\0GREETING=a=b, c");
    assert!(
        pve.guest_file(205, "/root/.ssh/authorized_keys").is_some()
            && pve.guest_file(205, "/etc/shadow").is_some()
    );
    assert_eq!(tf.resource(&address(205))["ipv4"]["eth1"], "198.51.100.7");
    assert_eq!((pve.boots(205), pve.boots(206)), (1, 0));

    let (mac, root) = (
        tf.resource(&address(205))["network_interface"][0]["mac_address"].clone(),
        pve.disk(205, "rootfs").unwrap(),
    );
    by_hand(
        &pve,
        "PUT",
        206,
        "/config",
        json!({ "description": "scribble", "cpuunits": 7 }),
    );
    tf.edit("\"red\"", "\"blue\"")
        .edit("= 1024", "= 2048")
        .edit("Two lines", "New lines")
        .edit("startup { order = 3 }", "");
    tf.edit("size          = 8", "size = 9")
        .edit("\"dhcp\"", "\"192.0.2.8/24\"")
        .edit("vlan_id     = 20", "enabled = false");
    let live = tf.apply().does(&[
        (&address(205), Action::Update),
        (&address(206), Action::Update),
    ]);
    assert!(!live.warnings.mention("restart"));
    holds(
        &pve,
        205,
        &[
            "memory 2048",
            "rootfs size=9G",
            "net1 link_down=1",
            &format!("net0 ip=192.0.2.8/24 hwaddr={}", mac.as_str().unwrap()),
        ],
    );
    holds(&pve, 206, &["description plain\n", "cpuunits 7"]);
    assert!(option(&pve, 205, "startup").is_empty() && !option(&pve, 205, "net1").contains("tag="));
    assert_eq!(
        pve.api("GET", "/pools/blue", json!({})).unwrap()["members"][0]["vmid"],
        205
    );
    assert_eq!((pve.boots(205), pve.pending_options(205).len()), (1, 0));

    tf.edit("b.example a.example", "a.example b.example")
        .edit("keyctl  = true", "")
        .edit("\"local-zfs\"", "\"local-lvm\"");
    tf.edit("started = false", "template = true");
    tf.apply()
        .warnings
        .saying("Container 205 is restarted")
        .says("`initialization.dns.domain`");
    assert_eq!(option(&pve, 205, "searchdomain"), "a.example b.example");
    assert!(!option(&pve, 205, "features").contains("keyctl"));
    assert_eq!(pve.disk(205, "rootfs").unwrap().data, root.data);
    holds(&pve, 205, &["rootfs local-lvm:vm-205-disk-0"]);
    holds(&pve, 206, &["template 1"]);
    assert_eq!((pve.boots(205), pve.pending_options(205).len()), (2, 0));

    tf.edit("correct horse", "battery staple");
    let replacing = tf.plan().does(&[(&address(205), Action::Replace)]);
    replacing
        .warnings
        .saying("is replaced by this change, with its volumes")
        .says("local-lvm:vm-205-disk-0");
    destroy(&tf, &pve);
}

#[test]
fn a_token_sends_no_root_only_option_unasked_and_the_plan_explains_one_that_is() {
    let pve = cluster();
    let token = pve
        .api(
            "POST",
            "/access/users/root@pam/token/tf",
            json!({ "privsep": 0 }),
        )
        .unwrap();
    let tf = Scenario::new().with_proxmox(
        &pve.endpoint(),
        &format!("root@pam!tf={}", token["value"].as_str().unwrap()),
    );
    let config = |extra: &str| {
        container(207, &format!("{ETH0}{extra}"))
            + &container(208, "unprivileged = true\nfeatures { nesting = true }")
    };
    tf.config(config("")).apply();
    let created = pve
        .requests()
        .into_iter()
        .find(|request| request.is("POST", "/nodes/pve1/lxc") && request.params["vmid"] == "207");
    assert!(!created.unwrap().params.contains_key("features"));
    holds(&pve, 208, &["features nesting=1"]);

    pve.clear_requests();
    let extra = format!(
        "features {{ nesting = true }}\n{}",
        mount("/media", "/srv/media", "")
    );
    let faulty = "initialization {\nip_config {\nipv4 { address = \"dhcp\" }\n}\n}\n".to_owned()
        + &mount("/a", "local-lvm", "")
        + &mount("/b", "local", "1G");
    let errors = tf
        .config(config(&extra) + &container(209, &faulty) + &bare(210, ""))
        .apply_fails();
    errors
        .saying("`features.nesting`")
        .at("nesting")
        .says("root@pam password login")
        .says("no API token");
    errors
        .saying("`mount_point./media.volume`")
        .says("root@pam password login");
    for words in [
        "Addresses without an interface",
        "A new volume needs a size",
        "rootdir",
        "Nothing to make the container from",
    ] {
        errors.saying(words);
    }
    assert_eq!(writes(&pve), [""; 0]);
    destroy(tf.config(config("")), &pve);
}

#[test]
fn an_id_map_is_written_over_ssh_and_spares_snapshots() {
    // The rule that bpg documents.
    let narrow = Sshd::unprivileged(SshdOptions {
        sudo_commands: Some("{bin}/sed -i * /etc/pve/lxc/*.conf"),
        ..Default::default()
    });
    let (pve, sshd) = (cluster(), narrow.unwrap_or_else(Sshd::start));
    let tf = Scenario::new().with_sandbox(&pve);
    const SNAPSHOT: &str = "\n[before]\nlxc.idmap: u 0 7 7\n";
    let file = tf.write(
        "300.conf",
        format!("lxc.idmap: u 0 5 5\narch: amd64\n{SNAPSHOT}"),
    );
    // The real `sed`, on a scratch file in place of the node's.
    let redirect = format!(
        "for a; do shift; [ \"$a\" = /etc/pve/lxc/300.conf ] && a={file:?}; set -- \"$@\" \"$a\"; done; exec /bin/sed \"$@\""
    );
    sshd.set_program("sed", &redirect);
    let map = |kind: &str| {
        format!("idmap {{\ntype = {kind:?}\ncontainer_id = 0\nhost_id = 100000\nsize = 65536\n}}\n")
    };
    let config = |maps: &str| {
        sshd.provider_block(&["pve1"]) + &container(300, &format!("unprivileged = true\n{maps}"))
    };

    tf.config(config(&(map("uid") + &map("gid")))).apply_only();
    let lines = "lxc.idmap: u 0 100000 65536\nlxc.idmap: g 0 100000 65536\n";
    assert_eq!(
        tf.read("300.conf"),
        format!("{lines}arch: amd64\n{SNAPSHOT}")
    );
    pve.set_raw_lxc(300, lines);
    tf.assert_settled();

    tf.config(config(""))
        .apply()
        .warnings
        .saying("is restarted")
        .says("`idmap`");
    assert_eq!(
        (tf.read("300.conf"), pve.boots(300)),
        (format!("arch: amd64\n{SNAPSHOT}"), 2)
    );
    destroy(&tf, &pve);
}

#[test]
fn the_configured_distribution_wins_over_the_one_that_proxmox_detects() {
    let pve = cluster();
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(container(200, "").replace("\"debian\"", "\"devuan\""));
    tf.apply();
    assert_eq!(
        (option(&pve, 200, "ostype"), pve.boots(200)),
        ("devuan".into(), 1)
    );
}

#[test]
fn raw_options_stay_text_and_the_lines_of_other_keys_stay() {
    let (pve, sshd) = (cluster(), acceptance_tests::Sshd::start());
    let tf = Scenario::new().with_sandbox(&pve);
    const REST: &str = "lxc.mount.auto: proc:rw\n[before]\nlxc.cap.drop: mknod\n";
    let file = tf.write("300.conf", format!("lxc.cap.drop: sys_time\n{REST}"));
    let redirect = format!(
        "for a; do shift; [ \"$a\" = /etc/pve/lxc/300.conf ] && a={file:?}; set -- \"$@\" \"$a\"; done; exec /bin/sed \"$@\""
    );
    sshd.set_program("sed", &redirect);
    let options = [
        (
            "lxc.mount.entry",
            r"/a\040b c none bind,create=dir '$(x)' & é;}",
        ),
        ("lxc.cap.drop", ""),
        ("lxc.mount.entry", "/d e"),
    ];
    let block = |(key, value): (&str, &str)| {
        format!("lxc_option {{\nkey = {key:?}\nvalue = {value:?}\n}}\n")
    };
    let config = |blocks: &str| {
        sshd.provider_block(&["pve1"]) + &container(300, &format!("unprivileged = true\n{blocks}"))
    };
    tf.config(config(&block(("lxc.typo", "a"))))
        .validate_fails()
        .only()
        .says("a key that Proxmox passes on");

    tf.config(config(&options.map(block).concat())).apply_only();
    let lines = options
        .map(|(key, value)| format!("{key}: {value}\n"))
        .concat();
    assert_eq!(tf.read("300.conf"), lines.clone() + REST);
    pve.set_raw_lxc(300, &(lines + "lxc.mount.auto: proc:rw"));
    tf.assert_settled();

    tf.config(config(""))
        .apply()
        .warnings
        .saying("is restarted")
        .says("`lxc_option`");
    assert_eq!(tf.read("300.conf"), REST);
}
