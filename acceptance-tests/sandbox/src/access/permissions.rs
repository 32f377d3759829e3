//! Works out what a caller may do on a path.

use super::{Access, Grant, ROOT, Subject, owner};
use crate::{
    cluster::Cluster,
    error::{Error, Result},
    router::{Call, Routes},
};
use serde_json::{Map, Value};
use std::collections::{BTreeMap, BTreeSet};

/// Roles or privileges, each with whether it propagates.
type Held<'a> = BTreeMap<&'a str, bool>;

pub fn routes(routes: &mut Routes) {
    routes.get("/access/permissions", effective);
}

pub fn normalize(path: &str) -> String {
    format!(
        "/{}",
        path.split('/')
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join("/")
    )
}

impl Access {
    /// A deeper entry replaces what is inherited, and on one level a user's entry replaces its groups'.
    fn roles_on(&self, id: &str, path: &str) -> Held<'_> {
        let in_group = |group: &String| {
            self.users
                .get(id)
                .is_some_and(|user| user.groups.contains(group))
        };
        let inner = path
            .match_indices('/')
            .map(|(index, _)| &path[..index.max(1)]);
        let mut roles = Held::new();
        for level in inner.chain([path]) {
            let entries = |wanted: &dyn Fn(&Grant) -> bool| -> Held<'_> {
                let here = self.acl.iter().filter(|(grant, propagate)| {
                    grant.path == level && (**propagate || level == path)
                });
                here.filter(|(grant, _)| wanted(grant))
                    .map(|(grant, propagate)| (grant.role.as_str(), *propagate))
                    .collect()
            };
            let own = entries(&|grant| grant.kind != Subject::Group && grant.subject == id);
            let groups = entries(&|grant| grant.kind == Subject::Group && in_group(&grant.subject));
            roles = [own, groups]
                .into_iter()
                .find(|found| !found.is_empty())
                .unwrap_or(roles);
        }
        roles
    }
}

