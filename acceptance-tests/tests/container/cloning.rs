//! Copies of a template.

use std::time::Duration;

use super::*;

#[test]
fn parallel_clones_wait_for_their_source_and_inherit_what_is_omitted() {
    let pve = cluster();
    pve.set_task_duration_of("vzclone", Duration::from_millis(200));
    let tf = Scenario::new().with_sandbox(&pve);
    let golden = format!(
        "template = true\nunprivileged = true\ndescription = \"golden\"\nmemory {{ dedicated = 768 }}\n{ETH0}{}",
        mount("/data", "local-lvm", "2G")
    );
    let source =
        |body: &str| clone_of(900, body).replace("900", &format!("{}.vm_id", address(900)));
    let changed = format!(
        "{}disk {{ size = 6 }}\nmemory {{ swap = 64 }}\n{}{}initialization {{\nhostname = \"two\"\nip_config {{\nipv4 {{ address = \"192.0.2.2/24\" }}\n}}\n}}",
        source(""),
        mount("/new", "local-lvm", "1G"),
        mount("/data", "local-lvm", "3G")
    );
    let config = [
        container(900, &golden),
        bare(901, &source("full = false")),
        bare(902, &changed),
        bare(903, &source("datastore_id = \"local-zfs\"")).replace("pve1", "pve2"),
        bare(904, &source("")).replace("vm_id = 904", "pool_id = \"red\""),
    ]
    .concat();
    tf.config(&config).apply();
    assert_eq!(pve.vmids(), [100, 900, 901, 902, 903]);
    for vmid in [100, 901, 902, 903] {
        holds(
            &pve,
            vmid,
            &[
                "memory 768",
                "unprivileged 1",
                "description golden\n",
                "mp0 mp=/data",
                "net0 name=eth0",
            ],
        );
        assert!(pve.is_running(vmid));
    }
    holds(
        &pve,
        902,
        &[
            "rootfs size=6G",
            "swap 64",
            "mp0 size=3G",
            "mp1 mp=/new",
            "hostname two",
            "net0 ip=192.0.2.2/24",
        ],
    );
    assert!(pve.node_of(903) == "pve2" && option(&pve, 903, "rootfs").starts_with("local-zfs:"));

    let impossible = "unprivileged = false\ndisk { size = 2 }\ninitialization {\nuser_account { password = \"secret\" }\n}";
    let errors = tf
        .config(config.clone() + &bare(905, &(source("") + impossible)))
        .plan_fails();
    for words in [
        "A clone inherits unprivileged",
        "cannot shrink",
        "keeps its source's login",
    ] {
        errors.saying(words);
    }
    destroy(tf.config(config), &pve);
}

#[test]
fn a_container_is_not_replaced_by_its_own_clone() {
    let pve = cluster();
    plant(&pve, 900, json!({}));
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(bare(200, &(clone_of(900, "") + "started = false")))
        .apply_only();
    let errors = tf.edit("vm_id = 900", "vm_id = 200").apply_fails();
    errors.only().says("A container cannot be its own clone");
    assert_eq!(pve.vmids(), [200, 900]);
}

#[test]
fn a_template_ignores_started() {
    let pve = cluster();
    let tf = Scenario::new().with_sandbox(&pve);
    tf.config(container(900, "template = true\nstarted = false"))
        .apply_only();
    tf.edit("started = false", "started = true")
        .assert_settled();
}

#[test]
fn the_right_to_clone_may_come_from_the_pool_of_a_template_that_the_same_run_makes() {
    let pve = cluster();
    let token = pve.account_without("builder", &["VM.Clone"]).token;
    let grant = json!({ "path": "/pool/red", "users": "builder@pve", "roles": "Administrator" });
    pve.api("PUT", "/access/acl", grant).unwrap();
    let tf = Scenario::new().with_proxmox(&pve.endpoint(), &token);
    let copy = format!(
        "{}started = false\ndepends_on = [{}]",
        clone_of(900, ""),
        address(900)
    );
    tf.config(container(900, "template = true\npool_id = \"red\"") + &bare(200, &copy));
    tf.apply_only();
    assert_eq!(pve.vmids(), [200, 900]);
}
