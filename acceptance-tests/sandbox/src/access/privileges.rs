//! The privileges of each release, and the roles that are built from them.

use crate::options::Version;
use std::collections::{BTreeMap, BTreeSet};

/// A category, then its privileges for root only, for administrators, for users and for auditors.
const CATEGORIES: [(&str, [&str; 4]); 7] = [
    (
        "VM",
        [
            "",
            "VM.Allocate VM.Clone VM.Config.CPU VM.Config.Disk VM.Config.HWType VM.Config.Memory VM.Config.Network \
             VM.Config.Options VM.GuestAgent.Unrestricted VM.Migrate VM.Monitor VM.Replicate VM.Snapshot \
             VM.Snapshot.Rollback",
            "VM.Backup VM.Config.CDROM VM.Config.Cloudinit VM.Console VM.GuestAgent.FileRead \
             VM.GuestAgent.FileSystemMgmt VM.GuestAgent.FileWrite VM.PowerMgmt",
            "VM.Audit VM.GuestAgent.Audit",
        ],
    ),
    (
        "Sys",
        [
            "Sys.AccessNetwork Sys.Incoming Sys.Modify Sys.PowerMgmt Permissions.Modify",
            "Sys.Console Sys.Syslog",
            "",
            "Sys.Audit",
        ],
    ),
    (
        "Datastore",
        [
            "",
            "Datastore.Allocate Datastore.AllocateTemplate",
            "Datastore.AllocateSpace",
            "Datastore.Audit",
        ],
    ),
    ("SDN", ["", "SDN.Allocate", "SDN.Use", "SDN.Audit"]),
    (
        "User",
        [
            "Realm.Allocate",
            "Group.Allocate Realm.AllocateUser User.Modify",
            "",
            "",
        ],
    ),
    ("Pool", ["", "Pool.Allocate", "Pool.Audit", "Pool.Audit"]),
    (
        "Mapping",
        ["", "Mapping.Modify", "Mapping.Use", "Mapping.Audit"],
    ),
];

fn exists_in(version: Version, privilege: &str) -> bool {
    match version {
        Version::Pve8 => privilege != "VM.Replicate" && !privilege.starts_with("VM.GuestAgent."),
        Version::Pve9 => privilege != "VM.Monitor",
    }
}

pub fn built_in_roles(version: Version) -> BTreeMap<String, BTreeSet<String>> {
    let mut roles = BTreeMap::<String, BTreeSet<String>>::new();
    let mut add = |role: &str, lists: &[&str]| {
        let privileges = lists.iter().flat_map(|list| list.split_whitespace());
        let privileges = privileges.filter(|privilege| exists_in(version, privilege));
        let privileges =
            privileges.filter(|privilege| (role, *privilege) != ("PVEAdmin", "Mapping.Modify"));
        roles
            .entry(role.to_owned())
            .or_default()
            .extend(privileges.map(str::to_owned));
    };
    for (category, [root, admin, user, audit]) in CATEGORIES {
        add("Administrator", &[root, admin, user, audit]);
        add("PVEAdmin", &[admin, user, audit]);
        add(&format!("PVE{category}Admin"), &[admin, user, audit]);
        if !user.is_empty() {
            add(&format!("PVE{category}User"), &[user, audit]);
        }
        add("PVEAuditor", &[audit]);
    }
    add("PVETemplateUser", &["VM.Audit VM.Clone"]);
    add("NoAccess", &[]);
    roles
}
