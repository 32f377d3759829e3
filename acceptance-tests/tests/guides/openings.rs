//! Each guide's configuration applies, settles, and can be destroyed.

use acceptance_tests::{Scenario, programs};

use crate::page::Page;
use crate::stage::Stage;

fn applies(page: &Page, stage: &Stage) {
    let (first, additions) = page.configuration();
    if !additions.is_empty() {
        stage.config(first).validate();
    }
    let whole = [vec![first], additions].concat().join("\n");
    assert!(!stage.config(&whole).apply().is_empty());
    stage.tf.destroy();
}

macro_rules! guides {
    ($($name:ident $(.$server:ident())*),* $(,)?) => {
        const APPLIED: &[&str] = &[$(stringify!($name)),*];
        $(#[test]
        fn $name() {
            let page = Page::guide(&stringify!($name).replace('_', "-"));
            applies(&page, &Stage::furnished(Scenario::new())$(.$server())*);
        })*
    };
}

guides!(
    access,
    cloud_init.with_ssh(),
    consul.with_consul(),
    containers,
    data,
    dependencies,
    files.with_ssh(),
    firewall_and_network,
    fleets,
    hand_off.with_consul(),
    import,
    jobs,
    nodes.with_root(),
    set_up,
    ssh.with_ssh(),
    storage_sdn_acme.with_root(),
    vms,
);

/// These need more than one apply, a peer's state, or Puppet's CA.
const TESTED_ELSEWHERE: [&str; 6] = [
    "first_vm",
    "day_two",
    "install",
    "migration",
    "telmate",
    "puppet_ca",
];
const FOR_LOOKING_UP: [&str; 4] = ["differences", "doctor", "speed", "troubleshooting"];

#[test]
fn no_guide_goes_untested() {
    for page in Page::all_in(&programs::repository().join("docs/guides")) {
        let name = page
            .path
            .file_stem()
            .unwrap()
            .to_string_lossy()
            .replace('-', "_");
        let known = [APPLIED, &TESTED_ELSEWHERE, &FOR_LOOKING_UP].concat();
        assert!(known.contains(&name.as_str()), "list {name} in `guides!`");
    }
}

#[test]
fn readme() {
    let page = Page::read(&programs::repository().join("README.md"));
    let stage = Stage::furnished(Scenario::new());
    applies(&page, &stage);

    let lacking = stage.pve.account_without("lacking", &["VM.Clone"]);
    let errors = stage
        .tf
        .env("PROXMOX_VE_API_TOKEN", lacking.token)
        .plan_fails();
    let said = format!("Error: {}", errors.only().text())
        .replace("lacking@pve!token", "terraform@pve!provider")
        .replace("modify lacking", "modify Terraform");
    for line in page.blocks("text")[0].lines().filter(|it| *it != "…") {
        assert!(said.contains(line.trim()), "{line:?} is not in {said}");
    }
}