impl Cluster {
    fn privileges(&self, id: &str, path: &str) -> Held<'_> {
        if id == ROOT {
            return self
                .access
                .all_privileges()
                .iter()
                .map(|privilege| (privilege.as_str(), true))
                .collect();
        }
        if !id.contains('!') {
            return self.granted(id, path);
        }
        let Some(token) = self.access.token(id) else {
            return Held::new();
        };
        let of_user = self.privileges(owner(id), path);
        if !token.privsep {
            return of_user;
        }
        let own = self.granted(id, path).into_iter();
        own.filter_map(|(privilege, propagate)| {
            Some((privilege, *of_user.get(privilege)? && propagate))
        })
        .collect()
    }

    fn granted(&self, id: &str, path: &str) -> Held<'_> {
        let mut roles = self.access.roles_on(id, path);
        let vmid = path
            .strip_prefix("/vms/")
            .and_then(|vmid| vmid.parse().ok());
        let storage = path.strip_prefix("/storage/");
        for (name, pool) in &self.pools {
            if vmid.is_some_and(|vmid| pool.guests.contains(&vmid))
                || storage.is_some_and(|id| pool.storages.contains(id))
            {
                for role in self
                    .access
                    .roles_on(id, &format!("/pool/{name}"))
                    .into_keys()
                {
                    roles.entry(role).or_insert(false);
                }
            }
        }
        let mut privileges = Held::new();
        for (role, propagate) in roles.iter().filter(|_| !roles.contains_key("NoAccess")) {
            for privilege in self.access.roles.get(*role).into_iter().flatten() {
                *privileges.entry(privilege).or_default() |= propagate;
            }
        }
        privileges
    }

    /// What a login tells the web interface: for each of its areas, the privileges held anywhere in it.
    pub(super) fn capabilities(&self, user: &str) -> Value {
        const AREAS: [(&str, &str); 7] = [
            ("dc", "Sys.Audit Sys.Modify SDN."),
            ("access", "User. Group. Permissions."),
            ("mapping", "Mapping. Permissions."),
            ("nodes", "Sys. Permissions."),
            ("sdn", "SDN. Permissions."),
            ("storage", "Datastore. Permissions."),
            ("vms", "VM. Permissions."),
        ];
        let standard = "/ /nodes /access/groups /vms /storage /sdn /mapping".split(' ');
        let paths = standard.chain(self.access.acl.keys().map(|grant| grant.path.as_str()));
        let of_area = |(area, prefixes): (&'static str, &str)| {
            let inside = paths.clone().filter(|path| match path.split('/').nth(1) {
                Some("pool") => matches!(area, "vms" | "storage"),
                Some("") => area == "dc",
                top => top == Some(area),
            });
            let held = inside.flat_map(|path| self.privileges(user, path).into_keys());
            let fitting =
                held.filter(|held| prefixes.split(' ').any(|prefix| held.starts_with(prefix)));
            (
                area,
                fitting.map(|privilege| (privilege, 1)).collect::<Value>(),
            )
        };
        AREAS.into_iter().map(of_area).collect()
    }

    /// Needs every one of the privileges.
    pub fn check(&self, call: &Call, path: &str, privileges: &[&str]) -> Result<()> {
        let path = normalize(path);
        let held = self.privileges(&call.user, &path);
        match privileges
            .iter()
            .find(|privilege| !call.is_root() && !held.contains_key(**privilege))
        {
            Some(missing) => Err(Error::forbidden(format!("{path}, {missing}"))),
            None => Ok(()),
        }
    }

    pub fn check_any(&self, call: &Call, path: &str, privileges: &[&str]) -> Result<()> {
        let path = normalize(path);
        let held = self.privileges(&call.user, &path);
        if call.is_root()
            || privileges
                .iter()
                .any(|privilege| held.contains_key(privilege))
        {
            return Ok(());
        }
        Err(Error::forbidden(format!(
            "{path}, {}",
            privileges.join("|")
        )))
    }

    /// For silent filtering: whether the caller holds any of the privileges.
    pub fn may(&self, call: &Call, path: &str, privileges: &[&str]) -> bool {
        self.check_any(call, path, privileges).is_ok()
    }

    /// Needs every privilege on the guest, or on the pool that it is being created in.
    pub fn check_guest(
        &self,
        call: &Call,
        vmid: u32,
        pool: Option<&str>,
        privileges: &[&str],
    ) -> Result<()> {
        if pool.is_some_and(|pool| {
            self.check(call, &format!("/pool/{pool}"), privileges)
                .is_ok()
        }) {
            return Ok(());
        }
        self.check(call, &format!("/vms/{vmid}"), privileges)
    }

    /// Whether the caller may change the ACLs of a path.
    pub fn check_may_grant(&self, call: &Call, path: &str) -> Result<()> {
        let substitutes = [
            ("/storage/", "Datastore.Allocate"),
            ("/vms/", "VM.Allocate"),
            ("/pool/", "Pool.Allocate"),
        ];
        let substitute = substitutes
            .iter()
            .filter(|(prefix, _)| path.starts_with(prefix))
            .map(|(_, privilege)| *privilege);
        self.check_any(
            call,
            path,
            &["Permissions.Modify"]
                .into_iter()
                .chain(substitute)
                .collect::<Vec<_>>(),
        )
    }
}

fn effective(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let id = call.get("userid").unwrap_or(&call.user);
    if id != call.user && owner(id) != call.user {
        cluster.check(call, "/access", &["Sys.Audit"])?;
    }
    let on = |path: &str| -> Map<String, Value> {
        let held = cluster.privileges(id, &normalize(path)).into_iter();
        held.map(|(privilege, propagate)| (privilege.to_owned(), u8::from(propagate).into()))
            .collect()
    };
    if let Some(path) = call.get("path") {
        return Ok([(path, on(path))].into_iter().collect());
    }
    let standard = [
        "/",
        "/access",
        "/access/groups",
        "/nodes",
        "/pool",
        "/sdn",
        "/storage",
        "/vms",
    ];
    let mut paths: BTreeSet<String> = standard.map(str::to_owned).into();
    paths.extend(cluster.access.acl.keys().map(|grant| grant.path.clone()));
    for pool in cluster.pools.values() {
        paths.extend(pool.guests.iter().map(|vmid| format!("/vms/{vmid}")));
        paths.extend(
            pool.storages
                .iter()
                .map(|storage| format!("/storage/{storage}")),
        );
    }
    Ok(paths
        .iter()
        .map(|path| (path, on(path)))
        .filter(|(_, held)| !held.is_empty())
        .collect())
}
