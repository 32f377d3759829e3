//! `/access/acl`.

use super::{Grant, ROOT, Subject, groups, permissions::normalize, roles, tokens};
use crate::{
    cluster::Cluster,
    error::{Error, Result, die},
    router::{Call, Guard, Routes},
    schema::matches_perl,
};
use serde_json::{Value, json};

const SUBJECTS: [(Subject, &str); 3] = [
    (Subject::User, "users"),
    (Subject::Group, "groups"),
    (Subject::Token, "tokens"),
];
const VALID_PATH: &str = concat!(
    r"/|/access(/(groups|realm)(/[\w.-]+)?)?|/(nodes|storage)(/[\w.-]+)?|/pool(/[\w.-]+){0,3}|/vms(/[1-9]\d{2,})?",
    r"|/mapping(/[\w.-]+){0,2}|/sdn(/(controllers|dns|fabrics|ipams)(/[\w-]+)?|/zones(/[\w.-]+){0,3})?",
);

pub fn routes(routes: &mut Routes) {
    routes.get("/access/acl", list);
    let may_grant = |cluster: &Cluster, call: &Call| {
        cluster.check_may_grant(call, call.get("path").unwrap_or("/access"))
    };
    routes
        .put("/access/acl", update)
        .guard(Guard::Custom(may_grant));
}

fn list(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let sees_all = cluster.may(call, "/access", &["Sys.Audit"]);
    let visible = cluster
        .access
        .acl
        .iter()
        .filter(|(grant, _)| sees_all || cluster.check_may_grant(call, &grant.path).is_ok());
    let entry = |(grant, propagate): (&Grant, &bool)| {
        let kind = format!("{:?}", grant.kind).to_lowercase();
        json!({"path": grant.path, "type": kind, "ugid": grant.subject, "roleid": grant.role, "propagate": u8::from(*propagate)})
    };
    Ok(visible.map(entry).collect())
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    if SUBJECTS.iter().all(|(_, key)| call.list(key).is_empty()) {
        let problem = "either 'users', 'groups' or 'tokens' is required.";
        return Err(Error::params(
            SUBJECTS
                .map(|(_, key)| (key.to_owned(), problem.to_owned()))
                .into(),
        ));
    }
    let path = call.required("path")?;
    if !call.flag("delete") && matches_perl(VALID_PATH, &normalize(path)) != Some(true) {
        return Err(Error::param("path", format!("invalid ACL path '{path}'")));
    }
    cluster.edit_users(call, "ACL update failed", |cluster, call| {
        for grant in requested(cluster, call)? {
            if call.flag("delete") {
                cluster.access.acl.remove(&grant);
            } else if grant.subject != ROOT {
                // Root needs no entry, and Proxmox does not write one.
                cluster
                    .access
                    .acl
                    .insert(grant, call.flag_or("propagate", true));
            }
        }
        Ok(())
    })
}

fn requested(cluster: &Cluster, call: &Call) -> Result<Vec<Grant>> {
    let path = normalize(call.required("path")?);
    let mut grants = Vec::new();
    for role in call.list("roles") {
        let privileges: Vec<&str> = roles::existing(cluster, role)?
            .iter()
            .map(String::as_str)
            .collect();
        if !cluster.may(call, &path, &["Permissions.Modify"])
            && (role == "NoAccess" || cluster.check(call, &path, &privileges).is_err())
        {
            let verb = if call.flag("delete") { "remove" } else { "add" };
            return Err(Error::param(
                "role",
                format!(
                    "Cannot {verb} role '{role}' - requires 'Permissions.Modify' or superset of privileges."
                ),
            ));
        }
        for (kind, key) in SUBJECTS {
            for id in call.list(key) {
                match kind {
                    Subject::Group => groups::check_exists(cluster, id)?,
                    Subject::User if !cluster.access.users.contains_key(id) => {
                        return die(format!("user '{id}' does not exist"));
                    }
                    Subject::Token if cluster.access.token(id).is_none() => {
                        return Err(tokens::missing(id));
                    }
                    _ => {}
                }
                grants.push(Grant {
                    path: path.clone(),
                    kind,
                    subject: id.to_owned(),
                    role: role.to_owned(),
                });
            }
        }
    }
    Ok(grants)
}
